import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { recordNotice } from '../../../src/scaler/notices.js';
import { cordon, drain, uncordon } from '../../../src/scaler/operator/cordon.js';
import { replaceMachine } from '../../../src/scaler/operator/replace.js';
import { scratchFolder } from '../../support/exec.js';
import { eventually } from '../../support/wait.js';
import { intercept, retouch, useWorlds, WEB_RULE, type World } from '../../support/world.js';
import { removeMachine } from '../../support/orders.js';

const newWorld = useWorlds();
const order = async (give: typeof cordon, world: World, name: string) => (await give(world.app, name)).result;

test('a cordoned node keeps its work and its machine until it is opened', async () => {
  const world = await newWorld();
  const [first] = await world.withNodes(1, 1);
  expect((await order(cordon, world, first.name)).error).toBeUndefined();
  await world.watch(2);
  expect([first.cordoned, world.loads()]).toEqual([true, [1, 1]]);

  expect((await order(uncordon, world, first.name)).error).toBeUndefined();
  expect(first.cordoned).toBe(false);
  await world.pass();
  expect(world.loads()).toEqual([2]);
});

test('a drained node stays closed, is reported with its price, and is not repaired while it is down', async () => {
  const world = await newWorld({ rule: { repairAfter: '1m' } });
  const [first] = await world.withNodes(2, 2);
  expect((await order(drain, world, first.name)).error).toBeUndefined();
  const { visits } = await world.pass();
  expect([first.cordoned, world.loads()]).toEqual([true, [0, 4]]);
  expect(visits[0].reasons.find(({ code }) => code === 'cordoned-idle')?.message).toContain('0.006 EUR an hour');

  retouch(world, ({ id }) => (id === first.name ? { state: 'unready', units: null } : {}));
  await world.watch(4);
  expect(world.cloud.machines.has(first.id)).toBe(true);
});

test('a drained node that someone opens in its cluster gets its traffic labels back', async () => {
  const templates = [{ iaas: 'sim', type: 'small', trafficLabels: { lb: 'web' }, trafficGrace: 0 }];
  const world = await newWorld({ rule: { minNodes: 2, maxNodes: 2, templates } });
  const [first] = await world.withNodes(1, 1);
  const label = () => world.cloud.machines.get(first.id)?.labels.lb;
  await order(drain, world, first.name);
  await world.watch(1);
  expect(label()).toBeUndefined();
  first.cordoned = false;
  await world.watch(1);
  expect([label(), first.cordoned]).toEqual(['web', false]);
});

test('a drain that fails leaves an open node open, and a cordoned one closed', async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  const [first] = await world.withNodes(2, 2);
  intercept(world.cluster, 'drain', () => Promise.reject(new Error('refused')));
  expect([(await order(drain, world, first.name)).error, first.cordoned]).toEqual([expect.any(String), false]);
  await order(cordon, world, first.name);
  expect([(await order(drain, world, first.name)).error, first.cordoned]).toEqual([expect.any(String), true]);
});

test('where there is no room, remove and drain offer replace, which rents first and may pass maxNodes', async () => {
  const world = await newWorld({ rule: { maxNodes: 1 } });
  const [only] = await world.withNodes(3);
  const offer = `"poolscale machine replace ${only.name}"`;
  await expect(removeMachine(world.app, only.name, false)).rejects.toThrow(offer);
  await expect(order(drain, world, only.name)).rejects.toThrow(offer);

  const { error, events } = await replaceMachine(world.app, only.name);

  expect([error, events.map(({ action }) => action)]).toEqual([undefined, ['add', 'remove']]);
  expect([[...world.cloud.machines.keys()], world.loads()]).toEqual([['sim-2'], [3]]);
});

test('replace does not pass maxHourlyCost, and its order does not linger', async () => {
  const world = await newWorld({ rule: { maxHourlyCost: 0.01 } });
  const [only] = await world.withNodes(3);
  expect((await replaceMachine(world.app, only.name)).error).toContain('maxHourlyCost');
  await world.setRule({});
  expect([(await world.pass()).actions, [...world.cloud.machines.keys()]]).toEqual([[], [only.id]]);
});

test("a pool's own hook takes the place of the general one, in that pool alone", async () => {
  const file = join(scratchFolder(), 'diary');
  const hook = (name: string) => ['sh', '-c', `echo ${name} $(grep -o '"pool":"[a-z]*"' | head -1) >> "$0"`, file];
  const hooks = { afterJoin: hook('general'), pools: { web: { afterJoin: hook('own') } } };
  const world = await newWorld({ rule: { minNodes: 1 }, config: { hooks } });
  await world.app.rules.save({ ...WEB_RULE, pool: 'jobs', minNodes: 1 }, 'test');
  await world.pass();
  expect(readFileSync(file, 'utf8').trim().split('\n').sort()).toEqual(['general "pool":"jobs"', 'own "pool":"web"']);
});

describe('a notice', () => {
  const notify = (world: World, name: string, seconds: number) =>
    recordNotice(world.app, name, { because: 'is reclaimed', endsAt: new Date(Date.now() + seconds * 1000) });

  test('closes, replaces and drains the node in one pass, past maxNodes and outside any window', async () => {
    const hour = (later: number) => `${String((new Date().getUTCHours() + later) % 24).padStart(2, '0')}:00`;
    const world = await newWorld({ rule: { maxNodes: 2, maintenance: [{ from: hour(6), to: hour(7) }] } });
    const [first, second] = await world.withNodes(4, 4);
    const waiting: number[] = [];
    intercept(world.cluster, 'drain', async (proceed) => {
      await proceed();
      waiting.push(world.cluster.pendingOf('web').length);
    });
    expect([await notify(world, first.name, 120), await notify(world, first.name, 121)]).toEqual([true, false]);

    expect((await world.pass()).errors).toEqual([]);

    expect([[...world.cloud.machines.keys()], world.loads(), waiting]).toEqual([[second.id, 'sim-3'], [4, 4], [0]]);
  });

  test('moves what can move although a unit is pinned and a hook fails, and leaves the end to the cloud', async () => {
    const world = await newWorld({ config: { hooks: { beforeDrain: ['false'] } }, rule: { minNodes: 2 } });
    const [first, second] = await world.withNodes(3, 1);
    first.units[0].pinned = true;
    intercept(world.cluster, 'drain', () => void second.units.push(...first.units.splice(1)));
    await notify(world, first.name, 120);

    const { done } = await world.startPass();
    await eventually('the wait', () => world.logs.some((line) => line.includes('stays closed until its cloud ends')));

    expect([first.cordoned, first.units.length, world.cloud.machines.has(first.id)]).toEqual([true, 1, true]);
    await world.cloud.destroy(first.id);
    await done;
    expect(await world.ledger.findOne({ _id: first.name })).toMatchObject({ state: 'gone' });
  });

  test('does not have a delete-protected machine destroyed', async () => {
    const world = await newWorld();
    const [first] = await world.withNodes(1, 1);
    intercept(world.cloud, 'get', async (proceed) => ({ ...((await proceed()) as object), protected: true }));
    await notify(world, first.name, 120);
    const { stop, done } = await world.startPass();
    await eventually('the wait', () => world.logs.some((line) => line.includes('ends it: it is delete-protected')));
    stop();
    await done;
    expect([first.units, world.cloud.machines.has(first.id)]).toEqual([[], true]);
  });

  test('of a retirement in some days has the new machine rented before the node is closed', async () => {
    const world = await newWorld();
    const [only] = await world.withNodes(4);
    await notify(world, only.name, 5 * 86_400);
    await world.pass();
    expect([only.cordoned, world.loads()]).toEqual([false, [4, 0]]);
    await world.pass();
    expect([[...world.cloud.machines.keys()], world.loads()]).toEqual([['sim-2'], [4]]);
  });
});
