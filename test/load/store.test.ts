import { expect, test } from 'vitest';
import { samplesOf, shiftedTo } from '../../src/demand/load/import.js';
import { parseRule } from '../../src/model/rule.js';
import { runPass } from '../../src/scaler/pass.js';
import { sampleOf } from '../../src/scaler/read/load.js';
import { DAY, MINUTE, MONDAY, officeHours, traceBy } from '../backtest/support.js';
import { intercept, useWorlds, WEB_RULE } from '../support/world.js';

const newWorld = useWorlds();
const patient = { patient: true };

test('a pass stores what changed, with an expiry, and nothing of a pool that could not be read', async () => {
  const world = await newWorld({ rule: { pool: '$web', minNodes: 0, maxNodes: 0 } });
  for (const load of [3, 3, 5]) {
    world.cluster.setLoad('$web', load, { memory: 100, cpu: 0.1 });
    await runPass(world.app, { ...patient, pool: '$web' });
  }
  world.cluster.setLoad('$web', 9);
  intercept(world.cluster, 'observe', () => Promise.reject(new Error('away')));
  await runPass(world.app, patient);
  const samples = await world.app.loads.read('$web');
  // A very slow second pass repeats the first.
  expect(samples.filter(({ units }, index) => units !== samples[index - 1]?.units)).toMatchObject([
    { units: 3, pending: 3, memory: 300, cpu: 0.3, nodes: 0 },
    { units: 5, pending: 5, memory: 500, cpu: 0.5, nodes: 0 },
  ]);
  const { time, expireAt } = (await world.db.collection('loads').findOne())!;
  expect((expireAt - time) / 86_400_000).toBeCloseTo(45);
  expect(await world.db.collection('loads').indexes()).toContainEqual(
    expect.objectContaining({ expireAfterSeconds: 0 }),
  );
});

test('a steady pool is stored once a minute', async () => {
  const { loads } = (await newWorld()).app;
  const figures = { pool: 'web', units: 1, pending: 0, memory: 0, cpu: 0, nodes: 1, capacity: 4 };
  for (const seconds of [0, 20, 40, 60, 80])
    await loads.append([{ ...figures, time: new Date(MONDAY + seconds * 1000) }]);
  expect((await loads.read('web')).map(({ time }) => time.getTime() - MONDAY)).toEqual([0, MINUTE]);
  expect(await loads.read('web', { since: new Date(MONDAY + 1) })).toHaveLength(1);
});

test('a sample counts what the planner counts', () => {
  const units = [
    { id: 'a', memory: 10 },
    { id: 'd', memory: 5, daemon: true },
  ];
  const nodes = (['ready', 'draining', 'cordoned', 'unready'] as const).map((state) => ({
    id: state,
    state,
    memory: 100,
    units,
  }));
  const snapshot = { pool: 'web', rule: parseRule({ maxMemoryRatio: 0.5 }), nodes };
  expect(sampleOf(snapshot, new Date())).toMatchObject({ units: 2, memory: 20, nodes: 1, capacity: 45 });
  expect(sampleOf({ ...snapshot, nodes: [{ id: 'n', units: null }] }, new Date())).toBeUndefined();
});

test('the history of 120 forecasting pools is read in one request and written in one', async () => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  const rules = Array.from({ length: 120 }, (_, i) => ({ ...WEB_RULE, pool: `p${i}`, minNodes: 0, forecast: true }));
  await world.db.collection('rules').insertMany(rules);
  const now = world.app.clock.now();
  world.app.clock.now = () => now;
  await world.db.command({ profile: 2 });
  const [visit] = await runPass(world.app, patient);
  await runPass(world.app, patient);
  await world.db.command({ profile: 0 });
  const made = await world.db
    .collection('system.profile')
    .find({ ns: /\.loads$/ })
    .toArray();
  expect(made.map(({ op }) => op)).toEqual(['command', 'insert']);
  expect(visit.reasons.map(({ code }) => code)).toContain('forecast-stands-down');
  expect(await world.app.loads.read('p77')).toHaveLength(1);
});

test('a running daemon takes up an import at once, and importing again replaces it', async () => {
  const { app } = await newWorld({ rule: { minNodes: 0, maxNodes: 0, forecast: true } });
  const codes = async () => (await runPass(app, patient))[0].reasons.map(({ code }) => code);
  expect(await codes()).toContain('forecast-stands-down');
  const until = (await app.loads.firstObserved('web'))!;
  const samples = samplesOf(shiftedTo(traceBy(21 * DAY, officeHours, 30), +until), +until, Infinity);
  await app.loads.import('web', samples);
  await app.loads.import('web', samples);
  expect(await app.loads.read('web', { until: new Date(+until - 1) })).toEqual(samples);
  expect(await codes()).toContain('forecast');
});

test('a history that cannot be read holds removals back, and not growth', async () => {
  const world = await newWorld({ rule: { forecast: true } });
  await world.withNodes(1, 0, 0);
  const undo = intercept(world.app.loads, 'eachUnits', () => Promise.reject(new Error('away')));
  const [held] = await runPass(world.app, patient);
  expect([held.actions, held.reasons.map(({ code }) => code)]).toEqual([[], expect.arrayContaining(['held'])]);
  world.cluster.setLoad('web', 16);
  await Promise.all((await runPass(world.app, patient))[0].actions);
  expect(world.loads()).toHaveLength(4);
  undo();
  world.cluster.setLoad('web', 1);
  await Promise.all((await runPass(world.app, patient))[0].actions);
  expect(world.loads().length).toBeLessThan(4);
});
