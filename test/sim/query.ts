/* eslint-disable @typescript-eslint/no-explicit-any */

/** The part of MongoDB's query and update language that the stores use. Anything else is an `UnsupportedError`. */
export type Doc = Record<string, any>;

export class UnsupportedError extends Error {
  constructor(what: string) {
    super(`the database in memory lacks ${what}; add it under test/sim, with a case in database.test.ts`);
  }
}

const isPlain = (value: any): value is Doc =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !value.getTime && !value._bsontype;

/** What can be compared with `===` and `<`. */
export const scalar = (value: any) => value?.getTime?.() ?? value?.toHexString?.() ?? value ?? null;

/** A value as the driver would send it: a copy, without `undefined` fields. */
export function stored(value: any): any {
  if (Array.isArray(value)) return value.map((item) => stored(item ?? null));
  if (!isPlain(value)) return value;
  const copy: Doc = {};
  for (const key in value) if (value[key] !== undefined) copy[key] = stored(value[key]);
  return copy;
}

export function valueAt(doc: Doc, path: string) {
  return path.includes('.') ? path.split('.').reduce((value, key) => value?.[key], doc) : doc[path];
}

/** Documents are never changed in place, so readers can share their parts. `undefined` takes the field off. */
function withValue(doc: Doc, path: string, value: unknown): Doc {
  const dot = path.indexOf('.');
  const key = dot === -1 ? path : path.slice(0, dot);
  if (value === undefined && doc[key] === undefined) return doc;
  if (dot !== -1) return { ...doc, [key]: withValue(doc[key] ?? {}, path.slice(dot + 1), value) };
  if (value !== undefined) return { ...doc, [key]: value };
  const rest: Doc = {};
  for (const other in doc) if (other !== key) rest[other] = doc[other];
  return rest;
}

const COMPARISONS: Record<string, (a: any, b: any) => boolean> = {
  $gt: (a, b) => a > b,
  $gte: (a, b) => a >= b,
  $lt: (a, b) => a < b,
  $lte: (a, b) => a <= b,
};

function passes(value: any, operator: string, operand: any): boolean {
  if (operator === '$eq')
    return Array.isArray(value) ? value.includes(operand) : value === operand || scalar(value) === scalar(operand);
  if (operator === '$ne') return !passes(value, '$eq', operand);
  if (operator === '$in') return operand.some((item: unknown) => passes(value, '$eq', item));
  if (operator === '$nin') return !passes(value, '$in', operand);
  if (operator === '$exists') return (value !== undefined) === operand;
  if (!COMPARISONS[operator]) throw new UnsupportedError(operator);
  return value != null && COMPARISONS[operator](scalar(value), scalar(operand));
}

export function matches(doc: Doc, filter: Doc, now: number): boolean {
  for (const key in filter) {
    const wanted = filter[key];
    if (wanted === undefined) continue;
    if (key === '$or') {
      if (!wanted.some((each: Doc) => matches(doc, each, now))) return false;
    } else if (key === '$expr') {
      if (!evaluate(wanted, doc, now)) return false;
    } else if (key[0] === '$') throw new UnsupportedError(key);
    else if (isPlain(wanted)) {
      for (const operator in wanted)
        if (wanted[operator] !== undefined && !passes(valueAt(doc, key), operator, wanted[operator])) return false;
    } else if (!passes(valueAt(doc, key), '$eq', wanted)) return false;
  }
  return true;
}

function evaluate(expression: any, doc: Doc, now: number): any {
  if (expression === '$$NOW') return new Date(now);
  if (expression === '$$REMOVE') return undefined;
  if (expression === '$$ROOT') return doc;
  if (typeof expression === 'string' && expression[0] === '$') return valueAt(doc, expression.slice(1));
  if (!isPlain(expression)) return expression;
  const [operator] = Object.keys(expression);
  if (operator === '$literal') return stored(expression.$literal);
  if (!Array.isArray(expression[operator])) throw new UnsupportedError(operator);
  const operands = expression[operator].map((operand: unknown) => evaluate(operand, doc, now));
  const [a, b, c] = operands;
  if (operator === '$cond') return a ? b : c;
  if (operator === '$or') return operands.some(Boolean);
  if (operator === '$add') return a.getTime ? new Date(a.getTime() + b) : a + b;
  if (operator === '$setUnion') return [...new Set([...a, ...b])].sort();
  if (operator === '$setDifference') return a.filter((item: unknown) => !b.includes(item));
  if (operator === '$eq' && isPlain(a)) return JSON.stringify(a) === JSON.stringify(b);
  const compare = COMPARISONS[operator];
  if (!compare) throw new UnsupportedError(operator);
  // Here a missing value is below every other.
  return a == null || b == null ? compare(Number(a != null), Number(b != null)) : compare(scalar(a), scalar(b));
}

const UPDATES: Record<string, (old: any, operand: any) => unknown> = {
  $set: (_, operand) => operand,
  $setOnInsert: (_, operand) => operand,
  $unset: () => undefined,
  $inc: (old = 0, operand) => old + operand,
  $max: (old, operand) => (old === undefined || operand > old ? operand : old),
  $min: (old, operand) => (old === undefined || operand < old ? operand : old),
  $addToSet: (old = [], operand) => (old.includes(operand) ? old : [...old, operand]),
  $pull: (old, operand) => old?.filter((item: unknown) => item !== operand),
  $push: (old = [], operand) => [...old, ...(operand.$each ?? [operand])].slice(operand.$slice ?? 0),
};

export function updated(doc: Doc, update: Doc | Doc[], now: number, inserting: boolean): Doc {
  if (Array.isArray(update)) return update.reduce((before, stage) => afterStage(before, stage, now), doc);
  for (const operator in update) {
    if (!UPDATES[operator]) throw new UnsupportedError(operator);
    if (operator === '$setOnInsert' && !inserting) continue;
    for (const [path, operand] of Object.entries(update[operator]))
      if (operand !== undefined) doc = withValue(doc, path, UPDATES[operator](valueAt(doc, path), stored(operand)));
  }
  return doc;
}

function afterStage(before: Doc, { $set = {}, $unset = [], ...others }: Doc, now: number): Doc {
  for (const stage in others) throw new UnsupportedError(stage);
  let doc = before;
  for (const path in $set) doc = withValue(doc, path, evaluate($set[path], before, now));
  for (const path of [$unset].flat()) doc = withValue(doc, path, undefined);
  return doc;
}

export function projected(doc: Doc, projection?: Doc): Doc {
  if (!projection) return { ...doc };
  const includes = Object.values(projection).some(Boolean);
  const result: Doc = {};
  for (const key in doc) if (projection[key] ?? (key === '_id' || !includes)) result[key] = doc[key];
  return result;
}
