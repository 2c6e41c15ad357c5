import { compare, sum } from '../../../model/numbers.js';
import { groupBy } from '../../../util/collections.js';
import type { Item } from './bin.js';
import type { Shape } from './shapes.js';

export interface Size {
  memory: number;
  cpu: number;
}

/** Items that are alike, by their shape. */
export type Runs = Map<Shape, Item[]>;

interface Run {
  shape: Shape;
  items: Item[];
  share: number;
  /** Above 0 where it takes more of a node's memory than of its CPU. */
  lean: number;
  taken: number;
}

export function runsOf(items: readonly Item[]): Runs {
  return groupBy(items, (item) => item.shape);
}

/**
 * The order that usually packs best. Items that keep off each other's nodes go first, since they need many nodes however
 * small they are. Then go those with few nodes to choose from.
 */
export function inPackingOrder(runs: Runs, node: Size): Item[] {
  const tierOf = ({ ties, choosy }: Shape): number =>
    ties?.apart.some(({ by }) => by === undefined) ? 0 : choosy ? 1 : 2;
  const tiers = [...groupBy(runs, ([shape]) => tierOf(shape))].sort(([a], [b]) => a - b);
  const [first = [], ...rest] = tiers.map(([, tier]) => largestFirst(tier, node));
  return rest.length > 0 ? first.concat(...rest) : first;
}

/** By their share of the node. Those that lean on memory and on CPU take turns, so that it runs out of both together. */
export function largestFirst(byShape: Iterable<[Shape, Item[]]>, node: Size): Item[] {
  const runs = Array.from(byShape, ([shape, items]): Run => {
    const [memory, cpu] = [shape.memory / node.memory, shape.cpu / node.cpu];
    return { shape, items, share: Math.max(memory, cpu), lean: memory - cpu, taken: 0 };
  });
  runs.sort(
    (a, b) =>
      a.share - b.share ||
      a.shape.memory - b.shape.memory ||
      a.shape.cpu - b.shape.cpu ||
      compare(b.shape.key, a.shape.key),
  );
  return takingTurns(
    runs.filter(({ lean }) => lean >= 0),
    runs.filter(({ lean }) => lean < 0),
  );
}

/** Empties both stacks, each time from the one that the items so far have leant away from. */
function takingTurns(onMemory: Run[], onCpu: Run[]): Item[] {
  const ordered = new Array<Item>(sum([...onMemory, ...onCpu], ({ items }) => items.length));
  let balance = 0;
  for (let index = 0; index < ordered.length; index++) {
    const stack = onMemory.length === 0 || (balance > 0 && onCpu.length > 0) ? onCpu : onMemory;
    const run = stack[stack.length - 1] as Run;
    ordered[index] = run.items[run.taken++] as Item;
    balance += run.lean;
    if (run.taken === run.items.length) stack.pop();
  }
  return ordered;
}
