import { posix } from 'node:path';
import type { Capacity, Unit } from '../../model/snapshot.js';
import { defined, remember } from '../../util/collections.js';
import { totals } from '../scheduler/view.js';
import { healthyIn, typeOf } from './devices.js';
import { lastCopies } from './last-copies.js';
import { Fleet } from './labels.js';
import { Placement } from './placement.js';
import {
  appOf,
  type Group,
  groupKey,
  groupsOf,
  hasEnded,
  isDaemon,
  isLive,
  latestJob,
  type NomadNode,
  type NomadState,
  type Placed,
  type Queue,
  shownName,
  type Spec,
  type Task,
  waitingIn,
} from './state.js';

/** Turns one reading's allocations into units. */
export class Units {
  /** Those of all groups that run or wait, or that a change of count would start. */
  readonly placements = new Map<Group, Placement>();
  private readonly queued: Map<string, number>;

  private readonly fleet: Fleet;
  /** Why a drain would leave the service of each with no healthy copy. */
  private readonly lastCopies: Map<Placed, string>;
  private readonly systemGroups: Spec[];

  constructor(
    private readonly state: NomadState,
    isRented: (node: NomadNode) => boolean,
  ) {
    this.fleet = new Fleet(state.nodes);
    this.lastCopies = lastCopies(state, isRented);
    this.queued = new Map(state.queues.map((queue) => [groupKey(queue), queue.count]));
    const working = state.allocations.filter((allocation) => !hasEnded(allocation));
    const wanted = groupsOf(state).filter(({ job }) => !job.Stop);
    const services = wanted.filter(({ job }) => job.Type === 'service');
    this.systemGroups = wanted.filter((spec) => isDaemon(spec) && spec.group.Count > 0);
    for (const spec of [...working, ...state.queues, ...services, ...this.systemGroups]) this.placementOf(spec);
  }

  /** What a new node runs if it admits them. */
  daemons(mhzPerCore: number): Unit[] {
    return this.systemGroups.map((spec) => ({ id: groupKey(spec), ...this.demandOf(spec, mhzPerCore), daemon: true }));
  }

  waiting(queue: Queue, mhzPerCore: number): Unit[] {
    const demand = defined({ ...this.demandOf(queue, mhzPerCore), waitsBecause: queue.because });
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
    const firmPin = data ?? this.whyUnmovable(allocation) ?? this.placementOf(allocation).unmodelled;
    const pinnedBecause = firmPin ?? this.lastCopies.get(allocation);
    return [
      defined<Unit>({
        ...unit,
        ...(this.makesWay(allocation) && { memberOf: undefined, apart: undefined }),
        pinned: pinnedBecause ? true : undefined,
        pinnedBecause,
        unpinnedBy: pinnedBecause && !firmPin ? 'allowDowntime' : undefined,
        localData: data ? true : undefined,
      }),
    ];
  }

  /** What one allocation of a group needs of any node. */
  demandOf(spec: Spec, mhzPerCore: number): Omit<Unit, 'id'> {
    return { app: appOf(spec), ...sizeOf(spec.group, mhzPerCore), ...this.placementOf(spec).fit };
  }

  private placementOf(spec: Spec): Placement {
    return remember(this.placements, spec.group, () => new Placement(spec, this.fleet));
  }

  /** Nomad does not count it in a `distinct_property`: it is stopping, or an update that waits will stop it. */
  private makesWay(allocation: Placed): boolean {
    return !isLive(allocation) || (this.isOutdated(allocation) && this.queued.has(groupKey(allocation)));
  }

  private isOutdated(allocation: Placed): boolean {
    return latestJob(this.state, allocation)?.JobModifyIndex !== allocation.job.JobModifyIndex;
  }

  private whyUnmovable(allocation: Placed): string | undefined {
    const { job, group } = allocation;
    if (job.Type !== 'service') return `is a ${job.Type} job`;
    if (!isLive(allocation)) return 'is stopping';
    if (this.isOutdated(allocation)) return 'would be replaced by another version of its job';
    // A drain takes no more from a group than leaves it `max_parallel` short of its count.
    const { MaxParallel = 1 } = group.Migrate ?? {};
    if (MaxParallel === 0) return 'has a migrate block with max_parallel = 0';
    const isShort = (this.queued.get(groupKey(allocation)) ?? 0) >= MaxParallel;
    return isShort ? 'is of a group with queued allocations, which Nomad would not drain' : undefined;
  }
}

const MIB = 2 ** 20;
/** For a pool with no node to go by. Few rented cores are slower. */
const USUAL_MHZ_PER_CORE = 2000;

/**
 * Nomad counts CPU in MHz, and a catalogue in cores. A pool's units and nodes are converted at one rate, so what fits on
 * a node is the same in both. It is that of the slowest core, so that a new machine has at least what it is counted for.
 */
export function slowestCore(nodes: NomadNode[]): number {
  const rates = nodes.map(({ NodeResources: { Cpu } }) => Cpu.CpuShares / Cpu.TotalCpuCores);
  const slowest = rates.reduce((least, rate) => (rate > 0 && rate < least ? rate : least), Infinity);
  return Number.isFinite(slowest) ? slowest : USUAL_MHZ_PER_CORE;
}

export function capacityOf(node: NomadNode, mhzPerCore: number): Capacity {
  const { NodeResources: all, ReservedResources: reserved } = node;
  return defined({
    memory: (all.Memory.MemoryMB - (reserved?.Memory.MemoryMB ?? 0)) * MIB,
    cpu: (all.Cpu.CpuShares - (reserved?.Cpu.CpuShares ?? 0)) / mhzPerCore,
    resources: totals(all.Devices.map((devices) => [devices.Type, healthyIn(devices)])),
    maxUnits: node.NodeMaxAllocs || undefined,
  });
}

function sizeOf({ Tasks }: Group, mhzPerCore: number): Pick<Unit, 'memory' | 'cpu' | 'resources'> {
  const devices = Tasks.flatMap((task) => task.Resources.Devices);
  return defined({
    memory: peak(Tasks, ({ MemoryMB, SecretsMB }) => MemoryMB + SecretsMB) * MIB,
    cpu: peak(Tasks, ({ CPU, Cores }) => Cores * mhzPerCore || CPU) / mhzPerCore,
    resources: totals(devices.map((request) => [typeOf(request), request.Count])),
  });
}

/** Whether the node keeps a port for itself. Its list is such as `22,8500-8600`. */
export function reservesPort({ ReservedResources }: NomadNode, port: number): boolean {
  return (ReservedResources?.Networks.ReservedHostPorts ?? '').split(',').some((range) => {
    const [from = NaN, to = from] = range.split('-').map((end) => parseInt(end, 10));
    return from <= port && port <= to;
  });
}

/** Tasks that end before the main ones start, or start after they end, use the same room. */
function peak(tasks: Task[], amountOf: (resources: Task['Resources']) => number): number {
  const phases = { throughout: 0, before: 0, main: 0, after: 0 };
  for (const { Lifecycle, Resources } of tasks) {
    const early = Lifecycle?.Sidecar ? 'throughout' : 'before';
    const phase = Lifecycle?.Hook === 'prestart' ? early : Lifecycle?.Hook === 'poststop' ? 'after' : 'main';
    phases[phase] += amountOf(Resources);
  }
  return phases.throughout + Math.max(phases.before, phases.main, phases.after);
}

const DISPOSABLE = 'poolscale.disposable';
const ALLOCATION_FOLDER = /^\$\{NOMAD_(ALLOC|TASK|SECRETS)_DIR\}/;

/** What an allocation of this group would lose with its node, as a phrase. */
export function localDataOf(spec: Spec): string | undefined {
  const { Sticky, Migrate } = spec.group.EphemeralDisk ?? {};
  const sticky = (Sticky || Migrate) && !isExempt(spec);
  return lastingDataOf(spec) ?? (sticky ? 'has a sticky ephemeral disk' : undefined);
}

/** The part of `localDataOf` that lies outside the allocation's own folder, and so outlasts it. */
export function lastingDataOf(spec: Spec): string | undefined {
  const [volume] = hostVolumesOf(spec);
  if (volume !== undefined) return `has the host volume ${volume}`;
  if (isExempt(spec)) return undefined;
  return spec.group.Tasks.filter((task) => task.Meta[DISPOSABLE] !== 'true').flatMap(mountedDataOf)[0];
}

export function hostVolumesOf(spec: Spec): string[] {
  const volumes = isExempt(spec) ? [] : Object.values(spec.group.Volumes);
  return volumes.filter(({ Type }) => Type === 'host').map(({ Source }) => Source);
}

/** As in Nomad, a task's meta goes over its group's, and that over the job's. */
function isExempt(spec: Spec): boolean {
  const inherited = spec.group.Meta[DISPOSABLE] ?? spec.job.Meta[DISPOSABLE];
  return isDaemon(spec) || spec.group.Tasks.every(({ Meta }) => (Meta[DISPOSABLE] ?? inherited) === 'true');
}

/** Container drivers have `volumes` and `mount` in their config, which Nomad passes on unchecked. */
function mountedDataOf({ Config }: Task): string[] {
  const found: string[] = [];
  for (const volume of [Config.volumes].flat().filter((entry) => typeof entry === 'string')) {
    const [source = '', ...rest] = volume.split(':');
    const isNamed = Boolean(Config.volume_driver) && !/[/\\]/.test(source);
    const isReadOnly = rest.at(-1)?.split(',').includes('ro');
    if (isNamed) found.push(`has the volume ${source}`);
    else if (isOnHost(volume) && !isReadOnly) found.push(`has the writable bind mount ${source}`);
  }
  for (const mount of [Config.mount, Config.mounts].flat().filter((entry) => entry && typeof entry === 'object')) {
    const { type = 'volume', source, readonly } = mount as Record<string, unknown>;
    const path = typeof source === 'string' ? source : '';
    if (type === 'tmpfs') continue;
    if (type !== 'bind') found.push(`has the volume ${path || 'of its container'}`);
    else if (isOnHost(path) && String(readonly) !== 'true') found.push(`has the writable bind mount ${path}`);
  }
  return found;
}

/** A relative path starts in the task's folder, which lies in the allocation's. A variable may stand for anything. */
function isOnHost(path: string): boolean {
  if (ALLOCATION_FOLDER.test(path)) return false;
  return /^([/\\$]|[a-z]:\\)/i.test(path) || posix.normalize(path).startsWith('../../');
}
