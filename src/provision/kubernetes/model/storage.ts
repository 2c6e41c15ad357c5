import type { V1CSINode, V1PersistentVolumeClaim, V1StorageClass } from '@kubernetes/client-node';
import { ATTACHABLE } from '../../../model/matching.js';
import type { Requirement, Resources } from '../../../model/snapshot.js';

// What tells how many volumes a node can attach, and where a claim's volume will be made.

/** The CSI drivers that have taken over from Kubernetes' own. */
const SUCCESSORS = new Map([
  ['kubernetes.io/aws-ebs', 'ebs.csi.aws.com'],
  ['kubernetes.io/azure-disk', 'disk.csi.azure.com'],
  ['kubernetes.io/cinder', 'cinder.csi.openstack.org'],
  ['kubernetes.io/gce-pd', 'pd.csi.storage.gke.io'],
]);

export interface StorageClass {
  driver: string;
  /** The nodes for which it makes volumes. */
  affinity?: Requirement[][];
}

export function slimStorageClass(raw: Partial<V1StorageClass>): StorageClass {
  const { provisioner = '', allowedTopologies } = raw;
  const affinity = allowedTopologies?.map(({ matchLabelExpressions = [] }) =>
    matchLabelExpressions.map(({ key, values }): Requirement => ({ key, operator: 'In', values })),
  );
  return { driver: SUCCESSORS.get(provisioner) ?? provisioner, affinity: affinity?.length ? affinity : undefined };
}

export function classNameOf({ metadata, spec }: V1PersistentVolumeClaim): string {
  return metadata?.annotations?.['volume.beta.kubernetes.io/storage-class'] ?? spec?.storageClassName ?? '';
}

export function attachLimitsOf({ spec }: Partial<V1CSINode>): Resources | undefined {
  // The API gives null for a node without drivers.
  const limits = (spec?.drivers ?? []).flatMap(({ name, allocatable }) =>
    allocatable?.count === undefined ? [] : [[ATTACHABLE + name, allocatable.count] as const],
  );
  return limits.length > 0 ? Object.fromEntries(limits) : undefined;
}
