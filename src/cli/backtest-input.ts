import { type Assumptions, type Model, modelOf } from '../backtest/model.js';
import type { Period } from '../demand/load/store.js';
import { inUnits, MOST_UNITS, partOf, peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { DEFAULT_POOL } from '../model/rule.js';
import { readRuleFile, type RuleInFile } from '../rules/file.js';
import { defined } from '../util/collections.js';
import { InputError } from '../util/errors.js';
import { formatDuration } from '../util/format.js';
import { amountFlag, countFlag, durationFlag, periodOf, sizeFlag, type TraceFlags, traceFromFlags } from './flags.js';
import type { Invocation } from './invocation.js';
import type { Output } from './output.js';

/** Ten years at a pass a minute. More is rather a time that was misread. */
const MOST_PASSES = 5_300_000;

export interface InputFlags extends TraceFlags {
  rule?: string[];
  trace?: string;
  pool?: string;
  since?: string;
  until?: string;
  boot: string;
  step: string;
  unitMemory?: string;
  nodeMemory?: string;
  price?: string;
}

type NamedRule = Pick<RuleInFile, 'rule' | 'written'> & { name: string };

export type Contender = Pick<NamedRule, 'name' | 'written'> & { model: Model };

export interface BacktestInput {
  title: string;
  trace: Trace;
  contenders: Contender[];
}

interface Sources {
  trace: Trace;
  rules: NamedRule[];
  known?: Partial<Assumptions>;
}

export async function readBacktestInput(invocation: Invocation<InputFlags>): Promise<BacktestInput> {
  const { flags, out } = invocation;
  const stated: Assumptions = defined({
    boot: durationFlag('--boot', flags.boot, 0),
    step: durationFlag('--step', flags.step, 1),
    unitMemory: sizeFlag('--unit-memory', flags.unitMemory),
    nodeMemory: sizeFlag('--node-memory', flags.nodeMemory),
    pricePerHour: flags.price === undefined ? undefined : amountFlag('--price', flags.price, 'a number such as 0.012'),
  });
  const period = periodOf(flags);
  if (flags.pool === undefined && (flags.trace === undefined || !flags.rule))
    throw new InputError("give --rule FILE and --trace CSV, or --pool POOL for a pool's own rule and load history");
  const unsaved: NamedRule[] = [];
  for (const file of flags.rule ?? []) unsaved.push(...(await rulesIn(file, flags.pool)));
  const fromFile = flags.trace === undefined ? undefined : await traceFromFlags(flags.trace, flags, out);
  const given = fromFile && within(fromFile, period);
  const { trace, rules, known }: Sources =
    given && flags.rule ? { trace: given, rules: unsaved } : await withStored(invocation, period, unsaved, given);

  const seconds = (trace.end - startOf(trace)) / 1000;
  if (seconds / stated.step > MOST_PASSES) {
    const problem = `the load spans ${formatDuration(seconds)}, which is over ${MOST_PASSES} passes`;
    throw new InputError(`${problem}; check its times, narrow it with --since and --until, or raise --step`);
  }
  const contenders = rules.map(({ name, written, rule }) => {
    const contender = { name, written, model: modelOf(rule, { ...known, ...stated }, name) };
    if (!rule.enabled) out.warn(`${name} has enabled: false, and is replayed as if it were enabled`);
    warnOfCaps(out, contender, peakOf(trace));
    return contender;
  });
  return { title: flags.trace ?? `pool ${flags.pool}`, trace, contenders };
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

function within(trace: Trace, { since, until }: Period): Trace {
  const from = Math.max(startOf(trace), since?.getTime() ?? -Infinity);
  const to = Math.min(trace.end, until?.getTime() ?? Infinity);
  if (from < to) return partOf(trace, from, to);
  const [first, last] = [startOf(trace), trace.end].map((time) => new Date(time).toISOString());
  throw new InputError(`--since and --until leave nothing of the trace, which runs from ${first} to ${last}`);
}

/** Takes from the database what the flags leave out. */
async function withStored(
  { flags: { pool = '', peak }, out, openApp, closeApp }: Invocation<InputFlags>,
  period: Period,
  unsaved: NamedRule[],
  given: Trace | undefined,
): Promise<Sources> {
  const [{ storedTrace, withCloudFacts }, { readStored }] = await Promise.all([
    import('../backtest/stored.js'),
    import('../scaler/read/stored.js'),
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
  for (const each of wanted) {
    const { rule: described, errors } = await withCloudFacts(app, record, each.rule);
    for (const problem of errors) out.warn(`${each.name}: ${problem}`);
    rules.push({ ...each, rule: described });
  }
  const scaled = given ?? inUnits(trace, `pool ${pool}`, countFlag('--peak', peak, 1, MOST_UNITS));
  // The replay may take long, and needs no database.
  await closeApp();
  return { trace: scaled, rules, known: { ...known, exchange: app.settings.exchange } };
}

function warnOfCaps(out: Output, { name, model: { rule, kinds, isPriced } }: Contender, peak: number): void {
  const most = rule.maxNodes * Math.max(...kinds.map(({ slots }) => slots));
  if (most < peak) out.warn(`${name}: maxNodes ${rule.maxNodes} holds ${most} units, and the peak is ${peak}`);
  if (rule.maxHourlyCost !== undefined && !isPriced)
    out.warn(`${name}: maxHourlyCost stops growth where a price is unknown; give --price, or set pricePerHour`);
}
