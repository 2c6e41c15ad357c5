import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Labels } from '../../model/snapshot.js';
import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import { ownHostTest, RUNS_POOLSCALE } from '../own-host.js';
import type { NodeRef, ObserveRequest, PoolObservation, Provisioner } from '../provisioner.js';
import type { FixedHost, MachineAccess } from './config.js';
import { type Endpoint, parseHostKey } from './engine/address.js';
import { Engine, EngineDownError } from './engine/engine.js';
import { readBootLog } from './engine/ssh.js';
import { type EngineInfo, type Inventory, readInfo, readInventory } from './inventory.js';
import { oldReleases } from './releases.js';
import { isWork, workloadOf } from './units.js';

const UNUSED_ENGINE_MS = 3_600_000;
const HOSTS_AT_ONCE = 64;
const IS_FIXED = "is one of the provisioner's fixed nodes";
const LOCKED_OUT = 'may be healthy, with only poolscale unable to get in';

type HostsConfig = MachineAccess & { nodes: FixedHost[] };

/** Finds the engine of a fixed host or a machine, and keeps its connections between passes. */
export class Hosts<Config extends HostsConfig = HostsConfig> {
  /** The idle connections of an engine that is dropped have long closed by themselves. */
  private readonly engines = new LRUCache<string, Engine>({ ttl: UNUSED_ENGINE_MS, ttlAutopurge: true });

  constructor(readonly config: Config) {}

  addressOf({ addresses }: KnownMachine): string | undefined {
    const { connectBy } = this.config;
    return (connectBy ? addresses[connectBy] : addresses.private || addresses.public) || undefined;
  }

  /** Whether a fixed host's address is one of the machine's, with the port that machines listen on. */
  isListedAs({ addresses }: KnownMachine, { address }: FixedHost): boolean {
    if (address.scheme === 'unix' || ![addresses.private, addresses.public].includes(address.host)) return false;
    const { scheme, port, access } = this.config;
    const usual = scheme === 'ssh' ? 22 : access.tls ? 2376 : 2375;
    return address.scheme !== scheme || (address.port ?? usual) === (port ?? usual);
  }

  ofFixed({ address, hostKey }: FixedHost): Engine {
    return this.engineAt({ label: address.text, address, hostKeys: hostKey && [hostKey] });
  }

  ofMachine(machine: KnownMachine): Engine {
    return this.engineAt(this.endpointOf(machine));
  }

  /** Only where machines are reached by SSH. */
  bootLogReader(): Provisioner['readBootLog'] {
    const { scheme, access, port = 22 } = this.config;
    const { ssh } = access;
    if (scheme !== 'ssh' || !ssh) return undefined;
    return async (machine, signal) => {
      const endpoint = this.endpointOf(machine);
      return readBootLog({ ...endpoint, host: endpoint.address.host, port }, ssh, signal);
    };
  }

  private endpointOf(machine: KnownMachine): Endpoint & { address: { host: string } } {
    const { scheme, port, nodes } = this.config;
    const { name, identities } = machine;
    const host = this.addressOf(machine);
    if (!host) throw new Error(`${name} has no address to connect to; check connectBy`);
    const enrolled = identities.length > 0;
    const hostKeys = enrolled
      ? identities.flatMap((identity) => parseHostKey(identity) ?? [])
      : nodes.flatMap((fixed) => (this.isListedAs(machine, fixed) && fixed.hostKey) || []);
    return { label: name, address: { scheme, host, port }, name, hostKeys, enrolled };
  }

  ofNode({ id, machine }: Pick<NodeRef, 'id' | 'machine'>): Engine {
    if (machine) return this.ofMachine(machine);
    const fixed = this.config.nodes.find(({ address }) => address.text === id);
    if (!fixed) throw new Error(`${id} is neither a machine nor one of the provisioner's nodes`);
    return this.ofFixed(fixed);
  }

  close(): void {
    for (const engine of this.engines.values()) engine.close();
    this.engines.clear();
  }

  /** The whole endpoint is the key, so a connection that was verified for one machine never serves another. */
  private engineAt(endpoint: Endpoint): Engine {
    const key = JSON.stringify(endpoint);
    const engine = this.engines.get(key) ?? new Engine(endpoint, this.config.access);
    this.engines.set(key, engine);
    return engine;
  }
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

export async function readPool(
  pool: string,
  request: ObserveRequest,
  hosts: Hosts,
  clock: Clock,
): Promise<PoolObservation> {
  const targets = [...machineTargets(pool, request, hosts), ...fixedTargets(pool, request, hosts)];
  const all = await pLimit(HOSTS_AT_ONCE).map(targets, (target) => readHost(target, request, clock));
  const readings = withoutRepeats(all);
  const work = new Set(readings.flatMap(({ inventory }) => (inventory ? workIds(inventory) : [])));
  const notices = oldReleases(readings);
  return {
    nodes: readings.map((reading) => nodeOf(reading, work)),
    pending: [],
    ...(notices.length > 0 && { notices }),
  };
}

function machineTargets(pool: string, { machines, only }: ObserveRequest, hosts: Hosts): Target[] {
  const isOwn = ownHostTest();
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
      ...(hosts.config.nodes.some((host) => hosts.isListedAs(machine, host)) && { keep: IS_FIXED }),
      ...(isOwn(machine.name, [machine.addresses.private, machine.addresses.public]) && { keep: RUNS_POOLSCALE }),
    }));
}

function fixedTargets(pool: string, { machines, only }: ObserveRequest, hosts: Hosts): Target[] {
  if (only) return [];
  const reachable = machines.filter((machine) => hosts.addressOf(machine));
  return hosts.config.nodes
    .filter((host) => host.pool === pool && !reachable.some((machine) => hosts.isListedAs(machine, host)))
    .map((host) => ({ id: host.address.text, labels: host.labels, engine: () => hosts.ofFixed(host) }));
}

async function readHost(target: Target, request: ObserveRequest, clock: Clock): Promise<Reading> {
  const reading: Reading = { ...target };
  try {
    const engine = target.engine();
    const info = await readInfo(engine, request.signal);
    if (target.hostname && ![info.Name, info.Name.split('.')[0]].includes(target.hostname)) {
      throw new Error(`another machine has the same address, and the host there calls itself ${info.Name}`);
    }
    reading.info = info;
    reading.inventory = await readInventory(engine, info, clock, request);
  } catch (error) {
    // Being told to stop says nothing about the host.
    request.signal.throwIfAborted();
    reading.problem = messageOf(error);
    if (!reading.info && !(error instanceof EngineDownError)) reading.keep ??= LOCKED_OUT;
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
