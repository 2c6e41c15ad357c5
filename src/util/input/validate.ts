import { closest } from 'fastest-levenshtein';
import type { z } from 'zod';
import { InputError } from '../errors.js';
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
  const result = schema.safeParse(value, { error: (issue) => wording(issue, origin), reportInput: true });
  if (result.success) return result.data;
  const { issues } = result.error;
  // A misspelt key explains the "missing" that follows from it, so it comes first.
  const problems = [...issues.filter(isUnknownKey), ...issues.filter((issue) => !isUnknownKey(issue))]
    .slice(0, MOST_PROBLEMS)
    .map((issue) => describe(issue, origin.path ?? []));
  if (issues.length > MOST_PROBLEMS) problems.push(`and ${issues.length - MOST_PROBLEMS} more`);
  throw new InputError(`${origin.source ? `${origin.source}: ` : ''}${problems.join('; ')}`);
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
      const isQuoted =
        issue.expected === 'number' && typeof issue.input === 'string' && /^\d+(\.\d+)?$/.test(issue.input);
      if (isQuoted) return 'must be a number, without quotes';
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
