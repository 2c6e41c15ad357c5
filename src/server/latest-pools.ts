import type { z } from 'zod';
import { sum } from '../model/numbers.js';
import type { Plan } from '../model/plan.js';
import { DEFAULT_POOL } from '../model/rule.js';
import type { Node, Reason, Unit } from '../model/snapshot.js';
import type { ScalerContext } from '../scaler/context.js';
import type { PassNews, Topics } from '../scaler/news.js';
import { preview } from '../scaler/preview.js';
import type { Reading } from '../scaler/read/reading.js';
import { statusOf, stuckReasons } from '../scaler/status.js';
import { messageOf } from '../util/errors.js';
import type { poolDetailReply, poolReply } from './replies.js';

const LONGEST_FIRST_WAIT_MS = 5000;

export interface LatestPool {
  summary: PoolSummary;
  reading?: Reading;
  /** When a pass last came to the pool, even if it could not read it. */
  visitedAt: number;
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
    return this.entries.get(pool);
  }

  /** Sorted by pool. */
  list(): LatestPool[] {
    return [...this.entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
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

const MOST_NODES = 1000;
const MOST_WAITING = 200;
const HAS_ROOM: Reason = {
  code: 'has-room',
  message: 'A node has room for it, and its scheduler has yet to place it.',
};
const RENTING: Reason = { code: 'renting', message: 'A node is being rented for it.' };
const UNPLANNED: Reason = { code: 'unplanned', message: 'The pool could not be planned.' };

export type PoolSummary = z.output<typeof poolReply>;
type PoolDetail = z.output<typeof poolDetailReply>;

function summaryOf(reading: Reading, observedAt: Date): PoolSummary {
  const { rule } = reading.record;
  const limits = rule && {
    minNodes: rule.minNodes,
    maxNodes: rule.maxNodes,
    maxContainerCount: rule.maxContainerCount,
    maxMemoryRatio: rule.maxMemoryRatio,
    targetUsage: rule.targetUsage,
  };
  return { ...statusOf(reading), observedAt, limits, stuck: stuckReasons(reading) };
}

export function contentsOf(reading: Reading | undefined): Pick<PoolDetail, 'nodeList' | 'waiting'> {
  const { nodes = [], snapshot, plan } = reading ?? {};
  const blockerOf = plan ? blockersIn(plan) : () => UNPLANNED;
  return {
    nodeList: nodes.slice(0, MOST_NODES).map(({ node }) => nodeRow(node)),
    waiting: (snapshot?.pending ?? []).slice(0, MOST_WAITING).map((unit) => {
      const { id, name, app, memory, cpu } = unit;
      return { id, name, app, memory, cpu, blockedBy: blockerOf(unit) };
    }),
  };
}

function nodeRow(node: Node): PoolDetail['nodeList'][number] {
  const { id, state = 'ready', metadata, createdAt, units = [], memory, pricePerHour, currency } = node;
  const work = units?.filter((unit) => !unit.daemon);
  return {
    ...{ id, state, metadata, createdAt, memory, pricePerHour, currency },
    units: work?.length,
    pinned: work?.filter((unit) => unit.pinned).length ?? 0,
    reservedMemory: sum(units ?? [], (unit) => unit.memory ?? 0),
    note: node.problem ?? (node.leaving && `leaving: ${node.leaving}`) ?? node.keep,
  };
}

/** A plan names the units that it rents for and those that fit nowhere. The others share what holds the pool back. */
function blockersIn({ add, unplaceable, reasons }: Plan): (unit: Unit) => Reason {
  const first = (...codes: string[]): Reason | undefined =>
    codes.map((wanted) => reasons.find(({ code }) => code === wanted)).find(Boolean);
  const rentedFor = new Set(add.flatMap(({ units = [] }) => units));
  const lost = new Set(unplaceable);
  const shared =
    first('disabled', 'paused', 'max-nodes', 'max-hourly-cost', 'price-unknown', 'unavailable', 'cannot-grow') ??
    (add.length > 0 ? RENTING : (first('booting', 'held') ?? HAS_ROOM));
  return ({ id, refusedBy }) => {
    if (lost.has(id)) return (refusedBy?.length ? first('refused') : undefined) ?? first('unplaceable') ?? shared;
    return rentedFor.has(id) ? RENTING : shared;
  };
}
