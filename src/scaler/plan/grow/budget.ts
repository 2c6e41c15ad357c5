import type { Reason } from '../../../model/snapshot.js';
import { Tally } from '../../../util/collections.js';
import { command, formatMoney, plural } from '../../../util/format.js';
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
  return { rentals, reasons: [atMaxNodes(pool, needed.length, rentals.length), ...reasons] };
}

function atMaxNodes(pool: Pool, needed: number, allowed: number): Reason {
  const { nodes, limits, supply } = pool;
  const idle = nodes.length > supply ? `, ${nodes.length - supply} of them out of service` : '';
  const cause = `it has ${plural(nodes.length, 'node')}${idle}, and maxNodes is ${limits.maxNodes}`;
  const enough = Math.max(limits.maxNodes + 1, nodes.length + needed);
  const fix = limits.open.some(({ maxNodes }) => maxNodes !== undefined)
    ? `raise the open schedule's maxNodes to ${enough}`
    : `raise it with ${ruleSet(pool, '--max-nodes', enough)}`;
  return reason('max-nodes', `${shortBy(needed, allowed)}: ${cause}`, { fix });
}

function shortBy(needed: number, allowed: number): string {
  return `The pool needs ${plural(needed, 'more node')} and gets ${allowed || 'none'}`;
}

function ruleSet({ rule, snapshot }: Pool, flag: string, value: number): string {
  return command('rule', 'set', rule.pool ?? snapshot.pool, flag, value);
}

/** Whether `withinLimits` met a real limit. An unknown price is no sign that the pool is at its cap. */
export function isAtLimit(reasons: readonly Reason[]): boolean {
  return reasons.some(({ code }) => code !== 'price-unknown');
}

function withinBudget(pool: Pool, needed: readonly Rental[]): Allowed {
  const { maxHourlyCost } = pool.rule;
  if (maxHourlyCost === undefined || needed.length === 0) return { rentals: needed.slice(), reasons: [] };
  const unknown = (what: string): Reason =>
    reason('price-unknown', `The price of ${what} is unknown, so maxHourlyCost stops growth`, {
      fix: 'set pricePerHour in the template',
    });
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
    const [spend, price] = [hourlySpend(pool.snapshot), priceOf(priced.map(({ offer }) => offer))];
    const need = shortBy(priced.length, rentals.length);
    const cost = `it costs ${formatMoney(spend, currency)} an hour${paidHoursText(pool.snapshot)} and would cost ${formatMoney(spend + price, currency)}`;
    const fix = `raise it with ${ruleSet(pool, '--max-hourly-cost', rounded(spend + price))}`;
    const cap = `maxHourlyCost is ${formatMoney(maxHourlyCost, currency)}`;
    reasons.push(reason('max-hourly-cost', `${need}: ${cost}, but ${cap}`, { fix }));
  }
  const unpricedOffers = [...new Set(needed.map(({ offer }) => offer))].filter((offer) => !isPriced(offer));
  if (unpricedOffers.length > 0) reasons.push(unknown(few(unpricedOffers, ({ metadata }) => labelsText(metadata))));
  return { rentals, reasons };
}
