import { expect, test } from 'vitest';
import { runPass } from '../../../src/scaler/pass.js';
import { quickClock } from '../../iaas/contract.js';
import { eventually } from '../../support/wait.js';
import { awsGroup, useGroupWorlds } from '../group-world.js';

const worldOn = useGroupWorlds();

test('a member that a lifecycle hook holds is removed without a failure, and holds back no other removal', async () => {
  const { world, group, standIn, removes, passAt } = await worldOn(await awsGroup({}), { maxRemoveAtOnce: 1 });
  await passAt(8);
  let endHook = () => {};
  group.lifecycleHook = new Promise((resolve) => (endHook = resolve));
  world.cluster.setLoad('web', 0);
  for (const removed of [1, 2]) {
    const { app } = await world.instance({ sharesConnection: true });
    const [{ actions, errors }] = await runPass({ ...app, clock: quickClock() }, { patient: true });
    expect([errors, (await Promise.all(actions)).map(({ error }) => error)]).toEqual([[], [undefined]]);
    expect([standIn.requestsTo(removes).length, standIn.living().length]).toEqual([removed, 2]);
  }
  await world.elapse(3600);
  expect(await world.pass()).toMatchObject({ actions: [], errors: [] });

  endHook();
  await eventually('the end of both', () => standIn.instances.every(({ state }) => state === 'terminated'));
  group.members = [];
  expect((await world.pass()).errors).toEqual([]);
  expect([await world.machines(), world.cluster.nodesOf('web'), standIn.requestsTo(removes).length]).toEqual([
    [],
    [],
    2,
  ]);
});
