import { afterAll, expect, test } from 'vitest';
import { newWorkspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';
import { useServedWorlds } from '../support/server.js';
import { eventually } from '../support/wait.js';

const newWorld = useServedWorlds();
const closers: (() => unknown)[] = [];
afterAll(async () => {
  for (const close of closers) await close();
});

test('thinning keeps the peak and the last sample, and leaves few samples as they are', async () => {
  const world = await newWorld();
  await world.settle();
  const idle = { pending: 0, memory: 0, cpu: 0, nodes: 1, capacity: 4 };
  const samples = Array.from({ length: 5000 }, (_, i) => ({
    ...idle,
    time: new Date(i),
    units: i === 777 ? 99 : i % 3,
  }));
  await world.app.loads.import('web', samples);
  const sent = samples.map((sample) => ({ ...sample, time: sample.time.toISOString() }));
  const load = (points: number, last = 4999) =>
    world.get(`/api/pools/web/load?since=1970-01-01&until=${sent[last].time}&points=${points}`);

  const thinned = await load(50);
  expect(thinned).toHaveLength(50);
  expect([thinned[0], thinned[7], thinned[49]]).toEqual([sent[2], sent[777], sent[4999]]);
  expect(await load(1)).toEqual([sent[4999]]);
  expect(await load(50, 49)).toEqual(sent.slice(0, 50));
  expect(await world.get('/api/pools/web/load?since=1980-01-01&until=1981-01-01')).toEqual([]);
});

test('a daemon with a small heap serves 45 days of samples to several callers at once', async () => {
  const mongo = await startMongo();
  const { url, db } = mongo.database();
  const config = { mongodb: { url }, http: { listen: '127.0.0.1:0' } };
  const cli = newWorkspace(config, { NODE_OPTIONS: '--max-old-space-size=96' });
  closers.push(cli.remove, mongo.stop);
  await cli.applyRules({ pool: 'web', maxContainerCount: 4 });
  const [now, perDay] = [Date.now(), 8640];
  for (let day = 0; day < 45; day++) {
    const documents = Array.from({ length: perDay }, (_, i) => ({
      time: new Date(now - (day * perDay + i) * 10_000),
      pools: ['web'],
      figures: [[i, 0, 0, 0, 1, 4]],
    }));
    await db.collection('loads').insertMany(documents);
  }
  const daemon = cli.start('daemon');
  const address = await eventually('its address', () => /http:\/\/127[\d.:]+/.exec(daemon.output.stderr)?.[0]);
  const ask = async () => (await fetch(`${address}/api/pools/web/load?since=2020-01-01`)).json();
  for (const samples of await Promise.all([ask(), ask(), ask()])) expect(samples).toHaveLength(300);
});
