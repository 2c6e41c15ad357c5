import { expect, test } from 'vitest';
import { replay } from '../../src/backtest/replay.js';
import { Forecaster, HISTORY_MINUTES } from '../../src/demand/forecast/forecaster.js';
import { parseRule } from '../../src/model/rule.js';
import { planPool } from '../../src/scaler/plan/index.js';
import { DAY, MINUTE, modelWith, MONDAY, officeHours, traceBy } from '../backtest/support.js';
import { seeded } from '../support/random.js';

const rule = parseRule({ maxContainerCount: 10, forecast: true, templates: [{ iaas: 'a' }] });
const pace = { rule, bootTime: 240, interval: 60 };
const timeOf = (minute: number) => MONDAY + minute * MINUTE;

function expectedAt(minute: number, loadAt: (minute: number) => number, since = 0) {
  const forecaster = new Forecaster();
  for (let past = since; past < minute; past += 5) forecaster.record(timeOf(past), { units: loadAt(past) });
  return forecaster.expect(timeOf(minute), loadAt(minute), pace);
}

test('it expects the morning one boot and one pass ahead, and not on a Saturday', () => {
  const [early, due, saturday] = [15 * DAY + 535, 15 * DAY + 536, 19 * DAY + 536].map((at) =>
    expectedAt(at, officeHours),
  );
  expect([early.units, due.units, saturday.units]).toEqual([10, 100, 10]);
  expect(due.message).toMatch(/^The forecast keeps room for 90 more units within 4m, by the weekly pattern/);
});

test('a pool that has doubled expects twice the rise', () => {
  const doubled = (minute: number) => officeHours(minute) * (minute < 22 * DAY ? 1 : 2);
  expect(expectedAt(24 * DAY + 536, doubled).units).toBeGreaterThanOrEqual(200);
});

const { between } = seeded(1);
const noise = Array.from({ length: 60 * DAY }, () => between(0, 40));

test.each<[string, number, (minute: number) => number]>([
  ['needs a day', 600, officeHours],
  ['no daily or weekly pattern', 10 * DAY, (minute) => noise[minute]],
  ['no rise would have made work wait', 23 * DAY + 536, (minute) => (minute < 14 * DAY ? officeHours(minute) : 10)],
])('it stands down and says why: %s', (why, minute, loadAt) => {
  const message = expect.stringContaining(why);
  expect(expectedAt(minute, loadAt)).toEqual({ units: loadAt(minute), standsDown: true, message });
});

test('one that has run for weeks says what one does that has just read the history', () => {
  const loadAt = (minute: number) => 5 * officeHours(minute) + noise[minute];
  const running = new Forecaster();
  const end = 43 * DAY + 538;
  for (let minute = 0; minute < end; minute += 5) {
    running.record(timeOf(minute), { units: loadAt(minute) });
    if (minute % 600 === 0) running.expect(timeOf(minute), loadAt(minute), pace);
  }
  const fresh = expectedAt(end, loadAt, end - 3 - HISTORY_MINUTES);
  expect(running.expect(timeOf(end), loadAt(end), pace)).toEqual(fresh);
  expect(fresh.units).toBeGreaterThan(400);
});

test('on office hours it saves most of the waiting for little', async () => {
  const trace = traceBy(21 * DAY, officeHours, 5);
  const [plain, ahead] = await Promise.all([false, true].map((forecast) => replay(trace, modelWith({ forecast }))));
  expect(ahead.figures.waitingShare).toBeLessThan(plain.figures.waitingShare / 5);
  expect(ahead.figures.machineHours).toBeLessThan(plain.figures.machineHours * 1.03);
});

test.each([
  [{}, 50, 5],
  [{}, 3, 2],
  [{ headroom: 10 }, 50, 6],
  [{ maxNodes: 3 }, 50, 3],
  [{ forecast: false }, 50, 2],
])('under %j, 15 units and %d expected take %d nodes', (more, units, nodes) => {
  const pending = Array.from({ length: 15 }, (_, i) => ({ id: `u${i}` }));
  const expected = { units, message: 'It says so' };
  const { add, reasons } = planPool({ pool: 'web', rule: { ...rule, ...more }, nodes: [], pending, expected });
  expect(add).toHaveLength(nodes);
  const said = 'forecast' in more ? [] : [{ code: 'forecast', message: 'It says so.' }];
  expect(reasons.filter(({ code }) => code === 'forecast')).toEqual(said);
});
