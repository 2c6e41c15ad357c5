import { compare, sum } from '../../../model/numbers.js';
import type { Bin, Item } from '../fit/bin.js';
import { type Attempt, firstFit, type Layout, unfilled } from '../fit/packing.js';
import type { Needs } from '../needs.js';
import type { Pool } from '../pool.js';
import { canRent, nodesLeft } from './budget.js';
import { FLAT, isAlike, OfferChooser, type Rental, tariffOf } from './choose-offer.js';
import { cheapestCover, isSmallEnough, type Option } from './exact.js';
import { labelsKey, type Offer } from './offers.js';

const MOST_ROUNDS = 6;
/** Tried in turn until the nodes are few enough for `maxNodes`. */
const SURCHARGES = [0.1, 0.3, 1, 3, 1000];

/** The cheapest layout that the pool's bounds suit. */
export function layOut(pool: Pool, needs: Needs): Layout {
  if (needs.items.length === 0 && !needs.spare) return { bins: pool.bins, rentals: [], homeless: [] };
  const tariff = tariffOf(pool);
  const attempt: Attempt = { pool, needs, tariff, rented: [] };
  const under = (surcharge: number): Layout => cheapest({ ...attempt, tariff: tariffOf(pool, surcharge) });
  // No search is spent on a set that can't be had.
  if (!canRent(pool)) return firstFit(attempt);
  let layout = cheapest(attempt);
  if (tariff === FLAT || layout.rentals.length === 0) return layout;

  const [fewest, most] = [pool.limits.minNodes - pool.supply, nodesLeft(pool)];
  if (layout.rentals.length < fewest) {
    // The minimum is paid for anyway, so its nodes may as well be small and all in use.
    const filler = Math.min(...pool.offers().map((offer) => (offer.available ? tariff(offer) : Infinity)));
    const total = (each: Layout): number =>
      costOf({ tariff }, each) + filler * Math.max(0, fewest - each.rentals.length);
    const spread = under(-1);
    if (total(spread) < total(layout) && spread.rentals.length <= most) layout = spread;
  }
  for (const surcharge of SURCHARGES) if (layout.rentals.length > most) layout = under(surcharge);
  return layout;
}

function cheapest(attempt: Attempt): Layout {
  const start = firstFit(attempt);
  let best: Layout | undefined;
  for (const candidate of candidates(attempt, start)) {
    if (best && costOf(attempt, candidate) >= costOf(attempt, best)) break;
    // First fit of untied units onto nodes that are all alike comes out the same the next time.
    const layout = candidate === start && !isMixed(start) && !start.topology ? start : settled(attempt, candidate);
    if (!best || costOf(attempt, layout) < costOf(attempt, best)) best = layout;
  }
  return best ?? start;
}

/** At least one, the cheapest first. */
function candidates(attempt: Attempt, start = firstFit(attempt)): Layout[] {
  if (attempt.tariff === FLAT || start.rentals.length === attempt.rented.length) return [start];
  const optimal = optimalLayout(attempt, start);
  return optimal ? [optimal] : likelyLayouts(attempt, start);
}

/** The next pass meets these nodes booting, in another order, and must neither need more nor leave one idle. */
function settled(attempt: Attempt, first: Layout): Layout {
  let layout = first;
  for (let round = 1; round < MOST_ROUNDS && layout.rentals.length > 0; round++) {
    const [again = layout] = candidates({ ...attempt, rented: layout.rentals });
    const isSettled = again.rentals.length === layout.rentals.length;
    const rentals = again.rentals.filter(({ bin }) => bin.guests.length > 0);
    if (needsIdleOnes(attempt, again, rentals)) return layout;
    layout = { ...again, rentals };
    if (isSettled) break;
  }
  return layout;
}

/** A new node that gets no unit may still bring a daemon that units must be near. */
function needsIdleOnes(attempt: Attempt, { rentals, homeless }: Layout, used: Rental[]): boolean {
  const bringsMembers = ({ bin }: Rental): boolean =>
    bin.guests.length === 0 && attempt.pool.census().hostToBe(bin.site.node).residents.length > 0;
  if (!rentals.some(bringsMembers)) return false;
  const without = firstFit({ ...attempt, rented: used });
  return without.rentals.length > used.length || without.homeless.length > homeless.length;
}

function isMixed({ bins, rentals }: Layout): boolean {
  const first = rentals[0]?.bin;
  if (!first) return false;
  const others = [...bins.filter((bin) => !bin.isReady), ...rentals.map(({ bin }) => bin)];
  const isAlike = ({ site }: Bin): boolean =>
    site.usable.memory === first.site.usable.memory &&
    site.node.cpu === first.site.node.cpu &&
    site.kind() === first.site.kind();
  return !others.every(isAlike);
}

/** How many templates get a packing of their own. */
const MOST_FAVOURITES = 4;
/** Each of those packings has its tail searched, so those searches are kept small. */
const MOST_TAIL_STATES = 600;

/** The layout that can't be beaten, where the items are few enough to find it. `start` is the attempt's first fit. */
function optimalLayout(attempt: Attempt, start: Layout): Layout | undefined {
  const { needs } = attempt;
  const homeless = new Set(start.homeless);
  const all = needs.spare ? needs.items.concat(needs.spare) : needs.items;
  const items = homeless.size > 0 ? all.filter((item) => !homeless.has(item)) : all;
  if (!isSearchable(items)) return undefined;
  const { bins, rentals, order } = unfilled(attempt);
  const shapes = [...new Set(items.map((item) => item.shape))];
  const free = order.filter((bin) => !bin.overflowing && shapes.some((shape) => bin.accepts(shape)));
  const cover = cheapestCover(items, free, optionsFor(attempt, items));
  if (!cover) return undefined;
  cover.onFree.forEach((guests, index) => guests.forEach((item) => free[index]?.host(item)));
  const layout = { ...start, bins, rentals: [...rentals, ...rentEach(attempt, cover.onNew)] };
  // First fit can also count on room that an overfull node is yet to make.
  return costOf(attempt, layout) <= costOf(attempt, start) ? layout : start;
}

/** The search takes each node by itself, so it knows no rule between units. */
function isSearchable(items: readonly Item[], mostStates?: number): boolean {
  return isSmallEnough(items, mostStates) && !items.some(({ shape }) => shape.ties);
}

/** Good layouts for items that are too many to search, the cheapest first. */
function likelyLayouts(attempt: Attempt, start: Layout): Layout[] {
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
  const bins = layout.rentals.slice(given.length).map(({ bin }) => bin);
  const loads = bins.map((bin) => bin.guests);
  let kept = loads.length;
  while (kept > 0 && isSearchable(loads.slice(kept - 1).flat(), MOST_TAIL_STATES)) kept--;
  const tail = loads.slice(kept).flat();
  const solved = cheapestCover(tail, [], optionsFor(attempt, tail))?.onNew ?? loads.slice(kept);
  return { ...layout, rentals: [...given, ...rentEach(attempt, [...loads.slice(0, kept), ...solved], bins)] };
}

function rentEach({ pool, rented, tariff }: Attempt, loads: readonly Item[][], before?: readonly Bin[]): Rental[] {
  const chooser = new OfferChooser(pool, rented, tariff);
  return loads.map((items, index) => chooser.holding(items, before?.[index]) as Rental);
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
