import { expect, test } from 'vitest';
import { replay } from '../../src/backtest/replay.js';
import { Forecaster, HISTORY_MINUTES } from '../../src/demand/forecast/forecaster.js';
import { samplesOf } from '../../src/demand/load/import.js';
import type { Seen } from '../../src/demand/load/store.js';
import { parseRule } from '../../src/model/rule.js';
import type { Goal, Snapshot } from '../../src/model/snapshot.js';
import { runPass } from '../../src/scaler/pass.js';
import { buildOf } from '../../src/scaler/plan/fit/build.js';
import { spareFor } from '../../src/scaler/plan/headroom.js';
import { planPool } from '../../src/scaler/plan/index.js';
import { plan } from '../../src/scaler/plan/offline.js';
import { preview } from '../../src/scaler/preview.js';
import { readStatus } from '../../src/scaler/status.js';
import { DAY, MINUTE, modelWith, MONDAY, officeHours, traceBy } from '../backtest/support.js';
import { seeded } from '../support/random.js';
import { intercept, useWorlds, WEB_RULE } from '../support/world.js';

const newWorld = useWorlds();
const GIB = 1024 ** 3;
const RULE = { maxContainerCount: 10, maxNodes: 1000, maxWaiting: '0.1%', templates: [{ iaas: 'a', pricePerHour: 1 }] };
const { between } = seeded(1);
const jitter = Array.from({ length: (45 * DAY) / 5 }, () => between(0, 60));
const noise = (minute: number) => 100 + jitter[Math.floor(minute / 5)];
const unitsOf = (length: number, like = {}) => Array.from({ length }, (_, i) => ({ id: `u${i}`, ...like }));

function snapshotWith(rule: object = {}, more: Partial<Snapshot> = {}): Snapshot {
  return { pool: 'web', rule: parseRule({ ...RULE, ...rule }), nodes: [], bootTime: 240, interval: 60, ...more };
}

/** What is learnt by `minute`, and the units that a pool with a load of 100 then has room for. */
function learnt(minute: number, seenAt: (minute: number) => number | Seen, rule = {}, since = 0) {
  const forecaster = new Forecaster();
  for (let past = since; past < minute; past += 5) {
    const seen = seenAt(past);
    forecaster.record(MONDAY + past * MINUTE, typeof seen === 'number' ? { units: seen } : seen);
  }
  const snapshot = snapshotWith(rule);
  const { goal } = forecaster.outlook(MONDAY + minute * MINUTE, 100, snapshot, () => buildOf(snapshot));
  return { ...goal!, room: 100 + spareFor({ ...snapshot, goal }, 100).count };
}

test('a steady load needs no margin, and a stricter goal takes more room than a looser one', () => {
  expect(learnt(3 * DAY, () => 100)).toMatchObject({ room: 100, extraNodes: 0 });
  const [strict, loose] = ['0.01%', '1%'].map((maxWaiting) => learnt(3 * DAY, noise, { maxWaiting }));
  expect(strict.room).toBeGreaterThan(loose.room);
  expect(strict.room).toBeLessThanOrEqual(160);
  expect(strict.extraNodes).toBeGreaterThan(loose.extraNodes!);
});

test('with too little history it keeps a quarter more, and says that it is learning for a day', () => {
  expect(learnt(150, noise)).toMatchObject({
    state: 'learning',
    room: 125,
    message: expect.stringMatching(/needs 3h .* has 2h/),
  });
  expect([20 * 60, 26 * 60].map((minute) => learnt(minute, noise).state)).toEqual(['learning', undefined]);
});

test.each([
  ['five minutes', 5],
  ['six hours', 360],
])('one outlier of %s is not provided for', (_, length) => {
  const withOutlier = (minute: number) => (minute >= 5 * DAY && minute < 5 * DAY + length ? 5000 : noise(minute));
  for (const after of [length + 70, DAY, 3 * DAY])
    expect(learnt(5 * DAY + after, withOutlier).room).toBeLessThanOrEqual(170);
});

test('a burst that comes each day is provided for', () => {
  expect(learnt(8 * DAY, (minute) => (minute % DAY >= 600 && minute % DAY < 630 ? 400 : 100)).room).toBeGreaterThan(
    300,
  );
});

test('units that no node could hold change neither the margin nor what was achieved', () => {
  const stuck = (minute: number) => (minute % 120 < 60 ? 3000 : 0);
  const seen = (minute: number) => ({
    units: noise(minute) + stuck(minute),
    pending: stuck(minute),
    unplaceable: stuck(minute),
  });
  expect(learnt(3 * DAY, seen)).toEqual(learnt(3 * DAY, (minute) => ({ units: noise(minute), pending: 0 })));
});

test('waiting beyond the goal is made up for, but never by more than halving the goal', () => {
  const waiting = (pending: number, maxWaiting = '1%') =>
    learnt(3 * DAY, (minute) => ({ units: noise(minute), pending }), { maxWaiting });
  expect(waiting(50).achieved).toBeCloseTo(50 / 130, 2);
  expect(waiting(50).room).toBeGreaterThan(waiting(0).room);
  expect(waiting(50).room).toBe(waiting(0, '0.5%').room);
});

test.each([{ maxNodes: 13 }, { maxHourlyCost: 13 }])('a goal that %j keeps out of reach is reported', (limit) => {
  const { room, ...goal } = learnt(3 * DAY, noise, limit);
  expect(room).toBe(learnt(3 * DAY, noise).room);
  const { add, reasons } = planPool(snapshotWith(limit, { pending: unitsOf(100), goal }));
  expect(add).toHaveLength(13);
  const message = expect.stringMatching(/can't be met: .* room for 130 units.*; raise maxNodes or maxHourlyCost/);
  expect(reasons).toContainEqual({ code: 'goal-out-of-reach', message, fix: expect.stringMatching(/^Raise maxNodes/) });
});

test('under a forecast the margin covers only what that would have missed', () => {
  const [plain, ahead] = [false, true].map((forecast) => learnt(23 * DAY, officeHours, { forecast }));
  expect(plain.extraNodes).toBeGreaterThan(3);
  expect(ahead.extraNodes).toBe(0);
});

test('one that has run for weeks has learnt what one has that has just read the history', () => {
  const loadAt = (minute: number) => 5 * officeHours(minute) + noise(minute);
  const snapshot = snapshotWith({ forecast: true, maxWaiting: '0.01%' });
  const running = new Forecaster();
  const goalAt = (minute: number) => running.outlook(MONDAY + minute * MINUTE, 100, snapshot, () => buildOf(snapshot));
  const end = 33 * DAY + 538;
  for (let minute = 0; minute < end; minute += 5) {
    running.record(MONDAY + minute * MINUTE, { units: loadAt(minute) });
    if (minute % 1800 === 0) goalAt(minute);
  }
  const { room, ...fresh } = learnt(end, loadAt, snapshot.rule, end - 3 - HISTORY_MINUTES);
  expect(goalAt(end).goal).toEqual(fresh);
  expect(room).toBeGreaterThan(100);
});

test('a replay meets the goal that the bare rule misses, for less than a headroom that covers the peak', async () => {
  const trace = traceBy(4 * DAY, noise, 5);
  const [bare, learning, ample] = await Promise.all(
    [{}, { maxWaiting: '0.2%' }, { headroom: 60 }].map(async (rule) => (await replay(trace, modelWith(rule))).figures),
  );
  expect(bare.waitingShare).toBeGreaterThan(0.01);
  expect(learning.waitingShare).toBeLessThan(0.0025);
  expect(learning.machineHours).toBeLessThan(0.85 * ample.machineHours);
});

test.each<[object, Partial<Goal> | undefined, number, string?]>([
  [{}, { units: 70, share: 0 }, 7, 'goal'],
  [{}, { units: 10, share: 0 }, 4, 'goal'],
  [{}, { units: 10, share: 1.5 }, 7, 'goal'],
  [{ headroom: 20 }, { units: 70, share: 0 }, 7, 'goal'],
  [{ headroom: 50 }, { units: 70, share: 0 }, 9, 'goal'],
  [{ forecast: true }, { units: 10, share: 1 }, 9, 'goal'],
  [{}, undefined, 5, 'goal-learning'],
  [{ maxWaiting: undefined }, { units: 70, share: 0 }, 4],
])('under %j, 40 units and the margin %j take %d nodes', (rule, margin, nodes, code) => {
  const goal = margin && { units: 0, share: 1, message: 'it says so', ...margin };
  const expected = { units: 80, message: 'It says so' };
  const { add, reasons } = planPool(snapshotWith(rule, { pending: unitsOf(40), goal, expected }));
  expect([add.length, reasons.find((each) => each.code.startsWith('goal'))?.code]).toEqual([nodes, code]);
});

test("a node's slots follow from the mean unit, whether that is reserved or used", () => {
  const templates = [{ iaas: 'a', memory: 8 * GIB, cpu: 4 }];
  const slotsUnder = (rule: object, like: object) => {
    const nodes = [{ id: 'n', units: unitsOf(3, like) }];
    return buildOf(snapshotWith({ maxContainerCount: undefined, templates, ...rule }, { nodes })).slots;
  };
  expect(slotsUnder({ maxMemoryRatio: 0.75 }, { memory: GIB })).toBe(6);
  expect(slotsUnder({ targetUsage: { cpu: '50%' } }, { used: { cpu: 0.4 } })).toBe(5);
});

test('imported history counts at once, and status and a saved snapshot tell what the pass does', async () => {
  const templates = [{ iaas: 'sim', type: 'small', pricePerHour: 2, currency: 'EUR' }];
  const world = await newWorld({ rule: { templates } });
  const { app } = world;
  await world.withNodes(2);
  await app.rules.save({ ...WEB_RULE, templates, maxWaiting: '0.1%' }, app.owner);
  expect((await readStatus(app))[0].goal).toMatchObject({ maxWaiting: 0.001, state: 'learning' });
  const until = app.clock.now() - MINUTE;
  const bursts = traceBy(3 * DAY, (minute) => (minute % 240 < 30 ? 16 : 2), 30);
  const by = until - bursts.end;
  const recent = { ...bursts, times: bursts.times.map((time) => time + by), end: until };
  await app.loads.import('web', samplesOf(recent, until, Infinity));

  const [{ snapshot, plan: live }] = await preview(app, {});
  // With room for 11 or 12 units, a fourth node that a burst has brought is never surplus.
  expect(live!.add).toHaveLength(2);
  expect(plan(JSON.parse(JSON.stringify(snapshot)))).toEqual(live);
  const [{ goal }] = await readStatus(app);
  expect(goal).toMatchObject({ state: 'met', currency: 'EUR' });
  expect(goal!.extraNodes).toBeGreaterThan(1);
  expect(goal!.costPerMonth).toBeCloseTo(goal!.extraNodes! * 2 * 730);
});

test('a history that cannot be read lowers no pool', async () => {
  const world = await newWorld();
  await world.withNodes(1, 0, 0);
  await world.app.rules.save({ ...WEB_RULE, maxWaiting: '1%' }, world.app.owner);
  intercept(world.app.loads, 'eachUnits', () => Promise.reject(new Error('away')));
  const [{ actions, reasons }] = await runPass(world.app, { patient: true });
  expect(actions).toEqual([]);
  expect(reasons).toContainEqual({ code: 'goal-learning', message: expect.stringContaining('not be read (away)') });
  expect(reasons.map(({ code }) => code)).toContain('held');
});

test('a pass stores what waits apart from what no node could hold', async () => {
  const world = await newWorld({ rule: { minNodes: 0, templates: [{ iaas: 'sim', type: 'small', memory: GIB }] } });
  world.cluster.setLoad('web', 2, { memory: 500 * GIB });
  await runPass(world.app, { patient: true });
  const seen: Seen[] = [];
  await world.app.loads.eachUnits(['web'], new Date(0), (_, __, each) => seen.push(each));
  expect(seen).toEqual([{ units: 2, pending: 2, unplaceable: 2 }]);
});
