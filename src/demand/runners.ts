/** An agent of a CI service. It may run jobs inside itself, where no cluster shows them. */
export interface Runner {
  name: string;
  isOpen: boolean;
  /** Closing can't keep every job off it. Only removing does. */
  leaks: boolean;
  /** Stops or starts giving it jobs. Those that it has go on. Safe to repeat. */
  setOpen(isOpen: boolean, signal: AbortSignal): Promise<void>;
  /** For a service whose lists may leave out some of its jobs. */
  hasUnlistedJob?(signal: AbortSignal): Promise<boolean>;
  /** Takes it off the service for good. Rejects where the service knows of a job on it. */
  remove(signal: AbortSignal): Promise<void>;
}

export interface RunningJob {
  /** Its runner's name. */
  runner: string;
  /** The pool's runners could have taken it. */
  fits: boolean;
}

/** A service's runners and what they are doing, at one moment. */
export interface Fleet {
  runners: Runner[];
  running: RunningJob[];
}

/** What a machine is called: its own name and its node's. */
export type Names = readonly (string | undefined)[];

/** A runner belongs to the machine that it is named after. A number or a domain may follow the name. */
export function isNamedAfter(runner: string, names: Names): boolean {
  const text = runner.toLowerCase();
  return names.some(
    (name) => name && text.startsWith(name.toLowerCase()) && /^(-\d+)?($|\.)/.test(text.slice(name.length)),
  );
}

/** The part of the fleet that is on one machine. */
export function fleetOn({ runners, running }: Fleet, names: Names): Fleet {
  return {
    runners: runners.filter(({ name }) => isNamedAfter(name, names)),
    running: running.filter(({ runner }) => isNamedAfter(runner, names)),
  };
}
