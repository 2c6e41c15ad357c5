import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { createKubernetesProvisioner, readConfig } from '../../../src/provision/kubernetes/index.js';
import { pluginContext } from '../../support/plugin.js';
import { eventually } from '../../support/wait.js';
import { codeBlock } from '../docker/walk-through.js';
import { node, pod } from './support.js';

// Replies that a real API server gives too rarely to wait for.

const folder = mkdtempSync(join(tmpdir(), 'poolscale-test-'));
const write = (name: string, content: string) => (writeFileSync(join(folder, name), content), join(folder, name));
let answer: (url: URL, response: ServerResponse) => object | undefined;
const server = createServer((request, response) => {
  const url = new URL(request.url ?? '', 'http://127.0.0.1');
  const reply = answer(url, response) ?? { items: url.pathname.endsWith('nodes') ? [node()] : [] };
  if (!response.headersSent) response.end(JSON.stringify(reply));
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const cluster = {
    server: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    'insecure-skip-tls-verify': true,
  };
  const contexts = [{ name: 'prod', context: { cluster: 'c', user: 'u' } }];
  const users = [{ name: 'u', user: { token: 'the-token' } }];
  write('config', JSON.stringify({ 'current-context': 'prod', contexts, clusters: [{ name: 'c', cluster }], users }));
});

afterAll(() => {
  server.close().closeAllConnections();
  rmSync(folder, { recursive: true });
});

function connect(section = {}) {
  const secrets: string[] = [];
  const context = pluginContext({ folder, addSecret: (secret) => secrets.push(secret) });
  const provisioner = createKubernetesProvisioner({ kubeconfig: 'config', ...section }, context);
  const stop = new AbortController();
  const observe = () => provisioner.observe({ machines: [], fresh: false, signal: stop.signal });
  const units = async () => (await (await observe()).read('web')).nodes[0]?.units?.map(({ id }) => id);
  return { provisioner, secrets, stop, observe, units };
}

const twoPages =
  (second: (response: ServerResponse) => object): typeof answer =>
  (url, response) => {
    if (!url.pathname.endsWith('pods')) return undefined;
    return url.searchParams.get('continue') === 'next'
      ? second(response)
      : { items: [pod()], metadata: { continue: 'next' } };
  };

test('every page is read, and the token is a secret', async () => {
  answer = twoPages(() => ({ items: [pod({}, { name: 'q' })] }));
  const { units, secrets } = connect();
  expect([await units(), secrets]).toEqual([['ns/p', 'ns/q'], ['the-token']]);
});

test('a page that fails, or that is no list, fails the whole reading', async () => {
  answer = twoPages((response) => ((response.statusCode = 410), { message: 'too old' }));
  await expect(connect().units()).rejects.toThrow('the Kubernetes API says: too old');
  answer = twoPages(() => ({}));
  await expect(connect().units()).rejects.toThrow('is no list');
});

test.each([
  [403, true],
  [500, false],
])('a reading goes on without what only makes placement more exact, at status %i: %s', async (status, goesOn) => {
  answer = ({ pathname }, response) => {
    if (pathname.endsWith('pods')) return { items: [pod()] };
    if (/(namespaces|daemonsets|claims|storageclasses|csinodes)$/.test(pathname)) response.statusCode = status;
  };
  const units = await connect()
    .units()
    .catch(() => undefined);
  expect(units).toEqual(goesOn ? ['ns/p'] : undefined);
});

test('a watch whose history has expired starts again from a list', async () => {
  let pods = [pod()];
  let watch: ServerResponse | undefined;
  answer = (url, response) => {
    const ofPods = url.pathname.endsWith('pods');
    if (!url.searchParams.has('watch')) return ofPods ? { items: pods } : undefined;
    response.flushHeaders();
    if (ofPods) watch = response;
  };
  const { provisioner, stop, observe, units } = connect();
  provisioner.watch?.(() => {}, stop.signal);
  const first = await eventually('a watch', () => watch);
  pods = [pod({}, { name: 'q' })];
  first.write(`${JSON.stringify({ type: 'ERROR', object: { code: 410 } })}\n`);

  await eventually('another watch', async () => watch !== first && (await observe()).lagMs !== undefined);
  expect(await units()).toEqual(['ns/q']);
  stop.abort();
});

test('a wrong context or a broken kubeconfig is named, and the file is not quoted', async () => {
  await expect(connect({ context: 'prd' }).observe()).rejects.toThrow(
    /context prd; set context to one of its own: prod$/,
  );
  write('broken', 'users:\n  token: the-token\n bad: [');
  await expect(connect({ kubeconfig: 'broken' }).observe()).rejects.toThrow(
    /^(?!.*the-token).*broken: line 3, column \d+: /,
  );
});

test('the kubeconfig setting comes first, then the service account, then KUBECONFIG', () => {
  const KUBECONFIG = `${join(folder, 'absent')}:${write('other', '')}`;
  const access = (section: Record<string, unknown>, env = {}) =>
    readConfig(section, pluginContext({ folder, env: { KUBECONFIG, ...env } })).access;
  const inPod = { KUBERNETES_SERVICE_HOST: 'api' };
  expect(access({ kubeconfig: 'config' }, inPod)).toEqual({ files: [join(folder, 'config')] });
  expect(access({}, inPod)).toEqual({ host: 'api', port: '443' });
  expect(access({})).toEqual({ files: [join(folder, 'other')] });
});

test.each([
  [{}, 'poolscale.yaml: section.test.kubeconfig is missing; set it'],
  [{ kubeconfig: 'absent' }, '(ENOENT); check the path'],
  [{ kubeConfig: 'config' }, 'did you mean "kubeconfig"'],
  [{ poolLabel: 'my pool' }, 'poolLabel must be a label key'],
])('the section %j is refused', (section, message) => {
  expect(() => readConfig(section, pluginContext({ folder }))).toThrow(message);
});

test('the guide from Cluster Autoscaler has a valid section', () => {
  const { type, ...section } = parse(codeBlock('start/from-cluster-autoscaler.md', '1. Write the config and the rules'))
    .provisioners.k8s;
  const { poolLabel } = readConfig(section, pluginContext({ env: { KUBERNETES_SERVICE_HOST: 'api' } }));
  expect([type, poolLabel]).toEqual(['kubernetes', 'hcloud/node-group']);
});

async function measured(status: number, body: object, isServed = true) {
  answer = ({ pathname }, response) => {
    const isList = pathname === '/apis/metrics.k8s.io/v1beta1/pods';
    response.statusCode = isList ? status : isServed && pathname === '/apis/metrics.k8s.io/v1beta1' ? 200 : 404;
    return isList ? body : {};
  };
  const { provisioner, stop } = connect();
  const nodes = [
    { id: 'a', state: 'ready' as const, units: ['new', 'old', 'zero'].map((id) => ({ id: `shop/${id}` })) },
  ];
  return provisioner.measure!({ nodes, machines: [], signal: stop.signal });
}

test("a pod's use is the sum of its containers', unless it is stale or all zero", async () => {
  const metrics = (name: string, ageMs: number, ...usages: object[]) => ({
    metadata: { namespace: 'shop', name },
    timestamp: new Date(Date.now() - ageMs),
    containers: usages.map((usage) => ({ usage })),
  });
  const busy = { cpu: '250000000n', memory: '1024Ki' };
  const items = [
    metrics('new', 30_000, busy, { cpu: '500m', memory: '1Mi' }),
    metrics('old', 600_000, busy),
    metrics('zero', 0, { cpu: '0', memory: '0' }),
    metrics('unasked', 0, busy),
  ];
  expect(await measured(200, { items })).toEqual({
    used: new Map([['shop/new', { cpu: 0.75, memory: 2 ** 21 }]]),
    problems: [],
  });
});

test.each<[number, boolean, RegExp?]>([
  [404, false],
  [403, false],
  [403, true, /rbac\.yaml/],
  [503, true, /metrics-server/],
])(
  'status %i for the metrics, where their API is served (%s), has the problem %s',
  async (status, isServed, problem) => {
    const problems = problem ? [expect.stringMatching(problem)] : [];
    expect(await measured(status, { message: 'no' }, isServed)).toEqual({ used: new Map(), problems });
  },
);
