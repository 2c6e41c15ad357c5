// Cost and waiting with and without the forecast: npm run bench:quality -- [FILE[:COLUMN]…]
import { existsSync } from 'node:fs';
import { basename } from 'node:path';
import { modelOf } from '../dist/backtest/model.js';
import { replay } from '../dist/backtest/replay.js';
import { yardsticksOf } from '../dist/backtest/yardsticks.js';
import { parseTrace, readTrace } from '../dist/demand/load/trace/read.js';
import { inUnits, startOf } from '../dist/demand/load/trace/trace.js';
import { parseRule } from '../dist/model/rule.js';
import { InputError } from '../dist/util/errors.js';
import { GENERATED } from './quality-traces.mjs';

const PEAK = 1000;
const RULE = { maxContainerCount: 10, maxNodes: 1000 };
const PACE = { boot: 180, step: 60 };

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

async function measure(trace, forecast) {
  const model = modelOf(parseRule({ ...RULE, forecast }), PACE, 'the rule');
  const started = performance.now();
  const { figures, forecast: outcome } = await replay(trace, model);
  const seconds = (performance.now() - started) / 1000;
  const cost = figures.machineHours / yardsticksOf(trace, model).floorMachineHours;
  return { text: `${cost.toFixed(3)}, ${(100 * figures.waitingShare).toFixed(3)}%`, seconds, outcome };
}

const printRow = (...cells) => console.log(`| ${cells.join(' | ')} |`);

try {
  const files = process.argv.slice(2);
  const traces =
    files.length > 0
      ? (await Promise.all(files.map(tracesIn))).flat()
      : Object.entries(GENERATED).map(([name, make]) => [name, parseTrace(make(), name)]);
  printRow('Trace', 'Days', 'Without forecast: cost, waiting', 'With forecast', 'Forecast in use', 'Seconds');
  printRow(...Array(6).fill('---'));
  for (const [name, read] of traces) {
    const trace = inUnits(read, name, PEAK);
    const [plain, ahead] = [await measure(trace, false), await measure(trace, true)];
    const days = Math.round((trace.end - startOf(trace)) / 86_400_000);
    const inUse = `${Math.round(100 * ahead.outcome.activeShare)}%`;
    printRow(name, days, plain.text, ahead.text, inUse, `${plain.seconds.toFixed(1)}, ${ahead.seconds.toFixed(1)}`);
  }
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  console.error(error.message);
  process.exitCode = 2;
}
