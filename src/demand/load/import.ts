import { HOLDS_FOR, minuteOf, WEEK } from './series.js';
import type { LoadSample } from './store.js';
import { partOf, startOf, type Trace } from './trace/trace.js';

const WEEK_MS = WEEK * 60_000;
const HOUR_MS = 3600_000;

/** Moved by whole weeks, which keeps weekdays and times of day, so that it runs up to `until` where it is long enough. */
export function shiftedTo(trace: Trace, until: number): Trace {
  const reaching = Math.ceil((until - trace.end) / WEEK_MS) * WEEK_MS;
  const by =
    until - (startOf(trace) + reaching) >= WEEK_MS ? reaching : Math.floor((until - trace.end) / WEEK_MS) * WEEK_MS;
  return { ...trace, times: trace.times.map((time) => time + by), end: trace.end + by };
}

/** Its last `keptMs` before `until`, with at most one sample a minute and no gap that would read as unknown. */
export function samplesOf(trace: Trace, until: number, keptMs: number): LoadSample[] {
  const to = Math.min(until, trace.end);
  if (to <= startOf(trace)) return [];
  const { times, loads } = partOf(trace, Math.max(startOf(trace), to - keptMs), to);
  return times.flatMap((time, row) => {
    const next = times[row + 1];
    if (next !== undefined && minuteOf(next) === minuteOf(time)) return [];
    const lasts = (next ?? to) - time;
    return Array.from({ length: lasts > HOLDS_FOR * 60_000 ? Math.ceil(lasts / HOUR_MS) : 1 }, (_, hour) => {
      const nothingElse = { pending: 0, memory: 0, cpu: 0, nodes: 0, capacity: 0 };
      return { time: new Date(time + hour * HOUR_MS), units: loads[row] as number, ...nothingElse };
    });
  });
}
