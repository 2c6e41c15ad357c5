import { access, constants, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { stringify } from 'yaml';
import { caveatsOf } from '../../backtest/caveats.js';
import { type Assumptions, type Model, modelOf } from '../../backtest/model.js';
import { replay } from '../../backtest/replay.js';
import { reportOf } from '../../backtest/report.js';
import { describeReplay, formatMinute, overFloor, type Run, summaryOf, tableOf } from '../../backtest/summary.js';
import { type Trial, tune, withSettings } from '../../backtest/tune.js';
import { yardsticksOf } from '../../backtest/yardsticks.js';
import type { Period } from '../../demand/load/store.js';
import { inUnits, MOST_UNITS, partOf, startOf, type Trace } from '../../demand/load/trace/trace.js';
import { DEFAULT_POOL } from '../../model/rule.js';
import { readRuleFile, type RuleInFile } from '../../rules/file.js';
import { hideUserData } from '../../server/hidden-user-data.js';
import { defined } from '../../util/collections.js';
import { InputError, messageOf } from '../../util/errors.js';
import { amountFlag, countFlag, durationFlag, periodOf, sizeFlag } from '../flags.js';
import { formatDuration, formatShare } from '../../util/format.js';
import type { Invocation } from '../invocation.js';
import { ProgressBar } from '../output.js';
import { type TraceFlags, traceFromFlags, traceSourceOf } from '../trace-flags.js';

const MOST_TRADE_OFFS = 7;
const LEAST_TUNED_PASSES = 10;
const FIGURE_HEADINGS = ['TUNED: X FLOOR', 'WAITING', 'HELD OUT: X FLOOR', 'WAITING'];

interface BacktestFlags extends TraceFlags {
  rule?: string[];
  trace?: string;
  pool?: string;
  boot: string;
  step: string;
  unitMemory?: string;
  unitCpu?: string;
  nodeMemory?: string;
  nodeCpu?: string;
  price?: string;
  report?: string;
  tune?: boolean;
  maxWaiting?: string;
  out?: string;
}

type Call = Invocation<BacktestFlags>;

export async function backtest(invocation: Call): Promise<void> {
  const { flags } = invocation;
  if (!flags.tune && (flags.out ?? flags.maxWaiting) !== undefined)
    throw new InputError('--out and --max-waiting belong to --tune; add it');
  if (flags.report !== undefined)
    await requireWritable('--report', flags.report, [flags.trace, flags.out, ...(flags.rule ?? [])]);
  if (flags.out !== undefined) await requireWritable('--out', flags.out, [flags.trace, ...(flags.rule ?? [])]);
  const input = await readInput(invocation);
  for (const warning of input.warnings) invocation.out.warn(warning);
  const bar = new ProgressBar(invocation.signal);
  await (flags.tune ? search : compare)(invocation, input, bar).finally(() => bar.clear());
}

async function compare({ flags, out }: Call, input: Input, bar: ProgressBar): Promise<void> {
  const { title, trace, contenders, warnings } = input;
  const runs = await runAll(trace, contenders, bar);
  if (flags.report !== undefined) await writeWhole(flags.report, reportOf(title, trace, runs, warnings));
  const summaries = runs.map((run) => summaryOf(trace, run));
  out.result(summaries.length > 1 ? summaries : summaries[0], () => {
    const { headings, rows } = tableOf(summaries);
    out.line(describeReplay(trace, runs[0].model));
    out.line();
    out.table(headings, rows);
    for (const { name, model, goal } of runs) {
      if (!goal) continue;
      const outcome = goal.state === 'out-of-reach' ? 'out of reach' : goal.state ? 'still being learnt' : 'learnt';
      out.line();
      out.line(`${name}: at the end, maxWaiting ${model.rule.maxWaiting} was ${outcome}: ${goal.message}.`);
    }
    for (const { name, forecast } of runs) {
      if (!forecast) continue;
      out.line();
      out.line(`${name}: the forecast was in use for ${formatShare(forecast.activeShare)} of the time. At the end:`);
      out.line(`  ${forecast.message}.`);
    }
  });
}

async function search({ flags, out }: Call, input: Input, bar: ProgressBar): Promise<void> {
  const { title, trace, contenders, warnings } = input;
  const { model, written } = contenders[0] as Contender;
  if (contenders.length > 1) throw new InputError('--tune takes one rule; give one --rule, or pick one with --pool');
  if (trace.end - startOf(trace) < LEAST_TUNED_PASSES * model.step * 1000)
    throw new InputError(`--tune needs a load that lasts at least ${LEAST_TUNED_PASSES} passes; give a longer one`);
  const maxWaiting =
    amountFlag('--max-waiting', flags.maxWaiting ?? model.rule.maxWaiting ?? '0.1%', 'a share such as 0.1%', '%') / 100;
  const { split, tried, best, given, chosen } = await tune(trace, model, maxWaiting, (share) =>
    bar.show('Tuning', share),
  );

  const stride = Math.ceil(best.length / MOST_TRADE_OFFS);
  const trials = [...new Set([given, ...best.filter((trial, index) => index % stride === 0 || trial === chosen)])];
  const nameOf = (trial: Trial): string =>
    [trial === given && 'as given', trial === chosen && 'chosen'].filter(Boolean).join(', ');
  const variants = trials.map((trial) => ({ name: nameOf(trial), model: withSettings(model, trial.settings) }));
  const runs = await runAll(trace, variants, bar, split);
  const heldOut = partOf(trace, split);
  const floors = {
    tuned: yardsticksOf(partOf(trace, startOf(trace), split), model),
    heldOut: yardsticksOf(heldOut, model),
  };
  const tradeOffs = trials.map((trial, index) => ({
    settings: trial.settings,
    given: trial === given,
    chosen: trial === chosen,
    tuned: { ...trial.tuned, ...floors.tuned },
    heldOut: { ...(runs[index] as Run).figures, ...floors.heldOut },
  }));

  // A rule that named no pool must not become the default rule, nor that one stand in for a pool's own.
  const rule = { ...written, ...chosen.settings, pool: flags.pool ?? model.rule.pool };
  if (flags.out !== undefined) await writeWhole(flags.out, stringify(rule));
  const missed =
    chosen.tuned.waitingShare > maxWaiting
      ? [`nothing that was tried waits as little as ${formatShare(maxWaiting)}, so the least waiting is chosen`]
      : [];
  if (flags.report !== undefined) {
    const named = runs.filter(({ name }) => name !== '') as [Run, ...Run[]];
    await writeWhole(
      flags.report,
      reportOf(`${title}, the part that was held out`, heldOut, named, [...warnings, ...missed]),
    );
  }
  for (const warning of missed) out.warn(warning);
  const summary = summaryOf(heldOut, runs[trials.indexOf(chosen)] as Run);
  out.result({ ...summary, tried, maxWaiting, tradeOffs, rule: hideUserData(rule) }, () => {
    out.line(describeReplay(trace, model));
    out.line(`Tried ${tried} settings on the load before ${formatMinute(split)} UTC. The rest was held out.`);
    out.line();
    out.table(
      ['', 'HEADROOM', 'DOWN AFTER', 'DOWN RATIO', 'FORECAST', ...FIGURE_HEADINGS],
      tradeOffs.map(({ settings, ...parts }, index) => [
        runs[index]?.name,
        ...Object.values(settings).map(String),
        ...[parts.tuned, parts.heldOut].flatMap((part) => [overFloor(part, part), formatShare(part.waitingShare)]),
      ]),
    );
    out.line();
    if (flags.out !== undefined) return out.line(`The chosen rule is in ${flags.out}.`);
    out.line('# The chosen rule; --out FILE saves it');
    for (const line of stringify(hideUserData(rule)).trimEnd().split('\n')) out.line(line);
  });
}

async function runAll(
  trace: Trace,
  contenders: { name: string; model: Model }[],
  bar: ProgressBar,
  from?: number,
): Promise<[Run, ...Run[]]> {
  const runs: Run[] = [];
  for (const { name, model } of contenders) {
    const progress = (share: number): Promise<void> => bar.show('Replaying', (runs.length + share) / contenders.length);
    runs.push({ name, model, ...(await replay(trace, model, { from, progress })) });
  }
  bar.clear();
  return runs as [Run, ...Run[]];
}

/** Refuses, before long work, a file that could not be written after it or that the command also uses otherwise. */
async function requireWritable(flag: string, file: string, others: (string | undefined)[]): Promise<void> {
  const fault = (problem: string): InputError => new InputError(`${flag} ${file}: ${problem}`);
  if (others.some((other) => other !== undefined && resolve(other) === resolve(file)))
    throw fault('is named by another flag too; choose another file');
  const existing = await stat(resolve(file)).catch(() => undefined);
  if (existing && !existing.isFile()) throw fault('is a folder or a device; name a file');
  await access(dirname(file), constants.W_OK).catch(() => {
    throw fault('its folder does not exist or may not be written to; choose another');
  });
}

/** All of it or nothing. */
async function writeWhole(file: string, text: string): Promise<void> {
  await writeFileAtomic(file, text).catch((error: unknown) => {
    throw new Error(`${file} could not be written: ${messageOf(error)}`, { cause: error });
  });
}

/** Ten years at a pass a minute. More is rather a time that was misread. */
const MOST_PASSES = 5_300_000;

type NamedRule = Pick<RuleInFile, 'rule' | 'written'> & { name: string };

type Contender = Pick<NamedRule, 'name' | 'written'> & { model: Model };

interface Input {
  title: string;
  trace: Trace;
  contenders: Contender[];
  warnings: string[];
}

async function readInput(invocation: Call): Promise<Input> {
  const { flags } = invocation;
  const amount = (flag: string, text: string | undefined, example: string): number | undefined =>
    text === undefined ? undefined : amountFlag(flag, text, `a number such as ${example}`);
  const stated: Assumptions = defined({
    boot: durationFlag('--boot', flags.boot, 0),
    step: durationFlag('--step', flags.step, 1),
    unitMemory: sizeFlag('--unit-memory', flags.unitMemory),
    nodeMemory: sizeFlag('--node-memory', flags.nodeMemory),
    unitCpu: amount('--unit-cpu', flags.unitCpu, '0.5'),
    nodeCpu: amount('--node-cpu', flags.nodeCpu, '4'),
    pricePerHour: amount('--price', flags.price, '0.012'),
  });
  const period = periodOf(flags);
  const source = traceSourceOf(flags.trace, flags);
  if (flags.pool === undefined && (source === undefined || !flags.rule))
    throw new InputError(
      "give --rule FILE and --trace CSV (or --prometheus URL --query Q), or --pool POOL for a pool's own rule and load history",
    );
  const unsaved: NamedRule[] = [];
  for (const file of flags.rule ?? []) unsaved.push(...(await rulesIn(file, flags.pool)));
  const given = source === undefined ? undefined : await traceFromFlags(source, invocation);
  const { trace, rules, known, warnings } =
    given && flags.rule
      ? { trace: given, rules: unsaved, known: {}, warnings: [] as string[] }
      : await withStored(invocation, period, unsaved, given);

  const seconds = (trace.end - startOf(trace)) / 1000;
  if (seconds / stated.step > MOST_PASSES) {
    const problem = `the load spans ${formatDuration(seconds)}, which is over ${MOST_PASSES} passes`;
    throw new InputError(`${problem}; check its times, narrow it with --since and --until, or raise --step`);
  }
  const title = source ?? `pool ${flags.pool}`;
  const contenders = rules.map(({ name, written, rule }) => {
    const model = modelOf(rule, { ...known, ...stated }, name);
    warnings.push(...caveatsOf(name, rule, model, trace, title));
    return { name, written, model };
  });
  return { title, trace, contenders, warnings };
}

/** All of a file's rules or, with a pool, the one that would serve it. */
async function rulesIn(file: string, pool: string | undefined): Promise<NamedRule[]> {
  const all = await readRuleFile(file, { pool: pool ?? DEFAULT_POOL });
  if (all.length === 1) return all.map((each) => ({ ...each, name: file }));
  const named = all.map((each) => ({ ...each, name: `${file} (${each.written.pool})` }));
  if (pool === undefined) return named;
  const [own] = [pool, DEFAULT_POOL].flatMap((wanted) => named.filter(({ written }) => written.pool === wanted));
  if (!own) throw new InputError(`${file}: has no rule for pool ${pool}; add one`);
  return [own];
}

/** Takes from the database what the flags leave out. */
async function withStored(
  { flags: { pool = '', peak }, openApp, closeApp }: Call,
  period: Period,
  unsaved: NamedRule[],
  given: Trace | undefined,
): Promise<{ trace: Trace; rules: NamedRule[]; known: Partial<Assumptions>; warnings: string[] }> {
  const [{ storedTrace, withCloudFacts }, { readStored }] = await Promise.all([
    import('../../backtest/stored.js'),
    import('../../scaler/read/stored.js'),
  ]);
  const app = await openApp();
  const record = (await readStored(app, { pool })).of(pool);
  const { rule, error } = record;
  const written = (await app.rules.list()).find((each) => each.pool === rule?.pool);
  const own = rule && written ? [{ name: `pool ${pool}`, rule, written }] : [];
  const wanted = unsaved.length > 0 ? unsaved : own;
  if (wanted.length === 0) throw new InputError(error ?? `pool ${pool} has no rule; give one with --rule`);
  const { trace, known } = given ? { trace: given, known: {} } : await storedTrace(app, record, period);
  const rules: NamedRule[] = [];
  const warnings: string[] = [];
  for (const each of wanted) {
    const { rule: described, errors } = await withCloudFacts(app, record, each.rule);
    warnings.push(...errors.map((problem) => `${each.name}: ${problem}`));
    rules.push({ ...each, rule: described });
  }
  const scaled = given ?? inUnits(trace, `pool ${pool}`, countFlag('--peak', peak, 1, MOST_UNITS));
  // The replay may take long, and needs no database.
  await closeApp();
  return { trace: scaled, rules, warnings, known: { ...known, exchange: app.settings.exchange } };
}
