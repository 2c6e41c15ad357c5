import type { V1Pod, V1PodCondition, V1Volume } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import type { Labels, Unit } from '../../../model/snapshot.js';
import { defined, remember } from '../../../util/collections.js';
import { truncate } from '../../../util/format.js';
import { AUTOSCALER, idOf, isDisposable } from './objects.js';
import { type ApartGroup, placementOf } from './placement.js';
import { effectiveRequests, sizeOf } from './resources.js';

/** What the replicas of one workload have in common. They share one object. */
export interface Profile {
  namespace: string;
  labels: Labels;
  /** The uid of its controller. */
  owner?: string;
  /** As far as the pod alone tells. */
  unit: Omit<Unit, 'id'>;
  apart: ApartGroup[];
  disposable: boolean;
  /** The ids of the volume claims that outlive it. */
  volumeClaims: string[];
  /** Those, and the ids of the claims that go with it. */
  mountedClaims: string[];
}

export interface Pod {
  id: string;
  uid: string;
  /** The node that it is bound to, or on which the scheduler is making room for it. */
  node: string | undefined;
  phase: 'unscheduled' | 'unschedulable' | 'starting' | 'running' | 'ready' | 'terminating' | 'evicted';
  /** Why it is unschedulable. */
  because: string | undefined;
  /** From when a deleted pod counts as stopped, however long a finalizer keeps it. Absent while it may be running. */
  stopsAt: number | undefined;
  profile: Profile;
}

export function isLeaving({ phase }: Pod): boolean {
  return phase === 'terminating' || phase === 'evicted';
}

export function hasStopped({ stopsAt }: Pod, now: number): boolean {
  return stopsAt !== undefined && stopsAt <= now;
}

const profiles = new LRUCache<string, Profile>({ max: 2000 });

export function slimPod(raw: V1Pod): Pod {
  const profile = profileOf(raw);
  const phase = phaseOf(raw);
  return {
    id: idOf(raw),
    uid: raw.metadata?.uid ?? '',
    node: raw.spec?.nodeName || raw.status?.nominatedNodeName || undefined,
    phase,
    because: phase === 'unschedulable' ? truncate(conditionOf(raw, 'PodScheduled')?.message ?? '', 300) : undefined,
    stopsAt: stopsAtOf(raw),
    profile: remember<string, Profile>(profiles, JSON.stringify(profile), () => profile),
  };
}

function conditionOf({ status }: V1Pod, type: string): V1PodCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** Within the grace period, a report of ended containers may date from before a restart. */
function stopsAtOf({ metadata, status }: V1Pod): number | undefined {
  if (!metadata?.deletionTimestamp) return undefined;
  const { containerStatuses = [], initContainerStatuses = [], ephemeralContainerStatuses = [] } = status ?? {};
  const reports = [...containerStatuses, ...initContainerStatuses, ...ephemeralContainerStatuses];
  if (!reports.every(({ state }) => state?.terminated ?? state?.waiting)) return undefined;
  // A kubelet that is done with a pod deletes it with no grace.
  if (metadata.deletionGracePeriodSeconds === 0) return 0;
  return containerStatuses.length > 0 ? new Date(metadata.deletionTimestamp).getTime() : undefined;
}

function phaseOf(pod: V1Pod): Pod['phase'] {
  if (pod.metadata?.deletionTimestamp)
    return conditionOf(pod, 'DisruptionTarget')?.reason === 'EvictionByEvictionAPI' ? 'evicted' : 'terminating';
  if (!pod.spec?.nodeName) {
    const refused = conditionOf(pod, 'PodScheduled')?.reason === 'Unschedulable' && !pod.status?.nominatedNodeName;
    return refused ? 'unschedulable' : 'unscheduled';
  }
  if (pod.status?.phase === 'Pending') return 'starting';
  return conditionOf(pod, 'Ready')?.status === 'True' ? 'ready' : 'running';
}

function profileOf(pod: V1Pod): Profile {
  const { name, namespace = '', labels = {}, annotations = {}, ownerReferences } = pod.metadata ?? {};
  const owner = ownerReferences?.find(({ controller }) => controller);
  const daemon = owner?.kind === 'DaemonSet' || 'kubernetes.io/config.mirror' in annotations;
  const { apart, unmodelled, ...placement } = placementOf(pod);
  const volumes = pod.spec?.volumes ?? [];
  const volumeClaims = volumes.flatMap(({ persistentVolumeClaim: pvc }) =>
    pvc ? `${namespace}/${pvc.claimName}` : [],
  );
  const ephemeralClaims = volumes.flatMap((volume) => (volume.ephemeral ? `${namespace}/${name}-${volume.name}` : []));
  // Each of a DaemonSet's pods has an affinity to its own node, which says nothing to the planner.
  const particulars = daemon
    ? { daemon, claims: placement.claims }
    : { ...placement, ...pinOf(pod, owner, unmodelled) };
  return {
    namespace,
    labels,
    owner: owner?.uid,
    unit: defined({
      app: owner && `${namespace}/${owner.name}`,
      ...sizeOf(effectiveRequests(pod)),
      ...particulars,
      rebalance: false,
    }),
    apart,
    disposable: isDisposable(pod),
    volumeClaims,
    mountedClaims: [...volumeClaims, ...ephemeralClaims],
  };
}

function pinOf(
  pod: V1Pod,
  owner: { kind: string } | undefined,
  unmodelled: string | undefined,
): Pick<Unit, 'pinned' | 'pinnedBecause' | 'localData'> {
  const safeToEvict = pod.metadata?.annotations?.[`${AUTOSCALER}/safe-to-evict`];
  if (safeToEvict === 'true') return {};
  const disposable = isDisposable(pod);
  const data = disposable ? undefined : localDataOf(pod);
  const pinnedBecause =
    data ??
    (safeToEvict === 'false' ? 'is annotated safe-to-evict=false' : undefined) ??
    (disposable ? undefined : lifetimePin(pod, owner)) ??
    (unmodelled && `has ${unmodelled}, which poolscale does not model`);
  return pinnedBecause ? { pinned: true, pinnedBecause, localData: data ? true : undefined } : {};
}

function lifetimePin({ spec }: V1Pod, owner: { kind: string } | undefined): string | undefined {
  if (!owner) return 'has no controller to replace it';
  return owner.kind === 'Job' || (spec?.restartPolicy ?? 'Always') !== 'Always' ? 'runs to completion' : undefined;
}

function localDataOf({ metadata, spec }: V1Pod): string | undefined {
  const expendable = metadata?.annotations?.[`${AUTOSCALER}/safe-to-evict-local-volumes`]?.split(',') ?? [];
  const mounts = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].flatMap((c) => c.volumeMounts ?? []);
  const phraseFor = ({ name, emptyDir, ephemeral, hostPath }: V1Volume): string | undefined => {
    if (expendable.some((listed) => listed.trim() === name)) return undefined;
    if (ephemeral) return `has the ephemeral volume ${name}`;
    if (emptyDir && !emptyDir.medium) return `has the emptyDir volume ${name}`;
    const written = mounts.some((mount) => mount.name === name && !mount.readOnly);
    return hostPath && hostPath.type !== 'Socket' && written ? `has the writable hostPath ${hostPath.path}` : undefined;
  };
  return spec?.volumes?.map(phraseFor).find(Boolean);
}
