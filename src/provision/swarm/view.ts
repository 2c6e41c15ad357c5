import type { ObservedNode } from '../../model/observation.js';
import type { Labels, Node, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { machineMatcher } from '../match.js';
import { isOwnContainer, ownHostTest, RUNS_POOLSCALE } from '../own-host.js';
import type { ClusterView, ObserveRequest } from '../provisioner.js';
import type { ClusterReading } from '../scheduler/cache.js';
import { type ClusterNode, clusterView, type PendingUnit } from '../scheduler/view.js';
import { newNodeLabels, settableOf } from './placement.js';
import {
  containerOf,
  hasEnded,
  hasFlag,
  isLive,
  isManager,
  isWaiting,
  slotOf,
  type SwarmNode,
  type SwarmState,
  type Task,
} from './replies.js';
import { daemonsIn, servicesIn } from './services.js';
import { Swarm } from './swarm.js';
import { demandOf, localDataOf, placedUnit, sizeOf } from './units.js';

/** For this long after it joins, a node with no pool label is taken to be awaiting `admit`. */
const SETTLING_MS = 300_000;
const KEEP_LABEL = 'poolscale.keep';

export interface ViewSettings extends Pick<ObserveRequest, 'machines' | 'templateLabels'> {
  poolLabel: string;
  now: number;
}

export function viewOf(reading: ClusterReading<SwarmState>, settings: ViewSettings): ClusterView {
  const { poolLabel, machines } = settings;
  const coming = machines.map(({ pool, labels }) => ({ ...labels, [poolLabel]: pool }));
  const swarm = new Swarm(reading.state, poolLabel, [...coming, ...(settings.templateLabels?.() ?? [])]);
  const unitsOn = unitReader(swarm);
  const keepOf = keeper(swarm);
  const awaitedBy = awaitedLabels(settings);
  const nodes = reading.state.nodes.map((node): ClusterNode => ({
    name: node.Description?.Hostname ?? '',
    addresses: node.Status.Addr ? [node.Status.Addr] : [],
    pool: node.Spec.Labels?.[poolLabel] || undefined,
    node: {
      id: node.ID,
      ...conditionOf(node),
      ...sizeOf(node.Description?.Resources),
      labels: { ...swarm.labelsOf(node), ...awaitedBy(node) },
      units: unitsOn(node),
      ...keepOf(node),
    },
  }));
  const pending = reading.state.tasks.filter(isWaiting).map((task): PendingUnit => {
    const where = swarm.whereaboutsOf(task.Spec);
    const unit = { ...demandOf(task, swarm.serviceOf(task), where), waitsBecause: task.Status.Err };
    return { unit, pool: where.pool };
  });
  return clusterView(
    {
      nodes,
      pending,
      daemons: daemonsIn(swarm),
      lagMs: reading.lagMs,
      newNodeLabels: (pool, members) => newNodeLabels(poolLabel, pool, members),
      services: (pool) => Promise.resolve(servicesIn(swarm, pool)),
    },
    machines,
  );
}

/** Counts on the labels that a new node is about to get, so that the work that waits for it doesn't rent another. */
function awaitedLabels({ machines, poolLabel, now }: ViewSettings): (node: SwarmNode) => Labels {
  const machineOf = machineMatcher(machines);
  return ({ Spec, CreatedAt, Description }) => {
    if (Spec.Labels?.[poolLabel] || now - Date.parse(CreatedAt) >= SETTLING_MS) return {};
    const machine = machineOf({ name: Description?.Hostname ?? '' });
    return machine ? { ...settableOf(machine.labels), [poolLabel]: machine.pool } : {};
  };
}

/** A node that is drained by hand holds nothing that needs a place, so it is only closed. */
function conditionOf({ Status, Spec }: SwarmNode): Pick<ObservedNode, 'state' | 'problem' | 'closed' | 'unseen'> {
  const isOpen = Spec.Availability === 'active';
  if (Status.State === 'ready') return { state: isOpen ? 'ready' : 'cordoned' };
  return {
    state: 'unready',
    problem: `Swarm reports it ${Status.State}${Status.Message ? `: ${Status.Message}` : ''}`,
    ...(!isOpen && { closed: true }),
    // Swarm gives up a node's tasks only once it is down. After an election every node is `unknown` for a while.
    ...(Status.State !== 'down' && { unseen: true }),
  };
}

function unitReader(swarm: Swarm): (node: SwarmNode) => Unit[] {
  const filled = new Set(swarm.state.tasks.filter(isLive).map(slotOf));
  const unitsOf = (task: Task): Unit[] => {
    if (hasEnded(task)) return [];
    const unit = placedUnit(task, swarm.serviceOf(task), swarm.whereaboutsOf(task.Spec));
    // A task that is stopping and its replacement are one piece of work.
    if (!isLive(task) && filled.has(slotOf(task)) && !unit.localData) return [];
    const mayMove = !unit.pinned && !unit.daemon && hasFlag('rebalance', task.Spec, swarm.serviceOf(task));
    const rebalance = mayMove && swarm.wouldMove(task);
    return [{ ...unit, rebalance, ...(mayMove && !rebalance && { movesToNewNode: true }) }];
  };
  return (node) => swarm.tasksOn(node.ID).flatMap(unitsOf);
}

/** Gives the function that tells what keeps a node, besides its units. */
function keeper(swarm: Swarm): (node: SwarmNode) => Pick<Node, 'keep' | 'localData'> {
  const isOwnHost = ownHostTest();
  const isOwnTask = (task: Task): boolean =>
    containerOf(task) !== '' && !hasEnded(task) && isOwnContainer(containerOf(task));
  const dormant = dormantData(swarm);
  const whyKept = (node: SwarmNode): string | undefined => {
    if (isManager(node)) return 'is a Swarm manager';
    if (isOwnHost(node.Description?.Hostname, [node.Status.Addr])) return RUNS_POOLSCALE;
    if (swarm.tasksOn(node.ID).some(isOwnTask)) return RUNS_POOLSCALE;
    if (node.Spec.Labels?.[KEEP_LABEL] === 'true') return `has the label ${KEEP_LABEL}=true`;
    return dormant.get(node);
  };
  const leftData = (task: Task): boolean =>
    hasEnded(task) && containerOf(task) !== '' && localDataOf(task.Spec, swarm.serviceOf(task)) !== undefined;
  return (node) => defined({ keep: whyKept(node), localData: swarm.tasksOn(node.ID).some(leftData) || undefined });
}

/** Swarm forgets where a service ran once it is scaled to 0, so its data may be on any node that it could have used. */
function dormantData(swarm: Swarm): Map<SwarmNode, string> {
  const reasons = new Map<SwarmNode, string>();
  for (const service of swarm.state.services.values()) {
    const { Mode, Name, TaskTemplate } = service.Spec;
    const data = Mode.Replicated?.Replicas === 0 && localDataOf(TaskTemplate, service);
    if (!data) continue;
    for (const node of swarm.nodesFor(service)) {
      if (Date.parse(node.CreatedAt) > Date.parse(service.UpdatedAt)) continue;
      reasons.set(node, `may hold the data of service ${Name}, which is scaled to 0 and ${data}`);
    }
  }
  return reasons;
}
