import { sum } from '../../model/numbers.js';
import type { Snapshot } from '../../model/snapshot.js';
import { remember } from '../../util/collections.js';
import { type Bin, isReserve, type Item } from './fit/bin.js';
import { largestFirst, runsOf } from './fit/packing-order.js';
import type { Layout } from './fit/packing.js';
import type { Shape } from './fit/shapes.js';
import { type Change, foresee, type Transfer } from './foresee.js';
import { choosesByPrice, type Rental, tariffOf, wouldHelp } from './grow/choose-offer.js';
import { costOf, layOut } from './grow/layout.js';
import { type Needs, needsOf } from './needs.js';
import { Pool, type PoolOptions } from './pool.js';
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

/** Only a packing shows which units no node could help. Where there are any, the headroom and spare are sized again. */
export function assess(snapshot: Snapshot, options: PoolOptions = {}): Assessment {
  const first = bestPacking(new Pool(snapshot, options));
  const { pool, needs } = first;
  const ruledOut = pool.headroom || needs.spare ? ruledOutIn(first) : [];
  if (!pool.headroom && ruledOut.length === 0) return first;
  const waiting = needs.impossible.concat(ruledOut).filter(({ cause }) => cause === 'pending');
  const unplaceable = new Set([...waiting.map(({ unit }) => unit), ...needs.refused]);
  return unplaceable.size > 0 ? bestPacking(new Pool(snapshot, { ...options, unplaceable })) : first;
}

function bestPacking(pool: Pool): Assessment {
  const usual = needsOf(pool, 'large');
  let chosen = weigh(pool, usual);
  for (const alternative of alternatives(pool, usual)) {
    if (chosen.layout.rentals.length === 0) break;
    const other = weigh(pool, alternative());
    if (burdenOf(other) < burdenOf(chosen) && other.layout.homeless.length <= chosen.layout.homeless.length)
      chosen = other;
  }
  return chosen;
}

/** The items that would fit on a new node but for their rules between units. */
export function ruledOutIn({ pool, layout: { homeless, topology } }: Assessment): Item[] {
  const verdicts = new Map<Shape, boolean>();
  const isRuledOut = (shape: Shape): boolean =>
    pool.offers().some((offer) => pool.emptyBin(offer).accepts(shape)) &&
    !pool.offers().some((offer) => wouldHelp(pool, offer, shape, topology));
  return homeless.filter(({ shape }) => shape.ties && remember(verdicts, shape, () => isRuledOut(shape)));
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
export function asLaidOut({ pool, layout }: Assessment, isChosen: (item: Item, bin: Bin) => boolean): Transfer[] {
  return layout.bins
    .filter((bin) => pool.takesMoves(bin))
    .flatMap((bin) => bin.guests.filter((item) => isChosen(item, bin)).map((item) => ({ item, to: bin.id })));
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
