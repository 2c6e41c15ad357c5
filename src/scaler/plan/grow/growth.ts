import type { Addition } from '../../../model/plan.js';
import type { Node, Reason } from '../../../model/snapshot.js';
import { best } from '../../../util/collections.js';
import type { Assessment } from '../assess.js';
import { neededFirst } from '../fit/packing.js';
import type { Shape } from '../fit/shapes.js';
import { type Pool, workOn } from '../pool.js';
import { isSized } from '../scalers/scaler.js';
import { type Allowed, isAtLimit, withinLimits } from './budget.js';
import { emptyRental, OfferChooser, type Rental, tariffOf } from './choose-offer.js';
import { explainGrowth } from './growth-reasons.js';
import { withinMarkets } from './markets.js';
import { isOf } from './offers.js';

export interface GrowthPlan extends Allowed {
  /** Each limit that keeps out a node that is needed. */
  limits: Reason[];
  /** The pool needs nodes, and a limit lets none in. */
  isCapped: boolean;
}

export function planGrowth(assessment: Assessment): GrowthPlan {
  const { pool } = assessment;
  const needed = neededRentals(assessment);
  const allowed = withinLimits(pool, oneOfUnknownSize(assessment, needed));
  return {
    rentals: pool.snapshot.holds?.add === undefined ? allowed.rentals : [],
    reasons: explainGrowth(assessment, needed, allowed),
    limits: allowed.reasons,
    isCapped: allowed.rentals.length === 0 && isAtLimit(allowed.reasons),
  };
}

export function additionOf({ offer, bin, succeeds }: Rental): Addition {
  const units: string[] = [];
  for (const { cause, unit } of bin.guests) if (cause === 'pending' && unit.id) units.push(unit.id);
  const addition = { metadata: { ...offer.metadata }, units, ...(succeeds !== undefined && { succeeds }) };
  return offer.template === undefined ? addition : { ...addition, template: offer.template };
}

/** The nodes that waiting units need, then those that the scaler's totals or `minNodes` asks for beyond them. */
export function neededRentals({ pool, layout, wanted, shortfall }: Assessment): Rental[] {
  const rentals = neededFirst(layout.rentals);
  if (rentals.length >= wanted) return withinMarkets(pool, rentals);
  const chooser = new OfferChooser(pool, rentals, tariffOf(pool));
  const typical = typicalShape(pool);
  while (rentals.length < wanted) {
    const fitting = rentals.length < (shortfall?.nodes ?? 0) ? chooser.forMany(typical) : chooser.cheapest(typical);
    const rental = fitting ?? chooser.cheapest();
    if (!rental) break;
    rentals.push(rental);
  }
  return withinMarkets(pool, rentals);
}

/** A new node like this one if that can still be had, else the cheapest. */
export function successorTo(pool: Pool, node: Node): Rental | undefined {
  const like = pool.offers().find((offer) => offer.available && isOf(node, offer));
  const rental = like ? emptyRental(pool, like) : new OfferChooser(pool, [], tariffOf(pool)).cheapest();
  return rental && withinMarkets(pool, [rental], [node.id])[0];
}

/** A unit of the fullest node, since those are the ones that will move to a new node. */
function typicalShape(pool: Pool): Shape {
  const fullest = best(pool.bins, (a, b) => b.load - a.load);
  const unit = fullest && fullest.load > pool.scaler.slots && workOn(fullest.site.node)[0];
  return pool.shapes.of(unit || { id: '' });
}

/** How many nodes of unknown size are needed can't be told, so one goes ahead. `minNodes` needs no size. */
function oneOfUnknownSize({ pool, shortOfMinimum }: Assessment, needed: Rental[]): Rental[] {
  let isTaken = pool.bins.some((bin) => !isSized(bin.site.node, pool.scaler));
  return needed.filter(({ offer }, index) => {
    if (isSized(offer.capacity, pool.scaler)) return true;
    const goes = !isTaken || index < shortOfMinimum;
    isTaken = true;
    return goes;
  });
}
