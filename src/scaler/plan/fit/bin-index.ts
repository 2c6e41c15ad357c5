import { admits, type Constraint } from '../../../model/matching.js';
import { groupBy, remember } from '../../../util/collections.js';
import { type Bin, isReserve, type Item } from './bin.js';
import { type Extremes, RoomTree } from './room-tree.js';
import type { Shape } from './shapes.js';
import { Partition, TiedPacking } from './tied-packing.js';
import type { Ties } from './ties.js';

/** Finds room among bins. Each constraint gets a tree of just the bins that it allows, built on first use. */
export class BinIndex {
  private readonly bins: Bin[];
  private readonly trees = new Map<Constraint, RoomTree>();
  private readonly partitions = new Map<Constraint, Map<string, Partition>>();
  private readonly partitionOf = new Map<Ties, Partition>();
  private readonly byLabel = new Map<string, Map<string | undefined, Bin[]>>();

  /** Earlier bins are filled first. */
  constructor(
    bins: readonly Bin[],
    private readonly extremes: Extremes,
  ) {
    this.bins = bins.slice();
  }

  add(bin: Bin): void {
    this.bins.push(bin);
    this.byLabel.clear();
    for (const [constraint, tree] of this.trees) if (admits(bin.site.node, constraint)) tree.add(bin);
    for (const [constraint, partitions] of this.partitions)
      if (admits(bin.site.node, constraint)) for (const partition of partitions.values()) partition.add(bin);
  }

  firstFit(shape: Shape): Bin | undefined {
    if (shape.ties) return this.partitionFor(shape, shape.ties).firstFit(shape);
    const tree = this.treeFor(shape);
    const position = tree.firstFit(shape);
    return position < 0 ? undefined : tree.bins[position];
  }

  emptiest(shape: Shape, below?: number): Bin | undefined {
    if (shape.ties) return this.partitionFor(shape, shape.ties).emptiest(shape, below);
    return this.treeFor(shape).emptiest(shape, below);
  }

  /**
   * Puts each item on the first bin with room, else on the bin that `open` gives, and returns those left over.
   * Bins only fill up meanwhile, so a search goes on from where the last item of its shape went.
   */
  pack(items: readonly Item[], open?: (shape: Shape) => Bin | undefined): Item[] {
    const leftOver: Item[] = [];
    const lastPlaces = { now: new Map<Shape, number>(), later: new Map<Shape, number>() };
    const tied = new TiedPacking((item, lastPlaces) => {
      const { shape } = item;
      const found = this.partitionFor(shape, shape.ties as Ties).firstFit(shape, lastPlaces);
      const bin = found ?? this.opened(open?.(shape));
      bin?.host(item);
      return bin !== undefined;
    });
    for (const item of items) {
      if (item.shape.ties) {
        tied.place(item);
        continue;
      }
      const tree = this.treeFor(item.shape);
      const canWait = item.cause === 'overflow' || isReserve(item);
      const lastPlace = canWait ? lastPlaces.later : lastPlaces.now;
      const start = lastPlace.get(item.shape) ?? 0;
      const position = nextPlace(tree, item.shape, start, canWait);
      if (position !== start) lastPlace.set(item.shape, position);
      const bin = tree.bins[position] ?? this.opened(open?.(item.shape));
      if (bin) bin.host(item);
      else leftOver.push(item);
    }
    return tied.leftOver().concat(leftOver);
  }

  private opened(bin: Bin | undefined): Bin | undefined {
    if (bin) this.add(bin);
    return bin;
  }

  private partitionFor(shape: Shape, ties: Ties): Partition {
    return remember(this.partitionOf, ties, () => {
      const partitions = remember(this.partitions, shape.constraint, () => new Map<string, Partition>());
      const make = (): Partition => new Partition(ties.labels, this.admitting(shape.constraint), this.extremes);
      return remember(partitions, JSON.stringify(ties.labels), make);
    });
  }

  private admitting(constraint: Constraint): Bin[] {
    return this.shortlist(constraint).filter((bin) => admits(bin.site.node, constraint));
  }

  private treeFor({ constraint }: Shape): RoomTree {
    let tree = this.trees.get(constraint);
    if (!tree) this.trees.set(constraint, (tree = new RoomTree(this.admitting(constraint), this.extremes)));
    return tree;
  }

  /** The bins with the selector's rarest label, so that a selector for each node does not scan the pool for each. */
  private shortlist({ selector = {} }: Constraint): Bin[] {
    let shortest = this.bins;
    for (const [key, value] of Object.entries(selector)) {
      const byValue = remember(this.byLabel, key, () => groupBy(this.bins, (bin) => bin.site.node.labels?.[key]));
      const bins = byValue.get(value) ?? [];
      if (bins.length < shortest.length) shortest = bins;
    }
    return shortest;
  }
}

/** A position from `start` on, or the end of the tree. Only what can wait may count on room that is yet to be made. */
function nextPlace(tree: RoomTree, shape: Shape, start: number, canWait: boolean): number {
  let position = tree.firstFit(shape, start);
  while (!canWait && position >= 0 && tree.bins[position]?.overflowing) position = tree.firstFit(shape, position + 1);
  return position < 0 ? tree.bins.length : position;
}
