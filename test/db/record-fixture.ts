import { expect, test } from 'vitest';
import { SCHEMA_VERSION } from '../../src/db/schema.js';
import { ownershipLabels } from '../../src/model/labels.js';
import { TEMPLATES, useSites } from '../support/clouds.js';
import { send, serve } from '../support/faults.js';
import { eventually } from '../support/wait.js';
import { saveFixture } from './fixture.js';

// Records the fixture of the present schema version, by running the built command line:
//   npm test -- --mode record && npm run format

const newSite = useSites();
const UNAVAILABLE = { status: 503, body: '' };

test('record the fixture', async () => {
  const site = await newSite('hetzner', 'aws');
  const { cli, db, cluster, hetzner } = site;
  const receiver = await serve(
    async (_, response) => send(response, UNAVAILABLE),
    () => UNAVAILABLE,
  );
  site.configure({ webhooks: { team: { url: receiver.url } } });
  await site.useTemplates(TEMPLATES.aws);
  await cli.json('offers');
  const templates = [TEMPLATES.hetzner];
  const schedules = [{ days: ['mon'], from: '08:00', to: '18:00', timezone: 'Europe/Berlin', maxNodes: 30 }];
  await cli.applyRules([
    { pool: 'web', maxContainerCount: 4, scaleDownAfter: '2h', headroom: 1, maxHourlyCost: 5, schedules, templates },
    { pool: 'batch', maxMemoryRatio: 0.9, spareMemory: '512Mi', minNodes: 2, forecast: true, templates },
  ]);
  await cli.json('pause', 'batch');
  const trace = cli.write('trace.csv', 'units\n3\n5\n8\n2\n');
  await cli.json('history', 'import', '--pool', 'batch', '--every', '1h', '--shift', trace);

  await cluster.load('web', 19);
  await cli.json('run-once');
  await cluster.load('web', 3);
  const holder = cluster.state().units[0].node;
  const [gone, released, draining, destroying] = hetzner.servers.filter(({ id }) => String(id) !== holder);
  hetzner.addServer({ name: 'orphan', type: 'cx23', labels: ownershipLabels('test', 'web') });
  await cli.json('run-once');
  await cli.json('machine', 'remove', gone.name);
  await cli.json('machine', 'release', released.name);
  const restock = hetzner.sellOut('cx23', 'fsn1');
  expect((await cli.run('machine', 'add', 'web')).status).toBe(1);
  restock();

  // Three commands are killed part-way.
  const stalled = [];
  for (const [request, ...command] of [
    [`DELETE /servers/${destroying.id}`, 'remove', destroying.name],
    ['POST /servers', 'add', 'web'],
  ]) {
    const before = hetzner.requestsTo(request).length;
    hetzner.hang(request, Infinity);
    stalled.push(cli.start('machine', ...command));
    await eventually(request, () => hetzner.requestsTo(request).length > before);
  }
  site.configure({ hooks: { beforeDrain: ['sh', '-c', 'while kill -0 $PPID; do sleep 1; done'] } });
  stalled.push(cli.start('machine', 'remove', draining.name));
  await eventually('a drain', () => db.collection('machines').findOne({ state: 'draining' }));
  await Promise.all(stalled.map((command) => command.stop('SIGKILL')));
  await receiver.close();

  const states = ['active', 'creating', 'destroying', 'draining', 'dropped', 'gone', 'released', 'unjoined'];
  expect(await db.collection('machines').distinct('state')).toEqual(states);
  expect(await db.collection('pools').countDocuments({ learnt: { $exists: true } })).toBe(1);
  // This cluster measures no use.
  for (const collection of (await db.collections()).filter(({ collectionName }) => collectionName !== 'usage'))
    expect([collection.collectionName, await collection.countDocuments()]).not.toContain(0);
  await saveFixture(SCHEMA_VERSION, site);
}, 600_000);
