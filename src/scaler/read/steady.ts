import equal from 'fast-deep-equal';
import type { Listing } from '../../iaas/inventory.js';
import { AT_REST } from '../plan/index.js';
import type { PoolView } from './nodes.js';
import type { Reading } from './reading.js';
import type { PoolRecord } from './stored.js';

/** What goes unwatched meanwhile, such as a price or the age of a sighting, is caught up with this soon. */
const LONGEST_KEPT_MS = 60_000;

interface Kept {
  reading: Reading;
  /** As text, since a provisioner may change its objects in place. */
  seen: string;
}

/** Spares a pool that is at rest from being planned again until something changes. Nothing is lost with it. */
export class SteadyPools {
  private readonly kept = new Map<string, Kept>();
  private keptSince = 0;

  has(pool: string, now: number): boolean {
    if (Math.abs(now - this.keptSince) > LONGEST_KEPT_MS) {
      this.kept.clear();
      this.keptSince = now;
    }
    return this.kept.has(pool);
  }

  /** The last reading, if it was made from these very facts. */
  recall(record: PoolRecord, view: PoolView, listings: Map<string, Listing>): Reading | undefined {
    const { reading, seen } = this.kept.get(record.pool) ?? {};
    if (!reading || view.pending.length > 0) return undefined;
    const isListedAlike = [...listings].every(([iaas, listing]) => reading.listings.get(iaas) === listing);
    return isListedAlike && equal(record, reading.record) && seen === textOf(view) ? reading : undefined;
  }

  /** For a reading that led to no action and no note. */
  offer(reading: Reading): void {
    const { record, view } = reading;
    if (view && isAtRest(reading)) this.kept.set(record.pool, { reading, seen: textOf(view) });
  }
}

/** Whether time alone can't change its plan. */
function isAtRest({ record: { rule, events }, plan, nodes = [], groups, errors }: Reading): boolean {
  if (!rule || !plan || rule.schedules || rule.forecast || rule.consolidate || rule.maxNodeAge) return false;
  if (rule.targetUsage ?? rule.services ?? rule.maxWaiting ?? rule.maintenance) return false;
  return (
    errors.length + events.length + groups.size === 0 &&
    nodes.every(({ node }) => node.state === 'ready') &&
    plan.reasons.every(({ code }) => code === 'min-nodes' || AT_REST.includes(code))
  );
}

function textOf({ nodes, pending, newNodeLabels }: PoolView): string {
  return JSON.stringify([nodes, pending, newNodeLabels]);
}
