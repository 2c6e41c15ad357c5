import { sum } from '../../../model/numbers.js';
import { lazy } from '../../../util/collections.js';
import type { Bin, Item } from '../fit/bin.js';
import { type Attempt, firstFit, type Layout, unfilled } from '../fit/packing.js';
import type { Needs } from '../needs.js';
import type { Pool } from '../pool.js';
import { canRent, nodesLeft } from './budget.js';
import { bidsOf, FLAT, OfferChooser, type Rental, tariffOf } from './choose-offer.js';
import { cheapestCover, isSmallEnough, type Option } from './exact.js';
import { favouritesFor, undominated } from './favourites.js';
import { mixedLayouts } from './mixed-layouts.js';

const MOST_ROUNDS = 6;
const MOST_SETTLED = 10;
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

function cheapest(given: Attempt): Layout {
  const { pool, tariff, needs } = given;
  const favourites = lazy(() => favouritesFor(bidsOf(pool, tariff), needs.items)[0]?.bids ?? []);
  const attempt = tariff === FLAT || pool.offers().length < 2 ? given : { ...given, favourites };
  const start = lazy(() => firstFit(attempt));
  let best: Layout | undefined;
  for (const candidate of candidates(attempt, start).slice(0, MOST_SETTLED)) {
    if (best && costOf(attempt, candidate) >= costOf(attempt, best)) break;
    // First fit of untied units onto nodes that are all alike comes out the same the next time.
    const isSettled = candidate.isSettled ?? (candidate === start() && !isMixed(candidate) && !candidate.topology);
    const layout = isSettled ? candidate : settled(attempt, candidate);
    if (!best || costOf(attempt, layout) < costOf(attempt, best)) best = layout;
  }
  return best ?? start();
}

/** At least one, the cheapest first: by the exact search, else by the search for a mix, else by first fit. */
function candidates(attempt: Attempt, first = lazy(() => firstFit(attempt))): Layout[] {
  if (attempt.tariff === FLAT) return [first()];
  const isSmall = isSmallEnough(itemsOf(attempt));
  const mixed = isSmall ? undefined : mixedLayouts(attempt);
  if (mixed) return cheapestFirst(attempt, mixed);
  const start = first();
  if (start.rentals.length === attempt.rented.length) return [start];
  const optimal = optimalLayout(attempt, start);
  if (optimal) return [optimal];
  const instead = isSmall && mixedLayouts(attempt);
  return instead ? cheapestFirst(attempt, instead) : likelyLayouts(attempt, start);
}

function itemsOf({ needs }: Attempt): Item[] {
  return needs.spare ? needs.items.concat(needs.spare) : needs.items;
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

/** In items and nodes packed: so much is spent on any favourites, and so much on those that could save over 2%. */
const EFFORT = { any: 30_000, promising: 150_000, eachPacking: 50 };
/** Each of those packings has its tail searched, so those searches are kept small. */
const MOST_TAIL_STATES = 600;

/** The layout that can't be beaten, where the items are few enough to find it. `start` is the attempt's first fit. */
function optimalLayout(attempt: Attempt, start: Layout): Layout | undefined {
  const homeless = new Set(start.homeless);
  const all = itemsOf(attempt);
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

/** Good layouts for items that neither search takes, the cheapest first. */
function likelyLayouts(attempt: Attempt, start: Layout): Layout[] {
  const { pool, tariff, needs, rented } = attempt;
  if (pool.offers().length < 2) return [start];
  const homeless: Item[] = [];
  for (const { bin } of start.rentals.slice(rented.length)) for (const item of bin.guests) homeless.push(item);
  const given = costOf(attempt, { ...start, rentals: start.rentals.slice(0, rented.length) });
  const each = needs.items.length + pool.bins.length + EFFORT.eachPacking;
  const layouts: Layout[] = [];
  let [effort, least] = [0, Infinity];
  const consider = (layout: Layout): void => {
    const smaller = downsized(attempt, layout);
    layouts.push(layout, smaller);
    [effort, least] = [effort + each, Math.min(least, costOf(attempt, smaller))];
  };
  consider(start);
  for (const { bids, poured } of favouritesFor(bidsOf(pool, tariff), homeless)) {
    if (effort > EFFORT.promising) break;
    const isTried =
      bids.length === attempt.favourites?.().length && bids.every((bid) => attempt.favourites?.().includes(bid));
    if (!isTried && (effort < EFFORT.any || given + poured < 0.98 * least))
      consider(firstFit({ ...attempt, favourites: () => bids }));
  }
  return cheapestFirst(attempt, layouts);
}

function cheapestFirst(attempt: Attempt, layouts: Layout[]): Layout[] {
  const costs = new Map(layouts.map((layout) => [layout, costOf(attempt, layout)]));
  return layouts.sort((a, b) => (costs.get(a) ?? 0) - (costs.get(b) ?? 0));
}

export function costOf({ tariff }: Pick<Attempt, 'tariff'>, { rentals }: Layout): number {
  return sum(rentals, ({ offer }) => tariff(offer));
}

/** Each new node becomes the cheapest that holds its guests. The last few, which are the emptiest, are solved anew. */
function downsized(attempt: Attempt, layout: Layout): Layout {
  const { pool, rented, tariff } = attempt;
  const added = layout.rentals.slice(rented.length);
  const guestsFrom = (first: number): Item[] => added.slice(first).flatMap(({ bin }) => bin.guests);
  let kept = added.length;
  while (kept > 0 && isSearchable(guestsFrom(kept - 1), MOST_TAIL_STATES)) kept--;
  const tail = guestsFrom(kept);
  const solved = tail.length > 0 ? cheapestCover(tail, [], optionsFor(attempt, tail))?.onNew : undefined;
  const chooser = new OfferChooser(pool, rented, tariff);
  const smaller = added.slice(0, solved ? kept : undefined).map((rental) => chooser.downsized(rental));
  const last = (solved ?? []).map((items) => chooser.holding(items) as Rental);
  return { ...layout, rentals: [...layout.rentals.slice(0, rented.length), ...smaller, ...last] };
}

function rentEach({ pool, rented, tariff }: Attempt, loads: readonly Item[][]): Rental[] {
  const chooser = new OfferChooser(pool, rented, tariff);
  return loads.map((items) => chooser.holding(items) as Rental);
}

/** The offers that are worth a search for these items. */
function optionsFor({ pool, tariff }: Attempt, items: readonly Item[]): Option[] {
  const bids = bidsOf(pool, tariff);
  // None that is dearer than one that holds them all can be part of the cheapest set.
  const [memory, cpu] = [sum(items, ({ shape }) => shape.memory), sum(items, ({ shape }) => shape.cpu)];
  const enough = bids.findIndex(({ bin }) => bin.memory >= memory && bin.cpu >= cpu && bin.holdsAll(items));
  const shapes = [...new Set(items.map((item) => item.shape))];
  const options = undominated(enough === -1 ? bids : bids.slice(0, enough + 1), shapes);
  return options.map(({ bin, cost }) => ({ bin: bin.copy(), cost }));
}
