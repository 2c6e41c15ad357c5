import type { Demand } from '../demand.js';
import type { Bin } from '../fit/bin.js';
import { type Attempt, firstFit, type Layout } from '../fit/packing.js';
import type { Pool } from '../pool.js';
import { canRent, nodesLeft } from './budget.js';
import { costOf, likelyLayouts, optimalLayout } from './cheapest.js';
import { FLAT, tariffOf } from './choose-offer.js';

const MOST_ROUNDS = 6;
/** Tried in turn until the nodes are few enough for `maxNodes`. */
const SURCHARGES = [0.1, 0.3, 1, 3, 1000];

/** The cheapest layout that the pool's bounds suit. */
export function layOut(pool: Pool, demand: Demand): Layout {
  if (demand.items.length === 0 && !demand.spare) return { bins: pool.bins, rentals: [], homeless: [] };
  const tariff = tariffOf(pool);
  const attempt: Attempt = { pool, demand, tariff, rented: [] };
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
    // First fit onto nodes that are all alike comes out the same the next time.
    const layout = candidate === start && !isMixed(start) ? start : settled(attempt, candidate);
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
    layout = { ...again, rentals: again.rentals.filter(({ bin }) => bin.guests.length > 0) };
    if (isSettled) break;
  }
  return layout;
}

function isMixed({ bins, rentals }: Layout): boolean {
  const first = rentals[0]?.bin;
  if (!first) return false;
  const others = [...bins.filter((bin) => !bin.isReady), ...rentals.map(({ bin }) => bin)];
  const isAlike = ({ site }: Bin): boolean =>
    site.usableMemory === first.site.usableMemory &&
    site.node.cpu === first.site.node.cpu &&
    site.kind() === first.site.kind();
  return !others.every(isAlike);
}
