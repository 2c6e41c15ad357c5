import { afterAll, expect, test } from 'vitest';
import { newWorkspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';

const closers: (() => unknown)[] = [];
afterAll(async () => {
  for (const close of closers) await close();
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
