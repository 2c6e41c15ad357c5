import type { ServerResponse } from 'node:http';
import { afterEach, expect, test } from 'vitest';
import { createSwarmProvisioner } from '../../../src/provision/swarm/index.js';
import { send, serve, type Reply } from '../../support/faults.js';
import { pluginContext } from '../../support/plugin.js';
import { eventually } from '../../support/wait.js';
import { actionContext } from '../contract.js';
import { node, service, waiting } from './builders.js';

const A = { id: 'a', pool: 'web' };
const ok = (body: unknown) => ({ status: 200, body });
let stop = async () => {};
afterEach(() => stop());

/** A provisioner whose manager gives these replies, by request line, in turn. The last one is repeated. */
async function against(replies: Record<string, Reply[]>) {
  const all: typeof replies = {
    'GET /nodes': [ok([node('a')])],
    'GET /services': [ok([])],
    'GET /tasks': [ok([])],
    ...replies,
  };
  const lines: string[] = [];
  const answer = async (line: string, response: ServerResponse) => {
    if (line === 'GET /_ping') return send(response, ok('OK'));
    lines.push(line);
    if (line === 'GET /events') return response.flushHeaders();
    const queue = all[line] ?? [{ status: 404, body: { message: 'not found' } }];
    send(response, queue.length > 1 ? queue.shift()! : queue[0]!);
  };
  const server = await serve(
    ({ method, url }, response) => answer(`${method} ${url?.split('?')[0]}`, response),
    (error) => ({ status: 500, body: String(error) }),
  );
  const provisioner = createSwarmProvisioner(
    { address: server.url.replace('http', 'tcp'), insecure: true },
    pluginContext(),
  );
  const ended = new AbortController();
  stop = async () => {
    ended.abort();
    await provisioner.close?.();
    await server.close();
  };
  const { signal } = ended;
  return { provisioner, lines, signal, observe: () => provisioner.observe({ machines: [], fresh: true, signal }) };
}

test.each<[string, Record<string, Reply[]>, RegExp]>([
  ['no nodes', { 'GET /nodes': [ok([])] }, /listing nodes .* wrong/],
  ['a page of HTML', { 'GET /tasks': [ok('<html>')] }, /listing tasks .* wrong/],
  ['a task with no status', { 'GET /tasks': [ok([{ ...waiting(service('x')), Status: null }])] }, /wrong at 0\.Status/],
  ['a refusal', { 'GET /tasks': [{ status: 403, body: { message: 'Forbidden' } }] }, /Forbidden; have whatever guards/],
])('%s fails the reading and the check', async (_, replies, message) => {
  const { provisioner, observe, signal } = await against(replies);
  await expect(observe()).rejects.toThrow(message);
  expect(await provisioner.check(signal)).toMatchObject([
    { status: 'failed', message: expect.stringMatching(message) },
  ]);
});

test('the check warns of a worker in no pool and of a manager that is out of reach', async () => {
  const away = node('boss', { Role: 'manager', Labels: {} }, { ManagerStatus: { Reachability: 'unreachable' } });
  const { provisioner, signal } = await against({
    'GET /nodes': [ok([node('a'), node('stray', { Labels: {} }), away])],
  });
  expect(await provisioner.check(signal)).toMatchObject([
    { status: 'ok' },
    { status: 'warning', message: expect.stringMatching(/^boss: /) },
    { status: 'warning', message: expect.stringMatching(/^stray: /) },
  ]);
});

test('the watch wakes for a task that starts to wait with no event', async () => {
  const { provisioner, signal } = await against({ 'GET /tasks': [ok([]), ok([]), ok([waiting(service('shop'))])] });
  let wakes = 0;
  provisioner.watch?.(() => wakes++, signal);
  expect(await eventually('it wakes', () => wakes)).toBe(1);
});

test('a change of a node that loses a race is made again on a new reading', async () => {
  const lost = { status: 500, body: { message: 'rpc error: code = Unknown desc = update out of sequence' } };
  const { provisioner, lines } = await against({
    'GET /nodes/a': [ok(node('a'))],
    'POST /nodes/a/update': [lost, ok('')],
  });
  await provisioner.cordon?.(A, actionContext());
  expect(lines).toEqual(['GET /nodes/a', 'POST /nodes/a/update', 'GET /nodes/a', 'POST /nodes/a/update']);
});

test('a node is removed only once it is down', async () => {
  const down = node('a', {}, { Status: { State: 'down' } });
  const { provisioner, lines } = await against({
    'GET /nodes/a': [ok(node('a')), ok(down)],
    'DELETE /nodes/a': [ok('')],
  });
  await provisioner.forget(A, actionContext());
  expect(lines).toEqual(['GET /services', 'GET /nodes/a', 'GET /nodes/a', 'DELETE /nodes/a']);
});

test('a manager is neither closed nor removed', async () => {
  const dead = node('a', { Role: 'manager' }, { Status: { State: 'down' } });
  const { provisioner, lines } = await against({ 'GET /nodes/a': [ok(dead)] });
  await expect(provisioner.drain(A, [], actionContext())).rejects.toThrow('is a Swarm manager');
  await expect(provisioner.forget(A, actionContext())).rejects.toThrow('docker node demote a');
  expect(lines.filter((line) => !line.startsWith('GET'))).toEqual([]);
});
