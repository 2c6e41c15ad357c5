import type { LoadSample } from '../demand/load/store.js';
import { chargeWithin, hoursWithin, type Life, priceAt, startOfMonth } from '../model/billing.js';
import { compare, sum } from '../model/numbers.js';
import { groupBy } from '../util/collections.js';
import { InputError } from '../util/errors.js';
import type { Uses } from './context.js';
import { converted, rounded } from './plan/money.js';
import type { Spending } from './reports.js';

const DAY_MS = 86_400_000;
/** After a longer gap in the load history, the pool was not being watched. */
const LONGEST_SAMPLE_MS = 2 * 3600_000;
/** A node with a capacity above this has it in bytes. */
const MOST_SLOTS = 1e6;

export interface SpendingQuery {
  pool?: string;
  since: Date;
  until?: Date;
  by?: 'day' | 'month';
  /** Leaves `idleShare` out, which takes long to read. */
  isBrief?: boolean;
}

interface Span {
  period?: string;
  since: number;
  until: number;
}

/** A row for each pool, period and currency in which a machine ran. */
export async function readSpending(
  { ledger, loads, clock, settings }: Uses<'ledger' | 'loads' | 'clock' | 'settings'>,
  query: SpendingQuery,
): Promise<Spending[]> {
  const now = new Date(clock.now());
  const { since, until = now } = query;
  if (since > until) throw new InputError('since is later than until; swap them');
  const machines = await ledger.list(query.pool);
  const lives = (await ledger.bill.livesSince(since, machines, now, query.pool)).filter(({ from }) => from < until);
  const completeSince = (await ledger.bill.completeSince()) ?? now;
  const rateOf = ({ price }: Life): { pricePerHour: number; currency?: string } =>
    converted({ pricePerHour: 1, currency: price?.currency }, settings.exchange);

  const rows: Spending[] = [];
  for (const [pool, own] of [...groupBy(lives, (life) => life.pool)].sort(([a], [b]) => compare(a, b))) {
    // A pool is not set beside a fixed one for the time before it was there.
    const first = own.reduce((time, { from }) => Math.min(time, +from), Infinity);
    const isOlder = first <= +since || (await ledger.bill.hasLifeBefore(pool, since));
    const whole: Span = { since: isOlder ? +since : first, until: Math.min(+until, +now) };
    const samples = query.isBrief
      ? []
      : await loads.read(pool, { since: new Date(whole.since - LONGEST_SAMPLE_MS), until });
    const usual = own.map((life) => rateOf(life).currency).find(Boolean);
    for (const span of query.by ? spansOf(whole, query.by) : [whole]) {
      const running = own.filter((life) => hoursWithin(life, span.since, span.until) > 0);
      const idleShare = idleShareIn(samples, span);
      for (const [currency, some] of groupBy(running, (life) => rateOf(life).currency ?? usual ?? null)) {
        const charged = (list: Life[]): number =>
          rounded(sum(list, (life) => rateOf(life).pricePerHour * chargeWithin(life, span.since, span.until)));
        const hours = (list: Life[]): number =>
          Number(sum(list, (life) => hoursWithin(life, span.since, span.until)).toFixed(4));
        rows.push({
          pool,
          period: span.period,
          currency,
          spent: charged(some),
          machineHours: hours(some),
          unpricedHours: hours(some.filter(({ price }) => price?.pricePerHour === undefined)),
          idleShare,
          fixedCost: charged(heldAtPeak(some, span)),
          since: new Date(span.since),
          until: new Date(span.until),
          completeSince,
        });
      }
    }
  }
  return rows;
}

function* spansOf({ since, until }: Span, by: 'day' | 'month'): Generator<Span> {
  for (let start = since; start < until;) {
    const next = by === 'day' ? (Math.floor(start / DAY_MS) + 1) * DAY_MS : startOfMonth(start, 1);
    yield {
      period: new Date(start).toISOString().slice(0, by === 'day' ? 10 : 7),
      since: start,
      until: Math.min(next, until),
    };
    start = next;
  }
}

/** The machines that ran at the span's dearest moment, as if each had run all through it. */
function heldAtPeak(lives: Life[], { since, until }: Span): Life[] {
  const steps = lives.flatMap((life) => {
    const from = Math.max(since, +life.from);
    return [
      { time: from, change: priceAt(life, from) },
      { time: +life.until, change: -priceAt(life, from) },
    ];
  });
  let [level, peak] = [0, { level: -1, time: since }];
  for (const { time, change } of steps.sort((a, b) => a.time - b.time || a.change - b.change)) {
    level = rounded(level + change);
    if (level > peak.level) peak = { level, time };
  }
  return lives
    .filter((life) => +life.from <= peak.time && peak.time < +life.until)
    .map((life) => ({ ...life, from: new Date(since), until: new Date(until) }));
}

function idleShareIn(samples: readonly LoadSample[], { since, until }: Span): number | null {
  let [idle, all] = [0, 0];
  samples.forEach(({ time, nodes, capacity, units, pending, memory }, index) => {
    const end = Math.min(until, +time + LONGEST_SAMPLE_MS, Number(samples[index + 1]?.time ?? Infinity));
    const weight = capacity > 0 ? nodes * Math.max(0, end - Math.max(since, +time)) : 0;
    if (weight === 0) return;
    const used = (capacity / nodes > MOST_SLOTS ? memory / (units || 1) : 1) * (units - pending);
    idle += weight * Math.max(0, 1 - used / capacity);
    all += weight;
  });
  return all > 0 ? Number((idle / all).toFixed(4)) : null;
}
