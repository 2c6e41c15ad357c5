import { expect, test } from 'vitest';
import { IaasError } from '../../src/plugin/errors.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, retouch, useWorlds } from '../support/world.js';

const newWorld = useWorlds();
const minutesAgo = (minutes: number) => new Date(Date.now() - minutes * 60_000);

test('drains, destroys and forgets a surplus node, and loses no unit', async () => {
  const world = await newWorld();
  const [, , emptiest] = await world.withNodes(3, 2, 1);
  expect((await world.pass()).errors).toEqual([]);
  expect(world.loads()).toEqual([3, 3]);
  expect([...world.cloud.machines.keys()]).not.toContain(emptiest.id);
  const [event] = await world.history();
  expect(event).toMatchObject({
    action: 'remove',
    plan: { remove: [emptiest.name] },
    nodes: [{ name: emptiest.name, state: 'gone' }],
  });
  expect(event).not.toHaveProperty('unfinished');
});

test('grows once for a job that comes and goes, and shrinks only after a whole quiet period', async () => {
  const world = await newWorld({ rule: { scaleDownAfter: '10m' } });
  const sizes = [];
  for (const load of [2, 5, 2, 5, 2]) {
    world.cluster.setLoad('web', load);
    await world.pass();
    await world.pools.updateMany({ surplusSince: { $exists: true } }, { $set: { surplusSince: minutesAgo(9) } });
    await world.pass();
    sizes.push(world.cloud.machines.size);
  }
  expect(sizes).toEqual([1, 2, 2, 2, 2]);

  await world.pools.updateMany({}, { $set: { surplusSince: minutesAgo(11) } });
  await world.pass();
  expect(world.cloud.machines.size).toBe(1);
  expect(await world.pools.findOne()).not.toHaveProperty('surplusSince');

  world.cluster.setLoad('web', 5);
  await world.pass();
  expect(world.cloud.machines.size).toBe(2);
});

test('starts no second removal that only fits if the running one is ignored', async () => {
  const world = await newWorld({ rule: { scaleDownRatio: 1.1 } });
  await world.withNodes(2, 2, 2);
  const gate = newGate();
  intercept(world.cluster, 'drain', (proceed) => gate.pass().then(proceed));
  const first = await world.startPass();
  await gate.reached;
  expect((await world.pass()).actions).toEqual([]);
  gate.open();
  await first.done;
  expect(world.loads()).toEqual([3, 3]);
});

test('closes every victim before it drains any', async () => {
  const world = await newWorld();
  await world.withNodes(1, 1, 1, 1, 0);
  const calls: string[] = [];
  for (const method of ['cordon', 'drain'] as const) {
    intercept(world.cluster, method, (proceed) => proceed().then(() => calls.push(method)));
  }
  await world.pass();
  expect(calls).toEqual(['cordon', 'cordon', 'cordon', 'drain', 'drain', 'drain']);
});

test('reopens a draining node when load returns, before it rents', async () => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  const gate = newGate();
  intercept(world.cluster, 'drain', (_, ...args: unknown[]) => {
    const { signal } = args[2] as { signal: AbortSignal };
    void gate.pass();
    return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  });
  const draining = await world.startPass();
  await gate.reached;
  expect((await world.pass()).actions).toEqual([]);

  world.cluster.setLoad('web', 8);
  expect((await world.pass()).actions.map(({ action }) => action)).toEqual(['restore']);
  expect((await draining.done).errors).toEqual([]);
  expect([world.loads(), world.cloud.machines.size]).toEqual([[4, 4], 2]);
});

test('keeps a node that work lands on between the plan and the cordon', async () => {
  const world = await newWorld();
  const [, empty] = await world.withNodes(1, 0);
  intercept(world.cluster, 'cordon', (proceed) => {
    empty.units.push({ id: 'latecomer' });
    return proceed();
  });
  expect((await world.pass()).errors).toEqual([expect.stringContaining('new work landed on it: latecomer')]);
  expect(empty).toMatchObject({ cordoned: false, units: [{ id: 'latecomer' }] });
  expect(world.cloud.machines.size).toBe(2);
});

test('keeps a node that work lands on during its drain', async () => {
  const world = await newWorld();
  const [, empty] = await world.withNodes(1, 0);
  intercept(world.cluster, 'drain', (proceed) => proceed().then(() => empty.units.push({ id: 'latecomer' })));
  await world.pass();
  expect([world.cloud.machines.size, empty.cordoned]).toEqual([2, false]);
});

test('reopens a node whose drain runs out of time, names the blocker, and tries another node next', async () => {
  const world = await newWorld({ rule: { drainTimeout: 1 } });
  const [other, stuck] = await world.withNodes(1, 1);
  other.units[0].memory = 2;
  const unblock = intercept(world.cluster, 'drain', () => undefined);
  const { errors } = await world.pass();
  expect(errors).toEqual([expect.stringMatching(/the drain took over 1s/)]);
  expect(world.cluster.nodesOf('web').map(({ cordoned }) => cordoned)).toEqual([false, false]);

  const blocked = [other, stuck].find(({ name }) => errors[0].startsWith(name))!;
  unblock();
  await world.setRule({});
  await world.pass();
  expect([...world.cloud.machines.keys()]).toEqual([blocked.id]);
});

test('a cancel puts the draining node back into service', async () => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  intercept(world.cluster, 'drain', () => undefined);
  const { done } = await world.startPass();
  await eventually('it is closed', () => world.cluster.nodesOf('web').some(({ cordoned }) => cordoned));
  await world.app.history.cancel((await world.history())[0]._id.toHexString(), 'an operator');
  await done;
  expect(world.cluster.nodesOf('web').map(({ cordoned }) => cordoned)).toEqual([false, false]);
  expect((await world.machines()).map(({ state }) => state)).toEqual(['active', 'active']);
});

test('keeps a machine in the ledger until the cloud has destroyed it, and retries that one by its id', async () => {
  const world = await newWorld();
  const [, victim] = await world.withNodes(1, 0);
  const asked: string[] = [];
  intercept(world.cloud, 'destroy', (proceed, id) => {
    if (asked.push(id) < 3) throw new IaasError('retry', 'server error');
    return proceed();
  });
  for (let round = 0; round < 2; round++) {
    expect((await world.pass()).errors).toEqual([expect.stringContaining('server error')]);
    expect((await world.ledger.findOne({ _id: victim.name }))?.state).toBe('destroying');
    await world.endBackoffs();
  }
  expect((await world.pass()).errors).toEqual([]);
  expect(asked).toEqual([victim.id, victim.id, victim.id]);
  expect(await world.machines()).toHaveLength(1);
});

test('never drains a delete-protected machine, even one that was protected after the listing', async () => {
  const world = await newWorld();
  const [busy, empty] = await world.withNodes(1, 0);
  busy.units[0].pinned = true;
  intercept(world.cloud, 'get', async (proceed) => ({ ...((await proceed()) as object), protected: true }));
  let drains = 0;
  intercept(world.cluster, 'cordon', () => drains++);
  expect((await world.pass()).errors).toEqual([`${empty.name}: not removed: it is delete-protected`]);
  expect([drains, world.cloud.machines.size]).toEqual([0, 2]);
});

test.each([
  ['the cluster cannot be read', 'cluster', 'observe', /stale: provisioner sim could not be read: timed out/],
  ['the cloud cannot be listed', 'cloud', 'list', /iaas sim: timed out/],
] as const)('removes nothing while %s, and says so in one event', async (_, part, method, message) => {
  const world = await newWorld();
  await world.withNodes(1, 0, 0);
  intercept(world[part] as never, method as never, () => Promise.reject(new Error('timed out')));
  for (let round = 0; round < 3; round++) expect((await world.pass()).errors).toEqual([expect.stringMatching(message)]);
  expect(world.cloud.machines.size).toBe(3);
  expect((await world.history()).map(({ action }) => action)).toEqual(['observe']);
});

test('removes nothing and forgets nothing when the cluster answers with no nodes at all', async () => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  await world.withNodes(1, 0, 0);
  intercept(world.cluster, 'observe', () => ({ pools: [], read: async () => ({ nodes: [], pending: [] }) }));
  expect((await world.pass()).actions).toEqual([]);
  expect([world.cloud.machines.size, (await world.machines()).length]).toEqual([3, 3]);
});

test('a failed read starts the wait for a surplus again', async () => {
  const world = await newWorld({ rule: { scaleDownAfter: '10m' } });
  await world.withNodes(1, 0);
  await world.pools.updateOne({ _id: 'web' }, { $set: { surplusSince: minutesAgo(11) } }, { upsert: true });
  const heal = intercept(world.cluster, 'observe', () => Promise.reject(new Error('timed out')));
  await world.pass();
  heal();
  expect((await world.pass()).actions).toEqual([]);
});

test('a failed rebalance backs off and holds back nothing else', async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  await world.withNodes(4, 0);
  intercept(world.cluster, 'move', () => Promise.reject(new Error('pull failed')));
  expect((await world.pass()).errors).toEqual([expect.stringContaining('not moved: pull failed')]);
  expect((await world.pass()).actions).toEqual([]);
  world.cluster.setLoad('web', 9);
  await world.pass();
  expect(world.cloud.machines.size).toBe(3);
});

test('a drained machine is kept while work on it is still stopping', async () => {
  const world = await newWorld({ rule: { drainTimeout: '1s' } });
  await world.withNodes(3, 2, 1);
  retouch(world, ({ state }) => (state === 'ready' ? {} : { stopping: 'slow' }));

  expect((await world.pass()).errors).toEqual([expect.stringContaining('slow has not stopped')]);
  expect(await world.machines()).toMatchObject(Array(3).fill({ state: 'active' }));
});
