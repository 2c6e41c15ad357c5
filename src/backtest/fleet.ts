import type { Addition, Move } from '../model/plan.js';
import type { Node, Unit } from '../model/snapshot.js';
import type { Kind, Model } from './model.js';

const HOUR_MS = 3600_000;

interface Machine {
  kind: Kind;
  requestedAt: number;
  joinsAt: number;
  load: number;
  /** As the planner sees it. Its `units` follow `load` when a snapshot is taken. */
  node: Node;
  /** Each unit that it has held. */
  units: Unit[];
}

export interface Bill {
  machineHours: number;
  cost: number;
}

/** A pool's machines under a scheduler that starts units on the emptiest node and stops them on the fullest. */
export class Fleet {
  /** Goes up at each change. */
  version = 0;
  load = 0;
  pending = 0;
  /** The slots of the machines that have joined. */
  capacity = 0;
  private ready: Machine[] = [];
  private readonly booting: Machine[] = [];
  private readonly waitingUnits: Unit[] = [];
  private readonly settled: Bill = { machineHours: 0, cost: 0 };
  private made = 0;

  constructor(private readonly model: Model) {}

  get size(): number {
    return this.ready.length + this.booting.length;
  }

  get nextJoin(): number {
    return this.booting[0]?.joinsAt ?? Infinity;
  }

  /** The ready ones, without their present units. */
  get readyNodes(): Node[] {
    return this.ready.map(({ node }) => node);
  }

  setLoad(load: number): void {
    if (load === this.load) return;
    this.pending += load - this.load;
    this.load = load;
    this.settle();
  }

  rent(additions: Addition[], now: number, bootMs: number): void {
    const createdAt = new Date(now).toISOString();
    for (const { metadata, template = 0, replaces } of additions) {
      const kind = this.model.kinds[template] as Kind;
      const { memory, cpu, maxUnits, pricePerHour, currency, billing } = kind.template;
      const id = `n${String(++this.made).padStart(8, '0')}`;
      const size = { memory, cpu, maxUnits, pricePerHour, currency, billing };
      const node: Node = { id, state: 'booting', createdAt, metadata, replaces, units: [], ...size };
      this.booting.push({ kind, requestedAt: now, joinsAt: now + bootMs, load: 0, node, units: [] });
    }
    this.version++;
  }

  join(now: number): void {
    while (this.nextJoin <= now) {
      const machine = this.booting.shift() as Machine;
      machine.node.state = 'ready';
      this.ready.push(machine);
      this.capacity += machine.kind.slots;
      if (this.nextJoin > now) this.settle();
    }
  }

  remove(ids: string[], now: number): void {
    const leaving = new Set(ids);
    for (const machine of this.ready.filter(({ node }) => leaving.has(node.id))) {
      this.pending += machine.load;
      this.capacity -= machine.kind.slots;
      charge(this.settled, machine, now);
    }
    this.ready = this.ready.filter(({ node }) => !leaving.has(node.id));
    this.settle();
  }

  move(moves: Move[]): void {
    const byId = new Map(this.ready.map((machine) => [machine.node.id, machine]));
    for (const { from, to } of moves) {
      (byId.get(from) as Machine).load--;
      (byId.get(to) as Machine).load++;
    }
    this.version++;
  }

  /** Good until the next change. */
  observe(): { nodes: Node[]; pending: Unit[] } {
    for (const { node, units, load } of this.ready)
      if (node.units?.length !== load) node.units = this.firstUnits(units, load, node.id);
    return {
      nodes: [...this.ready, ...this.booting].map(({ node }) => node),
      pending: this.firstUnits(this.waitingUnits, this.pending, 'pending'),
    };
  }

  billAt(now: number): Bill {
    const bill = { ...this.settled };
    for (const machine of [...this.ready, ...this.booting]) charge(bill, machine, now);
    return bill;
  }

  private firstUnits(made: Unit[], count: number, prefix: string): Unit[] {
    const { app, memory, cpu, tolerations } = this.model.unit;
    while (made.length < count) made.push({ id: `${prefix}-${made.length}`, app, memory, cpu, tolerations });
    return made.slice(0, count);
  }

  /** Starts what waits, or stops units while `pending` is below 0, a layer of equally full nodes at a time. */
  private settle(): void {
    this.version++;
    while (this.pending !== 0) {
      const way = Math.sign(this.pending);
      const isOpen = ({ load, kind }: Machine): boolean => (way > 0 ? load < kind.slots : load > 0);
      let level = Infinity;
      for (const machine of this.ready) if (isOpen(machine)) level = Math.min(level, way * machine.load);
      if (level === Infinity) return;
      for (const machine of this.ready) {
        if (this.pending === 0 || way * machine.load !== level || !isOpen(machine)) continue;
        machine.load += way;
        this.pending -= way;
      }
    }
  }
}

function charge(bill: Bill, { kind: { template }, requestedAt }: Machine, now: number): void {
  const hours = (now - requestedAt) / HOUR_MS;
  const paid = template.billing === 'hour' ? Math.ceil(hours) : hours;
  bill.machineHours += paid;
  bill.cost += paid * (template.pricePerHour ?? 0);
}
