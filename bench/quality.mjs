// Cost and waiting on load traces: npm run bench:quality -- [--only forecast|goal|services] [--goal 0.5%] [FILE[:COLUMN]…]
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { modelOf } from '../dist/backtest/model.js';
import { replay } from '../dist/backtest/replay.js';
import { yardsticksOf } from '../dist/backtest/yardsticks.js';
import { parseTrace, readTrace } from '../dist/demand/load/trace/read.js';
import { scaledTo, startOf } from '../dist/demand/load/trace/trace.js';
import { shareOf } from '../dist/model/numbers.js';
import { parseRule } from '../dist/model/rule.js';
import { InputError } from '../dist/util/errors.js';
import { AS_SHIPPED, replayInSeries, TUNED } from './quality-serial.mjs';
import { GENERATED } from './quality-traces.mjs';

const PEAK = 1000;
const RULE = { maxContainerCount: 10, maxNodes: 1000 };
const PACE = { boot: 180, step: 60 };
const SERVICES = [{ name: 'shop', maxReplicas: PEAK, target: { load: 1 } }];
/** The daemon's default, since seconds matter beside the other autoscalers. */
const SERVICE_STEP = 10;
/** A load that waits more than this under the bare rule is spiky, and gets the looser goal. */
const SPIKY = 0.02;
const MOST_HEADROOM = 1000;

const { values: flags, positionals: files } = parseArgs({
  options: { only: { type: 'string' }, goal: { type: 'string' } },
  allowPositionals: true,
});

/** A file with several loads gets a row for each. */
async function tracesIn(argument) {
  const [, file = argument, column] = existsSync(argument) ? [] : (/^(.+):([^:]+)$/.exec(argument) ?? []);
  const named = async (chosen) => [
    `${basename(file)}${chosen ? `:${chosen}` : ''}`,
    await readTrace(file, { column: chosen }),
  ];
  try {
    return [await named(column)];
  } catch (error) {
    if (Array.isArray(error.cause)) return Promise.all(error.cause.map(named));
    throw error;
  }
}

const modelWith = (rule, step = PACE.step) => modelOf(parseRule({ ...RULE, ...rule }), { ...PACE, step }, 'the rule');
const textOf = (cost, share) => `${cost.toFixed(3)}, ${(100 * share).toFixed(3)}%`;

async function measure(trace, rule, step) {
  const model = modelWith(rule, step);
  const started = performance.now();
  const { figures, forecast } = await replay(trace, model);
  const seconds = (performance.now() - started) / 1000;
  const cost = figures.machineHours / yardsticksOf(trace, model).floorMachineHours;
  return { ...figures, cost, text: textOf(cost, figures.unservedShare ?? figures.waitingShare), seconds, forecast };
}

async function goalFor(trace) {
  return flags.goal ?? ((await measure(trace, {})).waitingShare > SPIKY ? '1%' : '0.1%');
}

/** The cheapest headroom that meets the goal, in whole units or whole percent. Each is found by doubling, then halving. */
async function bestHeadroom(trace, goal) {
  let best;
  for (const headroomOf of [(size) => size, (size) => `${size}%`]) {
    for (let [tooSmall, enough] = [-1, MOST_HEADROOM + 1]; enough - tooSmall > 1;) {
      const size = Math.min((tooSmall + enough) >> 1, 2 * tooSmall + 10);
      const run = { headroom: headroomOf(size), ...(await measure(trace, { headroom: headroomOf(size) })) };
      const isCheaper = run.cost < (best?.cost ?? Infinity);
      if (run.waitingShare <= goal) [enough, best] = [size, isCheaper ? run : best];
      else if (isCheaper) tooSmall = size;
      else break;
    }
  }
  return best;
}

/** Rows fall on round times, where every loop would see them at once. This moves each by up to half a minute. */
function outOfStep(trace) {
  const { times, end } = trace;
  const moved = (time, row) =>
    time + Math.floor(((row * 0.618034) % 1) * Math.min(30_000, (times[row + 1] ?? end) - time));
  return { ...trace, times: times.map(moved) };
}

const TABLES = {
  forecast: {
    headings: ['Days', 'Without forecast: cost, waiting', 'With forecast', 'Forecast in use', 'Seconds'],
    async row(trace) {
      const [plain, ahead] = [await measure(trace, {}), await measure(trace, { forecast: true })];
      const days = Math.round((trace.end - startOf(trace)) / 86_400_000);
      const inUse = `${Math.round(100 * ahead.forecast.activeShare)}%`;
      return [days, plain.text, ahead.text, inUse, `${plain.seconds.toFixed(1)}, ${ahead.seconds.toFixed(1)}`];
    },
  },
  goal: {
    headings: ['Goal', 'Best headroom: cost, waiting', 'maxWaiting', 'Waiting / goal', 'Cost / best', 'With forecast'],
    async row(trace) {
      const maxWaiting = await goalFor(trace);
      const [learnt, ahead] = [
        await measure(trace, { maxWaiting }),
        await measure(trace, { maxWaiting, forecast: true }),
      ];
      const best = await bestHeadroom(trace, shareOf(maxWaiting));
      return [
        maxWaiting,
        best ? `${best.headroom}: ${best.text}` : 'none meets it',
        learnt.text,
        (learnt.waitingShare / shareOf(maxWaiting)).toFixed(2),
        best ? (learnt.cost / best.cost).toFixed(3) : '-',
        ahead.text,
      ];
    },
  },
  services: {
    headings: ['In series, as shipped: cost, not served', 'In series, tuned', 'One plan', 'One plan, with forecast'],
    async row(given) {
      const trace = outOfStep(given);
      const model = modelWith({ services: SERVICES });
      const inSeries = [AS_SHIPPED, TUNED].map((settings) => {
        const { machineHours, unservedShare } = replayInSeries(trace, model, settings);
        return textOf(machineHours / yardsticksOf(trace, model).floorMachineHours, unservedShare);
      });
      const joint = async (forecast) => (await measure(trace, { services: SERVICES, forecast }, SERVICE_STEP)).text;
      return [...inSeries, await joint(false), await joint(true)];
    },
  },
};

const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);

try {
  if (flags.only && !Object.hasOwn(TABLES, flags.only))
    throw new InputError(`--only must be one of ${Object.keys(TABLES).join(', ')}`);
  const traces =
    files.length > 0
      ? (await Promise.all(files.map(tracesIn))).flat()
      : Object.entries(GENERATED).map(([name, make]) => [name, parseTrace(make(), name)]);
  for (const { headings, row } of flags.only ? [TABLES[flags.only]] : Object.values(TABLES)) {
    printRow('Trace', ...headings);
    printRow(...Array(headings.length + 1).fill('---'));
    for (const [name, read] of traces) printRow(name, ...(await row(scaledTo(read, name, PEAK))));
    console.log();
  }
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  console.error(error.message);
  process.exitCode = 2;
}
