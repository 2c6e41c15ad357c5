import { type Node, type Snapshot, stateOf } from '../../../model/snapshot.js';
import type { Step } from '../departures.js';
import { few, nameOf, reason } from '../wording.js';

/**
 * Nodes that their cloud is about to end are closed at once. In the snapshot that this gives they are draining already, so
 * the same plan rents what their units need. Their moves are found once there is room.
 */
export function planInterruptions(snapshot: Snapshot): { snapshot: Snapshot; step?: Step } {
  const isDoomed = (node: Node): boolean =>
    node.replace?.urgent === true && node.leaving === undefined && ['ready', 'cordoned'].includes(stateOf(node));
  const doomed = snapshot.paused === undefined ? snapshot.nodes.filter(isDoomed) : [];
  if (doomed.length === 0) return { snapshot };
  const nodes = snapshot.nodes.map((node): Node =>
    isDoomed(node) ? { ...node, state: 'draining', leaving: 'interruption' } : node,
  );
  const subject = `Node ${few(doomed, nameOf)} ${doomed[0]?.replace?.because}`;
  const reasons = [
    reason('interruption', `${subject}: closing it now, and draining it as soon as its units have room`),
  ];
  return {
    snapshot: { ...snapshot, nodes },
    step: { remove: doomed.map(({ id }) => id), leaving: 'interruption', reasons },
  };
}
