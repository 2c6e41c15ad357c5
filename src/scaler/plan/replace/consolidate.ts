import { byId, sum } from '../../../model/numbers.js';
import type { Node } from '../../../model/snapshot.js';
import { formatDuration, formatMoney, plural } from '../../../util/format.js';
import { assess, type Assessment, makesWorse } from '../assess.js';
import type { Step } from '../departures.js';
import type { Bin } from '../fit/bin.js';
import { foresee, type Transfer } from '../foresee.js';
import { withinLimits } from '../grow/budget.js';
import type { Rental } from '../grow/choose-offer.js';
import { keptOnDemand } from '../grow/markets.js';
import { currenciesOf, hasReachedCap, isPriced, monthlyPriceOf, priceOf, rounded } from '../money.js';
import type { Pool } from '../pool.js';
import { secondsSince } from '../schedule.js';
import { mostAtOnce } from '../shrink/shrink.js';
import { whyMustStay } from '../shrink/victims.js';
import { few, fewNodes, heldReason, nameOf, reason } from '../wording.js';
import { planEmptying } from './emptying.js';

const DEFAULT_SAVING_PERCENT = 10;
/** Between two consolidations. It is also how long one may take. */
const REST_SECONDS = 3600;
/** A node that outlasted its replacement would likely do so again, at the price of another new node each time. */
const RETRY_SECONDS = 24 * 3600;
const MOST_VICTIMS = 10;
const MOST_SINGLE_VICTIMS = 6;
/** How many units and nodes the tries of one plan may go over in all. */
const EFFORT = 200_000;

/** Each figure of what units use, with the figure of a bin's room for it. */
const MEASURES = [
  ['memory', 'memory'],
  ['cpu', 'cpu'],
  ['count', 'slots'],
] as const;

interface Swap {
  victims: Node[];
  rentals: Rental[];
  saving: number;
}

/** Removes the nodes that a cheaper set was rented for, once that has joined. */
export function finishConsolidation(assessment: Assessment): Step | undefined {
  const { pool } = assessment;
  if (!pool.rule.consolidate) return undefined;
  const { replacements, replaced } = swapsWithin(pool, REST_SECONDS);
  const victims = pool.bins
    .filter((bin) => bin.isReady && replaced.has(bin.id) && !whyMustStay(pool, bin))
    .map(({ id }) => id);
  if (victims.length === 0) return undefined;
  const names = fewNodes(pool, victims);
  const atOnce = mostAtOnce(pool);
  if (atOnce === 0 || replacements.some(({ state }) => state === 'booting')) {
    const awaited = atOnce === 0 ? 'the running drains' : 'the cheaper nodes to join';
    return { isUnderWay: true, reasons: [reason('consolidation-waits', `Replacing ${names}: waiting for ${awaited}`)] };
  }
  const { remove, transfers } = nextBatch(assessment, victims);
  if (!transfers) return undefined;
  const held = heldReason(pool.snapshot, 'remove', `of ${names}, which cheaper nodes replace`);
  if (held) return { isUnderWay: true, reasons: [held] };
  const message = `Cheaper nodes have joined: removing ${fewNodes(pool, remove)}, with ${plural(transfers.length, 'unit')} to move`;
  return { remove, leaving: 'consolidation', transfers, reasons: [reason('consolidate', message)] };
}

/** The nodes that were lately rented as a cheaper set, and the ids of those that they stand in for. */
function swapsWithin({ nodes, snapshot }: Pool, seconds: number): { replacements: Node[]; replaced: Set<string> } {
  const replacements = nodes.filter(
    ({ replaces, createdAt }) => replaces && secondsSince(createdAt, snapshot.now) < seconds,
  );
  return { replacements, replaced: new Set(replacements.flatMap(({ replaces = [] }) => replaces)) };
}

/** As many victims as may go at once. Where it can be done, their moves leave the room that the later ones need. */
function nextBatch(assessment: Assessment, victims: readonly string[]): { remove: string[]; transfers?: Transfer[] } {
  const remove = victims.slice(0, mostAtOnce(assessment.pool));
  const ofAll = planEmptying(assessment, victims).transfers;
  if (remove.length === victims.length) return { remove, transfers: ofAll };
  const transfers = ofAll?.filter(({ item: { from = '' } }) => remove.includes(from));
  if (transfers && !makesWorse(assessment, { remove, transfers })) return { remove, transfers };
  return { remove, transfers: planEmptying(assessment, remove).transfers };
}

/** Rents a cheaper set for some of a quiet pool's nodes. `saving` is what the caller keeps `savingSince` by. */
export function startConsolidation(assessment: Assessment): Step | undefined {
  const { pool } = assessment;
  const { now, savingSince, consolidatedAt } = pool.snapshot;
  const isQuiet = pool.draining.length === 0 && pool.bins.every((bin) => bin.isReady) && assessment.unmet === 0;
  const isRested = consolidatedAt === undefined || secondsSince(consolidatedAt, now) >= REST_SECONDS;
  const swap = pool.rule.consolidate && isQuiet && isRested ? bestSwap(assessment) : undefined;
  if (!swap) return undefined;

  const { victims, rentals, saving } = swap;
  const types = few(rentals, ({ offer: { metadata } }) => metadata.type ?? metadata.group ?? metadata.iaas ?? '');
  const gain = `Replacing ${few(victims, nameOf)} by ${plural(rentals.length, 'node')} (${types}) saves ${formatMoney(saving, currenciesOf(victims)[0])} an hour`;
  const left = pool.rule.scaleDownAfter - secondsSince(savingSince, now);
  const obstacle =
    left > 0
      ? `that must last for scaleDownAfter: ${formatDuration(left)} to go`
      : (pool.snapshot.holds?.add ?? pool.snapshot.holds?.remove);
  if (obstacle !== undefined)
    return { saving: true, reasons: [reason('consolidation-waits', `${gain}. It waits: ${obstacle}`)] };
  return { rentals, replaces: victims.map(({ id }) => id), reasons: [reason('consolidate', `${gain}: renting first`)] };
}

function bestSwap(assessment: Assessment): Swap | undefined {
  const { pool } = assessment;
  const { consolidate } = pool.rule;
  const leastShare = (typeof consolidate === 'string' ? parseFloat(consolidate) : DEFAULT_SAVING_PERCENT) / 100;
  const swaps = victimSets(pool, leastShare).flatMap((victims): Swap[] => {
    const ids = victims.map(({ id }) => id);
    const { rentals } = planEmptying(assessment, ids);
    if (!rentals?.every(({ offer }) => isPriced(offer)) || withinLimits(pool, rentals).rentals.length < rentals.length)
      return [];
    const offers = rentals.map(({ offer }) => offer);
    const saving = rounded(priceOf(victims) - priceOf(offers));
    if (monthlyPriceOf(offers) >= monthlyPriceOf(victims)) return [];
    return saving > 0 && saving >= rounded(leastShare * priceOf(victims)) ? [{ victims, rentals, saving }] : [];
  });
  swaps.sort((a, b) => b.saving - a.saving || a.victims.length - b.victims.length);
  return swaps.find((swap) => canFinish(pool, swap));
}

/** The nodes that waste the most money, alone and together, where that could come to `leastShare` of their price. */
function victimSets(pool: Pool, leastShare: number): Node[][] {
  const { replaced } = swapsWithin(pool, RETRY_SECONDS);
  const onDemand = keptOnDemand(pool);
  const ranked = pool.bins
    .filter(({ id, site }) => !onDemand.has(id) && !hasReachedCap(site.node, pool.snapshot.now))
    .filter((bin) => isPriced(bin.site.node) && !whyMustStay(pool, bin) && !replaced.has(bin.id))
    .map((bin) => ({ bin, waste: priceOf([bin.site.node]) - pouredCost(pool, [bin], []) }))
    .sort((a, b) => b.waste - a.waste || byId(a.bin, b.bin))
    .map(({ bin }) => bin);
  const sets: Bin[][] = [];
  for (const [index, bin] of ranked.slice(0, MOST_VICTIMS).entries()) {
    if (index < MOST_SINGLE_VICTIMS) sets.push([bin]);
    if (index > 0) sets.push(ranked.slice(0, index + 1));
  }
  const cheapest = Math.min(...pool.offers().map(({ pricePerHour = Infinity }) => pricePerHour));
  const isPromising = (bins: Bin[]): boolean => {
    const others = pool.bins.filter((bin) => !bins.includes(bin));
    const least = Math.max(cheapest, pouredCost(pool, bins, others));
    return rounded(least) <= rounded((1 - leastShare) * priceOf(bins.map(({ site }) => site.node)));
  };
  const tries = Math.max(3, EFFORT / sum(pool.bins, (bin) => bin.load + 1));
  return sets
    .filter(isPromising)
    .slice(0, tries)
    .map((bins) => bins.map(({ site }) => site.node));
}

/** The least that new nodes could cost: as if the victims' units could be poured into them and the others' free room. */
function pouredCost(pool: Pool, victims: readonly Bin[], others: readonly Bin[]): number {
  const costs = MEASURES.map(([used, room]) => {
    const excess =
      sum(victims, (bin) => pool.contentsOf(bin).work[used]) - sum(others, (bin) => Math.max(0, bin[room]));
    const rates = pool.offers().map((offer) => (offer.pricePerHour ?? Infinity) / pool.emptyBin(offer)[room]);
    const rate = Math.min(...rates.filter((each) => each >= 0));
    return excess > 0 && rate < Infinity ? excess * rate : 0;
  });
  return Math.max(...costs);
}

/** Whether every victim could go once the new nodes have joined, batch by batch as the later passes will take them. */
function canFinish({ snapshot }: Pool, { victims, rentals }: Swap): boolean {
  const joined = assess(foresee(snapshot, { rentals }));
  const nodes = joined.pool.snapshot.nodes.map((node): Node => {
    return node.state === 'booting' ? { ...node, state: 'ready', units: joined.pool.daemons().on(node).units } : node;
  });
  let later = { ...snapshot, nodes };
  const left = victims.toSorted(byId).map(({ id }) => id);
  while (left.length > 0) {
    const batch = nextBatch(assess(later), left);
    if (!batch.transfers) return false;
    later = foresee(later, batch);
    left.splice(0, batch.remove.length);
  }
  return true;
}
