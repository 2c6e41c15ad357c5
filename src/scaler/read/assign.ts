import type { Snapshot, Unit } from '../../model/snapshot.js';
import { planPool } from '../plan/index.js';
import type { PoolRecord } from './stored.js';

/** Reasons that say that a pool needs nodes and can't have them at present. */
const STUCK = new Set(['max-nodes', 'max-hourly-cost', 'price-unknown', 'unavailable', 'cannot-grow', 'held']);

/** A pool that could take waiting units, as it stands without them. */
export interface Taker {
  record: PoolRecord;
  /** Absent where it could not be read. It keeps the units that it has rented for. */
  snapshot?: Snapshot;
}

/**
 * Gives each unit that is tied to no pool to exactly one, the same whichever pool asks. It stays with a pool that has
 * rented for it. Otherwise it goes to the first that has or can get room, else to the first that could ever hold it.
 */
export function assignUnits(units: Unit[], takers: Taker[]): Map<string, Unit[]> {
  const homes = new Map<string, string>();
  for (const { record } of takers.toReversed()) {
    const rented = record.machines.flatMap((machine) => machine.rentedFor ?? []);
    for (const id of [...rented, ...(record.state.refusals ?? []).map(({ unit }) => unit)]) homes.set(id, record.pool);
  }
  const fallbacks = new Map<string, string>();
  const snapshots = takers.flatMap(({ snapshot }) => snapshot ?? []);
  for (const snapshot of snapshots) {
    const { pool } = snapshot;
    const offered = units.filter(({ id }) => (homes.get(id) ?? pool) === pool);
    if (offered.every(({ id }) => homes.has(id))) continue;
    const { couldHold, willHold } = prospects(snapshot, offered);
    for (const { id } of offered) {
      if (willHold(id)) homes.set(id, pool);
      else if (couldHold(id) && !fallbacks.has(id)) fallbacks.set(id, pool);
    }
  }
  const assigned = new Map(takers.map(({ record }) => [record.pool, [] as Unit[]]));
  for (const unit of units)
    assigned.get(homes.get(unit.id) ?? fallbacks.get(unit.id) ?? snapshots[0]?.pool ?? '')?.push(unit);
  return assigned;
}

function prospects(snapshot: Snapshot, units: Unit[]): Record<'couldHold' | 'willHold', (id: string) => boolean> {
  try {
    const holds = { add: snapshot.holds?.add };
    const plan = planPool({ ...snapshot, holds, pending: [...(snapshot.pending ?? []), ...units] });
    const unplaceable = new Set(plan.unplaceable);
    const rentedFor = new Set(plan.add.flatMap((addition) => addition.units ?? []));
    const stuck = plan.reasons.some(({ code }) => STUCK.has(code));
    return {
      couldHold: (id) => !unplaceable.has(id),
      willHold: (id) => rentedFor.has(id) || (!stuck && !unplaceable.has(id)),
    };
  } catch {
    return { couldHold: () => false, willHold: () => false };
  }
}
