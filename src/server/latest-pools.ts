import type { z } from 'zod';
import { DEFAULT_POOL } from '../model/rule.js';
import type { ScalerContext } from '../scaler/context.js';
import { healthOf, overdueReason } from '../scaler/health.js';
import type { PassNews, Topics } from '../scaler/news.js';
import { preview } from '../scaler/preview.js';
import { emptyReading, type Reading } from '../scaler/read/reading.js';
import type { PoolFacts } from '../scaler/reports.js';
import { factsOf } from '../scaler/status.js';
import { messageOf } from '../util/errors.js';
import type { poolReply } from './replies.js';

const LONGEST_FIRST_WAIT_MS = 5000;

export type PoolSummary = z.output<typeof poolReply>;

export interface LatestPool {
  summary: Omit<PoolSummary, 'health'>;
  reading?: Reading;
  /** When a pass last came to the pool, even if it could not read it. */
  visitedAt: number;
  /** When its cluster last answered. */
  readAt?: Date;
  /** When it was last planned without an error. */
  goodAt?: number;
}

/** Each pool as the daemon last saw it. Pages and scrapes read this, and so cost no call to a cluster or a cloud. */
export class LatestPools {
  /** When a pass last ran to its end. */
  passedAt?: number;
  /** Resolves once there is something to show, so that a request right after the start does not find no pools. */
  readonly filled: Promise<void>;
  private markFilled = (): void => undefined;
  private readonly entries = new Map<string, LatestPool>();

  constructor(private readonly context: ScalerContext) {
    this.filled = new Promise((resolve) => (this.markFilled = resolve));
    setTimeout(this.markFilled, LONGEST_FIRST_WAIT_MS).unref();
    context.news.on('visited', (visited) => this.onVisited(visited));
    context.news.on('passed', (passed) => this.onPassed(passed));
  }

  get(pool: string): LatestPool | undefined {
    this.enterUnanswered();
    return this.entries.get(pool);
  }

  /** Sorted by pool. */
  list(): LatestPool[] {
    this.enterUnanswered();
    return [...this.entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
  }

  /** With its health as it is now, given what is known to have changed since the pass. */
  summaryOf({ summary, visitedAt, readAt }: LatestPool, newer?: Partial<PoolFacts>): PoolSummary {
    const { clock, passGap, observing } = this.context;
    const wait = [...observing].find(({ record }) => record.pool === summary.pool);
    const dueAt = Math.min(visitedAt + passGap() * 1000, wait?.since ?? Infinity);
    const overdue = overdueReason(clock.now() - dueAt, passGap(), wait?.provisioner);
    const facts = { ...summary, ...newer, ...(overdue && { stale: true }) };
    return { ...facts, health: healthOf(facts, { readAt, overdue }) };
  }

  /** Reads the pools that no pass has shown yet. */
  async fill(): Promise<void> {
    try {
      for (const reading of await preview(this.context))
        if (!this.entries.has(reading.record.pool)) this.store(reading);
    } catch (error) {
      if (!this.context.shutdown.aborted) this.context.log.warn(`could not read the pools: ${messageOf(error)}`);
    }
    this.markFilled();
  }

  /** A cluster that has hung from the start must not leave its pools out. */
  private enterUnanswered(): void {
    for (const { record } of this.context.observing)
      if (!this.entries.has(record.pool)) this.store(emptyReading(this.context, record, []));
  }

  private onVisited({ visit: { pool, errors, reasons }, reading }: Topics['visited']): void {
    if (reading) return this.store(reading);
    const visitedAt = this.context.clock.now();
    const earlier = this.entries.get(pool) ?? { summary: unread(pool, new Date(visitedAt)) };
    const error = errors.join('; ');
    const summary = { ...earlier.summary, ...(error ? { error, stale: true } : { reasons }) };
    this.entries.set(pool, { ...earlier, summary, visitedAt });
  }

  private store(reading: Reading): void {
    const { pool } = reading.record;
    const now = this.context.clock.now();
    const earlier = this.entries.get(pool);
    const summary = summaryOf(reading, new Date(now));
    const readAt = reading.nodes ? new Date(now) : earlier?.readAt;
    const goodAt = summary.error || (reading.record.rule && !reading.nodes) ? earlier?.goodAt : now;
    this.entries.set(pool, { summary, reading, visitedAt: now, readAt, goodAt });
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

function unread(pool: string, observedAt: Date): LatestPool['summary'] {
  const nothing = { costPerHour: {}, costPerMonth: {}, reasons: [], stuck: [], unready: [], orphans: [], warnings: [] };
  return { pool, observedAt, held: [], breakers: [], size: 0, unpriced: 0, stale: true, paused: false, ...nothing };
}

function summaryOf(reading: Reading, observedAt: Date): LatestPool['summary'] {
  const { rule } = reading.record;
  const limits = rule && {
    minNodes: rule.minNodes,
    maxNodes: rule.maxNodes,
    maxContainerCount: rule.maxContainerCount,
    maxMemoryRatio: rule.maxMemoryRatio,
    targetUsage: rule.targetUsage,
  };
  return { ...factsOf(reading), observedAt, limits };
}
