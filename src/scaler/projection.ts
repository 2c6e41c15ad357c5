import { setImmediate as nextTurn } from 'node:timers/promises';
import { sum } from '../model/numbers.js';
import type { Snapshot } from '../model/snapshot.js';
import { best } from '../util/collections.js';
import { attempt } from '../util/errors.js';
import { currenciesOf, HOURS_A_MONTH, isPriced, isUnpriced, monthlyPriceOf, priceOf, rounded } from './plan/money.js';
import { type Limits, limitsOf, windowsText } from './plan/schedule.js';
import { afterPass, withoutDelays } from './plan/settle.js';
import type { Projection } from './reports.js';

const HOURS_A_WEEK = 168;
const STEP_MS = 300_000;
const STEPS_AN_HOUR = 12;
/** A pool that still changes after this many passes is only evening out its load. */
const MOST_PASSES = 12;
/** Reading a schedule takes longer with each minute of a boot. */
const LONGEST_BOOT = 3600;

interface Stretch extends Limits {
  hours: number;
}

interface Paid {
  pool: Snapshot;
  hours: number;
}

interface Lived extends Stretch {
  /** As it is at the end. */
  pool: Snapshot;
  paid: Paid[];
}

/**
 * Where the pool comes to rest if its load stays as it is, and what a week of that costs. It lets other work run between
 * its plans. Absent where too little is known of the pool.
 */
export async function project(given: Snapshot, signal: AbortSignal): Promise<Projection | undefined> {
  const { maxNodes, scaleDownAfter, schedules = [] } = given.rule;
  const lived = await liveThrough(given, await stretchesOf(given), signal);
  const longest = (some: Lived[]): Lived | undefined => best(some, (a, b) => b.hours - a.hours);
  const usual = lived && (longest(lived.filter(({ open }) => open.length === 0)) ?? longest(lived));
  if (!usual) return undefined;
  const windows = schedules.map((schedule) => {
    const during = lived.filter(({ open }) => open.includes(schedule));
    return {
      window: windowsText([schedule]),
      hoursAWeek: rounded(sum(during, ({ hours }) => hours)),
      nodes: (longest(during) ?? usual).pool.nodes.length,
    };
  });
  const waiting = usual.pool.pending?.filter(({ daemon }) => !daemon).length ?? 0;
  const cost = costOf(lived.flatMap(({ paid }) => paid.filter(({ hours }) => hours > 0)));
  return { nodes: usual.pool.nodes.length, waiting, maxNodes, scaleDownAfter, windows, cost };
}

/** A schedule may leave nodes behind, so the pool goes through the week twice, and the second time counts. */
async function liveThrough(given: Snapshot, week: Stretch[], signal: AbortSignal): Promise<Lived[] | undefined> {
  let pool = attempt(() => withoutDelays(given));
  if (!pool) return undefined;
  const known = new Map<string, Snapshot | undefined>();
  const lived: Lived[] = [];
  // The first surplus goes at once: its wait is no part of a usual week.
  let surplusHours = Infinity;
  for (const stretch of [...week, ...week]) {
    const key = [stretch.minNodes, stretch.maxNodes, pool.nodes.length, priceOf(pool.nodes)].join();
    if (!known.has(key)) known.set(key, await settle(pool, stretch, String(known.size), signal));
    const due = known.get(key);
    if (!due) return undefined;
    const shrinks = due.nodes.length < pool.nodes.length;
    const wait = shrinks ? Math.max(0, given.rule.scaleDownAfter / 3600 - surplusHours) : 0;
    const kept = Math.min(stretch.hours, wait);
    const paid = [
      { pool, hours: kept },
      { pool: due, hours: stretch.hours - kept },
    ];
    surplusHours = wait > stretch.hours ? surplusHours + kept : 0;
    if (wait <= stretch.hours) pool = due;
    lived.push({ ...stretch, pool, paid });
  }
  return lived.slice(week.length);
}

/** The coming week, cut where a schedule opens or closes. One opens a boot's time ahead. */
async function stretchesOf(snapshot: Snapshot): Promise<Stretch[]> {
  if (!snapshot.rule.schedules?.length || !snapshot.now) return [{ ...limitsOf(snapshot), hours: HOURS_A_WEEK }];
  const start = Math.floor(Date.parse(snapshot.now) / STEP_MS) * STEP_MS;
  const bootTime = Math.min(LONGEST_BOOT, snapshot.bootTime ?? 0);
  const stretches: Stretch[] = [];
  for (let step = 0; step < HOURS_A_WEEK * STEPS_AN_HOUR; step++) {
    if (step % STEPS_AN_HOUR === 0) await nextTurn();
    const limits = limitsOf({ ...snapshot, bootTime, now: new Date(start + step * STEP_MS).toISOString() });
    const last = stretches.at(-1);
    const isSame = last?.open.length === limits.open.length && last.open.every((each) => limits.open.includes(each));
    if (isSame) last.hours += 1 / STEPS_AN_HOUR;
    else stretches.push({ ...limits, hours: 1 / STEPS_AN_HOUR });
  }
  return stretches;
}

async function settle(
  from: Snapshot,
  { minNodes, maxNodes }: Limits,
  label: string,
  signal: AbortSignal,
): Promise<Snapshot | undefined> {
  let snapshot: Snapshot = { ...from, rule: { ...from.rule, minNodes, maxNodes } };
  for (let pass = 0; pass < MOST_PASSES; pass++) {
    await nextTurn(undefined, { signal });
    const next = attempt(() => afterPass(snapshot, `${label} ${pass}`));
    if (!next || next.isAtRest) return next?.snapshot;
    snapshot = next.snapshot;
  }
  return snapshot;
}

/** Only the nodes that run all week reach a monthly cap. */
function costOf(week: Paid[]): Projection['cost'] {
  const all = week.flatMap(({ pool }) => [...pool.nodes, ...(pool.rule.templates ?? [])]);
  if (!all.some(isPriced)) return undefined;
  const lasting = best(week, (a, b) => priceOf(a.pool.nodes) - priceOf(b.pool.nodes))?.pool.nodes ?? [];
  const extra = sum(week, ({ pool, hours }) => (priceOf(pool.nodes) - priceOf(lasting)) * hours);
  const perMonth = monthlyPriceOf(lasting) + (extra * HOURS_A_MONTH) / HOURS_A_WEEK;
  return {
    currency: currenciesOf(all)[0],
    perWeek: rounded((perMonth * HOURS_A_WEEK) / HOURS_A_MONTH),
    perMonth: rounded(perMonth),
    unpriced: Math.max(...week.map(({ pool }) => pool.nodes.filter(isUnpriced).length)),
  };
}
