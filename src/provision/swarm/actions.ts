import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import { withBody } from '../docker/engine/engine.js';
import { tolerate } from '../http.js';
import type { ActionContext, Provisioner } from '../provisioner.js';
import { type DrainProgress, untilDrained, untilGivenUp, type WaitingUnit } from '../scheduler/drain.js';
import { handOver, settleHandovers } from './handover.js';
import { type Manager, retryOutOfSequence } from './manager.js';
import { settableOf } from './placement.js';
import {
  CLOSED_FROM,
  hasEnded,
  hasFlag,
  isDaemon,
  isLive,
  isManager,
  isRunning,
  isWaiting,
  type Service,
  serviceReply,
  slotOf,
  type SwarmNode,
  type SwarmState,
  type Task,
  taskName,
  taskReply,
  wholeServiceReply,
} from './replies.js';
import { REBALANCED_OVER, Swarm } from './swarm.js';
import { placedUnit } from './units.js';

const MOST_NODE_UPDATES = 8;
const MOST_SERVICE_UPDATES = 5;
const POLL_MS = 1000;

type Edit = (node: SwarmNode) => Partial<SwarmNode['Spec']>;

/** The changes that poolscale makes to a swarm. */
export function swarmActions(
  manager: Manager,
  poolLabel: string,
  clock: Clock,
): Omit<Provisioner, 'observe' | 'check'> {
  /** `pause` closes a node and leaves its tasks alone; `drain` stops them all, whether or not they fit elsewhere. */
  async function close(id: string, availability: 'pause' | 'drain', action: ActionContext): Promise<void> {
    await changeKnown(id, action, (node) => {
      if (isManager(node)) throw new Error('it is a Swarm manager');
      const { Availability: now, Labels } = node.Spec;
      if (now === 'drain' || now === availability) return {};
      const from = now === 'active' ? now : (Labels?.[CLOSED_FROM] ?? now);
      return { Availability: availability, Labels: { ...Labels, [CLOSED_FROM]: from } };
    });
  }

  async function changeKnown(id: string, action: ActionContext, edit: Edit): Promise<void> {
    if (!(await change(id, action, edit))) throw new Error(`the swarm has no node ${id}`);
  }

  /** A node's version also changes with its status, so an update may lose a race. Gives whether the node exists. */
  function change(id: string, action: ActionContext, edit: Edit): Promise<boolean> {
    return retryOutOfSequence(MOST_NODE_UPDATES, async () => {
      const node = await manager.node(id, action.signal);
      if (!node) return false;
      const Spec = { ...node.Spec, ...edit(node) };
      if (isDeepStrictEqual(Spec, node.Spec)) return true;
      // After the read, so that the version refuses a call that arrives once another instance has changed the node.
      await action.fence();
      const update = withBody(Spec, { version: node.Version.Index });
      await manager.call(`updating node ${id}`, action.signal, (docker) => docker.getNode(node.ID).update(update));
      return true;
    });
  }

  /** Starts an update if that would still help, and gives whether it did. */
  async function startUpdate(taskId: string, action: ActionContext): Promise<boolean> {
    const swarm = new Swarm(await manager.state(action.signal), poolLabel);
    const task = swarm.state.tasks.find(({ ID }) => ID === taskId);
    const service = task && swarm.serviceOf(task);
    if (!task || !service) return false;
    const { ID } = service;
    const { Name } = service.Spec;
    if (!hasFlag('rebalance', task.Spec, service)) throw new Error(`${Name} lacks the label poolscale.rebalance=true`);
    const { pinnedBecause } = placedUnit(task, service, swarm.whereaboutsOf(task.Spec));
    if (pinnedBecause) throw new Error(`it ${pinnedBecause}`);
    const whole = swarm.wouldMove(task) && (await manager.service(ID, wholeServiceReply, action.signal));
    if (!whole) return false;

    const { Labels, TaskTemplate } = whole.Spec;
    const Spec = {
      ...whole.Spec,
      Labels: { ...Labels, [REBALANCED_OVER]: swarm.nodeSet(service) },
      TaskTemplate: { ...TaskTemplate, ForceUpdate: (TaskTemplate.ForceUpdate ?? 0) + 1 },
    };
    await action.fence();
    // The version that was judged: a deploy or another move since then makes Swarm refuse
    await manager.update({ ...whole, Version: service.Version }, Spec, action.signal);
    await action.step(`Started a rolling update of ${Name}, so that Swarm spreads its tasks`);
    return true;
  }

  async function untilRolledOut(id: string, signal: AbortSignal): Promise<void> {
    for (; ; await clock.sleep(POLL_MS, signal)) {
      const service = await manager.service(id, serviceReply, signal);
      if (!service) return;
      const { State, Message } = service.UpdateStatus ?? {};
      if (State === 'completed' || (!State && (await isUpToDate(service, signal)))) return;
      if (State && State !== 'updating') throw new Error(`the update of ${service.Spec.Name} failed: ${Message}`);
    }
  }

  /** Any change to a service clears its update's status, which comes back only if there are tasks to replace. */
  async function isUpToDate({ ID, Spec }: Service, signal: AbortSignal): Promise<boolean> {
    const tasks = await manager.tasksOf(ID, signal);
    return tasks.filter(isLive).every((task) => task.Spec.ForceUpdate === Spec.TaskTemplate.ForceUpdate);
  }

  return {
    async admit({ id, pool, machine }, action) {
      const labels = { ...settableOf(machine?.labels ?? {}), [poolLabel]: pool };
      await changeKnown(id, action, ({ Spec }) => ({ Labels: { ...Spec.Labels, ...labels } }));
    },

    cordon: ({ id }, action) => close(id, 'pause', action),

    async drain({ id, allowDowntime }, _moves, action) {
      const { signal } = action;
      await close(id, 'pause', action);
      const before = await manager.state(signal);
      const progressIn = drainTracker(id, before);
      if (!allowDowntime) await handOver(manager, id, before, { action, clock });
      await settleHandovers(manager, id, action);
      await close(id, 'drain', action);
      const look = async (): Promise<DrainProgress> => progressIn(await manager.state(signal));
      await untilDrained({ waitingBefore: progressIn(before).waiting, look, awaitsRunning: true, clock, signal });
    },

    /** Undoes only what poolscale did. */
    async restore({ id }, action) {
      await settleHandovers(manager, id, action);
      await change(id, action, ({ Spec }) => {
        const { [CLOSED_FROM]: from, ...Labels } = Spec.Labels ?? {};
        if (from === undefined) return {};
        return { Labels, Availability: from === 'pause' && Spec.Availability !== 'active' ? 'pause' : 'active' };
      });
    },

    /** Never by force: a node that stays up is not the machine that was destroyed. */
    async forget({ id }, action) {
      const { signal } = action;
      await settleHandovers(manager, id, action);
      await untilGivenUp(clock, signal, async () => {
        const node = await manager.node(id, signal);
        if (!node) return;
        if (isManager(node)) throw new Error(`node ${id} is a manager; run "docker node demote ${id}" to let it go`);
        if (node.Status.State !== 'down') return `Swarm still reports node ${id} ${node.Status.State}`;
        await manager
          .call(`removing node ${id}`, signal, (docker) => docker.getNode(node.ID).remove())
          .catch(tolerate(404));
      });
    },

    /** Spreads a service by a rolling update. That replaces all of its tasks, so its other moves find no work. */
    async move({ unit: id }, action) {
      const { signal } = action;
      const task = await manager.find(`task ${id}`, taskReply, signal, (docker) =>
        docker.getTask(encodeURIComponent(id)).inspect(),
      );
      if (!task || !isLive(task)) return;
      await retryOutOfSequence(MOST_SERVICE_UPDATES, async () => {
        if (await startUpdate(id, action)) await untilRolledOut(task.ServiceID, signal);
      });
    },
  };
}

/** Gives the function that tells how far a drain has come. It is done once what ran on the node runs elsewhere. */
export function drainTracker(nodeId: string, before: SwarmState): (state: SwarmState) => DrainProgress {
  const isWork = (task: Task): boolean => task.NodeID === nodeId && !isDaemon(before.services.get(task.ServiceID));
  const evicted = before.tasks.filter((task) => isWork(task) && isLive(task));
  const owners = new Set(evicted.map((task) => task.ServiceID));
  const known = new Set(before.tasks.map((task) => task.ID));

  return ({ tasks, services }) => {
    const related = tasks.filter((task) => owners.has(task.ServiceID) && services.has(task.ServiceID));
    const bySlot = groupBy(related, slotOf);
    const liveByService = groupBy(related.filter(isLive), (task) => task.ServiceID);
    const entry = (task: Task, because = task.Status.Err): WaitingUnit => ({
      owner: task.ServiceID,
      name: taskName(task, services.get(task.ServiceID)),
      because,
    });
    const waiting = related.filter(isWaiting).map((task) => entry(task));

    const hasMoved = (task: Task): boolean => {
      const slot = bySlot.get(slotOf(task)) ?? [];
      const successors = slot.filter(isLive);
      const hasArrived = (successor: Task): boolean =>
        isRunning(task) ? isRunning(successor) : Boolean(successor.NodeID);
      if (successors.some((successor) => hasArrived(successor) || isWaiting(successor))) return true;
      const replicas = services.get(task.ServiceID)?.Spec.Mode.Replicated?.Replicas ?? 0;
      if (successors.length === 0 && (liveByService.get(task.ServiceID)?.length ?? 0) >= replicas) return true;
      // A node that lacks the image or a bind mount's source takes the task and then rejects it.
      const rejected = slot.find(({ ID, Status }) => Status.State === 'rejected' && !known.has(ID));
      if (rejected) waiting.push(entry(rejected));
      else if (successors.length === 0) waiting.push(entry(task, 'Swarm has not replaced it'));
      return false;
    };

    const allMoved = evicted.map(hasMoved).every(Boolean);
    return { done: allMoved && tasks.filter(isWork).every(hasEnded), waiting };
  };
}
