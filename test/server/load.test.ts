import { expect, test } from 'vitest';
import { useServedWorlds } from '../support/server.js';

const newWorld = useServedWorlds();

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
