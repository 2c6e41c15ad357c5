import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Labels, Resources, Unit } from '../../model/snapshot.js';
import { defined, groupBy } from '../../util/collections.js';
import { lookalikeFinder, machineMatcher, type NodeIdentity, unmatchedNode } from '../match.js';
import type { ClusterView } from '../provisioner.js';

/** A node as its scheduler reports it. */
export interface ClusterNode extends NodeIdentity {
  node: Omit<ObservedNode, 'machine'>;
  /** The pool that the cluster has it in. */
  pool?: string;
}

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
  const owners = machinesOfNodes(contents.nodes, machines);
  const standIns = keepLookalikes(contents.nodes, machines, owners);
  const nodes = groupBy([...contents.nodes, ...standIns], (entry) => owners.get(entry)?.pool ?? entry.pool);
  const pending = groupBy(contents.pending, ({ pool }) => pool);
  const unitsOf = (pool: string | undefined): Unit[] => pending.get(pool)?.map(({ unit }) => unit) ?? [];
  // A pool that only a pending unit names may be a slip of the pen, and must not be rented for under the default rule.
  const pools = new Set([...(contents.pools ?? []), ...nodes.keys()]);
  return {
    pools: [...pools].filter((pool) => pool !== undefined),
    unassigned: unitsOf(undefined),
    lagMs: contents.lagMs,
    read(pool) {
      const members = (nodes.get(pool) ?? []).map((entry) => ({
        ...entry.node,
        ...(owners.has(entry) ? owners.get(entry)?.marks : strangerMarks(entry)),
      }));
      const newNodeLabels = contents.newNodeLabels?.(pool, members);
      return Promise.resolve({ nodes: members, pending: unitsOf(pool), newNodeLabels });
    },
  };
}

/**
 * Each machine gets at most one node. One that joined again leaves a dead node behind, so of several the live one is
 * taken. If several are live, nothing tells which the machine runs: one stands for it and is never removed.
 * If none is live, one that repair must spare comes first.
 */
function machinesOfNodes(nodes: ClusterNode[], machines: KnownMachine[]): Map<ClusterNode, Owner> {
  const owners = new Map<ClusterNode, Owner>();
  for (const [machine, claimants] of groupBy(nodes, machineMatcher(machines))) {
    if (!machine) continue;
    const live = claimants.filter(({ node }) => node.state !== 'unready');
    const candidates = [live, claimants.filter(isAnchored)].find((some) => some.length > 0) ?? claimants;
    const [chosen, rival] = candidates.sort((a, b) => a.node.id.localeCompare(b.node.id));
    for (const entry of claimants) owners.set(entry, { pool: machine.pool });
    if (!chosen) continue;
    const keep = rival && live.length > 1 ? `can't be told from node ${rival.node.id}` : undefined;
    owners.set(chosen, { pool: machine.pool, marks: defined({ machine: machine.key, keep }) });
  }
  return owners;
}

/** Keeps each machine that may be a live node of no machine: through its dead node, or else a stand-in that this gives. */
function keepLookalikes(
  nodes: ClusterNode[],
  machines: KnownMachine[],
  owners: Map<ClusterNode, Owner>,
): ClusterNode[] {
  const lookalikeOf = lookalikeFinder(nodes.filter((entry) => !owners.has(entry) && entry.node.state !== 'unready'));
  const nodeOf = new Map([...owners].map(([entry, { marks }]) => [marks?.machine, entry]));
  return machines.flatMap((machine) => {
    const { key, name, pool } = machine;
    const own = nodeOf.get(key);
    const lookalike = !own || own.node.state === 'unready' ? lookalikeOf(machine) : undefined;
    if (!lookalike) return [];
    const node = unmatchedNode(machine, lookalike);
    if (own) owners.set(own, { pool, marks: { machine: key, keep: node.keep } });
    return own ? [] : { name, pool, node };
  });
}

function strangerMarks({ node, name, providerId }: ClusterNode): Pick<ObservedNode, 'identity'> {
  return node.state === 'unready' ? { identity: defined({ name, providerId }) } : {};
}

function isAnchored({ node }: ClusterNode): boolean {
  return Boolean(node.keep ?? node.localData) || (node.units?.some((unit) => unit.pinned && !unit.daemon) ?? false);
}

interface Owner {
  pool: string;
  marks?: Pick<ObservedNode, 'machine' | 'keep'>;
}
