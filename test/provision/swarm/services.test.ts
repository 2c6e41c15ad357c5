import { expect, onTestFinished, test } from 'vitest';
import { createSwarmProvisioner } from '../../../src/provision/swarm/index.js';
import { serve } from '../../support/http.js';
import { pluginContext } from '../../support/plugin.js';
import { actionContext } from '../contract.js';
import { node, service, state, task, view, waiting } from './builders.js';

const { signal } = new AbortController();
const inPool = (pool: string) => ({ Placement: { Constraints: [`node.labels.pool==${pool}`] } });

test('one more replica needs just what a waiting task does', async () => {
  const spec = {
    Resources: { Reservations: { MemoryBytes: 1e9 } },
    Placement: { ...inPool('web').Placement, MaxReplicas: 2 },
  };
  const shop = service('shop', spec, { EndpointSpec: { Ports: [{ PublishMode: 'host', PublishedPort: 80 }] } });
  const seen = view(state([node('a')], [shop], [waiting(shop)]));
  const needs = { ...(await seen.read('web')).pending[0], id: undefined, name: undefined, waitsBecause: undefined };
  expect(needs).toMatchObject({ app: 'shop', memory: 1e9, claims: { 'port:80/tcp': 1, 'replicas:shop': 2 } });
  expect(await seen.services!('web')).toEqual([{ name: 'shop', replicas: 1, version: '1', unit: needs }]);
});

test("a pool has every service but another pool's, and tells those with no count", async () => {
  const modes = [{ Global: {} }, { ReplicatedJob: {} }, { GlobalJob: {} }].map((Mode, i) =>
    service(`m${i}`, {}, { Mode }),
  );
  const services = await view(state([node('a')], [service('free'), service('ci', inPool('ci')), ...modes])).services!(
    'web',
  );
  expect(services.map(({ name, global = false }) => `${name} ${global}`)).toEqual([
    'free false',
    'm0 true',
    'm1 true',
    'm2 true',
  ]);
});

test.each([
  ['updating', true],
  ['paused', true],
  ['rollback_started', true],
  ['rollback_paused', true],
  ['completed', false],
  ['rollback_completed', false],
])('an update that is %s holds the count: %s', async (State, holds) => {
  const [found] = await view(state([node('a')], [{ ...service('shop'), UpdateStatus: { State } }])).services!('web');
  expect(found?.held !== undefined).toBe(holds);
});

/** A manager with one worker, which has one task. */
async function against(section = {}) {
  const shop = service('shop');
  const replies: Record<string, unknown> = {
    '/info': { Swarm: { NodeID: 'manager' } },
    '/nodes': [node('a', {}, { Status: { State: 'ready', Addr: '127.0.0.1' } })],
    '/tasks': [task(shop, 'a')],
    '/services': [shop],
    '/services/shop': shop,
  };
  const { url, requests } = await serve(({ url }) =>
    url.pathname in replies ? { body: replies[url.pathname] } : { status: 404, body: { message: 'not found' } },
  );
  const provisioner = createSwarmProvisioner(
    { address: url.replace('http', 'tcp'), insecure: true, ...section },
    pluginContext(),
  );
  onTestFinished(() => provisioner.close?.());
  const { nodes } = await (await provisioner.observe({ machines: [], fresh: true, signal })).read('web');
  return { provisioner, requests, measure: () => provisioner.measure!({ nodes, machines: [], signal }) };
}

test('services are listed after tasks, so that no count is older than the units', async () => {
  expect((await against()).requests.at(-1)?.url.pathname).toBe('/services');
});

test('no count is sent once the event is lost, and a service that has gone is no error', async () => {
  const { provisioner, requests } = await against();
  const scale = (name: string, action = actionContext()) =>
    provisioner.scale!({ pool: 'web', service: { name, replicas: 1, version: '1' }, replicas: 2 }, action);
  await expect(scale('shop', { ...actionContext(), fence: () => Promise.reject(new Error('lost')) })).rejects.toThrow(
    'lost',
  );
  expect(requests.filter(({ method }) => method !== 'GET')).toEqual([]);
  expect([await scale('other'), await scale('shop')]).toEqual([false, false]);
});

test('a worker that poolscale did not rent is dialled where the swarm has it, and a failure has the fix', async () => {
  const worker = await serve(() => ({ status: 403, body: { message: 'no entry' } }));
  const { measure } = await against({ workers: { insecure: true, port: new URL(worker.url).port } });
  expect((await measure()).problems).toEqual([
    expect.stringMatching(/^The use on a is unknown: .*no entry; .*workers/),
  ]);
  expect(worker.requests.map(({ url }) => url.pathname)).toEqual(['/_ping', `/containers/${'c'.repeat(64)}/stats`]);
});
