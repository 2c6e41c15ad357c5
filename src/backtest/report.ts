import { partOf, peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { formatShare } from '../util/format.js';
import { chartOf, type Lines } from './chart.js';
import { unitsOf } from './model.js';
import { describeReplay, formatMinute, type Run, summaryOf, type Table, tableOf } from './summary.js';

const DAY_MS = 86_400_000;
const STYLE = `
:root { color-scheme: light dark; --text: #1c2330; --dim: #5b6575; --rule: #dde1e8; --page: #fff;
  --load: #b4cdee; --capacity: #14467f; --waiting: #c8371f; --warn: #915400; }
@media (prefers-color-scheme: dark) { :root { --text: #e4e8ef; --dim: #9aa4b5; --rule: #333b49; --page: #14181f;
  --load: #31517c; --capacity: #a8cbfa; --waiting: #ff7a61; --warn: #f0b552; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--page); max-width: 1040px;
  margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 2.2rem 0 0; }
h1, h2, p, li, figcaption, tbody th { overflow-wrap: anywhere; }
p, figcaption { color: var(--dim); margin: .4rem 0; } figure { margin: .8rem 0; }
ul { margin: 1rem 0; padding: .2rem .9rem; border-left: 3px solid var(--warn); list-style: none; } li + li { margin-top: .4rem; }
table { border-collapse: collapse; width: 100%; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .6rem; text-align: right; border-bottom: 1px solid var(--rule); } td { white-space: nowrap; }
thead th, td::before { font-size: .75rem; font-weight: 600; color: var(--dim); }
th:first-child { text-align: left; padding-left: 0; } tbody th { font-weight: 500; }
figure > svg { display: block; width: calc(100% - 3rem); margin-left: 3rem; overflow: visible; }
text { font-size: 12px; fill: var(--dim); } line { stroke: var(--rule); }
.load { fill: var(--load); } .waiting { fill: var(--waiting); }
.capacity { fill: none; stroke: var(--capacity); vector-effect: non-scaling-stroke; }
figcaption { display: flex; flex-wrap: wrap; justify-content: space-between; gap: 0 1rem; }
i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; } i ~ i { margin-left: 1em; }
@media (width < 60rem) { .minor, thead { display: none; } tbody th { grid-column: 1 / -1; font-weight: 700; }
  tbody tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(6.6rem, 1fr)); gap: .3rem 0; padding: .7rem 0;
    border-bottom: 1px solid var(--rule); }
  th, td { padding: 0; border: 0; text-align: left; }
  td::before { content: attr(data-label); display: block; font-weight: 400; text-transform: lowercase; } }`;
const LEGEND = ['load', 'capacity', 'waiting']
  .map((name) => `<i style="background: var(--${name})"></i>${name}`)
  .join('');

/** One page that needs no other file and runs no script. */
export function reportOf(title: string, trace: Trace, runs: [Run, ...Run[]], warnings: string[]): string {
  const [from, to] = [startOf(trace), trace.end];
  const charted = runs.map(({ name, forecast, capacity, model }) => {
    const load = unitsOf(trace, model);
    const lines: Lines = { load, capacity, waiting: waitingOf(load, capacity) };
    return { name, forecast, lines, worst: to - from > 2 * DAY_MS ? worstDay(lines.waiting) : undefined };
  });
  const top = (line: keyof Lines): number => Math.max(1, ...charted.map(({ lines }) => peakOf(lines[line])));
  const scales = { load: Math.max(top('load'), top('capacity')), waiting: top('waiting') };
  const sections = charted.map(({ name, forecast, lines, worst }) => {
    const figure = (caption: string, since: number, until: number): string => {
      const part = (line: Trace): Trace => partOf(line, Math.max(from, since), Math.min(to, until));
      const parts = { load: part(lines.load), capacity: part(lines.capacity), waiting: part(lines.waiting) };
      return `<figure><figcaption><span>${caption}</span><span>${LEGEND}</span></figcaption>${chartOf(parts, scales)}</figure>`;
    };
    // Beside its own worst day, each rule has the first that any rule has, so that they can be compared.
    const first = charted.find((each) => each.worst !== undefined);
    const days = [...new Set([worst, first?.worst])].filter((day) => day !== undefined);
    return [
      `<h2>${escaped(name)}</h2>`,
      forecast && `<p>The forecast was in use for ${formatShare(forecast.activeShare)} of the time.</p>`,
      figure('The whole period, in units', from, to),
      ...days.map((day) => {
        const whose = escaped(day === worst ? name : (first?.name ?? ''));
        return figure(
          `${formatMinute(day).slice(0, 10)}, the day with the most waiting under ${whose}`,
          day,
          day + DAY_MS,
        );
      }),
    ].filter(Boolean);
  });
  const items = warnings.map((warning) => `<li>${escaped(warning)}</li>`).join('\n');
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Backtest of ${escaped(title)}</title>
<style>${STYLE}</style>
<main>
<h1>Backtest of ${escaped(title)}</h1>
<p>${escaped(describeReplay(trace, runs[0].model))}</p>
${items && `<ul aria-label="Warnings">${items}</ul>`}
${htmlOf(tableOf(runs.map((run) => summaryOf(trace, run))))}
<p>The floor is what perfect foresight and instant boots would use. Waiting is the part of all unit-time that was spent
without a place. Times are UTC.</p>
${sections.flat().join('\n')}
</main>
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
  const head = headings.map((heading) => `<th scope="col">${heading}</th>`).join('');
  const body = rows.map(([name = '', ...figures]) => {
    const cells = figures.map((figure, index) => `<td data-label="${headings[index + 1]}">${escaped(figure)}</td>`);
    return `<tr><th scope="row">${escaped(name)}</th>${cells.join('')}</tr>`;
  });
  return `<table>\n<thead><tr>${head}</tr></thead>\n<tbody>\n${body.join('\n')}\n</tbody>\n</table>`;
}

function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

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
