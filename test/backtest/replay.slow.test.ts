import { expect, test } from 'vitest';
import { replay } from '../../src/backtest/replay.js';
import { tune } from '../../src/backtest/tune.js';
import { yardsticksOf } from '../../src/backtest/yardsticks.js';
import { seeded } from '../support/random.js';
import { DAY, MINUTE, modelWith, MONDAY, officeHours, traceBy } from './support.js';

const GIB = 1024 ** 3;
const burst = traceBy(120, (minute) => (minute >= 30 && minute < 60 ? 30 : 10));
const small = { iaas: 'a', type: 'small', memory: 4 * GIB, pricePerHour: 1 };
const large = { iaas: 'a', type: 'large', memory: 16 * GIB, pricePerHour: 3 };

test('a burst costs and waits what it does on paper', async () => {
  const model = modelWith({}, { pricePerHour: 6 });
  const { figures, decisions } = await replay(burst, model);
  // 20 free slots let one node go, and the 10 that are left are less than scaleDownRatio asks.
  expect(decisions).toEqual([
    { time: MONDAY + 30 * MINUTE, change: 2 },
    { time: MONDAY + 70 * MINUTE, change: -1 },
  ]);
  expect(figures).toEqual({
    machineHours: expect.closeTo((120 + 90 + 40) / 60),
    cost: expect.closeTo(25),
    waitingShare: expect.closeTo((20 * 3) / (10 * 90 + 30 * 30), 9),
    longestWaitSeconds: 180,
    adds: 2,
    removes: 1,
  });
  expect(yardsticksOf(burst, model)).toEqual({
    floorMachineHours: expect.closeTo(3),
    floorCost: expect.closeTo(18),
    fixedMachineHours: 6,
    fixedCost: 36,
  });
});

test.each([
  [{ boot: 0, step: 60 }, 0],
  [{ boot: 45, step: 60 }, 45],
  [{ boot: 100, step: 420 }, 400],
])('work waits for the next pass and then for the boot: %j', async (pace, seconds) => {
  expect((await replay(burst, modelWith({}, pace))).figures.longestWaitSeconds).toBe(seconds);
});

test('a machine that is billed by the hour pays each hour that it starts, and stays for it', async () => {
  const { figures, decisions } = await replay(burst, modelWith({ templates: [{ ...small, billing: 'hour' }] }));
  expect([decisions[1], figures.cost]).toEqual([{ time: MONDAY + 80 * MINUTE, change: -1 }, 5]);
});

test('the yardsticks rent the cheapest set', () => {
  const rule = { maxContainerCount: undefined, maxMemoryRatio: 1, templates: [small, large] };
  const model = modelWith(rule, { unitMemory: GIB });
  expect(
    yardsticksOf(
      traceBy(60, () => 19),
      model,
    ),
  ).toMatchObject({ fixedCost: 4, fixedMachineHours: 2 });
});

test('the memory scaler asks for the sizes that a trace lacks', () => {
  const rule = { maxContainerCount: undefined, maxMemoryRatio: 1 };
  expect(() => modelWith(rule)).toThrow('--unit-memory');
  expect(() => modelWith(rule, { unitMemory: GIB })).toThrow('--node-memory');
  expect(() => modelWith(rule, { unitMemory: 2 * GIB, nodeMemory: GIB })).toThrow('no node could hold');
});

test('leaving plans out changes no result', async () => {
  const plans = { with: 0, without: 0 };
  for (let seed = 0; seed < 70; seed++) {
    const { pick, between, chance } = seeded(seed);
    const forecast = seed % 7 === 0;
    let load = 0;
    const hourly = Array.from({ length: 12 }, () => between(0, 25));
    const trace = forecast
      ? traceBy(1.3 * DAY + 8, (minute) => hourly[(minute / 20) % 12] + between(0, 1), 20)
      : traceBy(300, () => (load = chance(0.1) ? pick([0, between(0, 50), load + 1, load - 1]) : load));
    const rule = {
      ...pick([
        { maxContainerCount: 4 },
        { maxContainerCount: 7 },
        { maxContainerCount: undefined, maxMemoryRatio: 1 },
      ]),
      forecast,
      minNodes: between(0, 2),
      maxNodes: pick([6, 100]),
      headroom: pick([0, 0, 3, '20%']),
      spareMemory: pick([undefined, undefined, 0, 2 * GIB]),
      scaleDownAfter: pick([0, '3m', '10m']),
      maxRemoveAtOnce: pick([1, '20%', '100%']),
      maxNodeAge: pick(['off', 'off', 'off', '70m']),
      maxHourlyCost: pick([undefined, undefined, 8]),
      consolidate: chance(0.1),
      schedules: pick([undefined, [{ from: '01:07', to: '02:31', minNodes: 5 }]]),
      templates: pick([[small], [large], [large], [small, large], [{ ...small, billing: 'hour' }]]),
      maxWaiting: seed % 3 === 0 ? '2%' : undefined,
    };
    const model = modelWith(rule, { unitMemory: GIB, boot: pick([0, 45, 180]), step: pick([60, 130]) });
    const [quick, full] = [await replay(trace, model), await replay(trace, model, { shortcuts: false })];
    const { machineHours, cost = 0 } = full.figures;
    const figures = { ...full.figures, machineHours: expect.closeTo(machineHours, 6), cost: expect.closeTo(cost, 6) };
    expect({ seed, ...quick }).toEqual({ seed, ...full, figures, plans: quick.plans });
    plans.with += quick.plans;
    plans.without += full.plans;
  }
  expect(plans.with).toBeLessThan(plans.without / 2);
});

test.each([undefined, '0.1%'])(
  'what comes after a moment changes no decision before it (maxWaiting %s)',
  async (maxWaiting) => {
    const model = modelWith({ forecast: true, maxWaiting });
    const whole = await replay(traceBy(4 * DAY, officeHours), model);
    for (const moment of [DAY + 538, 2 * DAY + 540, 3 * DAY + 17]) {
      const changed = await replay(
        traceBy(4 * DAY, (minute) => (minute < moment ? officeHours(minute) : 300)),
        model,
      );
      const before = ({ time }: { time: number }) => time < MONDAY + moment * MINUTE;
      expect(changed.decisions.filter(before)).toEqual(whole.decisions.filter(before));
      expect(changed.decisions).not.toEqual(whole.decisions);
    }
    expect(whole.decisions).toContainEqual({ time: MONDAY + (2 * DAY + 536) * MINUTE, change: expect.any(Number) });
  },
);

test('tuning picks the cheapest that waits little enough, and never reads the part that is held out', async () => {
  const spiky = (minute: number) => (minute % 40 < 10 ? 40 : 10);
  const model = modelWith();
  const tuning = await tune(traceBy(1000, spiky), model, 0.001);
  expect(tuning.given.tuned.waitingShare).toBeGreaterThan(0.05);
  expect(tuning.chosen).toBe(tuning.best.find(({ tuned }) => tuned.waitingShare <= 0.001));
  const other = traceBy(1000, (minute) => (minute < 700 ? spiky(minute) : 500));
  expect(await tune(other, model, 0.001)).toEqual(tuning);
});
