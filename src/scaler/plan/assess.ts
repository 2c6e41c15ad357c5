import { sum } from '../../model/numbers.js';
import type { Snapshot } from '../../model/snapshot.js';
import { type Bin, isReserve, type Item } from './fit/bin.js';
import { largestFirst, runsOf } from './fit/packing-order.js';
import type { Layout } from './fit/packing.js';
import { type Change, foresee, type Transfer } from './foresee.js';
import { choosesByPrice, type Rental, tariffOf } from './grow/choose-offer.js';
import { costOf, layOut } from './grow/layout.js';
import { type Needs, needsOf } from './needs.js';
import { Pool } from './pool.js';
import type { Shortfall } from './scalers/scaler.js';

/** How a pool's load compares with its supply. */
export interface Assessment {
  pool: Pool;
  needs: Needs;
  layout: Layout;
  /** The load that has a place on a node, old or new. The spare is not among it. */
  housed: Item[];
  /** How much of the load has no place on the nodes that the pool has now, the spare too. */
  unmet: number;
  shortfall: Shortfall | undefined;
  shortOfMinimum: number;
  /** New nodes that the pool needs, whatever the limits. */
  wanted: number;
  /** Nodes of other pools, where a removal may count on those. */
  outside?: Bin[];
}

export function assess(snapshot: Snapshot): Assessment {
  const { pool, usual } = read(snapshot);
  let chosen = weigh(pool, usual);
  for (const alternative of alternatives(pool, usual)) {
    if (chosen.layout.rentals.length === 0) break;
    const other = weigh(pool, alternative());
    if (burdenOf(other) < burdenOf(chosen) && other.layout.homeless.length <= chosen.layout.homeless.length)
      chosen = other;
  }
  return chosen;
}

/** Only the packing shows which units are unplaceable, so where there are any the headroom is sized again without them. */
function read(snapshot: Snapshot): { pool: Pool; usual: Needs } {
  const first = new Pool(snapshot);
  const usual = needsOf(first, 'large');
  if (!first.headroom) return { pool: first, usual };
  const impossible = usual.impossible.filter(({ cause }) => cause === 'pending').map(({ unit }) => unit);
  const unplaceable = new Set([...impossible, ...usual.refused]);
  if (unplaceable.size === 0) return { pool: first, usual };
  const pool = new Pool(snapshot, unplaceable);
  return { pool, usual: needsOf(pool, 'large') };
}

function burdenOf({ pool, layout, wanted }: Assessment): number {
  return choosesByPrice(pool) ? costOf({ tariff: tariffOf(pool) }, layout) : wanted;
}

/** No one way of packing is always best, so others are tried before a node is rented. */
function* alternatives(pool: Pool, usual: Needs): Generator<() => Needs> {
  const { items } = usual;
  if (items.some((item) => item.cause === 'overflow')) yield () => needsOf(pool, 'small');
  if (items[0]?.shape.choosy && !items.at(-1)?.shape.choosy) {
    yield () => ({ ...usual, items: largestFirst(runsOf(items), pool.extremes.largestNode) });
  }
}

function weigh(pool: Pool, needs: Needs): Assessment {
  const layout = layOut(pool, needs);
  const homeless = new Set(layout.homeless);
  const housed = homeless.size > 0 ? needs.items.filter((item) => !homeless.has(item)) : needs.items;
  const shortfall = pool.scaler.shortfall?.(pool, housed);
  const shortOfMinimum = Math.max(0, pool.limits.minNodes - pool.supply - pool.outOfSight);
  const wanted = Math.max(layout.rentals.length, shortfall?.nodes ?? 0, shortOfMinimum);
  const unmet = layout.homeless.length + sum(layout.rentals, ({ bin }) => bin.guests.length);
  return { pool, needs, layout, housed, unmet, shortfall, shortOfMinimum, wanted };
}

/** Moves the chosen items just where growth counted on them going. */
export function asLaidOut({ pool, layout }: Assessment, isChosen: (item: Item) => boolean): Transfer[] {
  return layout.bins
    .filter((bin) => pool.takesMoves(bin))
    .flatMap((bin) => bin.guests.filter(isChosen).map((item) => ({ item, to: bin.id })));
}

/** Whether the change leaves the next pass more to rent, or more without a place. */
export function makesWorse(before: Assessment, change: Change): boolean {
  return !isAtRest(before) && isWorse(before, assess(foresee(before.pool.snapshot, change)), change.rentals?.length);
}

function isAtRest(assessment: Assessment): boolean {
  const { pool, needs, outside } = assessment;
  return !outside && needs.items.length + needs.impossible.length === 0 && (pool.scaler.isSteady?.(assessment) ?? true);
}

export function isWorse(before: Assessment, after: Assessment, rented = 0): boolean {
  return (
    after.wanted > before.wanted - rented ||
    unitsWithoutPlace(after) > unitsWithoutPlace(before) ||
    after.unmet > before.unmet
  );
}

/** Those that have room neither on the pool's nodes nor on the `rented` ones. */
export function unitsWithoutPlace({ layout, needs }: Assessment, rented?: ReadonlySet<Rental>): number {
  const unmet = [layout.homeless, ...layout.rentals.map((rental) => (rented?.has(rental) ? [] : rental.bin.guests))];
  return sum(unmet, (items) => sum(items, (item) => Number(!isReserve(item)))) + needs.impossible.length;
}
