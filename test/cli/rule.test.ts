import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';

let mongo: Mongo;
let db: Db;
let cli: Workspace;
beforeAll(async () => void (mongo = await startMongo()));
afterAll(() => mongo.stop());
beforeEach(() => {
  const database = mongo.database();
  db = database.db;
  cli = newWorkspace({ mongodb: { url: database.url }, eventRetention: '30d' });
});
afterEach(() => cli.remove());

test('each change of a rule is an event, and a repeat is none', async () => {
  const rule = { pool: 'web', maxContainerCount: 3, templates: [{ iaas: 'hz', userData: 'pasted-key' }] };
  expect(await cli.applyRules(rule)).toMatchObject([{ pool: 'web', result: 'created' }]);
  expect(await cli.applyRules(rule)).toMatchObject([{ result: 'unchanged' }]);
  await cli.json(
    'rule',
    'set',
    'web',
    '--max-nodes',
    '5',
    '--prevent-rebalance',
    '--scale-down-after',
    '1h',
    '--disable',
  );
  expect(await cli.json('rule', 'list', '--show-user-data')).toMatchObject([
    { ...rule, maxNodes: 5, preventRebalance: true, scaleDownAfter: '1h', enabled: false, minNodes: 1 },
  ]);
  await cli.json('rule', 'remove', 'web');

  const events = await cli.json('event', 'list');
  expect(events).toMatchObject([
    { kind: 'rule', action: 'delete', previousRule: { maxNodes: 5 } },
    { kind: 'rule', action: 'set', rule: { maxNodes: 5 } },
    { kind: 'rule', action: 'set', target: { value: 'web' } },
  ]);
  expect(JSON.stringify(events)).not.toContain('pasted-key');
  expect((await cli.run('rule', 'remove', 'web')).status).toBe(2);
});

test('one bad rule in a file, or one bad flag, saves nothing', async () => {
  const file = cli.write('two.yaml', [{ pool: 'a', maxContainerCount: 3 }, { pool: 'b' }]);
  expect((await cli.run('rule', 'apply', file)).status).toBe(2);
  const { status, stderr } = await cli.run('rule', 'set', 'a', '--max-container-count', '3', '--max-nodes', 'lots');
  expect([status, stderr]).toEqual([
    2,
    expect.stringContaining('maxNodes (--max-nodes) must be a number (got "lots")'),
  ]);
  expect(await db.collection('rules').countDocuments()).toBe(0);
});

test('an import prints the defaults that tsuru lacked and names the pools that cannot grow', async () => {
  const exported = {
    _id: 'shop',
    maxcontainercount: 0,
    scaledownratio: 1.5,
    maxmemoryratio: 0,
    enabled: true,
    preventrebalance: false,
  };
  const { status, stdout, stderr } = await cli.run(
    'rule',
    'apply',
    cli.write('export.json', JSON.stringify(exported)),
    '--max-memory-ratio',
    '0.8',
  );
  expect(status).toBe(0);
  for (const line of ['minNodes: 1', 'maxNodes: 20', 'scaleDownAfter: 10m', 'maxRemoveAtOnce: 20%'])
    expect(stdout).toContain(line);
  expect(stderr).toContain("pool shop: can't grow");
  expect(await cli.json('rule', 'list')).toMatchObject([{ pool: 'shop', maxMemoryRatio: 0.8 }]);
});

test('run-once exits 2 when there is no rule at all', async () => {
  expect(await cli.run('run-once')).toMatchObject({ status: 2, stderr: expect.stringContaining('no rule at all') });
});

test('events expire after the configured time, also once that is changed', async () => {
  const expiry = async () =>
    (await db.collection('events').indexes()).find(({ name }) => name === 'endTime_1')?.expireAfterSeconds;
  await cli.json('rule', 'list');
  expect(await expiry()).toBe(30 * 86_400);
  cli.write('poolscale.yaml', { mongodb: { url: mongo.server.getUri(db.databaseName) }, eventRetention: '1h' });
  await cli.json('rule', 'list');
  expect(await expiry()).toBe(3600);
});

test('a database of a newer version is refused', async () => {
  await cli.json('rule', 'list');
  await db.collection('meta').updateOne({}, { $inc: { schemaVersion: 1 } });
  expect(await cli.run('rule', 'list')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('upgrade poolscale'),
  });
});
