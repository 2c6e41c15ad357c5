import { asked, byId } from '../../model/numbers.js';
import type { Rule } from '../../model/rule.js';
import { isSupply, type Node, type Snapshot, stateOf, type Unit } from '../../model/snapshot.js';
import { lazy, remember } from '../../util/collections.js';
import { Daemons } from './daemons.js';
import { Bin, type Item } from './fit/bin.js';
import { Census } from './fit/census.js';
import { inPackingOrder, runsOf, type Size } from './fit/packing-order.js';
import type { Extremes } from './fit/room-tree.js';
import { claimsOf, newNodeId, Shapes } from './fit/shapes.js';
import { type Contents, contentsOf, mostOf } from './fit/usage.js';
import { asItWillJoin, COPIES, type Offer, offersOf, type Peers, peersOf } from './grow/offers.js';
import { type Headroom, headroomOf } from './headroom.js';
import { scalerOf } from './scalers/index.js';
import { isSized, type Scaler } from './scalers/scaler.js';
import { isMaintenanceTime, type Limits, limitsOf } from './schedule.js';

const NO_UNITS: Unit[] = [];

export interface PoolOptions {
  /** Pending units that no node could help. No room is kept on their account. */
  unplaceable?: ReadonlySet<Unit>;
  /** Its units are laid out as in a proof of fit, which takes no chance on where a scheduler puts them. */
  isProof?: boolean;
}

/** A snapshot, read once into the figures that every decision needs. Its bins are never changed, only copied. */
export class Pool {
  readonly rule: Rule;
  readonly scaler: Scaler;
  readonly limits: Limits;
  readonly isMaintenanceTime: boolean;
  readonly headroom: Headroom | undefined;
  /** By id, so that no decision depends on the order of the input. */
  readonly nodes: Node[];
  readonly pending: Unit[];
  readonly shapes: Shapes;
  /** The ready and booting nodes whose room is known. */
  readonly bins: Bin[] = [];
  readonly draining: Node[] = [];
  /** Ready or draining, with units that could not be read. */
  readonly unreadable: Node[] = [];
  /** Ready, with no figure for something that the scaler goes by. */
  readonly unmeasured: Node[] = [];
  /** Units of draining nodes that have no room booked. */
  readonly leaving: Item[] = [];
  /** Nodes that a running action is moving a unit to or from. */
  readonly busy = new Set<string>();
  readonly extremes: Extremes;
  readonly supply: number;
  /** Nodes that can't be seen and are kept. They are taken to be at work still, so no others are rented in their place. */
  readonly outOfSight: number;
  readonly peers = lazy((): Peers[] => peersOf(this.snapshot.nodes));
  readonly offers = lazy((): Offer[] => offersOf(this.snapshot, this.peers()));
  readonly daemons = lazy(() => new Daemons(this.snapshot, this.nodes));
  readonly census = lazy(() => new Census(this));
  private readonly contents = new Map<string, Contents>();
  private readonly emptyBins = new Map<Offer, Bin>();

  constructor(
    readonly snapshot: Snapshot,
    readonly options: PoolOptions = {},
  ) {
    this.rule = snapshot.rule;
    const scaler = scalerOf(this.rule);
    if (!scaler) throw new Error('The rule needs maxContainerCount, maxMemoryRatio or targetUsage.');
    this.scaler = scaler;
    this.limits = limitsOf(snapshot);
    this.isMaintenanceTime = isMaintenanceTime(snapshot);
    this.headroom = headroomOf(snapshot, options.unplaceable);
    this.nodes = snapshot.nodes.toSorted(byId);
    this.pending = snapshot.pending ?? NO_UNITS;
    this.shapes = new Shapes(this.rule, this.nodes, this.pending, snapshot.neighbours);
    this.supply = this.nodes.filter(isSupply).length;
    this.outOfSight = this.nodes.filter(({ unseen, keep }) => unseen && keep !== undefined).length;
    this.extremes = { smallestUnit: { memory: Infinity, cpu: Infinity }, largestNode: this.largestNode() };
    this.measure(this.pending);
    if (this.headroom) this.measure([this.headroom.unit]);
    for (const node of this.nodes) this.contents.set(node.id, this.measure(node.units ?? NO_UNITS));
    for (const node of this.nodes) this.enter(node);
    this.bookRunningMoves();
  }

  get isPartlyUnknown(): boolean {
    return this.unreadable.length + this.unmeasured.length > 0 || this.snapshot.doubt !== undefined;
  }

  /** Whether a move may end on the node. One that a unit is leaving has less room than it seems, until that is done. */
  takesMoves(bin: Bin): boolean {
    const { hasMoving, hasUnknown } = this.contentsOf(bin);
    return bin.isReady && !bin.isOvercommitted && !hasMoving && !hasUnknown;
  }

  contentsOf({ id }: { id: string }): Contents {
    return this.contents.get(id) ?? contentsOf(NO_UNITS, this.rule);
  }

  /** For an index that must find room for less than any unit asks, such as the spare. */
  get openExtremes(): Extremes {
    return { ...this.extremes, smallestUnit: { memory: 0, cpu: 0 } };
  }

  inPackingOrder(items: readonly Item[]): Item[] {
    return inPackingOrder(runsOf(items), this.extremes.largestNode);
  }

  /** The node's units other than daemons, by id. */
  itemsOn(node: Node, cause: Item['cause']): Item[] {
    return workOn(node).map((unit) => ({ unit, shape: this.shapes.of(unit), cause, from: node.id }));
  }

  /** A new node of this kind, with the pool's daemons on it. */
  emptyBin(offer: Offer): Bin {
    return remember(this.emptyBins, offer, () =>
      this.bootingBin({
        id: newNodeId(offer.template ?? COPIES),
        state: 'booting',
        metadata: offer.metadata,
        ...offer.capacity,
      }),
    );
  }

  private measure(units: readonly Unit[]): Contents {
    const contents = contentsOf(units, this.rule);
    const { smallestUnit } = this.extremes;
    smallestUnit.memory = Math.min(smallestUnit.memory, contents.smallestMemory);
    smallestUnit.cpu = Math.min(smallestUnit.cpu, contents.smallestCpu);
    return contents;
  }

  private enter(node: Node): void {
    const state = stateOf(node);
    if (state === 'booting') this.bins.push(this.bootingBin(asItWillJoin(node, this.offers())));
    if (state === 'draining') this.draining.push(node);
    if (state !== 'ready' && state !== 'draining') return;
    if (node.units === null) this.unreadable.push(node);
    else if (state === 'draining') return;
    else if (!isSized(node, this.scaler)) this.unmeasured.push(node);
    else this.bins.push(Bin.of(node, this.contentsOf(node), this.scaler));
  }

  private bootingBin(node: Node): Bin {
    const { work, daemons } = this.contentsOf(node);
    const { usage, units } = this.daemons().on(node);
    const claimed = [...(node.claimed ?? []), ...claimsOf(units)];
    return Bin.of(Object.assign({}, node, { claimed }), { work, daemons: mostOf([daemons, usage]) }, this.scaler);
  }

  /** A unit on its way counts on its target alone, while it still fits there. */
  private bookRunningMoves(): void {
    const bins = lazy(() => new Map(this.bins.map((bin) => [bin.id, bin])));
    const outside = lazy(
      () => new Set(this.snapshot.neighbours?.flatMap((node) => (stateOf(node) === 'ready' ? node.id : []))),
    );
    const book = ({ unit, shape, from = '' }: Item): boolean => {
      if (unit.movingTo !== undefined && outside().has(unit.movingTo)) return true;
      // Its place depends on where the others go, so it is found anew.
      if (shape.ties) return false;
      const target = unit.movingTo === undefined || unit.movingTo === from ? undefined : bins().get(unit.movingTo);
      if (!target?.accepts(shape)) return false;
      this.busy.add(target.id);
      target.occupy(shape);
      target.load++;
      const source = bins().get(from);
      source?.vacate(shape);
      if (source) source.load--;
      return true;
    };
    for (const node of this.draining) {
      for (const item of this.itemsOn(node, 'draining')) if (!book(item)) this.leaving.push(item);
    }
    for (const { site } of this.bins.filter((bin) => this.contentsOf(bin).hasMoving)) {
      this.busy.add(site.node.id);
      this.itemsOn(site.node, 'move').forEach(book);
    }
  }

  /** Infinite where no size is known, which makes every share of it 0. */
  private largestNode(): Size {
    let [memory, cpu] = [0, 0];
    for (const each of [...this.nodes, ...(this.rule.templates ?? [])]) {
      memory = Math.max(memory, each.memory ?? 0);
      cpu = Math.max(cpu, each.cpu ?? 0);
    }
    return { memory: memory * this.scaler.memoryRatio || Infinity, cpu: asked(cpu) || Infinity };
  }
}

/** A node's units other than daemons, by id. */
export function workOn(node: Node): Unit[] {
  return (node.units ?? NO_UNITS).filter((unit) => !unit.daemon).sort(byId);
}
