import type { z } from 'zod';
import { DEFAULT_POOL } from '../model/rule.js';
import type { ScalerContext } from '../scaler/context.js';
import { healthOf, overdueReason } from '../scaler/health.js';
import type { PassNews, Topics } from '../scaler/news.js';
import { preview } from '../scaler/preview.js';
import { emptyReading, type Reading } from '../scaler/read/reading.js';
import { type PoolRecord, readStored } from '../scaler/read/stored.js';
import type { PoolFacts } from '../scaler/reports.js';
import { factsOf } from '../scaler/status.js';
import { messageOf } from '../util/errors.js';
import type { poolReply } from './replies.js';

const LONGEST_FIRST_WAIT_MS = 5000;
/** All pools wait for the slowest cluster in the reading that comes before a schedule's first pass. */
const LONGEST_FILL_MS = 30_000;

export type PoolSummary = z.output<typeof poolReply>;

export interface LatestPool {
  summary: Omit<PoolSummary, 'health'>;
  reading?: Reading;
  /** When a pass last came to the pool, even if it could not read it. */
  visitedAt: number;
  /** When the next pass should. A schedule's gaps differ, so this goes by the one that followed the visit. */
  dueAt: number;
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
  /** A pass has found the default rule's pools. */
  private isDiscovered = false;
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
  summaryOf({ summary, dueAt, readAt }: LatestPool, newer?: Partial<PoolFacts>): PoolSummary {
    const { clock, passGap, observing } = this.context;
    const wait = [...observing].find(({ record }) => record.pool === summary.pool);
    const overdue = overdueReason(clock.now() - Math.min(dueAt, wait?.since ?? Infinity), passGap(), wait?.provisioner);
    const facts = { ...summary, ...newer, ...(overdue && { stale: true }) };
    return { ...facts, health: healthOf(facts, { readAt, overdue }) };
  }

  /** Reads the pools that no pass has shown yet. They are listed as unknown meanwhile. */
  async fill(): Promise<void> {
    try {
      const stored = await readStored(this.context);
      const unknown = new Set(stored.pools.map((pool) => this.enter(stored.of(pool))));
      for (const reading of await preview(this.context, { longestReadMs: LONGEST_FILL_MS })) {
        const entry = this.entries.get(reading.record.pool);
        if (!entry || unknown.has(entry)) this.store(reading);
      }
    } catch (error) {
      if (!this.context.shutdown.aborted) this.context.log.warn(`could not read the pools: ${messageOf(error)}`);
    }
    this.markFilled();
  }

  /** A cluster that hangs must not leave its pools out. `*` stands for those that only it could name. */
  private enterUnanswered(): void {
    const { observing, clock, passGap } = this.context;
    for (const { record, provisioner, since } of observing) {
      const isRoutine = record.pool === DEFAULT_POOL && (this.isDiscovered || this.entries.size > 0);
      if (!isRoutine || overdueReason(clock.now() - since, passGap(), provisioner)) this.enter(record);
    }
  }

  /** Lists a pool as not read yet, unless it is listed already. */
  private enter(record: PoolRecord): LatestPool | undefined {
    if (this.entries.has(record.pool)) return undefined;
    this.store(emptyReading(this.context, record, record.error ? [record.error] : []));
    return this.entries.get(record.pool);
  }

  private visitedNow(): Pick<LatestPool, 'visitedAt' | 'dueAt'> {
    const visitedAt = this.context.clock.now();
    return { visitedAt, dueAt: visitedAt + this.context.passGap() * 1000 };
  }

  private onVisited({ visit: { pool, errors, reasons }, reading }: Topics['visited']): void {
    if (reading) return this.store(reading);
    const visited = this.visitedNow();
    const earlier = this.entries.get(pool) ?? { summary: unread(pool, new Date(visited.visitedAt)) };
    const error = errors.join('; ');
    const summary = { ...earlier.summary, ...(error ? { error, stale: true } : { reasons }) };
    this.entries.set(pool, { ...earlier, summary, ...visited });
  }

  private store(reading: Reading): void {
    const { pool } = reading.record;
    const now = this.context.clock.now();
    const earlier = this.entries.get(pool);
    const summary = summaryOf(reading, new Date(now));
    const readAt = reading.nodes ? new Date(now) : earlier?.readAt;
    const goodAt = summary.error || (reading.record.rule && !reading.nodes) ? earlier?.goodAt : now;
    this.entries.set(pool, { summary, reading, ...this.visitedNow(), readAt, goodAt });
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
    this.isDiscovered = true;
    this.entries.delete(DEFAULT_POOL);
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
