import type { Dimension } from '../../model/rule.js';
import { best, groupBy, remember, Tally } from '../../util/collections.js';
import type { Assessment } from './assess.js';
import { BinIndex } from './fit/bin-index.js';
import { type Bin, type Item, tightestFirst } from './fit/bin.js';
import { ANYTHING, type Shape } from './fit/shapes.js';
import { mayRebalance } from './fit/usage.js';
import type { Transfer } from './foresee.js';
import type { Pool } from './pool.js';

/** How many of a node's apps are weighed for each move. */
const APPS_WEIGHED = 16;

/** A node's units of one app and one shape. */
interface Stack {
  app: string;
  shape: Shape;
  items: Item[];
}

/** Moves units off nodes that hold too much, each to the emptiest node with room. No node both gives and takes. */
export class Leveller {
  readonly transfers: Transfer[] = [];
  /** The greatest difference in units that a move has bridged. */
  widestGap = 0;
  private readonly pool: Pool;
  private readonly bins = new Map<string, Bin>();
  private readonly index: BinIndex;
  private readonly stacks = new Map<Bin, Stack[]>();
  private readonly apps = new Map<Bin, Tally<string>>();
  private readonly takers = new Set<Bin>();

  constructor({ pool, layout }: Assessment) {
    this.pool = pool;
    for (const bin of pool.bins) if (bin.isReady) this.bins.set(bin.id, bin.copy());
    const targets = [...this.bins.values()].filter((bin) => pool.takesMoves(bin));
    // Room that other items count on is not to be filled.
    for (const { id, guests } of layout.bins) {
      // A move frees as much as it takes, so headroom only changes its place.
      for (const item of guests) if (!canShed(item) && item.cause !== 'headroom') this.bins.get(id)?.occupy(item.shape);
    }
    // Nodes with little room lie together, so that a search skips them at once.
    targets.sort((a, b) => tightestFirst(b, a));
    this.index = new BinIndex(targets, pool.extremes);
  }

  /** Moves as few units as bring the node within its limits, or as many as fit elsewhere. */
  shed(over: Bin): void {
    const donor = this.bins.get(over.id) as Bin;
    const excess = { memory: -over.memory, cpu: -over.cpu };
    for (const by of shedsFor(this.pool)) {
      const stacks = this.stacksOf(donor).filter(({ shape }) => shape[by] > 0);
      stacks.sort((a, b) => a.shape[by] - b.shape[by]);
      for (let largest = stacks.at(-1); largest && excess[by] > 0; largest = stacks.at(-1)) {
        // The smallest unit that cures it alone, else the largest.
        const cures = ({ shape }: Stack): boolean => shape[by] >= excess[by];
        const stack = (cures(largest) && stacks.find(cures)) || largest;
        const target = stack.items.length > 0 ? this.index.emptiest(stack.shape) : undefined;
        if (target) {
          this.move(donor, stack, target);
          excess.memory -= stack.shape.memory;
          excess.cpu -= stack.shape.cpu;
        } else stacks.splice(stacks.lastIndexOf(stack), 1);
      }
    }
    while (donor.load > this.pool.scaler.slots && this.giveOne(donor, Infinity));
  }

  /** Takes from the fullest nodes, a level at a time, until no move would narrow a gap. */
  evenOut(): void {
    const byLoad = groupBy([...this.bins.values()], (bin) => bin.load);
    const levels = [...byLoad.keys()].sort((a, b) => b - a);
    let donors: Bin[] = [];
    for (let level = levels[0] ?? 0; level > (levels.at(-1) ?? 0) + 1; level--) {
      const all = donors.concat(byLoad.get(level) ?? []);
      donors = all.filter((donor) => !this.takers.has(donor) && this.giveOne(donor, level - 1));
    }
  }

  /** Moves a unit to a node with fewer than `below`, of the app that is most lopsided between the two. */
  private giveOne(donor: Bin, below: number): boolean {
    // Most nodes need not be sorted into stacks to see that they can't give.
    if (!this.index.emptiest(ANYTHING, below)) return false;
    const stacks = this.stacksOf(donor);
    for (let top = stacks.at(-1); top; top = stacks.at(-1)) {
      const target = top.items.length > 0 ? this.index.emptiest(top.shape, below) : undefined;
      if (!target) {
        stacks.pop();
        continue;
      }
      const [here, there] = [this.appsOn(donor), this.appsOn(target)];
      const lopsided = ({ app }: Stack): number => here.of(app) - there.of(app);
      const choices = stacks
        .slice(-APPS_WEIGHED)
        .filter(({ items, shape }) => items.length > 0 && target.accepts(shape));
      const stack = best(choices.reverse(), (a, b) => lopsided(b) - lopsided(a)) ?? top;
      this.move(donor, stack, target);
      if (stack.items.length === 0) stacks.splice(stacks.lastIndexOf(stack), 1);
      return true;
    }
    return false;
  }

  private move(donor: Bin, { app, items }: Stack, target: Bin): void {
    const item = items.pop() as Item;
    this.widestGap = Math.max(this.widestGap, donor.load - target.load);
    this.transfers.push({ item, to: target.id });
    this.appsOn(donor).add(app, -1);
    this.appsOn(target).add(app);
    this.takers.add(target);
    target.host(item);
    donor.closed = true;
    donor.load--;
  }

  private appsOn(bin: Bin): Tally<string> {
    return remember(this.apps, bin, () => new Tally(bin.site.node.units?.map((unit) => unit.app ?? '')));
  }

  /** The stack to take from first is last: the app with most units, and of those the smallest. */
  private stacksOf(donor: Bin): Stack[] {
    return remember(this.stacks, donor, () => {
      const items = this.pool.itemsOn(donor.site.node, 'move').filter(({ unit }) => mayRebalance(unit));
      const stacks = [...groupBy(items, ({ unit }) => unit.app ?? '')].flatMap(([app, ofApp]) =>
        [...groupBy(ofApp, (item) => item.shape)].map(([shape, alike]) => ({ app, shape, items: alike })),
      );
      return stacks.sort((a, b) => a.items.length - b.items.length || b.shape.memory - a.shape.memory);
    });
  }
}

export function canShed({ cause, unit }: Item): boolean {
  return cause === 'overflow' && mayRebalance(unit);
}

/** No scaler leaves a node with more than its memory. */
export function shedsFor({ scaler: { goesBy } }: Pool): readonly Dimension[] {
  return goesBy.includes('memory') ? goesBy : [...goesBy, 'memory'];
}
