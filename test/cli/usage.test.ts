import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { newWorkspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';

const mongo = await startMongo();

const unit = (id: string, app: string, used: object | undefined, reserved = {}) => ({ id, app, used, ...reserved });
const UNITS = [
  unit('shop.1', 'shop', { cpu: 1, memory: '1Gi' }, { memory: '256Mi' }),
  unit('db.1', 'db', { cpu: 0.5, memory: '256Mi' }, { memory: '4Gi', cpu: 0.5 }),
  unit('cron.1', 'cron', undefined),
];

/** An exec cluster that reports use and a service, and writes down what it is asked to scale. */
async function workspace(rule: object) {
  const space = newWorkspace({
    installation: 'test',
    mongodb: { url: mongo.database().url },
    provisioners: { own: { type: 'exec', command: ['sh', 'cluster.sh'] } },
    signals: { rps: { command: ['echo', '250'] } },
  });
  afterTest.push(space.remove);
  const nodes = [{ id: 'n1', cpu: 4, memory: '8Gi', units: UNITS }];
  space.write('observed.json', JSON.stringify([{ pool: 'web', nodes, services: [{ name: 'shop', replicas: 1 }] }]));
  space.write('cluster.sh', 'if [ "$1" = observe ]; then cat observed.json; else cat > "$1.json"; fi');
  await space.applyRules({ pool: 'web', ...rule });
  return space;
}

test('status shows what is reserved beside what is used, and check names the services that are far off', async () => {
  const space = await workspace({ maxContainerCount: 10 });
  const { stdout } = await space.run('status', '--verbose');
  expect(stdout).toMatch(/^web +steady .* 38% cpu, \d+% memory /m);
  expect(stdout).toContain('cpu:     1.5 used (1 unit not measured), 0.5 reserved, of 4');
  expect(stdout).toContain('memory:  1.25 GiB used (1 unit not measured), 4.25 GiB reserved, of 8 GiB');
  expect((await space.json('status'))[0].usage).toMatchObject({
    cpu: { used: 1.5, reserved: 0.5, capacity: 4 },
    unmeasured: 1,
  });
  const checked = (await space.run('check')).stdout;
  expect(checked).toMatch(/service shop.*reserves 256 MiB a unit, and its busiest was seen to use 1 GiB.*reserve more/);
  expect(checked).toMatch(/service db.*reserves 4 GiB a unit, and its busiest was seen to use 256 MiB.*reserve less/);
  expect(checked).toMatch(/signal rps.*is 250/s);
  expect(checked).not.toContain('service cron');
});

test('plan previews a change of count, and run-once makes it', async () => {
  const space = await workspace({
    maxContainerCount: 10,
    services: [{ name: 'shop', maxReplicas: 9, target: { cpu: 0.5, rps: 100 } }],
  });
  expect((await space.run('plan')).stdout).toContain('+ shop: 1 → 3 replicas');
  expect((await space.run('status', '--verbose')).stdout).toMatch(/ shop 1 .*service: shop has 1 replica\n/s);
  expect(await space.json('run-once')).toMatchObject([{ action: 'scale' }]);
  expect(JSON.parse(readFileSync(join(space.folder, 'scale.json'), 'utf8'))).toMatchObject({
    pool: 'web',
    service: 'shop',
    replicas: 3,
  });
});

test('rule set takes a target, and rule list shows it', async () => {
  const space = await workspace({ maxContainerCount: 10 });
  await space.json('rule', 'set', 'web', '--target-usage', 'cpu=70%,memory=0.8', '--usage-window', '1m');
  expect((await space.run('rule', 'list')).stdout).toContain('70% cpu used, 80% memory used, 10 units a node');
  const { status, stderr } = await space.run('rule', 'set', 'web', '--target-usage', 'cpu=70');
  expect([status, stderr]).toEqual([
    2,
    expect.stringContaining('targetUsage.cpu (--target-usage) must be a share from 1% to 100%'),
  ]);
});
