import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import type { DrainProgress, WaitingUnit } from '../scheduler/drain.js';
import { isHealthy } from './last-copies.js';
import {
  groupKey,
  hasEnded,
  isDaemon,
  isLive,
  isRunning,
  latestJob,
  type NomadState,
  type Placed,
  shownName,
  waitingIn,
} from './state.js';

const NS_PER_MS = 1e6;
/** Time to notice, and to cancel a drain. */
const NOTICE_MS = 30_000;

export interface Progress extends DrainProgress {
  /** What has yet to happen, as phrases. */
  awaited: string[];
}

/** Gives the function that tells how far a drain has come. It is done once what ran on the node runs elsewhere. */
export function drainTracker(
  nodeId: string,
  before: NomadState,
  clock: Pick<Clock, 'now'>,
): (state: NomadState) => Progress {
  const isWork = (each: Placed): boolean => each.NodeID === nodeId && !isDaemon(each) && !hasEnded(each);
  const evicted = before.allocations.filter((each) => isWork(each) && each.job.Type === 'service');
  const owners = new Map(evicted.map((each) => [groupKey(each), each]));
  const earlier = groupBy(before.allocations, groupKey);
  const known = new Set(before.allocations.map(({ ID }) => ID));
  /** When each replacement was last seen to wait for the allocation before it to end. */
  const heldUntil = new Map<string | undefined, number>();

  /** At its `healthy_deadline` Nomad gives up on a replacement, and stops the next allocation all the same. */
  function isOverdue(copy: Placed): boolean {
    const { HealthyDeadline = 0, MinHealthyTime = 0 } = copy.group.Migrate ?? {};
    if (!isLive(copy) || isHealthy(copy) || HealthyDeadline === 0) return false;
    const noticeMs = Math.min(NOTICE_MS, (HealthyDeadline - MinHealthyTime) / NS_PER_MS / 2);
    const since = heldUntil.get(copy.ID) ?? copy.CreateTime / NS_PER_MS;
    return clock.now() - since >= HealthyDeadline / NS_PER_MS - noticeMs;
  }

  return (state) => {
    const waiting = state.queues
      .filter((queue) => owners.has(groupKey(queue)))
      .flatMap((queue) =>
        waitingIn(queue).map(({ name }): WaitingUnit => ({ owner: groupKey(queue), name, because: queue.because })),
      );
    const present = groupBy(state.allocations, groupKey);
    const leaving = state.allocations.filter(isWork);
    for (const { NextAllocation } of leaving) heldUntil.set(NextAllocation, clock.now());
    const awaited = leaving.map((each) => `${nameOf(each)} to leave`);
    const draining = new Set(state.nodes.filter((node) => node.DrainStrategy).map(({ ID }) => ID)).add(nodeId);
    for (const [owner, spec] of owners) {
      const copies = present.get(owner) ?? [];
      const healthy = copies.filter(isHealthy);
      const isAtStake = state !== before && healthy.length > 0 && healthy.every(({ NodeID }) => draining.has(NodeID));
      const late = isAtStake && copies.find((each) => !draining.has(each.NodeID) && isOverdue(each));
      if (late)
        waiting.push({ owner, name: nameOf(late), because: `it has not become healthy on node ${late.NodeID}` });

      const job = latestJob(state, spec);
      const count = job?.Stop ? 0 : (job?.TaskGroups.find(({ Name }) => Name === spec.group.Name)?.Count ?? 0);
      const ran = earlier.get(owner)?.filter(isRunning).length ?? 0;
      const elsewhere = copies.filter(({ NodeID }) => NodeID !== nodeId);
      if (elsewhere.filter(isRunning).length >= Math.min(count, ran)) continue;
      awaited.push(`the replacement of ${nameOf(spec)} to run`);
      // A node that lacks the image, say, takes the allocation and then fails it.
      const failed = elsewhere.find((each) => each.ClientStatus === 'failed' && !known.has(each.ID));
      if (failed) waiting.push({ owner, name: nameOf(failed), because: `it failed on node ${failed.NodeID}` });
    }
    return { done: awaited.length === 0, waiting, awaited };
  };
}

function nameOf({ job, Name }: Placed): string {
  return shownName(job, Name);
}
