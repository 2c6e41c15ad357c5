import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import type { CoreV1Event, V1Node, V1Pod } from '@kubernetes/client-node';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { createKubernetesProvisioner } from '../../../src/provision/kubernetes/index.js';
import type { Bulletin } from '../../../src/provision/provisioner.js';
import { systemClock } from '../../../src/util/clock.js';
import { scratchFolder } from '../../support/exec.js';
import { pluginContext } from '../../support/plugin.js';
import { eventually } from '../../support/wait.js';
import { node, observe, pod } from './support.js';

// What a real API server can't be made to do at will: hold a crowd, refuse, or lose a race.

const SURPLUS = { key: 'poolscale.surplus', effect: 'PreferNoSchedule' };

function replicas(app: string, count: number, namespace = 'ns'): V1Pod[] {
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ReplicaSet', name: app, uid: app, controller: true }];
  return Array.from({ length: count }, (_, i) =>
    pod({ nodeName: undefined }, { name: `${app}-${i}`, uid: `${app}-${i}`, namespace, ownerReferences }),
  );
}

function denial(pods: V1Pod[], code = 'max-nodes', message = 'It is full.'): Partial<Bulletin> {
  return { denied: [{ code, message, units: pods.map(({ metadata }) => `${metadata?.namespace}/${metadata?.name}`) }] };
}

async function startApi(pods: V1Pod[] = []) {
  const api = {
    node: node({ metadata: { resourceVersion: '1' }, spec: { taints: [] } }),
    events: new Map<string, CoreV1Event>(),
    writes: 0,
    logs: [] as string[],
    skippedMs: 0,
    /** Runs before a write, and may give a status to refuse it with. */
    refuse: (() => undefined) as (path: string) => number | undefined,
    changeTaints(taints: NonNullable<V1Node['spec']>['taints']) {
      const resourceVersion = `${api.node.metadata?.resourceVersion}+`;
      api.node = node({ metadata: { resourceVersion }, spec: { taints } });
    },
  };
  function write(path: string, body: CoreV1Event & V1Node) {
    const { name = '', resourceVersion } = body.metadata;
    if (path.endsWith('/events')) return api.events.has(name) ? 409 : (api.events.set(name, body), 201);
    if (resourceVersion && resourceVersion !== api.node.metadata?.resourceVersion) return 409;
    return (api.changeTaints(body.spec?.taints), 200);
  }
  const server = createServer(async (request, response) => {
    const path = request.url?.split('?')[0] ?? '';
    const lists: Record<string, unknown[]> = { '/api/v1/nodes': [api.node], '/api/v1/pods': pods };
    if (request.method === 'GET')
      return response.end(JSON.stringify(path.endsWith('/n1') ? api.node : { items: lists[path] ?? [] }));
    const body = (await json(request)) as CoreV1Event;
    api.writes++;
    response.writeHead(api.refuse(path) ?? write(path, body)).end('{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const kubeconfig = join(scratchFolder(), 'kubeconfig');
  const cluster = {
    server: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    'insecure-skip-tls-verify': true,
  };
  const contexts = [{ name: 'c', context: { cluster: 'c', user: 'u' } }];
  const users = [{ name: 'u', user: { token: 'the-token' } }];
  writeFileSync(
    kubeconfig,
    JSON.stringify({ 'current-context': 'c', contexts, clusters: [{ name: 'c', cluster }], users }),
  );

  /** One process, which reads the cluster once. It ends when its writes have. */
  async function run(work: (announce: (bulletin: Partial<Bulletin>) => void) => unknown) {
    const clock = { sleep: systemClock.sleep, now: () => 1e12 + api.skippedMs };
    const log = pino({}, { write: (line) => api.logs.push(line) });
    const provisioner = createKubernetesProvisioner({ kubeconfig }, pluginContext({ clock, log }));
    await provisioner.observe({ machines: [], fresh: true, signal: new AbortController().signal });
    await work((part) => provisioner.announce?.({ pool: 'web', rented: [], denied: [], surplus: new Map(), ...part }));
    await provisioner.close?.();
  }
  return Object.assign(api, { run });
}

test('a cause is told to a pod once, whatever its figures and however many processes there are', async () => {
  const pods = replicas('shop', 2);
  const api = await startApi(pods);
  await api.run((announce) => ['3 of 3', '4 of 4'].forEach((figures) => announce(denial(pods, 'max-nodes', figures))));
  expect([api.writes, api.events.size]).toEqual([2, 2]);
  await api.run((announce) => announce(denial(pods, 'max-nodes', '5 of 5')));
  expect(api.events.size).toBe(2);
  await api.run((announce) => announce(denial(pods, 'paused')));
  expect(api.events.size).toBe(4);
});

test('an Event that the cluster has dropped is written again while it holds', async () => {
  const pods = replicas('shop', 1);
  const api = await startApi(pods);
  await api.run(async (announce) => {
    announce(denial(pods));
    await eventually('the Event', () => api.events.size);
    api.events.clear();
    api.skippedMs += 3600_000;
    announce(denial(pods));
  });
  expect(api.events.size).toBe(1);
});

test('of 30,000 waiting pods 500 are told, some of every workload, and later passes add none', async () => {
  const pods = [...replicas('huge', 29_000), ...Array.from({ length: 100 }, (_, i) => replicas(`app${i}`, 10)).flat()];
  const api = await startApi(pods);
  await api.run(async (announce) => {
    for (let pass = 0; pass < 3; pass++, api.skippedMs += 60_000) announce(denial(pods));
    await eventually('the Events', () => api.events.size >= 500);
  });
  const apps = new Set([...api.events.values()].map(({ involvedObject }) => involvedObject.name?.split('-')[0]));
  expect([api.writes, apps.size]).toEqual([500, 101]);
});

test('after a burst, new pods are told at five a second', async () => {
  const pods = replicas('shop', 1000);
  const api = await startApi(pods);
  await api.run(async (announce) => {
    announce(denial(pods.slice(0, 500)));
    api.skippedMs += 10_000;
    announce(denial(pods.slice(500)));
    await eventually('the Events', () => api.events.size >= 550);
  });
  expect(api.writes).toBe(550);
});

test('a namespace that forbids Events is left alone without a word, and silences no other', async () => {
  const pods = [...replicas('shop', 100, 'closed'), ...replicas('blog', 3)];
  const api = await startApi(pods);
  api.refuse = (path) => (path.includes('/closed/') ? 403 : undefined);
  await api.run((announce) => announce(denial(pods)));
  expect([api.events.size, api.logs]).toEqual([3, []]);
  expect(api.writes).toBeLessThan(12);
});

test('an Event that the server failed to take is sent again at a later pass', async () => {
  const pods = replicas('shop', 1);
  const api = await startApi(pods);
  api.refuse = () => (api.writes === 1 ? 500 : undefined);
  await api.run((announce) => eventually('the Event', () => (announce(denial(pods)), api.events.size)));
  expect(api.writes).toBe(2);
});

const surplus = (isSurplus: boolean) => ({ surplus: new Map([['n1', isSurplus]]) });

test('a taint that lands between the read and the write is kept, as the soft one goes on and as it comes off', async () => {
  const api = await startApi();
  const [first, second] = ['first', 'second'].map((key) => ({ key, effect: 'NoSchedule' }));
  const landOnce = (taint: typeof first) => () => {
    api.refuse = () => undefined;
    return void api.changeTaints([...(api.node.spec?.taints ?? []), taint!]);
  };
  api.refuse = landOnce(first);
  await api.run((announce) => announce(surplus(true)));
  expect(api.node.spec?.taints).toEqual([first, SURPLUS]);
  api.refuse = landOnce(second);
  await api.run((announce) => announce(surplus(false)));
  expect(api.node.spec?.taints).toEqual([first, second]);
});

test('a taint is written once though the reading lags, and the last wish wins', async () => {
  const api = await startApi();
  await api.run((announce) => announce(surplus(false)));
  await api.run(async (announce) => {
    announce(surplus(true));
    await eventually('the taint', () => api.node.spec?.taints?.length);
    announce(surplus(true));
  });
  await api.run((announce) => announce(surplus(true)));
  expect(api.writes).toBe(1);

  await api.run((announce) => {
    api.refuse = () => ((api.refuse = () => undefined), void announce(surplus(true)));
    announce(surplus(false));
    return eventually('both writes', () => api.writes === 3);
  });
  expect(api.node.spec?.taints).toEqual([SURPLUS]);
});

test('the soft taint is in no reading, so nothing is planned by it or learnt of it', async () => {
  const [plain, tainted] = [node(), node({ spec: { taints: [SURPLUS] } })];
  expect(await observe({ nodes: [tainted] })).toEqual(await observe({ nodes: [plain] }));
});
