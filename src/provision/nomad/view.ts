import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Capacity, Node } from '../../model/snapshot.js';
import { defined, groupBy, remember } from '../../util/collections.js';
import { machineMatcher, type NodeIdentity } from '../match.js';
import type { ClusterView } from '../provisioner.js';
import type { ClusterReading } from '../scheduler/cache.js';
import { type ClusterNode, clusterView, type PendingUnit } from '../scheduler/view.js';
import { isClosedByNomad } from './closure.js';
import { keeper } from './keep.js';
import { labelsOf, newNodeLabels } from './labels.js';
import { type Placement, portClaim } from './placement.js';
import type { NomadNode } from './replies.js';
import { capacityOf, reservesPort, slowestCore } from './sizes.js';
import { ALL_POOLS, type NomadState } from './state.js';
import { Units } from './units.js';

export interface ViewSettings {
  mhzPerCore?: number;
  /** The allocation that poolscale runs in, if any. */
  ownAllocation?: string;
}

export function viewOf(
  { state, lagMs }: ClusterReading<NomadState>,
  machines: KnownMachine[],
  settings: ViewSettings,
): ClusterView {
  const machineOf = machineMatcher(machines);
  const poolOf = (node: NomadNode): string => machineOf(identityOf(node))?.pool ?? node.NodePool;
  const members = groupBy(state.nodes, poolOf).set(ALL_POOLS, state.nodes);
  const rates = new Map<string, number>();
  const rateIn = (pool: string): number =>
    settings.mhzPerCore ?? remember(rates, pool, () => slowestCore(members.get(pool) ?? []));

  const units = new Units(state);
  const marksOf = marker(units.allPlacements());
  const keepOf = keeper(state, settings.ownAllocation);
  const allocationsOn = groupBy(state.allocations, ({ NodeID }) => NodeID);
  const nodes = state.nodes.map((node): ClusterNode => {
    const allocations = allocationsOn.get(node.ID) ?? [];
    const rate = rateIn(poolOf(node));
    return {
      ...identityOf(node),
      pool: node.NodePool,
      node: {
        id: node.ID,
        ...conditionOf(node),
        ...capacityOf(node, rate),
        ...marksOf(node),
        units: allocations.flatMap((allocation) => units.placed(allocation, rate)),
        ...keepOf(node, allocations),
      },
    };
  });
  const pending = state.queues.flatMap((queue): PendingUnit[] => {
    const pool = queue.job.NodePool || 'default';
    return units.waiting(queue, rateIn(pool)).map((unit) => ({ unit, pool: pool === ALL_POOLS ? undefined : pool }));
  });
  // Every cluster has the built-in pools, whether or not it uses them. Nomad takes no job for a pool that it lacks.
  const made = state.pools.filter((pool) => pool !== ALL_POOLS && pool !== 'default');
  const pools = [...made, ...pending.flatMap(({ pool }) => pool ?? [])];
  return clusterView({ nodes, pending, pools, newNodeLabels, lagMs }, machines);
}

function identityOf({ Name, Attributes }: NomadNode): NodeIdentity {
  const instance = Attributes['unique.platform.aws.instance-id'];
  const address = Attributes['unique.network.ip-address'];
  return { name: Name, providerId: instance && `aws:///${instance}`, addresses: address ? [address] : [] };
}

function conditionOf(node: NomadNode): Pick<ObservedNode, 'state' | 'problem' | 'closed' | 'unseen'> {
  const isOpen = node.SchedulingEligibility === 'eligible';
  if (node.Status === 'ready') return { state: node.DrainStrategy ? 'draining' : isOpen ? 'ready' : 'cordoned' };
  return {
    state: 'unready',
    problem: `Nomad reports it ${node.Status}`,
    ...(!isOpen && !isClosedByNomad(node) && { closed: true }),
    // Nomad takes a node's allocations for lost only once it is down.
    ...(node.Status !== 'down' && { unseen: true }),
  };
}

/** Gives the function that tells of a node what these placements ask about. */
function marker(placements: Placement[]): (node: NomadNode) => Pick<Capacity, 'labels'> & Pick<Node, 'claimed'> {
  const keys = new Set(placements.flatMap((placement) => [...placement.keys]));
  const tests = [...new Map(placements.flatMap((placement) => [...placement.tests]))];
  const ports = [...new Set(placements.flatMap((placement) => placement.staticPorts))];
  return (node) => {
    const labels = labelsOf(node, keys);
    for (const [key, passes] of tests) if (!passes(node)) labels[key] = 'true';
    const claimed = ports.filter((port) => reservesPort(node, port)).map(portClaim);
    return defined({ labels, claimed: claimed.length > 0 ? claimed : undefined });
  };
}
