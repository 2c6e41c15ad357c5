import type { ObjectId } from 'mongodb';
import type { Evidence } from '../model/evidence.js';
import type { GroupSizes, Machine, MachineChange } from '../model/machine.js';
import type { Move, Plan } from '../model/plan.js';
import type { Reason } from '../model/snapshot.js';

export type EventKind = 'autoscale' | 'machine' | 'rule' | 'group' | 'pause';

export interface Step {
  time: Date;
  message: string;
  machine?: string;
}

/** A machine that an event acted on, and where that ended. */
export interface EventNode {
  /** The machine's key in the ledger. */
  id: string;
  name: string;
  iaas: string;
  cloudId?: string;
  node?: string;
  address?: string;
  state: string;
  error?: string;
}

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
export interface EventDocument {
  _id: ObjectId;
  kind: EventKind;
  target: { type: 'pool' | 'group'; value: string };
  /** The process or person that acted. */
  owner: string;
  action: string;
  running: boolean;
  startTime: Date;
  endTime?: Date;
  /** Absent on success. */
  error?: string;
  /** Its holder stopped or died before the end. */
  interrupted?: boolean;
  /** It failed for some of its machines and not for others. */
  partial?: boolean;
  cancelledBy?: string;
  /** How often the same failure came just before, each folded into this event, and when it first did. */
  repeats?: { count: number; since: Date };
  reasons: Reason[];
  rule?: Record<string, unknown>;
  previousRule?: Record<string, unknown>;
  plan?: Pick<Plan, 'add' | 'remove' | 'restore' | 'moves' | 'unplaceable'>;
  /** Those that `group scale` sent. */
  sizes?: Partial<GroupSizes>;
  nodes: EventNode[];
  steps: Step[];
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

/** What a pass needs to know of an unfinished event. */
export type UnfinishedEvent = Pick<
  EventDocument,
  '_id' | 'target' | 'action' | 'running' | 'startTime' | 'locks' | 'leaseUntil' | 'decision' | 'openMoves'
>;

export const poolLock = (pool: string): string => `pool:${pool}`;
export const groupLock = (key: string): string => `group:${key}`;
export const nodeLock = (pool: string, id: string): string => `node:${pool}/${id}`;
