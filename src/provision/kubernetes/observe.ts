import { hostname, networkInterfaces } from 'node:os';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Labels } from '../../model/snapshot.js';
import { defined, groupBy } from '../../util/collections.js';
import { machineMatcher } from '../match.js';
import type { ClusterView } from '../provisioner.js';
import type { ClusterReading } from '../scheduler/cache.js';
import { clusterView } from '../scheduler/view.js';
import { type ClusterState, isPending } from './cluster.js';
import type { KubeNode } from './model/node.js';
import { isLeaving, type Pod } from './model/pod.js';
import { Units } from './units.js';

/** For this long after it turns ready, a node may still be getting its labels and its devices. */
const SETTLING_MS = 300_000;
const GPU_LABELS = ['nvidia.com/gpu.present', 'k8s.amazonaws.com/accelerator'];

export interface ViewSettings {
  poolLabel: string;
  machines: KnownMachine[];
  env: Record<string, string | undefined>;
  now: number;
}

export function viewOf({ state, lagMs }: ClusterReading<ClusterState>, settings: ViewSettings): ClusterView {
  const { poolLabel, machines, env, now } = settings;
  const units = new Units(state);
  const podsOn = groupBy(state.pods.values(), ({ node }) => node);
  const machineOf = machineMatcher(machines);
  const isOwn = ownNodeTest(env);
  const nodes = [...state.nodes.values()].map((kubeNode) => {
    const { name, providerId, addresses, since, observed } = kubeNode;
    const pods = podsOn.get(name) ?? [];
    const node = withPods(kubeNode, pods, units);
    if (isOwn(kubeNode, pods)) node.keep = 'runs poolscale itself';
    const machine = now - since < SETTLING_MS ? machineOf(kubeNode) : undefined;
    const settled = machine ? settling(node, machine, poolLabel) : node;
    // Repair does not drain, and neither a start-up taint nor a missing GPU stops the pods that are there.
    if (settled.state === 'unready' && kubeNode.isAlive && pods.some(isServing))
      settled.keep ??= 'still runs pods, and its kubelet is ready';
    return { name, providerId, addresses, pool: observed.labels?.[poolLabel], node: settled };
  });
  const pending = (podsOn.get(undefined) ?? [])
    .filter(isPending)
    .map((pod) => ({ unit: units.pending(pod), pool: poolAskedFor(pod, poolLabel) }));
  const newNodeLabels = (pool: string, members: ObservedNode[]): Labels => ({
    ...platformOf(members),
    [poolLabel]: pool,
  });
  return clusterView({ nodes, pending, newNodeLabels, lagMs }, machines);
}

function isServing({ phase, profile }: Pod): boolean {
  return !profile.unit.daemon && (phase === 'ready' || phase === 'running');
}

/** A pod that is shutting down needs no new place, as its controller sees to that, so it is no unit unless pinned. */
function withPods(kubeNode: KubeNode, pods: Pod[], units: Units): ObservedNode {
  const { observed } = kubeNode;
  const evicted = observed.state === 'cordoned' ? pods.find(({ phase }) => phase === 'evicted') : undefined;
  return defined({
    ...observed,
    units: pods.flatMap((pod) => {
      const unit = units.running(pod, observed.state === 'ready' && !isLeaving(pod));
      return isLeaving(pod) && !unit.pinned ? [] : unit;
    }),
    localData: units.holdsIdleData(kubeNode) || undefined,
    keep: observed.keep ?? (evicted && `is still shutting down ${evicted.id}`),
  });
}

/** Counts on what a new node is about to get, so that the work that waits for it doesn't rent another. */
function settling(node: ObservedNode, machine: KnownMachine, poolLabel: string): ObservedNode {
  const labels = { ...machine.labels, [poolLabel]: machine.pool, ...node.labels };
  const lacksGpu =
    GPU_LABELS.some((label) => label in labels && labels[label] !== 'false') &&
    !Object.keys(node.resources ?? {}).some((name) => /^(nvidia|amd)\.com\//.test(name));
  if (lacksGpu && node.state === 'ready') return { ...node, labels, state: 'unready', problem: 'it offers no GPU yet' };
  return { ...node, labels };
}

function poolAskedFor({ profile: { unit } }: Pod, poolLabel: string): string | undefined {
  const allowed = unit.affinity?.flatMap(
    (all) => all.find(({ key, operator }) => key === poolLabel && operator === 'In')?.values ?? [undefined],
  );
  return unit.selector?.[poolLabel] ?? (new Set(allowed).size === 1 ? allowed?.[0] : undefined);
}

/** The labels that every kubelet sets, where the pool's nodes agree on them. */
function platformOf(nodes: ObservedNode[]): Labels {
  const labels: Labels = {};
  for (const [name, usual] of [['os', 'linux'], ['arch']]) {
    const [value = usual, other] = new Set(nodes.flatMap((node) => node.labels?.[`kubernetes.io/${name}`] ?? []));
    if (value && !other) labels[`kubernetes.io/${name}`] = labels[`beta.kubernetes.io/${name}`] = value;
  }
  return labels;
}

/** In a pod, the host name is the pod's name. On a node, the node has this host's name or one of its addresses. */
function ownNodeTest(env: ViewSettings['env']): (node: KubeNode, pods: Pod[]) => boolean {
  const host = hostname().toLowerCase();
  const interfaces = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  const own = new Set(interfaces.filter(({ internal }) => !internal).map(({ address }) => address));
  const ownPod = env.KUBERNETES_SERVICE_HOST && !env.NODE_NAME ? `/${host}` : undefined;
  return ({ name, addresses }, pods) =>
    name === env.NODE_NAME ||
    name === host ||
    addresses.some((address) => own.has(address)) ||
    (ownPod !== undefined && pods.some(({ id }) => id.endsWith(ownPod)));
}
