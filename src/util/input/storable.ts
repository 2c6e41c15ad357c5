import { FieldError } from '../errors.js';
import { truncate } from '../format.js';
import { BLANK } from '../redactor.js';
import { isRecord } from './documents.js';
import { fieldName, type Origin } from './validate.js';

/** BSON ends a key at a NUL and has no form for half a surrogate pair, and its library takes `_bsontype` for its own. */
function isStorableKey(key: string): boolean {
  return key !== '_bsontype' && !key.includes('\0') && !/\p{Surrogate}/u.test(key);
}

/** Refuses a key, at any depth, that the database would refuse or give back changed. */
export function requireStorableKeys(data: unknown, origin: Origin = {}): void {
  refuseAny(data, origin, (value) => {
    if (!isRecord(value)) return undefined;
    // A map with `$ref` and `$id` is read back as a reference to a document.
    const key = Object.keys(value).find((one) => !isStorableKey(one) || (one === '$ref' && '$id' in value));
    return key && `has the key ${JSON.stringify(truncate(key, 60))}, which the database can't hold; rename it`;
  });
}

/** Refuses text that was copied from output in which a secret had been blanked. */
export function requireUnblanked(data: unknown, origin: Origin): void {
  refuseAny(data, origin, (value) =>
    typeof value === 'string' && value.includes(BLANK)
      ? `holds "${BLANK}" where a secret was blanked; give the real value`
      : undefined,
  );
}

/** Throws for the first value, at any depth, that has a problem. */
export function refuseAny(data: unknown, origin: Origin, problemOf: (value: unknown) => string | undefined): void {
  const path = (origin.path ?? []).filter((part) => typeof part !== 'symbol');
  const visit = (value: unknown): void => {
    const problem = problemOf(value);
    if (problem) throw new FieldError([{ path, message: `${fieldName(path)} ${problem}`.trim() }], origin.source);
    if (typeof value !== 'object' || value === null) return;
    for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      path.push(key);
      visit(item);
      path.pop();
    }
  };
  visit(data);
}
