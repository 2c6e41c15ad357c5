import type Docker from 'dockerode';
import { z } from 'zod';
import type { Clock } from '../../util/clock.js';
import { remember } from '../../util/collections.js';
import { Details } from '../details.js';
import { tolerate } from '../http.js';
import { type Container, ownNetworksOf } from './container.js';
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

const inspections = new WeakMap<Engine, { since: number; details: Details<Docker.ContainerInfo, Container> }>();

/** Inspects only the containers that are new, have changed or were last inspected a while ago. */
export async function readInventory(
  engine: Engine,
  info: EngineInfo,
  clock: Clock,
  { fresh, signal }: { fresh: boolean; signal: AbortSignal },
): Promise<Inventory> {
  if (fresh || clock.now() - (inspections.get(engine)?.since ?? 0) >= INSPECTION_LIFE_MS) inspections.delete(engine);
  const containers = await readContainers(engine, clock, signal);
  const networks = containers.flatMap(ownNetworksOf).length > 0 ? await listNetworks(engine, signal) : [];
  const networkDrivers = new Map(networks.map(({ Name, Driver }) => [Name, Driver]));
  return { containers, networkDrivers, now: Date.parse(info.SystemTime) };
}

async function readContainers(engine: Engine, clock: Clock, signal: AbortSignal): Promise<Container[]> {
  const { details } = remember(inspections, engine, () => ({
    since: clock.now(),
    details: new Details<Docker.ContainerInfo, Container>(summaryOf, INSPECTIONS_AT_ONCE),
  }));
  for (let listing = 1; listing <= MOST_LISTINGS; listing++) {
    const entries = await listContainers(engine, signal);
    const found = await details.load(entries, ({ Id }) => inspect(engine, Id, signal));
    // One that vanished may have a successor that the listing missed.
    if (found.size === entries.length) return [...found.values()];
  }
  throw new Error(`the containers on ${engine.label} changed while they were read`);
}

function summaryOf({ Id, State, Names, Ports, NetworkSettings }: Docker.ContainerInfo): string {
  const ports = (Ports ?? []).map(({ PublicPort }) => PublicPort).sort();
  return JSON.stringify([Id, State, Names, ports, Object.keys(NetworkSettings?.Networks ?? {})]);
}
