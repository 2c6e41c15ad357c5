import type { Reach } from './demand.js';
import type { Bin, Item } from './fit/bin.js';
import { isPinned, mayRebalance } from './fit/usage.js';
import type { Pool } from './pool.js';

/** Which of its units an overfull node keeps first. */
export type Keeps = 'large' | 'small';

interface Overflow {
  /** The units that the node has no place for. */
  items: Item[];
  /** Too large for any node. */
  oversized: Item[];
  /** Where it would be over its limit even without `items`: those that are pinned, or move only in a drain. */
  staying: Item[];
}

/** What a node that is over its memory limit holds too much. Only what can move is worth renting for. */
export function overflowOf(pool: Pool, bin: Bin, reach: Reach, keeps: Keeps): Overflow {
  const oversized: Item[] = [];
  const movable: Item[] = [];
  const unmovable: Item[] = [];
  let room = bin.memory;
  for (const item of pool.itemsOn(bin.site.node, 'overflow')) {
    const isPossible = reach.byAnyNode(item.shape);
    if (!isPossible && item.shape.memory > bin.site.usableMemory) oversized.push(item);
    if (!isPossible || item.unit.movingTo !== undefined) continue;
    if (isPinned(item.unit) || (item.unit.rebalance === false && !item.unit.movesToNewNode)) unmovable.push(item);
    else {
      movable.push(item);
      room += item.shape.memory;
    }
  }
  const staying = room < 0 && oversized.length === 0 ? unmovable : [];
  // What is hard to move stays.
  const ease = ({ unit, shape }: Item): number => 2 * Number(reach.byNewNode(shape)) + Number(mayRebalance(unit));
  const ranked = movable.map((item) => ({ item, ease: ease(item) }));
  const sign = keeps === 'large' ? 1 : -1;
  ranked.sort((a, b) => a.ease - b.ease || sign * (b.item.shape.memory - a.item.shape.memory));
  const items: Item[] = [];
  for (const { item } of ranked) {
    if (item.shape.memory <= Math.max(0, room)) room -= item.shape.memory;
    else items.push(item);
  }
  return { items, oversized, staying };
}
