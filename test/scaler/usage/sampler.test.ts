import { pino } from 'pino';
import { afterEach, expect, test } from 'vitest';
import type { Used } from '../../../src/model/snapshot.js';
import type { Measurement, Provisioner } from '../../../src/provision/provisioner.js';
import { Sampler } from '../../../src/scaler/usage/sampler.js';
import { SampleStore, useIn } from '../../../src/scaler/usage/samples.js';
import { lazy } from '../../../src/util/collections.js';
import { Redactor } from '../../../src/util/redactor.js';
import { startMongo } from '../../support/mongo.js';
import { eventually, newGate } from '../../support/wait.js';

const mongo = lazy(startMongo);
const stops: (() => Promise<unknown>)[] = [];
afterEach(() => Promise.all(stops.splice(0).map((stop) => stop())));

/** One unit's CPU, ten seconds apart. */
const series = (...readings: (number | undefined)[]) =>
  readings.map((cpu, index) => ({ at: index * 10_000, used: new Map(cpu === undefined ? [] : [['a', { cpu }]]) }));

test.each([
  ['a single spike is smoothed', [1, 9, 1, 1], 1, 1],
  ['two high readings in a row count', [1, 9, 8, 1], 8, 1],
  ['a rise counts from its second reading', [1, 1, 9], 1, 1],
  ['one missed reading is bridged', [5, 5, undefined], 5, 5],
  ['two missed readings are unknown', [5, 5, undefined, undefined], undefined, undefined],
  ['a unit that has just started is unknown', [undefined, 9], undefined, undefined],
])('%s', (_, readings, peak, recent) => {
  const use = useIn(series(...readings), { mustDo: false, staleMs: 30_000 }).get('a');
  expect([use?.peak.cpu, use?.recent.cpu]).toEqual([peak, recent]);
});

test('a stale reading does not stand in for a missed one', () => {
  expect(useIn(series(5, 5, undefined), { mustDo: true, staleMs: 5000 }).size).toBe(0);
});

/** Processes that share a database, a clock that the test turns, and a cluster whose units use what the test says. */
async function setUp() {
  const { db } = (await mongo()).database();
  let now = Date.UTC(2030, 0, 1);
  let sleepers: (() => void)[] = [];
  const clock = {
    now: () => now,
    sleep: (_: number, signal?: AbortSignal) =>
      new Promise<void>((resolve) => {
        if (signal?.aborted) resolve();
        sleepers.push(resolve);
      }),
  };
  const wake = () => {
    const due = sleepers;
    sleepers = [];
    for (const resolve of due) resolve();
  };
  const cluster = {
    used: {} as Record<string, Used>,
    calls: 0,
    measure: async (): Promise<Measurement> => ({ used: new Map(Object.entries(cluster.used)), problems: [] }),
  };
  const stored = () => db.collection('usage').countDocuments();

  function start({ isDaemon = false } = {}) {
    const stopping = new AbortController();
    const provisioner = { measure: () => (cluster.calls++, cluster.measure()) } as unknown as Provisioner;
    const context = {
      provisioners: new Map([['sim', provisioner]]),
      settings: { interval: 10, waitNewNode: 1, lockLease: 1, concurrency: 1 },
      passGap: () => 10,
      log: pino({ level: 'silent' }),
      redactor: new Redactor(),
      shutdown: stopping.signal,
      clock,
    };
    const sampler = new Sampler(context, new SampleStore(db));
    const running = isDaemon && sampler.run();
    stops.push(async () => (stopping.abort(), wake(), running));
    return (ids = ['a'], isPreview = false) => {
      const nodes = [{ id: 'n', state: 'ready' as const, units: ids.map((id) => ({ id, app: 'shop' })) }];
      return sampler.read({ pool: 'web', provisioner: 'sim', nodes, machines: [], windowMs: 60_000 }, { isPreview });
    };
  }

  /** An interval of a daemon's, in which it starts one round unless the last goes on. */
  async function interval() {
    for (let half = 0; half < 2; half++) {
      now += 5000;
      wake();
      await new Promise(setImmediate);
    }
  }
  async function round() {
    const before = await stored();
    await interval();
    await eventually('a stored sample', async () => (await stored()) > before);
    // Its reply has then reached the daemon too.
    await stored();
  }
  return { cluster, start, interval, round, stored, skip: (seconds: number) => (now += seconds * 1000) };
}

test('run-once decides from the stored samples of its window, and one of its own', async () => {
  const { cluster, start, skip } = await setUp();
  const peakAfter = async (seconds: number, cpu: number) => {
    skip(seconds);
    cluster.used = { a: { cpu } };
    return (await start()()).units.get('a')?.peak.cpu;
  };
  expect(await peakAfter(0, 3)).toBe(3);
  expect(await peakAfter(20, 4)).toBe(3);
  expect(await peakAfter(20, 1)).toBe(3);
  expect(await peakAfter(30, 1)).toBe(1);
  expect(await peakAfter(600, 7)).toBe(7);
});

test('it takes one sample however often it reads the pool, and a preview stores none', async () => {
  const { cluster, start, stored } = await setUp();
  cluster.used = { a: { cpu: 1 } };
  const read = start();
  await Promise.all([read(), read()]).then(() => read());
  await start()(['a'], true);
  expect([cluster.calls, await stored()]).toEqual([2, 1]);
});

test('a reading of nothing but zeros is unknown, and a failure is told', async () => {
  const { cluster, start } = await setUp();
  cluster.used = { a: { cpu: 0, memory: 0 }, b: { cpu: 0, memory: 1 } };
  expect([...(await start()(['a', 'b'], true)).units.keys()]).toEqual(['b']);
  cluster.measure = () => Promise.reject(new Error('no route'));
  expect(await start()()).toMatchObject({ units: new Map(), problems: [expect.stringContaining('no route')] });
});

test("a daemon's pass never waits for a sample, and what it has goes stale while the engine hangs", async () => {
  const { cluster, start, interval, round } = await setUp();
  cluster.used = { a: { cpu: 2 } };
  const read = start({ isDaemon: true });
  expect([(await read()).units.size, cluster.calls]).toEqual([0, 0]);
  await round();
  await round();
  expect((await read()).units.get('a')?.peak).toEqual({ cpu: 2 });

  const hang = newGate();
  cluster.measure = () => hang.pass().then(() => ({ used: new Map(), problems: [] }));
  const known = [];
  while (known.length < 4) known.push((await interval().then(() => read())).units.size);
  expect(known).toEqual([1, 1, 0, 0]);
  expect(cluster.calls).toBe(3);
});

test('a daemon that has just started knows the window, and stops sampling a pool that no pass asks for', async () => {
  const { cluster, start, interval, skip } = await setUp();
  cluster.used = { a: { cpu: 2 } };
  for (let run = 0; run < 2; run++) await start()().then(() => skip(10));
  expect((await start({ isDaemon: true })()).units.get('a')?.peak.cpu).toBe(2);
  skip(3600);
  await interval();
  expect(cluster.calls).toBe(2);
});

test("a service's total still counts the replicas that have just gone", async () => {
  const { cluster, start, round } = await setUp();
  cluster.used = { a: { cpu: 1 }, b: { cpu: 1 } };
  const read = start({ isDaemon: true });
  await read(['a', 'b']);
  await round();
  await round();
  cluster.used = { a: { cpu: 2 } };
  await read(['a']);
  await round();
  expect((await read(['a'])).apps.get('shop')?.recent.cpu).toBe(2);
});

test.each([
  [600, [1, 2, 3, 4, 5, 6, 7, 8]],
  [2000, [1, 2, 2, 2, 3, 3, 3, 4]],
  [9000, [1, 2, 2, 2, 2, 2, 2, 3]],
])('a daemon spaces the samples of %i units, which stay known between them', async (count, calls) => {
  const { cluster, start, interval, stored } = await setUp();
  const ids = Array.from({ length: count }, (_, index) => `u${index}`);
  cluster.used = Object.fromEntries(ids.map((id) => [id, { cpu: 1 }]));
  const read = start({ isDaemon: true });
  await read(ids);
  const seen = [];
  while (seen.length < calls.length) {
    await interval();
    await eventually('its samples are stored', async () => (await stored()) === cluster.calls);
    await stored();
    seen.push([cluster.calls, (await read(ids)).units.size]);
  }
  expect(seen).toEqual(calls.map((made, index) => [made, index === 0 ? 0 : count]));
});
