import { sum, timesRatio } from '../../model/numbers.js';
import type { Snapshot, Unit } from '../../model/snapshot.js';
import { memoryOf } from './fit/usage.js';

/** Beyond this a plan would be slow, and no pool could follow. */
const MOST_UNITS = 500_000;

/** Room that is kept free for units that don't exist yet. */
export interface Headroom {
  /** It stands for any unit, so no taint keeps it away. */
  unit: Unit;
  count: number;
  /** Those of `count` that the rule's `headroom` asks for. The rest are a forecast's. */
  asked: number;
}

/**
 * A number counts units of the median size, and a share or a forecast alone units of the mean size. The `unplaceable`
 * among the pending units are no part of the load.
 */
export function headroomOf(
  { rule, nodes, pending = [], expected }: Snapshot,
  unplaceable?: ReadonlySet<Unit>,
): Headroom | undefined {
  const { headroom } = rule;
  const foreseen = rule.forecast ? (expected?.units ?? 0) : 0;
  if (!headroom && !foreseen) return undefined;
  const work = pending.filter((unit) => !unit.daemon && !unplaceable?.has(unit));
  for (const { state, units } of nodes) {
    if (state === 'cordoned' || state === 'unready' || !units) continue;
    for (const unit of units) if (!unit.daemon) work.push(unit);
  }
  const isShare = typeof headroom === 'string';
  const asked = isShare ? Math.ceil(timesRatio(work.length * 1000, parseFloat(headroom)) / 100_000) : headroom;
  // The history that a forecast is made from counts every pending unit.
  const count = asked + Math.max(0, foreseen - work.length - (unplaceable?.size ?? 0));
  if (count === 0) return undefined;
  const typical = isShare || asked === 0 ? mean : median;
  const memory =
    work.length > 0 ? typical(work.map((unit) => memoryOf(unit, rule))) : (rule.defaultUnitMemory ?? rule.spareMemory);
  const cpu = work.length > 0 ? typical(work.map((unit) => unit.cpu ?? 0)) : undefined;
  return {
    unit: { id: '', name: 'headroom', memory, cpu, tolerations: [{}] },
    count: Math.min(count, MOST_UNITS),
    asked: Math.min(asked, MOST_UNITS),
  };
}

function median(figures: number[]): number {
  return Float64Array.from(figures).sort()[figures.length >> 1] ?? 0;
}

/** To a millionth, so that the order of the sum does not show. */
function mean(figures: number[]): number {
  return Number((sum(figures, (figure) => figure) / figures.length).toFixed(6));
}
