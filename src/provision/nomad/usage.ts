import pLimit from 'p-limit';
import { z } from 'zod';
import { sum } from '../../model/numbers.js';
import type { Used } from '../../model/snapshot.js';
import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import { withDeadline } from '../../util/deadline.js';
import { HttpError } from '../http.js';
import type { Measurement, MeasureRequest } from '../provisioner.js';
import { isWorthSampling, reading, sample, type Source } from '../sampling.js';
import type { NomadApi } from './api.js';
import { jobRights } from './reader.js';
import { listOf, mapOf, type NomadState, type Placed } from './state.js';
import type { CoreRates } from './view.js';

/** All go through one agent, which takes 100 connections from an address. */
const NODES_AT_ONCE = 16;
const REQUESTS_TO_A_NODE = 2;
/** A client answers from memory, so one that takes longer is cut off from its server. */
const LONGEST_REQUEST_MS = 5000;
/** It allows for a client's clock being off, and for a long `collection_interval`. */
const STALE_MS = 120_000;
const UNKNOWN_ALLOCATION = /unknown allocation|alloc not found/i;
const NO_FIGURES = 'its client collects none; add telemetry { publish_allocation_metrics = true } to its config';

const figure = z.number().default(0);
const taskStats = z.object({
  /** In nanoseconds. */
  Timestamp: z.number(),
  ResourceUsage: z.object({
    CpuStats: z.object({ TotalTicks: figure, Measured: listOf(z.string()) }).nullish(),
    MemoryStats: z.object({ RSS: figure, Cache: figure, Usage: figure }).nullish(),
  }),
});
const statsReply = z.object({ Tasks: mapOf(taskStats) });

type TaskStats = z.output<typeof taskStats>;

export function measureAllocations(
  state: NomadState,
  { nodes, signal }: MeasureRequest,
  { api, rates, clock }: { api: NomadApi; rates: CoreRates; clock: Clock },
): Promise<Measurement> {
  const wanted = new Set(nodes.filter(isWorthSampling).map(({ id }) => id));
  const running = groupBy(
    state.allocations.filter(({ ClientStatus }) => ClientStatus === 'running'),
    ({ NodeID }) => NodeID,
  );
  const sources = state.nodes.flatMap((node): Source[] => {
    const allocations = running.get(node.ID);
    if (!allocations || !wanted.has(node.ID)) return [];
    const read: Source['read'] = async (take, limit) => {
      const queue = pLimit(REQUESTS_TO_A_NODE);
      const readOne = async (allocation: Placed): Promise<TaskStats[] | undefined> => {
        const tasks = await statsOf(api, allocation, limit);
        const used = tasks && usedBy(tasks, rates.of(node), clock.now());
        if (used) take(allocation.ID, used);
        return tasks;
      };
      const all = await queue.map(allocations, readOne).finally(() => queue.clearQueue());
      if (all.every((tasks) => tasks?.length === 0)) throw new Error(NO_FIGURES);
      if (all.every((tasks) => tasks?.every((task) => isStale(task, clock.now()))))
        throw new Error("its figures are over 2 minutes old; check its clock and its client's collection_interval");
    };
    return [{ name: node.Name, read }];
  });
  return sample(sources, NODES_AT_ONCE, signal);
}

/** Those of its tasks that run, or nothing if the allocation has gone. */
async function statsOf(
  api: NomadApi,
  { ID, Namespace }: Placed,
  signal: AbortSignal,
): Promise<TaskStats[] | undefined> {
  const call = { path: `client/allocation/${ID}/stats`, query: { namespace: Namespace }, needs: jobRights('*') };
  try {
    const bound = { what: "its client's answer", ms: LONGEST_REQUEST_MS, signal };
    return Object.values((await withDeadline(bound, (limit) => api.read(call, statsReply, limit))).Tasks);
  } catch (error) {
    if (error instanceof HttpError && UNKNOWN_ALLOCATION.test(error.message)) return undefined;
    throw error;
  }
}

function isStale({ Timestamp }: TaskStats, now: number): boolean {
  return now - Timestamp / 1e6 > STALE_MS;
}

/** A task that has ended keeps its last figures, so a stale one is left out of the sum. */
function usedBy(all: TaskStats[], mhzPerCore: number, now: number): Used | undefined {
  const tasks = all.filter((task) => !isStale(task, now)).map(({ ResourceUsage }) => ResourceUsage);
  const hasCpu = tasks.every(({ CpuStats }) => CpuStats?.Measured.length);
  // A driver gives either the resident size or, under cgroup v2, a total with the page cache in it.
  const memories = tasks.map(({ MemoryStats: stats }) => (stats ? stats.RSS || stats.Usage - stats.Cache : 0));
  return reading({
    cpu: hasCpu ? sum(tasks, ({ CpuStats }) => CpuStats?.TotalTicks ?? 0) / mhzPerCore : undefined,
    memory: sum(memories, (bytes) => Math.max(0, bytes)) || undefined,
  });
}
