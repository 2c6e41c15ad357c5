import { DEFAULT_POOL } from '../model/rule.js';
import type { ScalerContext } from '../scaler/context.js';
import type { PassNews, Topics } from '../scaler/news.js';
import { preview } from '../scaler/preview.js';
import type { Reading } from '../scaler/read/reading.js';
import { messageOf } from '../util/errors.js';
import { type PoolSummary, summaryOf } from './pool-view.js';

const LONGEST_FIRST_WAIT_MS = 5000;

export interface BoardEntry {
  summary: PoolSummary;
  reading?: Reading;
  /** When a pass last came to the pool, even if it could not read it. */
  visitedAt: number;
  /** When it was last planned without an error. */
  goodAt?: number;
}

/** Each pool as the daemon last saw it. Pages and scrapes read this, and so cost no call to a cluster or a cloud. */
export class Board {
  /** When a pass last ran to its end. */
  passedAt?: number;
  /** Resolves once there is something to show, so that a request right after the start does not find no pools. */
  readonly filled: Promise<void>;
  private markFilled = (): void => undefined;
  private readonly entries = new Map<string, BoardEntry>();

  constructor(private readonly context: ScalerContext) {
    this.filled = new Promise((resolve) => (this.markFilled = resolve));
    setTimeout(this.markFilled, LONGEST_FIRST_WAIT_MS).unref();
    context.news.on('visited', (visited) => this.onVisited(visited));
    context.news.on('passed', (passed) => this.onPassed(passed));
  }

  get(pool: string): BoardEntry | undefined {
    return this.entries.get(pool);
  }

  /** Sorted by pool. */
  list(): BoardEntry[] {
    return [...this.entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
  }

  /** Reads the pools that no pass has shown yet. */
  async fill(): Promise<void> {
    try {
      for (const reading of await preview(this.context)) if (!this.entries.has(reading.record.pool)) this.post(reading);
    } catch (error) {
      if (!this.context.shutdown.aborted) this.context.log.warn(`could not read the pools: ${messageOf(error)}`);
    }
    this.markFilled();
  }

  private onVisited({ visit: { pool, errors, reasons }, reading }: Topics['visited']): void {
    if (reading) return this.post(reading);
    const visitedAt = this.context.clock.now();
    const earlier = this.entries.get(pool) ?? { summary: unread(pool, new Date(visitedAt)) };
    const error = errors.join('; ');
    const summary = { ...earlier.summary, ...(error ? { error, stale: true } : { reasons }) };
    this.entries.set(pool, { ...earlier, summary, visitedAt });
  }

  private post(reading: Reading): void {
    const { pool } = reading.record;
    const now = this.context.clock.now();
    const goodAt = this.entries.get(pool)?.goodAt;
    const summary = summaryOf(reading, new Date(now));
    this.entries.set(pool, { summary, reading, visitedAt: now, goodAt: summary.error ? goodAt : now });
  }

  private onPassed({ pool: only, visits, startedAt }: PassNews): void {
    this.markFilled();
    if (!visits || only !== undefined) return;
    const { clock, turns } = this.context;
    this.passedAt = clock.now();
    const failedDiscovery = visits.find(({ pool }) => pool === DEFAULT_POOL);
    // The pools of the default rule are then unknown, not gone.
    if (failedDiscovery) return this.onVisited({ visit: failedDiscovery });
    if (turns.isTaken(DEFAULT_POOL)) return;
    for (const [pool, { visitedAt }] of this.entries)
      if (visitedAt < startedAt && !turns.isTaken(pool)) this.entries.delete(pool);
  }
}

function unread(pool: string, observedAt: Date): PoolSummary {
  const nothing = { costPerHour: {}, costPerMonth: {}, reasons: [], stuck: [], orphans: [], warnings: [] };
  return { pool, observedAt, held: [], breakers: [], size: 0, unpriced: 0, stale: true, paused: false, ...nothing };
}
