import pLimit from 'p-limit';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Labels } from '../../model/snapshot.js';
import { messageOf } from '../../util/errors.js';
import type { ObserveRequest, PoolObservation } from '../provisioner.js';
import type { FixedHost } from './config.js';
import { type Engine, EngineError } from './engine/engine.js';
import type { Hosts } from './hosts.js';
import { type EngineInfo, type Inventory, type InventoryReader, readInfo } from './inventory.js';
import { isOwnMachine } from './self.js';
import { isWork, RUNS_POOLSCALE, workloadOf } from './units.js';

const HOSTS_AT_ONCE = 64;
const IS_FIXED = "is one of the provisioner's fixed nodes";
const LOCKED_OUT = 'may be healthy, with only poolscale unable to get in';

export interface Sources {
  fixed: FixedHost[];
  hosts: Hosts;
  inventories: InventoryReader;
}

interface Target {
  id: string;
  labels: Labels;
  engine(): Engine;
  machine?: KnownMachine;
  /** The host name that its engine must report, where nothing else tells it from another machine. */
  hostname?: string;
  keep?: string;
}

interface Reading extends Target {
  info?: EngineInfo;
  inventory?: Inventory;
  problem?: string;
}

export async function readPool(pool: string, request: ObserveRequest, sources: Sources): Promise<PoolObservation> {
  const targets = [...machineTargets(pool, request, sources), ...fixedTargets(pool, request, sources)];
  const all = await pLimit(HOSTS_AT_ONCE).map(targets, (target) => readHost(target, request, sources.inventories));
  const readings = withoutRepeats(all);
  const work = new Set(readings.flatMap(({ inventory }) => (inventory ? workIds(inventory) : [])));
  return { nodes: readings.map((reading) => nodeOf(reading, work)), pending: [] };
}

function machineTargets(pool: string, { machines, only }: ObserveRequest, { fixed, hosts }: Sources): Target[] {
  const sharesAddress = (machine: KnownMachine): boolean =>
    machines.some((other) => other.key !== machine.key && hosts.addressOf(other) === hosts.addressOf(machine));
  // One that lacks the address that connectBy asks for is reported too, or it would pass for dead.
  const hasAddress = ({ addresses }: KnownMachine): boolean => Boolean(addresses.private || addresses.public);
  return machines
    .filter((machine) => machine.pool === pool && hasAddress(machine) && (!only || only.includes(machine.key)))
    .map((machine) => ({
      id: machine.key,
      labels: machine.labels,
      engine: () => hosts.ofMachine(machine),
      machine,
      hostname: machine.identities.length === 0 && sharesAddress(machine) ? machine.name : undefined,
      ...(fixed.some((host) => hosts.isListedAs(machine, host)) && { keep: IS_FIXED }),
      ...(isOwnMachine(machine) && { keep: RUNS_POOLSCALE }),
    }));
}

function fixedTargets(pool: string, { machines, only }: ObserveRequest, { fixed, hosts }: Sources): Target[] {
  if (only) return [];
  const reachable = machines.filter((machine) => hosts.addressOf(machine));
  return fixed
    .filter((host) => host.pool === pool && !reachable.some((machine) => hosts.isListedAs(machine, host)))
    .map((host) => ({ id: host.address.text, labels: host.labels, engine: () => hosts.ofFixed(host) }));
}

async function readHost(target: Target, request: ObserveRequest, inventories: InventoryReader): Promise<Reading> {
  const reading: Reading = { ...target };
  try {
    const engine = target.engine();
    const info = await readInfo(engine, request.signal);
    if (target.hostname && ![info.Name, info.Name.split('.')[0]].includes(target.hostname)) {
      throw new Error(`another machine has the same address, and the host there calls itself ${info.Name}`);
    }
    reading.info = info;
    reading.inventory = await inventories.read(engine, info, request);
  } catch (error) {
    // Being told to stop says nothing about the host.
    request.signal.throwIfAborted();
    reading.problem = messageOf(error);
    if (!reading.info && !(error instanceof EngineError && error.engineIsDown)) reading.keep ??= LOCKED_OUT;
  }
  return reading;
}

/** Drops each fixed host that is an earlier reading's engine under another address. */
function withoutRepeats(readings: Reading[]): Reading[] {
  const byEngine = new Map<string, Reading>();
  return readings.filter((reading) => {
    if (!reading.info) return true;
    // Hosts that were cloned from one disk image share the engine's id.
    const key = `${reading.info.ID} ${reading.info.Name}`;
    const first = byEngine.get(key);
    if (!first) byEngine.set(key, reading);
    if (!first || reading.machine) return true;
    if (first.machine) first.keep ??= IS_FIXED;
    return false;
  });
}

function workIds({ containers, now }: Inventory): string[] {
  return containers.filter((container) => isWork(container, now)).map(({ Id }) => Id);
}

function nodeOf({ id, labels, machine, keep, info, inventory, problem }: Reading, work: Set<string>): ObservedNode {
  return {
    id,
    // No scheduler gives a host's containers up, and they may outlive its engine, so it is never known to be down.
    ...(info ? { state: 'ready' } : { state: 'unready', unseen: true }),
    ...(machine && { machine: machine.key }),
    ...(info?.MemTotal ? { memory: info.MemTotal } : {}),
    ...(info?.NCPU ? { cpu: info.NCPU } : {}),
    labels: { ...engineLabels(info), ...labels },
    ...(inventory ? workloadOf(inventory, work) : { units: null, problem }),
    ...(keep && { keep }),
  };
}

function engineLabels(info: EngineInfo | undefined): Labels {
  const pairs = (info?.Labels ?? []).map((label) => label.split('='));
  return Object.fromEntries(pairs.map(([key = '', ...value]) => [key, value.join('=')]));
}
