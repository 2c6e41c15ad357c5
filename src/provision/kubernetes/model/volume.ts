import type { V1PersistentVolume } from '@kubernetes/client-node';
import type { Requirement } from '../../../model/snapshot.js';
import { isDisposable } from './marks.js';
import { alternativesOf } from './selectors.js';

/** Such as `kubernetes.io/hostname`, `topology.topolvm.io/node`, `openebs.io/nodename` and `metadata.name`. */
const NAMES_A_NODE = /(hostname|node(name|id)?|^metadata\.name)$/i;

export interface Volume {
  name: string;
  /** The id of the claim that it is or was bound to. */
  claim?: string;
  /** Its claim is deleted, and a new one of that name is not this volume's. */
  released: boolean;
  affinity?: Requirement[][];
  /** Its data is on a node's own disk, and is not marked disposable. */
  local: boolean;
}

export function slimVolume(raw: V1PersistentVolume): Volume {
  const { claimRef, nodeAffinity, local, hostPath } = raw.spec ?? {};
  const affinity = alternativesOf(nodeAffinity?.required);
  const tiedToNode = affinity?.flat().some(({ key, operator }) => operator === 'In' && NAMES_A_NODE.test(key));
  return {
    name: raw.metadata?.name ?? '',
    claim: claimRef && `${claimRef.namespace}/${claimRef.name}`,
    released: ['Released', 'Failed'].includes(raw.status?.phase ?? ''),
    affinity,
    local: Boolean(local ?? hostPath ?? tiedToNode) && !isDisposable(raw),
  };
}
