import { expect, test } from 'vitest';
import { runPass } from '../../src/scaler/pass.js';
import { newGate } from '../support/wait.js';
import { intercept, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const states = async (world: World) => (await world.machines()).map(({ state }) => state);

async function lose(world: World, what: string) {
  await (what === 'the ledger' ? world.ledger.drop() : world.db.dropDatabase());
  await world.setRule({});
}

test('machines that are newer than the kept listing are not rented again', async () => {
  const world = await newWorld();
  const pass = async () => Promise.all((await runPass(world.app, { patient: true })).flatMap(({ actions }) => actions));
  await pass();
  world.cluster.setLoad('web', 8);
  world.cluster.options.bootMs = Infinity;
  await world.foreignMachine('booting');
  await lose(world, 'the ledger');
  await world.setRule({ waitNewNode: 20 });
  await pass();
  expect(world.cloud.machines.size).toBe(2);
});

const CASES = ['the ledger', 'the database'].flatMap((what) =>
  [false, true].flatMap((adopted) =>
    (['drain', 'destroy', 'forget'] as const).map((call) => ({ what, adopted, call })),
  ),
);

test.each(CASES)('a removal ends though $what is lost in its $call (adopted first: $adopted)', async (given) => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  const gate = newGate();
  const target = given.call === 'destroy' ? world.cloud : world.cluster;
  const undo = intercept(target as never, given.call as never, async () => {
    undo();
    await gate.pass();
    throw new Error('the call was lost');
  });
  const { done } = await world.startPass();
  await gate.reached;
  await lose(world, given.what);
  if (given.adopted) await world.pass();
  gate.open();
  await done;
  for (let round = 0; round < 3; round++) await world.pass();
  expect(world.cluster.nodesOf('web')).toMatchObject([{ cordoned: false }]);
  expect(world.loads()).toEqual([2]);
  expect([world.cloud.machines.size, await states(world)]).toEqual([1, ['active']]);
});
