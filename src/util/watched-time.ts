import type { Clock } from './clock.js';

/** A gap is too long to have been watched if it exceeds the usual one this many times, and by this much. */
const FAR = { times: 3, ms: 2000 };
const GAPS_KEPT = 5;

/** When something was last looked at, and the gaps between the looks before that. */
export interface Looks {
  at?: Date;
  gapsMs: number[];
}

/**
 * Adds a look, and says how long has been watched since the last. That is `undefined` after a pause or a jump of the
 * clock: a gap far beyond the usual one, which is the median of the latest and no less than `expectedMs`.
 */
export function lookAgain(
  { at, gapsMs }: Looks,
  now: number,
  expectedMs: number,
): { looks: Required<Looks>; watchedMs?: number } {
  if (!at) return { looks: { at: new Date(now), gapsMs } };
  const gapMs = now - at.getTime();
  const usualMs = Math.max(expectedMs, gapsMs.toSorted((a, b) => a - b)[(gapsMs.length - 1) >> 1] ?? 0);
  const looks = { at: new Date(now), gapsMs: [...gapsMs, Math.max(0, gapMs)].slice(-GAPS_KEPT) };
  // Two instances' looks can be stored in the wrong order.
  const isWatched = gapMs >= -usualMs - FAR.ms && gapMs <= usualMs * FAR.times + FAR.ms;
  return isWatched ? { looks, watchedMs: Math.max(0, gapMs) } : { looks };
}

/** Measures a wait in a polling loop, leaving out pauses and jumps of the clock. */
export class Stopwatch {
  private looks: Looks;

  constructor(
    private readonly clock: Clock,
    private readonly pollMs: number,
  ) {
    this.looks = { at: new Date(clock.now()), gapsMs: [] };
  }

  /** The time that was watched since the last lap. */
  lap(): number {
    const { looks, watchedMs = 0 } = lookAgain(this.looks, this.clock.now(), this.pollMs);
    this.looks = looks;
    return watchedMs;
  }
}
