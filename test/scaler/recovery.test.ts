import { expect, test } from 'vitest';
import { ownershipLabels } from '../../src/model/labels.js';
import { IaasError } from '../../src/plugin/errors.js';
import { runPass } from '../../src/scaler/pass.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const states = async (world: World) => (await world.machines()).map(({ state }) => state).sort();

/** Starts a pass, and has its holder stall, past its lease, in the first call of a method. */
async function stallIn(world: World, target: object, method: string, when: 'before' | 'after') {
  const gate = newGate();
  const undo = intercept(target as never, method as never, async (proceed) => {
    undo();
    if (when === 'before') await gate.pass();
    const result = await proceed();
    await gate.pass();
    return result;
  });
  const { done } = await world.startPass();
  await gate.reached;
  await world.expireLeases();
  return () => (gate.open(), done);
}

test('two instances that see the same shortage of two rent two machines, not four', async () => {
  const world = await newWorld();
  world.cluster.setLoad('web', 8);
  await Promise.all([world.pass(), world.pass(), world.pass()]);
  expect(world.cloud.machines.size).toBe(2);
  expect((await world.history()).map(({ action }) => action)).toEqual(['add']);
});

test('a holder that stalls past its lease before it commits rents nothing when it wakes', async () => {
  const world = await newWorld();
  world.cluster.setLoad('web', 8);
  const gate = newGate();
  const undo = intercept(world.cluster, 'observe', async (proceed, { fresh }) => {
    const view = await proceed();
    if (fresh) await (undo(), gate.pass());
    return view;
  });
  const stalled = world.pass();
  await gate.reached;
  await world.expireLeases();
  await world.pass();
  gate.open();
  expect((await stalled).errors).toEqual([expect.stringContaining('lost the lease')]);
  expect(world.cloud.machines.size).toBe(2);
});

test('the next holder carries out a decision whose holder died before the ledger had it', async () => {
  const world = await newWorld();
  world.cluster.setLoad('web', 8);
  const { app } = await world.instance();
  intercept(app.ledger, 'apply', (proceed, entries) =>
    entries.length > 0 ? Promise.reject(new Error('died')) : proceed(),
  );
  await runPass(app, { patient: true });
  const names = (await world.history())[0].decision?.entries.map(({ name }) => name).sort();
  expect([names?.length, await world.machines()]).toEqual([2, []]);

  await world.pass();
  expect([...world.cloud.machines.values()].map(({ name }) => name).sort()).toEqual(names);
  expect(await world.events.countDocuments({ unfinished: true })).toBe(0);
});

test('finds the machine of a holder that died before it saved the id', async () => {
  const world = await newWorld();
  const wake = await stallIn(world, world.cloud, 'create', 'after');
  expect((await world.pass()).errors).toEqual([]);
  await wake();
  expect([world.cloud.machines.size, await states(world)]).toEqual([1, ['active']]);
  expect((await world.history())[0]).toMatchObject({ running: false, interrupted: true });
});

test('destroys the second machine that a woken holder makes, and keeps the first', async () => {
  const world = await newWorld({ rule: { waitNewNode: 1 } });
  const wake = await stallIn(world, world.cloud, 'create', 'before');
  await world.pass();
  const [first] = world.cloud.machines.keys();
  await wake();
  expect(world.cloud.machines.size).toBe(2);
  await world.pass();
  expect([[...world.cloud.machines.keys()], await states(world)]).toEqual([[first], ['active']]);
});

test('keeps a duplicate that holds units', async () => {
  const world = await newWorld({ rule: { scaleDownAfter: '1h' } });
  const [{ name }] = await world.withNodes(4);
  await world.foreignMachine(name);
  world.cluster.setLoad('web', 6);
  await world.pass();
  await world.pass();
  expect([world.loads(), await states(world)]).toEqual([
    [4, 2],
    ['active', 'active'],
  ]);
});

test('makes one machine when a create times out yet succeeds, though the list lags', async () => {
  const world = await newWorld();
  let creates = 0;
  let misses = 3;
  intercept(world.cloud, 'create', async (proceed) => {
    creates++;
    await proceed();
    throw new IaasError('retry', 'timed out');
  });
  intercept(world.cloud, 'find', (proceed) => (misses-- > 0 ? [] : proceed()));
  expect((await world.pass()).errors).toEqual([]);
  expect([creates, await states(world)]).toEqual([1, ['active']]);
});

test('keeps the entry when it cannot tell whether a create worked, and settles it later', async () => {
  const world = await newWorld();
  const undo = [
    intercept(world.cloud, 'create', (proceed) => proceed().then(() => Promise.reject(new Error('connection reset')))),
    intercept(world.cloud, 'find', () => Promise.reject(new Error('connection refused'))),
  ];
  expect((await world.pass()).errors).toEqual([expect.stringContaining('stays in the ledger')]);
  undo.forEach((heal) => heal());
  await world.endBackoffs();
  await world.pass();
  expect([world.cloud.machines.size, await states(world)]).toEqual([1, ['active']]);
});

test('a create that lands after it was dropped is taken back, and destroyed if it does not join', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.3 } });
  world.cluster.options.bootMs = Infinity;
  let land = async (): Promise<unknown> => undefined;
  intercept(world.cloud, 'create', (proceed) => {
    land = proceed;
    throw new IaasError('fatal', 'bad gateway');
  });
  await world.pass();
  await land();
  await world.pass();
  expect([world.cloud.machines.size, await states(world)]).toEqual([0, []]);
});

test.each([
  ['between the drain and the delete', 'cluster', 'drain', 'after'],
  ['before the drain', 'cluster', 'drain', 'before'],
  ['before the delete', 'cloud', 'destroy', 'before'],
  ['after the delete', 'cloud', 'destroy', 'after'],
  ['before the node is forgotten', 'cluster', 'forget', 'before'],
] as const)('a removal whose holder dies %s is seen to its end', async (_, part, method, when) => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  const wake = await stallIn(world, world[part], method, when);
  await world.pass();
  await world.pass();
  await wake();
  expect([world.loads(), world.cloud.machines.size, await states(world)]).toEqual([[2], 1, ['active']]);
  expect(await world.events.countDocuments({ unfinished: true })).toBe(0);
});

test('a cordon that a woken holder sends late does not leave the node closed', async () => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  const wake = await stallIn(world, world.cluster, 'cordon', 'before');
  await world.setRule({ minNodes: 2 });
  await world.pass();
  await wake();
  expect(world.cluster.nodesOf('web').map(({ cordoned }) => cordoned)).toEqual([false, false]);
});

test('settles the moves of an interrupted rebalance, and tries again while that fails', async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  await world.withNodes(4, 0);
  const settled: string[] = [];
  let reachable = false;
  const settleMove = async ({ unit }: { unit: string }) =>
    reachable ? settled.push(unit) : Promise.reject(new Error('unreachable'));
  Object.assign(world.cluster, { settleMove });
  const wake = await stallIn(world, world.cluster, 'move', 'after');
  expect((await world.pass()).errors).toEqual([expect.stringContaining('not settled: unreachable')]);
  reachable = true;
  await world.endBackoffs();
  await world.pass();
  await wake();
  expect(settled.sort()).toEqual((await world.history())[0].plan?.moves.map(({ unit }) => unit).sort());
  expect(await world.events.countDocuments({ unfinished: true })).toBe(0);
});

test.each(['machines', 'the whole database'])(
  'adopts its machines after %s is dropped, and rents none',
  async (what) => {
    const world = await newWorld();
    await world.withNodes(4, 4);
    await (what === 'machines' ? world.ledger.drop() : world.db.dropDatabase());
    await world.setRule({});
    const [visit] = await runPass(world.app, { patient: true });
    await Promise.all(visit.actions);
    expect([world.cloud.machines.size, await states(world)]).toEqual([2, ['active', 'active']]);
  },
);

test('reports an orphan that is no node and never destroys it, nor touches machines of others', async () => {
  const world = await newWorld({ rule: { minNodes: 0, waitNewNode: 0.01 } });
  world.cluster.options.bootMs = Infinity;
  await world.foreignMachine('orphan');
  await world.foreignMachine('theirs', ownershipLabels('other', 'web'));
  await world.foreignMachine('unlabelled', {});
  for (let round = 0; round < 3; round++) await world.pass();
  expect(await world.machines()).toEqual([
    expect.objectContaining({ name: 'orphan', state: 'unjoined', origin: 'orphan' }),
  ]);
  expect(world.cloud.machines.size).toBe(3);
  expect((await world.history()).map(({ action }) => action)).toEqual(['adopt']);
});

test('adopts an orphan of a pool that has no rule', async () => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  await world.foreignMachine('old-1', ownershipLabels('test', 'old'));
  await world.pass();
  expect(await world.machines()).toEqual([expect.objectContaining({ pool: 'old', state: 'active' })]);
});

test('forgets a machine that was deleted in the console, and replaces it', async () => {
  const world = await newWorld();
  const [ghost] = await world.withNodes(4, 4);
  world.cloud.machines.delete(ghost.id);
  let destroys = 0;
  intercept(world.cloud, 'destroy', () => destroys++);
  expect((await world.pass()).errors).toEqual([]);
  expect([world.cluster.nodes.has(ghost.id), world.loads(), destroys]).toEqual([false, [4, 4], 0]);
  expect((await world.history()).map(({ action }) => action)).toEqual(['forget', 'add']);
});

test('keeps a machine that a list omits but a look-up by id finds', async () => {
  const world = await newWorld();
  await world.withNodes(4, 4);
  intercept(world.cloud, 'list', () => []);
  expect((await world.pass()).actions).toEqual([]);
  expect(await states(world)).toEqual(['active', 'active']);
});

test('gives a new machine that no read of the cloud shows yet a grace period, not a replacement', async () => {
  const world = await newWorld();
  intercept(world.cloud, 'list', () => []);
  intercept(world.cloud, 'get', () => undefined);
  await world.pass();
  expect((await world.pass()).actions).toEqual([]);
  expect([world.cloud.machines.size, await states(world)]).toEqual([1, ['active']]);
});

test("does not take a new machine with a dead one's name for the dead one", async () => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  const [dead] = await world.withNodes(0);
  world.cloud.machines.delete(dead.id);
  const namesake = await world.foreignMachine(dead.name, {});
  await world.pass();
  expect([[...world.cloud.machines.keys()], await states(world)]).toEqual([[namesake.id], []]);
});

test('lets go of a machine that another installation has adopted', async () => {
  const world = await newWorld();
  const [, taken] = await world.withNodes(1, 0);
  await world.cloud.setLabels(taken.id, { 'poolscale-installation': 'other' });
  await world.pass();
  expect(world.cloud.machines.has(taken.id)).toBe(true);
  expect((await world.ledger.findOne({ _id: taken.name }))?.state).toBe('released');
});

test('locks stay exclusive after someone drops the events collection', async () => {
  const world = await newWorld();
  await world.events.drop();
  const event = { kind: 'autoscale', action: 'plan', target: { type: 'pool', value: 'web' }, owner: 'test' } as const;
  const ids = await Promise.all([1, 2, 3].map(() => world.app.events.begin(event, 60_000)));
  expect(ids.filter(Boolean)).toHaveLength(1);
});

test('a holder whose lease has run out stops its work', async () => {
  const world = await newWorld();
  world.cluster.options.bootMs = Infinity;
  const { done } = await world.startPass();
  await eventually('it is booting', () => world.ledger.findOne({ state: 'booting' }));
  await world.expireLeases();
  expect((await done).actions).toEqual([expect.objectContaining({ interrupted: true })]);
  expect(await states(world)).toEqual(['booting']);
});
