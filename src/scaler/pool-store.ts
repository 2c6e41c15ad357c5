import { createHash } from 'node:crypto';
import type { Collection, Db, UpdateFilter } from 'mongodb';
import { ONE_BATCH } from '../db/queries.js';
import type { Misses } from '../machines/breaker.js';
import type { Backoff } from '../machines/machine.js';
import type { Looks } from '../util/watched-time.js';
import type { Action, Capacity, Labels, Unit } from './plan/types.js';

/** What a back-off holds back: a kind of action, or only the renting of what matches `scope`. */
export interface BackoffSubject {
  action: Action | 'resume';
  scope?: Labels;
}

export interface PoolBackoff extends BackoffSubject, Backoff {
  since: Date;
}

/** A pending unit, and the new nodes that were rented for it and did not get it. */
export interface Refusal {
  unit: string;
  nodes: string[];
}

/** What real nodes have shown, kept for when there are none. */
export interface Learnt {
  /** By the template's `sizeKey`. */
  sizes: Record<string, Pick<Capacity, 'memory' | 'cpu' | 'resources' | 'maxUnits'>>;
  daemons: Unit[];
  /** Seconds from renting a machine to its joining. */
  bootTime?: number;
}

export interface Pause {
  by: string;
  at: Date;
}

/** A document of the `pools` collection: what must outlive a process. That of pool `*` holds the pause of every pool. */
export interface PoolState {
  _id: string;
  surplusSince?: Date;
  savingSince?: Date;
  consolidatedAt?: Date;
  paused?: Pause;
  learnt?: Learnt;
  /** When load history was last imported, which tells a running daemon to read it again. */
  importedAt?: Date;
  backoffs?: Record<string, PoolBackoff>;
  refusals?: Refusal[];
  misses?: Misses;
  /** Its latest good passes. They are kept while a timer runs, and always by `run-once`, whose pace no config tells. */
  looks?: Looks;
  /** When watching last began anew. No timer counts from before it. */
  watchedSince?: Date;
  /** Errors that were lately recorded as events, so that a repeat is not. */
  reported?: { signature: string; at: Date }[];
}

export interface PoolUpdate {
  pool: string;
  update: UpdateFilter<PoolState>;
}

export function backoffKey({ action, scope }: BackoffSubject): string {
  if (!scope) return action;
  return `${action}-${createHash('sha256')
    .update(JSON.stringify(Object.entries(scope).sort()))
    .digest('hex')
    .slice(0, 12)}`;
}

export class PoolStore {
  private readonly pools: Collection<PoolState>;

  constructor(db: Db) {
    this.pools = db.collection('pools');
  }

  list(pool?: string): Promise<PoolState[]> {
    return this.pools.find({ _id: pool }, ONE_BATCH).toArray();
  }

  async apply(updates: PoolUpdate[]): Promise<void> {
    const writes = updates.map(({ pool, update }) => ({ updateOne: { filter: { _id: pool }, update, upsert: true } }));
    if (writes.length > 0) await this.pools.bulkWrite(writes);
  }
}
