import { closest } from 'fastest-levenshtein';
import type { z } from 'zod';
import { FieldError, type Problem } from '../errors.js';
import { truncate } from '../format.js';

const MOST_PROBLEMS = 8;
const SECRET_FIELD = /token|secret|password|key|url|prometheus|userdata|cloudinit|credential|passphrase|headers|env\./i;
const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map of keys and values',
  record: 'a map of keys and values',
};

/** Where a value came from: a file or other source, and the field that holds it there. */
export interface Origin {
  source?: string;
  path?: readonly PropertyKey[];
  /** Keys of the same map that were taken out and read elsewhere. A misspelt key may mean one of them. */
  otherKeys?: readonly string[];
}

/** The parsed value, or an InputError that names the source, each bad field and its fix. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  origin: Origin = {},
): z.output<Schema> {
  const parse = (input: unknown): z.ZodSafeParseResult<z.output<Schema>> =>
    schema.safeParse(input, { error: (issue) => wording(issue, origin), reportInput: true });
  const asGiven = parse(value);
  if (asGiven.success) return asGiven.data;
  const unquoted = asGiven.error.issues.reduce(unquote, value);
  const result = Object.is(unquoted, value) ? asGiven : parse(unquoted);
  if (result.success) return result.data;
  // Digits that were meant as text have their own fault, which is not that they are a number.
  const wantsText = result.error.issues.some((issue) => issue.code === 'invalid_type' && issue.expected === 'string');
  const { issues } = wantsText ? asGiven.error : result.error;
  // A misspelt key explains the "missing" that follows from it, so it comes first.
  const problems = [...issues.filter(isUnknownKey), ...issues.filter((issue) => !isUnknownKey(issue))]
    .slice(0, MOST_PROBLEMS)
    .map((issue) => ({ path: pathOf(issue, origin), message: describe(issue, origin.path ?? []) }));
  if (issues.length > MOST_PROBLEMS) problems.push({ path: [], message: `and ${issues.length - MOST_PROBLEMS} more` });
  throw new FieldError(problems, origin.source);
}

function pathOf(issue: z.core.$ZodIssue, { path = [] }: Origin): Problem['path'] {
  const unknown = issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [];
  return [...path, ...issue.path, ...unknown].filter((part) => typeof part !== 'symbol');
}

/** For a value that `validate` accepts: the same with its numbers out of their quotes. */
export function withNumbers(schema: z.ZodType, value: unknown): unknown {
  return (schema.safeParse(value).error?.issues ?? []).reduce(unquote, value);
}

/** A field that is refused as text may be a number, since variables and templating tools give only text. */
function unquote(value: unknown, { path: [key, ...rest] }: { path: PropertyKey[] }): unknown {
  if (key === undefined) return typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value) ? Number(value) : value;
  if (typeof value !== 'object' || value === null) return value;
  const before: unknown = Reflect.get(value, key);
  const after = unquote(before, { path: rest });
  if (Object.is(after, before)) return value;
  return Array.isArray(value) ? value.with(Number(key), after) : { ...value, [key]: after };
}

export function unknownKeyMessage(key: string, known: readonly string[]): string {
  // `{ token:abc }`, without its space, is one key that holds the value.
  const shown = truncate(key.replace(/(?<=\w[:=]).+/s, '…'), 80);
  if (known.length === 0) return `unknown key "${shown}"; remove it`;
  return `unknown key "${shown}"; did you mean "${nearest(shown, known)}"?`;
}

/** The known name that is spelt most like this one. */
export function nearest(name: string, known: readonly string[]): string | undefined {
  const lower = known.map((each) => each.toLowerCase());
  return known[lower.indexOf(closest(name.toLowerCase(), lower))];
}

export function fieldName(path: readonly PropertyKey[]): string {
  return path.map((part, i) => (typeof part === 'number' ? `[${part}]` : `${i ? '.' : ''}${String(part)}`)).join('');
}

function isUnknownKey(issue: z.core.$ZodIssue): boolean {
  return issue.code === 'unrecognized_keys';
}

function describe(issue: z.core.$ZodIssue, base: readonly PropertyKey[]): string {
  const field = fieldName([...base, ...issue.path]);
  if (isUnknownKey(issue)) return field ? `${field}: ${issue.message}` : issue.message;
  const input: unknown = issue.input;
  // Text where a map belongs may be a secret on the wrong line, as in `hz: TOKEN`.
  const misplaced = issue.code === 'invalid_type' && ['object', 'record'].includes(issue.expected);
  const showable = ['string', 'number', 'boolean'].includes(typeof input) && !misplaced && !SECRET_FIELD.test(field);
  const given = showable
    ? ` (got ${truncate(typeof input === 'string' ? JSON.stringify(input) : String(input), 60)})`
    : '';
  return `${field} ${issue.message}${given}`.trim();
}

function wording(issue: z.core.$ZodRawIssue, { otherKeys = [] }: Origin): string | undefined {
  switch (issue.code) {
    case 'unrecognized_keys': {
      const known = Object.keys((issue.inst as Partial<z.ZodObject> | undefined)?.shape ?? {});
      if (!issue.path?.length) known.push(...otherKeys);
      return issue.keys
        .slice(0, MOST_PROBLEMS)
        .map((key) => unknownKeyMessage(key, known))
        .join(' ');
    }
    case 'invalid_type': {
      const type = TYPE_NAMES[issue.expected] ?? issue.expected;
      if (issue.expected === 'string' && ['number', 'boolean'].includes(typeof issue.input))
        return 'must be text; put it in quotes';
      return issue.input === undefined ? `is missing; set it to ${type}` : `must be ${type}`;
    }
    case 'invalid_value':
      return `must be one of: ${issue.values.map(String).join(', ')}`;
    case 'too_small':
      if (issue.origin === 'number') return `must be ${issue.inclusive ? 'at least' : 'above'} ${issue.minimum}`;
      return issue.minimum === 1 ? 'must not be empty' : `must have a length of at least ${issue.minimum}`;
    case 'too_big':
      if (issue.origin === 'number') return `must be ${issue.inclusive ? 'at most' : 'below'} ${issue.maximum}`;
      return `must have a length of at most ${issue.maximum}`;
    default:
      return undefined;
  }
}
