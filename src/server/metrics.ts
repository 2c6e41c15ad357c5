import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from 'prom-client';
import { onRequest } from '../iaas/metrics.js';
import { VERSION } from '../util/version.js';
import { addPoolGauges } from './pool-gauges.js';
import type { Served, Services } from './route.js';

const BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
/** Gauges that are named like counters, which promtool refuses. Each has a twin without `_total`. */
const MISNAMED = ['handles', 'requests', 'resources'].map((what) => `nodejs_active_${what}_total`);

export function addMetrics(server: FastifyInstance, services: Services): void {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  for (const name of MISNAMED) registry.removeSingleMetric(name);
  addPoolGauges(registry, services.board);
  addPassMetrics(registry, services);
  addActionMetrics(registry, services.app);
  addWebhookMetrics(registry, services.app);
  const stopListening = addCloudMetrics(registry, services.app);
  server.addHook('onClose', (_server, done) => {
    stopListening();
    done();
  });
  const schema = { operationId: 'metrics', summary: "Metrics in Prometheus's text format" };
  server.get('/metrics', { schema }, async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics()),
  );
}

function addPassMetrics(registry: Registry, { app, board }: Services): void {
  const registers = [registry];
  const gauge = (name: string, help: string, value: () => number): Gauge =>
    new Gauge({
      name,
      help,
      registers,
      collect() {
        this.set(value());
      },
    });
  gauge('poolscale_pass_interval_seconds', 'Time between passes, by interval or cron.', () => app.passGap());
  gauge(
    'poolscale_last_good_pass_timestamp_seconds',
    'When a pass last ran to its end; 0 before the first.',
    () => (board.passedAt ?? 0) / 1000,
  );
  const info = { version: VERSION, installation: app.installation };
  new Gauge({ name: 'poolscale_info', help: 'Always 1.', labelNames: Object.keys(info), registers }).set(info, 1);
  const passes = new Counter({
    name: 'poolscale_passes_total',
    help: 'Passes, by whether they ran to their end.',
    labelNames: ['outcome'],
    registers,
  });
  const duration = new Histogram({
    name: 'poolscale_pass_duration_seconds',
    help: 'Time that a pass takes to decide, without its actions.',
    buckets: BUCKETS,
    registers,
  });
  for (const outcome of ['ok', 'failed']) passes.inc({ outcome }, 0);
  app.news.on('passed', ({ visits, seconds }) => {
    passes.inc({ outcome: visits ? 'ok' : 'failed' });
    duration.observe(seconds);
  });
}

function addActionMetrics(registry: Registry, { news }: Served): void {
  const actions = new Counter({
    name: 'poolscale_actions_total',
    help: 'Actions that this process has ended.',
    labelNames: ['pool', 'action', 'outcome'],
    registers: [registry],
  });
  // increase() misses the first step of a counter that was not at 0 before.
  news.on('visited', ({ visit: { pool } }) => {
    for (const action of ['add', 'remove', 'rebalance'])
      for (const outcome of ['ok', 'failed']) actions.inc({ pool, action, outcome }, 0);
  });
  news.on('ended', ({ pool, action, error, interrupted }) =>
    actions.inc({ pool, action, outcome: interrupted ? 'interrupted' : error === undefined ? 'ok' : 'failed' }),
  );
}

function addWebhookMetrics(registry: Registry, { notifier }: Served): void {
  new Counter({
    name: 'poolscale_webhook_attempts_total',
    help: 'Attempts to send a notice.',
    labelNames: ['webhook', 'outcome'],
    registers: [registry],
    collect() {
      this.reset();
      for (const { name, counts } of notifier.outboxes)
        for (const [outcome, count] of Object.entries(counts)) this.inc({ webhook: name, outcome }, count);
    },
  });
}

function addCloudMetrics(registry: Registry, { config }: Served): () => void {
  const requests = new Counter({
    name: 'poolscale_iaas_requests_total',
    help: 'Requests to clouds. Each attempt of a retried call is one.',
    labelNames: ['iaas', 'driver', 'action', 'outcome'],
    registers: [registry],
  });
  const duration = new Histogram({
    name: 'poolscale_iaas_request_duration_seconds',
    help: 'Time that a request to a cloud takes.',
    labelNames: ['iaas', 'driver'],
    buckets: BUCKETS,
    registers: [registry],
  });
  return onRequest(({ iaas, action, outcome, seconds }) => {
    const driver = config.iaas[iaas]?.type ?? 'unknown';
    requests.inc({ iaas, driver, action, outcome });
    duration.observe({ iaas, driver }, seconds);
  });
}
