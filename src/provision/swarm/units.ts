import type { Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { totals } from '../scheduler/view.js';
import type { Whereabouts } from './placement.js';
import {
  hasFlag,
  isDaemon,
  type Mount,
  type Service,
  type SwarmResources,
  type Task,
  taskName,
  type TaskSpec,
} from './replies.js';

/** The figures that are above zero. */
export function sizeOf(resources: SwarmResources | null | undefined): Pick<Unit, 'memory' | 'cpu' | 'resources'> {
  const named = (resources?.GenericResources ?? []).flatMap(
    ({ NamedResourceSpec: one, DiscreteResourceSpec: several }) => {
      const kind = (one ?? several)?.Kind;
      return kind ? [[kind, one ? 1 : (several?.Value ?? 0)] as [string, number]] : [];
    },
  );
  return defined({
    memory: resources?.MemoryBytes || undefined,
    cpu: (resources?.NanoCPUs ?? 0) / 1e9 || undefined,
    resources: totals(named),
  });
}

/** A task that exists, or one that a service would make. */
type Blueprint = Pick<Task, 'Spec' | 'ServiceID'>;

export function demandOf(task: Task, service: Service | undefined, where: Whereabouts): Unit {
  return { id: task.ID, name: taskName(task, service), ...needsOf(task, service, where) };
}

/** What a task needs of any node. */
export function needsOf(task: Blueprint, service: Service | undefined, { fit }: Whereabouts): Omit<Unit, 'id'> {
  const { Limits, Reservations } = task.Spec.Resources ?? {};
  return defined({
    app: service?.Spec.Name,
    ...sizeOf(Limits),
    ...sizeOf(Reservations),
    ...fit,
    claims: claimsOf(task, service),
  });
}

/** A task that has a node. */
export function placedUnit(task: Task, service: Service | undefined, where: Whereabouts): Unit {
  const unit = demandOf(task, service, where);
  if (isDaemon(service)) return { ...unit, daemon: true };
  const unmodelled = where.unmodelled && `has the constraint ${where.unmodelled}, which is not modelled`;
  const pinnedBecause = pinOf(task, service) ?? unmodelled;
  const localData = localDataOf(task.Spec, service) !== undefined || undefined;
  if (pinnedBecause) return defined({ ...unit, pinned: true, pinnedBecause, localData });
  const gap = service && !hasFlag('stop-first', task.Spec, service) && whyNoOverlap(task.Spec, service);
  return gap ? { ...unit, pinned: true, pinnedBecause: gap, unpinnedBy: 'allowDowntime' } : unit;
}

/** Whether a drain starts the task's replacement while it still runs, should it be its service's last copy. */
export function mayOverlap(task: Task, service: Service): boolean {
  const { Spec } = task;
  return !(
    isDaemon(service) ||
    hasFlag('stop-first', Spec, service) ||
    pinOf(task, service) ||
    whyNoOverlap(Spec, service)
  );
}

/** A service of several replicas, or one that deploys so, is known to bear two copies on the same data. */
function whyNoOverlap({ ContainerSpec }: TaskSpec, { Spec }: Service): string | undefined {
  if (Spec.Mode.Replicated?.Replicas !== 1 || Spec.UpdateConfig?.Order === 'start-first') return undefined;
  const mayBeShared = (mount: Mount): boolean => (mount.Type ?? 'bind') === 'bind' || isNetworkShare(mount);
  const shared = ContainerSpec?.Mounts?.find((mount) => !mount.ReadOnly && mayBeShared(mount));
  return (
    shared &&
    `is its service's only copy and writes to ${shared.Source || shared.Target}, so a second can't start beside it`
  );
}

function claimsOf(task: Blueprint, service: Service | undefined): Unit['claims'] {
  const claims = (service?.Spec.EndpointSpec?.Ports ?? [])
    .filter(({ PublishMode, PublishedPort }) => PublishMode === 'host' && PublishedPort)
    .map(({ PublishedPort, Protocol = 'tcp' }): [string, number] => [`port:${PublishedPort}/${Protocol}`, 1]);
  const most = task.Spec.Placement?.MaxReplicas;
  if (most) claims.push([`replicas:${service?.Spec.Name ?? task.ServiceID}`, most]);
  return claims.length > 0 ? Object.fromEntries(claims) : undefined;
}

const NETWORK_FILE_SYSTEMS = ['nfs', 'nfs4', 'cifs', 'smb3'];
const NETWORKS_ON_EVERY_NODE = ['overlay', 'host', 'bridge', 'null'];

/** What a task of this spec would lose with its node, as a phrase. */
export function localDataOf(spec: TaskSpec, service: Service | undefined): string | undefined {
  if (isDaemon(service) || hasFlag('disposable', spec, service)) return undefined;
  for (const mount of spec.ContainerSpec?.Mounts ?? []) {
    const { Type = 'bind', Source, Target, ReadOnly } = mount;
    // Nothing tells whether a plugin's volume can be reached from another node.
    if (Type === 'volume' && !isNetworkShare(mount)) return `has the local volume ${Source || `at ${Target}`}`;
    if (Type === 'bind' && !ReadOnly) return `has the writable bind mount ${Source}`;
  }
  return undefined;
}

/** Why a task must stay where it is, its placement constraints aside, as a phrase. */
function pinOf(task: Task, service: Service | undefined): string | undefined {
  if (!service) return localDataOf(task.Spec, service) ?? 'belongs to a service that is just being made or removed';
  return localDataOf(task.Spec, service) ?? lossOf(task, service) ?? unmodelledNeedOf(task);
}

/** Why a drain could end the task for good. Swarm replaces a drained task under its restart policy, as if it had failed. */
function lossOf({ Spec, CreatedAt }: Task, service: Service): string | undefined {
  const { Condition, MaxAttempts, Window } = Spec.RestartPolicy ?? {};
  const { State, StartedAt = '' } = service.UpdateStatus ?? {};
  if (!service.Spec.Mode.Replicated) return 'is a job';
  if (Condition === 'none') return 'has the restart condition none, so Swarm would not replace it';
  if (MaxAttempts && !Window) return 'has a limit on restarts with no window, and a drain would use one up';
  if (State === 'paused' && Date.parse(CreatedAt) < Date.parse(StartedAt)) {
    return 'would be replaced from an update that has failed';
  }
  return undefined;
}

function unmodelledNeedOf({ Spec, NetworksAttachments }: Task): string | undefined {
  for (const mount of Spec.ContainerSpec?.Mounts ?? []) {
    if (mount.Type === 'cluster') return `has the cluster volume ${mount.Source}, whose reach is not modelled`;
    if (driverOf(mount) !== 'local') return `needs the volume plugin ${driverOf(mount)}, which is not modelled`;
  }
  const drivers = (NetworksAttachments ?? []).map(({ Network }) => Network.DriverState?.Name || 'overlay');
  const rare = drivers.find((driver) => !NETWORKS_ON_EVERY_NODE.includes(driver));
  return rare && `is on a ${rare} network, whose reach is not modelled`;
}

function driverOf({ VolumeOptions }: Mount): string {
  return VolumeOptions?.DriverConfig?.Name || 'local';
}

function isNetworkShare(mount: Mount): boolean {
  const type = mount.VolumeOptions?.DriverConfig?.Options?.type ?? '';
  return driverOf(mount) === 'local' && NETWORK_FILE_SYSTEMS.includes(type);
}
