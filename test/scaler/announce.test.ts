import { expect, test } from 'vitest';
import { IaasError } from '../../src/plugin/errors.js';
import type { ActionContext, Bulletin, ClusterView, Provisioner } from '../../src/provision/provisioner.js';
import { runPass } from '../../src/scaler/pass.js';
import { newGate } from '../support/wait.js';
import { intercept, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const PAUSE = { paused: { by: 'ops', at: new Date(0) } };

/** Gives the function that runs a pass, and returns what the cluster was told. */
function listen(world: World) {
  const heard: Bulletin[] = [];
  (world.cluster as Provisioner).announce = (bulletin) => void heard.push(bulletin);
  return async (pass: () => Promise<unknown> = () => world.pass()) => {
    heard.length = 0;
    await pass();
    expect(heard).toHaveLength(1);
    const { rented, denied, surplus } = heard[0] as Bulletin;
    const having = (mark: boolean) => [...surplus].flatMap(([id, is]) => (is === mark ? id : [])).sort();
    return { rented, denied, surplus: having(true), staying: having(false) };
  };
}

test('each waiting unit is told of its machine, or of the limit that keeps one out', async () => {
  const world = await newWorld({ rule: { maxNodes: 2 } });
  world.cluster.setLoad('web', 11);
  const { rented, denied } = await listen(world)();

  expect(rented.map(({ name }) => name).sort()).toEqual((await world.machines()).map(({ name }) => name).sort());
  expect(denied).toMatchObject([{ code: 'max-nodes', message: expect.stringContaining('maxNodes is 2') }]);
  const told = [...rented, ...denied].flatMap(({ units }) => units);
  expect([told.length, new Set(told).size, denied[0]?.units.length]).toEqual([11, 11, 3]);
});

test('a unit that comes while a machine boots is told of that machine', async () => {
  const world = await newWorld();
  const hear = listen(world);
  const gate = newGate();
  intercept(world.cloud, 'create', (proceed) => gate.pass().then(proceed));
  world.cluster.setLoad('web', 1);
  const { done } = await world.startPass();
  world.cluster.setLoad('web', 3);

  expect((await hear()).rented.map(({ units }) => units.length)).toEqual([3]);
  gate.open();
  await done;
});

test.each([
  ['paused', (world: World) => world.pools.updateOne({ _id: 'web' }, { $set: PAUSE }, { upsert: true })],
  ['disabled', (world: World) => world.setRule({ enabled: false })],
])('in a pool that is %s, waiting units are told so and no node is surplus', async (code, stop) => {
  const world = await newWorld({ rule: { scaleDownAfter: '1h', preventRebalance: true } });
  const hear = listen(world);
  await world.withNodes(1, 0);
  expect((await hear()).surplus).toHaveLength(1);
  await stop(world);
  expect(await hear()).toMatchObject({ surplus: [], staying: { length: 2 } });

  world.cluster.setLoad('web', 20);
  expect(await hear()).toMatchObject({ rented: [], denied: [{ code, units: { length: 12 } }] });
});

test("a cloud's refusal reaches the units that wait, without its secrets", async () => {
  const world = await newWorld({ config: { secrets: { join: 'the-join-token' } } });
  const hear = listen(world);
  intercept(world.cloud, 'create', () => Promise.reject(new IaasError('capacity', 'sold out for the-join-token')));
  world.cluster.setLoad('web', 2);
  await hear();

  const { rented, denied } = await hear();
  expect(rented).toEqual([]);
  expect(denied).toMatchObject([{ units: { length: 2 }, message: expect.stringContaining('sold out for [redacted]') }]);
});

test('a unit that nothing could hold is told so, in words that name no other unit', async () => {
  const world = await newWorld();
  const pending = ['one', 'two'].map((name) => ({ id: `team-${name}`, selector: { disk: 'tape' } }));
  intercept(world.cluster, 'observe', async (proceed) => {
    const view = (await proceed()) as ClusterView;
    return { ...view, read: async (pool: string) => ({ ...(await view.read(pool)), pending }) };
  });
  const { denied } = await listen(world)();
  expect(denied).toMatchObject([{ code: 'unplaceable', units: ['team-one', 'team-two'] }]);
  expect(denied[0]?.message).not.toContain('team-');
});

test('all the nodes that wait out scaleDownAfter are surplus, and they are those that go', async () => {
  const world = await newWorld({ rule: { scaleDownAfter: '1h', preventRebalance: true } });
  const hear = listen(world);
  await world.withNodes(3, 3, 1, 0, 0);
  const { surplus, staying } = await hear();
  expect([surplus.length, staying.length]).toEqual([2, 3]);

  await world.setRule({ scaleDownAfter: 0, maxRemoveAtOnce: 1 });
  // The one that is being removed is in neither list.
  expect(await hear()).toMatchObject({ surplus: [expect.toBeOneOf(surplus)], staying });
  await hear();
  expect(await hear()).toMatchObject({ surplus: [], staying });
});

test('no node is surplus once the load is back, the rule is gone, or the pool is at rest', async () => {
  const world = await newWorld({ rule: { scaleDownAfter: '1h', preventRebalance: true } });
  const hear = listen(world);
  const none = { surplus: [], staying: { length: 2 } };
  await world.withNodes(1, 0);
  expect((await hear()).surplus).toHaveLength(1);
  world.cluster.setLoad('web', 8);
  for (let pass = 0; pass < 4; pass++)
    expect(await hear(() => runPass(world.app, { patient: false }))).toMatchObject(none);

  world.cluster.setLoad('web', 1);
  expect((await hear()).surplus).toHaveLength(1);
  await world.app.rules.remove('web', 'test');
  expect(await hear()).toMatchObject(none);
});

test('a provisioner that fails to announce fails no pass', async () => {
  const world = await newWorld();
  (world.cluster as Provisioner).announce = () => {
    throw new Error('broken');
  };
  world.cluster.setLoad('web', 1);
  expect([(await world.pass()).errors, world.loads()]).toEqual([[], [1]]);
});

test('a provisioner is told why a node leaves, and why it stays after all', async () => {
  const world = await newWorld();
  await world.withNodes(3, 2, 1);
  const causes: unknown[] = [];
  const note = (context: unknown) => causes.push((context as ActionContext).because);
  intercept(world.cluster as Provisioner, 'drain', (_, ...args) => (note(args[2]), Promise.reject(new Error('stuck'))));
  intercept(world.cluster as Provisioner, 'restore', (proceed, ...args) => (note(args[1]), proceed()));
  await world.pass();
  expect(causes).toEqual(['the pool has more nodes than its load needs', 'stuck']);
});
