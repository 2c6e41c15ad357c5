import { groupBy } from '../../../util/collections.js';
import type { Bin, Item } from '../fit/bin.js';

/** A search is tried only where the items have no more sub-multisets than this: 13 that differ, or thousands alike. */
const MOST_STATES = 10_000;
/** Counted rather than timed, so that a plan is the same on every machine. */
const MOST_STEPS = 4_000_000;
const MOST_FREE_BINS = 200;
/** Keeps the recursion shallow. */
const MOST_ITEMS = 1000;
const UNKNOWN = -1;

/** A kind of node that may be rented any number of times. */
export interface Option {
  bin: Bin;
  cost: number;
}

export interface Cover {
  /** For each free bin, in order. */
  onFree: Item[][];
  /** For each node to rent. */
  onNew: Item[][];
}

/** How many of each kind a bin takes, for the kinds that it takes any of. */
type Filling = { kind: number; count: number }[];

/** One way to use the next bin. */
interface Way {
  cost: number;
  filling: Filling;
}

/** One free bin, or all the new nodes, with what is known to be best in each state. */
interface Stage {
  /** By the first kind that is left. */
  ways: Way[][];
  costs: Float64Array;
  rests: Int32Array;
}

export function isSmallEnough(items: readonly Item[], mostStates = MOST_STATES): boolean {
  if (items.length > MOST_ITEMS) return false;
  let states = 1;
  for (const alike of groupBy(items, (item) => item.shape).values()) states *= alike.length + 1;
  return states <= mostStates;
}

/**
 * The cheapest way to house the items on the free bins and on new nodes, unless finding it would take too long.
 * The options come cheapest first.
 */
export function cheapestCover(
  items: readonly Item[],
  free: readonly Bin[],
  options: readonly Option[],
): Cover | undefined {
  if (free.length > MOST_FREE_BINS || !isSmallEnough(items)) return undefined;
  return new Search(items, free, options).run();
}

/** Dynamic programming over what is still to be housed. A state is the count of each shape, as digits of one number. */
class Search {
  private readonly stacks: Item[][];
  private readonly weights: number[] = [];
  private readonly states: number;
  private readonly stages: Stage[] = [];
  private stepsLeft = MOST_STEPS;

  constructor(
    items: readonly Item[],
    private readonly free: readonly Bin[],
    private readonly options: readonly Option[],
  ) {
    this.stacks = [...groupBy(items, (item) => item.shape).values()];
    this.states = this.stacks.reduce((weight, stack) => (this.weights.push(weight), weight * (stack.length + 1)), 1);
  }

  run(): Cover | undefined {
    if (this.costOf(0, this.states - 1) === Infinity || this.stepsLeft < 0) return undefined;
    const cover: Cover = { onFree: [], onNew: [] };
    for (let state = this.states - 1, index = 0; state > 0; index = Math.min(index + 1, this.free.length)) {
      const rest = this.stage(index).rests[state] as number;
      const [before, after] = [this.countsIn(state), this.countsIn(rest)];
      const taken = this.stacks.flatMap((stack, kind) => stack.slice(after[kind], before[kind]));
      (index < this.free.length ? cover.onFree : cover.onNew).push(taken);
      state = rest;
    }
    return cover;
  }

  private costOf(index: number, state: number): number {
    if (state === 0) return 0;
    const { ways, costs, rests } = this.stage(index);
    if (costs[state] !== UNKNOWN) return costs[state] as number;
    const left = this.countsIn(state);
    const next = Math.min(index + 1, this.free.length);
    let least = Infinity;
    for (const { cost, filling } of ways[left.findIndex((count) => count > 0)] ?? []) {
      if (cost >= least || --this.stepsLeft < 0) break;
      let rest = state;
      for (const { kind, count } of filling)
        rest -= Math.min(count, left[kind] as number) * (this.weights[kind] as number);
      const total = cost + this.costOf(next, rest);
      if (total >= least) continue;
      least = total;
      rests[state] = rest;
    }
    return (costs[state] = least);
  }

  private stage(index: number): Stage {
    return (this.stages[index] ??= {
      ways: this.waysFor(this.free[index]),
      costs: new Float64Array(this.states).fill(UNKNOWN),
      rests: new Int32Array(this.states),
    });
  }

  private waysFor(free: Bin | undefined): Way[][] {
    const bins = free ? [{ bin: free, cost: 0 }] : this.options;
    const all = bins.flatMap(({ bin, cost }) => this.fillings(bin).map((filling) => ({ cost, filling })));
    // Some new node holds the first item that is left, so it may as well be the next one.
    return this.stacks.map((_, first) =>
      free ? all : all.filter(({ filling }) => filling.some(({ kind }) => kind === first)),
    );
  }

  /** Each way to fill the bin so that nothing more fits. Any other is part of one of these. */
  private fillings(bin: Bin): Filling[] {
    const kinds = this.stacks
      .map((stack, kind) => ({ kind, shape: (stack[0] as Item).shape, most: stack.length, count: 0 }))
      .filter(({ shape }) => bin.accepts(shape));
    const fits = ({ shape, most, count }: (typeof kinds)[number]): boolean => count < most && bin.hasRoom(shape);
    const found: Filling[] = [];
    const extend = (from: number): void => {
      if ((this.stepsLeft -= kinds.length) < 0) return;
      if (!kinds.some(fits)) found.push(kinds.flatMap(({ kind, count }) => (count > 0 ? { kind, count } : [])));
      kinds.forEach((each, index) => {
        if (index < from || !fits(each)) return;
        bin.occupy(each.shape);
        each.count++;
        extend(index);
        each.count--;
        bin.vacate(each.shape);
      });
    };
    extend(0);
    return found;
  }

  private countsIn(state: number): number[] {
    return this.stacks.map((stack, kind) => Math.floor(state / (this.weights[kind] as number)) % (stack.length + 1));
  }
}
