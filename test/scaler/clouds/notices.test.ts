import { describe, expect, test } from 'vitest';
import { takeNotices } from '../../../src/scaler/notices.js';
import { IMAGE } from '../../support/aws/index.js';
import { intercept } from '../../support/world.js';
import { A, B, useCloudWorlds } from './world.js';

const { onAws } = useCloudWorlds();
const WARNING = 'EC2 Spot Instance Interruption Warning';
const RECOMMENDATION = 'EC2 Instance Rebalance Recommendation';
const DAY = 86_400_000;

/** One full spot node in the cheaper of two zones, which is all that the rule allows. */
async function withNode({ queue = false, spot = true } = {}) {
  const site = await onAws([{ type: 'm5.large', zone: [A, B], image: IMAGE, spot }], { maxNodes: 1 }, { queue });
  const { world } = site;
  await site.growTo(1);
  const [{ id }] = site.rented();
  const steps: string[] = [];
  for (const verb of ['cordon', 'drain'] as const) {
    intercept(world.cluster, verb, (proceed) => {
      steps.push(`${verb} with ${world.cluster.nodes.size} nodes`);
      return proceed();
    });
  }
  const hear = () => takeNotices(world.app);
  const orders = async () => (await world.machines()).map(({ replace }) => replace);
  const warnings = () => world.logs.filter((line) => line.includes('could not be read'));
  return { ...site, id, steps, hear, orders, warnings };
}

type Site = Awaited<ReturnType<typeof withNode>>;

describe('a notice closes the node, replaces it and drains it in one pass, and its offer is avoided', () => {
  test.each<[string, boolean, (site: Site) => void]>([
    ['when polling finds the capacity taken back', false, ({ cloud, id }) => cloud.interrupt(id)],
    ['when polling finds it marked', false, ({ cloud, id }) => cloud.interrupt(id, 'marked-for-termination')],
    ['when the queue has a warning', true, ({ cloud, id }) => cloud.publish(WARNING, id)],
    [
      'when a retirement is due',
      false,
      ({ cloud, id }) => cloud.schedule(id, 'instance-retirement', new Date(Date.now() + 170_000)),
    ],
    [
      'when a warning follows a recommendation',
      true,
      ({ cloud, id }) => [RECOMMENDATION, WARNING, RECOMMENDATION].forEach((type) => cloud.publish(type, id)),
    ],
  ])('%s', async (_, queue, announce) => {
    const site = await withNode({ queue });
    const { world, cloud } = site;
    const [{ name }] = site.rented();
    announce(site);
    await site.hear();
    expect((await world.pass()).errors).toEqual([]);
    expect(site.steps).toEqual([expect.stringContaining('cordon'), 'drain with 2 nodes']);
    expect([site.rented(), world.loads(), cloud.queue]).toMatchObject([[{ zone: B, spot: true }], [4], []]);
    expect(await site.offers()).toMatchObject([
      { zone: A, available: false, why: expect.stringContaining(name) },
      { zone: B, available: true },
    ]);
  });
});

describe('a machine that has time left is replaced before its node is touched', () => {
  test.each<[string, { queue?: boolean; spot?: boolean }, (site: Site) => void]>([
    [
      'for a scheduled retirement',
      { spot: false },
      ({ cloud, id }) => cloud.schedule(id, 'instance-retirement', new Date(Date.now() + 14 * DAY)),
    ],
    [
      'for a retirement in the queue',
      { spot: false, queue: true },
      ({ cloud, id }) =>
        cloud.publish('AWS Health Event', id, { eventTypeCode: 'AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_SCHEDULED' }),
    ],
    ['for a rebalance recommendation', { queue: true }, ({ cloud, id }) => cloud.publish(RECOMMENDATION, id)],
  ])('%s', async (_, options, announce) => {
    const site = await withNode(options);
    const { world } = site;
    announce(site);
    await site.hear();
    expect([(await world.pass()).errors, site.steps, site.rented().length]).toEqual([[], [], 2]);
    expect((await world.pass()).errors).toEqual([]);
    expect(site.steps).toEqual(['cordon with 2 nodes', 'drain with 2 nodes']);
    expect([site.rented().map(({ id }) => id === site.id), world.loads()]).toEqual([[false], [4]]);
  });
});

test('what ends no machine of the ledger is no notice, and still leaves the queue', async () => {
  const { cloud, id, hear, orders, warnings } = await withNode({ queue: true });
  const soon = new Date(Date.now() + DAY);
  cloud.interrupt(id, 'instance-terminated-by-user');
  cloud.schedule(id, 'system-reboot', soon);
  cloud.schedule(id, 'instance-stop', soon, '[Completed] The instance is running on degraded hardware');
  cloud.publish('AWS Health Event', id, { eventTypeCode: 'AWS_EC2_INSTANCE_REBOOT_MAINTENANCE_SCHEDULED' });
  for (let i = 0; i < 12; i++) cloud.publish(WARNING, cloud.addInstance().id);
  cloud.queue.push({ body: 'not JSON' }, { body: '{"detail-type":7}' });
  await hear();
  expect([await orders(), cloud.queue, warnings()]).toEqual([[undefined], [], []]);
});

test('a notice that comes twice and by both ways is recorded once, with two minutes from its time', async () => {
  const { cloud, world, id, hear, orders } = await withNode({ queue: true });
  cloud.publish(WARNING, id);
  const time = new Date(JSON.parse(cloud.queue[0].body).time);
  cloud.queue.push({ ...cloud.queue[0] });
  await hear();
  cloud.interrupt(id);
  await hear();
  expect(await orders()).toMatchObject([{ cause: 'interruption', endsAt: new Date(+time + 120_000) }]);
  expect(await world.events.countDocuments({ action: 'notice' })).toBe(1);
});

test('a warning stays in the queue until the ledger has it', async () => {
  const { cloud, clock, world, id, hear, orders } = await withNode({ queue: true });
  cloud.publish(WARNING, id);
  const undo = intercept(world.app.ledger, 'update', () => Promise.reject(new Error('the database is away')));
  await hear();
  expect([await orders(), cloud.queue.length]).toEqual([[undefined], 1]);
  undo();
  clock.advance(31_000);
  await hear();
  expect([await orders(), cloud.queue]).toMatchObject([[{ cause: 'interruption' }], []]);
});

test('a poll that the policy forbids is reported once and left alone, while the queue is still read', async () => {
  const { cloud, id, hear, orders, warnings } = await withNode({ queue: true });
  cloud.fail('DescribeSpotInstanceRequests', 'UnauthorizedOperation', Infinity);
  cloud.publish(WARNING, id);
  for (let i = 0; i < 3; i++) await hear();
  expect(await orders()).toMatchObject([{ cause: 'interruption' }]);
  expect(warnings()).toEqual([expect.stringContaining('ec2:DescribeSpotInstanceRequests')]);
  expect([/SpotInstanceRequests/, /InstanceStatus/].map((action) => cloud.requestsTo(action).length)).toEqual([1, 1]);
});
