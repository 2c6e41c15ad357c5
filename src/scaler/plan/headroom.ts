import { sum, timesRatio } from '../../model/numbers.js';
import type { Rule } from '../../model/rule.js';
import { type Snapshot, type Unit, UNLEARNT_MARGIN } from '../../model/snapshot.js';
import { cpuOf, memoryOf } from './fit/usage.js';

/** Beyond this a plan would be slow, and no pool could follow. */
const MOST_UNITS = 500_000;

/** Room that is kept free for units that don't exist yet. */
export interface Headroom {
  /** It stands for any unit, so no taint keeps it away. */
  unit: Unit;
  count: number;
  /** Those of `count` that the rule's `headroom` asks for. The rest are a forecast's or a goal's. */
  asked: number;
}

/**
 * A number counts units of the median size, and a share, a forecast or a goal alone units of the mean size. The
 * `unplaceable` among the pending units are no part of the load.
 */
export function headroomOf(snapshot: Snapshot, unplaceable?: ReadonlySet<Unit>): Headroom | undefined {
  const { rule } = snapshot;
  if (!rule.headroom && !rule.forecast && !rule.maxWaiting) return undefined;
  const work = workOf(snapshot, unplaceable);
  const { count, asked } = spareFor(snapshot, work.length, unplaceable?.size);
  if (count === 0) return undefined;
  return {
    unit: typicalUnit(work, rule, typeof rule.headroom === 'string' || asked === 0 ? mean : median),
    count: Math.min(count, MOST_UNITS),
    asked: Math.min(asked, MOST_UNITS),
  };
}

/** How many units the pool keeps room for beyond its `load`. The rule's `headroom` counts toward a goal's margin. */
export function spareFor(
  { rule, expected, goal }: Pick<Snapshot, 'rule' | 'expected' | 'goal'>,
  load: number,
  unplaceable = 0,
): Omit<Headroom, 'unit'> {
  const { headroom, forecast, maxWaiting } = rule;
  const asked =
    typeof headroom === 'string' ? Math.ceil(timesRatio(load * 1000, parseFloat(headroom)) / 100_000) : headroom;
  // The history that a forecast is made from counts every pending unit.
  const foreseen = Math.max(load, forecast && expected ? expected.units - unplaceable : 0);
  const { units, share } = goal ?? UNLEARNT_MARGIN;
  const forGoal = maxWaiting ? Math.ceil(units + share * foreseen) : 0;
  return { count: Math.max(foreseen + asked, forGoal) - load, asked };
}

/** The units that run or wait, daemons aside. */
export function workOf({ nodes, pending = [] }: Snapshot, unplaceable?: ReadonlySet<Unit>): Unit[] {
  const work = pending.filter((unit) => !unit.daemon && !unplaceable?.has(unit));
  for (const { state, units } of nodes) {
    if (state === 'cordoned' || state === 'unready' || !units) continue;
    for (const unit of units) if (!unit.daemon) work.push(unit);
  }
  return work;
}

export function typicalUnit(work: Unit[], rule: Rule, typical = mean): Unit {
  const memory =
    work.length > 0 ? typical(work.map((unit) => memoryOf(unit, rule))) : (rule.defaultUnitMemory ?? rule.spareMemory);
  const cpu = work.length > 0 ? typical(work.map((unit) => cpuOf(unit, rule))) : undefined;
  return { id: '', name: 'headroom', memory, cpu, tolerations: [{}] };
}

function median(figures: number[]): number {
  return Float64Array.from(figures).sort()[figures.length >> 1] ?? 0;
}

/** To a billionth, so that the order of the sum does not show. */
function mean(figures: number[]): number {
  return Number((sum(figures, (figure) => figure) / figures.length).toFixed(9));
}
