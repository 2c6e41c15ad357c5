const BILLIONTHS = 1e9;
/** Lets three thirds fit in a whole, however each was rounded. */
const ROUNDING_ALLOWANCE = 100;

/** `value * ratio` rounded down, with the ratio as it was written: 45 times 1.4 is 63, where binary gives 62.99…. */
export function timesRatio(value: number, ratio: number): number {
  const product = value * ratio;
  const nearest = Math.round(product);
  return Math.abs(product - nearest) <= 2 * Number.EPSILON * product ? nearest : Math.floor(product);
}

/** A count as it is, or a share such as `20%` of the total, rounded down. */
export function countOrShareOf(amount: number | string, total: number): number {
  return typeof amount === 'number' ? amount : Math.floor(timesRatio(total, parseFloat(amount)) / 100);
}

/** `0.7%` as 0.007, without the error of a binary division. */
export function shareOf(percent = '0%'): number {
  return Number((parseFloat(percent) / 100).toPrecision(12));
}

/** CPU and named resources are counted in whole billionths, so that a sum is the same in any order. */
export function asked(amount: number | undefined): number {
  return amount ? Math.round(amount * BILLIONTHS) : 0;
}

/** What a node has of CPU or a named resource, in the measure of `asked`. */
export function offered(amount: number): number {
  return asked(amount) + ROUNDING_ALLOWANCE;
}

/** Back from billionths, for people to read. */
export function inWholes(billionths: number): number {
  return Number((billionths / BILLIONTHS).toFixed(3));
}

/** For sorting. Unlike a subtraction it takes text and infinities. */
export function compare<Value extends number | string>(a: Value, b: Value): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

export function byId(a: { id: string }, b: { id: string }): number {
  return compare(a.id, b.id);
}

export function sum<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
