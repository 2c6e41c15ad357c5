import { hasAll } from '../../../model/matching.js';
import { compare } from '../../../model/numbers.js';
import { type Node, type Reason, stateOf } from '../../../model/snapshot.js';
import { formatDuration, plural } from '../../../util/format.js';
import { assess, type Assessment } from '../assess.js';
import type { Step } from '../departures.js';
import { isAtLimit, withinLimits } from '../grow/budget.js';
import { emptyRental, type Rental } from '../grow/choose-offer.js';
import { successorTo } from '../grow/growth.js';
import type { Pool } from '../pool.js';
import { allowanceOf } from '../scalers/index.js';
import { secondsSince } from '../schedule.js';
import { type Kept, keptReasons, whyIrremovable, whyMustStay } from '../shrink/victims.js';
import { heldReason, nameOf, reason } from '../wording.js';
import { planEmptying } from './emptying.js';

/** Each try is a whole assessment. */
const MOST_TRIES = 5;
const FORBIDDEN = 'a limit forbids a new node';

/** A node that is to be replaced. */
interface Due {
  node: Node;
  cause: 'repair' | 'age';
  /** Since it went unready, or since it reached its age. A node that is younger than this can take its place. */
  seconds: number;
  why: string;
}

/** The next step in replacing a node that is dead or old. */
export function planReplacement(assessment: Assessment, isCapped: boolean): Step | undefined {
  const { pool } = assessment;
  const all = dueNodes(pool);
  if (all.length === 0) return undefined;
  const bins = new Map(pool.bins.map((bin) => [bin.id, bin]));
  const kept: Kept[] = [];
  const free = all.filter(({ node }) => {
    const bin = bins.get(node.id);
    const staying = bin ? whyMustStay(pool, bin) : whyIrremovable(pool, node);
    if (staying) kept.push(staying);
    return !staying;
  });
  const steps: Step[] = [];
  for (const due of free.slice(0, MOST_TRIES)) {
    const step = stepFor(assessment, due, isCapped);
    steps.push(step ?? waiting(due, 'its units fit on no other node, old or new'));
    if (step) break;
  }
  const notes = keptReasons(kept).map(({ message }) =>
    reason('not-replaced', `Due for replacement, but left alone. ${message}`),
  );
  const reasons = steps.toReversed().flatMap((step) => step.reasons);
  return { ...steps.at(-1), reasons: [...reasons, ...notes] };
}

/** The dead before the old, and the longest due first. */
function dueNodes({ nodes, rule: { repairAfter, maxNodeAge = 'off' }, snapshot: { now } }: Pool): Due[] {
  const due: Due[] = [];
  for (const node of nodes) {
    if (!node.metadata?.iaas) continue;
    if (node.state === 'unready' && repairAfter !== 'off') {
      const seconds = secondsSince(node.stateSince, now);
      const why = `has been unready for ${formatDuration(seconds)} (repairAfter ${formatDuration(repairAfter)})`;
      if (secondsSince(node.deadSince ?? node.stateSince, now) >= repairAfter)
        due.push({ node, cause: 'repair', seconds, why });
    } else if (stateOf(node) === 'ready' && maxNodeAge !== 'off') {
      const age = secondsSince(node.createdAt, now);
      if (age < maxNodeAge) continue;
      const why = `is ${formatDuration(age)} old (maxNodeAge ${formatDuration(maxNodeAge)})`;
      due.push({ node, cause: 'age', seconds: age - maxNodeAge, why });
    }
  }
  return due.sort((a, b) => compare(b.cause, a.cause) || b.seconds - a.seconds);
}

/** `undefined` where this node can't be replaced and another might be. */
function stepFor(assessment: Assessment, due: Due, isCapped: boolean): Step | undefined {
  const { pool } = assessment;
  const { node, cause } = due;
  const passing = pool.nodes.find(({ state }) => state === 'booting' || state === 'draining');
  if (passing)
    return { ...waiting(due, `${nameOf(passing)} is still ${passing.state}`), isUnderWay: passing.state === 'booting' };
  if (cause === 'repair' && (isCapped || pool.snapshot.groupsFull)) return removal(pool, due, `first, as ${FORBIDDEN}`);
  if (isCapped) return waiting(due, FORBIDDEN);
  if (assessment.wanted > 0) return waiting(due, 'the pool is short of nodes');

  const emptying = cause === 'age' ? planEmptying(assessment, [node.id]) : { transfers: [] };
  if (emptying.rentals) return renting(pool, due, emptying.rentals);
  if (!emptying.transfers) return undefined;
  const copy = copyOfLast(pool, node);
  if (copy) return renting(pool, due, [copy]);
  const moving = cause === 'age' ? `with ${plural(emptying.transfers.length, 'unit')} to move` : 'without a drain';
  if (hasSuccessor(pool, due) || wouldBeSurplus(assessment, due))
    return { ...removal(pool, due, moving), transfers: emptying.transfers };
  const successor = successorTo(pool, node);
  return successor ? renting(pool, due, [successor]) : waiting(due, 'no new node can be rented');
}

/** Without templates, the last node of its kind is all that tells how to rent another, so its like must join before it goes. */
function copyOfLast(pool: Pool, node: Node): Rental | undefined {
  const offer = pool.offers().find(({ peers, available }) => available && peers?.nodes.includes(node));
  // A new machine's metadata may hold more than was copied, such as the zone that its cloud chose.
  if (!offer || pool.bins.some(({ id, site }) => id !== node.id && hasAll(site.node.metadata, node.metadata)))
    return undefined;
  return emptyRental(pool, offer);
}

function hasSuccessor({ bins, snapshot: { now, interval = 0 } }: Pool, { node, cause, seconds }: Due): boolean {
  // A dead node's units may be seen to wait, and be rented for, a pass before it is reported.
  const since = cause === 'repair' ? seconds + interval : seconds;
  return bins.some(
    ({ id, site }) => id !== node.id && site.node.createdAt && secondsSince(site.node.createdAt, now) <= since,
  );
}

/** Whether a new node in its place would be given back. With no ready node, the fault may be the observer's. */
function wouldBeSurplus(assessment: Assessment, { node, cause }: Due): boolean {
  const { snapshot, bins } = assessment.pool;
  if (bins.length === 0) return false;
  const revived: Node = {
    ...node,
    memory: node.memory ?? bins[0]?.site.node.memory,
    state: 'ready',
    units: node.units ?? [],
  };
  const replaced =
    cause === 'age'
      ? assessment
      : assess({ ...snapshot, nodes: snapshot.nodes.map((each) => (each === node ? revived : each)) });
  return replaced.pool.supply > replaced.pool.limits.minNodes && allowanceOf(replaced).nodes > 0;
}

function renting(pool: Pool, due: Due, rentals: Rental[]): Step {
  const { rentals: allowed, reasons: limits } = withinLimits(pool, rentals);
  if (allowed.length < rentals.length) {
    if (due.cause === 'repair' && isAtLimit(limits)) return removal(pool, due, `first, as ${FORBIDDEN}`);
    return { reasons: [...waiting(due, FORBIDDEN).reasons, ...limits] };
  }
  const held = heldReason(pool.snapshot, 'add', `to replace ${nameOf(due.node)}`);
  if (held) return { reasons: [held] };
  return { rentals, reasons: [dueReason(due, `renting ${plural(rentals.length, 'node')} before it goes`)] };
}

function removal(pool: Pool, due: Due, how: string): Step {
  const held = heldReason(pool.snapshot, 'remove', `of ${nameOf(due.node)}, which ${due.why}`);
  if (held) return { reasons: [held] };
  return { remove: [due.node.id], leaving: due.cause, reasons: [dueReason(due, `removing it ${how}`)] };
}

function waiting({ node, why }: Due, obstacle: string): Step {
  return { reasons: [reason('replacement-waits', `Node ${nameOf(node)} ${why}, but ${obstacle}`)] };
}

function dueReason({ node, cause, why }: Due, action: string): Reason {
  return reason(cause, `Node ${nameOf(node)} ${why}: ${action}`);
}
