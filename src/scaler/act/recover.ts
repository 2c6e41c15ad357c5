import { nodeLock, type OpenMove, type UnfinishedEvent } from '../../events/types.js';
import { isClosed } from '../../machines/sighting.js';
import { transition } from '../../machines/states.js';
import { isBeingDeleted, isPassing, type Machine } from '../../model/machine.js';
import { listSome, plural } from '../../util/format.js';
import { isWaiting } from '../backoff.js';
import type { ScalerContext } from '../context.js';
import { templateFor } from '../read/templates.js';
import { listingOf } from '../read/mismatches.js';
import { awaitingAdmission } from '../read/notes.js';
import type { Reading } from '../read/reading.js';
import type { PoolRecord } from '../read/stored.js';
import { mayCloseLate } from '../read/watch.js';
import { claim, type Decision, upkeep } from './decision.js';
import { withinBudget } from './from-plan.js';
import { strangersDecision, vanished } from './reconcile.js';
import { takeBackDecision } from './groups/take-back.js';

/** Machines that are part-way through something that no event is doing. Only a closed event has let its work go. */
function abandonedMachines(reading: Reading, now: number): Machine[] {
  const { pool, machines, events } = reading.record;
  const isLeftToCloud = (machine: Machine): boolean =>
    isBeingDeleted(machine) && listingOf(machine, reading)?.machines.get(machine.cloudId ?? '')?.state === 'deleting';
  const alive = events.filter((event) => event.running);
  const holders = new Set(alive.map((event) => event._id.toHexString()));
  const locks = new Set(alive.flatMap((event) => event.locks ?? []));
  return machines.filter(
    (machine) =>
      isPassing(machine) &&
      !holders.has(machine.holder ?? '') &&
      !locks.has(nodeLock(pool, machine._id)) &&
      !isWaiting(machine.backoff, now) &&
      !isLeftToCloud(machine),
  );
}

/** Closed events with moves that may be half done, and whose nodes no living event is at work on. */
function unsettledEvents({ pool, events, state }: PoolRecord, now: number): UnfinishedEvent[] {
  if (isWaiting(state.backoffs?.resume, now)) return [];
  const locks = new Set(events.filter((event) => event.running).flatMap((event) => event.locks ?? []));
  const isFree = (move: OpenMove): boolean => !locks.has(nodeLock(pool, move.fromMachine ?? move.from));
  return events.filter((event) => !event.running && event.openMoves?.every(isFree));
}

/**
 * Machines that were put back into service, and whose cordon or drain may have reached the cluster only after that.
 * Behind an operator's cordon that can't be seen, so such a one is restored once more when no call can land any longer.
 */
function closedLate({ nodes = [], watch }: Reading): Machine[] {
  return nodes.flatMap(({ node, observed, machine }) => {
    // The node is `cordoned` too where only its runners are closed.
    if (machine?.state !== 'active' || !machine.watchedUntil || !(isClosed(observed) || node.state === 'cordoned'))
      return [];
    return machine.lastSeen?.closed && mayCloseLate(machine, watch) ? [] : machine;
  });
}

/** Whether the pool needs its lock taken for something other than its plan. */
export function hasUnfinishedWork(context: ScalerContext, reading: Reading): boolean {
  const { record, mismatches } = reading;
  const now = context.clock.now();
  return (
    mismatches.strays.length + mismatches.taken.length + vanished(context, reading).length > 0 ||
    reading.renames.length + awaitingAdmission(context, reading).length > 0 ||
    (takeBackDecision(reading) ?? strangersDecision(reading)) !== undefined ||
    // Taking the lock closes expired events. A lease may have been extended since it was read.
    record.events.some(({ running, leaseUntil, decision }) => (running ? Number(leaseUntil ?? 0) <= now : decision)) ||
    abandonedMachines(reading, now).length + unsettledEvents(record, now).length + closedLate(reading).length > 0
  );
}

/** Files machines under the new name of their IaaS or provisioner. */
export function renameDecision({ renames: [rename] }: Reading): Decision | undefined {
  return rename && { ...upkeep('adopt', 'renamed', rename.message), changes: withinBudget(rename.changes) };
}

/** Takes over what an interrupted or failed event left. */
export function resumeDecision(reading: Reading, now: number): Decision | undefined {
  const { record } = reading;
  const machines = withinBudget([...abandonedMachines(reading, now), ...closedLate(reading)]);
  const unsettled = unsettledEvents(record, now);
  if (machines.length + unsettled.length === 0) return undefined;
  const moves = unsettled.flatMap((event) => event.openMoves ?? []);
  const left = machines.map(
    (machine) => `${machine.name} (${isPassing(machine) ? machine.state : 'closed by a late call'})`,
  );
  if (moves.length > 0) left.unshift(plural(moves.length, 'move'));
  return {
    ...upkeep('resume', 'unfinished', `An earlier event left unfinished: ${listSome(left)}.`, 'autoscale'),
    changes: machines.map((machine) => (isPassing(machine) ? claim(machine) : transition(machine, 'restoring'))),
    moves,
    settles: unsettled.map((event) => event._id),
  };
}

/** Takes adopted machines that have turned out to be nodes through what follows any other machine's joining. */
export function admissionDecision(context: ScalerContext, reading: Reading): Decision | undefined {
  const { record, provisioner } = reading;
  const machines = withinBudget(awaitingAdmission(context, reading));
  if (machines.length === 0) return undefined;
  const changes = machines.map((machine) => {
    const labels = { ...templateFor(context.clouds, record, machine).labels, ...machine.labels };
    return transition(machine, 'booting', { keep: true, provisioner, labels });
  });
  const message = `Now in the cluster: ${listSome(machines.map(({ name }) => name))}.`;
  return { ...upkeep('join', 'joined', message), changes };
}
