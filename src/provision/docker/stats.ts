import pLimit from 'p-limit';
import type { Used } from '../../model/snapshot.js';
import type { Clock } from '../../util/clock.js';
import { HttpError, tolerate } from '../http.js';
import type { Engine } from './engine/engine.js';

export const ENGINES_AT_ONCE = 64;
/** Before this API, that of Docker 25, an engine reads its containers once a second and answers all who wait then. */
const PROMPT_SINCE_API = 1.44;
const MOST_CONNECTIONS = 16;
/** For an engine that answers at once. */
const CONTAINERS_A_CONNECTION = 25;
const SECOND_LOOK_MS = 1000;
/** Two looks give a mean of the present only if they are this far apart. The host's counter goes in steps of 10 ms. */
const SHORTEST_SPAN_NS = 0.5e9;
const LONGEST_SPAN_NS = 300e9;
const STEADY_GROWTH = 1.1;

/** The parts of the reply that are read. A container that does not run has none of them. */
interface Stats {
  cpu_stats?: { cpu_usage?: { total_usage?: number }; system_cpu_usage?: number; online_cpus?: number };
  memory_stats?: { usage?: number; stats?: Record<string, number | undefined> | null };
}

/** Counters that only rise while a container runs. */
interface Counters {
  /** Nanoseconds of CPU time, as is `host`, which counts idle time too. */
  own: number;
  host: number;
  cores: number;
  pageFaults: number;
}

/** By the container's id. Each sample replaces an engine's map, which forgets the containers that have gone. */
const lastCounters = new WeakMap<Engine, Map<string, Counters>>();

/** Measures containers of one engine, with one request for each that the previous call saw. */
export async function measureContainers(
  engine: Engine,
  ids: string[],
  take: (id: string, used: Used) => void,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
): Promise<void> {
  const earlier = lastCounters.get(engine);
  const latest = new Map<string, Counters>();
  lastCounters.set(engine, latest);
  const again: string[] = [];
  const looker = new Looker(engine, signal);
  await looker.lookAt(ids, (id, counters, memory) => {
    const before = earlier?.get(id);
    const cpu = before && !mayHaveRestarted(before, counters) ? coresBetween(before, counters) : undefined;
    if (cpu === undefined) again.push(id);
    latest.set(id, counters);
    take(id, { cpu, memory });
  });
  if (again.length > 0 && !looker.isSilent) {
    await clock.sleep(SECOND_LOOK_MS, signal);
    await looker.lookAt(again, (id, counters, memory) => {
      take(id, { cpu: coresBetween(latest.get(id) ?? counters, counters), memory });
      latest.set(id, counters);
    });
  }
  if (looker.failure) throw looker.failure;
}

/** Asks one engine about containers. It passes over those that are gone or stopped, and keeps the first failure. */
class Looker {
  failure?: Error;
  /** An error with a status may be that of one container. After one without, the rest would fail or hang alike. */
  isSilent = false;

  constructor(
    private readonly engine: Engine,
    private readonly signal: AbortSignal,
  ) {}

  async lookAt(ids: string[], seen: (id: string, counters: Counters, memory?: number) => void): Promise<void> {
    const { engine, signal } = this;
    const limit = pLimit(connectionsFor(engine, ids.length));
    await limit.map(ids, async (id) => {
      if (this.isSilent) return;
      try {
        const path = `/containers/${id}/stats?stream=false&one-shot=true`;
        const stats = (await engine.get('reading stats', path, signal).catch(tolerate(404, 409))) as Stats | undefined;
        limit.concurrency = connectionsFor(engine, ids.length);
        const counters = stats && countersOf(stats);
        if (counters) seen(id, counters, memoryOf(stats));
      } catch (error) {
        this.failure ??= error as Error;
        this.isSilent ||= !(error instanceof HttpError && error.status);
      }
    });
  }
}

function connectionsFor({ apiVersion = Infinity }: Engine, containers: number): number {
  const wanted = apiVersion < PROMPT_SINCE_API ? containers : Math.ceil(containers / CONTAINERS_A_CONNECTION);
  return Math.max(1, Math.min(wanted, MOST_CONNECTIONS));
}

function countersOf({ cpu_stats: cpu, memory_stats: memory }: Stats): Counters | undefined {
  const { system_cpu_usage: host, online_cpus: cores, cpu_usage: usage } = cpu ?? {};
  if (!usage?.total_usage || !host || !cores) return undefined;
  return { own: usage.total_usage, host, cores, pageFaults: memory?.stats?.pgfault ?? 0 };
}

/** Less the page cache that the kernel would give up first, as in `docker stats`. cgroup v1 has both keys. */
function memoryOf({ memory_stats: { usage, stats } = {} }: Stats): number | undefined {
  if (!usage) return undefined;
  const cache = stats?.total_inactive_file ?? stats?.inactive_file ?? 0;
  return cache < usage ? usage - cache : usage;
}

function coresBetween(before: Counters, now: Counters): number | undefined {
  const span = (now.host - before.host) / now.cores;
  const hasFallen = now.own < before.own || now.pageFaults < before.pageFaults;
  return hasFallen || span < SHORTEST_SPAN_NS || span > LONGEST_SPAN_NS ? undefined : (now.own - before.own) / span;
}

/** A restart begins the count afresh, and may pass the old one. Then it has leapt, and is no more than the span holds. */
function mayHaveRestarted(before: Counters, now: Counters): boolean {
  return now.own > before.own * STEADY_GROWTH && now.own <= now.host - before.host;
}
