import { admits, amountOn } from '../../../model/matching.js';
import { compare, offered, timesRatio } from '../../../model/numbers.js';
import { type Node, stateOf, type Unit } from '../../../model/snapshot.js';
import { lazy, Tally } from '../../../util/collections.js';
import { labelsKey } from '../grow/offers.js';
import type { Scaler } from '../scalers/scaler.js';
import type { Size } from './packing-order.js';
import { claimsOn, type Shape } from './shapes.js';
import type { Host, Topology } from './topology.js';
import type { Usage } from './usage.js';

/** A unit that needs a place, and why. Only a `move` is carried out; the others just hold room. */
export interface Item {
  unit: Unit;
  shape: Shape;
  cause: 'pending' | 'draining' | 'overflow' | 'spare' | 'headroom' | 'move';
  /** The node that it runs on. */
  from: string | undefined;
}

/** It holds room for a unit that does not exist yet. */
export function isReserve({ cause }: Item): boolean {
  return cause === 'spare' || cause === 'headroom';
}

/** What no placement changes. */
export interface Site {
  node: Node;
  /** What is left for work beside the daemons. */
  usable: Size;
  /** How many hold each claim before any placement. */
  holders: () => Tally<string>;
  /** Equal for nodes that take the same units when they are empty, memory and CPU aside. */
  kind: () => string;
}

/** A node's free room while units are tried on it. What is unknown is infinite. */
export class Bin {
  memory = 0;
  cpu = 0;
  slots = 0;
  /** The units that run on it or are moved to it, daemons aside. */
  load = 0;
  /** Takes nothing more. */
  closed = false;
  /** Is over its limit: its free room appears only once its overflow has left. */
  overflowing = false;
  guests: Item[] = [];
  /** Each is told when room comes back. */
  readonly watchers: (() => void)[] = [];
  /** Where rules between units are kept to. A copy has none until it is given one. */
  seat: { topology: Topology; host: Host } | undefined = undefined;
  private resources: Map<string, number> | undefined = undefined;
  private claims: Map<string, number> | undefined = undefined;

  private constructor(
    readonly id: string,
    readonly site: Site,
  ) {}

  get name(): string | undefined {
    return this.site.node.name;
  }

  static of(node: Node, { work, daemons }: { work: Usage; daemons: Usage }, { slots, memoryRatio }: Scaler): Bin {
    const limit = node.memory ? timesRatio(node.memory, memoryRatio) : Infinity;
    const holders = lazy(() => new Tally(claimsOn(node)));
    const kind = lazy(() =>
      JSON.stringify([node.maxUnits, labelsKey(node.labels), labelsKey(node.resources), node.taints ?? []]),
    );
    const usable = { memory: limit - daemons.memory, cpu: (node.cpu ? offered(node.cpu) : Infinity) - daemons.cpu };
    const bin = new Bin(node.id, { node, usable, holders, kind });
    bin.memory = usable.memory - work.memory;
    bin.cpu = usable.cpu - work.cpu;
    bin.slots = Math.min(slots, (node.maxUnits ?? Infinity) - daemons.count) - work.count;
    bin.load = work.count;
    for (const name in node.resources) {
      const used = (work.resources?.get(name) ?? 0) + (daemons.resources?.get(name) ?? 0);
      (bin.resources ??= new Map()).set(name, offered(node.resources[name] ?? 0) - used);
    }
    return bin;
  }

  get isReady(): boolean {
    return stateOf(this.site.node) === 'ready';
  }

  get isOvercommitted(): boolean {
    return this.overflowing || this.memory < 0 || this.cpu < 0 || this.slots < 0;
  }

  copy(): Bin {
    const bin = new Bin(this.id, this.site);
    bin.memory = this.memory;
    bin.cpu = this.cpu;
    bin.slots = this.slots;
    bin.load = this.load;
    bin.overflowing = this.overflowing;
    bin.guests = this.guests.slice();
    bin.resources = this.resources && new Map(this.resources);
    bin.claims = this.claims && new Map(this.claims);
    return bin;
  }

  accepts(shape: Shape): boolean {
    return this.hasRoom(shape) && admits(this.site.node, shape.constraint);
  }

  /** As `accepts`, for a caller that has matched labels and taints already. */
  hasRoom(shape: Shape): boolean {
    if (this.closed || this.slots < 1 || shape.memory > this.memory || shape.cpu > Math.max(0, this.cpu)) return false;
    if (!shape.choosy) return true;
    return !(
      shape.refusedBy?.includes(this.id) ||
      shape.resources?.some(([name, amount]) => amount > this.left(name)) ||
      shape.claims?.some(([name, most]) => this.site.holders().of(name) + (this.claims?.get(name) ?? 0) >= most) ||
      (shape.ties && this.seat && !this.seat.topology.allows(this.seat.host, shape.ties))
    );
  }

  isNoSmallerThan({ memory, cpu, slots }: Bin): boolean {
    return this.memory >= memory && this.cpu >= cpu && this.slots >= slots;
  }

  /** How many units of a shape that it accepts fit, by memory, CPU, slots and named resources. */
  roomFor({ memory, cpu, resources = [] }: Shape, ifUnlimited = 1): number {
    const named = resources.map(([name, amount]) => this.left(name) / amount);
    const most = Math.min(
      this.slots,
      memory ? this.memory / memory : Infinity,
      cpu ? this.cpu / cpu : Infinity,
      ...named,
    );
    return most === Infinity ? ifUnlimited : Math.max(1, Math.floor(most));
  }

  holdsAll(items: readonly Item[]): boolean {
    const trial = this.copy();
    return items.every(({ shape }) => trial.accepts(shape) && (trial.occupy(shape), true));
  }

  host(item: Item): void {
    this.guests.push(item);
    this.occupy(item.shape);
    if (item.cause === 'move') this.load++;
  }

  dismiss(item: Item): void {
    this.guests.splice(this.guests.lastIndexOf(item), 1);
    if (item.cause === 'move') this.load--;
    this.vacate(item.shape);
  }

  occupy(shape: Shape): void {
    this.book(shape, 1);
  }

  vacate(shape: Shape): void {
    this.book(shape, -1);
    this.tellWatchers();
  }

  reopen(): void {
    this.closed = false;
    this.tellWatchers();
  }

  private left(resource: string): number {
    return this.resources?.get(resource) ?? amountOn({}, resource);
  }

  private tellWatchers(): void {
    for (const watcher of this.watchers) watcher();
  }

  private book(shape: Shape, sign: 1 | -1): void {
    this.memory -= sign * shape.memory;
    this.cpu -= sign * shape.cpu;
    this.slots -= sign;
    if (!shape.choosy) return;
    if (shape.ties) this.seat?.topology.count(this.seat.host, shape.ties, sign);
    for (const [name, amount] of shape.resources ?? []) {
      this.resources?.set(name, this.left(name) - sign * amount);
    }
    for (const [name] of shape.claims ?? []) {
      this.claims ??= new Map();
      this.claims.set(name, (this.claims.get(name) ?? 0) + sign);
    }
  }
}

export function tightestFirst(a: Bin, b: Bin): number {
  return compare(a.memory, b.memory) || compare(a.cpu, b.cpu) || compare(a.slots, b.slots);
}
