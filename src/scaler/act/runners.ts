import { type Fleet, fleetOn, isNamedAfter, type Runner } from '../../demand/runners.js';
import { mayBeNode } from '../../model/machine.js';
import type { NodeRef } from '../../provision/provisioner.js';
import { messageOf } from '../../util/errors.js';
import type { Job } from './job.js';

/** A job that the service was handing out as a runner closed shows within this time. */
const SETTLE_MS = 1000;

export function hasRunners({ context, record }: Job): boolean {
  return context.queues.get(record.pool)?.fleet !== undefined;
}

/** Closes the node's runners to new jobs. Those that they are running go on. */
export async function pauseRunners(job: Job, node: NodeRef): Promise<void> {
  const { runners } = await lookAtRunners(job, node, job.signal);
  for (const runner of runners.filter(({ isOpen }) => isOpen)) await runner.setOpen(false, job.signal);
}

/** Closes the node's runners to new jobs, and rejects unless they are then seen idle. */
export async function closeRunners(job: Job, node: NodeRef, signal: AbortSignal): Promise<Runner[]> {
  let fleet = await lookAtRunners(job, node, signal);
  const open = fleet.runners.filter(({ isOpen }) => isOpen);
  if (open.length > 0) {
    await job.event.lease.fence();
    for (const runner of open) await runner.setOpen(false, signal);
    await job.clock.sleep(SETTLE_MS, signal);
    fleet = await lookAtRunners(job, node, signal);
  }
  await requireIdle(fleet, signal);
  const stillOpen = fleet.runners.find(({ isOpen, leaks }) => isOpen && !leaks);
  if (stillOpen) throw new Error(`runner ${stillOpen.name} is still open to jobs`);
  for (const { name, isOpen } of open.length > 0 ? fleet.runners : [])
    await step(job, node, `runner ${name} is ${isOpen ? '' : 'closed and '}idle`);
  return fleet.runners;
}

/** For a machine that is `destroying`. Once this resolves, no job runs in a runner of its, and none can start. */
export async function retireRunners(job: Job, node: NodeRef): Promise<void> {
  for (const runner of await closeRunners(job, node, job.heldSignal)) if (runner.leaks) await remove(job, node, runner);
}

export async function reopenRunners(job: Job, node: NodeRef): Promise<void> {
  const { runners } = await lookAtRunners(job, node, job.heldSignal);
  for (const runner of runners.filter(({ isOpen }) => !isOpen)) {
    await runner.setOpen(true, job.heldSignal);
    await step(job, node, `runner ${runner.name} is open again`);
  }
}

/** For a machine that is gone. A runner that stays listed does no harm, so a failure is only noted. */
export async function forgetRunners(job: Job, node: NodeRef): Promise<void> {
  try {
    const fleet = await lookAtRunners(job, node, job.heldSignal);
    await requireIdle(fleet, job.heldSignal);
    for (const runner of fleet.runners) await remove(job, node, runner);
  } catch (error) {
    job.checkHolding();
    await step(job, node, `its runner may still be listed: ${messageOf(error)}`);
  }
}

/** Any unit may be the runner itself, so none leaves a node that is running a job. */
export async function requireIdleRunners(job: Job, node: NodeRef, signal: AbortSignal): Promise<void> {
  await requireIdle(await lookAtRunners(job, node, signal), signal);
}

async function requireIdle({ runners, running: [listed] }: Fleet, signal: AbortSignal): Promise<void> {
  const busy = (name: string): Error => new Error(`runner ${name} is running a job`);
  if (listed) throw busy(listed.runner);
  for (const runner of runners) if (await runner.hasUnlistedJob?.(signal)) throw busy(runner.name);
}

/** Afresh. A runner whose name fits another machine too is left alone, though its jobs count. */
async function lookAtRunners(job: Job, { id, pool, machine }: NodeRef, signal: AbortSignal): Promise<Fleet> {
  const queue = job.context.queues.get(pool);
  if (!queue?.fleet) return { runners: [], running: [] };
  const names = [id, machine?.name];
  let own = fleetOn(await queue.fleet(signal), names);
  // A list that loses an item between two pages skips another.
  if (own.runners.length + own.running.length === 0) own = fleetOn(await queue.fleet(signal), names);
  const others = (await job.context.ledger.list()).filter((other) => mayBeNode(other) && other._id !== machine?.key);
  const taken = machine ? others.flatMap(({ name, node }) => [name, node]) : [];
  return { ...own, runners: own.runners.filter(({ name }) => !isNamedAfter(name, taken)) };
}

async function remove(job: Job, node: NodeRef, runner: Runner): Promise<void> {
  await job.event.lease.fence();
  await runner.remove(job.heldSignal);
  await step(job, node, `runner ${runner.name} is removed`);
}

function step(job: Job, { id, machine }: NodeRef, message: string): Promise<void> {
  return job.event.step(`${machine?.name ?? id}: ${message}`, machine?.key);
}
