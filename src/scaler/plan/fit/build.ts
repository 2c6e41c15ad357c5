import { asked, offered, timesRatio } from '../../../model/numbers.js';
import { type Build, type Capacity, isSupply, type Snapshot, type Unit } from '../../../model/snapshot.js';
import { withOffers } from '../grow/choices.js';
import { typicalUnit, workOf } from '../headroom.js';
import { converted, rounded } from '../money.js';
import { scalerOf } from '../scalers/index.js';
import type { Scaler } from '../scalers/scaler.js';

/** How many units of one size an empty node holds. Infinite where nothing that is known limits them. */
export function slotsOn(node: Capacity, { memory, cpu }: Pick<Unit, 'memory' | 'cpu'>, scaler: Scaler): number {
  const byMemory = node.memory && memory ? timesRatio(node.memory, scaler.memoryRatio) / Math.ceil(memory) : Infinity;
  const byCpu = node.cpu && cpu ? offered(node.cpu) / asked(cpu) : Infinity;
  return Math.floor(Math.min(scaler.slots, node.maxUnits ?? Infinity, byMemory, byCpu));
}

/** The pool as if all its units were of the mean size. Where no size is known, a node holds one and nothing limits them. */
export function buildOf(snapshot: Snapshot): Build {
  const { rule, nodes, exchange } = withOffers(snapshot);
  const scaler = scalerOf(rule);
  const unit = typicalUnit(workOf(snapshot), rule);
  const maxNodes = Math.max(rule.maxNodes, ...(rule.schedules ?? []).map((schedule) => schedule.maxNodes ?? 0));
  const kinds = (rule.templates?.length ? rule.templates : nodes.filter(isSupply)).flatMap((kind) => {
    const slots = scaler ? slotsOn(kind, unit, scaler) : 0;
    const { pricePerHour } = converted(kind, exchange);
    const affordable = pricePerHour ? Math.floor(rounded((rule.maxHourlyCost ?? Infinity) / pricePerHour)) : Infinity;
    return slots > 0 && slots < Infinity ? { slots, most: slots * Math.min(maxNodes, affordable) } : [];
  });
  // Small nodes leave the least room by rounding, so a margin for them is enough for any.
  const slots = kinds.length > 0 ? kinds.reduce((least, kind) => Math.min(least, kind.slots), Infinity) : 1;
  const most = kinds.length > 0 ? kinds.reduce((units, kind) => Math.max(units, kind.most), 0) : Infinity;
  return {
    slots,
    slack: scaler?.goesBy.length ? slots : timesRatio(slots, rule.scaleDownRatio),
    mostNodes: Math.ceil(most / slots),
  };
}
