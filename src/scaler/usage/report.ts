import { sum } from '../../model/numbers.js';
import { type Dimension, DIMENSIONS, type Rule } from '../../model/rule.js';
import { stateOf, type Unit } from '../../model/snapshot.js';
import { groupBy } from '../../util/collections.js';
import type { Remark } from '../audit.js';
import { amountText, nameOf } from '../plan/wording.js';
import type { Reading } from '../read/reading.js';
import type { PoolStatus } from '../reports.js';

/** A reservation is far off beyond these factors, if the gap is also large enough to matter. */
const TOO_HIGH = 4;
const TOO_LOW = 2;
const LEAST_GAP = { cpu: 0.25, memory: 128 * 2 ** 20 };

type Usage = NonNullable<PoolStatus['usage']>;

/** What the pool's units use at present, beside what they reserve. */
export function usageOf({ snapshot, use }: Reading): Usage | undefined {
  if (!snapshot || !use?.units.size) return undefined;
  const ready = snapshot.nodes.filter((node) => stateOf(node) === 'ready');
  const units = snapshot.nodes.flatMap((node) => node.units ?? []);
  const totals = (dimension: Dimension): Usage[Dimension] => {
    const figures = units.flatMap(({ id }) => use.units.get(id)?.recent[dimension] ?? []);
    return {
      used: figures.length > 0 ? sum(figures, (figure) => figure) : undefined,
      reserved: sum(units, (unit) => unit[dimension] ?? 0),
      capacity: sum(ready, (node) => node[dimension] ?? 0),
    };
  };
  const unmeasured = units.filter(({ id }) => !use.units.has(id)).length;
  return { cpu: totals('cpu'), memory: totals('memory'), unmeasured };
}

/** The services whose reservation is far from what their busiest unit uses, each with the effect and the fix. */
export function misfits({ snapshot }: Reading): Remark[] {
  if (!snapshot) return [];
  const units = snapshot.nodes.flatMap((node) => node.units ?? []);
  return [...groupBy(units, (unit) => unit.app ?? nameOf(unit))].flatMap(([service, alike]) =>
    DIMENSIONS.flatMap((dimension) => misfitOf(alike, dimension, snapshot.rule) ?? []).map((message) => ({
      subject: `service ${service}`,
      message,
    })),
  );
}

function misfitOf(units: Unit[], dimension: Dimension, { defaultUnitMemory, targetUsage }: Rule): string | undefined {
  const usedBy = (unit: Unit): number => unit.used?.[dimension] ?? -1;
  const busiest = units.reduce((most, unit) => (usedBy(unit) > usedBy(most) ? unit : most));
  const used = usedBy(busiest);
  const assumed = dimension === 'memory' && !targetUsage ? defaultUnitMemory : undefined;
  const reserved = busiest[dimension] || assumed;
  if (!reserved || used < 0 || Math.abs(used - reserved) < LEAST_GAP[dimension]) return undefined;
  const counted = busiest[dimension] ? 'reserves' : 'reserves nothing, so defaultUnitMemory counts it as';
  const figures = `${counted} ${amountText(dimension, reserved)} a unit, and its busiest was seen to use ${amountText(dimension, used)}`;
  if (reserved > TOO_HIGH * used)
    return `${figures}, so nodes are paid for and idle; reserve less, if that is its usual load`;
  return used > TOO_LOW * reserved ? `${figures}, so too many may land on one node; reserve more` : undefined;
}
