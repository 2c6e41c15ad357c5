import { hostname, networkInterfaces } from 'node:os';
import type { Node } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import type { Container } from '../docker/container.js';
import { isOwnContainer } from '../docker/self.js';
import type { SwarmNode, Task } from './replies.js';
import type { Swarm } from './swarm.js';
import { hasEnded } from './tasks.js';
import { localDataOf } from './units.js';

const KEEP_LABEL = 'poolscale.keep';

/** One that is being promoted or demoted counts. */
export function isManager({ Spec, ManagerStatus }: SwarmNode): boolean {
  return Spec.Role === 'manager' || Boolean(ManagerStatus);
}

/** Gives the function that tells what keeps a node, besides its units. */
export function keeper(swarm: Swarm): (node: SwarmNode) => Pick<Node, 'keep' | 'localData'> {
  const isOwn = ownNodeTest(swarm);
  const dormant = dormantData(swarm);
  const whyKept = (node: SwarmNode): string | undefined => {
    if (isManager(node)) return 'is a Swarm manager';
    if (isOwn(node)) return 'runs poolscale itself';
    if (node.Spec.Labels?.[KEEP_LABEL] === 'true') return `has the label ${KEEP_LABEL}=true`;
    return dormant.get(node);
  };
  const leftData = (task: Task): boolean =>
    hasEnded(task) && containerOf(task) !== '' && localDataOf(task.Spec, swarm.serviceOf(task)) !== undefined;
  return (node) => defined({ keep: whyKept(node), localData: swarm.tasksOn(node.ID).some(leftData) || undefined });
}

function containerOf({ Status }: Task): string {
  return Status.ContainerStatus?.ContainerID ?? '';
}

function ownNodeTest(swarm: Swarm): (node: SwarmNode) => boolean {
  const name = hostname();
  const interfaces = Object.values(networkInterfaces()).flatMap((entries) => entries ?? []);
  const addresses = new Set(interfaces.filter(({ internal }) => !internal).map(({ address }) => address));
  const isOwnTask = (task: Task): boolean => {
    const Id = containerOf(task);
    return Id !== '' && !hasEnded(task) && isOwnContainer({ Id } as Container);
  };
  return ({ ID, Description, Status }) =>
    Description?.Hostname === name || addresses.has(Status.Addr ?? '') || swarm.tasksOn(ID).some(isOwnTask);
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
