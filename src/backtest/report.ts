import { peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { chartOf, waitingOf } from './chart.js';
import { describeReplay, formatMinute, formatShare, type Run, summaryOf, type Table, tableOf } from './summary.js';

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
  const top = runs.reduce((most, { capacity }) => Math.max(most, peakOf(capacity)), peakOf(trace));
  const [from, to] = [startOf(trace), trace.end];
  const charted = runs.map((run) => ({ ...run, load: trace, waiting: waitingOf(trace, run.capacity) }));
  // The same day for every rule, so that they can be compared.
  const day = to - from > 2 * DAY_MS ? worstDay(waitingOf(trace, runs[0].capacity)) : undefined;
  const figure = (caption: string, chart: string): string =>
    `<figure><figcaption>${caption}${LEGEND}</figcaption><div class="wide">${chart}</div></figure>`;
  const sections = charted.map((run) => {
    const { name, forecast } = run;
    return [
      `<h2>${escaped(name)}</h2>`,
      forecast && `<p>The forecast was in use for ${formatShare(forecast.activeShare)} of the time.</p>`,
      figure('The whole period, in units', chartOf(run, from, to, top)),
      day !== undefined &&
        figure(
          `${formatMinute(day).slice(0, 10)}, the day with the most waiting under ${escaped(runs[0].name)}`,
          chartOf(run, Math.max(from, day), Math.min(to, day + DAY_MS), top),
        ),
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
