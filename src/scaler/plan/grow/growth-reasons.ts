import { compare, inWholes, sum } from '../../../model/numbers.js';
import type { Reason, Unit } from '../../../model/snapshot.js';
import { best } from '../../../util/collections.js';
import { command, formatSize, plural, truncate } from '../../../util/format.js';
import { type Assessment, ruledOutIn } from '../assess.js';
import { isReserve, type Item } from '../fit/bin.js';
import { isPinned } from '../fit/usage.js';
import { MOST_REFUSALS, whyNoneMoves } from '../needs.js';
import type { Pool } from '../pool.js';
import { isSized, unknownOf } from '../scalers/scaler.js';
import {
  dimensionsText,
  few,
  fewNodes,
  heldReason,
  labelsText,
  MOST_NAMES,
  nameOf,
  OPT_IN,
  reason,
  unitText,
} from '../wording.js';
import type { Allowed } from './budget.js';
import { type Rental, wouldHelp } from './choose-offer.js';

export const LOOSEN =
  'add a template in another zone, give the templates the labels that the rules go by, or loosen the rules';
const OTHER_OFFER = "it is tried again, and another type or zone in the rule's templates would help sooner";

const CAUSES = [
  ['pending', 'waiting'],
  ['draining', 'on draining nodes'],
  ['overflow', 'on nodes over their limit'],
] as const;

/** What a sentence tells of many items. */
interface Summary {
  counts: Record<Item['cause'], number>;
  /** How many are real units, and the first few of those. */
  units: number;
  first: Unit[];
  /** The spare's memory, if it is among them. */
  spare: number;
}

/** `needed` is what the pool needs and could rent, before any limit. */
export function explainGrowth(assessment: Assessment, needed: Rental[], allowed: Allowed): Reason[] {
  const isShort = assessment.wanted > 0 || assessment.layout.homeless.length > 0;
  const reasons = isShort
    ? [...shortages(assessment), ...obstacles(assessment, needed, allowed)]
    : [whyEnough(assessment)];
  return [...reasons, ...unmetNeeds(assessment), headroomReason(assessment)].filter((each) => each !== undefined);
}

function* shortages(assessment: Assessment): Generator<Reason> {
  const { pool, needs, layout, shortfall, shortOfMinimum } = assessment;
  if (shortfall) yield shortfall.reason;
  const rentedFor = summaryOf(layout.rentals.map(({ bin }) => bin.guests));
  if (layout.rentals.length > (shortfall?.nodes ?? 0) && rentedFor.units > 0) {
    const nodes = plural(layout.rentals.length, 'more node');
    yield reason('no-room', `No node has room for ${summaryText(rentedFor)}, so the pool needs ${nodes}`);
  }
  const headroom = rentedFor.counts.headroom;
  if (headroom > 0)
    yield reason('no-headroom', `No node has room for ${plural(headroom, 'unit')} of headroom, so new nodes keep it`);
  if (needs.spare && rentedFor.counts.spare > 0) {
    const size = formatSize(needs.spare.shape.memory);
    yield reason(
      'no-spare',
      `No node would have ${size} (spareMemory) free for one more unit, so a new node keeps that room`,
    );
  }
  if (shortOfMinimum > 0) {
    const have = `The pool has ${plural(pool.supply, 'node')} ready or booting`;
    yield reason('below-min-nodes', `${have}, ${shortOfMinimum} below minNodes ${pool.limits.minNodes}`);
  }
}

function* obstacles(assessment: Assessment, needed: Rental[], allowed: Allowed): Generator<Reason | undefined> {
  const { pool, layout, wanted } = assessment;
  const unsized = [...new Set(needed.map(({ offer }) => offer))].filter(
    (offer) => !isSized(offer.capacity, pool.scaler),
  );
  if (unsized.length > 0) {
    const fields = [...new Set(unsized.flatMap(({ capacity }) => unknownOf(capacity, pool.scaler)))];
    const unknown = `${dimensionsText(fields)} of ${few(unsized, (offer) => labelsText(offer.metadata))}`;
    const fix = `set ${fields.join(' and ')} in the template`;
    yield reason('size-unknown', `The ${unknown} is unknown, so nodes are rented one at a time`, { fix });
  }
  yield* allowed.reasons;
  if (allowed.rentals.length > 0) yield heldReason(pool.snapshot, 'add', plural(allowed.rentals.length, 'node'));
  if (layout.homeless.length > 0 || needed.length < wanted) yield* nothingToRent(assessment, wanted - needed.length);
}

/** The items that only an offer that can't be had at present would hold. */
export function soldOutIn({ pool, layout: { homeless, topology } }: Assessment): Item[] {
  const soldOut = pool.offers().filter((offer) => !offer.available);
  return homeless.filter(({ shape }) => soldOut.some((offer) => wouldHelp(pool, offer, shape, topology)));
}

function* nothingToRent(assessment: Assessment, missing: number): Generator<Reason> {
  const { pool, layout } = assessment;
  const soldOut = pool.offers().filter((offer) => !offer.available);
  const lack = (items: Item[]): string =>
    items.length > 0 ? `There is no room for ${itemsText(items)}` : `The pool needs ${plural(missing, 'more node')}`;
  const waiting = soldOutIn(assessment);
  if (waiting.length > 0 || (missing > 0 && soldOut.length > 0)) {
    const kinds = few(soldOut, (offer) => labelsText(offer.metadata));
    yield reason('unavailable', `${lack(waiting)}, but ${kinds} can't be rented at present`, {
      fix: pool.snapshot.templateLimits ? undefined : OTHER_OFFER,
    });
  }
  const ruledOut = new Set(ruledOutIn(assessment));
  if (ruledOut.size > 0) {
    const units = itemsText([...ruledOut]);
    yield reason('ruled-out', `No node, old or new, would let ${units} keep the rules between units`, { fix: LOOSEN });
  }
  const explained = new Set([...waiting, ...ruledOut]);
  const stuck = layout.homeless.filter((item) => !explained.has(item));
  if (stuck.length > 0 || (missing > 0 && soldOut.length === 0)) {
    yield nothingFits(pool, 'cannot-grow', lack(stuck));
  }
}

function whyEnough(assessment: Assessment): Reason {
  const { pool, needs, layout, housed } = assessment;
  const booting = layout.bins.filter((bin) => !bin.isReady);
  if (booting.length > 0) {
    const waiting = sum(booting, (bin) => bin.guests.filter((item) => !isReserve(item)).length);
    const unsized = booting.some((bin) => !isSized(bin.site.node, pool.scaler));
    const room = unsized
      ? 'of a size that is unknown until it joins'
      : `with room for ${plural(waiting, 'waiting unit')}`;
    return reason(
      'booting',
      `No growth: waiting for ${plural(booting.length, 'booting node')} (${few(booting, nameOf)}), ${room}`,
    );
  }
  const running = sum(pool.bins, (bin) => bin.load);
  const units = plural(running + housed.filter((item) => item.cause !== 'overflow' && !isReserve(item)).length, 'unit');
  const spare = needs.spare ? ` and ${formatSize(needs.spare.shape.memory)} to spare` : '';
  return reason('enough-room', `No growth: the load of ${units}${spare} fits on ${plural(pool.bins.length, 'node')}`);
}

function headroomReason({ pool: { headroom, rule } }: Assessment): Reason | undefined {
  if (!headroom?.asked) return undefined;
  const units = `${plural(headroom.asked, 'more unit')}${headroom.unit.memory ? ` of ${formatSize(headroom.unit.memory)}` : ''}`;
  return reason('headroom', `The load is counted with room for ${units} (headroom ${rule.headroom})`);
}

function* unmetNeeds({ pool, needs }: Assessment): Generator<Reason> {
  if (needs.impossible.length > 0) {
    yield nothingFits(pool, 'unplaceable', `No possible node could hold ${itemsText(needs.impossible)}`);
  }
  const disputed = pool.pending.filter((unit) => unit.disputed);
  if (disputed.length > 0) {
    const units = `${plural(disputed.length, 'pending unit')} (${few(disputed, nameOf)})`;
    const words = `It says: ${truncate(disputed[0]?.waitsBecause ?? 'nothing', 300)}`;
    const effect = 'so each such workload gets one trial machine at a time';
    yield reason(
      'scheduler-refuses',
      `The scheduler goes on refusing ${units} where poolscale sees room, ${effect}. ${words}`,
      { fix: 'give the nodes what it names, or lower what the unit requests' },
    );
  }
  const refused = needs.refused.filter((unit) => unit.disputed !== 'waiting');
  if (refused.length > 0) {
    const units = `${plural(refused.length, 'pending unit')} (${few(refused, nameOf)})`;
    const known = refused.find(({ refusedBecause }) => refusedBecause)?.refusedBecause;
    const [cause, fix] = known
      ? [
          `new machines did not help (${known}). Only a trial machine is rented now and then`,
          mendAndResume(pool.snapshot.pool),
        ]
      : [
          `${MOST_REFUSALS} new nodes had room and the waiting went on`,
          "look for a constraint that poolscale can't see",
        ];
    yield reason('refused', `No more nodes are rented for ${units}: ${cause}`, { fix });
  }
  if (needs.staying.length > 0) {
    const nodes = [...new Set(needs.staying.map(({ from = '' }) => from))];
    const apps = [...new Set(needs.staying.map(({ unit }) => unit.app ?? nameOf(unit)))];
    const [cause, fix] = whyStaying(pool, needs.staying);
    const over = `${plural(nodes.length, 'node')} (${fewNodes(pool, nodes)}) over ${pool.scaler.limit}`;
    const stay = `the units of ${few(apps, (app) => app)} would not move to a new node${cause && `: ${cause}`}`;
    yield reason('overflow-stays', `Nothing is rented for ${over}, since ${stay}`, { fix });
  }
  if (needs.spareTooLarge) {
    const size = formatSize(pool.rule.spareMemory ?? 0);
    const effect = 'so nothing is rented for it and nothing is removed';
    yield reason('spare-too-large', `spareMemory ${size} is more than any node could hold, ${effect}`, {
      fix: 'lower it',
    });
  }
}

export function mendAndResume(pool: string): string {
  return `find the cause in ${command('event', 'list', '--pool', pool)}; then change the template, or mend the cause and run ${command('resume', pool)}`;
}

function whyStaying(pool: Pool, staying: readonly Item[]): [cause: string, fix?: string] {
  const larger = 'move them by hand, or rent a larger type';
  if (staying.every(({ unit }) => isPinned(unit))) return ['they are pinned', larger];
  if (staying.every(({ unit, shape }) => isPinned(unit) || shape.ties))
    return ['units with rules between them move only in a drain', larger];
  const frozen = whyNoneMoves(pool);
  return frozen ? [frozen] : ['', pool.rule.targetUsage ? OPT_IN : `${OPT_IN}, or reserve their memory`];
}

/** `u1 (2 GiB), u2, u3 and 1 more (3 waiting, 1 on draining nodes)` */
function itemsText(items: readonly Item[]): string {
  return summaryText(summaryOf([items]));
}

function summaryText({ counts, units, first, spare }: Summary): string {
  if (units === 0 && counts.headroom > 0) return `${plural(counts.headroom, 'unit')} of headroom`;
  if (units === 0) return `spareMemory ${formatSize(spare)}`;
  const causes = CAUSES.filter(([cause]) => counts[cause] > 0).map(([cause, text]) => `${counts[cause]} ${text}`);
  return `${few(first, unitText, units)}${counts.pending < units ? ` (${causes.join(', ')})` : ''}`;
}

function summaryOf(lists: readonly (readonly Item[])[]): Summary {
  const counts = { pending: 0, draining: 0, overflow: 0, spare: 0, headroom: 0, move: 0 };
  const summary: Summary = { counts, units: 0, first: [], spare: 0 };
  for (const items of lists) {
    for (const item of items) {
      counts[item.cause]++;
      if (item.cause === 'spare') summary.spare = item.shape.memory;
      if (!isReserve(item) && summary.units++ < MOST_NAMES) summary.first.push(item.unit);
    }
  }
  return summary;
}

/** `lack` says what has no room. */
export function nothingFits(pool: Pool, code: string, lack: string): Reason {
  const bins = pool.offers().map((offer) => pool.emptyBin(offer));
  const largest = best(bins, (a, b) => compare(b.memory, a.memory) || compare(b.cpu, a.cpu));
  if (!largest) {
    const cause = 'nothing can be rented: the rule has no templates and no node has metadata.iaas to copy';
    return reason(code, `${lack}, and ${cause}`, { fix: 'give the rule a template' });
  }
  const { metadata, labels, taints } = largest.site.node;
  const has = [
    largest.memory < Infinity && formatSize(Math.max(0, largest.memory)),
    largest.cpu < Infinity && `${inWholes(Math.max(0, largest.cpu))} CPU`,
    labelsText(labels) || 'no labels',
    taints?.length && plural(taints.length, 'taint'),
  ].filter(Boolean);
  const offer = few([largest], () => `(${labelsText(metadata)}) offers ${has.join(', ')}`);
  const fix = 'add a template that fits, or lower what the unit requests';
  return reason(code, `${lack}: the largest machine that can be rented ${offer}`, { fix });
}
