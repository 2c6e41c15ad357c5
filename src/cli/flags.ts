import { InputError } from '../util/errors.js';
import { parseDuration } from '../util/input/quantities.js';

const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

export function countFlag(flag: string, text: string, least: number, most = 1_000_000): number {
  const count = /^\d+$/.test(text) ? Number(text) : NaN;
  if (count >= least && count <= most) return count;
  throw new InputError(`${flag} must be a whole number from ${least} to ${most} (got ${JSON.stringify(text)})`);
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
  const forms = '2027-01-04, 2027-01-04T09:00:00Z, or a duration ago such as 12h';
  throw new InputError(`${flag} must be a time such as ${forms} (got ${JSON.stringify(text)})`);
}

/** `a=1,b=2` as a map. */
export function pairsFlag(flag: string, text: string): Record<string, string> {
  const pairs = text.split(',').map((pair) => /^\s*([^=\s]+)=(.*)$/s.exec(pair));
  if (pairs.some((pair) => !pair)) throw new InputError(`${flag} must be KEY=VALUE pairs with commas between them`);
  return Object.fromEntries(pairs.map((pair) => [pair?.[1] ?? '', pair?.[2] ?? '']));
}
