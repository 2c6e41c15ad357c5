import { transition } from '../../machines/states.js';
import type { Machine, MachineState } from '../../model/machine.js';
import { messageOf } from '../../util/errors.js';
import type { Job } from './job.js';

/** How a removal is taken up again. A drain is undone, as its proof of fit was lost with the ledger. */
const TAKEN_UP_AS: Partial<Record<MachineState, MachineState>> = {
  draining: 'restoring',
  restoring: 'restoring',
  destroying: 'destroying',
  forgetting: 'forgetting',
};

/**
 * Puts a machine that was on its way out back into a ledger that has lost it, for the next pass to finish. As an orphan,
 * its closed node would pass for an operator's and be paid for indefinitely, and a dead one's would stay in its cluster.
 */
export async function writeBackIfLost({ context: { ledger }, event }: Job, machine: Machine): Promise<void> {
  const state = TAKEN_UP_AS[machine.state];
  if (!state) return;
  try {
    const { _id: key, epoch, state: lost, ...known } = { ...machine, holder: undefined };
    // The higher epoch keeps an earlier holder's late write from matching.
    await ledger.apply([{ _id: key, epoch: epoch + 1, state, ...known }], []);
    const current = await ledger.get(key);
    if (current && wasFoundAgain(current, machine)) await ledger.change(transition(current, state, known));
  } catch (error) {
    event.log.warn(`could not tell whether the ledger still has ${machine.name}: ${messageOf(error)}`);
  }
}

/** Whether a pass has adopted it since. An orphan that is `active` may also be one that a successor has restored. */
function wasFoundAgain(current: Machine, machine: Machine): boolean {
  if (current.origin !== 'orphan' || current.cloudId !== machine.cloudId) return false;
  if (current.state !== 'active') return current.state === 'unjoined';
  return current.joinedAt?.getTime() !== machine.joinedAt?.getTime();
}
