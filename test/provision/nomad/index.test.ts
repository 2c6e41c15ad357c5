import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { createNomadProvisioner } from '../../../src/provision/nomad/index.js';
import type { Provisioner } from '../../../src/provision/provisioner.js';
import { systemClock } from '../../../src/util/clock.js';
import { pluginContext } from '../../support/plugin.js';
import { actionContext } from '../contract.js';
import { allocation, closedBy, CORDONED, DRAINED, job, node, OPENED } from './builders.js';

// What real agents can't be made to do: replies that are cut, misshapen or one item a page.

const shop = job('shop', { Count: 5 });
const summarised = (of: typeof shop, Queued: number) => ({ ...of, JobSummary: { Summary: { app: { Queued } } } });
const blocked = { Namespace: 'default', JobID: 'shop', Status: 'blocked' };
const INDEX = { 'x-nomad-index': '7' };

let contents: Record<string, unknown>;
let faults: Record<string, [status: number, body: string, headers?: Record<string, string>] | 'hang'>;
let requests: string[];
let alwaysPages: boolean;
let provisioner: Provisioner;
let address: string;

const server = createServer((request, response) => {
  const url = new URL(request.url ?? '', address);
  const path = url.pathname.replace('/v1/', '');
  requests.push(path);
  const [fault, found] = [faults[path], contents[path]];
  if (fault === 'hang') return;
  if (fault) return void response.writeHead(fault[0], fault[2] ?? INDEX).end(fault[1]);
  if (found === undefined) return void response.writeHead(404).end('node not found');
  const isPaged = alwaysPages || url.searchParams.has('per_page');
  if (!Array.isArray(found) || !isPaged) return void response.writeHead(200, INDEX).end(JSON.stringify(found));
  const at = Number(url.searchParams.get('next_token'));
  const next = at + 1 < found.length && { 'x-nomad-nexttoken': String(at + 1) };
  response.writeHead(200, { ...INDEX, ...next }).end(JSON.stringify(found.slice(at, at + 1)));
});

const { signal } = new AbortController();
const read = async (by = provisioner) => (await by.observe({ machines: [], fresh: true, signal })).read('web');

beforeEach(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  let now = 0;
  const clock = { now: () => now, sleep: (ms: number) => systemClock.sleep(0).then(() => void (now += 30 * ms)) };
  provisioner = createNomadProvisioner({ address }, pluginContext({ clock }));
  [faults, requests, alwaysPages] = [{}, [], false];
  contents = {
    nodes: [node('a'), node('b')],
    'node/a': node('a'),
    'node/b': node('b'),
    allocations: [allocation(shop, 'a'), allocation(shop, 'b'), allocation(shop, 'b')],
    jobs: [summarised(shop, 2)],
    'job/shop': shop,
    evaluations: [blocked],
    'node/pools': [{ Name: 'web' }],
    namespaces: [{ Name: 'default' }],
    'status/peers': [],
    'agent/members': { Members: [] },
  };
});

afterEach(async () => {
  await provisioner.close?.();
  server.closeAllConnections();
  await once(server.close(), 'close');
});

test('every page is read, and a node or a job is fetched again only once it has changed', async () => {
  alwaysPages = true;
  const { nodes, pending } = await read();
  expect([nodes.map(({ units }) => units?.length), pending.length]).toEqual([[1, 2], 2]);

  requests = [];
  contents.nodes = [node('a'), node('b', { ModifyIndex: 2 })];
  await read();
  expect(requests.filter((path) => /^(node|job)\/(?!pools)/.test(path))).toEqual(['node/b']);
});

test.each([
  ['that has not been evaluated', []],
  ['that is over its quota', [{ ...blocked, QuotaLimitReached: 'team' }]],
])('work %s is not pending', async (_, evaluations) => {
  contents.evaluations = evaluations;
  expect((await read()).pending).toEqual([]);
});

test('an allocation is judged by the job that it runs, even one that was purged and run again', async () => {
  const earlier = job(
    'shop',
    { Volumes: { v: { Type: 'host', Source: 'pg' } } },
    { CreateIndex: 2, JobModifyIndex: 2 },
  );
  contents.allocations = [allocation(earlier, 'a', { ID: 'old', CreateIndex: 3 })];
  contents['allocation/old'] = { Job: earlier };
  expect((await read()).nodes[0]?.units).toMatchObject([{ localData: true }]);
});

test.each<[string, (typeof faults)[string], RegExp]>([
  ['allocations', [200, 'null'], /wrong at its top/],
  ['allocations', [200, '[{"ID":"x"}]'], /wrong at 0\.Name/],
  ['allocations', [200, '<html>'], /is not JSON/],
  ['allocations', [200, '[]', {}], /has no X-Nomad-Index/],
  ['allocations', [200, '[]', { ...INDEX, 'x-nomad-nexttoken': 'x' }], /the same page twice/],
  ['jobs', [500, 'No cluster leader'], /bring more than half of the servers back/],
  ['job/shop', [404, 'no route'], /404 no route/],
  ['node/b', [307, '', { location: '/v1/node/a' }], /gave 307/],
])('%s answered with %j is an error, never an idle cluster', async (path, fault, message) => {
  faults[path] = fault;
  await expect(read()).rejects.toThrow(message);
});

test('a request that hangs is given up', async () => {
  faults.nodes = 'hang';
  const hasty = createNomadProvisioner({ address, timeout: '50ms' }, pluginContext());
  await expect(read(hasty)).rejects.toThrow(/took over .*check that the agent runs/);
});

test('a node that stays ready and at work is not purged, and one that is down is', async () => {
  const forget = () => provisioner.forget({ id: 'a', pool: 'web' }, actionContext());
  contents['node/a/purge'] = {};
  await expect(forget()).rejects.toThrow(/still reports node a ready/);
  expect(requests).not.toContain('node/a/purge');

  contents['node/a'] = node('a', { Status: 'down', ModifyIndex: 2 });
  contents.nodes = [contents['node/a']];
  await forget();
  expect(requests).toContain('node/a/purge');
});

test('a holder that has lost its event changes no node', async () => {
  const action = { ...actionContext(), fence: () => Promise.reject(new Error('lease lost')) };
  const target = { id: 'a', pool: 'web' };
  await expect(provisioner.cordon?.(target, action)).rejects.toThrow('lease lost');
  await expect(provisioner.drain(target, [], action)).rejects.toThrow('lease lost');
  expect(requests.filter((path) => path.startsWith('node/a/'))).toEqual([]);
});

test("a list is asked for whole, since Nomad's pages can repeat and hide items", async () => {
  expect((await read()).nodes).toHaveLength(2);
  expect(requests.filter((path) => path === 'nodes')).toHaveLength(1);
});

test.each([
  ['down', [{ Addr: '192.0.2.1' }], 'is a Nomad server'],
  ['down', [{ Addr: '192.0.2.9', Tags: { rpc_addr: '192.0.2.1' } }], 'is a Nomad server'],
  ['down', [{ Addr: '192.0.2.9' }], undefined],
  ['ready', [{ Addr: '192.0.2.1' }], undefined],
  ['disconnected', [], 'is disconnected, and its jobs allow it time to return'],
])('a node that is %s and no Raft peer, where gossip has %j, is kept as: %s', async (Status, Members, keep) => {
  Object.assign(contents, { 'node/a': node('a', { Status }), 'agent/members': { Members } });
  expect((await read()).nodes[0]?.keep).toBe(keep);
});

const OWN = 'removal by poolscale';

test.each([
  ["an operator's cordon", closedBy([DRAINED, OPENED, CORDONED], OWN), []],
  ['its own drain', { ...closedBy([OPENED, DRAINED], OWN), DrainStrategy: {} }, ['drain', 'eligibility']],
  ['its own drain, half undone', closedBy([DRAINED, 'Node drain disabled'], OWN), ['eligibility']],
  ["its own drain after an operator's cordon", { ...closedBy([CORDONED, DRAINED], OWN), DrainStrategy: {} }, ['drain']],
])('told to keep the cordon, a restore of a node closed by %s undoes only its own', async (_, changes, verbs) => {
  Object.assign(contents, { 'node/a': node('a', changes), 'node/a/drain': {}, 'node/a/eligibility': {} });
  await provisioner.restore({ id: 'a', pool: 'web', keepCordon: true }, actionContext());
  expect(requests).toEqual(['node/a', ...verbs.map((verb) => `node/a/${verb}`)]);
});
