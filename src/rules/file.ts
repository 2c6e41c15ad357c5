import { z } from 'zod';
import { DEFAULT_POOL, parseRule, type Rule, RULE_DEFAULTS, ruleSchema } from '../model/rule.js';
import { defined } from '../util/collections.js';
import { InputError } from '../util/errors.js';
import { isRecord, parseDocuments, parseJson } from '../util/input/documents.js';
import { LIMITS } from '../util/input/limits.js';
import { readTextFile } from '../util/input/text-file.js';
import { type Origin, validate, withNumbers } from '../util/input/validate.js';
import type { WrittenRule } from './store.js';

export interface RuleInFile {
  written: WrittenRule;
  rule: Rule;
  /** It came from tsuru. */
  imported: boolean;
}

interface RuleFileOptions {
  /** For tsuru's rules that took their ratio from its config. */
  maxMemoryRatio?: number;
  /** For a rule that names no pool. Without this, that is an error. */
  pool?: string;
  allowEmpty?: boolean;
}

/** Every rule of a YAML, JSON or `mongoexport` file, or an InputError if any one is bad. */
export async function readRuleFile(file: string, options: RuleFileOptions = {}): Promise<RuleInFile[]> {
  const entries = entriesOf(await readTextFile(file, LIMITS.rules), file);
  if (entries.length === 0 && !options.allowEmpty)
    throw new InputError(`${file}: holds no rule; write one, starting with "pool: NAME"`);
  const seen = new Set<string>();
  return entries.map((entry, index) => {
    const named = isRecord(entry) && typeof entry.pool === 'string' ? ` (pool ${entry.pool})` : '';
    const source = entries.length > 1 ? `${file}: rule ${index + 1}${named}` : file;
    const imported = isTsuruRule(entry);
    const given = imported ? fromTsuru(entry, { source }, options.maxMemoryRatio) : entry;
    const rule = parseRule(given, { source });
    const pool = rule.pool ?? options.pool;
    if (pool === undefined)
      throw new InputError(`${source}: pool is missing; set it to the pool's name, or "*" for the default`);
    if (seen.has(pool)) throw new InputError(`${source}: pool ${pool} has a rule earlier in the file; keep one`);
    seen.add(pool);
    return { written: { pool, ...(withNumbers(ruleSchema, given) as object) }, rule, imported };
  });
}

function entriesOf(text: string, file: string): unknown[] {
  const lines = text.split(/\r\n?|\n/);
  const filled = lines.filter((line) => line.trim() !== '');
  // Two lines that each open an object are no YAML: they are mongoexport's output, plain or with --pretty.
  if (filled[0]?.startsWith('{') && filled.filter((line) => line.startsWith('{')).length > 1 && !/^---/m.test(text)) {
    const starts = lines.flatMap((line, index) => (line.startsWith('{') ? [index] : []));
    return starts.map((start, i) =>
      parseJson(lines.slice(start, starts[i + 1]).join('\n'), `${file}: line ${start + 1}`),
    );
  }
  return parseDocuments(text, file).flat();
}

/** The limits that tsuru has no counterpart of, with the defaults that an imported rule gets. */
export const DEFAULTS_GAINED = {
  minNodes: RULE_DEFAULTS.minNodes,
  maxNodes: RULE_DEFAULTS.maxNodes,
  scaleDownAfter: RULE_DEFAULTS.scaleDownAfter,
  maxRemoveAtOnce: RULE_DEFAULTS.maxRemoveAtOnce,
  drainTimeout: RULE_DEFAULTS.drainTimeout,
  keepPaidHour: RULE_DEFAULTS.keepPaidHour,
  repairAfter: RULE_DEFAULTS.repairAfter,
};

/** `mongoexport` wraps numbers, as in `{ "$numberLong": "10" }`, in its canonical format and in old versions. */
const exportedNumber = z.preprocess((value) => {
  const wrapped = isRecord(value) && (value.$numberInt ?? value.$numberLong ?? value.$numberDouble);
  return typeof wrapped === 'string' || typeof wrapped === 'number' ? Number(wrapped) : value;
}, z.number().default(0));

const tsuruRule = z.strictObject({
  _id: z.string(),
  maxcontainercount: exportedNumber,
  scaledownratio: exportedNumber,
  maxmemoryratio: exportedNumber,
  enabled: z.boolean(),
  preventrebalance: z.boolean().default(false),
  error: z.string().optional(),
});

/** Whether this is a document of tsuru's rule collection, or an entry of its API's rule list. */
function isTsuruRule(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && !('pool' in value) && ('_id' in value || 'MetadataFilter' in value);
}

export function fromTsuru(exported: Record<string, unknown>, origin: Origin, inheritedRatio?: number): WrittenRule {
  const nameOf = (key: string): string => (key === 'MetadataFilter' ? '_id' : key.toLowerCase());
  const entries = Object.entries(exported).map(([key, value]) => [nameOf(key), value]);
  const rule = validate(tsuruRule, Object.fromEntries(entries), origin);
  const counts = rule.maxcontainercount > 0;
  const maxMemoryRatio = asWritten(rule.maxmemoryratio) ?? (counts ? undefined : inheritedRatio);
  const pool = rule._id || DEFAULT_POOL;
  if (rule.enabled && !counts && maxMemoryRatio === undefined) {
    throw new InputError(
      `${origin.source}: maxmemoryratio of pool ${pool} is 0, so tsuru took docker:scheduler:max-used-memory from its ` +
        'config; give that value with --max-memory-ratio',
    );
  }
  return defined({
    pool,
    enabled: rule.enabled,
    maxContainerCount: counts ? rule.maxcontainercount : undefined,
    maxMemoryRatio,
    scaleDownRatio: asWritten(rule.scaledownratio),
    preventRebalance: rule.preventrebalance,
  });
}

/** tsuru stores 1.333 as the 32-bit 1.3329999446868896, and "unset" as 0. This finds the number that was typed. */
function asWritten(stored: number): number | undefined {
  if (stored === 0) return undefined;
  for (let digits = 1; digits <= 9; digits++) {
    const candidate = Number(stored.toPrecision(digits));
    if (Math.fround(candidate) === stored) return candidate;
  }
  return stored;
}
