import type Docker from 'dockerode';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Clock } from '../../util/clock.js';
import { tolerate } from '../http.js';
import { type Container, isBuiltInNetwork, networksOf } from './container.js';
import type { Engine } from './engine/engine.js';

const INSPECTIONS_AT_ONCE = 4;
const MOST_LISTINGS = 3;
/** `docker update` changes limits and leaves no trace in a listing, so an inspection is trusted only this long. */
const INSPECTION_LIFE_MS = 60_000;

const infoSchema = z.object({
  ID: z.string(),
  Name: z.string(),
  MemTotal: z.number(),
  NCPU: z.number(),
  Labels: z.array(z.string()).nullish(),
  SystemTime: z.string(),
  ServerVersion: z.string(),
});

export type EngineInfo = z.output<typeof infoSchema>;

/** Everything on one engine. */
export interface Inventory {
  /** Stopped ones too. */
  containers: Container[];
  /** By the network's name. */
  networkDrivers: Map<string, string>;
  /** By the engine's clock. */
  now: number;
}

interface Inspection {
  container: Container;
  /** What the listing said of it. */
  summary: string;
  time: number;
}

export function readInfo(engine: Engine, signal: AbortSignal): Promise<EngineInfo> {
  return engine.request('reaching Docker', { signal }, async (docker) => {
    const { data } = infoSchema.safeParse(await docker.info());
    if (!data) throw new Error('what answers there is no Docker engine');
    return data;
  });
}

/** A container by its id, or `undefined` if the engine says that there is none. */
export function inspect(engine: Engine, id: string, signal?: AbortSignal): Promise<Container | undefined> {
  return engine
    .request('inspecting a container', { signal }, (docker) => docker.getContainer(id).inspect())
    .catch(tolerate(404));
}

export function listContainers(engine: Engine, signal?: AbortSignal): Promise<Docker.ContainerInfo[]> {
  return engine.request('listing containers', { signal }, (docker) => docker.listContainers({ all: true }));
}

export function listNetworks(engine: Engine, signal?: AbortSignal): Promise<Docker.NetworkInspectInfo[]> {
  return engine.request('listing networks', { signal }, (docker) => docker.listNetworks());
}

const inspections = new WeakMap<Engine, Map<string, Inspection>>();

/** Inspects only the containers that are new, have changed or were last inspected a while ago. */
export async function readInventory(
  engine: Engine,
  info: EngineInfo,
  clock: Clock,
  { fresh, signal }: { fresh: boolean; signal: AbortSignal },
): Promise<Inventory> {
  if (fresh) inspections.delete(engine);
  const containers = await readContainers(engine, clock, signal);
  const hasOwnNetwork = containers.flatMap(networksOf).some(([name]) => !isBuiltInNetwork(name));
  const networks = hasOwnNetwork ? await listNetworks(engine, signal) : [];
  const networkDrivers = new Map(networks.map(({ Name, Driver }) => [Name, Driver]));
  return { containers, networkDrivers, now: Date.parse(info.SystemTime) };
}

async function readContainers(engine: Engine, clock: Clock, signal: AbortSignal): Promise<Container[]> {
  const limit = pLimit(INSPECTIONS_AT_ONCE);
  let known = inspections.get(engine);
  const inspectUnlessKnown = async (entry: Docker.ContainerInfo): Promise<Inspection | undefined> => {
    const [last, summary, time] = [known?.get(entry.Id), summaryOf(entry), clock.now()];
    if (last?.summary === summary && time - last.time < INSPECTION_LIFE_MS) return last;
    const container = await inspect(engine, entry.Id, signal);
    return container && { container, summary, time };
  };
  for (let listing = 1; listing <= MOST_LISTINGS; listing++) {
    const results = await limit
      .map(await listContainers(engine, signal), inspectUnlessKnown)
      .finally(() => limit.clearQueue());
    const found = results.filter((result) => result !== undefined);
    known = new Map(found.map((result) => [result.container.Id, result]));
    inspections.set(engine, known);
    // One that vanished may have a successor that the listing missed.
    if (found.length === results.length) return found.map(({ container }) => container);
  }
  throw new Error(`the containers on ${engine.label} changed while they were read`);
}

function summaryOf({ State, Names, Ports, NetworkSettings }: Docker.ContainerInfo): string {
  const ports = (Ports ?? []).map(({ PublicPort }) => PublicPort).sort();
  return JSON.stringify([State, Names, ports, Object.keys(NetworkSettings?.Networks ?? {})]);
}
