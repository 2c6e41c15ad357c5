import { poolLock } from '../../events/types.js';
import type { Machine } from '../../model/machine.js';
import type { Reading } from '../read/reading.js';
import { commit, type Decision } from './decision.js';
import type { Job } from './job.js';
import { readUnderLock } from './lock.js';

const RELOCK_TRIES = 20;
const RELOCK_GAP_MS = 250;

/** Decides again within the same event. If the pool stays locked, a later pass does the same. */
export async function followUp(
  job: Job,
  choose: (reading: Reading) => Decision | undefined,
): Promise<{ decision: Decision; held: Machine[] } | undefined> {
  const { context, event } = job;
  return context.turns.take(event.pool, async () => {
    try {
      for (let tries = 1; !(await context.events.lock(event.id, poolLock(event.pool))); tries++) {
        if (tries === RELOCK_TRIES) return undefined;
        await context.clock.sleep(RELOCK_GAP_MS, job.heldSignal);
      }
      const reading = await readUnderLock(context, event).catch(() => undefined);
      const decision = reading && !job.signal.aborted ? choose(reading) : undefined;
      if (!reading || !decision) return await event.tradePoolLock([]).then(() => undefined);
      job.record = reading.record;
      return { decision, held: await commit(context, event, reading, decision, true) };
    } catch {
      job.checkHolding();
      // The event may still have the pool's lock, and must not keep it while its other machines boot.
      throw event.lease.lose();
    }
  });
}
