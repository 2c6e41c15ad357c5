import type { Remembered, Sighting } from '../model/evidence.js';
import type { Machine } from '../model/machine.js';
import type { ObservedNode } from '../model/observation.js';
import type { Node } from '../model/snapshot.js';
import { defined } from '../util/collections.js';

const REFRESH_MS = 300_000;

/** Ready or closed on purpose: either way it has made it into the cluster, and is alive. */
export function hasJoined(node: ObservedNode | undefined): node is ObservedNode {
  return node !== undefined && ['ready', 'cordoned', 'draining'].includes(node.state);
}

export function isClosed(node: Pick<ObservedNode, 'state' | 'closed'> | undefined): boolean {
  return node?.state === 'cordoned' || node?.state === 'draining' || node?.closed === true;
}

/** Nothing tells how it is: its provisioner leaves it out, or can't reach it. */
export function isUnseen(node: ObservedNode | undefined): boolean {
  return node === undefined || node.unseen === true;
}

export function holdsWork(node: Pick<Node, 'units'> | undefined): boolean {
  return node?.units?.some((unit) => !unit.daemon) ?? false;
}

/**
 * What is known of the machine's node after this read. Only a living node that was read in full can show that its jobs
 * and data are gone: a scheduler drops those of a dead one from its books.
 */
export function sight(machine: Machine, node: ObservedNode | undefined, now: number): Remembered {
  const { lastSeen: before, localData, keptBecause } = machine;
  if (!node || (node.unseen && !node.units)) return { lastSeen: before, localData, keptBecause };
  const work = node.units?.filter((unit) => !unit.daemon);
  // A node that is out of reach can't be seen to have emptied.
  const count = node.unseen && !work?.length ? (before?.units ?? 0) : work?.length;
  const isAlive = hasJoined(node);
  const isWhole = isAlive && work !== undefined;
  const pin = work?.find((unit) => unit.pinned);
  const seen: Sighting = defined({
    at: new Date(now),
    units: isAlive ? count : (count ?? before?.units),
    pinned: pin ? (pin.name ?? pin.id) : isWhole ? undefined : before?.pinned,
    closed: isClosedByOperator(machine, node) || undefined,
  });
  const hasData = Boolean(node.localData) || (work?.some((unit) => unit.localData) ?? false);
  return {
    lastSeen: seen,
    localData: hasData || (!isWhole && localData) || undefined,
    keptBecause: work && node.state === 'ready' ? node.keep : keptBecause,
  };
}

function isClosedByOperator(
  { state, watchedUntil, leaving, lastSeen, cordoned }: Machine,
  node: ObservedNode,
): boolean {
  if (cordoned?.alone) return true;
  if (!isClosed(node)) return !hasJoined(node) && lastSeen?.closed === true;
  const mayBeOwn = watchedUntil !== undefined || leaving !== undefined || state === 'destroying';
  return !mayBeOwn || lastSeen?.closed === true;
}

/** Whether a sighting is worth a write. One that differs only in its time and its count seldom is. */
export function isNews(seen: Sighting | undefined, stored: Sighting | undefined): boolean {
  if (!seen || !stored) return seen !== stored;
  const gist = ({ units, pinned, closed }: Sighting): string => [units && 'some', pinned && 'pinned', closed].join();
  return gist(seen) !== gist(stored) || Math.abs(+seen.at - +stored.at) > REFRESH_MS;
}
