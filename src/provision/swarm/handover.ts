import type { Clock } from '../../util/clock.js';
import { messageOf } from '../../util/errors.js';
import type { ActionContext } from '../provisioner.js';
import { type DrainProgress, untilDrained } from '../scheduler/drain.js';
import { type Manager, retryOutOfSequence } from './manager.js';
import {
  CLOSED_FROM,
  isRunning,
  isWaiting,
  type Service,
  type SwarmState,
  type Task,
  taskName,
  wholeServiceReply,
} from './replies.js';
import { mayOverlap } from './units.js';

// A drain stops a task and then starts its replacement. Only an update can do so in the other order, so a service whose
// last copies are on a paused node is given one, and then gets its own update settings back.

/** On a service during a handover: the node that it is leaving, and its own update settings. */
const LEAVING = 'poolscale.leaving';
const OWN_SETTINGS = 'poolscale.update-config';
const START_FIRST = { Order: 'start-first', Parallelism: 0, FailureAction: 'pause' };
const BEING_DEPLOYED = ['updating', 'rollback_started'];
const MOST_UPDATES = 5;

interface Progress extends DrainProgress {
  /** The services whose handover can begin now. */
  due: Service[];
}

/** Resolves once each service on a paused node has a running copy on another. `settleHandovers` must follow, either way. */
export function handOver(
  manager: Manager,
  nodeId: string,
  before: SwarmState,
  { action, clock }: { action: ActionContext; clock: Clock },
): Promise<void> {
  const { signal } = action;
  const progressIn = handoverTracker(nodeId, before);
  return untilDrained({
    waitingBefore: [],
    look: async () => progressIn(await manager.state(signal)),
    async advance({ due }) {
      for (const service of due) await begin(manager, nodeId, service, action);
    },
    awaitsRunning: true,
    clock,
    signal,
  });
}

/** Gives the function that tells how far the handovers from a node have come. */
export function handoverTracker(nodeId: string, before: SwarmState): (state: SwarmState) => Progress {
  const known = new Set(before.tasks.map(({ ID }) => ID));
  return ({ nodes, tasks, services }) => {
    const staying = nodes.filter(({ Status, Spec }) => Status.State === 'ready' && !Spec.Labels?.[CLOSED_FROM]);
    const elsewhere = new Set(staying.map(({ ID }) => ID).filter((id) => id !== nodeId));
    const running = tasks.filter(isRunning);
    const covered = new Set(running.filter((task) => elsewhere.has(task.NodeID ?? '')).map((task) => task.ServiceID));
    const last = new Map<string, Service>();
    for (const task of running.filter(({ NodeID, ServiceID }) => NodeID === nodeId && !covered.has(ServiceID))) {
      const service = services.get(task.ServiceID);
      if (service && mayOverlap(task, service)) last.set(service.ID, service);
    }
    const isBusy = ({ Spec, UpdateStatus }: Service): boolean =>
      BEING_DEPLOYED.includes(UpdateStatus?.State ?? '') ||
      nodes.some((node) => node.ID === Spec.Labels?.[LEAVING] && node.Spec.Availability !== 'active');
    const isStuck = (task: Task): boolean => isWaiting(task) || ['rejected', 'failed'].includes(task.Status.State);
    return {
      done: last.size === 0,
      due: [...last.values()].filter((service) => !isBusy(service)),
      waiting: tasks
        .filter((task) => last.has(task.ServiceID) && !known.has(task.ID) && isStuck(task))
        .map((task) => ({
          owner: task.ServiceID,
          name: taskName(task, last.get(task.ServiceID)),
          because: task.Status.Err,
        })),
    };
  };
}

/** A service that has changed since it was judged is left for the next look. */
async function begin(manager: Manager, nodeId: string, { ID, Version }: Service, action: ActionContext): Promise<void> {
  const whole = await manager.service(ID, wholeServiceReply, action.signal);
  if (whole?.Version.Index !== Version.Index) return;
  const { Name, Labels, TaskTemplate, UpdateConfig = null } = whole.Spec;
  const Spec = {
    ...whole.Spec,
    Labels: { [OWN_SETTINGS]: JSON.stringify(UpdateConfig), ...Labels, [LEAVING]: nodeId },
    UpdateConfig: START_FIRST,
    TaskTemplate: { ...TaskTemplate, ForceUpdate: (TaskTemplate.ForceUpdate ?? 0) + 1 },
  };
  await action.fence();
  const begun = await manager.updateUnlessChanged(whole, Spec, action.signal).catch((error: unknown) => {
    const fix = 'to drain without this step, set allowDowntime: true in the rule';
    throw new Error(`can't start the replacement of ${Name} first: ${messageOf(error)}; ${fix}`, { cause: error });
  });
  if (begun) await action.step(`Starting another copy of ${Name} before its last one stops`);
}

/** Gives each service that was leaving a node its own settings back, and calls off an update that has started nothing. */
export function settleHandovers(manager: Manager, nodeId: string, action: ActionContext): Promise<void> {
  const { signal } = action;
  return retryOutOfSequence(MOST_UPDATES, async () => {
    for (const whole of await manager.servicesLabelled(`${LEAVING}=${nodeId}`, signal)) {
      const { [LEAVING]: _node, [OWN_SETTINGS]: own = 'null', ...Labels } = whole.Spec.Labels ?? {};
      const { TaskTemplate } = whole.Spec;
      const forced = TaskTemplate.ForceUpdate ?? 0;
      const running = (await manager.tasksOf(whole.ID, signal)).filter(isRunning);
      // Otherwise Swarm would go on with the update, under settings that stop the old task first.
      const callOff = running.length > 0 && running.every(({ Spec }) => (Spec.ForceUpdate ?? 0) < forced);
      const Spec = {
        ...whole.Spec,
        Labels,
        UpdateConfig: JSON.parse(own) as unknown,
        TaskTemplate: { ...TaskTemplate, ForceUpdate: callOff ? running[0]?.Spec.ForceUpdate : forced },
      };
      await action.fence();
      await manager.update(whole, Spec, signal);
      // Once more, so that `docker service rollback` can't bring the handover's settings back.
      const settled = await manager.service(whole.ID, wholeServiceReply, signal);
      if (settled) await manager.updateUnlessChanged(settled, settled.Spec, signal);
    }
  });
}
