import type { CloudMachine } from '../../model/machine.js';
import type { OfferRow } from '../../scaler/reports.js';

/** Where an installation's daemon, database and rule are: on its Swarm manager, or for Docker on this host. */
export interface Site {
  /** Installs or updates what has to be, and saves the rule if its file has changed. Says what it changed. */
  install(): Promise<string[]>;
  /** Ends a pause, and the waits that follow failures. */
  resume(): Promise<void>;
  /** Lets the pool grow for a moment, and names a worker that is ready. */
  readyWorker(): Promise<string | undefined>;
  /** The pool's events that failed in the last `seconds`. */
  failures(seconds: number): Promise<Failure[]>;
  offers(): Promise<OfferRow[]>;
  /** Runs a container to its end on that worker. */
  prove(worker: string): Promise<void>;
  /** What would be lost with the machine, as phrases. It rejects if it can't tell. */
  dataOn(machine: CloudMachine): Promise<string[]>;
  /** The ledger's living machines. */
  ledger(): Promise<LedgerEntry[]>;
  /** Returns once the daemon can rent nothing more. Gives what undoes that. */
  halt(): Promise<() => Promise<void>>;
  /** Tells the ledger of machines that have been destroyed, if it outlives them. */
  forget?(machines: CloudMachine[]): Promise<void>;
  close?(): Promise<void>;
}

export interface Failure {
  error?: string;
  interrupted?: boolean;
  cancelledBy?: string;
}

export interface LedgerEntry {
  name: string;
  iaas: string;
  origin: string;
  joinedAt?: unknown;
}

/** An image of three links into the /usr of its host, which is mounted read-only, so no registry is needed. */
export const PROOF = {
  name: 'poolscale-proof',
  archive: '(cd "$(mktemp -d)" && ln -s usr/bin usr/lib usr/lib64 . && tar -c . && rm -r "$PWD")',
  mount: '--mount type=bind,source=/usr,target=/usr,readonly',
  command: '/bin/true',
};
