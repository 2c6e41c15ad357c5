import type { ObjectId } from 'mongodb';
import { hasAlternatives, marketOf } from '../../model/choice.js';
import { isPassing, type Machine } from '../../model/machine.js';
import { hasAll } from '../../model/matching.js';
import type { UnitMove } from '../../provision/provisioner.js';
import { lazy } from '../../util/collections.js';
import { plural } from '../../util/format.js';
import type { BackoffSubject } from '../pool-store.js';
import type { Decision } from './decision.js';
import { Drains } from './drain.js';
import { followUp } from './follow-up.js';
import { addDecision, rebalanceDecision } from './from-plan.js';
import { movesWhenThereIsRoom } from './interruption.js';
import type { Job } from './job.js';
import { recordEnd, runAll, runStages } from './lifecycle.js';
import { rebalance, settle, withMachines } from './moves.js';

const MOST_FALLBACKS = 10;
/** After this long a move that can't be settled is given up, so that it does not keep its nodes for ever. */
const LONGEST_UNSETTLED_MS = 24 * 3600_000;

const isDraining = ({ state }: Machine): boolean => state === 'draining';

/** Carries out a committed decision. Failures are noted in the job; it rejects only if the event can't go on at all. */
export async function perform(job: Job, decision: Decision, held: Machine[]): Promise<void> {
  if (decision.work) return decision.work(job);
  for (const entry of (decision.entries ?? []).filter((machine) => !isPassing(machine))) await recordEnd(job, entry);
  const moves = withMachines(job, decision.moves ?? []);
  switch (decision.action) {
    case 'add':
      return add(job, held, decision.kind === 'autoscale');
    case 'remove':
    case 'drain':
      return remove(job, held, moves);
    case 'rebalance':
      return rebalance(job, moves);
    case 'resume':
      return resume(job, held, moves, decision.settles);
    default:
      await Promise.all(runAll(job, held).map(({ ended }) => ended));
  }
}

async function add(job: Job, first: Machine[], autoscaling: boolean): Promise<void> {
  const endings: Promise<Machine>[] = [];
  try {
    let batch: Machine[] | undefined = first;
    for (let round = 0; batch; round++) {
      const courses = runAll(job, batch);
      endings.push(...courses.map(({ ended }) => ended));
      await Promise.all(courses.map(({ begun }) => begun));
      batch = autoscaling && round < MOST_FALLBACKS ? await fallBack(job) : undefined;
    }
  } finally {
    await Promise.all(endings);
  }
  await resetAddBackoffs(job, first, await Promise.all(endings));
  if (!autoscaling || job.signal.aborted || job.record.rule?.preventRebalance || !job.provisionerOf().provisioner.move)
    return;
  const next = await followUp(job, rebalanceDecision);
  if (next) await rebalance(job, withMachines(job, next.decision.moves ?? []));
}

/** Orders from the rule's other templates in place of machines that a cloud refused. */
async function fallBack(job: Job): Promise<Machine[] | undefined> {
  if (job.refused.size === 0 || job.signal.aborted || !hasAlternatives(job.record.templates)) return undefined;
  const next = await followUp(job, (reading) => addDecision(job.context, reading));
  if (!next) return undefined;
  await job.event.step(
    `ordering ${plural(next.held.length, 'machine')} from other templates in place of ${job.refused.size} refused`,
  );
  for (const key of job.refused) {
    job.failures.delete(key);
    job.subjects.delete(key);
  }
  job.refused.clear();
  return next.held;
}

/** `started` are the machines as the event took them on. One that was only put back into service proves nothing. */
async function resetAddBackoffs(job: Job, started: Machine[], ended: Machine[]): Promise<void> {
  const old = new Set(started.filter(({ state }) => ['draining', 'restoring'].includes(state)).map(({ _id }) => _id));
  const joined = ended.filter(
    ({ _id, state, joinedAt, origin }) => state === 'active' && joinedAt && origin === 'created' && !old.has(_id),
  );
  if (joined.length === 0) return;
  const isLike = ({ metadata, templateId, templateHash }: Machine, { scope, template }: BackoffSubject): boolean =>
    hasAll({ ...metadata, market: marketOf(metadata) }, scope) &&
    [undefined, templateId, templateHash].includes(template);
  await job.backoffs.reset((subject) => subject.action === 'add' && joined.some((machine) => isLike(machine, subject)));
}

async function remove(job: Job, held: Machine[], planned: UnitMove[]): Promise<void> {
  const victims = held.filter(isDraining);
  let moves = planned;
  const findMoves = lazy(async () =>
    victims[0]?.leaving === 'interruption' ? (moves = await movesWhenThereIsRoom(job, victims)) : moves,
  );
  const drains = new Drains(job, victims, findMoves);
  const ended = await Promise.all(
    held.map((machine) => runStages(job, machine, { draining: (_, victim) => drains.drain(victim) }).ended),
  );
  job.checkHolding();
  const stayed = new Set(
    ended.filter(({ state }) => !['destroying', 'forgetting', 'gone'].includes(state)).map(({ node }) => node),
  );
  const unfinished = moves.filter((move) => stayed.has(move.from.id) && move.to !== move.from);
  await settle(job, unfinished);
}

async function resume(job: Job, held: Machine[], moves: UnitMove[], settles: ObjectId[] = []): Promise<void> {
  const others = held.filter((machine) => !isDraining(machine));
  const endings = runAll(job, others).map(({ ended }) => ended);
  try {
    // First, or a node could look empty while a unit is half way off it.
    await settleEarlier(job, moves, settles);
    endings.push(...held.filter(isDraining).map((machine) => runStages(job, machine).ended));
  } finally {
    await Promise.all(endings);
  }
  await resetAddBackoffs(job, held, await Promise.all(endings));
}

async function settleEarlier(job: Job, moves: UnitMove[], settles: ObjectId[]): Promise<void> {
  job.hasUnsettledMoves = job.record.events.some(
    (event) => !event.running && event.openMoves && !settles.includes(event._id),
  );
  if (settles.length === 0) return;
  const cause = await settle(job, moves);
  const overdue = (id: ObjectId): boolean => job.clock.now() - id.getTimestamp().getTime() > LONGEST_UNSETTLED_MS;
  await job.context.events.clear(cause === undefined ? settles : settles.filter(overdue), 'openMoves');
  if (cause === undefined) return job.backoffs.reset(({ action }) => action === 'resume');
  job.subjects.add('moves');
  await job.backoffs.raise({ action: 'resume' }, cause);
  await job.fail('moves', `not settled: ${cause}`);
}
