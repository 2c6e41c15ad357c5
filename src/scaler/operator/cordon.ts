import type { EventAction } from '../../events/outcome.js';
import { isClosed } from '../../machines/sighting.js';
import { amend, transition } from '../../machines/states.js';
import type { Machine } from '../../model/machine.js';
import type { Decision } from '../act/decision.js';
import { operatorDecision } from '../act/from-plan.js';
import { lookAt } from '../act/gate-checks.js';
import type { Job } from '../act/job.js';
import { recordEnd, runStages } from '../act/lifecycle.js';
import { closedByOperator } from '../act/restore.js';
import { pauseRunners } from '../act/runners.js';
import type { ScalerContext } from '../context.js';
import type { Reading } from '../read/reading.js';
import { forOrderOn, idleMachine, machineNamed, RefusedError, start, type Started, withDrain } from './operate.js';

export type NodeOrder = (context: ScalerContext, id: string) => Promise<Started>;

/** An order on a machine that is a node. `decide` gets the decision with the event's name and reason. */
export function nodeOrder(
  action: EventAction,
  decide: (decision: Decision, machine: Machine, reading: Reading) => Decision,
): NodeOrder {
  return async (context, id) => {
    const named = await machineNamed(context, id);
    const { _id: key } = named;
    return start(context, named.pool, {
      adjust: forOrderOn(named),
      choose(reading) {
        const machine = idleMachine(reading.record, key);
        if (machine.state !== 'active')
          throw new RefusedError(
            `${key} is ${machine.state}, and no node in service; "poolscale machine list" shows the states`,
          );
        return decide(
          operatorDecision(action, `${context.owner} gave the order to ${action} ${key}.`),
          machine,
          reading,
        );
      },
    });
  };
}

/** Closes a node to new work. What it runs stays. */
export const cordon = nodeOrder('cordon', (decision, machine) => ({
  ...decision,
  // The new epoch keeps an earlier event's late restore from taking the cordon for its own.
  changes: [amend(machine, { holder: undefined, watchedUntil: undefined })],
  async work(job) {
    const held = (await job.context.ledger.get(machine._id)) ?? machine;
    const node = job.nodeOf(held);
    await job.event.lease.fence();
    await job.provisionerOf(held).provisioner.cordon?.(node, job.actionContext(job.signal, held));
    await pauseRunners(job, node);
    const closed = await job.update(held, { ...closedByOperator(job, held), holder: undefined });
    await job.step(closed, 'closed until "poolscale machine uncordon"');
    await recordEnd(job, closed);
  },
}));

/** Opens a node again, and takes back an order to replace it. */
export const uncordon = nodeOrder('uncordon', (decision, machine) => {
  const { closed, ...lastSeen } = machine.lastSeen ?? { at: machine.stateSince };
  const replace = machine.replace?.cause === 'operator' ? undefined : machine.replace;
  const opened = { cordoned: undefined, cordonAnswered: undefined, leaving: undefined, lastSeen, replace };
  return { ...decision, changes: [transition(machine, 'restoring', opened)], work: (job) => reopen(job, machine._id) };
});

async function reopen(job: Job, key: string): Promise<void> {
  const [held] = await job.context.ledger.heldBy(job.event.holder, [key]);
  const machine = held && (await runStages(job, held).ended);
  if (machine?.state === 'active' && isClosed((await lookAt(job, machine)).node))
    await job.fail(key, "is still closed, by a cordon that is not poolscale's; lift that in its cluster");
}

/** Closes and empties a node, and keeps its machine. */
export const drain = nodeOrder('drain', (decision, { _id }, reading) => withDrain(decision, reading, _id, 'drain'));
