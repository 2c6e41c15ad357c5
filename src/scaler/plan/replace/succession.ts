// Nodes that are replaced new first, whatever room the pool has: outdated ones, and those under a notice or an order.
import { countOrShareOf, sum } from '../../../model/numbers.js';
import { type Node, type Reason, stateOf } from '../../../model/snapshot.js';
import { groupBy } from '../../../util/collections.js';
import { command, plural } from '../../../util/format.js';
import type { Assessment } from '../assess.js';
import type { Step } from '../departures.js';
import { Bin, isReserve } from '../fit/bin.js';
import { withinLimits } from '../grow/budget.js';
import { OfferChooser, type Rental, tariffOf } from '../grow/choose-offer.js';
import { withinMarkets } from '../grow/markets.js';
import { isOf, type Offer } from '../grow/offers.js';
import type { Pool } from '../pool.js';
import { planDrain } from '../shrink/evacuation.js';
import { mostAtOnce } from '../shrink/shrink.js';
import { keptReasons, whyIrremovable, whyMustStay } from '../shrink/victims.js';
import { few, heldReason, nameOf, reason } from '../wording.js';
import { planEmptying } from './emptying.js';

/** The code of a reason that tells of a step, or of a wait that ends by itself. */
const REPLACING = 'replacing';
const MOST_SUCCESSORS = 20;

function isRolling({ rule, snapshot: { rollout } }: Pool): boolean {
  return rollout?.stopped === undefined && (rollout !== undefined || rule.replaceOutdated === true);
}

/** What an operator has closed is replaced only on an order for that node. */
function isDue(pool: Pool, node: Node): boolean {
  if (node.replace) return ['ready', 'cordoned'].includes(stateOf(node)) && node.leaving === undefined;
  return node.outdated === true && stateOf(node) === 'ready' && isRolling(pool);
}

export function* outdatedReasons(pool: Pool): Generator<Reason> {
  const { rollout, pool: name } = pool.snapshot;
  const outdated = pool.nodes.filter((node) => node.outdated);
  if (outdated.length === 0) return;
  const state = `The template of ${plural(outdated.length, 'node')} (${few(outdated, nameOf)}) has changed`;
  const roll = command('roll', name);
  if (rollout?.stopped !== undefined)
    yield reason('rollout-stopped', `${state}, and the rollout has stopped, since ${rollout.stopped}`, {
      fix: `mend the template if it is at fault, then run ${roll} to go on`,
    });
  else if (!isRolling(pool)) yield reason('outdated', state, { fix: `${roll} replaces what is outdated` });
  else if (outdated.some(({ state }) => state === 'cordoned' || state === 'unready'))
    yield reason('outdated', `${state}. A rollout passes over nodes that are closed or unready`);
}

export function planSuccession(assessment: Assessment): Step | undefined {
  const { pool } = assessment;
  const due = pool.nodes.filter((node) => isDue(pool, node)).sort((a, b) => Number(!a.replace) - Number(!b.replace));
  if (due.length === 0) return undefined;
  const successors = successorsIn(pool);
  const bins = new Map(pool.bins.map((bin) => [bin.id, bin]));
  const kept = due.flatMap((node) => {
    const bin = node.replace ? undefined : bins.get(node.id);
    return (bin ? whyMustStay(pool, bin) : whyIrremovable(pool, node)) ?? [];
  });
  const keptNodes = new Set(kept.map(({ node }) => node));
  const free = due.filter((node) => !keptNodes.has(node));
  const begun = free.filter(({ id }) => successors.has(id));
  const joined = begun.filter(({ id }) => successors.get(id)?.every((node) => stateOf(node) === 'ready'));
  const waiting = free.filter(({ id }) => !successors.has(id));
  // One that has got a pinned unit since may stay for months, and must not hold up the others.
  const pinned = kept.flatMap(({ cause, node }) => (cause === 'pinned' || cause === 'local-data' ? node : []));
  const underWay = pool.nodes.filter((node) => node.outdated && successors.has(node.id) && !pinned.includes(node));
  const step =
    (joined.length > 0 ? finishing(assessment, joined) : undefined) ??
    beginning(assessment, waiting, underWay.length) ??
    awaiting(pool, begun);
  const notes = keptReasons(kept).map(({ message }) =>
    reason('not-replaced', `Due for replacement, but left alone. ${message}`),
  );
  // A successor must not be taken for a surplus.
  const isUnderWay = begun.some(({ id }) => successors.get(id)?.some(({ state }) => state !== 'unready'));
  return { ...step, isUnderWay: isUnderWay && !step.isBlocked, reasons: [...step.reasons, ...notes] };
}

/** By the node that they were rented for. One whose template has been changed again is not waited for. */
function successorsIn({ nodes }: Pool): Map<string | undefined, Node[]> {
  return groupBy(nodes, (node) => (node.outdated && stateOf(node) !== 'ready' ? undefined : node.succeeds));
}

interface Stage extends Step {
  /** Nothing comes of waiting, so the pool may give back what it has rented. */
  isBlocked?: boolean;
}

function subjectOf({ nodes }: Pool, some: readonly Node[]): string {
  const { replace } = some[0] ?? {};
  if (replace) return `Node ${few(some, nameOf)} ${replace.because}`;
  const left = nodes.filter((node) => node.outdated).length;
  return `Rolling out, with ${plural(left, 'outdated node')} left, for ${few(some, nameOf)}`;
}

function blocked(pool: Pool, some: readonly Node[], obstacle: string): Stage {
  return { isBlocked: true, reasons: [reason('replacement-waits', `${subjectOf(pool, some)}, but ${obstacle}`)] };
}

/** Its successor can't take its place, and another would fare no better. */
function failed(pool: Pool, node: Node, obstacle: string): Stage {
  const because = `${nameOf(node)} was not replaced: ${obstacle.replace(/\.$/, '')}`;
  return {
    isBlocked: true,
    unreplaceable: { node: node.id, because },
    reasons: [reason('replacement-failed', `${subjectOf(pool, [node])}, but ${obstacle}`)],
  };
}

/** Removes the nodes whose successors have joined. */
function finishing(assessment: Assessment, joined: Node[]): Stage | undefined {
  const { pool } = assessment;
  const [first] = joined as [Node];
  const alike = joined.filter(({ replace }) => replace?.cause === first.replace?.cause).slice(0, mostAtOnce(pool));
  if (alike.length === 0) return undefined;
  const held = heldReason(pool.snapshot, 'remove', `of ${few(alike, nameOf)}, whose replacement has joined`);
  if (held) return { reasons: [held] };
  let obstacle = '';
  for (const victims of alike.length > 1 ? [alike, [first]] : [alike]) {
    const remove = victims.map(({ id }) => id);
    const proof = planDrain(pool.snapshot, remove);
    if ('blocked' in proof) {
      obstacle = proof.blocked;
      continue;
    }
    const action = `the new has joined, so the old goes, with ${plural(proof.transfers.length, 'unit')} to move`;
    const reasons = [reason(REPLACING, `${subjectOf(pool, victims)}: ${action}`)];
    return { remove, leaving: first.replace?.cause ?? 'outdated', transfers: proof.transfers, reasons };
  }
  if (pool.nodes.some(({ state }) => state === 'booting' || state === 'draining')) return undefined;
  const { rentals = [] } = planEmptying(assessment, [first.id]);
  if (rentals.length === 0) return failed(pool, first, `it can't be emptied. ${obstacle}`);
  return renting(pool, new Map([[first, rentals]]));
}

/** Rents successors: for each order at once, and in a rollout for one trial and then for `maxRemoveAtOnce` at a time. */
function beginning(assessment: Assessment, waiting: Node[], underWay: number): Stage | undefined {
  const { pool, layout } = assessment;
  const batch = Math.max(1, countOrShareOf(pool.rule.maxRemoveAtOnce, pool.nodes.length - underWay));
  const ordered = waiting.filter(({ replace }) => replace);
  const chosen = ordered.length > 0 ? ordered : waiting.slice(0, Math.max(0, batch - underWay));
  if (chosen.length === 0) return undefined;
  // They would take the new node's room, and the old one could not go.
  if (layout.rentals.some(({ bin }) => !bin.guests.every(isReserve)))
    return blocked(pool, chosen, 'units wait for a node that a limit keeps out');

  const successors = new Map<Node, Rental[]>();
  for (const node of chosen) {
    const rentals = successorsOf(assessment, node, [...successors.values()].flat());
    const isTrial = !node.replace && rentals.some(({ offer }) => !isProven(pool, offer));
    if (isTrial && successors.size + underWay > 0) break;
    if (rentals.length > 0) successors.set(node, rentals);
    if (isTrial) break;
  }
  if (successors.size > 0) return renting(pool, successors);
  return underWay > 0 ? undefined : blocked(pool, chosen, 'no node that its units fit on can be rented');
}

/** Whether a node of the template as it now is has taken work, or has taken another's place. */
function isProven(pool: Pool, { template }: Offer): boolean {
  return pool.bins.some(({ isReady, load, site: { node } }) => {
    if (!isReady || node.outdated || node.template !== template) return false;
    return node.succeeds === undefined ? load > 0 : !pool.nodes.some(({ id }) => id === node.succeeds);
  });
}

/** One like it or else no smaller, of its own template if that can be. Otherwise as many as make up for it. */
function successorsOf(assessment: Assessment, node: Node, rented: readonly Rental[]): Rental[] {
  const { pool } = assessment;
  const { goesBy } = pool.scaler;
  const chooser = (among?: (offer: Offer) => boolean): OfferChooser =>
    new OfferChooser(pool, rented, tariffOf(pool), { among });
  const isOwn = ({ template }: Offer): boolean => template === node.template;
  const makesUp = (offers: Offer[]): boolean =>
    goesBy.every(
      (dimension) => sum(offers, ({ capacity }) => capacity[dimension] ?? Infinity) >= (node[dimension] ?? 0),
    );
  const isLike = (offer: Offer): boolean =>
    isOf({ ...node, metadata: { ...node.metadata, ...pickImage(offer) } }, offer);
  const [items, before] = [pool.itemsOn(node, 'draining'), Bin.of(node, pool.contentsOf(node), pool.scaler)];
  const preferences = [
    (offer: Offer): boolean => isOwn(offer) && isLike(offer),
    (offer: Offer): boolean => isOwn(offer) && makesUp([offer]),
    (offer: Offer): boolean => makesUp([offer]),
  ];
  for (const among of preferences) {
    const rental = chooser(among).holding(items, before);
    if (rental) return withinMarkets(pool, [rental], [node.id]);
  }
  const { transfers, rentals = transfers && [] } = planEmptying(assessment, [node.id]);
  if (!rentals) return [];
  while (rentals.length < MOST_SUCCESSORS && (rentals.length === 0 || !makesUp(rentals.map(({ offer }) => offer)))) {
    const more = chooser(isOwn).cheapest() ?? chooser().cheapest();
    if (!more) break;
    rentals.push(more);
  }
  return withinMarkets(pool, rentals, [node.id]);
}

function pickImage({ metadata: { image } }: Offer): { image?: string } {
  return image === undefined ? {} : { image };
}

/** For as many of the nodes as the limits let have all their successors. */
function renting(pool: Pool, successors: Map<Node, Rental[]>): Stage {
  const rentals: Rental[] = [];
  const served: Node[] = [];
  for (const [node, own] of successors) {
    const wanted = own.map((rental) => ({ ...rental, succeeds: node.id }));
    const allowed = withinLimits(pool, [...rentals, ...wanted]);
    if (allowed.rentals.length < rentals.length + wanted.length) {
      if (served.length > 0) break;
      const stage = blocked(pool, [node], 'a limit forbids a new node');
      return { ...stage, reasons: [...stage.reasons, ...allowed.reasons] };
    }
    rentals.push(...wanted);
    served.push(node);
  }
  const held = heldReason(pool.snapshot, 'add', `to replace ${few(served, nameOf)}`);
  if (held) return { reasons: [held] };
  return {
    rentals,
    reasons: [reason(REPLACING, `${subjectOf(pool, served)}: renting ${plural(rentals.length, 'node')} first`)],
  };
}

function awaiting(pool: Pool, begun: Node[]): Stage {
  const ids = new Set(begun.map(({ id }) => id));
  const unfit = pool.nodes.find(
    ({ succeeds = '', state }) => ids.has(succeeds) && (state === 'unready' || state === 'cordoned'),
  );
  const old = begun.find(({ id }) => id === unfit?.succeeds);
  if (unfit && old) return failed(pool, old, `its replacement ${nameOf(unfit)} is ${unfit.state}`);
  const passing = pool.nodes.filter(({ state }) => state === 'booting' || state === 'draining');
  if (begun.length === 0 || passing.length === 0) return { reasons: [] };
  return {
    reasons: [
      reason(
        REPLACING,
        `${subjectOf(pool, begun)}: waiting for ${few(passing, (node) => `${nameOf(node)} (${node.state})`)}`,
      ),
    ],
  };
}
