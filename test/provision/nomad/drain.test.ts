import { expect, test } from 'vitest';
import { drainTracker } from '../../../src/provision/nomad/drain.js';
import { allocation, job, node, queue, state, unitOf, view } from './builders.js';

const shop = job('shop', { Count: 1 });
const old = allocation(shop, 'a');
const daemon = allocation(job('agent', {}, { Type: 'system' }), 'a');
const stopped = { ...old, DesiredStatus: 'stop', ClientStatus: 'complete' };
const progressIn = (parts: Parameters<typeof state>[0]) =>
  drainTracker('a', state({ allocations: [old, daemon] }), { now: () => 0 })(state(parts));

test('a drain is done once the old allocation has ended and its replacement runs', () => {
  const [starting, running] = [allocation(shop, 'b', { ClientStatus: 'pending' }), allocation(shop, 'b')];

  expect(progressIn({ allocations: [{ ...old, DesiredStatus: 'stop' }, running] })).toMatchObject({
    done: false,
    awaited: ['shop.app[0] to leave'],
  });
  expect(progressIn({ allocations: [stopped] })).toMatchObject({ done: false, waiting: [] });
  expect(progressIn({ allocations: [stopped, starting] })).toMatchObject({ done: false, waiting: [] });
  expect(progressIn({ allocations: [stopped, running, daemon] }).done).toBe(true);
});

test('a job that is stopped or scaled down meanwhile needs no replacement', () => {
  for (const latest of [job('shop', { Count: 0 }), job('shop', {}, { Stop: true })]) {
    expect(progressIn({ allocations: [stopped], jobs: [latest] }).done).toBe(true);
  }
});

test("only the evicted groups' queued and failed allocations are the drain's", () => {
  const queues = [{ ...queue(shop), because: 'memory exhausted' }, queue(job('other'))];
  const failed = allocation(shop, 'b', { ClientStatus: 'failed' });

  expect(progressIn({ allocations: [stopped], queues }).waiting).toMatchObject([
    { name: 'shop.app (queued 1)', because: 'memory exhausted' },
  ]);
  expect(progressIn({ allocations: [stopped, failed] }).waiting).toMatchObject([{ because: 'it failed on node b' }]);
});

test('a drain is given up before Nomad tires of a replacement and stops the last healthy copy', () => {
  const pair = job('pair', { Migrate: { MaxParallel: 1, MinHealthyTime: 10e9, HealthyDeadline: 300e9 } });
  const [first, last] = [allocation(pair, 'a'), allocation(pair, 'a')];
  const next = allocation(pair, 'b', { DeploymentStatus: null });
  let seconds = 0;
  const track = drainTracker('a', state({ allocations: [first, last] }), { now: () => seconds * 1000 });
  const waitingAt = (time: number, ...allocations: (typeof first)[]) => {
    seconds = time;
    return track(state({ allocations: [last, next, ...allocations] })).waiting;
  };

  expect(waitingAt(400, { ...first, DesiredStatus: 'stop', NextAllocation: next.ID })).toEqual([]);
  expect(waitingAt(660)).toEqual([]);
  expect(waitingAt(680)).toMatchObject([{ because: 'it has not become healthy on node b' }]);
  expect(waitingAt(680, allocation(pair, 'c'))).toEqual([]);
});

/** The nodes whose copy is kept for want of `allowDowntime`. Each has one copy, the oldest first. */
async function keptFor(
  group: object,
  copies: Record<string, { node?: object; copy?: object }>,
  rented = Object.keys(copies),
) {
  const service = job('shop', group);
  const nodes = Object.entries(copies).map(([id, changes]) => node(id, changes.node));
  const allocations = Object.entries(copies).map(([id, { copy }], index) =>
    allocation(service, id, { CreateIndex: 20 + index, ...copy }),
  );
  const machines = rented.map((name) => ({ key: name, name, pool: 'web', addresses: {}, labels: {}, identities: [] }));
  const pool = await view({ nodes, allocations }, {}, machines).read('web');
  return pool.nodes
    .filter(({ units }) => units?.some((unit) => unit.pinned && unit.unpinnedBy === 'allowDowntime'))
    .map(({ id }) => id);
}

test('one copy stays of a service that drains could take down', async () => {
  const atOnce = { Count: 2, Migrate: { MaxParallel: 2 } };
  const sick = { copy: { DeploymentStatus: { Healthy: false } } };

  expect(await keptFor({ Count: 1 }, { a: {} })).toEqual(['a']);
  expect(await keptFor({ Count: 2 }, { a: {}, b: {} })).toEqual([]);
  expect(await keptFor({ Count: 2 }, { a: sick, b: {} })).toEqual(['b']);
  expect(await keptFor({ Count: 3 }, { a: sick, b: {}, c: {} })).toEqual([]);
  expect(await keptFor(atOnce, { a: {}, b: {} })).toEqual(['a']);
  expect(await keptFor(atOnce, { a: {}, b: {} }, ['a'])).toEqual(['b']);
  expect(await keptFor(atOnce, { a: { node: { SchedulingEligibility: 'ineligible' } }, b: {} })).toEqual(['b']);
});

test('the only copy keeps no node that is down, and allowDowntime lifts no other pin', async () => {
  expect(await keptFor({ Count: 1 }, { a: { node: { Status: 'down' } } })).toEqual([]);
  const withData = job('db', { Count: 1, Volumes: { v: { Type: 'host', Source: 'pg' } } });
  for (const each of [withData, job('report', { Count: 1 }, { Type: 'batch' })]) {
    expect(await unitOf(each)).toSatisfy((unit) => unit.pinned && !unit.unpinnedBy);
  }
});
