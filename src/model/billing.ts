import { defined } from '../util/collections.js';
import type { Machine } from './machine.js';
import { sum } from './numbers.js';

const HOUR_MS = 3600_000;

/** The time for which one machine was on one pool's bill. */
export interface Life extends Pick<
  Machine,
  'pool' | 'name' | 'iaas' | 'cloudId' | 'metadata' | 'price' | 'earlierPrices'
> {
  _id: string;
  from: Date;
  until: Date;
}

export function lifeOf(machine: Machine, until: Date): Life {
  const { pool, name, iaas, cloudId, metadata, price, earlierPrices } = machine;
  const from = machine.billedFrom ?? machine.madeBy ?? machine.createdAt;
  const _id = `${iaas}/${cloudId}/${from.toISOString()}`;
  // However short it was, or however the clock was set, its first hour has begun.
  const end = new Date(Math.max(+from + 1, +until));
  return defined({ _id, pool, name, iaas, cloudId, metadata, price, earlierPrices, from, until: end });
}

/** For a machine that is found gone, perhaps after poolscale has been down for days. */
export function likelyEndOf({ state, stateSince, backoff, stuck, missingSince, replace }: Machine): Date | undefined {
  return state === 'destroying' && !backoff && !stuck ? stateSince : (missingSince ?? replace?.endsAt);
}

/** Whether its cloud has made it and, as far as is known, still bills it to this installation. */
export function isBilled({ state, cloudId }: Machine): boolean {
  return cloudId !== undefined && !['forgetting', 'gone', 'dropped', 'released'].includes(state);
}

export function hoursWithin({ from, until }: Life, since: number, before: number): number {
  return Math.max(0, Math.min(+until, before) - Math.max(+from, since)) / HOUR_MS;
}

export function startOfMonth(time: number, monthsLater = 0): number {
  const date = new Date(time);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + monthsLater);
}

/** A started hour is charged when it starts, and a month's charges end at its cap. So adjoining periods add up. */
export function chargeWithin(life: Life, since: number, before: number): number {
  const { maxPricePerMonth: cap = Infinity } = life.price ?? {};
  const [first, last] = [Math.max(+life.from, since), Math.min(+life.until, before)];
  let total = 0;
  for (let month = startOfMonth(first); first < last && month < last; month = startOfMonth(month, 1)) {
    const soFar = (time: number): number => Math.min(cap, uncapped(life, month, time));
    total += soFar(Math.min(last, startOfMonth(month, 1))) - soFar(Math.max(first, month));
  }
  return total;
}

export function priceAt({ price, earlierPrices = [] }: Life, time: number): number {
  return (earlierPrices.find(({ until }) => time < +until) ?? price)?.pricePerHour ?? 0;
}

function uncapped({ from, until, price, earlierPrices = [] }: Life, since: number, before: number): number {
  const hoursUpTo = (time: Date): number => {
    const hours = Math.max(0, Math.min(before, Math.max(since, +time)) - +from) / HOUR_MS;
    return price?.billing === 'hour' ? Math.ceil(hours) : hours;
  };
  const prices = [...earlierPrices, { until, pricePerHour: price?.pricePerHour ?? 0 }];
  const parts = prices.map(
    (each, index) =>
      each.pricePerHour * Math.max(0, hoursUpTo(each.until) - hoursUpTo(prices[index - 1]?.until ?? from)),
  );
  return sum(parts, (part) => part);
}
