import type { Backoff } from '../model/machine.js';
import { remember } from '../util/collections.js';
import { formatDuration, plural, truncate } from '../util/format.js';
import type { Uses } from './context.js';
import { backoffKey, type BackoffSubject } from './pool-store.js';

const LONGEST_SECONDS = 600;

type Timing = Uses<'settings' | 'clock' | 'redactor'>;

/** The wait after one more failure: one interval at first, doubling up to ten minutes. */
export function nextBackoff(context: Timing, previous: Backoff | undefined, error: string, leastSeconds = 0): Backoff {
  const failures = (previous?.failures ?? 0) + 1;
  const seconds = Math.min(LONGEST_SECONDS, Math.max(leastSeconds, context.settings.interval * 2 ** (failures - 1)));
  const until = new Date(context.clock.now() + seconds * 1000);
  return { failures, until, error: truncate(context.redactor.redact(error), 300) };
}

export function isWaiting(backoff: Backoff | undefined, now: number): backoff is Backoff {
  return backoff !== undefined && backoff.until.getTime() > now;
}

export function describeBackoff({ failures, until, error }: Backoff, now: number): string {
  return `backing off for ${formatDuration((until.getTime() - now) / 1000)} more after ${plural(failures, 'failure')}: ${error}`;
}

/** A pool's back-offs as one event changes them. However many of its machines fail, the event counts once. */
export class PoolBackoffs {
  private readonly raised = new Map<string, Promise<void>>();
  private readonly startedAt: number;

  constructor(
    private readonly context: Timing & Uses<'pools'>,
    private readonly pool: string,
  ) {
    this.startedAt = context.clock.now();
  }

  raise(subject: BackoffSubject, error: string, leastSeconds?: number): Promise<void> {
    const { pool, context } = this;
    const key = backoffKey(subject);
    return remember(this.raised, key, async () => {
      const [state] = await context.pools.list(pool);
      const since = new Date(context.clock.now());
      const backoff = { ...subject, ...nextBackoff(context, state?.backoffs?.[key], error, leastSeconds), since };
      await context.pools.apply([{ pool, update: { $set: { [`backoffs.${key}`]: backoff } } }]);
    });
  }

  /** Forgets the failures that came before this event, for each subject that it has now succeeded in. */
  async reset(succeeded: (subject: BackoffSubject) => boolean): Promise<void> {
    const { pool, context } = this;
    const [state] = await context.pools.list(pool);
    const over = Object.entries(state?.backoffs ?? {}).filter(
      ([key, backoff]) => !this.raised.has(key) && backoff.since.getTime() <= this.startedAt && succeeded(backoff),
    );
    await context.pools.apply(over.map(([key]) => ({ pool, update: { $unset: { [`backoffs.${key}`]: '' } } })));
  }
}
