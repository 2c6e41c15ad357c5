import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { createDockerProvisioner } from '../../../src/provision/docker/index.js';
import { withDeadline } from '../../../src/util/deadline.js';
import { pluginContext } from '../../support/plugin.js';

const CORES = 4;
const V1 = { usage: 900, stats: { cache: 700, inactive_file: 1, total_inactive_file: 500 } };
const V2 = { usage: 900, stats: { file: 700, inactive_file: 600 } };

interface Running {
  cores: number;
  /** Seconds of CPU time so far. */
  spent?: number;
  memory?: object;
}

/** Engines whose time passes only by `pass` and by the provisioner's own sleeps. */
function setUp(section = {}) {
  let seconds = 1000;
  const all: Record<string, Running | number | 'stopped' | 'hang'>[] = [];
  const pass = (more: number) => {
    seconds += more;
    for (const each of all.flatMap(Object.values))
      if (each.cores !== undefined) each.spent = (each.spent ?? 500) + more * each.cores;
  };
  const clock = { now: () => seconds * 1000, sleep: async (ms: number) => pass(ms / 1000) };

  async function addHost(containers: (typeof all)[number], { delayMs = 0, api = '1.48' } = {}) {
    all.push(containers);
    const seen = { requests: [] as string[], connections: 0 };
    const server = createServer((request, response) => {
      if (request.url === '/_ping') return void response.setHeader('Api-Version', api).end('OK');
      const [, id = ''] =
        /^\/v[\d.]+\/containers\/(\w+)\/stats\?stream=false&one-shot=true$/.exec(request.url ?? '') ?? [];
      const container = containers[id] ?? 404;
      seen.requests.push(id);
      if (container === 'hang') return;
      setTimeout(() => {
        if (typeof container === 'number') return response.writeHead(container).end('{"message":"it went wrong"}');
        if (container === 'stopped')
          return response.end('{"cpu_stats":{"cpu_usage":{"total_usage":0}},"memory_stats":{}}');
        const cpu_usage = { total_usage: (container.spent ?? 500) * 1e9 };
        const cpu_stats = { cpu_usage, system_cpu_usage: seconds * CORES * 1e9, online_cpus: CORES };
        response.end(JSON.stringify({ cpu_stats, precpu_stats: {}, memory_stats: container.memory ?? V2 }));
      }, delayMs);
    }).on('connection', () => seen.connections++);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    return { address: `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`, containers, seen };
  }

  function measurer(...hosts: Awaited<ReturnType<typeof addHost>>[]) {
    const fixed = hosts.map(({ address }) => ({ address, pool: 'web' }));
    const provisioner = createDockerProvisioner({ insecure: true, nodes: fixed, ...section }, pluginContext({ clock }));
    onTestFinished(() => provisioner.close?.());
    return async (signal = new AbortController().signal) => {
      const nodes = hosts.map(({ address, containers, seen }) => {
        seen.requests.length = 0;
        return { id: address, state: 'ready' as const, units: Object.keys(containers).map((id) => ({ id })) };
      });
      const { used, problems } = await provisioner.measure!({ nodes, machines: [], signal });
      return { used: Object.fromEntries(used), problems };
    };
  }
  return { pass, addHost, measurer };
}

test('the first sample looks twice, and later ones once, over the same connection', async () => {
  const { pass, addHost, measurer } = setUp();
  const a = { cores: 0.5, memory: V1 };
  const host = await addHost({ a, b: { cores: 0 } });
  const measure = measurer(host);
  expect((await measure()).used).toEqual({ a: { cpu: 0.5, memory: 400 }, b: { cpu: 0, memory: 300 } });
  expect(host.seen.requests).toEqual(['a', 'b', 'a', 'b']);

  pass(5);
  a.cores = 2.5;
  pass(5);
  host.containers.c = { cores: 1 };
  expect((await measure()).used).toMatchObject({ a: { cpu: 1.5 }, c: { cpu: 1 } });
  expect(host.seen).toMatchObject({ requests: ['a', 'b', 'c', 'c'], connections: 1 });
});

test.each([
  ['below its old count', 500, 8],
  ['past its old count', 6, 10],
])('a container that has restarted and is %s is looked at afresh', async (_, before, after) => {
  const { pass, addHost, measurer } = setUp();
  const a = { cores: 1, spent: before };
  const measure = measurer(await addHost({ a }));
  await measure();
  pass(10);
  a.spent = after;
  expect((await measure()).used.a?.cpu).toBe(1);
});

test('a counter is not used once its container has been away, or when it is old', async () => {
  const { pass, addHost, measurer } = setUp();
  const a = { cores: 0.01 };
  const host = await addHost({ a, b: { cores: 0 } });
  const measure = measurer(host);
  await measure();
  delete host.containers.a;
  pass(10);
  await measure();
  host.containers.a = a;
  pass(10);
  await measure();
  expect(host.seen.requests).toEqual(['b', 'a', 'a']);
  pass(600);
  await measure();
  expect(host.seen.requests).toHaveLength(4);
});

test('a container that is stopped or gone is left out, and one that fails costs its neighbours nothing', async () => {
  const { addHost, measurer } = setUp();
  const measure = measurer(await addHost({ a: 'stopped', b: 404, c: 500, d: { cores: 1 } }));
  expect(await measure()).toEqual({
    used: { d: { cpu: 1, memory: 300 } },
    problems: [expect.stringMatching(/^The use on tcp:.* is unknown: .*it went wrong/)],
  });
});

test.each([
  ['its own time limit', { timeout: '1s' }, 60_000, /took over 1s/],
  ["the caller's", {}, 1500, /the sample took over/],
])("a host that hangs until %s does not lose the others' readings", async (_, section, ms, cause) => {
  const { addHost, measurer } = setUp(section);
  const hung = await addHost(Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`h${i}`, 'hang' as const])));
  const measure = measurer(hung, await addHost({ a: { cores: 1 } }));
  expect(await withDeadline({ what: 'it', ms }, measure)).toEqual({
    used: { a: { cpu: 1, memory: 300 } },
    problems: [expect.stringMatching(cause)],
  });
  expect(hung.seen.requests.length).toBeLessThan(40);
});

test.each([
  ['1.41', 16],
  ['1.44', 2],
])('an engine of API %s is asked about %i of its 30 containers at once', async (api, atOnce) => {
  const { addHost, measurer } = setUp();
  const containers = Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`c${i}`, { cores: 1 }]));
  const host = await addHost(containers, { api, delayMs: 20 });
  expect(Object.keys((await measurer(host)()).used)).toHaveLength(30);
  expect(host.seen.connections).toBe(atOnce);
});
