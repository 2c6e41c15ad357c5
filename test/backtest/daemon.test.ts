import { afterEach, expect, vi, test } from 'vitest';
import { replay } from '../../src/backtest/replay.js';
import { Forecasts } from '../../src/demand/forecast/forecasts.js';
import { samplesOf } from '../../src/demand/load/import.js';
import { runPass } from '../../src/scaler/pass.js';
import { systemClock } from '../../src/util/clock.js';
import { eventually } from '../support/wait.js';
import { useWorlds } from '../support/world.js';
import { DAY, MINUTE, modelWith, MONDAY, traceBy } from './support.js';

const newWorld = useWorlds();
const { sleep } = systemClock;
afterEach(() => void vi.restoreAllMocks());

const BOOT = 3;
const START = 2 * DAY + 50;
const LOADS = [3, 3, 11, 12, 22, 22, 9, 9, 2, 14, 3, 3];
const trace = traceBy(START + 45, (minute) => LOADS[Math.floor(((minute + 10) % 60) / 5)]);

test.each([
  ['without a forecast', {}, false, 10],
  ['with a forecast', { forecast: true }, false, 10 - BOOT - 1],
  ['with a forecast that each pass reads anew, as run-once does', { forecast: true }, true, 10 - BOOT - 1],
  ['with maxWaiting', { maxWaiting: '3%' }, false, 10],
])('the daemon and the backtest decide alike %s', async (_, more, forgets, firstMinute) => {
  const rule = { maxContainerCount: 4, scaleDownAfter: '4m', maxRemoveAtOnce: 2, ...more };
  const config = { lockLease: '1d', loadRetention: '24000d', eventRetention: '24000d' };
  const { app, cluster, machines, history } = await newWorld({ rule, config });
  let now = MONDAY + (START - BOOT) * MINUTE;
  for (const clock of [systemClock, app.clock]) vi.spyOn(clock, 'now').mockImplementation(() => now);
  vi.spyOn(app.clock, 'sleep').mockImplementation((ms, signal) => sleep(Math.min(ms, 40), signal));
  cluster.options.bootMs = BOOT * MINUTE;
  await app.loads.import('web', samplesOf(trace, now, Infinity));

  const isAtRest = async () =>
    (await machines()).every(
      ({ state, createdAt }) => state === (now - createdAt.getTime() < BOOT * MINUTE ? 'booting' : 'active'),
    ) && (await app.events.unfinished()).every(({ action }) => action === 'add');
  // Events are dated by the database, whose clock is the real one.
  const times: number[] = [];
  for (let minute = START - BOOT; minute < trace.loads.length; minute++) {
    now = MONDAY + minute * MINUTE;
    cluster.setLoad('web', trace.loads[minute]);
    await eventually('booted machines have joined', isAtRest);
    if (forgets) app.forecasts = new Forecasts(app.loads);
    expect((await runPass(app, { patient: true })).flatMap(({ errors }) => errors)).toEqual([]);
    await eventually('the pass has acted', isAtRest);
    for (const { length } = await history(); times.length < length;) times.push(now);
  }

  const from = MONDAY + START * MINUTE;
  const made = (await history()).flatMap(({ plan }, index) => {
    const change = (plan?.add.length ?? 0) - (plan?.remove.length ?? 0);
    return change !== 0 && times[index] >= from ? { time: times[index], change } : [];
  });
  expect(made).toEqual((await replay(trace, modelWith(rule), { from })).decisions);
  expect(made[0].time).toBe(from + firstMinute * MINUTE);
  expect(made.filter(({ change }) => change < 0).length).toBeGreaterThan(1);
});
