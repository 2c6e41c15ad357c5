import { describe, expect, test } from 'vitest';
import { finishRollout, orderRollout } from '../../../src/scaler/operator/replace.js';
import { eventually } from '../../support/wait.js';
import { intercept, retouch, useWorlds, type World } from '../../support/world.js';

const newWorld = useWorlds();
const withImage = (image: string, rule = {}) => ({ templates: [{ iaas: 'sim', type: 'small', image }], ...rule });
const images = async (world: World) => (await world.machines()).map(({ metadata }) => metadata.image).sort();

/** A pool at its maxNodes, whose template has just got a new image. */
async function outdated(loads: number[], rule = {}) {
  const limits = { maxNodes: loads.length, minNodes: loads.length, maxRemoveAtOnce: 2 };
  const world = await newWorld({ rule: withImage('old', limits) });
  await world.withNodes(...loads);
  await world.setRule(withImage('new', { ...limits, ...rule }));
  return world;
}

async function roll(world: World) {
  await orderRollout(world.app, 'web');
  return finishRollout(world.app, 'web');
}

test('outdated machines are reported, and stay until a rollout is ordered', async () => {
  const world = await outdated([4, 4]);
  expect(await world.pass()).toMatchObject({ actions: [], codes: expect.arrayContaining(['outdated']) });
  expect(await images(world)).toEqual(['old', 'old']);
});

test('a rollout goes new first, with one trial and then maxRemoveAtOnce at a time, and no unit ever waits', async () => {
  const world = await outdated([4, 4, 4, 4, 4]);
  const open: number[] = [];
  intercept(world.cluster, 'drain', async (proceed) => {
    await proceed();
    open.push(world.cluster.nodesOf('web').filter(({ cordoned }) => !cordoned).length);
    expect(world.cluster.pendingOf('web')).toEqual([]);
  });

  expect(await roll(world)).toMatchObject({ state: 'current', outdated: [] });

  const steps = (await world.history()).flatMap(({ action, plan }) =>
    plan ? `${action} ${plan.add.length + plan.remove.length}` : [],
  );
  expect(steps).toEqual(['add 1', 'remove 1', 'add 2', 'remove 2', 'add 2', 'remove 2']);
  expect([await images(world), world.loads(), open]).toEqual([5, 5, 5].map((n, i) => Array(n).fill(['new', 4, 5][i])));
  expect((await world.pass()).actions).toEqual([]);
});

test('replaceOutdated rolls out unasked, and each pass in a new process goes on where the last stopped', async () => {
  const world = await outdated([4, 3], { replaceOutdated: true });
  for (let passes = 0; passes < 4; passes++) expect((await world.pass()).codes).toContain('replacing');
  expect([await images(world), world.loads().sort()]).toEqual([
    ['new', 'new'],
    [3, 4],
  ]);
});

test('a rollout whose process dies while the trial boots is finished by the next, with no second trial', async () => {
  const world = await outdated([4]);
  await orderRollout(world.app, 'web');
  const undo = intercept(world.cloud, 'create', async (proceed) => {
    world.cluster.options.bootMs = 3600_000;
    for (const machine of world.cloud.machines.values()) machine.createdAt = new Date(0);
    return proceed();
  });
  const { stop, done } = await world.startPass();
  await eventually('it boots', () => world.ledger.findOne({ state: 'booting' }));
  stop();
  await done;
  undo();
  world.cluster.options.bootMs = 0;

  expect(await finishRollout(world.app, 'web')).toMatchObject({ state: 'current' });
  expect([await images(world), [...world.cloud.machines.keys()]]).toEqual([['new'], ['sim-2']]);
});

test.each([{}, { replaceOutdated: true }])('a broken image costs one machine and no old node (%o)', async (rule) => {
  const world = await outdated([4, 4, 4], { ...rule, waitNewNode: '1s' });
  const before = [...world.cloud.machines.keys()];
  world.cluster.options.bootMs = Infinity;
  let rented = 0;
  intercept(world.cloud, 'create', (proceed) => (rented++, proceed()));

  expect(await roll(world)).toMatchObject({ state: 'stopped', error: expect.stringContaining('did not join') });

  await world.endBackoffs();
  expect((await world.watch(2)).codes).toContain('rollout-stopped');
  expect([rented, [...world.cloud.machines.keys()], world.loads()]).toEqual([1, before, [4, 4, 4]]);

  world.cluster.options.bootMs = 0;
  await world.setRule(withImage('mended', { ...rule, maxNodes: 3 }));
  expect(await roll(world)).toMatchObject({ state: 'current' });
});

test('an order after a broken image has been mended does not wait for the back-off', async () => {
  const world = await outdated([4], { waitNewNode: '1s' });
  world.cluster.options.bootMs = Infinity;
  expect(await roll(world)).toMatchObject({ state: 'stopped' });
  world.cluster.options.bootMs = 0;
  expect(await roll(world)).toMatchObject({ state: 'current' });
});

test('a template that changes again in mid-rollout is rolled out too, at maxNodes', async () => {
  const world = await outdated([4, 4], { replaceOutdated: true });
  await world.pass();
  await world.setRule(withImage('newer', { maxNodes: 2 }));
  expect([(await roll(world)).state, await images(world)]).toEqual(['current', ['newer', 'newer']]);
});

test('nothing is rented for a node whose units fit on no new one', async () => {
  const world = await newWorld({ rule: { templates: [{ iaas: 'sim', type: 'large' }] } });
  const [only] = await world.withNodes(1);
  only.units[0].memory = 8 * 1024 ** 3;
  await world.setRule(withImage('new', { replaceOutdated: true }));
  expect(await world.pass()).toMatchObject({ actions: [], codes: expect.arrayContaining(['replacement-waits']) });
});

test('a trial that joins and then goes down stops the rollout, so no other is rented', async () => {
  const world = await outdated([4], { replaceOutdated: true, repairAfter: '1m' });
  await world.pass();
  const trial = world.cluster.nodesOf('web')[1];
  retouch(world, ({ id }) => (id === trial.name ? { state: 'unready' } : {}));
  expect((await world.watch(4)).codes).toContain('rollout-stopped');
  expect([await images(world), await world.ledger.countDocuments()]).toEqual([['old'], 2]);
});

test('a trial that has since stood in for a surplus node does not let an old one go unreplaced', async () => {
  const world = await outdated([1, 0], { maxRemoveAtOnce: 1 });
  await orderRollout(world.app, 'web');
  await world.pass();
  const [first, second, trial] = world.cluster.nodesOf('web');
  const [{ succeeds }] = (await world.machines()).filter(({ name }) => name === trial.name);
  const [succeeded, other] = succeeds === first.name ? [first, second] : [second, first];
  [succeeded.units, trial.units, other.units] = [[{ id: 'a' }], [{ id: 'b' }], []];
  await orderRollout(world.app, 'web', { cancel: true });
  await world.pass();
  expect(world.cluster.nodesOf('web')).toEqual([succeeded, trial]);

  await orderRollout(world.app, 'web');
  expect((await world.pass()).actions).toMatchObject([{ action: 'add' }]);
});

test('a machine that another process has just made with other defaults is not replaced, and an older one is', async () => {
  const world = await newWorld({ rule: withImage('old', { replaceOutdated: true }) });
  await world.withNodes(4);
  await world.ledger.updateMany({}, { $set: { buildHash: 'of other defaults' } });
  expect((await world.pass()).actions).toEqual([]);
  await world.elapse(process.uptime() + 60);
  expect((await world.pass()).actions).toMatchObject([{ action: 'add' }]);
});

test('a rollout does not pass maxHourlyCost, and names it', async () => {
  const world = await outdated([4, 4], { maxHourlyCost: 0.015 });
  expect(await roll(world)).toMatchObject({ state: 'stopped', error: expect.stringContaining('maxHourlyCost') });
  expect(await images(world)).toEqual(['old', 'old']);
});

test('a cancelled rollout rents no more, even under replaceOutdated', async () => {
  const world = await outdated([4, 4, 4], { replaceOutdated: true });
  await world.pass();
  await world.pass();
  expect(await orderRollout(world.app, 'web', { cancel: true })).toMatchObject({ state: 'stopped' });
  expect(await world.pass()).toMatchObject({ actions: [], codes: expect.arrayContaining(['rollout-stopped']) });
  expect(await images(world)).toEqual(['new', 'old', 'old']);
});

test('a node with a pinned unit is left, and the rollout says so', async () => {
  const world = await outdated([4, 4]);
  world.cluster.nodesOf('web')[0].units[0].pinned = true;
  expect(await roll(world)).toMatchObject({ state: 'stopped', error: expect.stringContaining('left alone') });
  expect(await images(world)).toEqual(['new', 'old']);
});

test('a machine from before builds were recorded is current until its template next changes', async () => {
  const world = await outdated([4]);
  await world.ledger.updateMany({}, { $unset: { buildHash: '' } });
  expect((await world.pass()).codes).not.toContain('outdated');
  await world.setRule(withImage('newer'));
  expect((await world.pass()).codes).toContain('outdated');
});

test('an edit that changes no machine outdates none', async () => {
  const world = await newWorld({ rule: withImage('old') });
  await world.withNodes(4);
  const templates = [
    { iaas: 'sim', type: 'large' },
    { ...withImage('old').templates[0], pricePerHour: 1 },
  ];
  await world.setRule({ templates });
  expect(await orderRollout(world.app, 'web')).toMatchObject({ state: 'current' });
});

describe('outside its maintenance window', () => {
  const hour = (later: number) => `${String((new Date().getUTCHours() + later) % 24).padStart(2, '0')}:00`;
  const shut = { maintenance: [{ from: hour(6), to: hour(7), timezone: 'UTC' }] };
  const open = { maintenance: [{ from: hour(23), to: hour(2), timezone: 'UTC' }] };

  test('a rollout waits', async () => {
    const world = await outdated([4], shut);
    expect(await roll(world)).toMatchObject({ state: 'stopped', error: expect.stringContaining('window') });
    expect(await images(world)).toEqual(['old']);
    await world.setRule(withImage('new', open));
    expect(await finishRollout(world.app, 'web')).toMatchObject({ state: 'current' });
  });

  test('a pool grows and gives back empty nodes, and keeps those with work', async () => {
    const world = await newWorld({ rule: shut });
    await world.withNodes(1, 1, 0);
    await world.pass();
    expect([(await world.pass()).codes.includes('kept-window'), world.loads()]).toEqual([true, [1, 1]]);
    await world.setRule(open);
    await world.pass();
    expect(world.loads()).toEqual([2]);
  });
});
