import type { ObjectId } from 'mongodb';
import type { EventAction } from '../../events/outcome.js';
import type { RunningEvent } from '../../events/running-event.js';
import { type EventDocument, type EventKind, nodeLock, type OpenMove } from '../../events/types.js';
import { amend } from '../../machines/states.js';
import { isPassing, type Machine, type MachineChange } from '../../model/machine.js';
import { namesIn } from '../../model/plan-names.js';
import { recordable } from '../../model/rule.js';
import type { Reason } from '../../model/snapshot.js';
import type { Uses } from '../context.js';
import type { Reading } from '../read/reading.js';
import type { Job } from './job.js';

/** What an event is going to do. */
export interface Decision {
  kind: EventKind;
  action: EventAction;
  reasons: Reason[];
  plan?: EventDocument['plan'];
  /** New ledger entries. */
  entries?: Machine[];
  changes?: MachineChange[];
  moves?: OpenMove[];
  /** Closed events whose open moves this one settles. */
  settles?: ObjectId[];
  /** What it does, where that concerns no machine of the ledger. Should it be cut short, a later pass decides it anew. */
  work?: (job: Job) => Promise<void>;
  /** The pool may need another action as well, so it is planned again at once. */
  more?: boolean;
}

/** An action that puts the ledger or a cloud right, after which the pool is planned again. */
export function upkeep(action: EventAction, code: string, message: string, kind: EventKind = 'machine'): Decision {
  return { kind, action, reasons: [{ code, message }], more: true };
}

/** The keys of the machines that it concerns. */
export function keysOf({ entries = [], changes = [] }: Decision): string[] {
  return [...entries.map(({ _id }) => _id), ...changes.map(({ key }) => key)];
}

/** Has the event take a machine over in the state that it is in. */
export function claim(machine: Machine): MachineChange {
  return amend(machine, { holder: undefined });
}

/**
 * Binds the event to its decision in one write that is conditional on the lease, copies that to the ledger, and trades
 * the pool's lock for locks on the nodes. Returns the machines that the event now holds.
 */
export async function commit(
  context: Uses<'ledger' | 'redactor'>,
  event: RunningEvent,
  { record, snapshot }: Pick<Reading, 'record' | 'snapshot'>,
  decision: Decision,
  followUp: boolean,
): Promise<Machine[]> {
  const { holder, pool } = event;
  const entries = (decision.entries ?? []).map((entry) => (isPassing(entry) ? { ...entry, holder } : entry));
  const changes = (decision.changes ?? []).map((change) => {
    const { state } = change.patch;
    const isHeld = state === undefined ? 'holder' in change.patch : isPassing({ state });
    return isHeld ? { ...change, patch: { ...change.patch, holder } } : change;
  });
  const evidence = changes.flatMap(({ key, patch }) =>
    patch.evidence ? { machine: key, ...context.redactor.redactAll(patch.evidence) } : [],
  );
  const { kind, action, plan, moves } = decision;
  const reasons = context.redactor.redactAll(decision.reasons);
  const committed = {
    decision: { entries, changes },
    openMoves: moves?.length && !decision.settles ? moves : undefined,
  };
  const rule = record.rule && recordable(record.rule);
  const names = plan && snapshot && namesIn(plan, snapshot);
  await event.write(
    followUp
      ? {
          $set: committed,
          $push: {
            reasons: { $each: reasons },
            'plan.add': { $each: plan?.add ?? [] },
            'plan.moves': { $each: plan?.moves ?? [] },
          },
        }
      : { $set: { ...committed, kind, action, reasons, plan, names, rule, ...(evidence.length > 0 && { evidence }) } },
  );
  await context.ledger.apply(entries, changes);
  const held = await context.ledger.heldBy(holder, keysOf(decision));
  // A restore takes the machine from the event that is draining it, which still has its lock.
  const taken = new Set(record.events.flatMap((other) => other.locks ?? []));
  const nodes = [...held.map((machine) => machine._id), ...(moves ?? []).map((move) => move.fromMachine ?? move.from)];
  await event.tradePoolLock(nodes.map((id) => nodeLock(pool, id)).filter((lock) => !taken.has(lock)));
  return held;
}

/** Copies to the ledger what earlier holders of the pool's lock committed to and did not live to copy. */
export async function completeEarlierDecisions(context: Uses<'events' | 'ledger'>, pool: string): Promise<void> {
  const earlier = (await context.events.unfinished(pool)).filter((event) => event.decision);
  for (const { decision } of earlier) await context.ledger.apply(decision?.entries ?? [], decision?.changes ?? []);
  const ids = earlier.map((event) => event._id);
  if (ids.length > 0) await context.events.clear(ids, 'decision');
}
