import { POOL_LABEL } from '../../model/labels.js';
import type { CloudMachine } from '../../model/machine.js';
import type { ObservedNode } from '../../model/observation.js';
import type { Unit } from '../../model/snapshot.js';
import type { Finding } from '../../plugin/plugin.js';
import type { ClusterView, NodeRef, ObserveRequest, Provisioner, UnitMove } from '../../provision/provisioner.js';
import type { Clock } from '../../util/clock.js';
import { remember } from '../../util/collections.js';
import { SIMULATED_TYPES, type SimulatedCloud } from './cloud.js';

export interface SimulatedNode {
  /** Its machine's cloud id. */
  id: string;
  name: string;
  pool: string;
  memory?: number;
  cordoned: boolean;
  units: Unit[];
}

export interface ClusterOptions {
  /** From a machine's creation to its joining. */
  bootMs: number;
  /** Units that the scheduler puts on one node. */
  slots: number;
}

/** A scheduler in memory. A simulated machine joins once it has booted, and waiting units go to the emptiest node. */
export class SimulatedCluster implements Provisioner {
  /** By cloud id. A node outlives its machine until it is forgotten. */
  readonly nodes = new Map<string, SimulatedNode>();
  readonly pending = new Map<string, Unit[]>();
  private made = 0;

  constructor(
    private readonly cloud: SimulatedCloud,
    private readonly clock: Clock,
    readonly options: ClusterOptions,
  ) {}

  /** Starts or stops units until the pool has this many. */
  setLoad(pool: string, count: number, like: Partial<Unit> = {}): void {
    const lists = [this.pendingOf(pool), ...this.nodesOf(pool).map((node) => node.units)];
    let present = lists.flat().length;
    for (; present < count; present++) this.pendingOf(pool).push({ app: 'app', ...like, id: `unit-${++this.made}` });
    for (; present > count; present--) {
      const [waiting] = lists;
      (waiting?.length ? waiting : lists.reduce((a, b) => (b.length > a.length ? b : a))).pop();
    }
    this.advance();
  }

  nodesOf(pool: string): SimulatedNode[] {
    return [...this.nodes.values()].filter((node) => node.pool === pool);
  }

  pendingOf(pool: string): Unit[] {
    return remember(this.pending, pool, () => []);
  }

  /** Lets booted machines join, and places what waits. */
  advance(): void {
    for (const machine of this.cloud.machines.values()) {
      const booted = this.clock.now() - (machine.createdAt?.getTime() ?? 0) >= this.options.bootMs;
      if (booted && !this.nodes.has(machine.id)) this.join(machine);
    }
    for (const node of this.nodes.values()) if (!this.isUp(node)) this.evict(node);
    for (const [pool, waiting] of this.pending) {
      const left = waiting.filter((unit) => !this.place(pool, unit));
      this.pending.set(pool, left);
    }
  }

  observe({ machines }: ObserveRequest): Promise<ClusterView> {
    this.advance();
    const keys = new Map(machines.map((machine) => [machine.cloudId, machine.key]));
    const observed = (node: SimulatedNode): ObservedNode => ({
      id: node.name,
      state: !this.isUp(node) ? 'unready' : node.cordoned ? 'cordoned' : 'ready',
      memory: node.memory,
      units: structuredClone(node.units),
      machine: keys.get(node.id),
    });
    const pools = new Set([...this.pending.keys(), ...[...this.nodes.values()].map((node) => node.pool)]);
    const views = new Map(
      [...pools].map((pool) => [pool, { nodes: this.nodesOf(pool).map(observed), pending: [...this.pendingOf(pool)] }]),
    );
    return Promise.resolve({
      pools: [...pools],
      read: (pool) => Promise.resolve(views.get(pool) ?? { nodes: [], pending: [] }),
    });
  }

  cordon(ref: NodeRef): Promise<void> {
    return this.change(ref, (node) => (node.cordoned = true));
  }

  drain(ref: NodeRef): Promise<void> {
    return this.change(ref, (node) => this.evict(node));
  }

  restore(ref: NodeRef): Promise<void> {
    return this.change(ref, (node) => (node.cordoned = false));
  }

  forget(ref: NodeRef): Promise<void> {
    return this.change(ref, (node) => {
      this.evict(node);
      this.nodes.delete(node.id);
    });
  }

  move({ unit, from, to }: UnitMove): Promise<void> {
    return this.change(from, (source) => {
      const index = source.units.findIndex(({ id }) => id === unit);
      if (index !== -1) this.nodeOf(to)?.units.push(...source.units.splice(index, 1));
    });
  }

  check(): Promise<Finding[]> {
    return Promise.resolve([{ subject: 'cluster', status: 'ok', message: 'it is simulated' }]);
  }

  protected place(pool: string, unit: Unit): boolean {
    const reserved = (node: SimulatedNode): number =>
      [...node.units, unit].reduce((sum, { memory = 0 }) => sum + memory, 0);
    const open = this.nodesOf(pool).filter(
      (node) =>
        this.isUp(node) &&
        !node.cordoned &&
        node.units.length < this.options.slots &&
        reserved(node) <= (node.memory ?? Infinity),
    );
    return open.sort((a, b) => a.units.length - b.units.length)[0]?.units.push(unit) !== undefined;
  }

  private join({ id, name, labels, type = '' }: CloudMachine): void {
    const unique = [...this.nodes.values()].some((node) => node.name === name) ? `${name}-${id}` : name;
    const label = labels[POOL_LABEL] ?? '';
    const pool = this.cloud.pools.get(label) ?? label;
    this.nodes.set(id, { id, name: unique, pool, memory: SIMULATED_TYPES[type]?.memory, cordoned: false, units: [] });
  }

  private isUp(node: SimulatedNode): boolean {
    return this.cloud.machines.has(node.id);
  }

  private evict(node: SimulatedNode): void {
    this.pendingOf(node.pool).push(...node.units.splice(0));
  }

  private nodeOf({ id }: NodeRef): SimulatedNode | undefined {
    return [...this.nodes.values()].find((node) => node.name === id);
  }

  private change(ref: NodeRef, change: (node: SimulatedNode) => unknown): Promise<void> {
    const node = this.nodeOf(ref);
    if (node) change(node);
    this.advance();
    return Promise.resolve();
  }
}
