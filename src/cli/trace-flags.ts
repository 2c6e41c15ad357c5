import type { DateOrder } from '../demand/load/trace/dates.js';
import type { DecimalMark } from '../demand/load/trace/numbers.js';
import { readTrace } from '../demand/load/trace/read.js';
import { inUnits, MOST_UNITS, type Trace } from '../demand/load/trace/trace.js';
import { InputError } from '../util/errors.js';
import { parseDuration, parseSize } from '../util/input/quantities.js';
import { countFlag, timeFlag } from './flags.js';
import type { Output } from './output.js';

export interface TraceFlags {
  column?: string;
  timeColumn?: string;
  every?: string;
  start?: string;
  timezone?: string;
  dates?: DateOrder;
  decimal?: DecimalMark;
  peak?: string;
}

/** In whole units. */
export async function traceFromFlags(file: string, flags: TraceFlags, out: Output): Promise<Trace> {
  const { column, timeColumn, dates, decimal } = flags;
  const peak = peakFlag(flags.peak);
  const trace = await readTrace(file, {
    column,
    timeColumn,
    dates,
    decimal,
    every: flags.every === undefined ? undefined : durationFlag('--every', flags.every, 1),
    start: timeFlag('--start', flags.start)?.getTime(),
    timezone: zoneFlag(flags.timezone),
    warn: (text) => out.warn(text),
  });
  return inUnits(trace, file, peak);
}

export function peakFlag(text: string | undefined): number | undefined {
  return text === undefined ? undefined : countFlag('--peak', text, 1, MOST_UNITS);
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

function zoneFlag(timeZone: string | undefined): string | undefined {
  try {
    return timeZone === undefined ? undefined : new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone;
  } catch {
    throw refusal('--timezone', 'an IANA time zone such as Europe/Berlin', timeZone);
  }
}

function refusal(flag: string, wanted: string, text: string | undefined): InputError {
  return new InputError(`${flag} must be ${wanted} (got ${JSON.stringify(text)})`);
}
