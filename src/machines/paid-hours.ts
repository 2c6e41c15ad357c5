import type { Machine } from '../model/machine.js';

const HOUR_MS = 3600_000;
/** No create is expected to land later than this after it was given up. */
export const LATEST_CREATE_MS = 600_000;
/** A machine that ended longer ago than this costs nothing any more. */
export const LONGEST_PAID_MS = 2 * HOUR_MS;

/** Until when a machine that the cloud no longer has, or may yet make, counts toward `maxHourlyCost`. */
export function paidUntil(machine: Machine, watchedSince: Date | undefined): number {
  const { state, stateSince, createdAt, madeBy, price, unanswered, evidence } = machine;
  const endedAt = stateSince.getTime();
  if (state === 'dropped') return unanswered ? Math.max(endedAt, Number(watchedSince ?? 0)) + LATEST_CREATE_MS : 0;
  if (price?.billing !== 'hour' || evidence?.ground === 'left-group') return 0;
  // Its billing began between these two times, so the hours are counted from the first and laid after the second.
  const hours = Math.max(1, Math.ceil((endedAt - createdAt.getTime()) / HOUR_MS));
  const startedBy = (madeBy ?? createdAt).getTime();
  // The two can be hours apart, after an outage or a jump of the clock.
  return Math.min(startedBy + hours * HOUR_MS, Math.max(startedBy, endedAt) + HOUR_MS);
}
