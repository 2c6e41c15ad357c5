import { RunningEvent } from '../../events/running-event.js';
import type { NewEvent } from '../../events/store.js';
import { poolLabel } from '../../model/labels.js';
import { unlessAborted } from '../../util/deadline.js';
import type { ScalerContext } from '../context.js';
import { straysByLabel } from '../read/mismatches.js';
import { cloudsOf, Reader, type Reading, type ReadOptions } from '../read/reading.js';
import { type PoolRecord, readStored, type Stored } from '../read/stored.js';
import { completeEarlierDecisions } from './decision.js';

const LOCK_POLL_MS = 250;
/** Beyond a lease, for a living holder that is slow to read its pool. */
const EXTRA_PATIENCE_MS = 30_000;

export class LockedError extends Error {
  override name = 'LockedError';
}

/** Starts an event that holds its target's lock. A patient caller outwaits a dead holder's lease. */
export async function beginEvent(
  context: ScalerContext,
  event: Omit<NewEvent, 'owner'>,
  patient: boolean,
): Promise<RunningEvent> {
  const { events, clock, owner, shutdown } = context;
  const leaseMs = context.settings.lockLease * 1000;
  const giveUpAt = clock.now() + (patient ? leaseMs + EXTRA_PATIENCE_MS : 0);
  for (;;) {
    shutdown.throwIfAborted();
    const id = await events.begin({ ...event, owner }, leaseMs);
    if (id) return new RunningEvent(id, event.target.value, { ...context, leaseMs });
    if (clock.now() >= giveUpAt)
      throw new LockedError('another event holds the lock; see "poolscale event list --running"');
    await clock.sleep(LOCK_POLL_MS, shutdown);
  }
}

export interface LockedReadOptions extends Pick<ReadOptions, 'trustsWatch'> {
  adjust?: (record: PoolRecord) => PoolRecord;
}

/** Observes and plans afresh. What was read before the lock may already have been acted on. */
export async function readUnderLock(
  context: ScalerContext,
  event: RunningEvent,
  { adjust = (record) => record, trustsWatch }: LockedReadOptions = {},
): Promise<Reading> {
  const { pool } = event;
  await context.events.closeExpired();
  await completeEarlierDecisions(context, pool);
  const stored = await readStored(context, { pool });
  const signal = event.lease.heldSignal;
  const read = (): Promise<Reading> =>
    new Reader(context, stored, { fresh: true, trustsWatch, signal }).read(adjust(stored.of(pool)));
  const reading = await read();
  return (await unlessAborted(hasOverlookedMachines(context, stored, reading), signal)) ? read() : reading;
}

/**
 * A ledger with none of the pool's created machines may have been lost, and a kept listing lacks the newest machines.
 * So before such a pool grows, its clouds are listed afresh.
 */
async function hasOverlookedMachines(context: ScalerContext, stored: Stored, reading: Reading): Promise<boolean> {
  const { record, plan } = reading;
  if (!plan?.add.length || record.machines.some(({ origin }) => origin === 'created')) return false;
  const hasStrays = async (iaas: string): Promise<boolean> => {
    const listing = await context.clouds.get(iaas)?.inventory.readAfresh();
    return listing !== undefined && straysByLabel(stored, iaas, listing).has(poolLabel(record.pool));
  };
  return (await Promise.all(cloudsOf(context.clouds, record).map(hasStrays))).includes(true);
}
