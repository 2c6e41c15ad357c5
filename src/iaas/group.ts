import type { CloudMachine, Confirm } from './driver.js';
import type { IaasErrorKind } from './errors.js';

export interface GroupSizes {
  min: number;
  max: number;
  desired: number;
}

/** A cloud's own node group, which names and replaces its members itself. */
export interface Group extends GroupSizes {
  /** What the group is busy with, if a member must not be removed meanwhile. */
  updating?: string;
  /** It launches no members, whatever its size. */
  paused?: true;
  /**
   * The members that count toward `desired`, and as `deleting` those on their way out. A stopped, warm or standby one is
   * left out. `protected` marks one that is protected from scale-in.
   */
  members: CloudMachine[];
}

export interface GroupFailure {
  kind: IaasErrorKind;
  message: string;
}

/** A resize that the cloud has accepted. */
export interface Resize {
  warnings: string[];
  /** Resolves once the group has reached its new size. Rejects with the cloud's reason if it can't. */
  wait(progress: (message: string) => void, signal: AbortSignal): Promise<void>;
}

/** Is told of each request that may land after its sender has given up on it. */
export interface Escort {
  /** Await it after the driver's own reads, just before the request is signed. If it rejects, send nothing. */
  confirm: Confirm;
  /** The cloud has answered that the request has no effect. */
  refused(): void;
}

/** The rules of `IaasDriver` hold here too. An unknown group is a `fatal` error that names it. */
export interface GroupDriver {
  /** For how long a request may land after its `confirm`: the life of its signature, and a margin. */
  readonly lateSeconds: number;
  /** Never from a cache. */
  read(group: string, signal: AbortSignal): Promise<Group>;
  /**
   * Sends the sizes given and no others, and waits out a busy group. They are absolute, so a call that is late undoes
   * whatever came between. With `from`, it refuses unless a read just before the call shows that `desired`, and a call
   * that gets no answer is not repeated: it fails with an `UnsureError`.
   */
  resize(
    group: string,
    sizes: Partial<GroupSizes>,
    signal: AbortSignal,
    from?: number,
    escort?: Escort,
  ): Promise<Resize>;
  /**
   * Pauses or resumes launches. A call that gets no answer is not repeated: it fails with an `UnsureError`. Any other
   * `fatal` error says that it can't be done for this group.
   */
  setLaunching(group: string, isOn: boolean, signal: AbortSignal, escort?: Escort): Promise<void>;
  /** The lowest size at which a paused group ends no member. Absent if it is not paused, or a launch is under way. */
  occupancy(group: string, signal: AbortSignal): Promise<number | undefined>;
  /** The id for `get` that a node's provider id or host name gives, if it could be of a member in this region. */
  memberIdOf(node: { name: string; providerId?: string }): string | undefined;
  /** Why the group has failed to launch a member since then, if it has. */
  launchFailure(group: string, since: Date, signal: AbortSignal): Promise<GroupFailure | undefined>;
  /**
   * Removes this member and lowers `desired` by one, in one call of the cloud's. It reads the group before each try, so
   * that a lost reply or a repeat never lowers it twice; a machine that is no member, or is leaving, is left alone.
   */
  remove(group: string, id: string, signal: AbortSignal, confirm?: Confirm): Promise<void>;
}
