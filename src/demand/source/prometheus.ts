import { z } from 'zod';
import { attempt, InputError } from '../../util/errors.js';
import { formatDuration, listSome, truncate } from '../../util/format.js';
import { Redactor } from '../../util/redactor.js';
import { partsOfRequest } from '../../util/secret-parts.js';
import { loginSecretsOf, send, TooLongError, urlUnder } from './http.js';

/** As long as Prometheus itself lets a sample count. */
const STALE_SECONDS = 300;
/** Prometheus refuses a range of over 11,000 steps. */
const MOST_POINTS = 10_000;
/** A query that is too heavy for this many steps is too heavy. */
const LEAST_POINTS = 100;
const ONE_IS_NEEDED = 'and one is needed; put it in sum(…) or max(…), or select one by its labels';

/** The server gave up on a query for the work that it took. */
class TooHeavyError extends Error {}

export interface PrometheusQuery {
  /** The server's base URL. */
  prometheus: string;
  query: string;
  headers: Record<string, string>;
  /** Of each request, in seconds. */
  timeout: number;
}

/** Epoch seconds, and a number as text. */
const pointSchema = z.tuple([z.number(), z.string()]);
const seriesSchema = z.object({
  metric: z.record(z.string(), z.string()).default({}),
  value: pointSchema.optional(),
  values: z.array(pointSchema).optional(),
});
const successSchema = z.object({
  status: z.literal('success'),
  warnings: z.array(z.string()).nullish(),
  data: z.discriminatedUnion('resultType', [
    z.object({ resultType: z.enum(['scalar', 'string']), result: pointSchema }),
    z.object({ resultType: z.enum(['vector', 'matrix']), result: z.array(seriesSchema) }),
  ]),
});
const failureSchema = z.object({ error: z.string(), errorType: z.string().optional() });

type Series = z.output<typeof seriesSchema>;
type Result = z.output<typeof successSchema>['data'];

/** The query's present value: a finite number from 0. */
export async function queryNow(query: PrometheusQuery, signal: AbortSignal): Promise<number> {
  const [time, text] = onlyPointIn(await ask(query, 'query', {}, signal));
  const age = Date.now() / 1000 - time;
  if (age > STALE_SECONDS)
    throw new Error(`its value is ${formatDuration(age)} old; check Prometheus's clock, and any cache in front of it`);
  const value = numberOf(text);
  if (value >= 0 && value < Infinity) return value;
  const hint = /nan|inf/i.test(text) ? ', as a division by 0 does' : '';
  throw new Error(`the query gives ${truncate(text, 40)}${hint}; it must give a finite number from 0`);
}

/** In epoch milliseconds. `to` is left out. */
export interface Range {
  from: number;
  to: number;
  stepMs: number;
}

/** The query's value at each whole multiple of the step at which it has a finite one. It is read in pieces. */
export async function queryRange(
  query: PrometheusQuery,
  { from, to, stepMs }: Range,
  { signal, progress }: { signal: AbortSignal; progress: (share: number) => Promise<void> },
): Promise<{ times: number[]; values: number[] }> {
  const [first, end] = [Math.ceil(from / stepMs), Math.ceil(to / stepMs)];
  const seconds = (steps: number): string => String((steps * stepMs) / 1000);
  const times: number[] = [];
  const values: number[] = [];
  // One series can end in one piece and another begin in the next.
  const seen = new Map<string, Series>();
  for (let next = first, points = Math.min(MOST_POINTS, end - first); next < end;) {
    await progress((next - first) / (end - first));
    const piece = { start: seconds(next), end: seconds(Math.min(next + points, end) - 1), step: seconds(1) };
    const data = await ask(query, 'query_range', piece, signal).catch((error: unknown) => {
      if (!(error instanceof TooHeavyError) || points <= LEAST_POINTS) throw error;
    });
    if (!data) {
      points = Math.ceil(points / 4);
      continue;
    }
    if (data.resultType !== 'matrix') throw new Error(`Prometheus answered with a ${data.resultType}, not a range`);
    for (const series of data.result) seen.set(nameOf(series.metric), series);
    requireOneSeries([...seen.values()]);
    for (const [at, text] of data.result[0]?.values ?? []) {
      const [time, value] = [Math.round(at * 1000), numberOf(text)];
      if (!Number.isFinite(value) || time <= (times.at(-1) ?? -Infinity)) continue;
      times.push(time);
      values.push(value);
    }
    next += points;
  }
  return { times, values };
}

function onlyPointIn(data: Result): [number, string] {
  if (data.resultType === 'scalar') return data.result;
  if (data.resultType === 'matrix')
    throw new Error('the query gives a range of values; reduce it to one, as with rate(…) or max_over_time(…)');
  if (data.resultType !== 'vector') throw new Error('the query gives text; it must give a number');
  requireOneSeries(data.result);
  const [series] = data.result;
  if (!series)
    throw new Error('the query matches no series now; check its names and labels, and that its targets are up');
  if (!series.value) throw new Error('the query gives a histogram; take one figure of it, as with histogram_count(…)');
  return series.value;
}

function numberOf(text: string): number {
  // The sum turns -0 into 0.
  return text.trim() === '' ? NaN : Number(text) + 0;
}

function requireOneSeries(series: Series[]): void {
  if (series.length <= 1) return;
  const names = series.slice(0, 2).map(({ metric }) => truncate(nameOf(metric), 100));
  const problem = `the query returns ${series.length} series (${listSome(names, 2, series.length)})`;
  throw new InputError(`${problem}, ${ONE_IS_NEEDED}`);
}

function nameOf({ __name__: name = '', ...labels }: Series['metric']): string {
  const pairs = Object.entries(labels).map(([label, value]) => `${label}=${JSON.stringify(value)}`);
  return `${name}{${pairs.sort().join(',')}}`;
}

async function ask(
  { prometheus, query, headers, timeout }: PrometheusQuery,
  path: string,
  parameters: Record<string, string>,
  signal: AbortSignal,
): Promise<Result> {
  const base = prometheus.replace(/\/api\/v1(\/query(_range)?)?\/?(?=$|\?)/, '');
  const url = urlUnder(base, `api/v1/${path}`, { query, ...parameters });
  const { ok, status, text } = await send({ what: 'Prometheus', url, headers, timeout }, signal).catch(
    (error: unknown) => {
      // No single series is that long.
      throw error instanceof TooLongError
        ? new InputError(`the query returns a great many series, ${ONE_IS_NEEDED}`)
        : error;
    },
  );
  const request = Redactor.of([...partsOfRequest(new URL(base).search, headers), ...loginSecretsOf(base)]);
  const quoted = (words: string): string => truncate(request.redact(words.trim()), 300);
  const json = attempt((): unknown => JSON.parse(text));
  const { data: failure } = failureSchema.safeParse(json);
  if (failure) {
    const isHeavy = failure.errorType === 'timeout' || failure.error.includes('too many samples');
    const Failure = failure.errorType === 'bad_data' ? InputError : isHeavy ? TooHeavyError : Error;
    throw new Failure(`Prometheus refused the query with status ${status}: ${quoted(failure.error)}`);
  }
  if (status === 401 || status === 403)
    throw new Error(`Prometheus answered with status ${status}; check the login in its URL or headers`);
  const { data: success } = successSchema.safeParse(json);
  if (!ok || !success) {
    const fix = status < 500 ? "; give the server's base URL, with any path prefix" : '';
    throw new Error(`Prometheus answered with status ${status} and no result${fix}`);
  }
  // Some versions send remarks on a query's style as warnings too.
  const warning = success.warnings?.find((each) => !each.startsWith('PromQL info'));
  if (warning) throw new Error(`Prometheus warns that its answer may be incomplete: ${quoted(warning)}`);
  return success.data;
}
