import { expect, test } from 'vitest';
import { replay } from '../../src/backtest/replay.js';
import { yardsticksOf } from '../../src/backtest/yardsticks.js';
import { seeded } from '../support/random.js';
import { DAY, MINUTE, modelWith, MONDAY, officeHours, traceBy } from './support.js';

const GIB = 1024 ** 3;
const shop = (more: object = {}) => [{ name: 'shop', maxReplicas: 200, target: { rps: 100 }, ...more }];
const burst = traceBy(120, (minute) => (minute >= 30 && minute < 60 ? 3000 : 1000));

test('replicas and their machines are asked for in one pass, and fall one after the other', async () => {
  const model = modelWith({ services: shop() });
  const { figures, decisions } = await replay(burst, model);
  expect(decisions).toEqual([
    { time: MONDAY + 30 * MINUTE, change: 2 },
    // The replicas go after their 5 minutes, the next pass sees the surplus, and that lasts its own 10.
    { time: MONDAY + 76 * MINUTE, change: -1 },
  ]);
  expect(figures).toMatchObject({
    unservedShare: expect.closeTo((2000 * 3) / (1000 * 90 + 3000 * 30), 9),
    waitingShare: expect.closeTo((20 * 3) / (10 * 85 + 30 * 35), 9),
    scalings: 2,
  });
  expect(yardsticksOf(burst, model)).toMatchObject({ floorMachineHours: expect.closeTo(3), fixedMachineHours: 6 });
});

test.each([
  [{ services: shop({ maxReplicas: 20 }) }, 1000 * 27 + 2000 * 3],
  [{ services: shop(), maxNodes: 1 }, 2000 * 30],
  [{ services: shop(), schedules: [{ from: '00:30', to: '01:00', minNodes: 3 }] }, 0],
])('what %j keeps from being served is counted', async (rule, unserved) => {
  expect((await replay(burst, modelWith(rule))).figures.unservedShare).toBeCloseTo(unserved / 180_000, 9);
});

test.each([{ forecast: true }, { maxWaiting: '0.1%' }])('%j has machines ready for the replicas', async (more) => {
  const trace = traceBy(4 * DAY, (minute) => 100 * officeHours(minute), 5);
  const from = MONDAY + 3 * DAY * MINUTE;
  const [plain, ahead] = await Promise.all(
    [{}, more].map(async (rule) => (await replay(trace, modelWith({ services: shop(), ...rule }), { from })).figures),
  );
  expect(ahead.unservedShare).toBeLessThan(plain.unservedShare! / 3);
});

test('under targetUsage a replica uses its target, and a node holds what stays within its own', async () => {
  const rule = {
    maxContainerCount: undefined,
    targetUsage: { cpu: '75%' },
    services: shop({ target: { cpu: '500m' } }),
  };
  const model = modelWith(rule, { nodeCpu: 4 });
  expect(model.kinds[0].slots).toBe(6);
  const cores = traceBy(60, (minute) => (minute < 10 ? 3 : 9));
  expect((await replay(cores, model)).decisions).toEqual([{ time: MONDAY + 10 * MINUTE, change: 2 }]);
});

test.each<[object, object, RegExp]>([
  [{ services: [...shop(), ...shop({ name: 'cart' })] }, {}, /r: services has several.*a copy of the rule with one/],
  [{ services: shop({ target: { rps: 1, jobs: 1 } }) }, {}, /has rps and jobs, and a trace is one of them/],
  [{ services: shop({ target: { cpu: '60%' } }) }, {}, /target.cpu is a share/],
  [{ targetUsage: { cpu: 0.7 } }, {}, /targetUsage needs a unit's size; give --unit-cpu/],
  [{ targetUsage: { cpu: 0.7 } }, { unitCpu: 1 }, /give --node-cpu/],
  [{ targetUsage: { cpu: 0.7 } }, { isHistory: true }, /load history lacks; give --trace/],
])('%j with %j is refused with the fix', (rule, assumptions, message) => {
  expect(() => modelWith(rule, assumptions)).toThrow(message);
});

test('leaving plans out changes no result under services or targetUsage', async () => {
  const plans = { with: 0, without: 0 };
  for (let seed = 0; seed < 30; seed++) {
    const { pick, between, chance } = seeded(seed);
    let load = 900;
    const trace = traceBy(
      280,
      () => (load = chance(0.15) ? pick([0, between(0, 3000), load * 0.85, load * 1.08]) : load),
    );
    const small = { iaas: 'a', memory: 4 * GIB, cpu: 2, pricePerHour: 1 };
    const rule = {
      ...pick([{ maxContainerCount: 4 }, { maxMemoryRatio: 1 }, { targetUsage: { cpu: '75%' } }]),
      services: shop({ minReplicas: between(0, 2), maxReplicas: pick([20, 200]), scaleDownAfter: pick([0, '5m']) }),
      minNodes: between(0, 1),
      maxNodes: pick([4, 100]),
      headroom: pick([0, 3, '20%']),
      maxWaiting: pick([undefined, '2%']),
      scaleDownAfter: pick([0, '4m']),
      templates: pick([[small], [small], [{ ...small, billing: 'hour' }]]),
    };
    const model = modelWith({ maxContainerCount: undefined, ...rule }, { unitMemory: GIB / 2, unitCpu: 0.25 });
    const [quick, full] = [await replay(trace, model), await replay(trace, model, { shortcuts: false })];
    const { machineHours, cost = 0 } = full.figures;
    const figures = { ...full.figures, machineHours: expect.closeTo(machineHours, 6), cost: expect.closeTo(cost, 6) };
    expect({ seed, ...quick }).toEqual({ seed, ...full, figures, plans: quick.plans });
    plans.with += quick.plans;
    plans.without += full.plans;
  }
  expect(plans.with).toBeLessThan(plans.without / 2);
});
