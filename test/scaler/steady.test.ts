import { expect, test, vi } from 'vitest';
import { runPass } from '../../src/scaler/pass.js';
import type { Reading } from '../../src/scaler/read/reading.js';
import { retouch, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();

/** A pool at rest, and a function that says whether a daemon's next pass plans it again. */
async function atRest(rule = {}) {
  const world = await newWorld({ rule });
  await world.withNodes(3, 3);
  const { app } = await world.instance();
  const readings: (Reading | undefined)[] = [];
  app.news.on('visited', ({ reading }) => readings.push(reading));
  const isPlanned = async () => {
    await Promise.all((await runPass(app, { patient: false })).flatMap(({ actions }) => actions));
    return readings.at(-1) !== readings.at(-2);
  };
  // The first passes store what they learn.
  for (let pass = 0; pass < 3; pass++) await isPlanned();
  return { world, app, isPlanned };
}

test.each<[string, (world: World) => unknown]>([
  ['a unit waits', ({ cluster }) => cluster.setLoad('web', 12)],
  ['a unit ends', ({ cluster }) => cluster.nodesOf('web')[0].units.pop()],
  ['its nodes are relabelled', (world) => retouch(world, () => ({ labels: { disk: 'ssd' } }))],
  ['its rule changes', (world) => world.setRule({ minNodes: 2 })],
  ['its ledger changes', ({ ledger }) => ledger.updateOne({}, { $set: { keep: true } })],
  ['it is paused', ({ pools }) => pools.updateOne({}, { $set: { paused: { by: 'test', at: new Date() } } })],
])('a pool at rest is not planned again until %s', async (_, change) => {
  const { world, isPlanned } = await atRest();
  expect(await isPlanned()).toBe(false);
  await change(world);
  expect(await isPlanned()).toBe(true);
});

test('a pool at rest is planned again once its cloud is listed anew, and after a minute', async () => {
  const { app, isPlanned } = await atRest();
  await app.clouds.get('sim')?.inventory.refresh();
  expect([await isPlanned(), await isPlanned()]).toEqual([true, false]);
  vi.spyOn(app.clock, 'now').mockReturnValue(app.clock.now() + 61_000);
  vi.spyOn(app.clouds.get('sim')!.inventory, 'refresh').mockReturnValue(new Promise(() => undefined));
  expect(await isPlanned()).toBe(true);
});

test.each([
  { schedules: [{ days: ['mon'], from: '00:00', to: '00:01', maxNodes: 20 }] },
  { maxNodeAge: '30d' },
  { consolidate: true },
  { forecast: true },
])('a pool whose plan can change with time alone is planned at every pass: %j', async (rule) => {
  expect(await (await atRest(rule)).isPlanned()).toBe(true);
});
