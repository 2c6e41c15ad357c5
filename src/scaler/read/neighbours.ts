import { admits } from '../../model/matching.js';
import { timesRatio } from '../../model/numbers.js';
import type { ObservedNode } from '../../model/observation.js';
import { isTied, type Node, type Snapshot, type Unit } from '../../model/snapshot.js';
import type { Neighbour } from '../../provision/provisioner.js';
import { defined, remember } from '../../util/collections.js';
import { scalerOf } from '../plan/scalers/index.js';
import type { PoolRecord, Stored } from './stored.js';

/** The snapshot with the cluster's other nodes, where they matter to it. */
export function withNeighbours(snapshot: Snapshot, all: readonly Neighbour[], stored: Stored): Snapshot {
  if (all.length === 0) return snapshot;
  const { pool, nodes, pending = [] } = snapshot;
  const verdicts = new Map<string, boolean>();
  const mayLeave = (unit: Unit): boolean =>
    !unit.pinned && remember(verdicts, unit.app ?? unit.id, () => all.some(({ node }) => admits(node, unit)));
  const mayEmpty = ({ units }: Node): boolean =>
    Boolean(units?.some((unit) => !unit.daemon) && units.every((unit) => unit.daemon || mayLeave(unit)));
  if (!pending.some(isTied) && !nodes.some((node) => mayEmpty(node) || node.units?.some(isTied))) return snapshot;
  const records = new Map<string, PoolRecord>();
  const neighbours = all.map(({ pool: other, node }): Node => {
    const { id, state, units, memory, cpu, resources, maxUnits, labels, taints, claimed } = node;
    const limits =
      other === undefined
        ? {}
        : limitsOn(
            node,
            remember(records, other, () => stored.of(other)),
            pool,
          );
    return defined({ id, state, units, memory, cpu, resources, maxUnits, labels, taints, claimed, ...limits });
  });
  return { ...snapshot, neighbours };
}

/** What a node's own rule lets it take from another pool, so that no unit is passed to and fro. */
function limitsOn(
  node: ObservedNode,
  { pool, rule, state }: PoolRecord,
  from: string,
): Pick<Node, 'memory' | 'maxUnits'> {
  const scaler = rule?.enabled ? scalerOf(rule) : undefined;
  if (!rule || !scaler) return {};
  const keepsRoom = (scaler.keepsSpare && rule.spareMemory !== 0) || rule.headroom || rule.forecast || rule.maxWaiting;
  // Of two nodes that could each be emptied into the other, only one may count on that.
  const isAnchored = node.units?.some((unit) => !unit.daemon && (unit.pinned || unit.selector || unit.affinity));
  if (keepsRoom || state.surplusSince || !(isAnchored || rule.minNodes > 0 || from < pool)) return { maxUnits: 0 };
  const daemons = node.units?.filter((unit) => unit.daemon).length ?? 0;
  const maxUnits = Math.min(node.maxUnits ?? Infinity, scaler.slots + daemons);
  return {
    memory: node.memory && timesRatio(node.memory, Math.min(1, scaler.memoryRatio)),
    maxUnits: maxUnits < Infinity ? maxUnits : undefined,
  };
}
