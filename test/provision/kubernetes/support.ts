import type {
  V1CSINode,
  V1DaemonSet,
  V1Namespace,
  V1Node,
  V1ObjectMeta,
  V1PersistentVolume,
  V1PersistentVolumeClaim,
  V1Pod,
  V1PodDisruptionBudget,
  V1PodSpec,
  V1StorageClass,
} from '@kubernetes/client-node';
import type { ClusterState } from '../../../src/provision/kubernetes/cluster.js';
import {
  type ApiObject,
  idOf,
  slimBudget,
  slimNode,
  slimVolume,
} from '../../../src/provision/kubernetes/model/objects.js';
import { slimDaemonSet, slimPod } from '../../../src/provision/kubernetes/model/pod.js';
import { attachLimitsOf, classNameOf, slimStorageClass } from '../../../src/provision/kubernetes/model/storage.js';
import { viewOf, type ViewSettings } from '../../../src/provision/kubernetes/view.js';

export const READY = [{ type: 'Ready', status: 'True' }];

export const ownedBy = (kind: string): V1ObjectMeta => ({
  ownerReferences: [{ apiVersion: 'v1', kind, name: 'shop', uid: kind, controller: true }],
});

export function node({ metadata, spec, status }: V1Node = {}): V1Node {
  return {
    metadata: { name: 'n1', ...metadata, labels: { pool: 'web', 'kubernetes.io/hostname': 'n1', ...metadata?.labels } },
    spec,
    status: { conditions: READY, ...status },
  };
}

/** A ready replica on the node n1. */
export function pod(spec: Partial<V1PodSpec> = {}, metadata: V1ObjectMeta = {}, status: V1Pod['status'] = {}): V1Pod {
  return {
    metadata: { name: 'p', namespace: 'ns', labels: { app: 'shop' }, ...ownedBy('ReplicaSet'), ...metadata },
    spec: { nodeName: 'n1', containers: [], ...spec },
    status: { phase: 'Running', conditions: READY, ...status },
  };
}

interface Objects {
  nodes?: V1Node[];
  pods?: V1Pod[];
  volumes?: V1PersistentVolume[];
  budgets?: V1PodDisruptionBudget[];
  namespaces?: V1Namespace[];
  daemonSets?: V1DaemonSet[];
  claims?: V1PersistentVolumeClaim[];
  storageClasses?: V1StorageClass[];
  csiNodes?: V1CSINode[];
}

export function stateOf({ nodes = [node()], ...objects }: Objects): ClusterState {
  const byId = <Raw extends ApiObject, Item>(raws: Raw[] = [], slim: (raw: Raw) => Item) =>
    new Map(raws.map((raw) => [idOf(raw), slim(raw)]));
  return {
    nodes: byId(nodes, slimNode),
    pods: byId(objects.pods, slimPod),
    volumes: byId(objects.volumes, slimVolume),
    budgets: byId(objects.budgets, slimBudget),
    namespaces: byId(objects.namespaces, ({ metadata }) => metadata?.labels ?? {}),
    daemonSets: byId(objects.daemonSets, slimDaemonSet),
    claims: byId(objects.claims, classNameOf),
    storageClasses: byId(objects.storageClasses, slimStorageClass),
    attachLimits: byId(objects.csiNodes, attachLimitsOf),
  };
}

export const SETTINGS = { poolLabel: 'pool', minPriority: -10, machines: [], env: {}, now: 1e12 };

/** The pool `web` of a cluster with these objects. */
export async function observe(objects: Objects, settings?: Partial<ViewSettings>) {
  const view = viewOf({ state: stateOf(objects) }, { ...SETTINGS, ...settings });
  const pool = await view.read('web');
  return { ...pool, unassigned: view.unassigned, node: pool.nodes[0], unit: pool.nodes[0]?.units?.[0] };
}

export const unitOf = async (one: V1Pod, others: Objects = {}) => (await observe({ pods: [one], ...others })).unit;
