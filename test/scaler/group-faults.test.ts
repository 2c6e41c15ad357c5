import { describe, expect, test } from 'vitest';
import type { Group } from '../../src/iaas/group.js';
import { IaasError, UnsureError } from '../../src/plugin/errors.js';
import { addMachine } from '../../src/scaler/operator/add.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept } from '../support/world.js';
import { awsGroup, tencentGroup, useGroupWorlds } from './group-world.js';

const worldOn = useGroupWorlds();
const { signal } = new AbortController();
const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

describe.each([
  ['AWS', awsGroup, 'Throttling'],
  ['Tencent', tencentGroup, 'RequestLimitExceeded'],
])('a raise at %s', (_, newGroup, throttled) => {
  test('is not sent once the group has another size than it was worked out from', async () => {
    const { driver, name, standIn, raises } = await newGroup({ desired: 3 });
    await expect(driver.groups!.resize(name, { desired: 2 }, signal, 1)).rejects.toThrow('from 1 to 3');
    expect(standIn.requestsTo(raises)).toEqual([]);
  });

  test('is repeated after a refusal, and not after a call without an answer', async () => {
    const { driver, name, standIn, raises } = await newGroup({ desired: 1 });
    standIn.fail(raises, throttled);
    standIn.answer(raises, { status: 504, body: '' });
    await expect(driver.groups!.resize(name, { desired: 2 }, signal, 1)).rejects.toBeInstanceOf(UnsureError);
    expect(standIn.requestsTo(raises)).toHaveLength(2);
  });
});

describe('a raise that is still on its way', () => {
  test.each(['got no answer', 'lost its holder'])('and %s lands before the next one is sent', async (fault) => {
    const { world, driver, standIn, raises, sizes } = await worldOn(await awsGroup({}));
    const gate = newGate();
    let landing: Promise<unknown> | undefined;
    const undo = intercept(driver.groups!, 'resize', (_, name, given) => {
      undo();
      landing = gate.pass().then(() => driver.groups!.resize(name, given, signal));
      return fault === 'got no answer' ? Promise.reject(new UnsureError('timed out')) : landing;
    });
    world.cluster.setLoad('web', 4);
    const first = await world.startPass();
    await gate.reached;
    if (fault === 'lost its holder') await world.expireLeases();
    world.cluster.setLoad('web', 12);
    const second = await world.startPass();
    await pause(1000);
    expect(standIn.requestsTo(raises)).toEqual([]);
    gate.open();
    await Promise.all([landing, first.done, second.done]);
    expect(await sizes()).toEqual([3, 3, 3]);
  });

  test('is sent again once it can no longer be expected', async () => {
    const { standIn, raises, passAt, sizes } = await worldOn(await awsGroup({}), { waitNewNode: 3 });
    standIn.answer(raises, { status: 504, body: '' });
    expect([(await passAt(8)).errors, await sizes()]).toEqual([[], [2, 2, 2]]);
  });
});

test('a holder that stalled does not take a member that another event has taken meanwhile', async () => {
  const { world, driver, memberIds } = await worldOn(await awsGroup({}));
  const [raising, enlisting, resuming] = [newGate(), newGate(), newGate()];
  const undo: () => void = intercept(driver.groups!, 'resize', (proceed) => (undo(), raising.pass().then(proceed)));
  world.cluster.setLoad('web', 4);
  const stalled = await world.startPass();
  await raising.reached;
  const [{ holder }] = await world.machines();
  intercept(stalled.app.ledger, 'change', (proceed, { patch }) =>
    patch.state === 'booting' ? enlisting.pass().then(proceed).finally(resuming.pass) : proceed(),
  );
  world.cluster.setLoad('web', 8);
  const waiting = await world.startPass();
  raising.open();
  await enlisting.reached;
  const stalledEvent = (await world.history()).find(({ _id }) => _id.toHexString() === holder);
  await world.events.updateOne({ _id: stalledEvent?._id }, { $set: { leaseUntil: new Date(0) } });
  await waiting.done;
  enlisting.open();
  await resuming.reached;
  expect((await world.machines()).flatMap(({ cloudId }) => cloudId ?? [])).toEqual(memberIds());
  resuming.open();
  await stalled.done;
});

test('a removed member that is still shown does not count toward a raise of a group that lacks members', async () => {
  const { world, driver, name, standIn, group, passAt, scale } = await worldOn(await awsGroup({ desired: 2 }), {
    minNodes: 1,
    waitNewNode: 1,
  });
  await passAt(8);
  const { members } = await driver.groups!.read(name, signal);
  standIn.sellOut();
  await scale({ desired: 3 });
  const undo = intercept(driver.groups!, 'read', async (proceed) => ({ ...((await proceed()) as Group), members }));
  world.cluster.setLoad('web', 1);
  const removal = await world.startPass();
  await eventually('the group is lowered', () => group.desired === 2);
  await passAt(8);
  undo();
  await removal.done;
  expect(group.desired).toBe(2);
});

test('a member whose removal got no answer long ago, and that is still shown, is left out of a raise', async () => {
  const { world, driver, name, standIn, group, passAt } = await worldOn(await awsGroup({ desired: 2 }), {
    minNodes: 1,
    waitNewNode: 1,
  });
  await passAt(8);
  const { members } = await driver.groups!.read(name, signal);
  standIn.sellOut();
  intercept(driver.groups!, 'launchFailure', () => undefined);
  intercept(driver.groups!, 'read', async (proceed) => ({ ...((await proceed()) as Group), members }));
  intercept(driver.groups!, 'remove', (proceed) =>
    proceed().then(() => Promise.reject(new IaasError('retry', 'lost'))),
  );
  await passAt(1);
  await world.ledger.updateOne({ state: 'destroying' }, { $set: { 'removal.sentAt': new Date(0) } });
  await passAt(8);
  expect(group.desired).toBe(2);
});

test('a condemned member that gets work while it waits for the group is drained first', async () => {
  const { world, driver } = await worldOn(await awsGroup({}), { minNodes: 1, waitNewNode: 2 });
  world.cluster.options.bootMs = Infinity;
  const { app, done } = await world.startPass();
  intercept(app.events, 'lock', async (proceed) => {
    if ((await world.machines())[0]?.state !== 'destroying') return proceed();
    world.cluster.options.bootMs = 0;
    world.cluster.setLoad('web', 2);
    expect(world.loads()).toEqual([2]);
    return pause(2100).then(proceed);
  });
  let atRemoval;
  intercept(driver.groups!, 'remove', (proceed) => ((atRemoval = world.loads()), proceed()));
  await done;
  expect(atRemoval).toEqual([0]);
});

test("a dead member of a group that is at its maximum goes first, as at the rule's own limit", async () => {
  const { mute, passAt, memberIds, sizes } = await worldOn(await awsGroup({ max: 2 }), { repairAfter: 0.1 });
  await passAt(8);
  const [dead] = memberIds();
  mute.add(dead);
  for (let round = 0; round < 3; round++) await passAt(8).then(() => pause(150));
  expect([memberIds().includes(dead), await sizes()]).toEqual([false, [2, 2, 2]]);
});

test("a member that its group's minimum holds waits as stuck, and goes once the group has grown", async () => {
  const cloud = await awsGroup({});
  const { world, driver, group, mute, passAt, memberIds, sizes } = await worldOn(cloud, { waitNewNode: 1 });
  const undo = intercept(driver.groups!, 'resize', async (proceed) => {
    undo();
    const resize = await proceed();
    await eventually('it is launched', () => memberIds().length === 1);
    mute.add(memberIds()[0]);
    group.min = 1;
    return resize;
  });
  expect((await passAt(4)).errors.join()).toContain('below its min');
  expect(await world.machines()).toMatchObject([{ state: 'destroying', stuck: true }]);
  for (let round = 0; round < 2; round++) await world.endBackoffs().then(() => passAt(4));
  expect([await sizes(), world.loads()]).toEqual([[1, 1, 1], [4]]);
});

test('the node of an adopted member that was never seen ready leaves the cluster with it', async () => {
  const { world, standIn, mute, passAt, memberIds } = await worldOn(await awsGroup({ desired: 1 }));
  const [id] = memberIds();
  await world.cluster.observe({ machines: [], fresh: true, signal });
  mute.add(id);
  await passAt(0);
  expect(await world.machines()).toMatchObject([{ state: 'unjoined' }]);
  await standIn.terminate(id);
  await eventually('it has left the group', () => !memberIds().includes(id));
  await passAt(0);
  expect(world.cluster.nodes.has(id)).toBe(false);
});

describe('members that a sold-out group has yet to launch', () => {
  async function withOwed(limit: object) {
    const cloud = await awsGroup({});
    await cloud.standIn.addGroup('spare', {});
    const [first, other] = [
      { iaas: 'cloud', group: 'web', pricePerHour: 1 },
      { iaas: 'cloud', group: 'spare', pricePerHour: 1.5 },
    ];
    const setUp = await worldOn(cloud, { ...limit, waitNewNode: 1, templates: [first] });
    cloud.standIn.sellOut();
    // Under such a policy the raise can't be taken back.
    cloud.standIn.fail(cloud.resumes, cloud.denied, Infinity);
    await setUp.passAt(8);
    await setUp.world.setRule({ ...limit, minNodes: 0, waitNewNode: 1, templates: [first, other] });
    return { ...setUp, spareSize: async () => (await cloud.driver.groups!.read('spare', signal)).desired };
  }

  test.each([
    [{ maxNodes: 3 }, 'max-nodes'],
    [{ maxHourlyCost: 4 }, 'max-hourly-cost'],
  ])('count toward %j when another template stands in', async (limit, code) => {
    const { world, passAt, group, spareSize } = await withOwed(limit);
    await passAt(8);
    expect([group.desired, await spareSize()]).toEqual([2, 1]);
    expect(JSON.stringify(await world.history())).toContain(`"code":"${code}","message":"Group web has yet to launch`);
  });

  test('count even while the group cannot be read', async () => {
    const { driver, passAt, spareSize } = await withOwed({ maxNodes: 3 });
    intercept(driver.groups!, 'read', (proceed, name) =>
      name === 'web' ? Promise.reject(new IaasError('retry', 'timed out')) : proceed(),
    );
    await passAt(8);
    expect(await spareSize()).toBe(1);
  });

  test('count for machine add', async () => {
    const { world } = await withOwed({ maxNodes: 2 });
    await world.setRule({
      maxNodes: 2,
      templates: [
        { iaas: 'cloud', group: 'web' },
        { iaas: 'cloud', type: 't3.small' },
      ],
    });
    await expect(addMachine(world.app, { pool: 'web', wanted: { type: 't3.small' } })).rejects.toThrow('maxNodes is 2');
  });
});
