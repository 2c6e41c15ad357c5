import type { V1Node } from '@kubernetes/client-node';
import type { ObservedNode } from '../../../model/observation.js';
import type { Taint } from '../../../model/rule.js';
import { defined } from '../../../util/collections.js';
import type { NodeIdentity } from '../../match.js';
import { AUTOSCALER } from './marks.js';
import { STATE_TAINTS } from './placement.js';
import { amountsOf, sizeOf } from './resources.js';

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
    ?.filter(({ key }) => !STATE_TAINTS.has(key))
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
    addresses: status.addresses?.map(({ address }) => address) ?? [],
    isAlive: ready?.status === 'True',
    since: new Date(ready?.lastTransitionTime ?? 0).getTime(),
  };
}

function whyKept({ metadata: { labels = {}, annotations = {} } = {} }: V1Node): string | undefined {
  if (CONTROL_PLANE_LABELS.some((label) => label in labels)) return 'is a control-plane node';
  return annotations[`${AUTOSCALER}/scale-down-disabled`] === 'true' ? 'is annotated scale-down-disabled' : undefined;
}
