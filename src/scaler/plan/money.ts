import { startOfMonth } from '../../model/billing.js';
import { hasAll } from '../../model/matching.js';
import { sum } from '../../model/numbers.js';
import type { Cost } from '../../model/plan.js';
import type { Exchange, Labels, Node, Price, Snapshot } from '../../model/snapshot.js';
import { metadataOf } from '../../model/template.js';
import { defined, lazy } from '../../util/collections.js';
import { plural } from '../../util/format.js';
import { withOffers } from './grow/choices.js';

/** A twelfth of a year. */
export const HOURS_A_MONTH = 730;

/** The snapshot with each offer as a template, and every price in one currency. A node that has no price gets its template's. */
export function inOneCurrency(given: Snapshot): Snapshot {
  const snapshot = withOffers(given);
  const { rule, nodes, exchange } = snapshot;
  if (!rule.templates?.some(isPriced) && !nodes.some(isPriced)) return snapshot;
  const templates = rule.templates?.map((template) => converted(template, exchange));
  const conflict = currencyConflict(templates ?? []);
  if (conflict) throw new Error(`The rule's ${conflict}.`);
  const prices = lazy(() =>
    (templates ?? []).filter(isPriced).map((template) => ({ metadata: metadataOf(template), template })),
  );
  const priced = nodes.map((node) => converted(isUnpriced(node) ? withTemplatePrice(node, prices()) : node, exchange));
  const currency = currenciesOf(templates ?? [])[0] ?? currenciesOf(priced)[0];
  const isForeign = (node: Node): boolean => (node.currency ?? currency) !== currency;
  return {
    ...snapshot,
    rule: { ...rule, templates },
    paidHours: snapshot.paidHours?.map((hour) => converted(hour, exchange)),
    nodes: priced.map((node) => (isForeign(node) ? { ...node, pricePerHour: undefined, currency: undefined } : node)),
  };
}

/** In the exchange's currency, where it has a rate. */
export function converted<Priced extends Price>(item: Priced, exchange: Exchange | undefined): Priced {
  const { pricePerHour, maxPricePerMonth, currency = '' } = item;
  const rate = currency === exchange?.currency ? undefined : exchange?.rates?.[currency];
  if (!exchange || typeof rate !== 'number' || pricePerHour === undefined) return item;
  const cap = maxPricePerMonth !== undefined && { maxPricePerMonth: maxPricePerMonth * rate };
  return { ...item, pricePerHour: pricePerHour * rate, ...cap, currency: exchange.currency };
}

/** Why the converted templates' prices can't be compared, as a phrase with the fix. */
export function currencyConflict(templates: readonly Price[]): string | undefined {
  const [first, ...others] = currenciesOf(templates);
  if (others.length === 0) return undefined;
  const rates = others.map((currency) => `${currency}: RATE`).join(', ');
  return (
    `templates are priced in ${[first, ...others].join(' and ')}, which can't be compared; ` +
    `add "exchange: { currency: ${first}, rates: { ${rates} } }" to the config`
  );
}

export function currenciesOf(items: readonly Price[]): string[] {
  const currencies = new Set<string>();
  for (const { pricePerHour, currency } of items) if (pricePerHour !== undefined && currency) currencies.add(currency);
  return [...currencies].sort();
}

export function isPriced({ pricePerHour }: Price): boolean {
  return pricePerHour !== undefined;
}

/** A fixed host without a price is not on the bill. */
export function isUnpriced(node: Node): boolean {
  return !isPriced(node) && Boolean(node.metadata?.iaas);
}

export function priceOf(items: readonly Price[]): number {
  return rounded(items.reduce((total, { pricePerHour = 0 }) => total + pricePerHour, 0));
}

/** What counts toward `maxHourlyCost`: every node, and every started hour of a machine that has gone. */
export function hourlySpend({ nodes, paidHours = [] }: Snapshot): number {
  return rounded(priceOf(nodes) + priceOf(paidHours));
}

/** An aside on the part of that which is for machines that have gone. */
export function paidHoursText({ paidHours = [] }: Snapshot): string {
  const [first] = paidHours.map(({ until }) => until).sort();
  return first ? ` (with ${plural(paidHours.length, 'ended machine')} still paid for, the first until ${first})` : '';
}

/** Just the price, if there is one. */
export function priceIn({ pricePerHour, maxPricePerMonth, currency, billing }: Price): Price | undefined {
  return pricePerHour === undefined ? undefined : defined({ pricePerHour, maxPricePerMonth, currency, billing });
}

/** What the pool costs now, and what a plan changes in that. Absent where no price is known. */
export function costOf(
  { nodes, rule }: Snapshot,
  added: readonly Price[],
  remove: readonly string[],
): Cost | undefined {
  if (!nodes.some(isPriced) && !rule.templates?.some(isPriced)) return undefined;
  const removed = new Set(remove);
  const leaving = nodes.filter(({ id }) => removed.has(id));
  return {
    currency: currenciesOf(rule.templates ?? [])[0] ?? currenciesOf(nodes)[0],
    perHour: priceOf(nodes),
    perMonth: monthlyPriceOf(nodes),
    changePerHour: rounded(priceOf(added) - priceOf(leaving)),
    changePerMonth: rounded(monthlyPriceOf(added) - monthlyPriceOf(leaving)),
    unpriced: nodes.filter(isUnpriced).length + added.filter((price) => !isPriced(price)).length,
  };
}

export function monthlyPriceOf(items: readonly Price[]): number {
  return rounded(
    sum(items, ({ pricePerHour = 0, maxPricePerMonth = Infinity }) =>
      Math.min(maxPricePerMonth, pricePerHour * HOURS_A_MONTH),
    ),
  );
}

/** Whether it costs nothing more until the month ends. */
export function hasReachedCap({ pricePerHour = 0, maxPricePerMonth = Infinity, createdAt }: Node, now = ''): boolean {
  const time = Date.parse(now);
  const from = Math.max(startOfMonth(time), Date.parse(createdAt ?? ''));
  return ((time - from) / 3600_000) * pricePerHour >= maxPricePerMonth;
}

/** Drops the error of binary sums, so that 0.1 and 0.2 are within a cap of 0.3. */
export function rounded(amount: number): number {
  return Math.round(amount * 1e9) / 1e9 + 0;
}

function withTemplatePrice(node: Node, prices: readonly { metadata: Labels; template: Price }[]): Node {
  const template = prices.find(({ metadata }) => hasAll(node.metadata, metadata))?.template;
  if (!template) return node;
  const { pricePerHour, maxPricePerMonth, currency, billing } = template;
  // A spread that adds fields gives each copy a hidden class of its own, which slows every later read.
  return Object.assign({}, node, { pricePerHour, maxPricePerMonth, currency, billing: node.billing ?? billing });
}
