import type { Confirm } from '../../iaas/driver.js';
import type { Machine } from '../../model/machine.js';
import { kindOf } from '../../plugin/errors.js';
import { cloudNamed } from '../context.js';
import { describeOpen } from '../read/group-records.js';
import { withGroupLock } from './group-lock.js';
import type { Job } from './job.js';

/** Has the group of a machine that is `destroying` end it and lower its size. */
export function removeMember(job: Job, machine: Machine, confirm: Confirm): Promise<void> {
  const { clock } = job.context;
  const { iaas, cloudId = '', metadata } = machine;
  const { group = '' } = metadata;
  const cloud = cloudNamed(job.context, iaas);
  return withGroupLock(job, { iaas, group }, job.undoSignal, async (_, [open]) => {
    if (open) throw new Error(`group ${group} keeps its members while ${describeOpen(open)}`);
    const removal = { ...machine.removal, sentAt: new Date(clock.now()) };
    await job.update(machine, { removal });
    await job.event.lease.fence();
    await confirm();
    void job.step(machine, `destroying ${cloudId} at ${iaas}`);
    try {
      await cloud.groups.remove(group, cloudId, job.undoSignal, confirm);
    } catch (error) {
      if (kindOf(error) !== 'fatal') throw error;
      const sizes = await cloud.readGroup(group, job.undoSignal).catch(() => undefined);
      // It can go only once the group has grown, and must not hold back the pool's other removals until then.
      const isHeld = sizes !== undefined && sizes.desired <= sizes.min;
      await job.update(machine, { removal: machine.removal, ...(isHeld && { stuck: true }) });
      throw error;
    }
    await job.update(machine, { removal: { ...removal, accepted: true } });
  });
}
