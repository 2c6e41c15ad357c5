import type { PoolSample } from '../demand/load/store.js';
import { signatureOf } from '../events/signature.js';
import type { Machine } from '../model/machine.js';
import type { Reason } from '../model/snapshot.js';
import { messageOf } from '../util/errors.js';
import { truncate } from '../util/format.js';
import { type ActionResult, attemptAction } from './act/action.js';
import { announce } from './act/announce.js';
import type { Decision } from './act/decision.js';
import { addDecision, hasActions, rebalanceDecision, removeDecision, restoreDecision } from './act/from-plan.js';
import { LockedError } from './act/lock.js';
import { reconcileDecision, strangersDecision } from './act/reconcile.js';
import { admissionDecision, hasUnfinishedWork, renameDecision, resumeDecision } from './act/recover.js';
import { scaleDecision } from './act/scale.js';
import { takeBackDecision } from './act/groups/take-back.js';
import type { ScalerContext } from './context.js';
import { surplusRemains } from './plan/index.js';
import { sampleOf } from './read/load.js';
import { type NoteOptions, type Notes, notesFrom, saveNotes } from './read/notes.js';
import type { Reader, Reading } from './read/reading.js';

/** Enough for each kind of bookkeeping and then the plan. */
const MOST_ROUNDS = 8;
const REPEAT_ERROR_AFTER_MS = 3600_000;
const MOST_ERRORS_AN_HOUR = 5;

/** What one pass made of one pool. */
export interface Visit {
  pool: string;
  reasons: Reason[];
  errors: string[];
  /** The events that it started, which may still be running. */
  actions: Promise<ActionResult>[];
  /** The clouds whose listing it took into account. */
  listed: string[];
}

export interface VisitOptions {
  patient: boolean;
  /** Takes an idle pool's notes, to be saved with those of the others. */
  defer: (notes: Notes) => void;
  /** Takes the pool's load, if all of it could be read. */
  sampled(sample: PoolSample): void;
}

/** Reads and plans a pool without a lock, and only if something is to be done locks it and does so again. */
export async function visitPool(
  context: ScalerContext,
  reader: Reader,
  pool: string,
  options: VisitOptions,
): Promise<Visit> {
  const visit: Visit = { pool, reasons: [], errors: [], actions: [], listed: [] };
  const ordered: Machine[] = [];
  let reading: Reading | undefined;
  try {
    const record = reader.stored.of(pool);
    const steady = options.patient ? undefined : await reader.readIfSteady(record);
    reading = steady ?? (await reader.read(record));
    const sample = reading.snapshot && sampleOf(reading.snapshot, new Date(context.clock.now()), reading.plan);
    if (sample && !reading.isDemandUnknown && reading.doubt === undefined) options.sampled(sample);
    if (!steady) reading = await actOrNote(context, visit, reading, { ...options, ordered });
    announce(context, reading, ordered);
    visit.reasons = reading.plan?.reasons ?? (reading.errors.length > 0 ? [] : [NO_RULE]);
    visit.errors = reading.errors;
    visit.listed = [...reading.listings.keys()];
    if (reading.errors.length > 0) await reportError(context, reading);
  } catch (error) {
    if (context.shutdown.aborted) return visit;
    // One that is locked is still as it was read a moment ago.
    if (!(error instanceof LockedError)) reading = undefined;
    if (error instanceof LockedError && !options.patient) visit.reasons = [{ code: 'locked', message: error.message }];
    else {
      visit.errors.push(messageOf(error));
      context.log.error({ pool }, messageOf(error));
    }
  }
  context.news.tell('visited', { visit, reading });
  return visit;
}

export const NO_RULE: Reason = { code: 'no-rule', message: 'The pool has no rule, and there is no default rule "*".' };

async function actOrNote(
  context: ScalerContext,
  visit: Visit,
  reading: Reading,
  { patient, defer, ordered }: VisitOptions & { ordered: Machine[] },
): Promise<Reading> {
  if (isDue(context, reading)) return act(context, visit, { patient, ordered, grows: onlyGrows(context, reading) });
  const notes = notesFrom(context, reading, { isIrregular: patient });
  if (notes.pools.length + notes.machines.length > 0) defer(notes);
  else context.steady.offer(reading);
  return reading;
}

/** Growth may rest on a cluster's watch, since the ledger keeps it from being done twice. All else needs a listing. */
async function act(
  context: ScalerContext,
  visit: Visit,
  { patient, grows, ordered }: { patient: boolean; grows: boolean; ordered: Machine[] },
): Promise<Reading> {
  for (let round = 1; ; round++) {
    const trustsWatch = grows && round === 1;
    let needsListing = false;
    const { reading, decision, result } = await attemptAction(context, visit.pool, {
      patient,
      trustsWatch,
      choose: async (fresh, signal) => {
        needsListing = trustsWatch && isDue(context, fresh) && !onlyGrows(context, fresh);
        const chosen = needsListing ? undefined : await choose(context, fresh, signal);
        await saveNotes(context, [notesBeside(context, fresh, chosen, { isIrregular: patient, isRepeat: round > 1 })]);
        return chosen;
      },
    });
    if (result) visit.actions.push(result);
    ordered.push(...(decision?.entries ?? []));
    if (!(decision?.more || needsListing) || round === MOST_ROUNDS) return reading;
  }
}

function isDue(context: ScalerContext, reading: Reading): boolean {
  return !reading.record.paused && (hasActions(reading.plan) || hasUnfinishedWork(context, reading));
}

function onlyGrows(context: ScalerContext, reading: Reading): boolean {
  return (
    Boolean(reading.plan?.add.length) &&
    reading.plan?.restore.length === 0 &&
    reading.plan.remove.length === 0 &&
    !hasUnfinishedWork(context, reading)
  );
}

/** A node that is needed again comes first; then the ledger is put right, since the plan rests on it. */
async function choose(context: ScalerContext, reading: Reading, signal: AbortSignal): Promise<Decision | undefined> {
  if (reading.record.paused) return undefined;
  return (
    renameDecision(reading) ??
    restoreDecision(reading) ??
    resumeDecision(reading, context.clock.now()) ??
    (await reconcileDecision(context, reading, signal)) ??
    admissionDecision(context, reading) ??
    strangersDecision(reading) ??
    takeBackDecision(reading) ??
    planDecision(context, reading)
  );
}

/** Machines take longest, so they are ordered first. A raise waits for no drain, and no drain for a lowering. */
function planDecision(context: ScalerContext, reading: Reading): Decision | undefined {
  // Closing a node takes no time, and its replacement may pass `maxNodes` only once that is done.
  if (reading.plan?.leaving === 'interruption' && reading.plan.remove.length > 0) return removeDecision(reading);
  const scale = scaleDecision(reading);
  const isRaise = reading.plan?.scale?.some(({ from, to }) => to > from);
  const first = addDecision(context, reading) ?? (isRaise ? undefined : removeDecision(reading));
  return first && scale ? { ...first, more: true } : (first ?? scale ?? rebalanceDecision(reading));
}

/** The reading's notes and the decision's own, less those that would undo or get in the way of the decision. */
function notesBeside(
  context: ScalerContext,
  reading: Reading,
  decision: Decision | undefined,
  options: NoteOptions,
): Notes {
  const removal = decision?.action === 'remove' ? decision.plan : undefined;
  const spent = removal && reading.snapshot && !surplusRemains(reading.snapshot, removal);
  const notes = notesFrom(
    context,
    spent && reading.plan ? { ...reading, plan: { ...reading.plan, surplus: false } } : reading,
    options,
  );
  const claimed = new Set(decision?.changes?.map((change) => change.key));
  if (decision?.entries?.some((entry) => entry.replaces)) {
    notes.pools.push({
      pool: reading.record.pool,
      update: { $set: { consolidatedAt: new Date(context.clock.now()) } },
    });
  }
  return { ...notes, machines: notes.machines.filter(({ key, patch }) => !(claimed.has(key) && patch.state)) };
}

/** An error that keeps a pool from being planned is an event when it first appears, and hourly after that. */
async function reportError(context: ScalerContext, { record, errors }: Reading): Promise<void> {
  const { pool } = record;
  const error = truncate(context.redactor.redact(errors.join('; ')), 4000);
  const signature = signatureOf(error);
  const now = context.clock.now();
  const recent = (record.state.reported ?? []).filter(({ at }) => now - at.getTime() < REPEAT_ERROR_AFTER_MS);
  const isRepeat = recent.length >= MOST_ERRORS_AN_HOUR || recent.some((reported) => reported.signature === signature);
  context.log[isRepeat ? 'warn' : 'error']({ pool }, error);
  if (isRepeat) return;
  await context.pools.apply([{ pool, update: { $set: { reported: [...recent, { signature, at: new Date(now) }] } } }]);
  const reasons = [{ code: 'error', message: error }];
  await context.events.record({ kind: 'autoscale', action: 'observe', pool, owner: context.owner, error, reasons });
}
