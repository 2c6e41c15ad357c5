import type { Confirm } from '../../iaas/driver.js';
import { cloudStatus, gate } from '../../machines/gate.js';
import { hasJoined } from '../../machines/sighting.js';
import type { Evidence } from '../../model/evidence.js';
import { isLiving, type Machine, mayBeNode } from '../../model/machine.js';
import { toKnownMachine } from '../../model/observation.js';
import { kindOf } from '../../plugin/errors.js';
import { formatDuration } from '../../util/format.js';
import { describeOpen } from '../read/groups.js';
import { belongsToAnother } from '../read/mismatches.js';
import { machinesOf } from '../read/stored.js';
import { omission, watchOf } from '../read/watch.js';
import { evidenceIn, isVerdictOld, lookAt, onRecord, unlessAbsent, vacate } from './gate-checks.js';
import { withGroupLock } from './groups/group-calls.js';
import type { Job } from './job.js';
import { pollDelay } from './node-watch.js';
import { forgetRunners, retireRunners } from './runners.js';

/** How long an event waits for a deletion. A group's hooks and load balancers can take an hour over a member's. */
const DELETION_WAIT_MS = { alone: 300_000, member: 10_000 };

/** `destroying` to `forgetting`, once the cloud says that the machine is gone. There is no way back, so no cancel. */
export async function destroy(job: Job, condemned: Machine): Promise<Machine> {
  const { clock } = job;
  const cloud = job.cloudOf(condemned);
  let machine = condemned;
  let status = machine.evidence?.cloud;
  let mayHoldWork = !machine.forced;
  // Every machine that is not forced passes here, even one that never joined: its runner may have found work all the same.
  const retire = async (): Promise<void> => {
    if (mayHoldWork && status !== 'stopped') await retireRunners(job, job.nodeOf(machine));
  };
  // Its verdict may be old: an earlier holder's, or one on a node that had yet to join.
  if (!job.passedGateAt.has(machine._id)) {
    const current = await job.limit(() => cloud.lookUp(condemned, job.heldSignal));
    if (current && belongsToAnother(job.context.clouds, machine, current.labels)) {
      await job.step(machine, 'another installation has adopted it, so it is not destroyed');
      return job.become(machine, 'released');
    }
    status = cloudStatus(current);
    const vanished = !current && mayHoldWork && (await evidenceOfVanishing(job, machine));
    if (vanished && gate(vanished).objection === undefined)
      return job.become(machine, 'forgetting', { evidence: vanished, backoff: undefined });
    mayHoldWork &&= current?.state !== 'deleting';
    await retire();
    if (mayHoldWork) machine = await vacate(job, machine, status);
  } else await retire();
  // A queue, a group's lock, a slow database and the driver's retries all come between that read and the request.
  const confirm: Confirm = async () => {
    if (!mayHoldWork || !isVerdictOld(job, machine)) return;
    await retire();
    machine = await vacate(job, machine, status);
    await job.event.lease.fence();
  };
  const end = machine.metadata.group === undefined ? destroyAlone : removeMember;
  await job
    .limit(() => end(job, machine, confirm))
    .catch((error: unknown) => {
      // An exec script may fail with another error for a machine that it no longer lists.
      if (kindOf(error) !== 'gone' && !(machine.forced && status === 'missing')) throw error;
    });
  for (const startedAt = clock.now(); ;) {
    const found = await cloud.lookUp(machine, job.heldSignal);
    if (!found) break;
    const waitedMs = clock.now() - startedAt;
    if (found.state === 'deleting' && waitedMs > DELETION_WAIT_MS[machine.metadata.group ? 'member' : 'alone']) {
      await job.step(machine, 'its cloud is deleting it, and a later pass will see it gone');
      return job.update(machine, { deleting: true, holder: undefined, backoff: undefined });
    }
    if (waitedMs > DELETION_WAIT_MS.alone)
      throw new Error(`the cloud still has it after ${formatDuration(waitedMs / 1000)}`);
    await clock.sleep(2 * pollDelay(waitedMs * 2), job.heldSignal);
  }
  await job.step(machine, 'destroyed');
  return job.become(machine, 'forgetting', { evidence: destroyed(job, machine), backoff: undefined });
}

async function evidenceOfVanishing(job: Job, machine: Machine): Promise<Evidence> {
  const { context, record } = job;
  const watched = omission(context.clouds, machine, watchOf(context, record));
  return evidenceIn(job, machine, await lookAt(job, machine), { ground: 'gone', cloud: 'missing', watched });
}

function destroyed({ context }: Job, { evidence }: Machine): Evidence {
  return { ground: 'gone', at: new Date(context.clock.now()), node: evidence?.node ?? 'unseen', cloud: 'destroyed' };
}

async function destroyAlone(job: Job, machine: Machine, confirm: Confirm): Promise<void> {
  const { iaas, cloudId = '' } = machine;
  await job.event.lease.fence();
  await confirm();
  void job.step(machine, `destroying ${cloudId} at ${iaas}`);
  await job.cloudOf({ iaas }).driver.destroy(cloudId, job.heldSignal, confirm);
}

/** `forgetting` to `gone`: takes the node of a machine that no longer exists out of its cluster. */
export async function forget(job: Job, gone: Machine): Promise<Machine> {
  const { provisioners } = job.context;
  // An adopted machine has no provisioner on record until it has been seen to join.
  const [only = ''] = provisioners.size === 1 ? provisioners.keys() : [];
  const name = gone.provisioner ?? job.record.rule?.provisioner ?? only;
  const provisioner = provisioners.get(name);
  const { evidence = destroyed(job, gone) } = gone;
  const isOld = job.resuming && evidence.cloud !== 'destroyed';
  // It may have joined a scheduler unseen. That node would stay for good, and count toward maxNodes.
  const mustLook = provisioner && (isOld || (provisioner.cordon && gone.node === undefined));
  const { node } = mustLook ? await job.watch.look(name, gone, true) : { node: undefined };
  if (isOld && hasJoined(node)) {
    await job.step(gone, 'its node is alive, so it is not gone after all');
    return job.become(gone, 'unjoined', { evidence: undefined, backoff: undefined });
  }
  const machine = { ...gone, node: gone.node ?? node?.id };
  // A read may have missed what `shutOut` left.
  const id = machine.node ?? (provisioner?.shutOut && machine.name);
  if (provisioner && id !== undefined && !(await isNameReused(job, { ...machine, node: id }))) {
    await job
      .limit(() => provisioner.forget(job.nodeOf(machine), job.actionContext(job.heldSignal, machine)))
      .catch((error: unknown) => unlessAbsent(job, { ...machine, provisioner: name }, error));
    if (machine.node !== undefined) await job.step(machine, `node ${machine.node} is out of the cluster`);
  }
  await forgetRunners(job, job.nodeOf(machine));
  return job.become(machine, 'gone', { evidence, backoff: undefined });
}

/** Whether a newer machine has taken over the node's name. */
async function isNameReused(job: Job, { node, provisioner }: Machine): Promise<boolean> {
  const others = (await job.context.ledger.list()).filter(mayBeNode);
  return others.some(
    (other) => (other.provisioner ?? provisioner) === provisioner && (other.node ?? other.name) === node,
  );
}

/** `duplicate` to `destroying`: one create made two machines. If work runs on a node that may be this one, it stays. */
export async function dropDuplicate(job: Job, machine: Machine): Promise<Machine> {
  const { name, provisioner } = job.provisionerOf(machine);
  const others = (await job.context.ledger.list()).filter((other) => isLiving(other) && other.name !== machine.name);
  const machines = [...machinesOf(job.context, name, others), toKnownMachine(machine)];
  const view = await provisioner.observe({ machines, fresh: true, only: [machine._id], signal: job.heldSignal });
  const node = (await view.read(machine.pool)).nodes.find((observed) => observed.machine === machine._id);
  const evidence = evidenceIn(job, machine, { node, waiting: [] }, { ground: 'duplicate' });
  const { objection } = gate(evidence);
  const fate = objection === undefined ? '' : `, and is kept as ${objection}`;
  await job.step(machine, `${machine.cloudId} is a second machine of this name${fate}`);
  return objection === undefined
    ? job.become(machine, 'destroying', onRecord(evidence))
    : job.become(machine, 'unjoined');
}

/** Has the group of a machine that is `destroying` end it and lower its size. */
function removeMember(job: Job, machine: Machine, confirm: Confirm): Promise<void> {
  const { clock } = job;
  const { iaas, cloudId = '', metadata } = machine;
  const { group = '' } = metadata;
  const cloud = job.cloudOf({ iaas });
  return withGroupLock(job, { iaas, group }, job.heldSignal, async (_, [open]) => {
    if (open) throw new Error(`group ${group} keeps its members while ${describeOpen(open)}`);
    const removal = { ...machine.removal, sentAt: new Date(clock.now()) };
    await job.update(machine, { removal });
    await job.event.lease.fence();
    await confirm();
    void job.step(machine, `destroying ${cloudId} at ${iaas}`);
    try {
      await cloud.groups.remove(group, cloudId, job.heldSignal, confirm, machine.evidence?.ground === 'never-joined');
    } catch (error) {
      if (kindOf(error) !== 'fatal') throw error;
      const sizes = await cloud.readGroup(group, job.heldSignal).catch(() => undefined);
      // It can go only once the group has grown, and must not hold back the pool's other removals until then.
      const isHeld = sizes !== undefined && sizes.desired <= sizes.min;
      await job.update(machine, { removal: machine.removal, ...(isHeld && { stuck: true }) });
      throw error;
    }
    await job.update(machine, { removal: { ...removal, accepted: true } });
  });
}
