import type { Reason } from '../../../model/snapshot.js';
import { Tally } from '../../../util/collections.js';
import { formatMoney, plural } from '../../../util/format.js';
import { currenciesOf, hourlySpend, isPriced, isUnpriced, paidHoursText, priceOf, rounded } from '../money.js';
import type { Pool } from '../pool.js';
import { few, labelsText, nameOf, reason } from '../wording.js';
import type { Rental } from './choose-offer.js';
import type { Offer } from './offers.js';

/** What `maxNodes` and `maxHourlyCost` let through, and a reason for each that holds something back. */
export interface Allowed {
  rentals: Rental[];
  reasons: Reason[];
}

/** Every node counts, whatever its state, since every node is paid for. But one that is being replaced lends its place. */
export function nodesLeft({ limits, nodes }: Pool, rentals: readonly Rental[] = []): number {
  const succeeded = new Set([...nodes, ...rentals].flatMap(({ succeeds }) => succeeds ?? []));
  const replaced = nodes.filter(({ id, leaving }) => leaving === 'interruption' || succeeded.has(id));
  return Math.max(0, limits.maxNodes + replaced.length - nodes.length);
}

export function moneyLeft({ rule, snapshot }: Pool): number {
  return rule.maxHourlyCost === undefined ? Infinity : rounded(rule.maxHourlyCost - hourlySpend(snapshot));
}

export function canRent(pool: Pool): boolean {
  const left = moneyLeft(pool);
  return (
    nodesLeft(pool) > 0 &&
    (left === Infinity || pool.offers().some(({ pricePerHour = Infinity }) => pricePerHour <= left))
  );
}

export function withinLimits(pool: Pool, wanted: readonly Rental[]): Allowed {
  const taken = new Tally<Offer | number>();
  const needed = wanted.filter(({ offer }) => {
    taken.add(offer.template ?? offer);
    return taken.of(offer.template ?? offer) <= offer.most;
  });
  const { rentals: affordable, reasons } = withinBudget(pool, needed);
  const rentals = affordable.slice(0, nodesLeft(pool, affordable));
  if (rentals.length === affordable.length) return { rentals, reasons };
  const have = `The pool has ${plural(pool.nodes.length, 'node')} in all states and needs ${needed.length} more`;
  const capped = reason('max-nodes', `${have}, but maxNodes ${pool.limits.maxNodes} allows ${rentals.length}`);
  return { rentals, reasons: [capped, ...reasons] };
}

/** Whether `withinLimits` met a real limit. An unknown price is no sign that the pool is at its cap. */
export function isAtLimit(reasons: readonly Reason[]): boolean {
  return reasons.some(({ code }) => code !== 'price-unknown');
}

function withinBudget(pool: Pool, needed: readonly Rental[]): Allowed {
  const { maxHourlyCost } = pool.rule;
  if (maxHourlyCost === undefined || needed.length === 0) return { rentals: needed.slice(), reasons: [] };
  const unknown = (what: string): Reason =>
    reason(
      'price-unknown',
      `The price of ${what} is unknown, so maxHourlyCost stops growth; set pricePerHour in the template`,
    );
  const unpricedNodes = pool.nodes.filter(isUnpriced);
  if (unpricedNodes.length > 0) return { rentals: [], reasons: [unknown(few(unpricedNodes, nameOf))] };

  const priced = needed.filter(({ offer }) => isPriced(offer));
  let left = moneyLeft(pool);
  const rentals = priced.filter(({ offer: { pricePerHour = 0 } }) => {
    const after = rounded(left - pricePerHour);
    if (after >= 0) left = after;
    return after >= 0;
  });
  const reasons: Reason[] = [];
  if (rentals.length < priced.length) {
    const [currency] = currenciesOf([...pool.offers(), ...pool.nodes]);
    const more = `${plural(priced.length, 'more node')} at ${formatMoney(priceOf(priced.map(({ offer }) => offer)), currency)}`;
    const have = `The pool costs ${formatMoney(hourlySpend(pool.snapshot), currency)} an hour${paidHoursText(pool.snapshot)} and needs ${more}`;
    const cap = `maxHourlyCost ${formatMoney(maxHourlyCost, currency)}`;
    reasons.push(reason('max-hourly-cost', `${have}, but ${cap} allows ${rentals.length}`));
  }
  const unpricedOffers = [...new Set(needed.map(({ offer }) => offer))].filter((offer) => !isPriced(offer));
  if (unpricedOffers.length > 0) reasons.push(unknown(few(unpricedOffers, ({ metadata }) => labelsText(metadata))));
  return { rentals, reasons };
}
