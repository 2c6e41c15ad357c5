import { setMaxListeners } from 'node:events';
import type { V1ListMeta, V1Status } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import type { Labels, Resources } from '../../model/snapshot.js';
import type { Clock } from '../../util/clock.js';
import { tolerate } from '../http.js';
import { lookalikeFinder, machineMatcher } from '../match.js';
import type { ObserveRequest } from '../provisioner.js';
import type { ClusterSource, Publish } from '../scheduler/cache.js';
import { type ApiClient, ApiError, type ApiRequest } from './api/client.js';
import {
  type ApiObject,
  type Budget,
  idOf,
  type KubeNode,
  slimBudget,
  slimNode,
  slimVolume,
  type Volume,
} from './model/objects.js';
import { type Pod, type Profile, slimDaemonSet, slimPod } from './model/pod.js';
import { attachLimitsOf, classNameOf, slimStorageClass, type StorageClass } from './model/storage.js';

const UNFINISHED = 'status.phase!=Succeeded,status.phase!=Failed';
const LISTS_AT_ONCE = 8;
const PAGE_SIZE = '500';
/** A watch says nothing while nothing changes. Its punctual end is the sign that it was alive. */
const WATCH_MS = 10_000;
/** How soon a right that is missing is tried again. */
const FORBIDDEN_MS = 60_000;

/** What placement is more exact with. Each is empty where poolscale has no right to read it. */
interface Optional {
  namespaces: Map<string, Labels>;
  daemonSets: Map<string, Profile>;
  /** The name of each claim's storage class. */
  claims: Map<string, string>;
  storageClasses: Map<string, StorageClass>;
  /** By node. */
  attachLimits: Map<string, Resources | undefined>;
}

/** Each by its id. */
export interface ClusterState extends Optional {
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
    setMaxListeners(0, signal);
    // Nodes come first: pods that are read after a cordon include all that were bound before it.
    const nodes = await this.nodes().list(signal);
    if (only) {
      const machineOf = machineMatcher(machines);
      const lookalikeOf = lookalikeFinder([...nodes.values()].filter((node) => node.isAlive && !machineOf(node)));
      const lookalikes = new Set(machines.filter(({ key }) => only.includes(key)).map(lookalikeOf));
      for (const [name, node] of nodes)
        if (!only.includes(machineOf(node)?.key ?? '') && !lookalikes.has(node)) nodes.delete(name);
    }
    const filters = only ? [...nodes.keys()].map((node) => ({ node })) : [{}];
    const pods = await this.listPods(filters, signal);
    const { items, collections, namespaces } = this.optional();
    const [volumes, budgets] = await Promise.all([
      this.volumes().list(signal),
      this.budgets().list(signal),
      // Nothing is placed by a look at a few nodes, and of these only the namespaces bear on a pin.
      ...(only ? [namespaces] : collections).map((collection) => collection.listIfAllowed(signal)),
    ]);
    return { nodes, pods, volumes, budgets, ...items };
  }

  /** The unfinished pods that pass any of the filters. */
  async listPods(filters: PodFilter[], signal: AbortSignal): Promise<Map<string, Pod>> {
    const lists = await pLimit(LISTS_AT_ONCE).map(filters, (filter) => this.pods(filter).list(signal));
    return new Map(lists.flatMap((items) => [...items]));
  }

  async follow(publish: Publish<ClusterState>, signal: AbortSignal): Promise<void> {
    setMaxListeners(0, signal);
    const [nodes, pods, volumes, budgets] = [this.nodes(), this.pods({}), this.volumes(), this.budgets()];
    const required = [nodes, pods, volumes, budgets];
    const { items, collections } = this.optional();
    const state = { nodes: nodes.items, pods: pods.items, volumes: volumes.items, budgets: budgets.items, ...items };
    const all = [...required, ...collections];
    let listed = 0;
    const changed = (): void => {
      if (listed === all.length) publish(state, Math.min(...all.map(({ asOf }) => asOf)));
    };
    await Promise.all(
      all.map(async (collection) => {
        await (collections.includes(collection) ? collection.listIfAllowed(signal) : collection.list(signal));
        listed++;
        changed();
        await collection.follow(changed, signal);
      }),
    );
  }

  *waiting({ pods }: ClusterState): Iterable<string> {
    for (const pod of pods.values()) if (isPending(pod)) yield pod.uid;
  }

  nodes(): Collection<KubeNode> {
    return new Collection(this.api, this.clock, { path: '/api/v1/nodes' }, slimNode);
  }

  private pods({ node, namespace, labelSelector }: PodFilter): Collection<Pod> {
    const path = namespace ? `/api/v1/namespaces/${namespace}/pods` : '/api/v1/pods';
    const fieldSelector = node ? `spec.nodeName=${node},${UNFINISHED}` : UNFINISHED;
    return new Collection(this.api, this.clock, { path, query: { fieldSelector, labelSelector } }, slimPod);
  }

  private volumes(): Collection<Volume> {
    return new Collection(this.api, this.clock, { path: '/api/v1/persistentvolumes' }, slimVolume);
  }

  private budgets(): Collection<Budget> {
    return new Collection(this.api, this.clock, { path: '/apis/policy/v1/poddisruptionbudgets' }, slimBudget);
  }

  private optional(): { items: Optional; collections: Collection<unknown>[]; namespaces: Collection<unknown> } {
    const collections: Collection<unknown>[] = [];
    const at = <Item>(path: string, slim: (raw: ApiObject) => Item): Collection<Item> => {
      const collection = new Collection(this.api, this.clock, { path }, slim);
      collections.push(collection);
      return collection;
    };
    const namespaces = at('/api/v1/namespaces', ({ metadata }) => metadata?.labels ?? {});
    const items = {
      namespaces: namespaces.items,
      daemonSets: at('/apis/apps/v1/daemonsets', slimDaemonSet).items,
      claims: at('/api/v1/persistentvolumeclaims', classNameOf).items,
      storageClasses: at('/apis/storage.k8s.io/v1/storageclasses', slimStorageClass).items,
      attachLimits: at('/apis/storage.k8s.io/v1/csinodes', attachLimitsOf).items,
    };
    return { items, collections, namespaces };
  }
}

/** The scheduler's words for a pod that it turns down before it looks at any node. */
const WAITS_FOR_A_VOLUME = /unbound immediate PersistentVolumeClaims|persistentvolumeclaim "/;

/** Whether it waits for a node, and a new one might help. */
export function isPending({ phase, profile, because = '' }: Pod): boolean {
  return phase === 'unschedulable' && !profile.unit.daemon && !WAITS_FOR_A_VOLUME.test(because);
}

type WatchEvent =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: ApiObject } | { type: 'ERROR'; object: V1Status };

/** The objects of one kind, each cut down to what is needed as soon as it is read. */
class Collection<Item> {
  readonly items = new Map<string, Item>();
  /** It holds all that happened before this time. */
  asOf = 0;
  private version?: string;
  private isForbidden = false;

  constructor(
    private readonly api: ApiClient,
    private readonly clock: Clock,
    private readonly source: Pick<ApiRequest, 'path' | 'query'>,
    private readonly slim: (raw: ApiObject) => Item,
  ) {}

  async list(signal: AbortSignal): Promise<Map<string, Item>> {
    const { path, query } = this.source;
    this.asOf = this.clock.now();
    let next: string | undefined;
    do {
      const page = await this.api.request<{
        items?: ApiObject[];
        metadata?: V1ListMeta & { continue?: string };
      } | null>({ path, query: { ...query, limit: PAGE_SIZE, continue: next } }, signal);
      if (!Array.isArray(page?.items)) throw new Error(`the reply on ${path} is no list; check the API's address`);
      for (const raw of page.items) this.items.set(idOf(raw), this.slim(raw));
      this.version = page.metadata?.resourceVersion;
      next = page.metadata?.continue;
    } while (next);
    return this.items;
  }

  /** Without the right, or in a cluster that lacks the kind, it stays empty, which is never out of date. */
  async listIfAllowed(signal: AbortSignal): Promise<void> {
    this.isForbidden = !(await this.list(signal).catch(tolerate(403, 404)));
    if (this.isForbidden) this.asOf = Infinity;
  }

  /** Keeps a listed collection up to date, until that fails. */
  async follow(changed: () => void, signal: AbortSignal): Promise<never> {
    const watch = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: String(WATCH_MS / 1000) };
    while (this.isForbidden) {
      await this.clock.sleep(FORBIDDEN_MS, signal);
      await this.listIfAllowed(signal);
    }
    for (;;) {
      const startedAt = this.clock.now();
      const request = { ...this.source, query: { ...this.source.query, ...watch, resourceVersion: this.version } };
      await this.api.stream<WatchEvent>(request, 2 * WATCH_MS, signal, (event) => {
        this.apply(event);
        changed();
      });
      // A server that shuts down, or whose client reads too slowly, ends a watch early and with changes untold.
      if (this.clock.now() - startedAt < WATCH_MS * 0.9) await this.clock.sleep(500, signal);
      else this.asOf = this.clock.now();
      changed();
    }
  }

  private apply(event: WatchEvent): void {
    if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object);
    if (event.type === 'DELETED') this.items.delete(idOf(event.object));
    else if (event.type !== 'BOOKMARK') this.items.set(idOf(event.object), this.slim(event.object));
    this.version = event.object.metadata?.resourceVersion;
  }
}
