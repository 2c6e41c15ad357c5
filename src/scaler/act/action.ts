import { CancelledError } from '../../events/lease.js';
import { signatureOfFailure } from '../../events/signature.js';
import type { EventDocument } from '../../events/types.js';
import type { Machine } from '../../model/machine.js';
import type { Reason } from '../../model/snapshot.js';
import { messageOf } from '../../util/errors.js';
import type { ScalerContext } from '../context.js';
import type { Reading } from '../read/reading.js';
import { commit, type Decision, keysOf } from './decision.js';
import { Job } from './job.js';
import { beginEvent, type LockedReadOptions, readUnderLock } from './lock.js';
import { perform } from './perform.js';

/** How an event ended. */
export interface ActionResult {
  id: string;
  action: string;
  reasons: Reason[];
  /** The keys of the machines that it acted on. */
  machines: string[];
  error?: string;
  interrupted?: boolean;
  /** An operator stopped it. */
  cancelled?: boolean;
}

export interface Attempt {
  reading: Reading;
  decision?: Decision;
  /** These are present with a decision. The result never rejects. */
  id?: string;
  result?: Promise<ActionResult>;
}

export interface AttemptOptions extends LockedReadOptions {
  /** Wait for the lock. */
  patient: boolean;
  choose(reading: Reading, signal: AbortSignal): Promise<Decision | undefined> | Decision | undefined;
}

/** Locks the pool, reads it and commits to what `choose` decides. Resolves once the lock is free; the work goes on. */
export async function attemptAction(context: ScalerContext, pool: string, options: AttemptOptions): Promise<Attempt> {
  const target = { type: 'pool', value: pool } as const;
  const event = await beginEvent(context, { kind: 'autoscale', action: 'plan', target }, options.patient);
  let reading: Reading;
  let decision: Decision | undefined;
  try {
    reading = await readUnderLock(context, event, options);
    decision = await options.choose(reading, event.lease.heldSignal);
    event.lease.signal.throwIfAborted();
  } catch (error) {
    await event.discard();
    throw error;
  }
  if (!decision) return event.discard().then(() => ({ reading }));
  try {
    const held = await commit(context, event, reading, decision, false);
    const job = new Job(context, event, reading.record, decision.action === 'resume');
    context.news.tell('started', { pool, id: event.holder });
    return { reading, decision, id: event.holder, result: finish(job, decision, held) };
  } catch (error) {
    // The decision may have been stored. If so, the next holder carries it out.
    await event.close({ error: `interrupted: ${messageOf(error)}`, interrupted: true });
    throw error;
  }
}

async function finish(job: Job, decision: Decision, held: Machine[]): Promise<ActionResult> {
  const { event } = job;
  const { action, reasons } = decision;
  await event.step(`${action}: ${reasons[0]?.message}`);
  try {
    await perform(job, decision, held);
    if (!job.hasUnsettledMoves && !job.unfinished) await event.write({ $unset: { openMoves: '' } });
  } catch (error) {
    if (job.heldSignal.aborted) job.unfinished = true;
    else await job.fail(action, messageOf(error));
  }
  const outcome = job.outcome();
  const error = await event.close(outcome);
  const cancelled = (error !== undefined && event.lease.signal.reason instanceof CancelledError) || undefined;
  if (error === undefined) event.log.info(`${action} done`);
  else if (cancelled) event.log.warn(`${action} stopped: ${error}`);
  else event.log[outcome.interrupted ? 'warn' : 'error'](`${action} failed: ${error}`);
  const machines = keysOf(decision);
  if (error !== undefined && !outcome.partial && !outcome.interrupted && !cancelled)
    await foldRepeat(job, action, signatureOfFailure(error, machines));
  const result = { id: event.holder, action, reasons, machines, error, interrupted: outcome.interrupted, cancelled };
  job.context.news.tell('ended', { ...result, pool: event.pool });
  return result;
}

/** An earlier failure that rented or destroyed a machine is history worth keeping; one that did nothing is not. */
async function foldRepeat({ context, event }: Job, action: string, signature: string): Promise<void> {
  const idsIn = ({ nodes }: EventDocument): string[] => nodes.map(({ id }) => id);
  const isSame = (previous: EventDocument): boolean =>
    previous.action === action &&
    signatureOfFailure(previous.error ?? '', idsIn(previous)) === signature &&
    !previous.partial &&
    !previous.nodes.some((node) => ['gone', 'unjoined', 'forgetting'].includes(node.state)) &&
    (action !== 'add' || previous.nodes.every((node) => node.cloudId === undefined)) &&
    (action !== 'remove' || previous.nodes.every((node) => node.state === 'active'));
  await context.events.fold(event.id, event.pool, isSame).catch(() => undefined);
}
