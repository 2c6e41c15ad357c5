import pLimit from 'p-limit';
import type { OpenMove } from '../../events/types.js';
import { mayBeNode } from '../../model/machine.js';
import { toKnownMachine } from '../../model/observation.js';
import type { NodeRef, UnitMove } from '../../provision/provisioner.js';
import { groupBy } from '../../util/collections.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { plural } from '../../util/format.js';
import { announceMove } from './hooks.js';
import type { Job } from './job.js';
import { requireIdleRunners } from './runners.js';

/** Each move pulls an image and starts a second copy, so few run at a time. */
const MOVES_AT_ONCE = 4;

/** The moves with their machines. One whose machine is gone is left out: there is nothing left of it to settle. */
export function withMachines({ record }: Job, moves: OpenMove[]): UnitMove[] {
  const machines = new Map(record.machines.filter(mayBeNode).map((machine) => [machine._id, toKnownMachine(machine)]));
  const ref = (id: string, key: string | undefined): NodeRef => ({
    id,
    pool: record.pool,
    machine: machines.get(key ?? ''),
  });
  return moves
    .filter((move) => [move.fromMachine, move.toMachine].every((key) => key === undefined || machines.has(key)))
    .map((move) => ({ unit: move.unit, from: ref(move.from, move.fromMachine), to: ref(move.to, move.toMachine) }));
}

export async function rebalance(job: Job, moves: UnitMove[]): Promise<void> {
  const { provisioner } = job.provisionerOf();
  const limit = pLimit(MOVES_AT_ONCE);
  const failed: UnitMove[] = [];
  let cause = '';
  await job.event.step(`rebalancing: ${plural(moves.length, 'unit')} to move`);
  // A later move may need the room that an earlier one frees, so those onto one node keep their order.
  await limit.map(groupBy(moves, (move) => move.to.id).values(), async (arrivals) => {
    for (const move of arrivals) {
      job.subjects.add(move.unit);
      try {
        await requireIdleRunners(job, move.from, job.signal);
        await job.event.lease.fence();
        const bound = { what: 'the move', ms: job.drainTimeoutMs, signal: job.signal };
        await withDeadline(bound, async (signal) => provisioner.move?.(move, job.actionContext(signal)));
        await announceMove(job, move);
      } catch (error) {
        if (job.heldSignal.aborted) return;
        failed.push(move);
        cause = messageOf(error);
        await job.fail(move.unit, `not moved: ${cause}`);
      }
    }
  });
  job.checkHolding();
  if (failed.length === 0) return job.backoffs.reset(({ action }) => action === 'rebalance');
  await job.backoffs.raise({ action: 'rebalance' }, cause);
  await settle(job, failed);
}

/** Finishes or undoes moves that may be half done. Returns why some could not be. */
export async function settle(job: Job, moves: UnitMove[]): Promise<string | undefined> {
  let cause: string | undefined;
  await pLimit(MOVES_AT_ONCE).map(moves, async (move) => {
    try {
      const owner = job.record.machines.find((machine) => machine._id === move.from.machine?.key);
      await job.provisionerOf(owner).provisioner.settleMove?.(move, job.actionContext(job.heldSignal));
    } catch (error) {
      cause = messageOf(error);
    }
  });
  job.checkHolding();
  if (cause !== undefined) job.hasUnsettledMoves = true;
  return cause;
}
