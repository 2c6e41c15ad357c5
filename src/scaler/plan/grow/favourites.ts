import { admits, amountOn } from '../../../model/matching.js';
import { compare, sum } from '../../../model/numbers.js';
import { best, groupBy } from '../../../util/collections.js';
import type { Bin, Item } from '../fit/bin.js';
import type { Shape } from '../fit/shapes.js';
import type { Bid } from './choose-offer.js';

/** Among so few kinds of node, each is tried alone and with each other. */
const FEW_KINDS = 24;
const MOST_SHAPES = 200;

/** One or two kinds of node to rent wherever they fit. A kind is the offers of one size and price. */
export interface Favourites {
  bids: readonly Bid[];
  /** What the items would cost if they could be poured into such nodes. */
  poured: number;
}

interface Run {
  shape: Shape;
  count: number;
}

/** The bids, less those that another outdoes: no dearer, no smaller, and open to the same of these shapes. */
export function undominated(bids: readonly Bid[], shapes: readonly Shape[]): Bid[] {
  const constraints = [...new Set(shapes.map(({ constraint }) => constraint))];
  const choosy = shapes.filter((shape) => shape.choosy);
  const resources = [...new Set(choosy.flatMap((shape) => shape.resources?.map(([name]) => name) ?? []))];
  const outdoes = (one: Bin, other: Bin): boolean =>
    one.isNoSmallerThan(other) &&
    resources.every((name) => amountOn(one.site.node, name) >= amountOn(other.site.node, name)) &&
    constraints.every((each) => admits(one.site.node, each) || !admits(other.site.node, each)) &&
    choosy.every((shape) => one.hasRoom(shape) || !other.hasRoom(shape));
  const kept: Bid[] = [];
  for (const bid of bids) if (!kept.some(({ bin }) => outdoes(bin, bid.bin))) kept.push(bid);
  return kept;
}

/** What is worth a packing of these items, the likeliest to be cheapest first. `bids` have the cheapest first. */
export function favouritesFor(bids: readonly Bid[], items: readonly Item[]): Favourites[] {
  const runs = runsIn(items);
  const keyOf = ({ cost, bin }: Bid): string => `${cost} ${bin.memory} ${bin.cpu} ${bin.slots}`;
  const alike = groupBy(
    bids.filter(({ bin }) => !bin.isOvercommitted),
    keyOf,
  );
  const all = [...alike.values()];
  const shapes = runs.map(({ shape }) => shape);
  const worthy = all.length > FEW_KINDS && new Set(undominated(all.flat(), shapes).map(keyOf));
  const kinds = (worthy ? [...worthy].map((key) => alike.get(key) ?? []) : all).map((own) => new Kind(own, runs));
  const thriftiest = runs.map((_, run) => best(kinds, (a, b) => compare(a.rateOf(run), b.rateOf(run))));
  const rank = (mixes: Kind[][]): (Favourites & Estimate & { mix: Kind[] })[] =>
    mixes
      .flatMap((mix) => {
        const estimate = estimateOf(mix, runs, thriftiest);
        return estimate ? { mix, bids: mix.flatMap((kind) => kind.bids), ...estimate } : [];
      })
      .sort((a, b) => a.likely - b.likely);

  const singles = rank(kinds.map((kind) => [kind]));
  const partners = [...new Set([...thriftiest, ...singles.flatMap(({ mix }) => mix)])].slice(0, FEW_KINDS);
  const pairs = partners.flatMap((one, index) =>
    partners.slice(0, index).flatMap((other) => (one && other ? [[other, one]] : [])),
  );
  return [...singles, ...rank(pairs)].sort((a, b) => a.likely - b.likely);
}

/** Of very many shapes, an even sample stands for all. */
function runsIn(items: readonly Item[]): Run[] {
  const counts = new Map<Shape, number>();
  for (const { shape } of items) counts.set(shape, (counts.get(shape) ?? 0) + 1);
  if (counts.size <= MOST_SHAPES) return Array.from(counts, ([shape, count]) => ({ shape, count }));
  const count = items.length / MOST_SHAPES;
  return Array.from({ length: MOST_SHAPES }, (_, index) => ({
    shape: (items[Math.floor((index + 0.5) * count)] as Item).shape,
    count,
  }));
}

class Kind {
  readonly cost: number;
  readonly bin: Bin;
  /** For each run, how many of its units one node holds. */
  readonly room: number[];

  constructor(
    readonly bids: Bid[],
    runs: readonly Run[],
  ) {
    ({ cost: this.cost, bin: this.bin } = bids[0] as Bid);
    this.room = runs.map(({ shape }) => bids.find(({ bin }) => bin.accepts(shape))?.bin.roomFor(shape) ?? 0);
  }

  rateOf(run: number): number {
    return this.cost / (this.room[run] ?? 0);
  }
}

interface Estimate {
  poured: number;
  /** With what is usually left over on each node. */
  likely: number;
}

/** Each run goes to the kind of the mix that takes it cheapest, or else to the thriftiest. Nothing if a kind gets none. */
function estimateOf(mix: Kind[], runs: readonly Run[], thriftiest: (Kind | undefined)[]): Estimate | undefined {
  const loads = new Map<Kind, { memory: number; cpu: number; count: number; nodes: number }>();
  runs.forEach(({ shape, count }, run) => {
    const [one, other = one] = mix as [Kind, Kind?];
    const own = other.rateOf(run) < one.rateOf(run) ? other : one;
    const kind = own.room[run] ? own : thriftiest[run];
    if (!kind?.room[run]) return;
    const load = loads.get(kind) ?? { memory: 0, cpu: 0, count: 0, nodes: 0 };
    load.memory += count * shape.memory;
    load.cpu += count * shape.cpu;
    load.count += count;
    load.nodes = Math.max(load.nodes, count / kind.room[run]);
    loads.set(kind, load);
  });
  if (!mix.every((kind) => loads.has(kind))) return undefined;
  const parts = Array.from(loads, ([{ bin, cost }, load]) => {
    const nodes = Math.max(load.nodes, load.memory / bin.memory || 0, load.cpu / bin.cpu || 0, load.count / bin.slots);
    // A quarter of a unit on each node, and some of the last node.
    return { poured: cost * nodes, likely: cost * (nodes * (1 + nodes / load.count / 4) + 0.25) };
  });
  return { poured: sum(parts, ({ poured }) => poured), likely: sum(parts, ({ likely }) => likely) };
}
