import { partOf, peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { formatShare } from '../util/format.js';
import { unitsOf } from './model.js';
import { describeReplay, formatMinute, type Run, summaryOf, type Table, tableOf } from './summary.js';

const DAY_MS = 86_400_000;
const STYLE = `
:root { color-scheme: light dark; --text: #1c2330; --dim: #5b6575; --rule: #dde1e8; --page: #fff;
  --load: #b4cdee; --capacity: #14467f; --waiting: #c8371f; }
@media (prefers-color-scheme: dark) { :root { --text: #e4e8ef; --dim: #9aa4b5; --rule: #333b49; --page: #14181f;
  --load: #31517c; --capacity: #a8cbfa; --waiting: #ff7a61; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page); max-width: 1040px;
  margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 2.2rem 0 0; } h1, h2 { overflow-wrap: anywhere; }
p, figcaption { color: var(--dim); margin: .4rem 0; } figure { margin: .8rem 0; } .wide { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .6rem; text-align: right; border-bottom: 1px solid var(--rule); white-space: nowrap; }
th { font-size: .75rem; color: var(--dim); } th:first-child, td:first-child { text-align: left; padding-left: 0; }
svg { min-width: 720px; } text { font-size: 12px; fill: var(--dim); } .grid { stroke: var(--rule); }
.load { fill: var(--load); } .capacity { fill: none; stroke: var(--capacity); } .waiting { fill: var(--waiting); }
i { display: inline-block; width: .8em; height: .8em; margin: 0 .35em 0 1em; }`;
const LEGEND = ['load', 'capacity', 'waiting']
  .map((name) => `<i style="background: var(--${name})"></i>${name}`)
  .join('');

/** One page that needs no other file and runs no script. */
export function reportOf(title: string, trace: Trace, runs: [Run, ...Run[]]): string {
  const top = Math.max(...runs.flatMap(({ capacity, model }) => [peakOf(capacity), peakOf(unitsOf(trace, model))]));
  const [from, to] = [startOf(trace), trace.end];
  // The same day for every rule, so that they can be compared.
  const day = to - from > 2 * DAY_MS ? worstDay(waitingOf(unitsOf(trace, runs[0].model), runs[0].capacity)) : undefined;
  const sections = runs.map(({ name, forecast, capacity, model }) => {
    const units = unitsOf(trace, model);
    const waiting = waitingOf(units, capacity);
    const figure = (caption: string, since: number, until: number): string => {
      const part = (line: Trace): Trace => partOf(line, Math.max(from, since), Math.min(to, until));
      const chart = chartOf(part(units), part(capacity), part(waiting), top);
      return `<figure><figcaption>${caption}${LEGEND}</figcaption><div class="wide">${chart}</div></figure>`;
    };
    const worst = `the day with the most waiting under ${escaped(runs[0].name)}`;
    return [
      `<h2>${escaped(name)}</h2>`,
      forecast && `<p>The forecast was in use for ${formatShare(forecast.activeShare)} of the time.</p>`,
      figure('The whole period, in units', from, to),
      day !== undefined && figure(`${formatMinute(day).slice(0, 10)}, ${worst}`, day, day + DAY_MS),
    ].filter(Boolean);
  });
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Backtest of ${escaped(title)}</title>
<style>${STYLE}</style>
<h1>Backtest of ${escaped(title)}</h1>
<p>${escaped(describeReplay(trace, runs[0].model))}</p>
${htmlOf(tableOf(runs.map((run) => summaryOf(trace, run))))}
<p>The floor is what perfect foresight and instant boots would use. Waiting is the part of all unit-time that was spent
without a place. Times are UTC.</p>
${sections.flat().join('\n')}
</html>
`;
}

/** When the day begins on which work waited most, if any did. */
function worstDay({ times, loads, end }: Trace): number | undefined {
  const days = new Map<number, number>();
  times.forEach((time, row) => {
    const day = time - (time % DAY_MS);
    days.set(day, (days.get(day) ?? 0) + (loads[row] ?? 0) * ((times[row + 1] ?? end) - time));
  });
  return [...days].filter(([, waited]) => waited > 0).sort((a, b) => b[1] - a[1])[0]?.[0];
}

function htmlOf({ headings, rows }: Table): string {
  const row = (tag: string, cells: string[]): string =>
    `<tr>${cells.map((cell) => `<${tag}>${escaped(cell)}</${tag}>`).join('')}</tr>`;
  return `<div class="wide"><table>\n${[row('th', headings), ...rows.map((cells) => row('td', cells))].join('\n')}\n</table></div>`;
}

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

const WIDTH = 1000;
const MARGIN = { left: 52, right: 12, top: 10, bottom: 24 };
const PLOT = { width: WIDTH - MARGIN.left - MARGIN.right, height: 200 };
const WAITING = { gap: 12, height: 44 };
const HOUR_MS = 3600_000;
const TICK_HOURS = [1 / 60, 1 / 12, 0.25, 1, 3, 6, 12, 24, 48, 168, 336, 672, 1344, 4368, 8736];
const MOST_TICKS = 9;

/** The units without a place, over time. */
function waitingOf(load: Trace, capacity: Trace): Trace {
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
function chartOf(load: Trace, capacity: Trace, waiting: Trace, top: number): string {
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
    ...timeTicks(startOf(load), load.end, bottom),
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
