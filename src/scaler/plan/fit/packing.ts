import { compare } from '../../../model/numbers.js';
import { groupBy, lazy } from '../../../util/collections.js';
import { type Bid, emptyRental, OfferChooser, type Rental, type Tariff } from '../grow/choose-offer.js';
import type { Needs } from '../needs.js';
import type { Pool } from '../pool.js';
import { BinIndex } from './bin-index.js';
import { type Bin, isReserve, type Item, tightestFirst } from './bin.js';
import type { Topology } from './topology.js';

/** A place for every item: on the pool's nodes as guests, and on as many new nodes as the rest needs. */
export interface Layout {
  bins: Bin[];
  rentals: Rental[];
  /** Items that have room on no node, and that no available offer can hold. */
  homeless: Item[];
  /** Where the tied units are, with the items placed. */
  topology?: Topology;
  /** The next pass, with the rentals booting, is known to find the same. */
  isSettled?: boolean;
}

/** One attempt at a layout. */
export interface Attempt {
  pool: Pool;
  needs: Needs;
  tariff: Tariff;
  /** What to rent wherever it fits. It is asked for only once a node is needed. */
  favourites?: () => readonly Bid[];
  /** New nodes that are taken as given. They come first in the layout's rentals. */
  rented: readonly Rental[];
}

/** First fit. The spare goes last, so that real units get the room there is; where that costs a node, it tries going first. */
export function firstFit(attempt: Attempt): Layout {
  const { items, spare } = attempt.needs;
  if (!spare) return pack(attempt, [items]);
  const last = pack(attempt, [items, [spare]]);
  const costsNode = last.rentals.length > attempt.rented.length && last.rentals.at(-1)?.bin.guests[0] === spare;
  if (items.length === 0 || !(costsNode || last.homeless.includes(spare))) return last;
  const first = pack(attempt, [[spare], items]);
  const isNoWorse = first.rentals.length <= last.rentals.length && first.homeless.length <= last.homeless.length;
  const isBetter = first.rentals.length + first.homeless.length < last.rentals.length + last.homeless.length;
  return isNoWorse && isBetter ? first : last;
}

/** The pool's nodes and the given new ones with no guest yet, and the order in which they are filled. */
export function unfilled({ pool, needs, rented }: Attempt): Omit<Layout, 'homeless'> & { order: Bin[] } {
  const bins = withoutOverflow(pool, needs.items);
  const rentals = rented.map(({ offer }) => emptyRental(pool, offer));
  return { bins, rentals, order: [...bins, ...rentals.map(({ bin }) => bin)].sort(fillOrder) };
}

/** First fit on some of the pool's nodes alone. All else is `homeless`. */
export function firstFitOn(attempt: Attempt, isChosen: (bin: Bin) => boolean): Layout {
  const { pool, needs } = attempt;
  const { bins, rentals, order } = unfilled(attempt);
  const topology = pool.census().bind(order);
  const chosen = order.filter(isChosen);
  const rest = chosen.length > 0 ? new BinIndex(chosen, pool.extremes).pack(needs.items) : needs.items;
  const spare = needs.spare ? new BinIndex(chosen, pool.openExtremes).pack([needs.spare]) : [];
  return { bins, rentals, homeless: rest.concat(spare), topology };
}

/** Where a limit lets only some through, those go first that real units wait for. */
export function neededFirst(rentals: readonly Rental[]): Rental[] {
  const isReserved = ({ bin }: Rental): number => Number(bin.guests.every(isReserve));
  return rentals.toSorted((a, b) => isReserved(a) - isReserved(b));
}

function pack(attempt: Attempt, batches: Item[][]): Layout {
  const { pool, rented, tariff, favourites } = attempt;
  const { bins, rentals, order } = unfilled(attempt);
  const topology = pool.census().bind(order);
  const chooser = lazy(() => new OfferChooser(pool, rented, tariff, { topology }));
  const homeless = batches.flatMap((items) => {
    const all = [...order, ...rentals.slice(rented.length).map(({ bin }) => bin)];
    const index = new BinIndex(all, items[0]?.cause === 'spare' ? pool.openExtremes : pool.extremes);
    return index.pack(items, (shape) => {
      const rental = chooser().forMany(shape, favourites?.());
      if (rental) rentals.push(rental);
      if (rental && topology) pool.census().seat(rental.bin, topology);
      return rental?.bin;
    });
  });
  return { bins, rentals, homeless, topology };
}

function withoutOverflow({ bins, scaler }: Pool, items: readonly Item[]): Bin[] {
  const overflow = groupBy(
    items.filter((item) => item.cause === 'overflow'),
    (item) => item.from,
  );
  // One that is short of CPU and one that is short of memory could each wait for the other to make room.
  const maySwap = scaler.goesBy.filter((dimension) => bins.some((bin) => bin[dimension] < 0)).length > 1;
  return bins.map((original) => {
    const bin = original.copy();
    for (const { shape } of overflow.get(bin.id) ?? []) bin.vacate(shape);
    bin.overflowing = overflow.has(bin.id);
    bin.closed = bin.overflowing && maySwap;
    return bin;
  });
}

/** Ready nodes before booting ones, and the tightest first, which keeps large gaps whole. */
function fillOrder(a: Bin, b: Bin): number {
  return (
    Number(b.isReady) - Number(a.isReady) ||
    tightestFirst(a, b) ||
    (a.isReady ? 0 : compare(a.site.kind(), b.site.kind()))
  );
}
