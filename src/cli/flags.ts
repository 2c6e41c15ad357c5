import type { Period } from '../demand/load/store.js';
import { InputError } from '../util/errors.js';
import { parseDuration, parseSize, timeLimit } from '../util/input/quantities.js';
import { validate } from '../util/input/validate.js';

const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

export function refusal(flag: string, wanted: string, text: string | undefined): InputError {
  return new InputError(`${flag} must be ${wanted} (got ${JSON.stringify(text)})`);
}

export function countFlag(flag: string, text: string, least: number, most?: number): number;
export function countFlag(flag: string, text: string | undefined, least: number, most?: number): number | undefined;
export function countFlag(flag: string, text: string | undefined, least: number, most = 1_000_000): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw refusal(flag, `a whole number from ${least} to ${most}`, text);
}

export function periodOf({ since, until }: { since?: string; until?: string }): Period {
  return { since: timeFlag('--since', since), until: timeFlag('--until', until) };
}

/** A date or ISO time, local unless it names an offset, or a duration before now. */
export function timeFlag(flag: string, text: string | undefined): Date | undefined {
  if (text === undefined) return undefined;
  const ago = parseDuration(text);
  const [, day, clock = '00:00', offset = ''] = DATE.exec(text) ?? [];
  const time = new Date(ago === undefined ? `${day}T${clock}${offset}` : Date.now() - ago * 1000);
  // JavaScript reads 30 February as 2 March.
  const dayExists = ago !== undefined || new Date(`${day}T00:00Z`).toJSON()?.startsWith(day ?? '');
  if (!Number.isNaN(time.getTime()) && dayExists) return time;
  throw refusal(flag, 'a time such as 2027-01-04, 2027-01-04T09:00:00Z, or a duration ago such as 12h', text);
}

/** `a=1,b=2` as a map. */
export function pairsFlag(flag: string, text: string): Record<string, string> {
  const pairs = text.split(',').map((pair) => /^\s*([^=\s]+)=(.*)$/s.exec(pair));
  if (pairs.some((pair) => !pair)) throw new InputError(`${flag} must be KEY=VALUE pairs with commas between them`);
  return Object.fromEntries(pairs.map((pair) => [pair?.[1] ?? '', pair?.[2] ?? '']));
}

export function durationFlag(flag: string, text: string, leastSeconds: number): number {
  const seconds = parseDuration(text) ?? NaN;
  if (seconds >= leastSeconds && seconds <= 31 * 86_400) return seconds;
  throw refusal(flag, `a duration from ${leastSeconds}s to 31d, such as 90s or 5m`, text);
}

export function sizeFlag(flag: string, text: string | undefined): number | undefined {
  const bytes = parseSize(text);
  if (text === undefined || bytes) return bytes;
  throw refusal(flag, 'a size above 0, such as 512Mi or 4G', text);
}

/** A number from 0, followed by `suffix`. */
export function amountFlag(flag: string, text: string, example: string, suffix = ''): number {
  if (new RegExp(String.raw`^\d{1,9}(\.\d+)?${suffix}$`).test(text)) return parseFloat(text);
  throw refusal(flag, example, text);
}

/** `--timeout` of a command that reads the clusters, in milliseconds. */
export function readLimitFlag(text: string): number {
  return 1000 * validate(timeLimit, text, { path: ['--timeout'] });
}
