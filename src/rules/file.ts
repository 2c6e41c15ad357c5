import { parseRule, type Rule } from '../model/rule.js';
import { InputError } from '../util/errors.js';
import { isRecord, parseDocuments, parseJson } from '../util/input/documents.js';
import { LIMITS } from '../util/input/limits.js';
import { readTextFile } from '../util/input/text-file.js';
import type { WrittenRule } from './store.js';
import { fromTsuru, isTsuruRule } from './tsuru.js';

export interface RuleInFile {
  written: WrittenRule;
  rule: Rule;
  /** It came from tsuru. */
  imported: boolean;
}

export interface RuleFileOptions {
  /** For tsuru's rules that took their ratio from its config. */
  maxMemoryRatio?: number;
  /** For a rule that names no pool. Without this, that is an error. */
  pool?: string;
}

/** Every rule of a YAML, JSON or `mongoexport` file, or an InputError if any one is bad. */
export async function readRuleFile(file: string, options: RuleFileOptions = {}): Promise<RuleInFile[]> {
  const entries = entriesOf(await readTextFile(file, LIMITS.rules), file);
  if (entries.length === 0) throw new InputError(`${file}: holds no rule; write one, starting with "pool: NAME"`);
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
    return { written: { pool, ...(given as object) }, rule, imported };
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
