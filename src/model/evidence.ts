import type { Machine } from './machine.js';

/** A node as it was last read. What can't be seen is taken to be so still. */
export interface Sighting {
  at: Date;
  /** Daemons aside. Absent where they could not be read. */
  units?: number;
  /** A unit that must not be lost, such as a job, by name. */
  pinned?: string;
  /** An operator had closed it. */
  closed?: true;
}

/** All that the ledger remembers of a machine's node. */
export type Remembered = Pick<Machine, 'lastSeen' | 'localData' | 'keptBecause'>;

/** Why a machine may be given up. `gone` and `left-group` only take it off the books; the others destroy it. */
export type Ground = 'drained' | 'never-joined' | 'duplicate' | 'dead' | 'forced' | 'gone' | 'left-group';

/** All that is known of a machine at the moment that it is to be given up. */
export interface Evidence extends Remembered {
  ground: Ground;
  at: Date;
  /** `open` and `closed` are alive. `down` is its scheduler's word. `unseen` is left out, or can't be reached. */
  node: 'open' | 'closed' | 'down' | 'unseen';
  /** What its cloud says of its id. `destroyed` is the answer to a request to destroy it. */
  cloud?: 'running' | 'stopped' | 'missing' | 'destroyed';
  /** Why an answer that leaves it out can't be believed. */
  doubt?: string;
  /** For how long the ground was seen to hold, and for how long it must. */
  watched?: { seconds: number; needed: number };
  /** Where this is a second look at a machine that is `destroying`: since when it is. */
  condemnedAt?: Date;
}
