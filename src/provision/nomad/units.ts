import type { Unit } from '../../model/snapshot.js';
import { defined, remember } from '../../util/collections.js';
import { localDataOf } from './local-data.js';
import { Placement } from './placement.js';
import type { Group } from './replies.js';
import { sizeOf } from './sizes.js';
import {
  groupKey,
  hasEnded,
  isDaemon,
  isLive,
  latestJob,
  type NomadState,
  type Placed,
  type Queue,
  shownName,
  type Spec,
  waitingIn,
} from './state.js';

/** Turns one reading's allocations into units. */
export class Units {
  private readonly placements = new Map<Group, Placement>();
  private readonly queued: Map<string, number>;

  constructor(private readonly state: NomadState) {
    this.queued = new Map(state.queues.map((queue) => [groupKey(queue), queue.count]));
    const working = state.allocations.filter((allocation) => !hasEnded(allocation));
    for (const spec of [...working, ...state.queues]) this.placementOf(spec);
  }

  /** Those of all groups that run or wait. */
  allPlacements(): Placement[] {
    return [...this.placements.values()];
  }

  waiting(queue: Queue, mhzPerCore: number): Unit[] {
    const demand = this.demandOf(queue, mhzPerCore);
    return waitingIn(queue).map((identity) => ({ ...identity, ...demand }));
  }

  placed(allocation: Placed, mhzPerCore: number): Unit[] {
    if (hasEnded(allocation)) return [];
    const data = localDataOf(allocation);
    // One that is stopping and its replacement are one piece of work.
    if (!isLive(allocation) && allocation.NextAllocation && !data) return [];
    const name = shownName(allocation.job, allocation.Name);
    const unit = { id: allocation.ID, name, ...this.demandOf(allocation, mhzPerCore), rebalance: false };
    if (isDaemon(allocation)) return [{ ...unit, daemon: true }];
    const pinnedBecause = data ?? this.whyUnmovable(allocation) ?? this.placementOf(allocation).unmodelled;
    return [
      defined({ ...unit, pinned: pinnedBecause ? true : undefined, pinnedBecause, localData: data ? true : undefined }),
    ];
  }

  private demandOf(spec: Spec, mhzPerCore: number): Omit<Unit, 'id'> {
    const app = shownName(spec.job, `${spec.job.ID}.${spec.group.Name}`);
    return { app, ...sizeOf(spec.group, mhzPerCore), ...this.placementOf(spec).fit };
  }

  private placementOf(spec: Spec): Placement {
    return remember(this.placements, spec.group, () => new Placement(spec));
  }

  private whyUnmovable(allocation: Placed): string | undefined {
    const { job, group } = allocation;
    if (job.Type !== 'service') return `is a ${job.Type} job`;
    if (!isLive(allocation)) return 'is stopping';
    if (latestJob(this.state, allocation)?.JobModifyIndex !== job.JobModifyIndex) {
      return 'would be replaced by another version of its job';
    }
    // A drain takes no more from a group than leaves it `max_parallel` short of its count.
    const { MaxParallel = 1 } = group.Migrate ?? {};
    if (MaxParallel === 0) return 'has a migrate block with max_parallel = 0';
    const isShort = (this.queued.get(groupKey(allocation)) ?? 0) >= MaxParallel;
    return isShort ? 'is of a group with queued allocations, which Nomad would not drain' : undefined;
  }
}
