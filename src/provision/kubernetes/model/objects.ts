import type { V1Node, V1ObjectMeta, V1PersistentVolume, V1PodDisruptionBudget } from '@kubernetes/client-node';
import type { ObservedNode } from '../../../model/observation.js';
import type { Taint } from '../../../model/rule.js';
import type { Requirement } from '../../../model/snapshot.js';
import { defined } from '../../../util/collections.js';
import type { NodeIdentity } from '../../match.js';
import { alternativesOf, requirementsOf, STATE_TAINTS } from './placement.js';
import type { Pod } from './pod.js';
import { amountsOf, sizeOf } from './resources.js';

// Nodes, volumes and disruption budgets, each cut down to what poolscale reads of it.

/** The prefix of Cluster Autoscaler's annotations. */
export const AUTOSCALER = 'cluster-autoscaler.kubernetes.io';
export const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';

export interface ApiObject {
  metadata?: V1ObjectMeta;
}

export function idOf({ metadata }: ApiObject): string {
  return metadata?.namespace ? `${metadata.namespace}/${metadata.name}` : (metadata?.name ?? '');
}

export function isDisposable({ metadata }: ApiObject): boolean {
  return [metadata?.labels, metadata?.annotations].some((marks) => marks?.['poolscale.disposable'] === 'true');
}

/** poolscale's soft taint on a node that is about to go. No plan ever sees it. */
export const SURPLUS_TAINT = { key: 'poolscale.surplus', effect: 'PreferNoSchedule' };

const CONTROL_PLANE_LABELS = ['control-plane', 'controlplane', 'master', 'etcd'].map(
  (role) => `node-role.kubernetes.io/${role}`,
);
/** Taints that something takes off once the node can be used. */
const STARTUP_TAINTS = [
  /^node\.kubernetes\.io\/(not-ready|unreachable|network-unavailable)$/,
  /^node\.cloudprovider\.kubernetes\.io\/uninitialized$/,
  /\/agent-not-ready$/,
  /^(startup|ignore)-taint\.cluster-autoscaler\.kubernetes\.io\//,
];

export interface KubeNode extends NodeIdentity {
  /** As far as the Node alone tells. */
  observed: Omit<ObservedNode, 'units'>;
  hasSurplusTaint: boolean;
  addresses: string[];
  /** Its kubelet reports it ready, though a taint may still make it `unready`. */
  isAlive: boolean;
  /** When it last turned ready or unready. */
  since: number;
}

export function identityOf({ metadata, spec }: V1Node): NodeIdentity {
  return { name: metadata?.name ?? '', providerId: spec?.providerID };
}

export function slimNode(raw: V1Node): KubeNode {
  const { metadata = {}, spec = {}, status = {} } = raw;
  const { pods: maxUnits, ...allocatable } = amountsOf(status.allocatable);
  const ready = status.conditions?.find(({ type }) => type === 'Ready');
  const starting = spec.taints?.find(({ key }) => STARTUP_TAINTS.some((pattern) => pattern.test(key)));
  const problem =
    ready?.status === 'True'
      ? starting && `it has the taint ${starting.key}`
      : ready?.message || 'its kubelet does not report it ready';
  const taints = spec.taints
    ?.filter(({ key }) => !STATE_TAINTS.has(key) && key !== SURPLUS_TAINT.key)
    .map(({ key, value, effect }) => defined({ key, value, effect }) as Taint);
  const usable = spec.unschedulable ? 'cordoned' : 'ready';
  return {
    ...identityOf(raw),
    observed: defined({
      id: metadata.name ?? '',
      state: problem ? 'unready' : usable,
      ...sizeOf(allocatable),
      maxUnits,
      labels: metadata.labels,
      taints: taints?.length ? taints : undefined,
      keep: whyKept(raw),
      problem,
      closed: problem && spec.unschedulable ? true : undefined,
    }),
    hasSurplusTaint: spec.taints?.some(({ key }) => key === SURPLUS_TAINT.key) ?? false,
    addresses: status.addresses?.map(({ address }) => address) ?? [],
    isAlive: ready?.status === 'True',
    since: new Date(ready?.lastTransitionTime ?? 0).getTime(),
  };
}

function whyKept({ metadata: { labels = {}, annotations = {} } = {} }: V1Node): string | undefined {
  if (CONTROL_PLANE_LABELS.some((label) => label in labels)) return 'is a control-plane node';
  if (annotations[DO_NOT_DISRUPT] === 'true') return `is annotated ${DO_NOT_DISRUPT}`;
  return annotations[`${AUTOSCALER}/scale-down-disabled`] === 'true' ? 'is annotated scale-down-disabled' : undefined;
}

/** Such as `kubernetes.io/hostname`, `topology.topolvm.io/node`, `openebs.io/nodename` and `metadata.name`. */
const NAMES_A_NODE = /(hostname|node(name|id)?|^metadata\.name)$/i;

export interface Volume {
  /** The id of the claim that it is or was bound to. */
  claim?: string;
  /** Its claim is deleted, and a new one of that name is not this volume's. */
  released: boolean;
  affinity?: Requirement[][];
  /** The CSI driver that attaches it. */
  driver?: string;
  /** Its data is on a node's own disk, and is not marked disposable. */
  local: boolean;
}

export function slimVolume(raw: V1PersistentVolume): Volume {
  const { claimRef, nodeAffinity, local, hostPath, csi } = raw.spec ?? {};
  const affinity = alternativesOf(nodeAffinity?.required);
  const tiedToNode = affinity?.flat().some(({ key, operator }) => operator === 'In' && NAMES_A_NODE.test(key));
  return {
    claim: claimRef && `${claimRef.namespace}/${claimRef.name}`,
    released: ['Released', 'Failed'].includes(raw.status?.phase ?? ''),
    affinity,
    driver: csi?.driver ?? raw.metadata?.annotations?.['pv.kubernetes.io/migrated-to'],
    local: Boolean(local ?? hostPath ?? tiedToNode) && !isDisposable(raw),
  };
}

export interface Budget {
  id: string;
  namespace: string;
  /** Without them it covers no pod. */
  members?: Requirement[];
  /** The pods that it lets nobody evict at present. */
  blocks: Pod['phase'][];
}

export function slimBudget(raw: V1PodDisruptionBudget): Budget {
  const { selector, unhealthyPodEvictionPolicy } = raw.spec ?? {};
  const { disruptionsAllowed = 0, currentHealthy = 0, desiredHealthy = 0 } = raw.status ?? {};
  const sparesUnready = unhealthyPodEvictionPolicy !== 'AlwaysAllow' && currentHealthy < desiredHealthy;
  const guarded: Pod['phase'][] = sparesUnready ? ['ready', 'running'] : ['ready'];
  return {
    id: idOf(raw),
    namespace: raw.metadata?.namespace ?? '',
    members: selector && requirementsOf(selector),
    blocks: disruptionsAllowed > 0 ? [] : guarded,
  };
}

/** Why the budgets that cover a pod would refuse its eviction, as a phrase. */
export function budgetPin([budget, second]: Budget[], { phase }: Pod): string | undefined {
  if (budget && second) return `is under two disruption budgets, ${budget.id} and ${second.id}, so it can't be evicted`;
  return budget?.blocks.includes(phase)
    ? `is under the disruption budget ${budget.id}, which allows no eviction`
    : undefined;
}
