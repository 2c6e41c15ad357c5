import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Labels, Resources, Unit } from '../../model/snapshot.js';
import { defined, groupBy } from '../../util/collections.js';
import { lookalikeFinder, machineMatcher, type NodeIdentity, unmatchedNode } from '../match.js';
import type { ClusterView } from '../provisioner.js';

/** A node as its scheduler reports it. */
export interface ClusterNode extends NodeIdentity {
  node: ObservedNode;
  /** The pool that the cluster has it in. */
  pool?: string;
}

type Placed = Pick<ClusterNode, 'pool' | 'node'>;

export interface PendingUnit {
  unit: Unit;
  /** The pool that it asks for, if it asks for just one. */
  pool?: string;
}

export interface ClusterContents {
  nodes: ClusterNode[];
  pending: PendingUnit[];
  /** Pools that the cluster knows of even while they have no node. */
  pools?: string[];
  /** Given the pool's nodes, the labels that each new one gets. */
  newNodeLabels?: (pool: string, nodes: ObservedNode[]) => Labels;
  lagMs?: number;
  services?: ClusterView['services'];
  daemons?: Unit[];
  /** Whether the nodes of other pools only count in rules between units, or may take a pool's units as well. */
  neighbours?: 'count' | 'take';
}

/** The value of a label on all those of the nodes that have it, or `usual` if none has. */
export function sharedLabel(nodes: { labels?: Labels }[], key: string, usual?: string): string | undefined {
  const [value = usual, other] = new Set(nodes.flatMap(({ labels }) => labels?.[key] ?? []));
  return other === undefined ? value : undefined;
}

/** Adds up the amounts of each named resource. */
export function totals(amounts: [name: string, count: number][]): Resources | undefined {
  const sums = new Map<string, number>();
  for (const [name, count] of amounts) sums.set(name, (sums.get(name) ?? 0) + count);
  return sums.size > 0 ? Object.fromEntries(sums) : undefined;
}

/** Sorts nodes into pools: a machine's node into that machine's pool, and any other into the pool that it names. */
export function clusterView(contents: ClusterContents, machines: KnownMachine[]): ClusterView {
  const claims = groupBy(contents.nodes, machineMatcher(machines));
  const lookalikeOf = lookalikeFinder(claims.get(undefined)?.filter(isLive) ?? []);
  const owned = new Map<ClusterNode, Placed>();
  const standIns: ClusterNode[] = [];
  for (const machine of machines) {
    const { key, name, pool } = machine;
    const claimants = claims.get(machine) ?? [];
    const [own, rival] = candidatesAmong(claimants);
    // A machine that may be a live node of no machine is kept: through its dead node, or else through a stand-in.
    const lookalike = own && isLive(own) ? undefined : lookalikeOf(machine);
    const standIn = lookalike && unmatchedNode(machine, lookalike);
    const keep = rival && isLive(rival) ? `can't be told from node ${rival.node.id}` : standIn?.keep;
    for (const entry of claimants) owned.set(entry, { pool, node: entry.node });
    if (own) owned.set(own, { pool, node: { ...own.node, machine: key, ...(keep && { keep }) } });
    else if (standIn) standIns.push({ name, pool, node: standIn });
  }
  const placed = contents.nodes.map((entry) => named(owned.get(entry) ?? asStranger(entry), entry.name));
  const nodes = groupBy([...placed, ...standIns], ({ pool }) => pool);
  const pending = groupBy(contents.pending, ({ pool }) => pool);
  const unitsOf = (pool: string | undefined): Unit[] => pending.get(pool)?.map(({ unit }) => unit) ?? [];
  // A pool that only a pending unit names may be a slip of the pen, and must not be rented for under the default rule.
  const pools = new Set([...(contents.pools ?? []), ...nodes.keys()]);
  return {
    pools: [...pools].filter((pool) => pool !== undefined),
    unassigned: unitsOf(undefined),
    lagMs: contents.lagMs,
    services: contents.services,
    neighbours:
      contents.neighbours &&
      ((own) =>
        placed
          .filter(({ pool }) => pool !== own)
          .map(({ pool, node }) => ({ pool, node: contents.neighbours === 'take' ? node : { ...node, maxUnits: 0 } }))),
    read(pool) {
      const members = (nodes.get(pool) ?? []).map(({ node }) => ({ ...node }));
      const newNodeLabels = contents.newNodeLabels?.(pool, members);
      return Promise.resolve({ nodes: members, pending: unitsOf(pool), newNodeLabels, daemons: contents.daemons });
    },
  };
}

/**
 * Each machine gets at most one node. One that joined again leaves a dead node behind, so of several the live one is
 * taken. If several are live, nothing tells which the machine runs: one stands for it and is never removed.
 * If none is live, one that repair must spare comes first.
 */
function candidatesAmong(claimants: ClusterNode[]): ClusterNode[] {
  const best = [claimants.filter(isLive), claimants.filter(isAnchored)].find((some) => some.length > 0) ?? claimants;
  return best.toSorted((a, b) => a.node.id.localeCompare(b.node.id));
}

function named({ pool, node }: Placed, name: string): Placed {
  return { pool, node: name && name !== node.id ? { ...node, name } : node };
}

function isLive({ node }: ClusterNode): boolean {
  return node.state !== 'unready';
}

function asStranger(entry: ClusterNode): ClusterNode {
  const { node, name, providerId } = entry;
  return isLive(entry) ? entry : { ...entry, node: { ...node, identity: defined({ name, providerId }) } };
}

function isAnchored({ node }: ClusterNode): boolean {
  return Boolean(node.keep ?? node.localData) || (node.units?.some((unit) => unit.pinned && !unit.daemon) ?? false);
}
