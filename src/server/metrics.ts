import type { FastifyInstance } from 'fastify';
import { LRUCache } from 'lru-cache';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { onRequest } from '../iaas/metrics.js';
import { startOfMonth } from '../model/billing.js';
import { priceOf } from '../scaler/plan/money.js';
import type { Spending } from '../scaler/reports.js';
import { readSpending } from '../scaler/spending.js';
import { groupBy } from '../util/collections.js';
import { unlessSlow } from '../util/deadline.js';
import { VERSION } from '../util/version.js';
import type { LatestPools, PoolSummary } from './latest-pools.js';
import type { Served } from './route.js';

interface PoolGauge {
  help: string;
  /** With this, `read` gives a figure for each of its values. */
  label?: string;
  /** What is unknown gives no series, rather than a 0. */
  read: (pool: PoolSummary, goodAt?: number) => number | boolean | undefined | Record<string, number>;
}

const POOL_GAUGES: Record<string, PoolGauge> = {
  nodes: { help: 'Nodes, by state.', label: 'state', read: (pool) => pool.nodes },
  min_nodes: { help: "The rule's minNodes.", read: (pool) => pool.limits?.minNodes },
  max_nodes: { help: "The rule's maxNodes.", read: (pool) => pool.limits?.maxNodes },
  units: { help: 'Units on nodes, daemons aside.', read: (pool) => wholeLoad(pool)?.units },
  pending_units: { help: 'Units that wait for a place.', read: (pool) => pool.load?.pending },
  slots: { help: 'Slots on ready nodes, under the count scaler.', read: (pool) => pool.load?.slots },
  memory_bytes: { help: 'Memory of ready nodes.', read: (pool) => pool.load?.memory },
  reserved_memory_bytes: { help: 'Memory that units reserve.', read: (pool) => wholeLoad(pool)?.reservedMemory },
  hourly_cost: { help: 'Price of an hour.', label: 'currency', read: (pool) => pool.costPerHour },
  unpriced_machines: { help: 'Machines that the cost leaves out.', read: (pool) => pool.unpriced },
  orphan_machines: { help: 'Machines that are paid for and are no node.', read: (pool) => pool.orphans.length },
  held_machines: {
    help: 'Machines that are paid for and wait for an operator.',
    read: (pool) => pool.nodes && pool.held.length,
  },
  held_hourly_cost: {
    help: 'Price of an hour of the held machines.',
    label: 'currency',
    read({ held }) {
      const byCurrency = [...groupBy(held, ({ currency }) => currency ?? 'unknown')];
      return Object.fromEntries(byCurrency.map(([currency, machines]) => [currency, priceOf(machines)]));
    },
  },
  open_breakers: {
    help: 'Templates that rent only trial machines.',
    read: (pool) => pool.nodes && pool.breakers.length,
  },
  outdated_machines: {
    help: 'Machines whose template has changed.',
    read: (pool) => pool.nodes && (pool.rollout?.outdated.length ?? 0),
  },
  state: { help: "1 for the pool's state.", label: 'state', read: ({ health }) => ({ [health.state]: 1 }) },
  needs_attention: { help: '1 while the pool needs an operator.', read: ({ health }) => health.attention },
  last_read_timestamp_seconds: {
    help: "When the pool's cluster last answered; 0 if it never has.",
    read: ({ health }) => Number(health.readAt ?? 0) / 1000,
  },
  paused: { help: '1 while the pool is paused.', read: (pool) => pool.paused },
  error: { help: '1 while the pool has an error.', read: (pool) => pool.error !== undefined },
  stuck: {
    help: '1 for each reason that the pool is stuck for.',
    label: 'reason',
    read: (pool) => Object.fromEntries(pool.stuck.map(({ code }) => [code, 1])),
  },
  last_good_pass_timestamp_seconds: {
    help: 'When the pool was last planned without an error; 0 if this process never has.',
    read: (_, goodAt = 0) => goodAt / 1000,
  },
};

const SPENDING_KEPT_MS = 60_000;
const LONGEST_WAIT_MS = 1000;
const BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
/** Gauges that are named like counters, which promtool refuses. Each has a twin without `_total`. */
const MISNAMED = ['handles', 'requests', 'resources'].map((what) => `nodejs_active_${what}_total`);

/** A sum that lacks a node's units would pass for a fall in the load. */
function wholeLoad({ load, stale }: PoolSummary): PoolSummary['load'] {
  return stale ? undefined : load;
}

/** A scrape is taken for the present, so what a hung cluster last said must not pass for it. */
function withoutOldFigures(pool: PoolSummary): PoolSummary {
  return pool.health.cause?.code === 'stale' ? { ...pool, nodes: undefined, load: undefined } : pool;
}

/** Serves Prometheus's metrics: of the process, its passes, actions, webhooks and cloud requests, and of each pool. */
export function addMetrics(server: FastifyInstance, app: Served, latest: LatestPools): void {
  const registry = new Registry();
  const registers = [registry];
  const counter = (name: string, help: string, labelNames: string[], collect?: (this: Counter) => void): Counter =>
    new Counter({ name: `poolscale_${name}_total`, help, labelNames, registers, collect });
  const timer = (name: string, help: string, labelNames: string[] = []): Histogram =>
    new Histogram({ name: `poolscale_${name}_duration_seconds`, help, labelNames, registers, buckets: BUCKETS });
  const gauge = (
    name: string,
    help: string,
    labelNames: string[],
    collect: (this: Gauge) => void | Promise<void>,
  ): Gauge => new Gauge({ name: `poolscale_${name}`, help, labelNames, registers, collect });
  collectDefaultMetrics({ register: registry });
  for (const name of MISNAMED) registry.removeSingleMetric(name);

  let pools: { summary: PoolSummary; goodAt?: number }[] = [];
  for (const [name, { help, label, read }] of Object.entries(POOL_GAUGES)) {
    gauge(`pool_${name}`, help, label ? ['pool', label] : ['pool'], function () {
      this.reset();
      for (const { summary, goodAt } of pools) {
        const { pool } = summary;
        const figures = read(summary, goodAt);
        if (typeof figures === 'object')
          for (const [value, figure] of Object.entries(figures)) this.set({ pool, [label ?? '']: value }, figure);
        else if (figures !== undefined) this.set({ pool }, Number(figures));
      }
    });
  }
  const spending = new LRUCache<number, Spending[]>({
    max: 1,
    ttl: SPENDING_KEPT_MS,
    fetchMethod: (month) => readSpending(app, { since: new Date(month), isBrief: true }),
  });
  gauge(
    'pool_month_cost',
    'What has been spent in this calendar month, in UTC.',
    ['pool', 'currency'],
    async function () {
      // A database that is away must not take the other metrics with it.
      const rows = await unlessSlow(spending.fetch(startOfMonth(app.clock.now())), LONGEST_WAIT_MS).catch(
        () => undefined,
      );
      this.reset();
      for (const { pool, currency, spent } of rows ?? []) this.set({ pool, currency: currency ?? 'unknown' }, spent);
    },
  );
  gauge('pass_interval_seconds', 'Time between passes, by interval or cron.', [], function () {
    this.set(app.passGap());
  });
  gauge('last_good_pass_timestamp_seconds', 'When a pass last ran to its end; 0 before the first.', [], function () {
    this.set((latest.passedAt ?? 0) / 1000);
  });
  gauge('info', 'Always 1.', ['version', 'installation'], function () {
    this.set({ version: VERSION, installation: app.installation }, 1);
  });

  const passes = counter('passes', 'Passes, by whether they ran to their end.', ['outcome']);
  const passTime = timer('pass', 'Time that a pass takes to decide, without its actions.');
  for (const outcome of ['ok', 'failed']) passes.inc({ outcome }, 0);
  app.news.on('passed', ({ visits, seconds }) => {
    passes.inc({ outcome: visits ? 'ok' : 'failed' });
    passTime.observe(seconds);
  });

  const actions = counter('actions', 'Actions that this process has ended.', ['pool', 'action', 'outcome']);
  // increase() misses the first step of a counter that was not at 0 before.
  app.news.on('visited', ({ visit: { pool } }) => {
    for (const action of ['add', 'remove', 'rebalance'])
      for (const outcome of ['ok', 'failed']) actions.inc({ pool, action, outcome }, 0);
  });
  app.news.on('ended', ({ pool, action, error, interrupted, cancelled }) => {
    const stopped = interrupted ? 'interrupted' : cancelled ? 'cancelled' : 'failed';
    actions.inc({ pool, action, outcome: error === undefined ? 'ok' : stopped });
  });

  counter('webhook_attempts', 'Attempts to send a notice.', ['webhook', 'outcome'], function () {
    this.reset();
    for (const { name, counts } of app.notifier.outboxes)
      for (const [outcome, count] of Object.entries(counts)) this.inc({ webhook: name, outcome }, count);
  });

  const requestLabels = ['iaas', 'driver', 'action', 'outcome'];
  const requests = counter(
    'iaas_requests',
    'Requests to clouds. Each attempt of a retried call is one.',
    requestLabels,
  );
  const requestTime = timer('iaas_request', 'Time that a request to a cloud takes.', ['iaas', 'driver']);
  const stopListening = onRequest(({ iaas, action, outcome, seconds }) => {
    const driver = app.config.iaas[iaas]?.type ?? 'unknown';
    requests.inc({ iaas, driver, action, outcome });
    requestTime.observe({ iaas, driver }, seconds);
  });
  server.addHook('onClose', () => Promise.resolve(stopListening()));

  const schema = { operationId: 'metrics', summary: "Metrics in Prometheus's text format" };
  server.get('/metrics', { schema }, async (_request, reply) => {
    pools = latest.list().map((entry) => ({ ...entry, summary: withoutOldFigures(latest.summaryOf(entry)) }));
    return reply.type(registry.contentType).send(await registry.metrics());
  });
}
