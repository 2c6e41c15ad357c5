import type { V1Node, V1PersistentVolume, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import type { Clock } from '../../util/clock.js';
import { lookalikeFinder, machineMatcher } from '../match.js';
import type { ObserveRequest } from '../provisioner.js';
import type { ClusterSource, Publish } from '../scheduler/cache.js';
import type { ApiClient } from './api/client.js';
import { Collection, WATCH_MS } from './api/collection.js';
import { type Budget, slimBudget } from './model/budget.js';
import { type KubeNode, slimNode } from './model/node.js';
import { type Pod, slimPod } from './model/pod.js';
import { slimVolume, type Volume } from './model/volume.js';

const UNFINISHED = 'status.phase!=Succeeded,status.phase!=Failed';
const LISTS_AT_ONCE = 8;

/** Each by its id. */
export interface ClusterState {
  nodes: Map<string, KubeNode>;
  pods: Map<string, Pod>;
  volumes: Map<string, Volume>;
  budgets: Map<string, Budget>;
}

export interface PodFilter {
  node?: string;
  namespace?: string;
  labelSelector?: string;
}

/** Reads a cluster, once or from then on. */
export class Cluster implements ClusterSource<ClusterState> {
  readonly maxLagMs = 3 * WATCH_MS;

  constructor(
    private readonly api: ApiClient,
    private readonly clock: Clock,
  ) {}

  async list({ machines, only, signal }: ObserveRequest): Promise<ClusterState> {
    // Nodes come first: pods that are read after a cordon include all that were bound before it.
    const { items: nodes } = await this.nodes().list(signal);
    if (only) {
      const machineOf = machineMatcher(machines);
      const lookalikeOf = lookalikeFinder([...nodes.values()].filter((node) => node.isAlive && !machineOf(node)));
      const lookalikes = new Set(machines.filter(({ key }) => only.includes(key)).map(lookalikeOf));
      for (const [name, node] of nodes)
        if (!only.includes(machineOf(node)?.key ?? '') && !lookalikes.has(node)) nodes.delete(name);
    }
    const filters = only ? [...nodes.keys()].map((node) => ({ node })) : [{}];
    const pods = await this.listPods(filters, signal);
    const [volumes, budgets] = await Promise.all([this.volumes().list(signal), this.budgets().list(signal)]);
    return { nodes, pods, volumes: volumes.items, budgets: budgets.items };
  }

  /** The unfinished pods that pass any of the filters. */
  async listPods(filters: PodFilter[], signal: AbortSignal): Promise<Map<string, Pod>> {
    const [first, ...more] = await pLimit(LISTS_AT_ONCE).map(filters, (filter) => this.pods(filter).list(signal));
    const pods = first?.items ?? new Map<string, Pod>();
    for (const { items } of more) for (const [id, pod] of items) pods.set(id, pod);
    return pods;
  }

  async follow(publish: Publish<ClusterState>, signal: AbortSignal): Promise<void> {
    const [nodes, pods, volumes, budgets] = [this.nodes(), this.pods({}), this.volumes(), this.budgets()];
    const all = [nodes, pods, volumes, budgets];
    const state = { nodes: nodes.items, pods: pods.items, volumes: volumes.items, budgets: budgets.items };
    let listed = 0;
    const changed = (): void => {
      if (listed === all.length) publish(state, Math.min(...all.map(({ asOf }) => asOf)));
    };
    await Promise.all(
      all.map(async (collection) => {
        await collection.list(signal);
        listed++;
        changed();
        await collection.follow(changed, signal);
      }),
    );
  }

  *waiting({ pods }: ClusterState): Iterable<string> {
    for (const pod of pods.values()) if (isPending(pod)) yield pod.uid;
  }

  nodes(): Collection<V1Node, KubeNode> {
    return new Collection(this.api, this.clock, { path: '/api/v1/nodes' }, slimNode);
  }

  private pods({ node, namespace, labelSelector }: PodFilter): Collection<V1Pod, Pod> {
    const path = namespace ? `/api/v1/namespaces/${namespace}/pods` : '/api/v1/pods';
    const fieldSelector = node ? `spec.nodeName=${node},${UNFINISHED}` : UNFINISHED;
    return new Collection(this.api, this.clock, { path, query: { fieldSelector, labelSelector } }, slimPod);
  }

  private volumes(): Collection<V1PersistentVolume, Volume> {
    return new Collection(this.api, this.clock, { path: '/api/v1/persistentvolumes' }, slimVolume);
  }

  private budgets(): Collection<V1PodDisruptionBudget, Budget> {
    return new Collection(this.api, this.clock, { path: '/apis/policy/v1/poddisruptionbudgets' }, slimBudget);
  }
}

/** The scheduler's words for a pod that it turns down before it looks at any node. */
const WAITS_FOR_A_VOLUME = /unbound immediate PersistentVolumeClaims|persistentvolumeclaim "/;

/** Whether it waits for a node, and a new one might help. */
export function isPending({ phase, profile, because = '' }: Pod): boolean {
  return phase === 'unschedulable' && !profile.unit.daemon && !WAITS_FOR_A_VOLUME.test(because);
}
