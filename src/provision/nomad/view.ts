import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Capacity, Node, ObservedService } from '../../model/snapshot.js';
import { defined, groupBy, lazy, remember } from '../../util/collections.js';
import { machineMatcher, type NodeIdentity } from '../match.js';
import { ownHostTest, RUNS_POOLSCALE } from '../own-host.js';
import type { ClusterView } from '../provisioner.js';
import type { ClusterReading } from '../scheduler/cache.js';
import { type ClusterNode, clusterView, type PendingUnit } from '../scheduler/view.js';
import { isClosedByNomad } from './actions.js';
import type { HoldOn } from './deployments.js';
import { labelsOf, newNodeLabels } from './labels.js';
import { type Placement, portClaim } from './placement.js';
import { servicesIn } from './services.js';
import { ALL_POOLS, hasEnded, hostOf, type NomadNode, type NomadState, type Placed, shownName } from './state.js';
import { capacityOf, hostVolumesOf, lastingDataOf, localDataOf, reservesPort, slowestCore, Units } from './units.js';

export interface ViewSettings {
  mhzPerCore?: number;
  /** The allocation that poolscale runs in, if any. */
  ownAllocation?: string;
}

/** The MHz that count as one core. */
export interface CoreRates {
  in(pool: string): number;
  of(node: NomadNode): number;
}

export function coreRates({ nodes }: NomadState, machines: KnownMachine[], { mhzPerCore }: ViewSettings): CoreRates {
  const machineOf = machineMatcher(machines);
  const poolOf = (node: NomadNode): string => machineOf(identityOf(node))?.pool ?? node.NodePool;
  const members = groupBy(nodes, poolOf).set(ALL_POOLS, nodes);
  const rates = new Map<string, number>();
  const rateIn = (pool: string): number =>
    mhzPerCore ?? remember(rates, pool, () => slowestCore(members.get(pool) ?? []));
  return { in: rateIn, of: (node) => rateIn(poolOf(node)) };
}

/** `readHolds` is called once, and only if services are asked for. */
export function viewOf(
  { state, lagMs }: ClusterReading<NomadState>,
  machines: KnownMachine[],
  settings: ViewSettings,
  readHolds: () => Promise<HoldOn>,
): ClusterView {
  const rates = coreRates(state, machines, settings);
  const machineOf = machineMatcher(machines);
  const units = new Units(state, (node) => machineOf(identityOf(node)) !== undefined);
  const placements = [...units.placements.values()];
  const marksOf = marker(placements);
  const keepOf = keeper(state, settings.ownAllocation);
  const allocationsOn = groupBy(state.allocations, ({ NodeID }) => NodeID);
  const nodes = state.nodes.map((node): ClusterNode => {
    const allocations = allocationsOn.get(node.ID) ?? [];
    const rate = rates.of(node);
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
    return units.waiting(queue, rates.in(pool)).map((unit) => ({ unit, pool: pool === ALL_POOLS ? undefined : pool }));
  });
  // Every cluster has the built-in pools, whether or not it uses them. Nomad takes no job for a pool that it lacks.
  const made = state.pools.filter((pool) => pool !== ALL_POOLS && pool !== 'default');
  const pools = [...made, ...pending.flatMap(({ pool }) => pool ?? [])];
  const holds = lazy(readHolds);
  const services = async (pool: string): Promise<ObservedService[]> =>
    servicesIn(state, pool, { units, mhzPerCore: rates.in(pool), holdOn: await holds() });
  const assumed = new Set(placements.flatMap((placement) => [...placement.assumed]));
  const view = clusterView(
    {
      nodes,
      pending,
      pools,
      newNodeLabels: (pool, members) => newNodeLabels(pool, members, assumed),
      lagMs,
      services,
      neighbours: placements.some(({ fit }) => fit.apart) ? 'count' : undefined,
    },
    machines,
  );
  // A daemon's CPU is counted at each pool's own rate.
  return { ...view, read: async (pool) => ({ ...(await view.read(pool)), daemons: units.daemons(rates.in(pool)) }) };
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
    // A label that holds its node's id is not expected of the next machine, whose user-data may have been mended.
    for (const [key, passes] of tests) if (!passes(node)) labels[key] = node.ID;
    const claimed = ports.filter((port) => reservesPort(node, port)).map(portClaim);
    return defined({ labels, claimed: claimed.length > 0 ? claimed : undefined });
  };
}

const KEEP = 'poolscale.keep';

type Keeper = (node: NomadNode, allocations: Placed[]) => Pick<Node, 'keep' | 'localData'>;

/** Gives the function that tells what keeps a node, besides its units. */
function keeper(state: NomadState, ownAllocation: string | undefined): Keeper {
  const isOwnHost = ownHostTest();
  const dormant = dormantData(state);
  const whyKept = (node: NomadNode, allocations: Placed[]): string | undefined => {
    const addresses = [hostOf(node.HTTPAddr), node.Attributes['unique.network.ip-address']];
    const isAt = (address: string): boolean => addresses.includes(address);
    if (isOwnHost(node.Attributes['unique.hostname'], addresses)) return RUNS_POOLSCALE;
    if (allocations.some(({ ID }) => ID === ownAllocation)) return RUNS_POOLSCALE;
    const isDeadServer = node.Status !== 'ready' && state.recentServers.some(isAt);
    if (isDeadServer || state.servers.some(isAt)) return 'is a Nomad server';
    if (node.Status === 'disconnected') return 'is disconnected, and its jobs allow it time to return';
    return node.Meta[KEEP] === 'true' ? `has the meta ${KEEP}=true` : dormant.get(node);
  };
  return (node, allocations) => {
    const hasDynamicVolume = Object.values(node.HostVolumes).some(({ ID }) => ID);
    const localData = hasDynamicVolume || allocations.some(leftData) || undefined;
    return defined({ keep: whyKept(node, allocations), localData });
  };
}

/** A sticky disk waits for the allocation's successor. */
function leftData(allocation: Placed): boolean {
  const dataOf = allocation.NextAllocation ? lastingDataOf : localDataOf;
  return hasEnded(allocation) && dataOf(allocation) !== undefined;
}

/** Nomad soon forgets where a stopped service ran, so its data may be on any node that had its volume by then. */
function dormantData({ jobs, nodes }: NomadState): Map<NomadNode, string> {
  const reasons = new Map<NomadNode, string>();
  for (const job of jobs.values()) {
    const stopped = job.TaskGroups.filter(({ Count }) => job.Stop || Count === 0);
    for (const volume of stopped.flatMap((group) => hostVolumesOf({ job, group }))) {
      for (const node of nodes) {
        const couldRunIt = [ALL_POOLS, node.NodePool].includes(job.NodePool) && node.CreateIndex < job.JobModifyIndex;
        if (!couldRunIt || !Object.hasOwn(node.HostVolumes, volume)) continue;
        reasons.set(node, `may hold the data of the stopped job ${shownName(job, job.ID)} in host volume ${volume}`);
      }
    }
  }
  return reasons;
}
