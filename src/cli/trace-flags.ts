import type { Period } from '../demand/load/store.js';
import type { TraceOptions } from '../demand/load/trace/read.js';
import { describeLongGap, MOST_UNITS, partOf, scaledTo, startOf, type Trace } from '../demand/load/trace/trace.js';
import { attempt, InputError } from '../util/errors.js';
import { truncate } from '../util/format.js';
import { LIMITS } from '../util/input/limits.js';
import { countFlag, durationFlag, periodOf, refusal, timeFlag } from './flags.js';
import type { Invocation } from './invocation.js';
import { ProgressBar } from './output.js';

/** As far back as a forecast reads. */
const DEFAULT_PERIOD_MS = 30 * 86_400_000;
/** A little over Prometheus's own limit on a query, so that it can say what went wrong. */
const QUERY_SECONDS = 130;

export interface TraceFlags extends Pick<TraceOptions, 'column' | 'timeColumn' | 'timezone' | 'dates' | 'decimal'> {
  prometheus?: string;
  query?: string;
  header?: string[];
  since?: string;
  until?: string;
  every?: string;
  start?: string;
  peak?: string;
}

type Call = Invocation<TraceFlags>;

/** The file, or a name for the query. Nothing if neither is given. */
export function traceSourceOf(file: string | undefined, { prometheus, query, header }: TraceFlags): string | undefined {
  if (prometheus === undefined) {
    if ((query ?? header) !== undefined) throw new InputError('--query and --header belong to --prometheus; add it');
    return file;
  }
  if (file !== undefined) throw new InputError(`${file} and --prometheus are both given; keep one`);
  if (!query?.trim()) throw new InputError("--prometheus needs --query, such as --query 'sum(jobs_running)'");
  return `query ${truncate(query.trim(), 80)}`;
}

/** In whole units, and within `--since` and `--until`. */
export async function traceFromFlags(source: string, call: Call): Promise<Trace> {
  const { flags } = call;
  const peak = countFlag('--peak', flags.peak, 1, MOST_UNITS);
  const period = periodOf(flags);
  const trace = await (flags.prometheus === undefined ? fromFile(source, call) : fromPrometheus(source, call, period));
  return within(scaledTo(trace, source, peak), period);
}

async function fromFile(file: string, { flags, out }: Call): Promise<Trace> {
  const { readTrace } = await import('../demand/load/trace/read.js');
  return readTrace(file, {
    ...flags,
    every: flags.every === undefined ? undefined : durationFlag('--every', flags.every, 1),
    start: timeFlag('--start', flags.start)?.getTime(),
    timezone: zoneFlag(flags.timezone),
    warn: (text) => out.warn(text),
  });
}

async function fromPrometheus(source: string, { flags, out, signal }: Call, { since, until }: Period): Promise<Trace> {
  const [{ httpUrl }, { queryRange }] = await Promise.all([
    import('../demand/source/http.js'),
    import('../demand/source/prometheus.js'),
  ]);
  const { data: prometheus } = httpUrl.safeParse(flags.prometheus);
  if (!prometheus) throw new InputError('--prometheus must be an http:// or https:// URL, such as http://prom:9090');
  const query = { prometheus, query: flags.query ?? '', headers: headersFlag(flags.header), timeout: QUERY_SECONDS };
  const stepMs = Math.round(durationFlag('--every', flags.every ?? '1m', 1) * 1000);
  // Prometheus repeats its last sample for some minutes into the future.
  const to = Math.min(until?.getTime() ?? Infinity, Date.now());
  const from = since?.getTime() ?? to - DEFAULT_PERIOD_MS;
  if (from >= to) throw new InputError('--since must be before --until and the present');
  if ((to - from) / stepMs > LIMITS.traceLines)
    throw new InputError(`the period has over ${LIMITS.traceLines} values; shorten it with --since, or raise --every`);

  const bar = new ProgressBar(signal);
  const progress = (share: number): Promise<void> => bar.show('Reading Prometheus', share);
  const reading = queryRange(query, { from, to, stepMs }, { signal, progress });
  const { times, values: loads } = await reading.finally(() => bar.clear());
  const last = times.at(-1);
  if (last === undefined)
    throw new InputError(`${source}: has no value from ${isoOf(from)} to ${isoOf(to)}; check its names and labels`);
  const negative = times[loads.findIndex((load) => load < 0)];
  if (negative !== undefined)
    throw new InputError(`${source}: is negative at ${isoOf(negative)}; put it in clamp_min(…, 0)`);
  const gap = describeLongGap(times, stepMs);
  if (gap) out.warn(`${source}: ${gap}`);
  return { times, loads, end: Math.min(to, last + stepMs) };
}

function within(trace: Trace, { since, until }: Period): Trace {
  const from = Math.max(startOf(trace), since?.getTime() ?? -Infinity);
  const to = Math.min(trace.end, until?.getTime() ?? Infinity);
  if (from < to) return partOf(trace, from, to);
  const [first, last] = [startOf(trace), trace.end].map(isoOf);
  throw new InputError(`--since and --until leave nothing of the trace, which runs from ${first} to ${last}`);
}

function isoOf(time: number): string {
  return new Date(time).toISOString();
}

/** A header may hold a secret, so the refusal does not repeat it. */
function headersFlag(texts: string[] = []): Record<string, string> {
  const pairs = texts.map((text): [string, string] => {
    const [, name, value = ''] = /^([\w-]+):(.*)$/.exec(text) ?? [];
    if (!name) throw new InputError("--header must be NAME: VALUE, such as 'X-Scope-OrgID: shop'");
    return [name, value.trim()];
  });
  return Object.fromEntries(pairs);
}

function zoneFlag(timeZone: string | undefined): string | undefined {
  const known = attempt(() => new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone);
  if (!known) throw refusal('--timezone', 'an IANA time zone such as Europe/Berlin', timeZone);
  return timeZone && known;
}
