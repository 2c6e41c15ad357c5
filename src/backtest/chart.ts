import { partOf, peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { formatMinute } from './summary.js';

const WIDTH = 1000;
const MARGIN = { left: 52, right: 12, top: 10, bottom: 24 };
const PLOT = { width: WIDTH - MARGIN.left - MARGIN.right, height: 200 };
const WAITING = { gap: 12, height: 44 };
const HOUR_MS = 3600_000;
const TICK_HOURS = [1 / 60, 1 / 12, 0.25, 1, 3, 6, 12, 24, 48, 168, 336, 672, 1344, 4368, 8736];
const MOST_TICKS = 9;

/** The units without a place, over time. */
export function waitingOf(load: Trace, capacity: Trace): Trace {
  const times = [...new Set([...load.times, ...capacity.times])].sort((a, b) => a - b);
  let [row, step] = [0, 0];
  const loads = times.map((time) => {
    while ((load.times[row + 1] ?? Infinity) <= time) row++;
    while ((capacity.times[step + 1] ?? Infinity) <= time) step++;
    return Math.max(0, (load.loads[row] ?? 0) - (capacity.loads[step] ?? 0));
  });
  return { times, loads, end: load.end };
}

/** Load and capacity, with the waiting beneath them, as SVG. `top` is the least height of the scale. */
export function chartOf(
  lines: { load: Trace; capacity: Trace; waiting: Trace },
  from: number,
  to: number,
  top = 1,
): string {
  const [load, capacity, waiting] = [lines.load, lines.capacity, lines.waiting].map((each) =>
    partOf(each, from, to),
  ) as [Trace, Trace, Trace];
  const highest = Math.max(top, peakOf(load), peakOf(capacity));
  const mostWaiting = Math.max(1, peakOf(waiting));
  const floor = MARGIN.top + PLOT.height;
  const bottom = floor + WAITING.gap + WAITING.height;
  const y = (units: number): number => floor - (PLOT.height * units) / highest;
  const yWaiting = (units: number): number => bottom - (WAITING.height * units) / mostWaiting;
  const level = (at: number, label: number): string =>
    `<path class="grid" d="M${MARGIN.left} ${at.toFixed(1)}h${PLOT.width}"/>` +
    `<text x="${MARGIN.left - 6}" y="${(at + 4).toFixed(1)}" text-anchor="end">${label}</text>`;
  const area = (steps: string, base: number): string => `M${MARGIN.left} ${base}${steps}V${base}Z`;
  return [
    `<svg viewBox="0 0 ${WIDTH} ${bottom + MARGIN.bottom}" role="img" aria-label="Load, capacity and waiting in units">`,
    ...levelsUpTo(highest).map((units) => level(y(units), units)),
    level(bottom, 0),
    level(yWaiting(mostWaiting), mostWaiting),
    ...timeTicks(from, to, bottom),
    `<path class="load" d="${area(stepsOf(load, y), floor)}"/>`,
    `<path class="capacity" d="M${MARGIN.left} ${y(capacity.loads[0] ?? 0).toFixed(1)}${stepsOf(capacity, y)}"/>`,
    `<path class="waiting" d="${area(stepsOf(waiting, yWaiting), bottom)}"/>`,
    '</svg>',
  ].join('\n');
}

/** Each column of the plot shows its highest value, so that no spike is lost. */
function stepsOf(trace: Trace, y: (units: number) => number): string {
  const { times, loads, end } = trace;
  const start = startOf(trace);
  const columnAt = (time: number): number => (PLOT.width * (time - start)) / (end - start);
  const columns = new Float64Array(PLOT.width);
  loads.forEach((load, row) => {
    const last = Math.min(PLOT.width, columnAt(times[row + 1] ?? end));
    for (let column = Math.floor(columnAt(times[row] as number)); column < last; column++)
      columns[column] = Math.max(columns[column] ?? 0, load);
  });
  let path = '';
  columns.forEach((load, column) => {
    if (load !== columns[column - 1]) path += `H${MARGIN.left + column}V${y(load).toFixed(1)}`;
  });
  return `${path}H${MARGIN.left + PLOT.width}`;
}

function levelsUpTo(highest: number): number[] {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(highest / 5)));
  const step = power * ([1, 2, 5].find((factor) => highest / (power * factor) <= 6) ?? 10);
  return Array.from({ length: Math.floor(highest / step) + 1 }, (_, index) => index * step);
}

function timeTicks(from: number, to: number, bottom: number): string[] {
  const span = to - from;
  const every = TICK_HOURS.map((hours) => hours * HOUR_MS).find((ms) => span / ms <= MOST_TICKS) ?? span;
  const ticks: string[] = [];
  for (let time = Math.ceil(from / every) * every; time < to; time += every) {
    const x = (MARGIN.left + (PLOT.width * (time - from)) / span).toFixed(1);
    const [day, clock] = formatMinute(time).split(' ');
    const label = Number(x) > WIDTH - 36 ? '' : clock === '00:00' ? day : clock;
    ticks.push(
      `<path class="grid" d="M${x} ${MARGIN.top}V${bottom}"/><text x="${x}" y="${bottom + 17}" text-anchor="middle">${label}</text>`,
    );
  }
  return ticks;
}
