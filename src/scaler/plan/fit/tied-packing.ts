import { remember } from '../../../util/collections.js';
import type { Bin, Item } from './bin.js';
import { type Extremes, RoomTree } from './room-tree.js';
import type { Shape } from './shapes.js';
import { likelyDomainOf } from './topology.js';

/** Where in each tree the last unit of one shape went. */
type LastPlaces = Map<RoomTree, number>;

/** Bins sorted by their values of some labels, so that a rule that closes a zone skips all of its nodes at once. */
export class Partition {
  private readonly byValues = new Map<string, RoomTree>();
  private readonly trees: RoomTree[] = [];
  private readonly ranks = new Map<Bin, number>();

  constructor(
    private readonly labels: readonly string[],
    bins: readonly Bin[],
    private readonly extremes: Extremes,
  ) {
    for (const bin of bins) this.add(bin);
  }

  add(bin: Bin): void {
    const host = { node: bin.site.node, residents: [] };
    const values = JSON.stringify(this.labels.map((label) => likelyDomainOf(host, label)));
    const tree = remember(this.byValues, values, () => new RoomTree([], this.extremes));
    if (tree.bins.length === 0) this.trees.push(tree);
    tree.add(bin);
    this.ranks.set(bin, this.ranks.size);
  }

  /** A search goes on from `lastPlaces`, where bins only fill up meanwhile. */
  firstFit(shape: Shape, lastPlaces?: LastPlaces): Bin | undefined {
    let first: Bin | undefined;
    for (const tree of this.trees) {
      if (!isAllowed(tree, shape)) continue;
      let position = tree.firstFit(shape, lastPlaces?.get(tree));
      while (tree.bins[position]?.overflowing) position = tree.firstFit(shape, position + 1);
      const bin = tree.bins[position];
      lastPlaces?.set(tree, bin ? position : tree.bins.length);
      if (bin && (!first || (this.ranks.get(bin) as number) < (this.ranks.get(first) as number))) first = bin;
    }
    return first;
  }

  emptiest(shape: Shape, below = Infinity): Bin | undefined {
    let emptiest: Bin | undefined;
    for (const tree of this.trees)
      if (isAllowed(tree, shape)) emptiest = tree.emptiest(shape, emptiest?.load ?? below) ?? emptiest;
    return emptiest;
  }
}

function isAllowed({ bins }: RoomTree, { ties }: Shape): boolean {
  const seat = bins[0]?.seat;
  return !ties || !seat || seat.topology.allows(seat.host, ties, true);
}

/** Places tied units. One that has no place yet may get one through another, as it would at a scheduler's next try. */
export class TiedPacking {
  private readonly lastPlaces = new Map<Shape, LastPlaces>();
  private readonly waiting = new Map<Shape, Item[]>();
  /** By set: the shapes that wait, and must be near one of its members. */
  private readonly followers = new Map<string, Set<Shape>>();

  /** `put` places an item if it can. */
  constructor(private readonly put: (item: Item, lastPlaces: LastPlaces | undefined) => boolean) {}

  place(item: Item): void {
    const { shape } = item;
    const alike = this.waiting.get(shape);
    if (alike?.length) alike.push(item);
    else if (this.attempt(item)) this.summon(shape);
    else {
      this.waiting.set(shape, [item]);
      for (const { of } of shape.ties?.near ?? []) remember(this.followers, of, () => new Set()).add(shape);
    }
  }

  leftOver(): Item[] {
    while ([...this.waiting.keys()].filter((shape) => this.retry(shape)).length > 0);
    return [...this.waiting.values()].flat();
  }

  private attempt(item: Item): boolean {
    const { shape } = item;
    if (shape.ties?.mayReopenNodes) return this.put(item, undefined);
    let lastPlaces = this.lastPlaces.get(shape);
    if (!lastPlaces) this.lastPlaces.set(shape, (lastPlaces = new Map<RoomTree, number>()));
    return this.put(item, lastPlaces);
  }

  /** At once, before others take the room beside the unit that has just been placed. */
  private summon({ ties }: Shape): void {
    if (this.followers.size === 0) return;
    for (const set of ties?.sets ?? []) for (const follower of this.followers.get(set) ?? []) this.retry(follower);
  }

  private retry(shape: Shape): boolean {
    const items = this.waiting.get(shape) ?? [];
    const before = items.length;
    while (items.length > 0 && this.attempt(items.at(-1) as Item)) items.pop();
    if (items.length < before) this.summon(shape);
    return items.length < before;
  }
}
