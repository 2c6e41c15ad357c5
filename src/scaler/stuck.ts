import type { Reason } from './plan/types.js';
import type { Reading } from './read/reading.js';

const STUCK_CODES = new Set([
  'max-nodes',
  'max-hourly-cost',
  'price-unknown',
  'unavailable',
  'cannot-grow',
  'unplaceable',
  'refused',
  'mass-failure',
  'not-credible',
  'breaker-open',
  'overflow-stays',
]);

/** The reasons that say that a pool needs what poolscale may not or can't give it. A paused pool has none. */
export function stuckReasons({ record, plan }: Reading): Reason[] {
  return record.paused || !plan ? [] : plan.reasons.filter(({ code }) => STUCK_CODES.has(code));
}
