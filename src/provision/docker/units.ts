import type Docker from 'dockerode';
import type { ObservedNode } from '../../model/observation.js';
import type { Labels, Unit } from '../../model/snapshot.js';
import { isOwnContainer, RUNS_POOLSCALE } from '../own-host.js';
import { type Container, hasFlag, labelOf, LABELS, nameOf, networksOf, referenceOf, shortId } from './container.js';
import type { Inventory } from './inventory.js';

/** A container that is never started stops counting as work after this long. */
const START_EXPECTED_MS = 10 * 60_000;
const DEFAULT_CPU_PERIOD = 100_000;

/** Whether it is work: running, paused, restarting or about to start. */
export function isWork({ State, Created }: Container, now: number): boolean {
  if (State.Running) return true;
  return State.Status === 'created' && !State.Error && now - Date.parse(Created) < START_EXPECTED_MS;
}

/** What an engine's containers mean for its node. `poolWork` has the ids of the work on all the pool's nodes. */
export function workloadOf(
  inventory: Inventory,
  poolWork: ReadonlySet<string>,
): Pick<ObservedNode, 'units' | 'claimed' | 'localData' | 'keep'> {
  const { containers, now } = inventory;
  // While a copy's original is there, the two are one unit, in the original's place.
  const copies = containers.filter((container) => poolWork.has(labelOf(container, LABELS.movedFrom) ?? ''));
  const others = containers.filter((container) => !copies.includes(container));
  const work = others.filter((container) => isWork(container, now));
  const needed = new Set(work.flatMap(claimsOf));
  const copy = copies.find((container) => isWork(container, now));
  return {
    units: work.map((container) => unitOf(container, inventory)),
    claimed: [...new Set(others.flatMap(heldBy))].filter((claim) => !needed.has(claim)),
    ...(others.some((container) => !isWork(container, now) && localDataOf(container)) && { localData: true }),
    ...(copy && { keep: `holds a copy of ${nameOf(copy)} from a move that has not ended` }),
    ...(containers.some(({ Id }) => isOwnContainer(Id)) && { keep: RUNS_POOLSCALE }),
  };
}

function unitOf(container: Container, inventory: Inventory): Unit {
  const { MemoryReservation, Memory, NanoCpus, CpuQuota = 0, CpuPeriod } = container.HostConfig;
  const memory = MemoryReservation || Memory;
  const cpu = NanoCpus ? NanoCpus / 1e9 : Math.max(0, CpuQuota) / (CpuPeriod || DEFAULT_CPU_PERIOD);
  const daemon = hasFlag(container, LABELS.daemon);
  const pinnedBecause = daemon ? undefined : pinOf(container, inventory);
  const selector = selectorOf(container);
  return {
    id: container.Id,
    name: nameOf(container),
    app: appOf(container),
    ...(memory ? { memory } : {}),
    ...(cpu ? { cpu } : {}),
    claims: Object.fromEntries(claimsOf(container).map((claim) => [claim, 1])),
    ...(Object.keys(selector).length > 0 && { selector }),
    ...(daemon && { daemon }),
    ...(pinnedBecause && { pinned: true, pinnedBecause }),
    ...(localDataOf(container) && { localData: true }),
    ...(labelOf(container, LABELS.rebalance) === 'false' && { rebalance: false }),
  };
}

export function appOf(container: Container): string {
  const compose = ['project', 'service'].flatMap((key) => labelOf(container, `com.docker.compose.${key}`) ?? []);
  return labelOf(container, LABELS.app) || compose.join('/') || (referenceOf(container)?.canonical ?? container.Image);
}

function selectorOf(container: Container): Labels {
  return Object.fromEntries(
    Object.entries(container.Config.Labels ?? {})
      .filter(([key]) => key.startsWith(LABELS.selector))
      .map(([key, value]) => [key.slice(LABELS.selector.length), value]),
  );
}

type PortMap = Record<string, Docker.PortBinding[] | null>;

/** The name and host ports that a container needs wherever it runs. */
function claimsOf(container: Container): string[] {
  const ports =
    container.HostConfig.NetworkMode === 'host'
      ? Object.keys(container.Config.ExposedPorts ?? {}).map((port) => `port:${port}`)
      : portClaims(container.HostConfig.PortBindings as PortMap | null);
  return [...new Set([`name:${nameOf(container)}`, ...ports])];
}

/** Its claims, and the ports that the engine chose for it. */
function heldBy(container: Container): string[] {
  return [...new Set([...claimsOf(container), ...portClaims(container.NetworkSettings.Ports)])];
}

/** The addresses of its host that it publishes a port on, where they are that host's alone. */
function boundAddresses(container: Container): string[] {
  return Object.values((container.HostConfig.PortBindings as PortMap | null) ?? {})
    .flatMap((bindings) => bindings ?? [])
    .map(({ HostIp = '' }) => HostIp)
    .filter((address) => !['', '0.0.0.0', '::', '::1'].includes(address) && !address.startsWith('127.'));
}

/** A binding to no port, to port 0 or to a range leaves the choice to the engine. */
function portClaims(ports: PortMap | null): string[] {
  return Object.entries(ports ?? {}).flatMap(([port, bindings]) =>
    (bindings ?? [])
      .filter(({ HostPort = '' }) => /^[1-9]\d*$/.test(HostPort))
      .map(({ HostPort }) => `port:${HostPort}/${port.split('/')[1] ?? 'tcp'}`),
  );
}

const STATE_PHRASES: Record<string, string> = {
  created: 'has not started yet',
  paused: 'is paused',
  restarting: 'is restarting',
};

/** What it would lose with its host, as a phrase. */
function localDataOf(container: Container): string | undefined {
  if (hasFlag(container, LABELS.daemon) || hasFlag(container, LABELS.disposable)) return undefined;
  for (const { Type, Name, Source, RW } of container.Mounts ?? []) {
    // Nothing tells whether a plugin's volume can be reached from another host.
    if (Type === 'volume') return `has the local volume ${Name}`;
    if (Type === 'bind' && RW) return `has the writable bind mount ${Source}`;
  }
  return undefined;
}

/** Why a container can't move from one engine to another, if it can't. */
export function obstacleTo(container: Container, here: Inventory, there: Inventory): string | undefined {
  const pin = hasFlag(container, LABELS.daemon) ? 'is a daemon' : pinOf(container, here);
  if (pin) return `it ${pin}`;
  const held = new Set(there.containers.flatMap(heldBy));
  const taken = claimsOf(container).find((claim) => held.has(claim));
  return taken && `the ${taken.replace(':', ' ')} is taken there`;
}

/** Why a container must stay where it is, as a phrase. */
function pinOf(container: Container, inventory: Inventory): string | undefined {
  if (isOwnContainer(container.Id)) return 'is poolscale itself';
  return (
    localDataOf(container) ??
    (hasFlag(container, LABELS.movable) ? undefined : `lacks the label ${LABELS.movable}=true`) ??
    STATE_PHRASES[container.State.Status] ??
    ownerOf(container) ??
    networkTie(container, inventory.networkDrivers) ??
    containerTie(container, inventory.containers)
  );
}

function ownerOf(container: Container): string | undefined {
  if (labelOf(container, 'com.docker.swarm.task.id')) return 'is a Swarm task';
  if (labelOf(container, 'com.docker.compose.oneoff') === 'True') return 'is a one-off Compose job';
  return undefined;
}

function networkTie(container: Container, drivers: Map<string, string>): string | undefined {
  for (const [name, { IPAMConfig }] of networksOf(container)) {
    const address = IPAMConfig?.IPv4Address || IPAMConfig?.IPv6Address;
    if (address) return `has the fixed address ${address}`;
    const driver = drivers.get(name) ?? 'bridge';
    if (!['bridge', 'host', 'null'].includes(driver)) return `is on the ${driver} network ${name}`;
  }
  const [bound] = boundAddresses(container);
  return bound && `publishes a port on its host's address ${bound}`;
}

function containerTie(container: Container, neighbours: Container[]): string | undefined {
  const [own] = tiesOf(container);
  if (own) return `${own.phrase} another container`;
  const isThis = (reference: string): boolean =>
    reference === nameOf(container) ||
    (reference.startsWith(shortId(container.Id)) && container.Id.startsWith(reference));
  const dependant = neighbours.find((other) => other.State.Running && tiesOf(other).some(({ to }) => isThis(to)));
  return dependant && `is needed on its host by ${nameOf(dependant)}`;
}

/** The containers, by name or id, that it needs on the same host. */
function tiesOf(container: Container): { phrase: string; to: string }[] {
  const { NetworkMode, PidMode, IpcMode } = container.HostConfig;
  const { Links, VolumesFrom } = container.HostConfig as Record<string, string[] | null | undefined>;
  const shared = [NetworkMode, PidMode, IpcMode].flatMap((mode) => /^container:(.+)/.exec(mode ?? '')?.[1] ?? []);
  const links = [Links, ...networksOf(container).map(([, endpoint]) => endpoint.Links as string[] | null)].flat();
  return [
    ...shared.map((to) => ({ phrase: 'shares a namespace with', to })),
    ...links.flatMap((to) => (to ? { phrase: 'is linked to', to } : [])),
    ...(VolumesFrom ?? []).map((to) => ({ phrase: 'takes volumes from', to })),
  ].map(({ phrase, to }) => ({ phrase, to: to.replace(/^\/|:.*$/g, '') }));
}
