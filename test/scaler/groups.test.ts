import { describe, expect, test } from 'vitest';
import { readStatus } from '../../src/scaler/status.js';
import { IMAGE } from '../support/aws/index.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept } from '../support/world.js';
import { awsGroup, type Sizes, tencentGroup, useGroupWorlds } from './group-world.js';

const worldOn = useGroupWorlds();

describe.each([
  ['AWS', awsGroup],
  ['Tencent', tencentGroup],
])('a pool on a group of %s', (_, newGroup) => {
  const setUp = async (sizes: Sizes = {}, rule = {}) => worldOn(await newGroup(sizes), rule);

  test('takes in the present members, and a lost reply neither grows nor shrinks it twice', async () => {
    const { world, standIn, raises, removes, passAt, sizes, memberIds } = await setUp({ desired: 1 });
    standIn.loseReply(raises);
    expect((await passAt(12)).errors).toEqual([]);
    expect([await sizes(), world.loads()]).toEqual([Array(3).fill(3), [4, 4, 4]]);

    const [first, idle, last] = world.cluster.nodesOf('web');
    idle.units = [];
    for (const { units } of [first, last]) units.splice(3);
    standIn.loseReply(removes);
    expect((await world.pass()).errors).toEqual([]);
    expect([await sizes(), memberIds()]).toEqual([Array(3).fill(2), [first.id, last.id]]);
    expect([standIn.requestsTo(removes).length, (await world.pass()).actions]).toEqual([1, []]);
  });

  test('is raised once when its holder dies after the resize', async () => {
    const { world, driver, standIn, raises, sizes } = await setUp();
    const gate = newGate();
    const undo = intercept(driver.groups!, 'resize', async (proceed) => {
      undo();
      return proceed().finally(gate.pass);
    });
    world.cluster.setLoad('web', 8);
    const stalled = await world.startPass();
    await gate.reached;
    expect(await world.machines()).toMatchObject(Array(2).fill({ state: 'creating', groupTarget: 2 }));
    await world.expireLeases();
    expect((await world.pass()).errors).toEqual([]);
    gate.open();
    await stalled.done;
    expect([await sizes(), standIn.requestsTo(raises).length]).toEqual([[2, 2, 2], 1]);
  });

  test("stays within the group's own bounds, and says so", async () => {
    const { passAt, sizes } = await setUp({ min: 1, max: 3, desired: 1 });
    expect((await passAt(40)).errors).toEqual([]);
    expect(await passAt(40)).toMatchObject({ actions: [], codes: expect.arrayContaining(['group-max']) });
    expect(await sizes()).toEqual([3, 3, 3]);
    expect((await passAt(0)).errors).toEqual([]);
    expect(await passAt(0)).toMatchObject({ actions: [], errors: [] });
    expect(await sizes()).toEqual([1, 1, 1]);
  });

  test('loses no member while the group updates', async () => {
    const { world, passAt, sizes, setUpdating } = await setUp({ desired: 2 });
    setUpdating(true);
    await passAt(0);
    const { actions, visits } = await passAt(0);
    expect([actions, await sizes()]).toEqual([[], [2, 2, 2]]);
    expect(JSON.stringify(visits[0].reasons)).toContain('updating');
    expect(world.cluster.nodesOf('web').filter(({ cordoned }) => cordoned)).toEqual([]);
    setUpdating(false);
    await passAt(0);
    expect(await sizes()).toEqual([0, 0, 0]);
  });

  test('records that a new member is protected from scale-in, and never drains it', async () => {
    const { world, driver, group, passAt, memberIds } = await setUp();
    intercept(driver.groups!, 'read', (proceed) => {
      if (group.members[0]) group.members[0].protected = true;
      return proceed();
    });
    await passAt(8);
    const [kept] = memberIds();
    expect(await world.ledger.findOne({ cloudId: kept })).toMatchObject({ state: 'active', protected: true });
    expect([(await passAt(0)).errors, memberIds()]).toEqual([[], [kept]]);
  });

  test('has no orphans: a member that is no node is counted, and one that the group replaces is followed', async () => {
    const { world, standIn, mute, passAt, memberIds } = await setUp({ desired: 2 }, { minNodes: 2 });
    const [replaced, silent] = memberIds();
    mute.add(silent);
    expect(await readStatus(world.app)).toMatchObject([{ size: 2, orphans: [] }]);
    await passAt(0);
    expect(await readStatus(world.app)).toMatchObject([{ size: 2, orphans: [] }]);

    await standIn.terminate(replaced);
    await eventually('it is replaced', () => memberIds().length === 2 && !memberIds().includes(replaced));
    await passAt(0);
    expect((await world.machines()).map(({ cloudId }) => cloudId).sort()).toEqual(memberIds().sort());
  });

  test('reports a launch that fails, and does not raise the group further when it tries again', async () => {
    const { world, standIn, raises, passAt, sizes } = await setUp({}, { waitNewNode: 2 });
    standIn.before(raises, () => void standIn.sellOut());
    for (let round = 0; round < 2; round++) {
      expect((await passAt(8)).errors).toEqual([expect.stringContaining('capacity')]);
      expect(await sizes()).toEqual([2, 0, 0]);
      await world.endBackoffs();
    }
  });

  test('waits for a resize by hand, but not for one whose holder has died', async () => {
    const { world, driver, standIn, raises, scale, sizes } = await setUp();
    const gate = newGate();
    const undo = intercept(driver.groups!, 'resize', async () => {
      undo();
      await gate.pass();
      throw new Error('it has died');
    });
    const byHand = scale({ max: 9 });
    await gate.reached;
    world.cluster.setLoad('web', 4);
    const { app, done } = await world.startPass();
    let refusals = 0;
    intercept(app.events, 'lock', async (proceed) => (await proceed()) || void refusals++);
    await eventually('the pass has met the lock', () => refusals > 0);
    expect(standIn.requestsTo(raises)).toEqual([]);

    await world.events.updateOne({ kind: 'group' }, { $set: { leaseUntil: new Date(0) } });
    expect([(await done).errors, await sizes()]).toEqual([[], [1, 1, 1]]);
    gate.open();
    await byHand;
  });

  test('warns once that lowering the size by hand drains nothing', async () => {
    const { scale } = await setUp({ desired: 2 });
    expect(await scale({ desired: 1 })).toMatchObject({ warnings: [expect.stringContaining('drains none')] });
  });
});

test('a group whose AMI is gone is not raised, by a pass or by hand, and the refusal names the AMI', async () => {
  const { standIn, raises, passAt, scale, sizes } = await worldOn(await awsGroup({ desired: 1 }));
  standIn.catalogue.images[IMAGE].removed = 'recently';
  expect((await passAt(8)).errors).toContainEqual(expect.stringContaining(`AMI ${IMAGE}`));
  expect((await scale({ desired: 2 })).error).toContain(`AMI ${IMAGE}`);
  expect([standIn.requestsTo(raises), await sizes()]).toEqual([[], [1, 1, 1]]);
  await passAt(0);
  expect(await sizes()).toEqual([0, 0, 0]);
});

test('a removed member that its group still shows does not count toward the next raise', async () => {
  const { world, driver, passAt, sizes } = await worldOn(await awsGroup({ desired: 2 }), { minNodes: 1 });
  await passAt(8);
  const { members } = await driver.groups!.read('web', world.app.shutdown);
  const undo = intercept(driver.groups!, 'read', async (proceed) => {
    const group = (await proceed()) as { members: typeof members };
    return { ...group, members: [...members, ...group.members.filter(({ id }) => members.every((m) => m.id !== id))] };
  });
  world.cluster.setLoad('web', 1);
  const removal = await world.startPass();
  await eventually('the group is lowered', async () => (await sizes())[0] === 1);
  await passAt(8);
  undo();
  await removal.done;
  expect(await sizes()).toEqual([2, 2, 2]);
});
