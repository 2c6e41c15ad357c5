import { nodeLock, type OpenMove } from '../../events/types.js';
import type { MergedNode } from './nodes.js';
import type { PoolRecord } from './stored.js';

/** The name of the lock on a node. A machine's is by its key, which it has before it has a node. */
function lockOf(
  pool: string,
  { node, machine }: Pick<MergedNode, 'machine'> & { node: { id: string } },
): string {
  return nodeLock(pool, machine?._id ?? node.id);
}

/** Marks what other events are working on, so that a new plan keeps out of their way. */
export function markWorkInFlight(merged: MergedNode[], { pool, events }: PoolRecord): MergedNode[] {
  if (events.length === 0) return merged;
  const locks = new Set(events.flatMap((event) => event.locks ?? []));
  const moves = new Map<string, OpenMove>(
    events.flatMap((event) => event.openMoves ?? []).map((move) => [move.unit, move]),
  );
  const involved = new Set([...moves.values()].flatMap((move) => [move.from, move.to]));
  return merged.map((entry) => {
    const { node } = entry;
    if (!involved.has(node.id) && !locks.has(lockOf(pool, entry))) return entry;
    const units = node.units?.map((unit) => {
      const move = moves.get(unit.id);
      if (move?.from !== node.id || unit.daemon) return unit;
      return node.state === 'draining'
        ? { ...unit, movingTo: move.to }
        : { ...unit, rebalance: false, movesToNewNode: true };
    });
    const keep = node.state === 'draining' ? node.keep : (node.keep ?? 'is in use by a running event');
    return { ...entry, node: { ...node, units: units ?? node.units, keep } };
  });
}

/** Whether units are on their way, and if so whether in a rebalance, which no draining node accounts for. */
export function movesUnderWay({ events }: PoolRecord): 'rebalance' | 'drain' | undefined {
  const running = events.filter((event) => event.running && event.openMoves?.length);
  if (running.length === 0) return undefined;
  return running.some((event) => event.action !== 'remove') ? 'rebalance' : 'drain';
}
