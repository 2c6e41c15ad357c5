import type { ObservedNode } from '../../model/observation.js';
import type { Labels, Unit } from '../../model/snapshot.js';
import { isOwnContainer, RUNS_POOLSCALE } from '../own-host.js';
import {
  boundAddresses,
  claimsOf,
  type Container,
  hasFlag,
  heldBy,
  labelOf,
  LABELS,
  nameOf,
  networksOf,
  referenceOf,
  SHORT_ID_LENGTH,
} from './container.js';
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

/** Why a container must stay where it is, as a phrase. */
export function pinOf(container: Container, inventory: Inventory): string | undefined {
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
    reference === nameOf(container) || (reference.length >= SHORT_ID_LENGTH && container.Id.startsWith(reference));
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
