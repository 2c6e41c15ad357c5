import { mayBeNode } from '../../model/machine.js';
import type { Reason } from '../../model/plan.js';
import type { Labels, Snapshot } from '../../model/snapshot.js';
import type { Provisioner } from '../../provision/provisioner.js';
import { describeBackoff, isWaiting } from '../backoff.js';
import { movesUnderWay } from './in-flight.js';
import type { PoolRecord } from './stored.js';

export interface Restraints {
  holds: NonNullable<Snapshot['holds']>;
  unavailable: Labels[];
  notices: Reason[];
}

/** What the planner may not do at present, for causes that lie outside the pool's nodes. */
export function restraintsOn(
  record: PoolRecord,
  provisioner: Provisioner,
  { unlisted, hasStrangers }: { unlisted: string[]; hasStrangers: boolean },
  now: number,
): Restraints {
  const restraints: Restraints = { holds: {}, unavailable: [], notices: [] };
  const { holds } = restraints;
  for (const backoff of Object.values(record.state.backoffs ?? {})) {
    if (backoff.action === 'resume' || !isWaiting(backoff, now)) continue;
    const waiting = describeBackoff(backoff, now);
    if (backoff.scope) {
      restraints.unavailable.push(backoff.scope);
      const message = `Not renting ${Object.values(backoff.scope).join(' ')}: ${waiting}`;
      restraints.notices.push({ code: 'backing-off', message });
    } else holds[backoff.action] = `Still ${waiting}`;
  }
  const moving = movesUnderWay(record);
  if (moving) holds.rebalance = 'Units are still being moved.';
  if (moving === 'rebalance') holds.remove = 'A rebalance is still moving units.';
  // Its node, if it has one, would be taken for a fixed node that can be counted on.
  const leaving = hasStrangers && record.machines.find((machine) => !mayBeNode(machine) && machine.node === undefined);
  if (leaving) holds.remove = holds.rebalance = `${leaving.name} is on its way out, and may be one of the nodes.`;
  if (!provisioner.move) holds.rebalance = 'This provisioner moves units only in a drain.';
  if (unlisted.length > 0) holds.remove = `The machines of ${unlisted.join(', ')} could not be listed.`;
  return restraints;
}
