import { type Collection, type Db, type Filter, ObjectId, type Sort } from 'mongodb';
import { InputError } from '../util/errors.js';
import type { Outcome } from './outcome.js';
import type { EventDocument } from './types.js';

export interface EventQuery {
  pool?: string;
  action?: string;
  since?: Date;
  until?: Date;
  running?: boolean;
  failed?: boolean;
  outcome?: Outcome;
  limit: number;
}

/** The last event of a page. */
export interface PageEnd {
  time: Date;
  id: string;
}

const BULKY = { steps: 0, evidence: 0, plan: 0, rule: 0, previousRule: 0, decision: 0, openMoves: 0 };

const HAS_ERROR = { error: { $gt: '' } };
const FAILED = { ...HAS_ERROR, cancelledBy: { $exists: false } };
const BY_OUTCOME: Record<Outcome, Filter<EventDocument>> = {
  running: { running: true },
  done: { running: false, error: { $exists: false } },
  failed: { ...FAILED, interrupted: { $ne: true } },
  cancelled: { ...HAS_ERROR, cancelledBy: { $exists: true }, interrupted: { $ne: true } },
  interrupted: { ...HAS_ERROR, interrupted: true },
};

/** Reads events, and asks a running one to stop. */
export class History {
  private readonly events: Collection<EventDocument>;

  constructor(db: Db) {
    this.events = db.collection('events');
  }

  /** Newest first. */
  list(query: EventQuery): Promise<EventDocument[]> {
    return this.events.find(filterOf(query), { sort: { startTime: -1 }, limit: query.limit }).toArray();
  }

  /** Newest first, without their bulky parts. Events that arrive in between shift no page. */
  async page(query: EventQuery, before?: PageEnd): Promise<{ events: EventDocument[]; hasMore: boolean }> {
    const { limit } = query;
    // A pool's lock is a "plan" event for the moment that it takes to decide.
    const wanted = [filterOf(query), { action: { $ne: 'plan' } }, before ? olderThan(before) : {}];
    const find = (filter: Filter<EventDocument>, sort: Sort): Promise<EventDocument[]> =>
      this.events.find({ $and: [...wanted, filter] }, { sort, limit: limit + 1, projection: BULKY }).toArray();
    const events = await find({}, { startTime: -1 });
    const edge = events[limit - 1]?.startTime;
    if (!edge || events.length === limit) return { events, hasMore: false };
    // The indexes do not order the events of one millisecond, and the page may end among them.
    const newer = events.filter(({ startTime }) => startTime > edge);
    return { events: [...newer, ...(await find({ startTime: edge }, { _id: -1 }))].slice(0, limit), hasMore: true };
  }

  async get(id: string): Promise<EventDocument> {
    const event = /^[0-9a-f]{24}$/i.test(id) ? await this.events.findOne({ _id: new ObjectId(id) }) : null;
    if (!event) throw new InputError(`no event has the id ${id}; "poolscale event list" shows the ids`);
    return event;
  }

  /** The pool's latest scaling or machine event. A failed read decided nothing, and may be long mended. */
  async latest(pool: string): Promise<EventDocument | undefined> {
    const filter: Filter<EventDocument> = {
      'target.value': pool,
      kind: { $nin: ['rule', 'pause'] },
      action: { $nin: ['plan', 'observe'] },
    };
    return (await this.events.findOne(filter, { sort: { startTime: -1 }, projection: BULKY })) ?? undefined;
  }

  /** The event that brought a machine into its pool. */
  async origin(pool: string, machine: string): Promise<EventDocument | undefined> {
    const filter = { 'target.value': pool, action: { $in: ['add', 'adopt'] }, 'nodes.id': machine };
    return (await this.events.findOne(filter, { sort: { startTime: -1 }, projection: BULKY })) ?? undefined;
  }

  /** The holder sees the request when it next refreshes its lease. */
  async cancel(id: string, by: string): Promise<EventDocument> {
    const { _id } = await this.get(id);
    const request = { $set: { cancelledBy: by } };
    const event = await this.events.findOneAndUpdate({ _id, running: true }, request, { returnDocument: 'after' });
    if (!event) throw new InputError(`it is too late to cancel: event ${id} has already ended`);
    return event;
  }
}

function filterOf({ pool, action, since, until, running, failed, outcome }: EventQuery): Filter<EventDocument> {
  const endings = [failed !== undefined && (failed ? FAILED : { $nor: [FAILED] }), outcome && BY_OUTCOME[outcome]];
  return {
    'target.value': pool,
    action,
    startTime: since || until ? { $gte: since, $lte: until } : undefined,
    running,
    $and: endings.map((ending) => ending || {}),
  };
}

function olderThan({ time, id }: PageEnd): Filter<EventDocument> {
  return { startTime: { $lte: time }, $or: [{ startTime: { $lt: time } }, { _id: { $lt: new ObjectId(id) } }] };
}
