import type { V1Container, V1DaemonSet, V1Pod, V1PodCondition, V1Volume } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import type { Labels, Unit } from '../../../model/snapshot.js';
import { defined, remember } from '../../../util/collections.js';
import { truncate } from '../../../util/format.js';
import { AUTOSCALER, DO_NOT_DISRUPT, idOf, isDisposable } from './objects.js';
import { placementOf, unmodelledIn, wayPastCordon } from './placement.js';
import { effectiveRequests, sizeOf } from './resources.js';
import { type PodSet, tiesOf } from './ties.js';

/** What the replicas of one workload have in common. They share one object. */
export interface Profile {
  namespace: string;
  labels: Labels;
  /** The uid of its controller. */
  owner?: string;
  /** As far as the pod alone tells. */
  unit: Omit<Unit, 'id'>;
  /** Those that its rules between pods count. */
  sets: PodSet[];
  priority: number;
  disposable: boolean;
  /** The ids of the volume claims that outlive it. */
  volumeClaims: string[];
  /** The ids of those that go with it. */
  ephemeralClaims: string[];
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
  const phase = phaseOf(raw);
  return {
    id: idOf(raw),
    uid: raw.metadata?.uid ?? '',
    node: raw.spec?.nodeName || raw.status?.nominatedNodeName || undefined,
    phase,
    because: phase === 'unschedulable' ? truncate(conditionOf(raw, 'PodScheduled')?.message ?? '', 300) : undefined,
    stopsAt: stopsAtOf(raw),
    profile: shared(profileOf(raw)),
  };
}

/** The pod that a DaemonSet makes for each node that it admits. */
export function slimDaemonSet({ metadata: { name = '', namespace, uid = '' } = {}, spec }: V1DaemonSet): Profile {
  const { metadata, spec: { containers = [], initContainers, ...rest } = {} } = spec?.template ?? {};
  // A pod gets these defaults when it is made, and a template does not.
  const completed = ({ resources, ports, ...container }: V1Container): V1Container => ({
    ...container,
    resources: { requests: { ...resources?.limits, ...resources?.requests } },
    ports: spec?.template.spec?.hostNetwork ? ports?.map((port) => ({ ...port, hostPort: port.containerPort })) : ports,
  });
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name, uid, controller: true }];
  const pod = {
    metadata: { labels: metadata?.labels, namespace, ownerReferences },
    spec: { ...rest, containers: containers.map(completed), initContainers: initContainers?.map(completed) },
  };
  const profile = profileOf(pod);
  return shared({ ...profile, unit: defined({ ...profile.unit, affinity: placementOf(pod).affinity }) });
}

function shared(profile: Profile): Profile {
  return remember<string, Profile>(profiles, JSON.stringify(profile), () => profile);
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
  const { name, namespace = '', labels = {}, ownerReferences } = pod.metadata ?? {};
  const owner = ownerReferences?.find(({ controller }) => controller);
  const ties = tiesOf(pod);
  const volumes = pod.spec?.volumes ?? [];
  const volumeClaims = volumes.flatMap(({ persistentVolumeClaim: pvc }) =>
    pvc ? `${namespace}/${pvc.claimName}` : [],
  );
  const ephemeralClaims = volumes.flatMap((volume) => (volume.ephemeral ? `${namespace}/${name}-${volume.name}` : []));
  return {
    namespace,
    labels,
    owner: owner?.uid,
    unit: defined({
      app: owner && `${namespace}/${owner.name}`,
      ...sizeOf(effectiveRequests(pod)),
      ...particularsOf(pod, owner),
      ...ties?.rules,
      rebalance: false,
    }),
    sets: ties?.sets ?? [],
    priority: pod.spec?.priority ?? 0,
    disposable: isDisposable(pod),
    volumeClaims: [...new Set(volumeClaims)],
    ephemeralClaims,
  };
}

function particularsOf(pod: V1Pod, owner: { kind: string } | undefined): Partial<Unit> {
  const placement = placementOf(pod);
  const { selector, tolerations = [], claims } = placement;
  if ('kubernetes.io/config.mirror' in (pod.metadata?.annotations ?? {})) return { daemon: true, claims };
  // Each of a DaemonSet's pods has an affinity to its own node, which says nothing to the planner.
  if (owner?.kind === 'DaemonSet') return { daemon: true, selector, tolerations, claims };
  return { ...placement, ...pinOf(pod, owner) };
}

function pinOf(
  pod: V1Pod,
  owner: { kind: string } | undefined,
): Pick<Unit, 'pinned' | 'pinnedBecause' | 'localData' | 'unpinnedBy'> {
  const annotations = pod.metadata?.annotations ?? {};
  const safeToEvict = annotations[`${AUTOSCALER}/safe-to-evict`];
  const mayEnd = safeToEvict === 'true' || isDisposable(pod);
  const data = mayEnd ? [] : localDataOf(pod);
  // That a pod may be evicted does not show that it fits elsewhere.
  const unmodelled = unmodelledIn(pod) ?? (safeToEvict === 'true' ? undefined : wayPastCordon(pod));
  const lasting =
    data.find(({ isEmptyDir }) => !isEmptyDir)?.phrase ??
    (safeToEvict === 'false' ? 'is annotated safe-to-evict=false' : undefined) ??
    (annotations[DO_NOT_DISRUPT] === 'true' ? `is annotated ${DO_NOT_DISRUPT}` : undefined) ??
    (mayEnd ? undefined : lifetimePin(pod, owner)) ??
    (unmodelled && `has ${unmodelled}, which poolscale does not model`);
  const pinnedBecause = lasting ?? data[0]?.phrase;
  if (!pinnedBecause) return {};
  const unpinnedBy = lasting ? undefined : 'evictEmptyDir';
  return { pinned: true, pinnedBecause, localData: data.length > 0 || undefined, unpinnedBy };
}

function lifetimePin({ spec }: V1Pod, owner: { kind: string } | undefined): string | undefined {
  if (!owner) return 'has no controller to replace it';
  return owner.kind === 'Job' || (spec?.restartPolicy ?? 'Always') !== 'Always' ? 'runs to completion' : undefined;
}

function localDataOf({ metadata, spec }: V1Pod): { phrase: string; isEmptyDir: boolean }[] {
  const expendable = metadata?.annotations?.[`${AUTOSCALER}/safe-to-evict-local-volumes`]?.split(',') ?? [];
  const mounts = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].flatMap((c) => c.volumeMounts ?? []);
  const phraseFor = ({ name, emptyDir, ephemeral, hostPath }: V1Volume): string | undefined => {
    if (expendable.some((listed) => listed.trim() === name)) return undefined;
    if (ephemeral) return `has the ephemeral volume ${name}`;
    if (emptyDir && !emptyDir.medium) return `has the emptyDir volume ${name}`;
    const written = mounts.some((mount) => mount.name === name && !mount.readOnly);
    return hostPath && hostPath.type !== 'Socket' && written ? `has the writable hostPath ${hostPath.path}` : undefined;
  };
  return (spec?.volumes ?? []).flatMap((volume) => {
    const phrase = phraseFor(volume);
    return phrase ? { phrase, isEmptyDir: Boolean(volume.emptyDir) } : [];
  });
}
