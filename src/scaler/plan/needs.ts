import { type Node, stateOf, type Unit } from '../../model/snapshot.js';
import { lazy } from '../../util/collections.js';
import { truncate } from '../../util/format.js';
import { BinIndex } from './fit/bin-index.js';
import { Bin, type Item } from './fit/bin.js';
import { inPackingOrder, type Runs, runsOf } from './fit/packing-order.js';
import type { Shape } from './fit/shapes.js';
import { isPinned, mayRebalance, memoryOf, noUsage } from './fit/usage.js';
import type { Pool } from './pool.js';

/** After this many new nodes turned a unit down, no more are rented for it. */
export const MOST_REFUSALS = 2;

/** All that needs a place in a pool. */
export interface Needs {
  /** In the order in which they are placed. */
  items: Item[];
  /** Room for one more unit, under the memory scaler. */
  spare: Item | undefined;
  /** The rule's `spareMemory` is more than any node could hold. */
  spareTooLarge: boolean;
  /** Units that no possible node could hold. */
  impossible: Item[];
  refused: Unit[];
  /** Units that can't move, on nodes that are over their limit with them alone. */
  staying: Item[];
  /** Whether any unit runs or waits, daemons aside, or headroom is kept. */
  hasWork: boolean;
}

/** Which shapes a node could hold with only its daemons on it. */
interface Reach {
  byNewNode(shape: Shape): boolean;
  byAnyNode(shape: Shape): boolean;
}

export function needsOf(pool: Pool, keeps: Keeps): Needs {
  const reach = reachOf(pool);
  const overfull = pool.bins.filter((bin) => pool.scaler.goesBy.some((dimension) => bin[dimension] < 0));
  const overflows = overfull.map((bin) => overflowOf(pool, bin, reach, keeps));
  const running = pool.leaving.concat(overflows.flatMap(({ items }) => items));
  const impossible = overflows.flatMap(({ oversized }) => oversized);
  const staying = overflows.flatMap((overflow) => overflow.staying);
  const { waiting, refused } = waitingByShape(pool, reach);
  const runs: Runs = new Map();
  const enter = (shape: Shape, items: Item[]): void => {
    if (reach.byAnyNode(shape)) runs.set(shape, runs.get(shape)?.concat(items) ?? items);
    else for (const item of items) impossible.push(item);
  };
  for (const [shape, items] of runsOf(running)) enter(shape, items);
  // Items that are made together lie together in memory, and are packed together.
  for (const [shape, units] of waiting)
    enter(
      shape,
      units.map((unit) => ({ unit, shape, cause: 'pending', from: undefined })),
    );
  const headroom = headroomItems(pool, reach);
  const { unplaceable } = pool.options;
  const wanting = [...runs].flatMap(([shape, items]) =>
    items.every(({ unit }) => unplaceable?.has(unit)) ? [] : shape,
  );
  const hasWork = wanting.length + headroom.length > 0 || pool.bins.some((bin) => bin.load > 0);
  // A node that could not be read may well have the spare room, so a failed read alone rents nothing.
  const isUnknown = pool.isPartlyUnknown || (pool.outOfSight > 0 && pool.bins.length === 0);
  // Where what can't move overfills every node, a node for the spare would be rented for that overflow after all.
  const overfilled = new Set(staying.map(({ from }) => from));
  const isOverfilled =
    overfilled.size > 0 && overfilled.size === pool.bins.length && pool.rule.spareMemory === undefined;
  const keepsSpare = pool.scaler.keepsSpare && !isUnknown && !isOverfilled && (hasWork || pool.limits.minNodes > 0);
  const spare = keepsSpare ? spareOf(pool, wanting) : undefined;
  const spareTooLarge = spare !== undefined && !reach.byAnyNode(spare.shape);
  const ordered = inPackingOrder(runs, pool.extremes.largestNode);
  return {
    items: headroom.length > 0 ? ordered.concat(headroom) : ordered,
    spare: spareTooLarge ? undefined : spare,
    spareTooLarge,
    impossible,
    refused,
    staying,
    hasWork,
  };
}

function waitingByShape({ pending, shapes }: Pool, reach: Reach): { waiting: Map<Shape, Unit[]>; refused: Unit[] } {
  const waiting = new Map<Shape, Unit[]>();
  const refused: Unit[] = [];
  for (const unit of pending) {
    if (unit.daemon) continue;
    const shape = shapes.of(unit);
    const { barredFrom, refusedBy } = unit;
    const isRefused = barredFrom
      ? barredFrom.length > 0 && !reach.byNewNode(shape)
      : (refusedBy?.length ?? 0) >= MOST_REFUSALS;
    const list = isRefused || unit.disputed === 'waiting' ? refused : waiting.get(shape);
    if (list) list.push(unit);
    else waiting.set(shape, [unit]);
  }
  return { waiting, refused };
}

function headroomItems(pool: Pool, reach: Reach): Item[] {
  if (!pool.headroom || pool.isPartlyUnknown) return [];
  const { unit, count } = pool.headroom;
  const shape = pool.shapes.of(unit);
  if (!reach.byAnyNode(shape)) return [];
  const items: Item[] = [];
  while (items.length < count) items.push({ unit, shape, cause: 'headroom', from: undefined });
  return items;
}

function reachOf(pool: Pool): Reach {
  const emptied = lazy(() => {
    // A node that is out of service often gives no size, which is no sign that a unit could fit.
    const joined = pool.nodes.filter((node) => node.state !== 'booting' && (stateOf(node) === 'ready' || node.memory));
    const booting = pool.bins.filter((bin) => !bin.isReady).map((bin) => bin.copy());
    return new BinIndex([...joined.map((node) => withDaemonsAlone(pool, node)), ...booting], pool.openExtremes);
  });
  const byNewNode = (shape: Shape): boolean => pool.offers().some((offer) => pool.emptyBin(offer).accepts(shape));
  return { byNewNode, byAnyNode: (shape) => byNewNode(shape) || emptied().firstFit(shape) !== undefined };
}

function withDaemonsAlone(pool: Pool, node: Node): Bin {
  const units = node.units?.filter((unit) => unit.daemon);
  return Bin.of({ ...node, units }, { work: noUsage(), daemons: pool.contentsOf(node).daemons }, pool.scaler);
}

function spareOf(pool: Pool, waiting: readonly Shape[]): Item | undefined {
  const memory = pool.rule.spareMemory ?? largestUnit(pool, waiting);
  if (memory === 0) return undefined;
  // It stands for any unit, so no taint keeps it away.
  const unit = { id: '', memory, tolerations: [{}] };
  return { unit, shape: pool.shapes.of(unit), cause: 'spare', from: undefined };
}

/** Leaves out units that are too large for a new node, since no growth could make room for another. */
function largestUnit(pool: Pool, waiting: readonly Shape[]): number {
  const models = pool.offers().length > 0 ? pool.offers().map((offer) => pool.emptyBin(offer)) : pool.bins;
  const ceiling = models.reduce((most, bin) => Math.max(most, bin.site.usable.memory), 0);
  let largest = 0;
  const consider = (memory: number): void => {
    if (memory > largest && memory <= ceiling) largest = memory;
  };
  for (const shape of waiting) consider(shape.memory);
  for (const node of [...pool.bins.map((bin) => bin.site.node), ...pool.draining]) {
    const { largestMemory } = pool.contentsOf(node);
    if (largestMemory <= ceiling) consider(largestMemory);
    else for (const unit of node.units ?? []) if (!unit.daemon) consider(memoryOf(unit, pool.rule));
  }
  return largest;
}

/** Which of its units an overfull node keeps first. */
type Keeps = 'large' | 'small';

interface Overflow {
  /** The units that the node has no place for. */
  items: Item[];
  /** Too large for any node. */
  oversized: Item[];
  /** Where it would be over its limit even without `items`: those that are pinned, or move only in a drain. */
  staying: Item[];
}

/** Under `targetUsage`, why no running unit would go to a new node, if none would. */
export function whyNoneMoves({ rule, snapshot }: Pool): string | undefined {
  if (!rule.targetUsage) return undefined;
  if (rule.preventRebalance) return 'preventRebalance is set';
  const hold = snapshot.paused === undefined ? snapshot.holds?.rebalance : undefined;
  return hold && `moves are on hold: ${truncate(hold, 300)}`;
}

/** What a node that is over its limit holds too much. Only what can move is worth renting for. */
function overflowOf(pool: Pool, bin: Bin, reach: Reach, keeps: Keeps): Overflow {
  const { goesBy } = pool.scaler;
  const { usable, node } = bin.site;
  const oversized: Item[] = [];
  const movable: Item[] = [];
  const unmovable: Item[] = [];
  const room = { memory: bin.memory, cpu: bin.cpu };
  const isFrozen = whyNoneMoves(pool) !== undefined;
  for (const item of pool.itemsOn(node, 'overflow')) {
    const { unit, shape } = item;
    const isPossible = reach.byAnyNode(shape);
    if (!isPossible && goesBy.some((each) => shape[each] > usable[each])) oversized.push(item);
    if (!isPossible || unit.movingTo !== undefined) continue;
    if (isFrozen || isPinned(unit) || shape.ties || (unit.rebalance === false && !unit.movesToNewNode))
      unmovable.push(item);
    else {
      movable.push(item);
      for (const each of goesBy) room[each] += shape[each];
    }
  }
  const staying = goesBy.some((each) => room[each] < 0) && oversized.length === 0 ? unmovable : [];
  // What is hard to move stays.
  const ease = ({ unit, shape }: Item): number => 2 * Number(reach.byNewNode(shape)) + Number(mayRebalance(unit));
  const ranked = movable.map((item) => ({ item, ease: ease(item) }));
  const sign = keeps === 'large' ? 1 : -1;
  const over = goesBy.find((each) => bin[each] < 0) ?? 'memory';
  ranked.sort((a, b) => a.ease - b.ease || sign * (b.item.shape[over] - a.item.shape[over]));
  const items: Item[] = [];
  for (const { item } of ranked) {
    if (goesBy.some((each) => item.shape[each] > Math.max(0, room[each]))) items.push(item);
    else for (const each of goesBy) room[each] -= item.shape[each];
  }
  return { items, oversized, staying };
}
