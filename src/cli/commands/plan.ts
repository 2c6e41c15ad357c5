import { namesIn, withNames } from '../../model/plan-names.js';
import type { Cost, Plan } from '../../model/plan.js';
import { DEFAULT_POOL, parseRule } from '../../model/rule.js';
import { parseSnapshots } from '../../model/snapshot-file.js';
import type { WrittenRule } from '../../rules/store.js';
import { planPool } from '../../scaler/plan/index.js';
import { withRule } from '../../scaler/plan/offline.js';
import { groupBy } from '../../util/collections.js';
import { InputError, messageOf } from '../../util/errors.js';
import { formatMoney, listSome } from '../../util/format.js';
import { parseJson } from '../../util/input/documents.js';
import { LIMITS } from '../../util/input/limits.js';
import { readTextFile } from '../../util/input/text-file.js';
import type { ExitStatus, Invocation } from '../invocation.js';
import { type Output, reasonText } from '../output.js';

const MOST_MOVES_SHOWN = 10;

interface PlanFlags {
  pool?: string;
  rule?: string;
  snapshot?: string;
  verbose?: boolean;
}

/** A pool that can't be planned has `error` and no actions. One with a bad template can have both. */
type PoolPlan = Partial<Plan> & { pool: string; error?: string; names?: Record<string, string> };

export async function plan({ flags, out, openApp }: Invocation<PlanFlags>): Promise<ExitStatus> {
  const unsavedRules = flags.rule === undefined ? [] : await readUnsaved(flags.rule, flags.pool);
  if (flags.snapshot !== undefined)
    return print(out, await planFile(flags.snapshot, flags.pool, unsavedRules, out), flags.verbose);
  const [{ requirePool }, { preview }, { NO_RULE }] = await Promise.all([
    import('../../scaler/named-pool.js'),
    import('../../scaler/preview.js'),
    import('../../scaler/visit.js'),
  ]);
  const app = await openApp();
  await requirePool(app, flags.pool, { unsavedRules });
  const readings = await preview(app, { pool: flags.pool, unsavedRules });
  const inUse = readings.map(({ record }) => record.rule?.pool);
  warnIfUnused(out, unsavedRules, inUse);
  const idle = { add: [], remove: [], restore: [], moves: [], unplaceable: [], reasons: [NO_RULE] };
  const plans = readings.map(({ record: { pool }, plan: planned, snapshot, errors }) => ({
    ...(errors.length > 0 ? { ...failed(pool, errors.join('; ')), ...planned } : { pool, ...(planned ?? idle) }),
    names: planned && snapshot && namesIn(planned, snapshot),
  }));
  return print(out, plans, flags.verbose);
}

async function readUnsaved(file: string, pool: string | undefined): Promise<WrittenRule[]> {
  const { readRuleFile } = await import('../../rules/file.js');
  return (await readRuleFile(file, { pool: pool ?? DEFAULT_POOL })).map(({ written }) => written);
}

/** The plans would pass for those of the unsaved rules. `inUse` has the `pool` of each plan's rule. */
function warnIfUnused(out: Output, unsavedRules: WrittenRule[], inUse: (string | undefined)[]): void {
  const pools = unsavedRules.map(({ pool }) => pool);
  if (pools.length === 0 || pools.some((pool) => inUse.includes(pool))) return;
  out.warn(`--rule is for pool ${listSome(pools)} and serves none of these pools; set pool in it to one of them`);
}

async function planFile(
  file: string,
  only: string | undefined,
  unsavedRules: WrittenRule[],
  out: Output,
): Promise<PoolPlan[]> {
  const all = parseSnapshots(parseJson(await readTextFile(file, LIMITS.snapshot), file), file);
  const snapshots = all.filter(({ pool }) => (only ?? pool) === pool);
  if (only !== undefined && snapshots.length === 0) {
    throw new InputError(`--pool ${only} is not in ${file}, which has: ${listSome(all.map(({ pool }) => pool))}`);
  }
  const unsaved = new Map(unsavedRules.map((rule) => [rule.pool, rule]));
  const unsavedFor = (pool: string): WrittenRule | undefined => unsaved.get(pool) ?? unsaved.get(DEFAULT_POOL);
  const inUse = snapshots.map(({ pool }) => unsavedFor(pool)?.pool);
  warnIfUnused(out, unsavedRules, inUse);
  return snapshots.map((snapshot) => {
    try {
      const written = unsavedFor(snapshot.pool);
      const rule = parseRule(written ?? snapshot.rule, { source: `${file}: pool ${snapshot.pool}`, path: ['rule'] });
      const planned = planPool(written ? withRule(snapshot, rule) : { ...snapshot, rule });
      return { ...planned, names: namesIn(planned, snapshot) };
    } catch (error) {
      return failed(snapshot.pool, messageOf(error));
    }
  });
}

function failed(pool: string, error: string): PoolPlan {
  return { pool, error, reasons: [{ code: 'error', message: error }] };
}

function print(out: Output, plans: PoolPlan[], verbose?: boolean): ExitStatus {
  out.result(plans, () => {
    const rows = plans.map(({ pool, add, remove, restore, moves, unplaceable, cost }) => ({
      pool,
      add: add?.length,
      remove: remove?.length,
      restore: restore?.length,
      moves: moves?.length,
      unplaceable: unplaceable?.length,
      'cost/hour': cost && costCell(cost.perHour, cost.changePerHour, cost),
      'cost/month': cost && costCell(cost.perMonth, cost.changePerMonth, cost),
    }));
    out.list(rows, 'There is no pool to plan.');
    for (const one of plans) printDetail(out, withNames(one, one.names), verbose);
  });
  return plans.some(({ error }) => error !== undefined) ? 1 : 0;
}

/** `0.02 → 0.026 EUR (+0.006)` */
function costCell(amount: number, change: number, { currency, unpriced }: Cost): string {
  const after = formatMoney(amount + change, currency);
  const changed = `${formatMoney(amount)} → ${after} (${change > 0 ? '+' : ''}${formatMoney(change)})`;
  return `${change === 0 ? after : changed}${unpriced > 0 ? ` + ${unpriced} unpriced` : ''}`;
}

function printDetail(
  out: Output,
  { pool, error, reasons = [], add = [], remove = [], moves = [], scale = [] }: PoolPlan,
  verbose?: boolean,
): void {
  out.line();
  out.line(pool);
  if (error !== undefined) out.line(`  error: ${error}`);
  for (const reason of reasons) if (reason.code !== 'error') out.line(`  ${reasonText(reason, verbose)}`);
  for (const [what, alike] of groupBy(add, ({ metadata }) => Object.values(metadata).join(' ')))
    out.line(`  + ${alike.length} × ${what}`);
  for (const { service, from, to } of scale)
    out.line(`  ${to > from ? '+' : '-'} ${service}: ${from} → ${to} replicas`);
  if (remove.length > 0) out.line(`  - ${listSome(remove, 20)}`);
  for (const { unit, from, to } of moves.slice(0, MOST_MOVES_SHOWN)) out.line(`  > ${unit}: ${from} → ${to}`);
  if (moves.length > MOST_MOVES_SHOWN)
    out.line(`  > and ${moves.length - MOST_MOVES_SHOWN} more; --json lists them all`);
}
