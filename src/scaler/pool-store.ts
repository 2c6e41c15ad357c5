import { createHash } from 'node:crypto';
import type { Collection, Db, UpdateFilter } from 'mongodb';
import { ONE_BATCH } from '../db/queries.js';
import type { Misses } from '../machines/breaker.js';
import type { Backoff } from '../model/machine.js';
import { DEFAULT_POOL } from '../model/rule.js';
import type { Action, Capacity, Labels, Unit } from '../model/snapshot.js';
import type { Looks } from '../util/watched-time.js';

/** What a back-off holds back: a kind of action, or only the renting of what matches `scope`. */
export interface BackoffSubject {
  action: Action | 'resume' | 'scale';
  scope?: Labels;
  /** Narrows `scope` to the templates with this id or hash. */
  template?: string;
  /** Widens it to the offers under this quota or group of their cloud. */
  limit?: string;
}

export interface PoolBackoff extends BackoffSubject, Backoff {
  since: Date;
}

/** A pending unit, and the new nodes that were rented for it and did not get it. */
export interface Refusal {
  unit: string;
  nodes: string[];
}

/** An app that its scheduler refuses although the planner sees room for it. */
export interface Dispute {
  app: string;
  /** How many of its units wait. Fewer show that the scheduler is getting on. */
  waiting: number;
  /** Since when the planner has seen room. */
  since?: Date;
  /** The nodes that had joined by then are taken to refuse it. */
  refusedAt?: Date;
}

/** An app of which a drain left a unit without a place. */
export interface Stranding {
  app: string;
  because: string;
  /** The pool once it was at rest again: a digest of its nodes and of the app's count, and how many units it had. */
  after?: { digest: string; units: number };
}

/** What real nodes have shown, kept for when there are none. */
export interface Learnt {
  /** By the template's `sizeKey`. */
  sizes: Record<string, Pick<Capacity, 'memory' | 'cpu' | 'resources' | 'maxUnits'>>;
  /** By the offer's `marksKey`. */
  marks?: Record<string, Pick<Capacity, 'labels' | 'taints'>>;
  daemons: Unit[];
  /** Seconds from renting a machine to its joining. */
  bootTime?: number;
}

/** What is kept of a service whose count a rule sets. */
export interface ServiceState {
  /** As last seen. */
  replicas?: number;
  /** The last count that poolscale asked for. A change to any other is someone else's, and is noted in `setAt`. */
  asked?: number;
  setAt?: Date;
  /** Since when each lower count has been enough. */
  enough?: { replicas: number; since: Date }[];
}

export interface Pause {
  by: string;
  at: Date;
}

/** An order to replace the outdated machines, or the end of their replacement. It lapses once a template changes. */
export interface Rollout extends Pause {
  /** Their `digestOf`. */
  templates: string;
  /** Why, as a clause. */
  stopped?: string;
}

export type GroupMatter =
  /** A request for this size may still land. So may an earlier one, if it `isRepeat`. */
  | { kind: 'size'; size: number; from: number; isRepeat?: true }
  /** poolscale may have paused the group's launches, or a request to pause or resume them may still land. */
  | { kind: 'pause' }
  /** The group was raised for members that did not come. */
  | { kind: 'unmet' };

/** What poolscale began at a cloud's own group and has not seen the end of. It is added and struck off, never changed. */
export type GroupRecord = GroupMatter & { id: string; iaas: string; group: string; pool?: string; at: Date };
export type SizeRecord = Extract<GroupRecord, { kind: 'size' }>;

/** A document of the `pools` collection: what must outlive a process. That of pool `*` holds what is true of every pool. */
export interface PoolState {
  _id: string;
  surplusSince?: Date;
  savingSince?: Date;
  consolidatedAt?: Date;
  paused?: Pause;
  rollout?: Rollout;
  learnt?: Learnt;
  /** When load history was last imported, which tells a running daemon to read it again. */
  importedAt?: Date;
  backoffs?: Record<string, PoolBackoff>;
  refusals?: Refusal[];
  disputes?: Dispute[];
  /** By `asKey` of the app. */
  strandings?: Record<string, Stranding>;
  misses?: Misses;
  /** By `asKey` of the name. */
  services?: Record<string, ServiceState>;
  /** Its latest good passes. They are kept while a timer runs, and always by `run-once`, whose pace no config tells. */
  looks?: Looks;
  /** When watching last began anew. No timer counts from before it. */
  watchedSince?: Date;
  /** Of pool `*` only, since a group can pass from one pool to another. By id. */
  groups?: Record<string, GroupRecord>;
  /** Since when the pool's passes have seen each record of an unanswered request to its groups. */
  callsSince?: Record<string, Date>;
  /** Errors that were lately recorded as events, so that a repeat is not. */
  reported?: { signature: string; at: Date }[];
}

export interface PoolUpdate {
  pool: string;
  update: UpdateFilter<PoolState>;
}

export function groupRecordsUpdate(added: GroupRecord[], struck: GroupRecord[]): PoolUpdate[] {
  if (added.length + struck.length === 0) return [];
  const $set = Object.fromEntries(added.map((record) => [`groups.${record.id}`, record]));
  const $unset = Object.fromEntries(struck.map(({ id }) => [`groups.${id}`, '' as const]));
  return [{ pool: DEFAULT_POOL, update: { $set, $unset } }];
}

export function backoffKey({ action, scope, template }: BackoffSubject): string {
  return scope ? `${action}-${asKey(JSON.stringify(Object.entries(scope).sort()) + (template ?? ''))}` : action;
}

export function scaleSubject(service: string): BackoffSubject {
  return { action: 'scale', scope: { service } };
}

/** Text that may hold any character, as a key of a document. */
export function asKey(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 12);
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
