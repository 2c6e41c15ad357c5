import type { Machine } from '../../model/machine.js';
import type { Labels } from '../../model/snapshot.js';
import { kindOf } from '../../plugin/errors.js';
import type { NodeRef, UnitMove } from '../../provision/provisioner.js';
import { messageOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import type { HookName } from '../context.js';
import { templateFor } from '../read/templates.js';
import type { Job } from './job.js';

const DEFAULT_GRACE_SECONDS = 30;

/** Runs a hook, if the config has it, with the node as JSON. Rejects if it fails. */
export async function runHook(
  job: Job,
  hook: HookName,
  node: NodeRef,
  signal: AbortSignal,
  extra: object = {},
): Promise<void> {
  const run = job.hooks[hook];
  if (!run) return;
  const { name, cloudId, addresses, labels, metadata } = node.machine ?? {};
  const address = addresses?.private ?? addresses?.public;
  const input = { hook, id: node.id, pool: node.pool, name, cloudId, address, addresses, labels, metadata, ...extra };
  const { ok, ending } = await run(input, signal).catch((error: unknown) => {
    signal.throwIfAborted();
    return { ok: false, ending: `failed: ${messageOf(error)}` };
  });
  if (!ok) throw new Error(`the ${hook} hook ${ending}`);
  await job.event.step(`${node.machine?.name ?? node.id}: ran the ${hook} hook`, node.machine?.key);
}

/** What an `after…` hook follows can't be taken back, so its failure is only recorded. */
export async function runAfterHook(job: Job, hook: HookName, node: NodeRef, extra?: object): Promise<void> {
  try {
    await runHook(job, hook, node, job.heldSignal, extra);
  } catch (error) {
    job.checkHolding();
    await job.fail(node.machine?.key ?? node.id, messageOf(error));
  }
}

export function announceMove(job: Job, { unit, from, to }: UnitMove): Promise<void> {
  return runAfterHook(job, 'afterMove', to, { move: { unit, from: from.id, to: to.id } });
}

/** Labels the machine for its load balancer. The ledger has the labels first, so that they can always be taken off. */
export async function startTraffic(job: Job, machine: Machine): Promise<Machine> {
  const trafficLabels = templateFor(job.context.clouds, job.record, machine).trafficLabels ?? machine.trafficLabels;
  if (!trafficLabels) return machine;
  const noted = await job.update(machine, { trafficLabels: { ...machine.trafficLabels, ...trafficLabels } });
  await setLabels(job, machine, trafficLabels, job.heldSignal);
  await job.step(machine, 'its traffic labels are on');
  return noted;
}

/** Takes the labels off, and says how long the load balancer needs to notice. */
export async function stopTraffic(job: Job, machine: Machine): Promise<number> {
  const { trafficLabels, trafficGrace = DEFAULT_GRACE_SECONDS } = templateFor(job.context.clouds, job.record, machine);
  const keys = Object.keys({ ...machine.trafficLabels, ...trafficLabels });
  if (keys.length === 0) return 0;
  await setLabels(job, machine, Object.fromEntries(keys.map((key) => [key, null])), job.signal);
  await job.step(machine, `its traffic labels are off; its drain starts in ${formatDuration(trafficGrace)}`);
  return trafficGrace * 1000;
}

async function setLabels(
  job: Job,
  machine: Machine,
  changes: Labels | Record<string, null>,
  signal: AbortSignal,
): Promise<void> {
  const { driver } = job.cloudOf(machine);
  if (!driver.setLabels)
    throw new Error(`iaas ${machine.iaas} can't set labels; take trafficLabels out of the template, and use hooks`);
  await driver.setLabels(machine.cloudId ?? '', changes, signal).catch((error: unknown) => {
    // Failing would hold a deleted machine in its present state for good, where no pass looks for it in the cloud.
    if (kindOf(error) !== 'gone') throw error;
  });
}
