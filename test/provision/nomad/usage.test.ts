import { expect, onTestFinished, test } from 'vitest';
import { NomadApi } from '../../../src/provision/nomad/api.js';
import { readConfig } from '../../../src/provision/nomad/config.js';
import { measureAllocations } from '../../../src/provision/nomad/usage.js';
import { coreRates } from '../../../src/provision/nomad/view.js';
import { systemClock } from '../../../src/util/clock.js';
import { type Answer, serve } from '../../support/http.js';
import { pluginContext } from '../../support/plugin.js';
import { allocation, job, node, queue, sized, state, view } from './builders.js';

const { signal } = new AbortController();
const shop = job('shop');

const stats = (TotalTicks: number, MemoryStats: object, ageMs = 0) => ({
  Timestamp: (Date.now() - ageMs) * 1e6,
  ResourceUsage: { CpuStats: { TotalTicks, Measured: ['Percent'] }, MemoryStats },
});

/** The allocation `one` is on a fast node and gets this answer. `two` is on a slow one, and is healthy. */
async function measured(answer: Answer) {
  const { url } = await serve(({ url }) => {
    const [, id] = /^\/v1\/client\/allocation\/(\w+)\/stats$/.exec(url.pathname) ?? [];
    return id === 'one' ? answer : { body: { Tasks: { main: stats(500, { RSS: 7 }) } } };
  });
  const api = new NomadApi(readConfig({ address: url }, pluginContext()));
  onTestFinished(() => api.close());
  const parts = {
    nodes: [node('fast', sized(8000, 2)), node('slow', sized(4000, 2))],
    allocations: [allocation(shop, 'fast', { ID: 'one' }), allocation(shop, 'slow', { ID: 'two' })],
  };
  const { nodes } = await view(parts).read('web');
  const sources = { api, rates: coreRates(state(parts), [], {}), clock: systemClock };
  const { used, problems } = await measureAllocations(state(parts), { nodes, machines: [], signal }, sources);
  // It uses the 500 MHz that it reserves.
  expect(used.get('two')).toEqual({ cpu: nodes[1]?.units?.[0]?.cpu, memory: 7 });
  return { used: used.get('one'), problems };
}

test("tasks are summed at the pool's rate, without the page cache or a task that has ended", async () => {
  const Tasks = {
    v1: stats(1000, { RSS: 100, Cache: 900, Usage: 1000 }),
    v2: stats(2000, { RSS: 0, Cache: 300, Usage: 500 }),
    ended: stats(9000, { RSS: 9000 }, 600_000),
  };
  expect(await measured({ body: { Tasks } })).toEqual({ used: { cpu: 1.5, memory: 300 }, problems: [] });
});

test.each<[string, Answer, RegExp?]>([
  [
    'no tasks',
    { body: { ResourceUsage: { CpuStats: { TotalTicks: 0 } }, Tasks: {} } },
    /on fast .*publish_allocation_metrics = true/,
  ],
  ['zeros', { body: { Tasks: { main: stats(0, { RSS: 0 }) } } }],
  ['old figures', { body: { Tasks: { main: stats(500, { RSS: 7 }, 600_000) } } }, /over 2 minutes old/],
  ['an allocation that has gone', { status: 404, body: 'Unknown allocation "one"' }],
  ['a client that is cut off', { status: 404, body: 'No path to node' }, /on fast .*No path to node/],
])('%s leaves the use unknown', async (_, answer, problem) => {
  expect(await measured(answer)).toEqual({
    used: undefined,
    problems: problem ? [expect.stringMatching(problem)] : [],
  });
});

test('one more replica needs just what a queued allocation does', async () => {
  const api = job('api', { Networks: [{ ReservedPorts: [{ Value: 80 }] }] }, { Namespace: 'team' });
  const seen = view({ queues: [queue(api)] });
  const needs = { ...(await seen.read('web')).pending[0], id: undefined, name: undefined };
  expect(needs).toMatchObject({ app: 'team/api.app', claims: { 'port:80': 1 } });
  expect(await seen.services!('web')).toEqual([{ name: 'team/api.app', replicas: 2, version: '10', unit: needs }]);
});

test('nodes have the labels that a group with no allocation would test', async () => {
  const Constraints = [{ LTarget: '${meta.disk}', Operand: '=', RTarget: 'ssd' }];
  const seen = view({ nodes: [node('a', { Meta: { disk: 'ssd' } })], jobs: [job('idle', { Count: 0, Constraints })] });
  expect((await seen.read('web')).nodes[0]?.labels).toMatchObject({ disk: 'ssd' });
});

test("a pool has every job's groups but another pool's, with what bounds or holds their counts", async () => {
  const jobs = [
    job('anywhere', { Scaling: { Min: 2, Max: 5, Enabled: true } }, { NodePool: 'all' }),
    job('elsewhere', {}, { NodePool: 'ci' }),
    job('agent', {}, { Type: 'system' }),
    job('stopped', {}, { Stop: true }),
    job('off', { Scaling: { Min: 0, Max: 5, Enabled: false } }),
  ];
  expect(await view({ jobs }).services!('web')).toMatchObject([
    { name: 'anywhere.app', min: 2, max: 5 },
    { name: 'agent.app', global: true },
    { name: 'stopped.app', replicas: 0, held: 'is stopped' },
    { name: 'off.app', held: expect.stringContaining('enabled = false') },
  ]);
});
