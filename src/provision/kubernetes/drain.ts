import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import type { ActionContext, NodeRef, UnitMove } from '../provisioner.js';
import { type DrainProgress, untilDrained, type WaitingUnit } from '../scheduler/drain.js';
import type { Cluster, PodFilter } from './cluster.js';
import { hasStopped, isLeaving, type Pod } from './model/pod.js';
import type { Nodes } from './nodes.js';

/** How long a controller gets to replace a pod that is gone. It may have been scaled down meanwhile. */
const REPLACEMENT_MS = 15_000;
const TEMPLATE_HASH = 'pod-template-hash';

/** The pods of one controller, or a lone pod that has none. */
interface Workload {
  /** Those to evict. */
  victims: Pod[];
  /** All of the controller's, when the drain began. */
  before: Pod[];
  /** When an evicted pod of it was last seen. */
  lastLeftAt: number;
}

interface Progress extends DrainProgress {
  /** The pods whose turn it is. */
  next: Pod[];
}

/**
 * Evicts the pods that the moves name, and no others. Each workload loses one pod at a time, and the next only once the
 * scheduler has placed the last one's replacement, so a wrong proof of fit strands at most one pod of each.
 */
export async function drain(
  node: NodeRef,
  moves: UnitMove[],
  action: ActionContext,
  { cluster, nodes, clock }: { cluster: Cluster; nodes: Nodes; clock: Clock },
): Promise<void> {
  const { signal } = action;
  const planned = new Set(moves.map(({ unit }) => unit));
  const victims = [...(await cluster.listPods([{ node: node.id }], signal)).values()]
    .filter((pod) => planned.has(pod.id) && !isLeaving(pod))
    .sort((a, b) => (b.profile.unit.memory ?? 0) - (a.profile.unit.memory ?? 0));
  const filters = [{ node: node.id }, ...siblingFilters(victims)];
  const readPods = async (): Promise<Pod[]> => [...(await cluster.listPods(filters, signal)).values()];
  const atFirst = groupBy(await readPods(), workloadOf);
  const workloads = new Map<string, Workload>();
  for (const [key, own] of groupBy(victims, workloadOf))
    workloads.set(key, { victims: own, before: atFirst.get(key) ?? [], lastLeftAt: -Infinity });
  const refused = new Set<string>();
  await untilDrained<Progress>({
    waitingBefore: [...workloads.values()].flatMap(({ before }) => waitingAmong(before)),
    look: async () => progressOf(node.id, workloads, await readPods(), clock.now()),
    async advance({ next }) {
      for (const pod of next) {
        const refusal = await nodes.evict(pod, node, action);
        if (refusal === undefined) {
          await action.step(`evicted ${pod.id}`);
          const workload = workloads.get(workloadOf(pod));
          if (workload) workload.lastLeftAt = clock.now();
        } else if (!refused.has(pod.uid)) {
          refused.add(pod.uid);
          await action.step(`waiting to evict ${pod.id}: ${refusal}`);
        }
      }
    },
    clock,
    signal,
  });
}

function workloadOf({ profile, uid }: Pod): string {
  return profile.owner ?? uid;
}

/** Filters that between them pass every pod of the victims' controllers. */
function siblingFilters(victims: Pod[]): PodFilter[] {
  const owned = victims.filter(({ profile }) => profile.owner);
  return [...groupBy(owned, ({ profile }) => profile.namespace)].map(([namespace, pods]) => {
    const hashes = new Set(pods.map(({ profile }) => profile.labels[TEMPLATE_HASH]));
    return {
      namespace,
      labelSelector: hashes.has(undefined) ? undefined : `${TEMPLATE_HASH} in (${[...hashes].join()})`,
    };
  });
}

function waitingAmong(pods: Pod[]): WaitingUnit[] {
  return pods
    .filter(({ phase }) => phase === 'unschedulable')
    .map((pod) => ({ owner: workloadOf(pod), name: pod.id, because: pod.because }));
}

function keepsOthersOffItsZone({ profile }: Pod): boolean {
  return profile.unit.apart?.some(({ by }) => by !== undefined) ?? false;
}

function progressOf(node: string, workloads: Map<string, Workload>, pods: Pod[], now: number): Progress {
  const podsOf = groupBy(pods, workloadOf);
  const shuttingDown = pods.filter(
    (pod) => pod.node === node && isLeaving(pod) && !hasStopped(pod, now) && !pod.profile.unit.daemon,
  );
  const progress: Progress = { done: shuttingDown.length === 0, waiting: [], next: [] };
  for (const [key, workload] of workloads) {
    const { victims, before } = workload;
    const current = podsOf.get(key) ?? [];
    const gained = (test: (pod: Pod) => boolean): number => current.filter(test).length - before.filter(test).length;
    // A StatefulSet makes the new pod only once the old one is gone.
    if (shuttingDown.some((pod) => workloadOf(pod) === key)) workload.lastLeftAt = now;
    const expectsMore = victims[0]?.profile.owner !== undefined && now - workload.lastLeftAt < REPLACEMENT_MS;
    const replaced = !expectsMore || gained((pod) => !isLeaving(pod)) >= 0;
    const placed = replaced && gained(({ phase }) => phase === 'unscheduled') <= 0;
    const next = victims.find(({ uid }) => current.some((pod) => pod.uid === uid && !isLeaving(pod)));
    const waiting = waitingAmong(current);
    // Until an evicted pod has stopped, an anti-affinity may keep replacements out of its whole zone.
    const mayBeKeptOut = shuttingDown.length > 0 && [...victims, ...shuttingDown].some(keepsOthersOffItsZone);
    const isEarly = mayBeKeptOut && waiting.length > waitingAmong(before).length;
    if (next && placed && !isEarly) progress.next.push(next);
    if (!isEarly) progress.waiting.push(...waiting);
    progress.done &&= !next && placed && gained(({ phase }) => phase === 'starting') <= 0;
  }
  return progress;
}
