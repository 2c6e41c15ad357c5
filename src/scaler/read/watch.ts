import type { Evidence } from '../../model/evidence.js';
import type { Machine } from '../../model/machine.js';
import { lookAgain, type Looks } from '../../util/watched-time.js';
import type { Clouds, Uses } from '../context.js';
import type { PoolRecord } from './stored.js';

/** Longer than a request to a cluster can be under way. */
export const LATE_CALL_MS = 300_000;

/** One look at a pool, and how far back it has been watched without a break. */
export interface Watch {
  now: number;
  looks: Looks;
  /** Set by a pause, a failed read or a jump of the clock. */
  since?: Date;
}

export function watchOf({ clock, passGap }: Uses<'clock' | 'passGap'>, { state }: Pick<PoolRecord, 'state'>): Watch {
  const now = clock.now();
  const { looks, watchedMs } = lookAgain(state.looks ?? { gapsMs: [] }, now, passGap() * 1000);
  return { now, looks, since: watchedMs === undefined ? new Date(now) : state.watchedSince };
}

/** From when a timer with this stored mark counts. A mark in the future was set before the clock was set back. */
export function timerStart({ now, since }: Watch, mark: Date | undefined): Date {
  if (!mark) return new Date(now);
  return since && (mark < since || mark.getTime() > now) ? since : mark;
}

/** For how long a cloud has been seen to leave the machine out, and for how long it must. */
export function omission(clouds: Clouds, machine: Machine, watch: Watch): NonNullable<Evidence['watched']> {
  const seconds = Math.max(0, watch.now - timerStart(watch, machine.missingSince).getTime()) / 1000;
  return { seconds, needed: clouds.get(machine.iaas)?.driver.goneAfterSeconds ?? 0 };
}

/** Whether a cordon or drain that was sent before the machine was put back into service can still close its node. */
export function mayCloseLate({ watchedUntil }: Machine, { now, since }: Watch): boolean {
  return watchedUntil !== undefined && now <= Math.max(+watchedUntil, Number(since ?? 0) + LATE_CALL_MS);
}
