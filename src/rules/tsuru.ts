import { z } from 'zod';
import { DEFAULT_POOL } from '../model/rule.js';
import { defined } from '../util/collections.js';
import { InputError } from '../util/errors.js';
import { isRecord } from '../util/input/documents.js';
import { type Origin, validate } from '../util/input/validate.js';
import type { WrittenRule } from './store.js';

/** Fields that tsuru has no counterpart of, so that an imported rule gets their defaults. */
export const NOT_IN_TSURU = [
  'minNodes',
  'maxNodes',
  'scaleDownAfter',
  'maxRemoveAtOnce',
  'drainTimeout',
  'keepPaidHour',
  'repairAfter',
] as const;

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
export function isTsuruRule(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && !('pool' in value) && ('_id' in value || 'MetadataFilter' in value);
}

export function fromTsuru(exported: Record<string, unknown>, origin: Origin, inheritedRatio?: number): WrittenRule {
  const entries = Object.entries(exported).map(([key, value]) => [
    key === 'MetadataFilter' ? '_id' : key.toLowerCase(),
    value,
  ]);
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
