import { z } from 'zod';
import type { KnownMachine, ObservedNode } from '../../model/observation.js';
import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { listSome } from '../../util/format.js';
import type { Engine } from '../docker/engine/engine.js';
import type { Hosts } from '../docker/hosts.js';
import { ENGINES_AT_ONCE, measureContainers } from '../docker/stats.js';
import type { Measurement, MeasureRequest } from '../provisioner.js';
import { isWorthSampling, sample, type Source } from '../sampling.js';
import { cadvisorSource } from './cadvisor.js';
import { containerOf, isRunning, type SwarmNode, type SwarmState, type Task } from './replies.js';

/** Where the use of tasks comes from. A manager's engine has figures only for its own. */
export interface UsageSources {
  engine: Engine;
  workers?: Hosts;
  prometheus?: URL;
  timeoutMs: number;
}

const MEASURING_FIX =
  "set the provisioner's workers to reach their engines, or its prometheus to read cAdvisor's figures";
const WORKER_FIX = "have its engine listen as the provisioner's workers setting expects";

const infoReply = z.object({ Swarm: z.object({ NodeID: z.string() }) });

interface Busy {
  name: string;
  node: SwarmNode;
  observed: ObservedNode;
  tasks: Task[];
}

export async function measureTasks(
  state: SwarmState,
  { nodes, machines, signal }: MeasureRequest,
  { engine, workers, prometheus, timeoutMs }: UsageSources,
  clock: Clock,
): Promise<Measurement> {
  const busy = busyNodes(state, nodes);
  if (busy.length === 0) return { used: new Map(), problems: [] };
  const ownId = infoReply.safeParse(await engine.get('reaching Docker', '/info', signal)).data?.Swarm.NodeID;
  const others = busy.filter(({ node }) => node.ID !== ownId);
  const sources = busy.filter(({ node }) => node.ID === ownId).map((own) => engineSource(own, () => engine, clock));
  if (workers) {
    const byKey = new Map<string | undefined, KnownMachine>(machines.map((machine) => [machine.key, machine]));
    for (const other of others) {
      const machine = byKey.get(other.observed.machine) ?? asMachine(other);
      sources.push(withFix(engineSource(other, () => workers.ofMachine(machine), clock)));
    }
  } else if (prometheus && others.length > 0) sources.push(cadvisorSource(prometheus, others, timeoutMs));
  const measurement = await sample(sources, ENGINES_AT_ONCE, signal);
  if (!workers && !prometheus && others.length > 0) {
    const names = listSome(others.map(({ name }) => name));
    measurement.problems.push(
      `The use on ${names} is unknown: a manager measures only its own tasks; ${MEASURING_FIX}`,
    );
  }
  return measurement;
}

function busyNodes(state: SwarmState, nodes: ObservedNode[]): Busy[] {
  const wanted = new Map(nodes.filter(isWorthSampling).map((observed) => [observed.id, observed]));
  const running = groupBy(state.tasks.filter(isRunning).filter(containerOf), ({ NodeID }) => NodeID);
  return state.nodes.flatMap((node) => {
    const [observed, tasks] = [wanted.get(node.ID), running.get(node.ID)];
    return observed && tasks ? { name: node.Description?.Hostname ?? node.ID, node, observed, tasks } : [];
  });
}

/** A node that poolscale did not rent is reached where the swarm has it, and must prove its host name or that address. */
function asMachine({ name, node }: Busy): KnownMachine {
  const addresses = { private: node.Status.Addr, public: node.Status.Addr };
  return { key: node.ID, name, pool: '', addresses, labels: {}, identities: [] };
}

function engineSource({ name, tasks }: Busy, engineOf: () => Engine, clock: Clock): Source {
  const taskIds = new Map(tasks.map((task) => [containerOf(task), task.ID]));
  return {
    name,
    read: (take, signal) =>
      measureContainers(engineOf(), [...taskIds.keys()], (id, used) => take(taskIds.get(id) ?? id, used), {
        clock,
        signal,
      }),
  };
}

function withFix(source: Source): Source {
  return {
    name: source.name,
    read: (take, signal) =>
      source.read(take, signal).catch((error: unknown) => {
        signal.throwIfAborted();
        throw new Error(`${messageOf(error)}; ${WORKER_FIX}`, { cause: error });
      }),
  };
}
