import { compare, sum } from '../../../model/numbers.js';
import type { Item } from '../fit/bin.js';
import { type Attempt, firstFit, type Layout, unfilled } from '../fit/packing.js';
import { isAlike, OfferChooser, type Rental } from './choose-offer.js';
import { cheapestCover, isSmallEnough, type Option } from './exact.js';
import type { Offer } from './offers.js';
import { labelsKey } from './peers.js';

/** How many templates get a packing of their own. */
const MOST_FAVOURITES = 4;
/** Each of those packings has its tail searched, so those searches are kept small. */
const MOST_TAIL_STATES = 600;

/** The layout that can't be beaten, where the demand is small enough to find it. `start` is the attempt's first fit. */
export function optimalLayout(attempt: Attempt, start: Layout): Layout | undefined {
  const { demand } = attempt;
  const homeless = new Set(start.homeless);
  const all = demand.spare ? demand.items.concat(demand.spare) : demand.items;
  const items = homeless.size > 0 ? all.filter((item) => !homeless.has(item)) : all;
  if (!isSmallEnough(items)) return undefined;
  const { bins, rentals, order } = unfilled(attempt);
  const shapes = [...new Set(items.map((item) => item.shape))];
  const free = order.filter((bin) => !bin.overflowing && shapes.some((shape) => bin.accepts(shape)));
  const cover = cheapestCover(items, free, optionsFor(attempt, items));
  if (!cover) return undefined;
  cover.onFree.forEach((guests, index) => guests.forEach((item) => free[index]?.host(item)));
  const layout = { bins, rentals: [...rentals, ...rentEach(attempt, cover.onNew)], homeless: start.homeless };
  // First fit can also count on room that an overfull node is yet to make.
  return costOf(attempt, layout) <= costOf(attempt, start) ? layout : start;
}

/** Good layouts for demand that is too large to search, the cheapest first. */
export function likelyLayouts(attempt: Attempt, start: Layout): Layout[] {
  const { pool, tariff } = attempt;
  const usable = pool.offers().filter((offer) => offer.available && !pool.emptyBin(offer).isOvercommitted);
  const distinct = usable.filter((offer) => usable.find((other) => isAlike(pool, tariff, offer, other)) === offer);
  if (distinct.length < 2) return [start];
  const others = favourites(attempt, start, distinct).map((favourite) => firstFit({ ...attempt, favourite }));
  const all = [start, ...others].flatMap((layout) => [layout, downsized(attempt, layout)]);
  return all.sort((a, b) => costOf(attempt, a) - costOf(attempt, b));
}

export function costOf({ tariff }: Pick<Attempt, 'tariff'>, { rentals }: Layout): number {
  return sum(rentals, ({ offer }) => tariff(offer));
}

/** The offers that would be cheapest if the work on the new nodes could be poured into them. */
function favourites({ pool, tariff, rented }: Attempt, start: Layout, offers: readonly Offer[]): Offer[] {
  const loads = start.rentals.slice(rented.length).map(({ bin }) => bin.guests);
  const total = (amountOf: (item: Item) => number): number => sum(loads, (items) => sum(items, amountOf));
  const [memory, cpu, count] = [total(({ shape }) => shape.memory), total(({ shape }) => shape.cpu), total(() => 1)];
  const estimate = (offer: Offer): number => {
    const bin = pool.emptyBin(offer);
    return tariff(offer) * Math.max(1, memory / bin.memory || 0, cpu / bin.cpu || 0, count / bin.slots);
  };
  return offers.toSorted((a, b) => compare(estimate(a), estimate(b))).slice(0, MOST_FAVOURITES);
}

/** Each new node becomes the cheapest that holds its guests. The last few, which are the emptiest, are solved anew. */
function downsized(attempt: Attempt, layout: Layout): Layout {
  const given = layout.rentals.slice(0, attempt.rented.length);
  const loads = layout.rentals.slice(given.length).map(({ bin }) => bin.guests);
  let kept = loads.length;
  while (kept > 0 && isSmallEnough(loads.slice(kept - 1).flat(), MOST_TAIL_STATES)) kept--;
  const tail = loads.slice(kept).flat();
  const solved = cheapestCover(tail, [], optionsFor(attempt, tail))?.onNew ?? loads.slice(kept);
  return { ...layout, rentals: [...given, ...rentEach(attempt, [...loads.slice(0, kept), ...solved])] };
}

function rentEach({ pool, rented, tariff }: Attempt, loads: readonly Item[][]): Rental[] {
  const chooser = new OfferChooser(pool, rented, tariff);
  return loads.map((items) => chooser.holding(items) as Rental);
}

/** The available offers, less those that differ in nothing that these items care for. */
function optionsFor({ pool, tariff }: Attempt, items: readonly Item[]): Option[] {
  const shapes = [...new Set(items.map((item) => item.shape))];
  const options = new Map<string, Option>();
  for (const offer of pool.offers().filter(({ available }) => available)) {
    const bin = pool.emptyBin(offer).copy();
    const accepted = shapes.map((shape) => Number(bin.accepts(shape)));
    const key = [bin.memory, bin.cpu, bin.slots, labelsKey(offer.capacity.resources), ...accepted].join();
    if (tariff(offer) < (options.get(key)?.cost ?? Infinity)) options.set(key, { bin, cost: tariff(offer) });
  }
  return [...options.values()].sort((a, b) => a.cost - b.cost);
}
