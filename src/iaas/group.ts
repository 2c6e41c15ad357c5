import type { CloudMachine, GroupSizes } from '../model/machine.js';
import { hasCode, IaasError, type IaasErrorKind, kindOf, UnsureError } from '../plugin/errors.js';
import type { Clock } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import type { Confirm } from './driver.js';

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
   * One that `neverJoined` may still be starting up, and is ended in spite of that.
   */
  remove(group: string, id: string, signal: AbortSignal, confirm?: Confirm, neverJoined?: boolean): Promise<void>;
}

/**
 * Refuses sizes that the group could not have, and gives those that it will have. Where `desired` is not given, new
 * bounds pull it along.
 */
export function sizesAfter(group: string, current: GroupSizes, given: Partial<GroupSizes>): GroupSizes {
  const refuse = (problem: string): never => {
    throw new IaasError('fatal', `group ${group} can't be resized: ${problem}`);
  };
  const names = (['min', 'max', 'desired'] as const).filter((name) => given[name] !== undefined);
  if (names.length === 0) refuse('give at least one of min, max and desired');
  for (const name of names) {
    if (!Number.isInteger(given[name]) || Number(given[name]) < 0) refuse(`${name} must be a whole number from 0`);
  }
  const { min = current.min, max = current.max, desired = Math.min(max, Math.max(min, current.desired)) } = given;
  if (min > max) refuse(`min ${min} is above max ${max}; lower min or raise max`);
  if (desired > max) refuse(`desired ${desired} is above max ${max}; lower desired or raise max`);
  if (desired < min) refuse(`desired ${desired} is below min ${min}; raise desired or lower min`);
  return { min, max, desired };
}

/** Refuses a resize that was worked out from a size that the group no longer has. */
export function requireDesired(group: string, { desired }: GroupSizes, from: number): void {
  if (desired !== from)
    throw new IaasError('fatal', `group ${group} was not resized: its size went from ${from} to ${desired} meanwhile`);
}

interface Sending {
  escort: Escort | undefined;
  /** The codes of passing faults which say that the request will not land. */
  refusals: RegExp[];
  /** Without an answer it fails with an `UnsureError`, so that no retry repeats it. */
  once: boolean;
}

/** Sends one request that may land after its sender has given up on it. */
export async function sendEscorted<T>(request: () => Promise<T>, { escort, refusals, once }: Sending): Promise<T> {
  await escort?.confirm();
  try {
    return await request();
  } catch (error) {
    if (!(error instanceof IaasError)) throw error;
    const isRefused = error.kind !== 'retry' || refusals.some((codes) => hasCode(error, codes));
    if (isRefused) escort?.refused();
    throw once && !isRefused ? new UnsureError(error.message) : error;
  }
}

/** Where a member is in its life. Only those that are starting or serving count toward the group's size. */
export type Standing = 'starting' | 'serving' | 'leaving' | 'outside';

export interface ResizeStep {
  message: string;
  done?: boolean;
}

export type Look = (signal: AbortSignal) => Promise<ResizeStep>;

export function inService(serving: number, starting: number, desired: number): string {
  return `${serving} of ${desired} in service${starting > 0 ? `, ${starting} starting` : ''}`;
}

/** A `Resize`'s `wait`. It looks again after each pause, and a failed read is told after the words `unreadable`. */
export function waitForResize(
  look: Look,
  { clock, firstMs, longestMs, unreadable }: { clock: Clock; firstMs: number; longestMs: number; unreadable: string },
): Resize['wait'] {
  return async (progress, signal) => {
    for (let told = '', pauseMs = firstMs; ; pauseMs = Math.min(pauseMs * 2, longestMs)) {
      const { message, done } = await look(signal).catch((error: unknown): ResizeStep => {
        if (kindOf(error) !== 'retry') throw error;
        return { message: `${unreadable}: ${messageOf(error)}` };
      });
      if (message !== told) progress((told = message));
      if (done) return;
      await clock.sleep(pauseMs, signal);
    }
  };
}
