import { gate } from '../../machines/gate.js';
import { isClosed } from '../../machines/sighting.js';
import type { Evidence } from '../../model/evidence.js';
import type { Machine, MachinePatch } from '../../model/machine.js';
import { messageOf } from '../../util/errors.js';
import { nextBackoff } from '../backoff.js';
import { LATE_CALL_MS } from '../read/watch.js';
import { evidenceIn, lookAt, onRecord, unlessAbsent, whyNotDestroyable } from './gate-checks.js';
import { runAfterHook, runHook, startTraffic, stopTraffic } from './hooks.js';
import type { Job } from './job.js';
import { closeRunners, hasRunners, reopenRunners } from './runners.js';

/** `draining` to `restoring`, after a failure. */
export async function abandonDrain(job: Job, machine: Machine, cause: string): Promise<Machine> {
  const restoring = await job.become(machine, 'restoring');
  await job.fail(machine._id, `not ${machine.leaving === 'drain' ? 'drained' : 'removed'}: ${cause}`);
  job.failedDrains.set(machine._id, nextBackoff(job.context, machine.backoff, cause));
  return restoring;
}

/** An interrupted drain is finished only if it had got to its end. Otherwise its proof of fit is too old to trust. */
export async function resumeDrain(job: Job, machine: Machine): Promise<Machine> {
  const wanted = machine.leaving === 'operator' || (machine.leaving !== 'drain' && job.record.rule?.enabled === true);
  const proofOfEnd = async (): Promise<Evidence | undefined> => {
    const look = await lookAt(job, machine);
    const evidence = evidenceIn(job, machine, look, { ground: 'drained' });
    return look.waiting.length === 0 && gate(evidence).objection === undefined ? evidence : undefined;
  };
  const mayEnd = wanted && !job.signal.aborted && !job.hasUnsettledMoves;
  let evidence =
    mayEnd && !(await whyNotDestroyable(job.context.clouds, machine, job.heldSignal)) ? await proofOfEnd() : undefined;
  if (evidence) {
    try {
      // An empty node looks drained even if its holder died before any of this.
      await closeRunners(job, job.nodeOf(machine), job.signal);
      await runHook(job, 'beforeDrain', job.nodeOf(machine), job.signal);
      await job.clock.sleep(await stopTraffic(job, machine), job.signal);
      await runHook(job, 'beforeDestroy', job.nodeOf(machine), job.signal);
    } catch (error) {
      return abandonDrain(job, machine, messageOf(error));
    }
    evidence = await proofOfEnd();
  }
  await job.step(machine, evidence ? 'its interrupted drain had emptied it' : 'undoing its interrupted drain');
  await job.event.lease.fence();
  if (!evidence) return job.become(machine, 'restoring');
  job.passedGateAt.set(machine._id, evidence.at.getTime());
  return job.become(machine, 'destroying', onRecord(evidence));
}

/** `restoring` to `active`. */
export async function restore(job: Job, restoring: Machine): Promise<Machine> {
  const { leaving, cordonAnswered, lastSeen } = restoring;
  // With no `leaving` it was restored before, so a cordon that was answered has been lifted already.
  const keepCordon = lastSeen?.closed ?? (leaving === undefined && cordonAnswered);
  const node = { ...job.nodeOf(restoring), ...(keepCordon && { keepCordon }) };
  const { provisioner } = job.provisionerOf(restoring);
  const context = job.actionContext(job.heldSignal, restoring);
  const reopen = async (): Promise<void> => {
    await provisioner.restore(node, context);
    // Only a restore stops a drain, and it lifts an operator's cordon with the drain's.
    if (restoring.cordoned) await provisioner.cordon?.(node, context);
  };
  await reopen().catch((error: unknown) => unlessAbsent(job, restoring, error));
  const machine = await startTraffic(job, restoring);
  if (!machine.cordoned) await reopenRunners(job, node);
  await runAfterHook(job, 'afterRestore', node);
  const active = await job.become(machine, 'active', {
    leaving: undefined,
    deadSince: undefined,
    ...(await furtherWatch(job, machine)),
    backoff: job.failedDrains.get(machine._id),
  });
  await job.step(active, active.cordoned ? 'stays cordoned' : 'back in service');
  return active;
}

/** What the ledger keeps of a node that has been closed on an operator's order. */
export function closedByOperator(job: Job, machine: Machine): MachinePatch {
  const at = new Date(job.clock.now());
  const alone = job.provisionerOf(machine).provisioner.cordon ? undefined : true;
  const cordoned = { by: job.context.owner, at, alone } as const;
  return { cordoned, lastSeen: { ...machine.lastSeen, at, closed: true }, watchedUntil: undefined };
}

/** A node that stays closed through a second restore was closed by an operator, and is left so. */
async function furtherWatch(job: Job, machine: Machine): Promise<MachinePatch> {
  const now = job.clock.now();
  if (machine.cordoned || (!job.provisionerOf(machine).provisioner.cordon && !hasRunners(job)))
    return { watchedUntil: undefined };
  if (machine.leaving !== undefined) return { watchedUntil: new Date(now + LATE_CALL_MS) };
  if (!isClosed((await lookAt(job, machine)).node)) return {};
  // Behind a cordon that was known, this restore has waited for the watch to end, and is the last.
  if (machine.lastSeen?.closed) return { watchedUntil: undefined };
  return { lastSeen: { ...machine.lastSeen, at: new Date(now), closed: true } };
}

/** A cordon or drain of an event that has lost the machine may have reached the cluster after the restore. */
export async function undoLateCordon(job: Job, machine: Machine): Promise<void> {
  const { ledger, shutdown, clouds } = job.context;
  try {
    const current = await ledger.get(machine._id);
    if ((current?.state !== 'active' && current?.state !== 'restoring') || current.cordoned) return;
    const context = { ...job.actionContext(shutdown, machine), fence: () => Promise.resolve() };
    await job.provisionerOf(machine).provisioner.restore(job.nodeOf(machine), context);
    if (current.trafficLabels)
      await clouds.get(machine.iaas)?.driver.setLabels?.(machine.cloudId ?? '', current.trafficLabels, shutdown);
  } catch (error) {
    job.event.log.warn(`${machine.name} may have been left closed: ${messageOf(error)}`);
  }
}
