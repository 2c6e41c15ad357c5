import type { ObjectId } from 'mongodb';
import type { z } from 'zod';
import type { Evidence } from '../model/evidence.js';
import type { GroupSizes, Machine, MachineChange } from '../model/machine.js';
import type { Move, Plan } from '../model/plan.js';
import type { Reason } from '../model/snapshot.js';
import type { eventNodeSchema, eventSummarySchema, stepSchema } from './schemas.js';

export type EventKind = 'autoscale' | 'machine' | 'rule' | 'group' | 'pause';

export type EventNode = z.output<typeof eventNodeSchema>;

/** A move, with the ledger's keys of the machines at its ends. */
export interface OpenMove extends Move {
  fromMachine?: string;
  toMachine?: string;
}

/** What an event has bound itself to write to the ledger. */
export interface Commitment {
  entries: Machine[];
  changes: MachineChange[];
}

/** A document of the `events` collection. */
export interface EventDocument extends z.output<typeof eventSummarySchema> {
  _id: ObjectId;
  kind: EventKind;
  target: { type: 'pool' | 'group'; value: string };
  reasons: Reason[];
  rule?: Record<string, unknown>;
  previousRule?: Record<string, unknown>;
  plan?: Pick<Plan, 'add' | 'remove' | 'restore' | 'moves' | 'unplaceable' | 'scale'>;
  /** What people call the nodes and units of its plan, where their ids are opaque. */
  names?: Record<string, string>;
  /** Those that `group scale` sent. */
  sizes?: Partial<GroupSizes>;
  steps: z.output<typeof stepSchema>[];
  /** What let each machine be destroyed or forgotten. It is stored before the request goes out. */
  evidence?: (Evidence & { machine: string })[];
  /** `pool:NAME` while it decides, then `node:POOL/ID` for each node that it works on. */
  locks?: string[];
  leaseUntil?: Date;
  /** Present until the ledger has it. */
  decision?: Commitment;
  /** Moves that may be half done. */
  openMoves?: OpenMove[];
  /** Running, or has left a `decision` or `openMoves` to the next holder. */
  unfinished?: true;
}

const LEFTOVERS = { decision: 1, openMoves: 1 };
/** What a pass needs to know of an unfinished event, as a projection. */
export const FOR_PASS = { target: 1, action: 1, running: 1, startTime: 1, locks: 1, leaseUntil: 1, ...LEFTOVERS };
export type UnfinishedEvent = Pick<EventDocument, '_id' | keyof typeof FOR_PASS>;

export const poolLock = (pool: string): string => `pool:${pool}`;
export const groupLock = (key: string): string => `group:${key}`;
export const nodeLock = (pool: string, id: string): string => `node:${pool}/${id}`;
