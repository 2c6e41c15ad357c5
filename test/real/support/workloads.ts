import type { V1PodSpec } from '@kubernetes/client-node';
import type { Kubernetes, Manifest } from './kubernetes.js';

export interface Workload extends Partial<V1PodSpec> {
  pool?: string;
  memory?: string | number;
  replicas?: number;
}

export function podTemplate(app: string, { pool, memory = '1Gi', ...spec }: Omit<Workload, 'replicas'>) {
  const containers = [{ name: 'main', image: 'none', resources: { requests: { memory: String(memory) } } }];
  return { metadata: { labels: { app } }, spec: { nodeSelector: pool && { pool }, containers, ...spec } };
}

export function workload(kind: string, app: string, { replicas, ...settings }: Workload): Manifest {
  const spec = { replicas, selector: { matchLabels: { app } }, template: podTemplate(app, settings) };
  return { apiVersion: 'apps/v1', kind, metadata: { name: app }, spec };
}

/** Steers a pod to a node without tying it there. */
export function preferring(node: string): Workload {
  const preference = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }] };
  return {
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
  };
}

export function budget(app: string, minAvailable: number): Manifest {
  const spec = { minAvailable, selector: { matchLabels: { app } } };
  return { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: app }, spec };
}

/** A claim and its volume on a node's disk, as k3s's local-path provisioner makes them. */
export function localClaim(name: string, node: string): Manifest[] {
  const shared = { accessModes: ['ReadWriteOnce'], storageClassName: 'local-path' };
  const matchExpressions = [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }];
  const volume = {
    ...shared,
    capacity: { storage: '1Gi' },
    claimRef: { namespace: 'default', name },
    local: { path: `/var/lib/rancher/k3s/storage/${name}` },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
  };
  return [
    { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec: volume },
    claim(name, { ...shared, volumeName: name }),
  ];
}

/** For a pod that every node refuses, for a cause that poolscale does not model: nobody makes the volume of its claim. */
export async function awaitingLocalVolume({ create }: Kubernetes): Promise<Workload> {
  const metadata = { name: 'by-hand' };
  const settings = { provisioner: 'kubernetes.io/no-provisioner', volumeBindingMode: 'WaitForFirstConsumer' };
  await create({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata, ...settings });
  await create(claim(metadata.name, { storageClassName: metadata.name }));
  return mounting(metadata.name);
}

export function claim(name: string, spec: object, metadata: object = {}): Manifest {
  const size = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { name, ...metadata },
    spec: { ...size, ...spec },
  };
}

export const mounting = (claimName: string): Workload => ({
  volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }],
});

export const DRIVER = 'disk.example.com';

export function csiNode(name: string, count: number): Manifest {
  const drivers = [{ name: DRIVER, nodeID: name, allocatable: { count } }];
  return { apiVersion: 'storage.k8s.io/v1', kind: 'CSINode', metadata: { name }, spec: { drivers } };
}

/** A volume for the claim of the same name. Without a zone, any node can attach it. */
export function csiVolume(name: string, namespace: string, zone?: string): Manifest {
  const matchExpressions = [{ key: 'topology.kubernetes.io/zone', operator: 'In', values: [zone] }];
  const spec = {
    accessModes: ['ReadWriteOnce'],
    capacity: { storage: '1Gi' },
    claimRef: { namespace, name },
    csi: { driver: DRIVER, volumeHandle: name },
    nodeAffinity: zone && { required: { nodeSelectorTerms: [{ matchExpressions }] } },
  };
  return { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name }, spec };
}
