import { peaksOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { formatMinute } from './summary.js';

const COLUMNS = 1000;
const TOP = 10;
const FLOOR = 210;
const WAITING = { top: FLOOR + 18, bottom: FLOOR + 62 };
const HEIGHT = WAITING.bottom + 24;
const HOUR_MS = 3600_000;
const TICK_HOURS = [1 / 60, 1 / 12, 0.25, 1, 3, 6, 12, 24, 48, 168, 336, 672, 1344, 4368, 8736];
const MOST_TICKS = 9;

export interface Lines {
  load: Trace;
  capacity: Trace;
  waiting: Trace;
}

/** The tops of the two scales, in units. Charts that share them can be compared. */
export interface Scales {
  load: number;
  waiting: number;
}

/** Load and capacity, with the waiting beneath them, as SVG. The lines stretch to any width, and the labels don't. */
export function chartOf({ load, capacity, waiting }: Lines, scales: Scales): string {
  const y = (units: number): number => FLOOR - ((FLOOR - TOP) * units) / scales.load;
  const yWaiting = (units: number): number =>
    WAITING.bottom - ((WAITING.bottom - WAITING.top) * units) / scales.waiting;
  const level = (at: number, label: number): string =>
    `<line x2="100%" y1="${at.toFixed(1)}" y2="${at.toFixed(1)}"/>` +
    `<text x="-6" y="${(at + 4).toFixed(1)}" text-anchor="end">${label}</text>`;
  const area = (steps: string, base: number): string => `M0 ${base}${steps}V${base}Z`;
  return [
    `<svg width="100%" height="${HEIGHT}" role="img" aria-label="Load, capacity and waiting in units">`,
    ...levelsUpTo(scales.load).map((units) => level(y(units), units)),
    level(WAITING.bottom, 0),
    level(WAITING.top, scales.waiting),
    ...timeTicks(startOf(load), load.end),
    `<svg viewBox="0 0 ${COLUMNS} ${HEIGHT}" preserveAspectRatio="none">`,
    `<path class="load" d="${area(stepsOf(load, y), FLOOR)}"/>`,
    `<path class="capacity" d="M0 ${y(capacity.loads[0] ?? 0).toFixed(1)}${stepsOf(capacity, y)}"/>`,
    `<path class="waiting" d="${area(stepsOf(waiting, yWaiting), WAITING.bottom)}"/>`,
    '</svg></svg>',
  ].join('\n');
}

function stepsOf(trace: Trace, y: (units: number) => number): string {
  const steps = peaksOf(trace, COLUMNS).map((load, column, all) =>
    load === all[column - 1] ? '' : `H${column}V${y(load).toFixed(1)}`,
  );
  return `${steps.join('')}H${COLUMNS}`;
}

function levelsUpTo(highest: number): number[] {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(highest / 5)));
  const step = power * ([1, 2, 5].find((factor) => highest / (power * factor) <= 6) ?? 10);
  return Array.from({ length: Math.floor(highest / step) + 1 }, (_, index) => index * step);
}

/** A narrow page leaves out the labels of class `minor`. */
function timeTicks(from: number, to: number): string[] {
  const span = to - from;
  const every = TICK_HOURS.map((hours) => hours * HOUR_MS).find((ms) => span / ms <= MOST_TICKS) ?? span;
  const ticks: string[] = [];
  for (let time = Math.ceil(from / every) * every; time < to; time += every) {
    const percent = (100 * (time - from)) / span;
    const x = `${percent.toFixed(2)}%`;
    const [day, clock] = formatMinute(time).split(' ');
    const label = percent > 96 ? '' : clock === '00:00' ? day : clock;
    const kind = ticks.length % 3 === 0 && percent < 88 ? 'major' : 'minor';
    ticks.push(
      `<line x1="${x}" x2="${x}" y1="${TOP}" y2="${WAITING.bottom}"/>` +
        `<text class="${kind}" x="${x}" y="${HEIGHT - 7}" text-anchor="middle">${label}</text>`,
    );
  }
  return ticks;
}
