import { type Collection, type Db, type Document, type Filter, ObjectId, type UpdateFilter } from 'mongodb';
import { isDuplicateKey, LEASE_HOLDS, ONE_BATCH } from '../db/queries.js';
import { LOCK_INDEX } from '../db/schema.js';
import type { Clock } from '../util/clock.js';
import { type EventDocument, FOR_PASS, groupLock, poolLock, type UnfinishedEvent } from './types.js';

const EMPTY_LISTS = { reasons: [], nodes: [], steps: [] };
const LEASE_EXPIRED = { running: true, $expr: { $lte: ['$leaseUntil', '$$NOW'] } };
/** The next holder has work left if a decision is not yet in the ledger or a move is open. */
const STILL_UNFINISHED = {
  $cond: [{ $or: [{ $gt: ['$decision', null] }, { $gt: ['$openMoves', null] }] }, true, '$$REMOVE'],
};

export type NewEvent = Pick<EventDocument, 'kind' | 'target' | 'action' | 'owner'>;
type PastEvent = Omit<NewEvent, 'target'> & Partial<EventDocument> & { pool: string };

/** In an update pipeline a string that starts with `$` is an expression, so values go in as literals. */
function literals(fields: object): Document {
  const present = Object.entries(fields).filter(([, value]) => value !== undefined);
  return Object.fromEntries(present.map(([field, value]) => [field, { $literal: value as unknown }]));
}

function closing(fields: Partial<EventDocument>): Document[] {
  return [
    { $set: { ...literals(fields), running: false, endTime: '$$NOW', unfinished: STILL_UNFINISHED } },
    { $unset: ['locks', 'leaseUntil'] },
  ];
}

/** Writes events. Leases run on the database's clock, and a holder's every write is conditional on its lease. */
export class EventStore {
  private readonly events: Collection<EventDocument>;

  constructor(
    db: Db,
    private readonly clock: Clock,
  ) {
    this.events = db.collection('events');
  }

  /** Starts an event that holds its target's lock, unless another has it. */
  async begin({ target, ...event }: NewEvent, leaseMs: number): Promise<ObjectId | undefined> {
    // Someone who drops the collection to clear the history drops the index that makes locks exclusive.
    await this.events.createIndexes([LOCK_INDEX]);
    const _id = new ObjectId();
    const lock = target.type === 'pool' ? poolLock(target.value) : groupLock(target.value);
    const fields = { ...event, target, running: true, unfinished: true, ...EMPTY_LISTS, locks: [lock] };
    const times = { startTime: '$$NOW', leaseUntil: { $add: ['$$NOW', leaseMs] } };
    const insert = [{ $set: { ...literals(fields), ...times } }];
    return (await this.contend(() => this.events.updateOne({ _id }, insert, { upsert: true }))) ? _id : undefined;
  }

  /** Gives a running event one more lock, unless another has it. */
  lock(id: ObjectId, lock: string): Promise<boolean> {
    return this.contend(() => this.amend(id, { $addToSet: { locks: lock } }));
  }

  private async contend(take: () => Promise<unknown>): Promise<boolean> {
    await this.closeExpired();
    try {
      return (await take()) !== false;
    } catch (error) {
      if (isDuplicateKey(error)) return false;
      throw error;
    }
  }

  /** Closes each event whose holder has died or stalled, which frees its locks. */
  async closeExpired(): Promise<void> {
    const error = 'interrupted: its holder stopped refreshing the lease';
    await this.events.updateMany({ unfinished: true, ...LEASE_EXPIRED }, closing({ error, interrupted: true }));
  }

  /** Extends the lease. `undefined` if it is lost. */
  async refresh(id: ObjectId, leaseMs: number): Promise<Pick<EventDocument, 'cancelledBy'> | undefined> {
    const extend = [{ $set: { leaseUntil: { $add: ['$$NOW', leaseMs] } } }];
    const options = { projection: { cancelledBy: 1 } };
    return (await this.events.findOneAndUpdate({ _id: id, ...LEASE_HOLDS }, extend, options)) ?? undefined;
  }

  /** Says whether the lease held, and so whether the update was made. */
  async amend(id: ObjectId, update: UpdateFilter<EventDocument> | Document[]): Promise<boolean> {
    return (await this.events.updateOne({ _id: id, ...LEASE_HOLDS }, update)).matchedCount === 1;
  }

  close(id: ObjectId, fields: Partial<EventDocument>): Promise<boolean> {
    return this.amend(id, closing(fields));
  }

  /** Deletes an event that found nothing to do. */
  async discard(id: ObjectId): Promise<void> {
    await this.events.deleteOne({ _id: id, decision: { $exists: false }, openMoves: { $exists: false } });
  }

  /** Marks what a closed event left behind as seen to. */
  async clear(ids: ObjectId[], leftover: 'decision' | 'openMoves'): Promise<void> {
    const update = [{ $unset: leftover }, { $set: { unfinished: STILL_UNFINISHED } }];
    await this.events.updateMany({ _id: { $in: ids }, running: false }, update);
  }

  unfinished(pool?: string): Promise<UnfinishedEvent[]> {
    const filter: Filter<EventDocument> = { unfinished: true, 'target.value': pool };
    return this.events.find(filter, { ...ONE_BATCH, projection: FOR_PASS }).toArray();
  }

  /** Records something that took no lock and is already over. */
  async record({ pool, ...event }: PastEvent): Promise<void> {
    const time = new Date(this.clock.now());
    const base = { running: false, startTime: time, endTime: time, ...EMPTY_LISTS };
    await this.events.insertOne({ _id: new ObjectId(), target: { type: 'pool', value: pool }, ...base, ...event });
  }

  /** Folds the pool's previous event into this one if `same` holds, so that a repeating failure is one document. */
  async fold(id: ObjectId, pool: string, same: (previous: EventDocument) => boolean): Promise<void> {
    const filter = { 'target.value': pool, _id: { $ne: id } };
    const previous = await this.events.findOne(filter, { sort: { startTime: -1 } });
    if (!previous || previous.unfinished || !same(previous)) return;
    const repeats = { count: (previous.repeats?.count ?? 0) + 1, since: previous.repeats?.since ?? previous.startTime };
    await this.events.updateOne({ _id: id }, { $set: { repeats } });
    await this.events.deleteOne({ _id: previous._id });
  }
}
