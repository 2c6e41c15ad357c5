import { nodeLock } from '../../events/types.js';
import { SupersededError } from '../../machines/ledger.js';
import { transition } from '../../machines/states.js';
import { isBeingDeleted, isPassing, type Machine, type MachineState, type PassingState } from '../../model/machine.js';
import { groupKey } from '../../model/snapshot.js';
import { groupBy } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { nextBackoff } from '../backoff.js';
import { create, drop } from './create.js';
import { destroy, dropDuplicate, forget } from './destroy.js';
import { growGroup } from './groups/grow-group.js';
import type { Job } from './job.js';
import { join } from './join.js';
import { restore, resumeDrain } from './restore.js';

/** Takes a machine from one state to the next, in the ledger and in the world. */
type Stage = (job: Job, machine: Machine) => Promise<Machine>;

const STAGES: Record<PassingState, Stage> = {
  creating: create,
  booting: join,
  draining: resumeDrain,
  restoring: restore,
  destroying: destroy,
  forgetting: forget,
  duplicate: dropDuplicate,
};

export interface Course {
  /** Resolves once the machine has left the state that it began in, or has failed to. */
  begun: Promise<void>;
  /** The machine as it was last written. It never rejects. */
  ended: Promise<Machine>;
}

/** Starts each machine's course. Those that await members of one group share one resize. */
export function runAll(job: Job, machines: Machine[]): Course[] {
  const awaiting = groupBy(machines, ({ state, metadata }) => (state === 'creating' ? groupKey(metadata) : undefined));
  awaiting.delete(undefined);
  const growths = new Map([...awaiting].map(([key, entries]) => [key, growGroup(job, entries)]));
  return machines.map((start) => {
    const growth = growths.get(groupKey(start.metadata));
    const creating: Stage = async () => {
      const result = (await growth)?.get(start._id) ?? { machine: start, error: new Error('it got no member') };
      job.checkHolding();
      return 'error' in result ? drop(job, result.machine, result.error) : result.machine;
    };
    return runStages(job, start, growth && { creating });
  });
}

/** Takes a machine through its stages until it is at rest. A failed stage leaves it for a later event, after a wait. */
export function runStages(job: Job, start: Machine, stages: Partial<Record<PassingState, Stage>> = {}): Course {
  let begin = (): void => undefined;
  const begun = new Promise<void>((resolve) => (begin = resolve));
  const run = async (): Promise<Machine> => {
    let machine = start;
    job.subjects.add(machine._id);
    try {
      while (isPassing(machine)) {
        const state = machine.state as PassingState;
        machine = await (stages[state] ?? STAGES[state])(job, machine);
        begin();
        if (isBeingDeleted(machine)) break;
      }
    } catch (error) {
      await stopShort(job, machine, error);
    }
    await recordEnd(job, machine);
    return machine;
  };
  return { begun, ended: run().finally(begin) };
}

async function stopShort(job: Job, machine: Machine, error: unknown): Promise<void> {
  if (!job.context.shutdown.aborted) await writeBackIfLost(job, machine);
  if (job.heldSignal.aborted) job.unfinished = true;
  else if (error instanceof SupersededError) await job.step(machine, `left to another event: ${error.message}`);
  else {
    await job.fail(machine._id, `${machine.state} failed: ${messageOf(error)}`);
    const backoff = nextBackoff(job.context, machine.backoff, messageOf(error));
    // Letting go lets a later pass try again while this event still waits for its other machines.
    await job.context.ledger.update(machine, { backoff, holder: undefined }).catch(() => undefined);
  }
}

export function recordEnd(job: Job, machine: Machine): Promise<void> {
  const { _id: id, name, iaas, cloudId, node, addresses, state, pool } = machine;
  const address = addresses.private ?? addresses.public;
  const error = job.failures.get(id);
  return job.event.nodeDone({ id, name, iaas, cloudId, node, address, state, error }, nodeLock(pool, id));
}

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
async function writeBackIfLost({ context: { ledger }, event }: Job, machine: Machine): Promise<void> {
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
