import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { startEmptyEngine } from '../support/docker-engine.js';
import { codeBlocks } from '../support/docs.js';
import { type HetznerStandIn, startHetzner } from '../support/hetzner/index.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { evaluateMongosh } from '../support/mongosh.js';
import { eventually } from '../support/wait.js';

const RULE = {
  pool: 'web',
  maxContainerCount: 4,
  minNodes: 2,
  scaleDownAfter: 0,
  keepPaidHour: false,
  templates: [{ iaas: 'hz', type: 'cx23', zone: 'fsn1' }],
};

let mongo: Mongo;
let db: Db;
let hetzner: HetznerStandIn;
let cli: Workspace;
let engines: Awaited<ReturnType<typeof startEmptyEngine>>[];
let boots: boolean;

beforeAll(async () => void (mongo = await startMongo({ own: true })));
afterAll(() => mongo.stop());
beforeEach(async () => {
  boots = true;
  engines = [await startEmptyEngine('127.0.0.1')];
  const { port } = engines[0];
  let made = 0;
  hetzner = await startHetzner({
    async onCreate() {
      const publicIp = `127.0.77.${++made}`;
      if (boots) engines.push(await startEmptyEngine(publicIp, port));
      return { publicIp };
    },
  });
  const database = mongo.database();
  db = database.db;
  cli = newWorkspace({
    mongodb: { url: database.url },
    interval: 0.3,
    lockLease: 3,
    provisioners: { hosts: { type: 'docker', insecure: true, port } },
    iaas: { hz: { type: 'hetzner', token: hetzner.token, endpoint: hetzner.url, defaults: { image: 'debian-12' } } },
  });
  await cli.applyRules(RULE);
});
afterEach(async () => {
  await cli.remove();
  await hetzner.close();
  for (const engine of engines) engine.close();
});

const machinesIn = (state: string) => db.collection('machines').countDocuments({ state });

test('plan changes nothing, run-once does what it showed, and each command tells of it', async () => {
  const [planned] = await cli.json('plan');
  expect([planned.add.length, hetzner.servers.length]).toEqual([2, 0]);
  const taken = cli.write('snapshot.json', (await cli.run('snapshot')).stdout);
  expect(await cli.json('plan', '--snapshot', taken)).toEqual([planned]);

  const { status, stdout, stderr } = await cli.run('run-once');
  expect([status, hetzner.servers.length]).toEqual([0, 2]);
  expect(stdout).toMatch(/web +add +ok/);
  expect(
    stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).msg),
  ).toContainEqual(expect.stringContaining('joined'));

  expect(await cli.json('machine', 'list')).toMatchObject(Array(2).fill({ pool: 'web', state: 'active', iaas: 'hz' }));
  expect(await cli.json('status')).toMatchObject([
    {
      pool: 'web',
      size: 2,
      load: { units: 0, slots: 8 },
      costPerHour: { EUR: expect.any(Number) },
      lastDecision: { action: 'add' },
    },
  ]);
  const [{ id }, ...others] = await cli.json('event', 'list', '--pool', 'web', '--action', 'add', '--since', '1h');
  expect(others).toEqual([]);
  expect((await cli.run('event', 'show', id)).stdout).toMatch(/Why: .*minNodes[^]*joined as node/);
  for (const filter of [['--failed'], ['--running'], ['--until', '2001-01-01'], ['--pool', '{"$ne":1}']]) {
    expect(await cli.json('event', 'list', ...filter)).toEqual([]);
  }
  const filled = cli.write('snapshot.json', (await cli.run('snapshot')).stdout);
  expect(await cli.json('plan', '--snapshot', filled)).toMatchObject([{ add: [], remove: [] }]);
});

test('a partial add exits 1, and the queries of the docs explain the history', async () => {
  hetzner.fail('POST /servers', 'resource_limit_exceeded');
  const { status, stdout } = await cli.run('run-once', '--json');
  expect([status, JSON.parse(stdout)[0].error]).toEqual([1, expect.stringContaining('1 of 2 failed')]);
  await cli.json('rule', 'set', 'web', '--min-nodes', '0');
  const [{ name }] = hetzner.servers;
  await cli.json('run-once');
  expect(hetzner.servers).toEqual([]);
  const [removal] = await cli.json('event', 'list', '--action', 'remove');
  expect((await cli.run('event', 'show', removal.id)).stdout).toMatch(
    /EVIDENCE[^]*drained and seen empty \(node closed/,
  );

  const answers = [];
  for (const query of codeBlocks('docs/running/events.md', 'js'))
    answers.push(await evaluateMongosh(db, query.replace('web-1f3a9c07be', name)));
  expect(answers).toMatchObject([
    [
      {
        reasons: [
          { message: expect.stringContaining('minNodes') },
          ...Array(answers[0][0].reasons.length - 1).fill({}),
        ],
      },
    ],
    [{ error: expect.stringContaining('quota') }],
    [{ action: 'add' }, { action: 'remove' }],
    [{ previousRule: { minNodes: 2 }, rule: { minNodes: 0 } }, {}],
    [{ added: 1, removed: 1 }],
  ]);
});

test('machines are added, released, adopted and removed by hand', async () => {
  const { machines } = await cli.json('machine', 'add', 'web');
  const [{ id, cloudId }] = machines;
  await cli.json('machine', 'release', id);
  expect([hetzner.servers[0].labels, await cli.json('machine', 'list')]).toEqual([{}, []]);

  const adopt = ['machine', 'adopt', '--pool', 'web', '--iaas', 'hz', cloudId];
  expect(await cli.json(...adopt, '--dry-run')).toMatchObject([{ name: id, result: 'would be adopted' }]);
  expect(hetzner.servers[0].labels).toEqual({});
  await cli.json(...adopt);
  expect(await cli.json(...adopt)).toMatchObject([{ result: 'already adopted' }]);

  await cli.json('machine', 'remove', cloudId);
  expect(hetzner.servers).toEqual([]);
  expect((await cli.run('machine', 'remove', id)).status).toBe(2);
});

test.each(['SIGTERM', 'SIGINT', 'SIGKILL'] as const)(
  'after %s in the middle of an add, the next daemon finishes it',
  async (signal) => {
    const release = hetzner.holdActions('create_server');
    const first = cli.start('daemon');
    await eventually('both are ordered', () => hetzner.servers.length === 2);
    expect((await first.stop(signal)).status).toBe(signal === 'SIGKILL' ? null : 0);
    release();
    cli.start('daemon');
    await eventually('both have joined', async () => (await machinesIn('active')) === 2);
    expect(hetzner.servers).toHaveLength(2);
    expect(await db.collection('events').findOne({ action: 'add' })).toMatchObject({
      running: false,
      interrupted: true,
    });
  },
);

test('event cancel makes the daemon give back what has not joined', async () => {
  boots = false;
  cli.start('daemon');
  await eventually('both are booting', async () => (await machinesIn('booting')) === 2);
  await cli.json('rule', 'set', 'web', '--min-nodes', '0');
  const [{ id }] = await cli.json('event', 'list', '--running');
  await cli.json('event', 'cancel', id);
  await eventually('both are gone', async () => (await machinesIn('gone')) === 2);
  expect(hetzner.servers).toEqual([]);
});

test('the daemon outlives a cloud and a database that are away for a while', async () => {
  hetzner.fail(/./, 'unauthorized', Infinity);
  const daemon = cli.start('daemon');
  await eventually('it has met the failing cloud', () => daemon.output.stderr.includes('iaas hz'));
  await mongo.server.stop({ doCleanup: false });
  await eventually('it has missed the database', () => daemon.output.stderr.includes('the pass failed'));
  hetzner.clearFaults();
  await mongo.server.start(true);
  await eventually('the pool has grown', async () => (await machinesIn('active')) === 2);
  expect((await daemon.stop()).status).toBe(0);
  expect(daemon.output.stderr).not.toContain(hetzner.token);
});
