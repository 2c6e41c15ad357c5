import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { reportRequest } from '../../src/iaas/metrics.js';
import { newWorkspace } from '../support/cli.js';
import { useServedWorlds } from '../support/server.js';

const RULES = resolve('deploy/prometheus/alerts.yaml');
const rules: { alert: string; expr: string }[] = parse(readFileSync(RULES, 'utf8')).groups[0].rules;
const newWorld = useServedWorlds();
const scratch = newWorkspace();
afterAll(() => scratch.remove());

function promtool(args: string[], input?: string) {
  const { status, stdout, stderr, error } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  return status === 0 ? 'accepted' : `${error ?? ''}${stdout}${stderr}`;
}

test('promtool accepts the metrics, and they hold each one that an alert or the manual names', async () => {
  const world = await newWorld({ rule: { maxNodes: 1 } });
  await world.setRule({ pool: 'a"b\\c', enabled: false });
  world.cluster.setLoad('web', 9);
  await world.settle();
  reportRequest({ iaas: 'sim', action: 'GET /servers/{id}', outcome: 'retry', seconds: 0.2 });
  const { text } = await world.send('GET', '/metrics');
  expect(promtool(['check', 'metrics'], text)).toBe('accepted');
  expect(text).toMatch(
    /^poolscale_iaas_requests_total\{iaas="sim",.*action="GET \/servers\/\{id\}",outcome="retry"\} 1$/m,
  );

  const namesIn = (source: string) => [...new Set(source.match(/\bpoolscale_\w+/g))].sort();
  const served = namesIn(text.match(/^# TYPE .*/gm)?.join() ?? '');
  expect(served).toEqual(expect.arrayContaining(namesIn(rules.map(({ expr }) => expr).join())));
  expect(namesIn(readFileSync('docs/running/monitoring.md', 'utf8'))).toEqual(served);
});

test('promtool accepts the alert rules', () => {
  expect(promtool(['check', 'rules', '--lint-fatal', RULES])).toBe('accepted');
});

test('each alert fires on its own trouble, and none on a healthy daemon', () => {
  const series = (name: string, labels = '') => `${name}{job="poolscale"${labels}}`;
  const ofPool = (name: string, labels = '') => series(`poolscale_${name}`, `,pool="web"${labels}`);
  const [zero, one, rising] = ['0x800', '1x800', '0+60x800'];
  // The alert, a series, and its values when all is well and when it is not.
  const cases = [
    ['PoolscaleDown', series('up'), one, zero],
    ['PoolscalePassesFailing', series('poolscale_last_good_pass_timestamp_seconds'), rising, zero],
    ['PoolscalePoolError', ofPool('pool_error'), zero, one],
    ['PoolscalePoolStale', ofPool('pool_state', ',state="stale"'), '1x5', one],
    ['PoolscalePoolStuck', ofPool('pool_stuck', ',reason="max-nodes"'), '1x5', one],
    ['PoolscaleUnitsWaiting', ofPool('pool_pending_units'), zero, one],
    ['PoolscaleActionsFailing', ofPool('actions_total', ',action="add",outcome="failed"'), '0x760 1x40', rising],
    ['PoolscaleCloudErrors', series('poolscale_iaas_requests_total', ',outcome="retry"'), '0+1x800', rising],
    ['PoolscaleOrphanMachines', ofPool('pool_orphan_machines'), zero, one],
    ['PoolscaleHeldMachines', ofPool('pool_held_machines'), zero, one],
    ['PoolscalePoolPaused', ofPool('pool_paused'), zero, one],
    ['PoolscaleWebhookFailing', series('poolscale_webhook_attempts_total', ',outcome="retried"'), zero, rising],
  ];
  const always = [
    { series: series('poolscale_pass_interval_seconds'), values: '10x800' },
    { series: series('process_start_time_seconds'), values: zero },
    { series: series('poolscale_iaas_requests_total', ',outcome="ok"'), values: rising },
  ];
  const tests = [...cases.map(([alert]) => alert), undefined].map((firing) => ({
    interval: '1m',
    input_series: [
      ...always,
      ...cases.map(([alert, name, well, bad]) => ({ series: name, values: alert === firing ? bad : well })),
    ],
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '13h',
        exp_samples: firing ? [{ labels: `{alertname="${firing}"}`, value: 1 }] : [],
      },
    ],
  }));
  expect(cases.map(([alert]) => alert)).toEqual(rules.map(({ alert }) => alert));
  const file = scratch.write('tests.yaml', JSON.stringify({ rule_files: [RULES], evaluation_interval: '5m', tests }));
  expect(promtool(['test', 'rules', file])).toBe('accepted');
});
