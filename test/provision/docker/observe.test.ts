import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { hostname } from 'node:os';
import { afterEach, expect, test } from 'vitest';
import type { KnownMachine } from '../../../src/model/observation.js';
import { createDockerProvisioner } from '../../../src/provision/docker/index.js';
import type { ObserveRequest } from '../../../src/provision/provisioner.js';
import { systemClock } from '../../../src/util/clock.js';
import { pluginContext } from '../../support/plugin.js';
import { container, NOW } from './support.js';

const INFO = { ID: 'E1', Name: 'web-1', MemTotal: 1e9, NCPU: 2, SystemTime: new Date(NOW), ServerVersion: '28.0.0' };
const LOCKED_OUT = { keep: expect.stringContaining('may be healthy') };
const cleanups: (() => unknown)[] = [];
afterEach(() => Promise.all(cleanups.splice(0).map((cleanup) => cleanup())));

function machine(name: string, fields: Partial<KnownMachine> = {}): KnownMachine {
  return { key: name, name, pool: 'web', addresses: { public: '127.0.0.1' }, labels: {}, identities: [], ...fields };
}

/** A stand-in for the faults that a real engine won't show on demand. `faults` answer a path once each. */
async function startEngine() {
  const engine = {
    containers: [container()],
    paths: [] as string[],
    faults: new Map<string, (response: ServerResponse) => unknown>(),
  };
  const server = createServer(({ url = '' }, response) => {
    const path = url.split('?')[0]!;
    engine.paths.push(path);
    const fault = engine.faults.get(path);
    if (engine.faults.delete(path)) return fault?.(response);
    const listing = engine.containers.map(({ Id, Name, State }) => ({ Id, Names: [Name], State: State.Status }));
    const answers = { '/info': INFO, '/containers/json': listing } as Record<string, unknown>;
    response.end(JSON.stringify(answers[path] ?? engine.containers.find(({ Id }) => path.includes(Id))));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanups.push(() => server.close().closeAllConnections());
  return Object.assign(engine, { port: (server.address() as AddressInfo).port });
}

async function setUp(section = {}) {
  const engine = await startEngine();
  const time = { now: NOW };
  const context = pluginContext({ clock: { ...systemClock, now: () => time.now } });
  const provisioner = createDockerProvisioner({ insecure: true, port: engine.port, ...section }, context);
  const observe = (request: Partial<ObserveRequest> = {}) =>
    provisioner.observe({
      machines: [machine('web-1')],
      fresh: false,
      signal: new AbortController().signal,
      ...request,
    });
  const read = async (request?: Partial<ObserveRequest>) => (await (await observe(request)).read('web')).nodes;
  return { engine, time, observe, read };
}

const inspection = `/containers/${container().Id}/json`;

test('observe dials nothing, and a read only the machines that it is asked about and that have an address', async () => {
  const { engine, observe, read } = await setUp();
  const machines = [machine('web-1'), machine('web-2', { addresses: {} }), machine('ci-1', { pool: 'ci' })];
  expect((await observe({ machines })).pools).toEqual(['web', 'ci']);
  expect(await read({ machines, only: ['web-2', 'ci-1'] })).toEqual([]);
  expect(engine.paths).toEqual([]);
  expect(await read({ machines })).toMatchObject([{ id: 'web-1', state: 'ready' }]);
});

test('connectBy chooses the address, and never falls back to the other', async () => {
  const { read } = await setUp({ connectBy: 'private' });
  expect(await read()).toMatchObject([
    { state: 'unready', problem: expect.stringContaining('connectBy'), ...LOCKED_OUT },
  ]);
  expect(await read({ machines: [machine('web-1', { addresses: { private: '127.0.0.1' } })] })).toMatchObject([
    { state: 'ready' },
  ]);
});

test('a container is inspected again only when it changes, after a minute, or for a fresh read', async () => {
  const { engine, time, read } = await setUp();
  const inspectionsAfter = (request?: Partial<ObserveRequest>) =>
    read(request).then(() => engine.paths.filter((path) => path === inspection).length);
  expect([await inspectionsAfter(), await inspectionsAfter(), await inspectionsAfter({ fresh: true })]).toEqual([
    1, 1, 2,
  ]);
  time.now += 61_000;
  expect(await inspectionsAfter()).toBe(3);
  engine.containers = [container({ status: 'paused' })];
  expect(await inspectionsAfter()).toBe(4);
});

test.each(['/containers/json', inspection])('a failure of %s leaves the units unknown, not empty', async (path) => {
  const { engine, read } = await setUp();
  engine.faults.set(path, (response) => response.writeHead(500).end('{"message":"disk error"}'));
  expect(await read()).toMatchObject([{ state: 'ready', units: null, problem: expect.stringMatching(/disk error$/) }]);
});

test('a container that is replaced during a read does not make its node look empty', async () => {
  const { engine, read } = await setUp();
  engine.faults.set(inspection, (response) => {
    engine.containers = [container({ name: 'next' })];
    response.writeHead(404).end('{}');
  });
  expect(await read()).toMatchObject([{ units: [{ name: 'next' }] }]);
});

test.each<[string, (response: ServerResponse) => unknown, RegExp]>([
  ['never answers', () => {}, /took over 1s/],
  ['stops in mid-answer', (response) => response.write('{'), /took over 1s/],
  ['is a web server', (response) => response.end('<html>'), /no Docker engine/],
])('a host that %s is unready', async (_, fault, problem) => {
  const { engine, read } = await setUp({ timeout: 1 });
  engine.faults.set('/info', fault);
  expect(await read()).toMatchObject([{ state: 'unready', units: null, problem: expect.stringMatching(problem) }]);
});

test.each<[string, boolean, (response: ServerResponse) => unknown]>([
  ['never answers', false, () => {}],
  ['has a broken engine', false, (response) => response.writeHead(500).end('{}')],
  ['forbids the call', true, (response) => response.writeHead(403).end('{}')],
  ['is no engine', true, (response) => response.end('<html>')],
])('a host that %s is kept from repair: %s', async (_, kept, fault) => {
  const { engine, read } = await setUp(kept ? {} : { timeout: 1 });
  engine.faults.set('/info', fault);
  expect((await read()).map(({ state, keep }) => [state, keep !== undefined])).toEqual([['unready', kept]]);
});

test('a host that the config gives no way into is kept from repair', async () => {
  const { read } = await setUp({ insecure: false });
  expect(await read()).toMatchObject([{ state: 'unready', ...LOCKED_OUT }]);
});

test('a connection that has died is replaced', async () => {
  const { engine, read } = await setUp();
  engine.faults.set('/info', (response) => response.destroy());
  expect(await read()).toMatchObject([{ state: 'ready' }]);
});

test('an aborted read rejects, rather than calling its hosts unready', async () => {
  const { engine, read } = await setUp();
  const stop = new AbortController();
  engine.faults.set('/info', () => stop.abort(new Error('shutting down')));
  await expect(read({ signal: stop.signal })).rejects.toThrow('shutting down');
});

test('neither DOCKER_HOST nor a redirect leads to another engine', async () => {
  const [{ engine, read }, other] = await Promise.all([setUp(), startEngine()]);
  const { env } = process;
  cleanups.push(() => (process.env = env));
  process.env = { ...env, DOCKER_HOST: `tcp://127.0.0.1:${other.port}`, DOCKER_CERT_PATH: 'absent' };
  expect(await read()).toMatchObject([{ state: 'ready' }]);

  const location = `http://127.0.0.1:${other.port}/info`;
  engine.faults.set('/info', (response) => response.writeHead(302, { location }).end());
  expect(await read()).toMatchObject([{ state: 'unready', problem: expect.stringContaining('302') }]);
  expect(other.paths).toEqual([]);
});

test('the machine that poolscale runs on is kept, and a loopback address does not make it that one', async () => {
  const { read } = await setUp();
  expect((await read({ machines: [machine(hostname())] }))[0]?.keep).toBe('runs poolscale itself');
  expect((await read())[0]?.keep).toBeUndefined();
});

test.each<[string, (response: ServerResponse) => unknown]>([
  ['never answers', () => {}],
  ['has a broken engine', (response) => response.writeHead(500).end('{}')],
  ['forbids the call', (response) => response.writeHead(403).end('{}')],
])('a host that %s is unseen, since its containers may live on', async (_, fault) => {
  const { engine, read } = await setUp({ timeout: 1 });
  engine.faults.set('/info', fault);
  expect(await read()).toMatchObject([{ state: 'unready', unseen: true }]);
});

test('a host is unseen once its port is closed, and not while it answers', async () => {
  const { read } = await setUp();
  expect((await read())[0]).not.toHaveProperty('unseen');
  for (const stopEngine of cleanups.splice(0)) stopEngine();
  expect(await read()).toMatchObject([{ state: 'unready', unseen: true }]);
});
