import type { KnownMachine } from '../../../src/model/observation.js';
import type { Service, SwarmNode, SwarmState, Task, TaskSpec } from '../../../src/provision/swarm/replies.js';
import { viewOf } from '../../../src/provision/swarm/view.js';

export const [MONDAY, TUESDAY, WEDNESDAY] = ['04', '05', '06'].map((day) => `2027-01-${day}T09:00:00.123456789Z`) as [
  string,
  string,
  string,
];
export const VOLUME = { ContainerSpec: { Mounts: [{ Type: 'volume', Source: 'pgdata' }] } };

/** A ready worker in the pool `web`, whose host name is its id. */
export function node(ID: string, spec: Partial<SwarmNode['Spec']> = {}, more: Partial<SwarmNode> = {}): SwarmNode {
  return {
    ID,
    Version: { Index: 1 },
    CreatedAt: MONDAY,
    Spec: { Labels: { pool: 'web' }, Role: 'worker', Availability: 'active', ...spec },
    Description: {
      Hostname: ID,
      Platform: { OS: 'linux', Architecture: 'x86_64' },
      Resources: { NanoCPUs: 2e9, MemoryBytes: 2 ** 32 },
    },
    Status: { State: 'ready' },
    ...more,
  };
}

export function service(Name: string, TaskTemplate: TaskSpec = {}, spec: Partial<Service['Spec']> = {}): Service {
  const Spec = { Name, TaskTemplate, Mode: { Replicated: { Replicas: 1 } }, ...spec };
  return { ID: `id-${Name}`, Version: { Index: 1 }, UpdatedAt: TUESDAY, Spec };
}

let tasksMade = 0;

/** A running task, in a slot of its own unless one is given. */
export function task(of: Service, NodeID: string | undefined, more: Partial<Task> = {}): Task {
  const Status = { State: 'running', ContainerStatus: { ContainerID: 'c'.repeat(64) } };
  const Slot = ++tasksMade;
  const usual = { ID: `task-${Slot}`, CreatedAt: MONDAY, DesiredState: 'running', Slot, Status };
  return { ...usual, ServiceID: of.ID, NodeID, Spec: of.Spec.TaskTemplate, ...more };
}

export function waiting(of: Service, more: Partial<Task> = {}) {
  const Err = 'no suitable node (insufficient resources on 2 nodes)';
  return task(of, undefined, { Status: { State: 'pending', Err }, ...more });
}

export function state(nodes: SwarmNode[], services: Service[] = [], tasks: Task[] = []): SwarmState {
  return { nodes, tasks, services: new Map(services.map((each) => [each.ID, each])) };
}

export const view = (swarm: SwarmState, machines: KnownMachine[] = [], now = WEDNESDAY) =>
  viewOf({ state: swarm }, { poolLabel: 'pool', machines, now: Date.parse(now) });
export const nodesIn = async (swarm: SwarmState) => (await view(swarm).read('web')).nodes;

/** The unit of a service's only task. */
export async function unitOf(of: Service, more: Partial<Task> = {}) {
  return (await nodesIn(state([node('a')], [of], [task(of, 'a', more)])))[0]?.units?.[0];
}
