import { hostname } from 'node:os';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Labels, Resources } from '../../model/snapshot.js';
import { defined, groupBy } from '../../util/collections.js';
import { machineMatcher } from '../match.js';
import { ownHostTest, RUNS_POOLSCALE } from '../own-host.js';
import type { ClusterView } from '../provisioner.js';
import type { ClusterReading } from '../scheduler/cache.js';
import { clusterView, sharedLabel } from '../scheduler/view.js';
import { type ClusterState, isPending } from './cluster.js';
import type { KubeNode, Volume } from './model/objects.js';
import { selects } from './model/placement.js';
import { hasStopped, isLeaving, type Pod, type Profile } from './model/pod.js';
import type { PodSet } from './model/ties.js';
import { isPinnedForGood, Units } from './units.js';

/** For this long after it turns ready, a node may still be getting its labels and its devices. */
const SETTLING_MS = 300_000;
const GPU_LABELS = ['nvidia.com/gpu.present', 'k8s.amazonaws.com/accelerator'];

// A watch replaces each object that changes, so what was made from the same objects still holds.
const reuseUnits = memo<Units>();
const reuseNode = memo<ObservedNode>();

export interface ViewSettings {
  poolLabel: string;
  /** No node is rented for a pod of a lower priority. */
  minPriority: number;
  machines: KnownMachine[];
  env: Record<string, string | undefined>;
  now: number;
}

export function viewOf({ state, lagMs }: ClusterReading<ClusterState>, settings: ViewSettings): ClusterView {
  const { poolLabel, minPriority, machines, env, now } = settings;
  const podsOn = groupBy(state.pods.values(), ({ node }) => node);
  const sets = new Map<string, PodSet>();
  const mounted = new Set<string>();
  const daemonPods = new Map<string | undefined, Profile>();
  for (const { sets: own } of state.daemonSets.values()) for (const set of own) sets.set(set.id, set);
  for (const { node, profile } of state.pods.values()) {
    for (const set of profile.sets) sets.set(set.id, set);
    if (!node) continue;
    for (const claim of profile.volumeClaims) mounted.add(claim);
    for (const claim of profile.ephemeralClaims) mounted.add(claim);
    if (profile.unit.daemon) daemonPods.set(profile.owner, profile);
  }
  const units = reuseUnits(state, Units.inputsOf(state, sets), () => new Units(state, sets));
  const holdsIdleData = idleDataTest([...state.volumes.values()], mounted);
  const machineOf = machineMatcher(machines);
  const host = hostname().toLowerCase();
  const isOwnHost = ownHostTest(host);
  // In a pod, the host name is the pod's name.
  const ownPod = env.KUBERNETES_SERVICE_HOST && !env.NODE_NAME ? `/${host}` : undefined;
  const nodes = [...state.nodes.values()].map((kubeNode) => {
    const { name, providerId, addresses, since, observed } = kubeNode;
    const pods = podsOn.get(name)?.filter((pod) => !hasStopped(pod, now)) ?? [];
    const limits = state.attachLimits.get(name);
    const node = { ...reuseNode(kubeNode, [units, limits, ...pods], () => withPods(kubeNode, limits, pods, units)) };
    if (holdsIdleData(kubeNode)) node.localData = true;
    if (name === env.NODE_NAME || isOwnHost(name, addresses) || (ownPod && pods.some(({ id }) => id.endsWith(ownPod))))
      node.keep = RUNS_POOLSCALE;
    const machine = now - since < SETTLING_MS ? machineOf(kubeNode) : undefined;
    const settled = machine ? settling(node, machine, poolLabel) : node;
    // Repair does not drain, and neither a start-up taint nor a missing GPU stops the pods that are there.
    if (settled.state === 'unready' && kubeNode.isAlive && pods.some(isServing))
      settled.keep ??= 'still runs pods, and its kubelet is ready';
    return { name, providerId, addresses, pool: observed.labels?.[poolLabel], node: settled };
  });
  const pending = (podsOn.get(undefined) ?? [])
    .filter((pod) => isPending(pod) && pod.profile.priority >= minPriority)
    .map((pod) => ({ unit: units.pending(pod), pool: poolAskedFor(pod, poolLabel) }));
  const newNodeLabels = (pool: string, all: ObservedNode[]): Labels => ({ ...platformOf(all), [poolLabel]: pool });
  const listed = Array.from(state.daemonSets, ([id, set]) => units.daemon(id, set, daemonPods.get(set.owner)));
  // None may mean that they can't be read, and then what was learnt from nodes counts.
  const daemons = listed.length > 0 ? listed : undefined;
  return clusterView({ nodes, pending, newNodeLabels, daemons, neighbours: 'take', lagMs }, machines);
}

/** Gives a function that makes a key's value again only if its inputs are not those of the last time. */
function memo<Value>(): (key: object, inputs: unknown[], make: () => Value) => Value {
  const made = new WeakMap<object, { inputs: unknown[]; value: Value }>();
  return (key, inputs, make) => {
    const last = made.get(key);
    if (last?.inputs.length === inputs.length && last.inputs.every((input, i) => input === inputs[i]))
      return last.value;
    const value = make();
    made.set(key, { inputs, value });
    return value;
  };
}

/** Gives the test of whether a node has a volume that no pod is using, such as that of a scaled-down StatefulSet. */
function idleDataTest(volumes: Volume[], mounted: Set<string>): (node: KubeNode) => boolean {
  const idle = volumes.filter(({ local, claim, released }) => local && claim && (released || !mounted.has(claim)));
  if (idle.length === 0) return () => false;
  return ({ name, observed }) => {
    const labels: Labels = { ...observed.labels, 'metadata.name': name };
    return idle.some(({ affinity }) => affinity?.some((all) => selects(all, labels)));
  };
}

function isServing({ phase, profile }: Pod): boolean {
  return !profile.unit.daemon && (phase === 'ready' || phase === 'running');
}

/** A pod that is shutting down needs no new place, as its controller sees to that, so it is no unit unless pinned. */
function withPods(kubeNode: KubeNode, limits: Resources | undefined, pods: Pod[], units: Units): ObservedNode {
  const { observed } = kubeNode;
  const leaving = observed.state === 'cordoned' ? pods.filter(isLeaving) : [];
  const evicted = leaving.find(({ phase }) => phase === 'evicted');
  return defined({
    ...observed,
    resources: limits ? { ...observed.resources, ...limits } : observed.resources,
    units: pods.flatMap((pod) => {
      const unit = units.running(pod, observed.state === 'ready');
      return isLeaving(pod) && !isPinnedForGood(unit) ? [] : unit;
    }),
    keep: observed.keep ?? (evicted && `is still shutting down ${evicted.id}`),
    stopping: leaving.find(({ profile }) => !profile.unit.daemon)?.id,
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
    const value = sharedLabel(nodes, `kubernetes.io/${name}`, usual);
    if (value) labels[`kubernetes.io/${name}`] = labels[`beta.kubernetes.io/${name}`] = value;
  }
  return labels;
}
