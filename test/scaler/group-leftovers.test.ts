import { describe, expect, test } from 'vitest';
import { UnsureError } from '../../src/plugin/errors.js';
import { clusterView } from '../../src/provision/scheduler/view.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept } from '../support/world.js';
import { awsGroup, tencentGroup, useGroupWorlds } from './group-world.js';
import { removeMachine } from '../support/orders.js';

const worldOn = useGroupWorlds();
const { signal } = new AbortController();
const UNANSWERED = { status: 504, body: '' };
const RULE = { waitNewNode: 2 };

describe('a raise that may still land', () => {
  /** The raise to 2 got no answer, and its repeat did. */
  async function afterRepeat() {
    const setUp = await worldOn(await awsGroup({}), RULE);
    setUp.standIn.answer(setUp.raises, UNANSWERED);
    await setUp.passAt(8);
    expect(await setUp.sizes()).toEqual([2, 2, 2]);
    return setUp;
  }

  test('keeps any higher size from being sent until its signature has expired', async () => {
    const { driver, name, passAt, sizes, memberIds, outliveCalls } = await afterRepeat();
    const { codes } = await passAt(16);
    const members = memberIds();
    await driver.groups!.resize(name, { desired: 2 }, signal);
    expect([memberIds(), codes]).toEqual([members, expect.arrayContaining(['group-unanswered'])]);
    await outliveCalls();
    expect([(await passAt(16)).errors, await sizes()]).toEqual([[], [4, 4, 4]]);
  });

  test('keeps members from being removed until then, even by hand', async () => {
    const { world, passAt, sizes, outliveCalls } = await afterRepeat();
    expect([(await passAt(0)).actions, await sizes()]).toEqual([[], [2, 2, 2]]);
    await removeMachine(world.app, (await world.machines())[0]._id, true);
    expect(await sizes()).toEqual([2, 2, 2]);
    await outliveCalls();
    for (let round = 0; round < 2; round++) await passAt(0);
    expect(await sizes()).toEqual([0, 0, 0]);
  });

  test('is not taken to have expired after a jump of the clock', async () => {
    const { world, passAt, sizes } = await afterRepeat();
    await passAt(8);
    const { callsSince = {} } = (await world.pools.findOne({ _id: 'web' })) ?? {};
    const marks = ['looks.at', 'watchedSince', ...Object.keys(callsSince).map((id) => `callsSince.${id}`)];
    const $set = Object.fromEntries(marks.map((mark) => [mark, new Date(Date.now() - 3600_000)]));
    await world.pools.updateOne({ _id: 'web' }, { $set });
    for (let round = 0; round < 2; round++) await passAt(16);
    expect(await sizes()).toEqual([2, 2, 2]);
  });

  test('is remembered when its sender has died', async () => {
    const { world, driver, name, passAt, memberIds } = await worldOn(await awsGroup({}), RULE);
    const gate = newGate();
    const undo: () => void = intercept(driver.groups!, 'resize', async () => {
      undo();
      await gate.pass();
      return driver.groups!.resize(name, { desired: 1 }, signal);
    });
    world.cluster.setLoad('web', 4);
    const dead = await world.startPass();
    await gate.reached;
    await world.expireLeases();
    for (let round = 0; round < 2; round++) await passAt(12);
    const members = memberIds();
    gate.open();
    await dead.done;
    expect(memberIds()).toEqual(members);
  });

  test('refuses a higher size by hand', async () => {
    const { scale, sizes } = await afterRepeat();
    expect((await scale({ desired: 5 })).error).toContain('may still land');
    expect([(await scale({ max: 9 })).error, await sizes()]).toEqual([undefined, [2, 2, 2]]);
  });

  test('may be one that was sent by hand', async () => {
    const { standIn, raises, scale, passAt, sizes } = await worldOn(await awsGroup({}), RULE);
    standIn.answer(raises, UNANSWERED);
    expect((await scale({ desired: 1 })).error).toBeUndefined();
    for (let round = 0; round < 2; round++) await passAt(12);
    expect(await sizes()).toEqual([1, 1, 1]);
  });

  test('is not one that the cloud has refused', async () => {
    const { standIn, raises, passAt, sizes } = await worldOn(await awsGroup({}), RULE);
    standIn.fail(raises, 'Throttling');
    for (const load of [4, 8]) await passAt(load);
    expect(await sizes()).toEqual([2, 2, 2]);
  });
});

describe.each([
  ['AWS', awsGroup, 'i-0123456789abcdef0'],
  ['Tencent', tencentGroup, 'ins-0a1b2c3d'],
])('at %s', (_, newGroup, unknownId) => {
  /** One busy member, and a raise to 3 that launched nothing and is no longer needed. */
  async function afterFailedRaise() {
    const setUp = await worldOn(await newGroup({ desired: 1 }), RULE);
    await setUp.passAt(4);
    let restock = () => {};
    setUp.standIn.before(setUp.raises, () => void (restock = setUp.standIn.sellOut()));
    expect((await setUp.passAt(12)).errors).toEqual([expect.stringContaining('capacity')]);
    return { ...setUp, restock, busy: setUp.memberIds() };
  }

  test("a raise is not sent by a holder that lost its lease during the driver's read", async () => {
    const { world, driver, standIn, raises, passAt } = await worldOn(await newGroup({}), RULE);
    intercept(driver.groups!, 'resize', (proceed) => world.expireLeases().then(proceed));
    await passAt(4);
    expect(standIn.requestsTo(raises)).toEqual([]);
  });

  test('a raise that launched nothing is taken back', async () => {
    const { passAt, restock, sizes, isPaused, memberIds, busy } = await afterFailedRaise();
    expect((await passAt(4)).errors).toEqual([]);
    restock();
    expect([await sizes(), memberIds(), isPaused()]).toEqual([[1, 1, 1], busy, false]);
    expect([(await passAt(4)).actions, (await passAt(4)).actions]).toEqual([[], []]);
  });

  test('stock that comes back as a raise is taken back costs no member', async () => {
    const { standIn, raises, passAt, restock, sizes, memberIds, busy } = await afterFailedRaise();
    standIn.before(raises, restock);
    await passAt(4);
    expect([await sizes(), memberIds()]).toEqual([[1, 1, 1], busy]);
  });

  test('a group launches nothing while the call that takes a raise back may still land', async () => {
    const { driver, name, passAt, restock, isPaused, memberIds, busy, outliveCalls } = await afterFailedRaise();
    const undo = intercept(driver.groups!, 'resize', () => Promise.reject(new UnsureError('timed out')));
    await passAt(4);
    undo();
    restock();
    await passAt(4);
    expect([isPaused(), memberIds()]).toEqual([true, busy]);
    await driver.groups!.resize(name, { desired: 1 }, signal);
    await outliveCalls();
    await passAt(4);
    expect([isPaused(), memberIds()]).toEqual([false, busy]);
  });

  test('a group that was left paused by a holder that died launches again', async () => {
    const { world, standIn, pauses, passAt, isPaused } = await afterFailedRaise();
    standIn.before(pauses, world.expireLeases);
    await passAt(4);
    await eventually('it is paused', isPaused);
    await passAt(4);
    expect(isPaused()).toBe(false);
  });

  test.each(['pauses', 'resumes'] as const)('a policy without the call that %s leaves the raise', async (call) => {
    const setUp = await afterFailedRaise();
    const { standIn, group, passAt, isPaused } = setUp;
    standIn.fail(setUp[call], setUp.denied, Infinity);
    expect((await passAt(4)).errors).toEqual([expect.stringContaining(setUp[call])]);
    await setUp.world.endBackoffs();
    expect([(await passAt(4)).actions, group.desired, isPaused()]).toEqual([[], 3, false]);
  });

  test('the dead node of a member that the ledger never had is forgotten, and no other stranger', async () => {
    const { world, standIn, passAt } = await worldOn(await newGroup({}));
    const living = standIn.addInstance().id;
    for (const id of [unknownId, living, 'rack-7'])
      world.cluster.nodes.set(id, { id, name: id, pool: 'web', cordoned: false, units: [] });
    expect((await passAt(0)).errors).toEqual([]);
    expect([...world.cluster.nodes.keys()]).toEqual([living, 'rack-7']);
    expect((await world.history()).at(-1)?.evidence).toMatchObject([{ ground: 'gone', node: 'down' }]);
    expect((await passAt(0)).actions).toEqual([]);
  });

  test('a living node stays, though the cloud knows nothing of its id', async () => {
    const { world, passAt } = await worldOn(await newGroup({}));
    const node = { id: unknownId, state: 'ready', units: [] };
    intercept(world.cluster, 'observe', () => ({ pools: ['web'], read: async () => ({ nodes: [node], pending: [] }) }));
    expect((await passAt(0)).actions).toEqual([]);
  });
});

test('a raise is not taken back while a launch is under way', async () => {
  const { driver, name, standIn } = await awsGroup({ desired: 1 });
  const release = standIn.holdLaunches();
  await driver.groups!.resize(name, { desired: 2 }, signal);
  await driver.groups!.setLaunching(name, false, signal);
  expect(await driver.groups!.occupancy(name, signal)).toBeUndefined();
  release();
  await eventually('it has ended', async () => (await driver.groups!.occupancy(name, signal)) === 2);
});

test("a dead node is traced to its member by its provider id, unless that is another region's", async () => {
  const [aws, tencent] = [await awsGroup({}), await tencentGroup({})];
  const traced = async ({ driver }: typeof aws | typeof tencent, providerId: string) => {
    const node = { id: 'n1', state: 'unready' as const, units: [] };
    const view = clusterView({ nodes: [{ name: 'ip-10-0-0-1', providerId, pool: 'web', node }], pending: [] }, []);
    return driver.groups!.memberIdOf((await view.read('web')).nodes[0].identity!);
  };
  const id = 'i-0123456789abcdef0';
  expect(await traced(aws, `aws:///${aws.standIn.catalogue.zones[0]}/${id}`)).toBe(id);
  expect(await traced(aws, `aws:///${id}`)).toBe(id);
  expect(await traced(aws, `aws:///af-south-1a/${id}`)).toBeUndefined();
  expect(await traced(tencent, 'qcloud:///900001/ins-0a1b2c3d')).toBe('ins-0a1b2c3d');
  expect(await traced(tencent, 'hcloud://42')).toBeUndefined();
});
