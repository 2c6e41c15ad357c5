import type { Document, ObjectId, UpdateFilter } from 'mongodb';
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import type { Evidence } from '../model/evidence.js';
import { messageOf } from '../util/errors.js';
import { truncate } from '../util/format.js';
import type { Redactor } from '../util/redactor.js';
import { Lease, type LeaseOptions } from './lease.js';
import { type EventDocument, type EventNode, poolLock } from './types.js';

/** With the limits on a decision, these keep an event to a fraction of MongoDB's 16 MB. */
const MOST_STEPS = 1000;
const MOST_EVIDENCE = 3000;
const LONGEST_STEP = 500;
const LONGEST_ERROR = 8000;

export interface RunningEventOptions extends LeaseOptions {
  log: Logger;
  redactor: Redactor;
}

/** An event as its holder sees it. */
export class RunningEvent {
  readonly lease: Lease;
  readonly log: Logger;
  private readonly inOrder = pLimit(1);

  constructor(
    readonly id: ObjectId,
    readonly pool: string,
    private readonly options: RunningEventOptions,
  ) {
    this.lease = new Lease(id, options);
    this.log = options.log.child({ pool, event: this.holder });
  }

  /** How the ledger names this event. */
  get holder(): string {
    return this.id.toHexString();
  }

  /** Rejects, having written nothing, if the lease is lost. */
  async write(update: UpdateFilter<EventDocument> | Document[]): Promise<void> {
    if (!(await this.options.events.amend(this.id, update))) throw this.lease.lose();
  }

  /** Lets the pool go, and takes these locks instead, now that the ledger has the decision. */
  async tradePoolLock(nodeLocks: string[]): Promise<void> {
    const kept = { $setDifference: ['$locks', { $literal: [poolLock(this.pool)] }] };
    await this.write([{ $set: { locks: { $setUnion: [kept, { $literal: nodeLocks }] } } }, { $unset: 'decision' }]);
  }

  unlock(lock: string): Promise<void> {
    return this.note({ $pull: { locks: lock } });
  }

  step(text: string, machine?: string): Promise<void> {
    const message = truncate(this.options.redactor.redact(text), LONGEST_STEP);
    this.log.info({ machine }, message);
    const step = { time: new Date(this.options.clock.now()), message, machine };
    return this.note({ $push: { steps: { $each: [step], $slice: -MOST_STEPS } } });
  }

  /** Rejects if it can't be stored, so that nothing is destroyed without it. */
  recordEvidence(machine: string, evidence: Evidence): Promise<void> {
    const entry = { machine, ...this.options.redactor.redactAll(evidence) };
    return this.write({ $push: { evidence: { $each: [entry], $slice: -MOST_EVIDENCE } } });
  }

  /** Records where a machine ended, and frees its node for other events. */
  nodeDone(node: EventNode, lock: string): Promise<void> {
    const error = node.error && truncate(this.options.redactor.redact(node.error), LONGEST_STEP);
    return this.note({ $push: { nodes: { ...node, error } }, $pull: { locks: lock } });
  }

  /** If this fails, the lease runs out and the next holder closes the event. Returns the error as it is stored. */
  async close(outcome: Pick<EventDocument, 'error' | 'partial' | 'interrupted'>): Promise<string | undefined> {
    const error = outcome.error && truncate(this.options.redactor.redact(outcome.error), LONGEST_ERROR);
    await this.quietly(() => this.options.events.close(this.id, { ...outcome, error }));
    this.lease.end();
    return error;
  }

  async discard(): Promise<void> {
    await this.quietly(() => this.options.events.discard(this.id));
    this.lease.end();
  }

  /** Progress that can't be recorded is no cause to stop the work. */
  private note(update: UpdateFilter<EventDocument>): Promise<void> {
    return this.quietly(async () => this.lease.lost || this.options.events.amend(this.id, update));
  }

  private async quietly(write: () => Promise<unknown>): Promise<void> {
    await this.inOrder(write).catch((error: unknown) =>
      this.log.warn(`could not write to the event: ${messageOf(error)}`),
    );
  }
}
