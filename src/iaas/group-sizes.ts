import { hasCode } from './coded-error.js';
import { IaasError, UnsureError } from './errors.js';
import type { Escort, GroupSizes } from './group.js';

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
