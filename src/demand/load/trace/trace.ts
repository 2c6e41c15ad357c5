import { InputError } from '../../../util/errors.js';
import { formatDuration } from '../../../util/format.js';

/** More would take hours to replay, and is rather a count of requests or bytes. */
export const MOST_UNITS = 100_000;
const LONG_GAP = { rows: 10, ms: 3600_000 };

/** A load over time. Each value holds until the next. */
export interface Trace {
  /** Epoch milliseconds, rising. */
  times: number[];
  loads: number[];
  /** When the last value stops holding. */
  end: number;
}

/** For rising times, the last of which holds for as long as most do. */
export function traceOf(times: number[], loads: number[], spacingMs = usualSpacing(times)): Trace {
  return { times, loads, end: (times.at(-1) ?? 0) + spacingMs };
}

export function usualSpacing(times: number[]): number {
  const gaps = Float64Array.from(times.slice(1), (time, index) => Math.abs(time - (times[index] as number))).sort();
  return gaps[(gaps.length - 1) >> 1] ?? 0;
}

/** A warning, if some gap is long enough to bend a result. */
export function describeLongGap(times: number[], spacingMs: number): string | undefined {
  const longest = times.reduce((most, time, index) => Math.max(most, time - (times[index - 1] ?? time)), 0);
  if (longest <= Math.max(LONG_GAP.ms, LONG_GAP.rows * spacingMs)) return undefined;
  return `the longest gap is ${formatDuration(longest / 1000)}; the load before a gap holds through it`;
}

export function startOf({ times }: Trace): number {
  return times[0] ?? 0;
}

export function peakOf({ loads }: Trace): number {
  return loads.reduce((most, load) => Math.max(most, load), 0);
}

/** With its maximum at `peak`, if that is given. */
export function scaledTo(trace: Trace, source: string, peak?: number): Trace {
  if (peak === undefined) return trace;
  const highest = peakOf(trace);
  if (highest === 0)
    throw new InputError(`${source}: the load is 0 throughout, so it can't be scaled; leave out --peak`);
  // To 12 digits, or an error in the last place would add a unit.
  return { ...trace, loads: trace.loads.map((load) => Number(((load / highest) * peak).toPrecision(12))) };
}

/** Rounded up to whole units, once its maximum is scaled to `peak`. */
export function inUnits(given: Trace, source: string, peak?: number): Trace {
  const trace = scaledTo(given, source, peak);
  const highest = peakOf(trace);
  if (highest > MOST_UNITS) {
    const problem = `the load reaches ${Math.ceil(highest)}, over the limit of ${MOST_UNITS} units`;
    throw new InputError(`${source}: ${problem}; scale it with --peak, such as --peak 1000`);
  }
  return { ...trace, loads: trace.loads.map((load) => Math.ceil(load)) };
}

/** The part from `from` up to `to`. */
export function partOf({ times, loads, end }: Trace, from: number, to = end): Trace {
  const holding = times.findLastIndex((time) => time <= from);
  const first = Math.max(0, holding);
  const last = times.findLastIndex((time) => time < to);
  return { times: [from, ...times.slice(first + 1, last + 1)], loads: loads.slice(first, last + 1), end: to };
}

/** The load every `stepMs`, from the start. */
export function* sampled({ times, loads, end }: Trace, stepMs: number): Generator<[time: number, load: number]> {
  for (let time = times[0] ?? end, row = 0; time < end; time += stepMs) {
    while ((times[row + 1] ?? Infinity) <= time) row++;
    yield [time, loads[row] as number];
  }
}

/** The highest load in each of `count` equal stretches, so that a chart loses no spike. */
export function peaksOf(trace: Trace, count: number): number[] {
  const { times, loads, end } = trace;
  const start = startOf(trace);
  const stretchAt = (time: number): number => (count * (time - start)) / (end - start);
  const peaks = new Array<number>(count).fill(0);
  loads.forEach((load, row) => {
    const last = Math.min(count, stretchAt(times[row + 1] ?? end));
    for (let stretch = Math.floor(stretchAt(times[row] as number)); stretch < last; stretch++)
      peaks[stretch] = Math.max(peaks[stretch] ?? 0, load);
  });
  return peaks;
}
