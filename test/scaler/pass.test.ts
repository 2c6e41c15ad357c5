import { expect, test } from 'vitest';
import { BSON } from 'mongodb';
import { runDaemon } from '../../src/scaler/daemon.js';
import { runPass } from '../../src/scaler/pass.js';
import { preview } from '../../src/scaler/preview.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, useWorlds, WEB_RULE, type World } from '../support/world.js';

const newWorld = useWorlds();

function interceptRead(world: World, around: (pool: string) => unknown) {
  intercept(world.cluster, 'observe', async (proceed) => {
    const view = (await proceed()) as { pools: string[]; read(pool: string): unknown };
    return { ...view, read: async (pool: string) => (await around(pool), view.read(pool)) };
  });
}

test('an idle pass takes no lock, writes nothing, and makes as many requests for 300 pools as for one', async () => {
  const requests = [];
  for (const count of [1, 300]) {
    const world = await newWorld({ rule: { minNodes: 0 } });
    const rules = Array.from({ length: count }, (_, i) => ({ ...WEB_RULE, pool: `pool-${i}`, minNodes: 0 }));
    await world.db.collection('rules').insertMany(rules);
    await world.db.command({ profile: 2 });
    expect(await runPass(world.app, { patient: false })).toHaveLength(count + 1);
    await world.db.command({ profile: 0 });
    const made = await world.db.collection('system.profile').find({ appName: 'poolscale' }).toArray();
    expect(new Set(made.map(({ op }) => op))).not.toContain('update');
    requests.push(made.length);
  }
  expect(requests[0]).toBeGreaterThan(0);
  expect(requests[0]).toBeLessThanOrEqual(8);
  expect(requests[1]).toBe(requests[0]);
});

test('the default rule serves each pool without a rule, and a disabled rule does not fall through to it', async () => {
  const world = await newWorld({ rule: { enabled: false } });
  await world.setRule({ pool: '*' });
  world.cluster.setLoad('web', 8);
  world.cluster.setLoad('batch', 8);
  await world.pass();
  expect([world.loads('web'), world.loads('batch')]).toEqual([[], [4, 4]]);
});

test('the default rule brings a pool that only its demand names up from zero', async () => {
  const world = await newWorld({
    rule: { pool: '*', minNodes: 0 },
    config: { demand: { ci: { command: ['echo', '5'] } } },
  });
  expect((await preview(world.app)).map(({ record }) => record.pool)).toEqual(['ci']);
  await world.pass();
  expect(world.loads('ci')).toHaveLength(2);
});

test("a preview has the default rule's pools while a pass is looking for them too", async () => {
  const world = await newWorld({ rule: { pool: '*' } });
  world.cluster.setLoad('batch', 8);
  const readings = await world.app.turns.take('*', () => preview(world.app));
  expect(readings.map(({ record }) => record.pool)).toEqual(['batch']);
});

test("a bad stored rule is its own pool's error, and the other pools are scaled", async () => {
  const world = await newWorld();
  await world.db.collection('rules').insertOne({ pool: 'broken', maxContainerCount: -1 });
  const { visits } = await world.pass();
  expect(visits.map(({ pool, errors }) => [pool, errors])).toEqual([
    ['broken', [expect.stringContaining('maxContainerCount must be above 0')]],
    ['web', []],
  ]);
  expect(world.loads()).toEqual([0]);
});

test.each([
  [{ provisioner: 'k8s' }, 'provisioner k8s is not in the config'],
  [{ templates: [{ iaas: 'ec2' }] }, 'templates[0]: iaas ec2 is not in the config'],
  [{ templates: [{ iaas: 'sim', type: 'huge' }] }, 'templates[0]: there is no type huge'],
])('reports a rule that the config cannot serve: %j', async (rule, message) => {
  const world = await newWorld({ rule });
  expect((await world.pass()).errors).toEqual([expect.stringContaining(message)]);
  expect(world.cloud.machines.size).toBe(0);
});

test('a pool whose read hangs delays no other, and is not planned again meanwhile', async () => {
  const world = await newWorld({ config: { interval: 0.05 } });
  await world.setRule({ pool: 'slow' });
  const gate = newGate();
  const reads = { slow: 0, web: 0 };
  interceptRead(world, (pool) => (reads[pool as 'slow' | 'web']++, pool === 'slow' && gate.pass()));
  const { app, stop } = await world.instance();
  const daemon = runDaemon(app);
  await eventually('web has been read more often than passes may pile up', () => reads.web > 40);
  world.cluster.setLoad('web', 8);
  await eventually('web has grown', () => world.loads().length === 2);
  expect(reads.slow).toBe(1);
  gate.open();
  await eventually('slow has grown', () => world.loads('slow').length === 1);
  stop();
  await daemon;
});

test('the daemon runs passes on a cron expression', async () => {
  const world = await newWorld();
  const { app, stop } = await world.instance();
  const daemon = runDaemon(app, { cron: '* * * * * *' });
  await eventually('it has grown', () => world.loads().length === 1);
  world.cluster.setLoad('web', 8);
  await eventually('it has grown again', () => world.loads().length === 2);
  stop();
  await daemon;
  expect(await world.events.countDocuments({ running: true })).toBe(0);
});

test('names that look like operators or paths stay text', async () => {
  const pool = '$where/a.b {"$ne":1} ü';
  const world = await newWorld({ rule: { pool } });
  intercept(world.cluster, 'observe', async (_, { machines }) => ({
    pools: [],
    read: async () => ({
      nodes: machines.map(({ key }) => ({ id: `$${key}`, machine: key, state: 'ready', units: [] })),
      pending: [],
    }),
  }));
  expect((await world.pass()).errors).toEqual([]);
  expect((await world.history())[0].target.value).toBe(pool);
  const [{ name, labels }] = world.cloud.machines.values();
  expect([name, labels['poolscale-pool']]).toEqual([
    expect.stringMatching(/^[a-z0-9-]+$/),
    expect.stringMatching(/^[a-z0-9-]+$/),
  ]);
  expect((await world.pass()).actions).toEqual([]);
});

test('an event stays small when a plan has tens of thousands of moves', async () => {
  const world = await newWorld({ rule: { maxContainerCount: 100_000, minNodes: 2 } });
  await world.pass();
  const [full] = world.cluster.nodesOf('web');
  full.units = Array.from({ length: 60_000 }, (_, i) => ({ id: String(i).padStart(300, 'u') }));
  intercept(world.cluster, 'move', () => undefined);
  await world.pass();
  const event = (await world.history()).at(-1)!;
  expect([event.action, event.error, event.plan?.moves.length]).toEqual(['rebalance', undefined, 200]);
  expect(BSON.calculateObjectSize(event)).toBeLessThan(2_000_000);
});

test('a preview counts orphans as a pass would, and changes nothing', async () => {
  const world = await newWorld();
  await world.foreignMachine('orphan');
  world.cluster.setLoad('web', 8);
  const [{ plan }] = await preview(world.app);
  expect([plan?.add.length, await world.machines(), await world.history()]).toEqual([1, [], []]);
  await world.pass();
  expect(world.cloud.machines.size).toBe(2);
});
