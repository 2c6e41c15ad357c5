import { compare } from '../../model/numbers.js';
import type { Plan } from '../../model/plan.js';
import type { Snapshot, Unit } from '../../model/snapshot.js';
import { planPool } from '../plan/index.js';
import type { Reading } from './reading.js';

/** Reasons that say that a pool needs nodes and can't have them at present. */
const STUCK = new Set(['max-nodes', 'max-hourly-cost', 'price-unknown', 'unavailable', 'cannot-grow', 'held']);

/**
 * Gives each unit that is tied to no pool to exactly one, the same whichever pool asks. It stays with a pool that has
 * rented for it. Otherwise it goes to the cheapest that has or can get room, else to one that could ever hold it.
 * `takers` stand as they do without these units. One that could not be read keeps those that it has rented for.
 */
export function assignUnits(units: Unit[], takers: Pick<Reading, 'record' | 'snapshot'>[]): Map<string, Unit[]> {
  const homes = new Map<string, string>();
  for (const { record } of takers.toReversed()) {
    const rented = record.machines.flatMap((machine) => machine.rentedFor ?? []);
    for (const id of [...rented, ...(record.state.refusals ?? []).map(({ unit }) => unit)]) homes.set(id, record.pool);
  }
  const fallbacks = new Map<string, string>();
  const homeless = units.filter(({ id }) => !homes.has(id));
  const ownOf = ({ pool }: Snapshot): Unit[] => units.filter(({ id }) => homes.get(id) === pool);
  const snapshots = takers
    .flatMap(({ snapshot }) =>
      snapshot ? { snapshot, price: priceByTheUnit(snapshot, ownOf(snapshot), homeless) } : [],
    )
    .sort((a, b) => compare(a.price, b.price))
    .map(({ snapshot }) => snapshot);
  for (const snapshot of snapshots) {
    const { pool } = snapshot;
    const offered = units.filter(({ id }) => (homes.get(id) ?? pool) === pool);
    if (offered.every(({ id }) => homes.has(id))) continue;
    const plan = planWith(snapshot, offered);
    if (!plan) continue;
    for (const { id } of takenIn(plan, offered)) homes.set(id, pool);
    const unplaceable = new Set(plan.unplaceable);
    for (const { id } of offered) if (!unplaceable.has(id) && !fallbacks.has(id)) fallbacks.set(id, pool);
  }
  const assigned = new Map(takers.map(({ record }) => [record.pool, [] as Unit[]]));
  for (const unit of units)
    assigned.get(homes.get(unit.id) ?? fallbacks.get(unit.id) ?? snapshots[0]?.pool ?? '')?.push(unit);
  return assigned;
}

/** The units that the plan is sure to give a place. */
function takenIn(plan: Plan, units: Unit[]): Unit[] {
  const unplaceable = new Set(plan.unplaceable);
  const rentedFor = new Set(plan.add.flatMap((addition) => addition.units ?? []));
  const stuck = plan.reasons.some(({ code }) => STUCK.has(code));
  return units.filter(({ id }) => rentedFor.has(id) || (!stuck && !unplaceable.has(id)));
}

/** What each unit that the pool takes beside its `own` would add to its hourly cost. Infinite where that is unknown. */
function priceByTheUnit(snapshot: Snapshot, own: Unit[], units: Unit[]): number {
  const plan = units.length > 0 ? planWith(snapshot, [...own, ...units]) : undefined;
  const base = plan && planWith(snapshot, own);
  if (!plan || !base) return Infinity;
  const held = takenIn(plan, units).length;
  if (held === 0) return Infinity;
  if (plan.add.length <= base.add.length) return 0;
  const isPriced = plan.cost && plan.cost.unpriced <= (base.cost?.unpriced ?? snapshot.nodes.length);
  return isPriced ? ((plan.cost?.changePerHour ?? 0) - (base.cost?.changePerHour ?? 0)) / held : Infinity;
}

function planWith(snapshot: Snapshot, units: Unit[]): Plan | undefined {
  const { holds, pending = [] } = snapshot;
  try {
    return planPool({
      ...snapshot,
      holds: { add: holds?.add },
      rule: { ...snapshot.rule, scaleDownAfter: Number.MAX_SAFE_INTEGER },
      pending: [...pending, ...units],
    });
  } catch {
    return undefined;
  }
}
