import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseRule } from '../../../src/model/rule.js';
import type { ObservedService } from '../../../src/model/snapshot.js';
import type { ClusterView, Provisioner } from '../../../src/provision/provisioner.js';
import { saveRules } from '../../../src/scaler/operator/save-rules.js';
import { plan } from '../../../src/scaler/plan/offline.js';
import { preview } from '../../../src/scaler/preview.js';
import { scratchFolder } from '../../support/exec.js';
import { newGate } from '../../support/wait.js';
import { intercept, useWorlds, WEB_RULE } from '../../support/world.js';

const newWorld = useWorlds();
const SHOP = { name: 'shop', maxReplicas: 40, target: { rps: 100 }, scaleDownAfter: '3m' };

/** A pool of four replicas on one node, whose signal is read from a file by a command. */
async function shopWorld(rule: object = {}) {
  const file = join(scratchFolder(), 'rps');
  const world = await newWorld({
    rule: { services: [SHOP], ...rule },
    config: { signals: { rps: { command: ['cat', file] } } },
  });
  const shop: ObservedService = { name: 'shop', replicas: 0, version: '0' };
  const setCount = (replicas: number) => {
    Object.assign(shop, { replicas, version: String(Number(shop.version) + 1) });
    world.cluster.setLoad('web', replicas, { app: 'shop' });
  };
  const scale: NonNullable<Provisioner['scale']> = async ({ service, replicas }) =>
    service.version === shop.version && (setCount(replicas), true);
  const listing = { services: async () => [{ ...shop }, { name: 'agent', replicas: 0, global: true }] };
  const cluster = Object.assign(world.cluster, { scale });
  intercept(cluster, 'observe', async (proceed) => ({ ...((await proceed()) as ClusterView), ...listing }));
  const setSignal = (value: number | string) => writeFileSync(file, String(value));
  setCount(4);
  setSignal(400);
  await world.pass();
  await world.events.deleteMany({});
  return { ...world, cluster, shop, listing, setCount, setSignal };
}

test('one pass orders the machines and sets the count, each in an event with the figures', async () => {
  // A rebalance after the add would race with the new replicas for the new nodes.
  const world = await shopWorld({ preventRebalance: true });
  world.setSignal(1200);
  const { errors } = await world.pass();
  expect([errors, world.shop.replicas, world.loads()]).toEqual([[], 12, [4, 4, 4]]);
  const [add, scale, ...others] = await world.history();
  expect([add.action, add.plan?.add.length, others]).toEqual(['add', 2, []]);
  expect(scale).toMatchObject({ action: 'scale', plan: { scale: [{ service: 'shop', from: 4, to: 12 }] } });
  expect(scale.reasons[0].message).toContain('rps is 1200, at 100 a replica');
  expect(scale.steps.at(-1)?.message).toBe('shop: replicas set from 4 to 12');
  expect((await world.pass()).actions).toEqual([]);
});

test('the count falls to the most that scaleDownAfter has needed, and the nodes follow', async () => {
  const world = await shopWorld();
  const counts = [];
  for (const rps of [1200, 700, 300, 300, 300, 300, 300]) {
    world.setSignal(rps);
    await world.pass();
    await world.elapse(61);
    counts.push(world.shop.replicas);
  }
  expect(counts).toEqual([12, 12, 12, 12, 7, 3, 3]);
  await world.pass();
  expect(world.loads().length).toBeLessThan(3);
});

test.each(['', 'NaN', 'oops'])(
  'a signal that reads %j lowers nothing, removes nothing, and restarts the wait',
  async (text) => {
    const world = await shopWorld();
    world.setSignal(1200);
    await world.pass();
    world.setSignal(100);
    await world.watch(2);
    world.setSignal(text);
    world.setCount(4);
    const { errors, codes } = await world.watch(4);
    expect(errors).toEqual([expect.stringContaining('signal rps could not be read')]);
    expect(codes).toEqual(expect.arrayContaining(['replicas-unknown', 'held']));
    expect([world.shop.replicas, world.loads().length]).toEqual([4, 3]);
    world.setSignal(100);
    await world.watch(2);
    expect(world.shop.replicas).toBe(4);
    await world.watch(2);
    expect(world.shop.replicas).toBe(1);
  },
);

test('time in which nothing watched does not count toward scaleDownAfter', async () => {
  const world = await shopWorld();
  world.setSignal(100);
  await world.watch(1);
  await world.elapse(86_400);
  await world.pass();
  expect(world.shop.replicas).toBe(4);
});

test("someone else's count stands for a while, and a pause holds every change", async () => {
  const world = await shopWorld();
  world.setCount(2);
  expect((await world.pass()).codes).toContain('replicas-held');
  await world.pools.updateOne({ _id: 'web' }, { $set: { paused: { by: 'test', at: new Date() } } });
  await world.watch(2);
  expect(world.shop.replicas).toBe(2);
  await world.pools.updateOne({ _id: 'web' }, { $unset: { paused: '' } });
  await world.pass();
  expect(world.shop.replicas).toBe(4);
});

test('a service that is changed between the reading and the request is left as it is', async () => {
  const world = await shopWorld({ maxContainerCount: 40 });
  intercept(world.cluster, 'scale', (proceed) => (world.setCount(5), proceed()));
  world.setSignal(1200);
  const { errors } = await world.pass();
  expect([errors, world.shop.replicas]).toEqual([[], 5]);
  expect((await world.history())[0].steps.at(-1)?.message).toContain('changed by someone else');
});

test('after a refused change it backs off, and rents no more ahead of the next try', async () => {
  const world = await shopWorld();
  const mend = intercept(world.cluster, 'scale', () => Promise.reject(new Error('permission denied')));
  world.setSignal(800);
  expect((await world.pass()).errors).toEqual(['shop: permission denied']);
  world.setSignal(4000);
  expect((await world.pass()).codes).toContain('replicas-held');
  await world.endBackoffs();
  await world.pass();
  expect((await world.history()).filter(({ action }) => action === 'add')).toHaveLength(1);
  mend();
  await world.endBackoffs();
  await world.pass();
  expect([world.shop.replicas, (await world.pools.findOne({ _id: 'web' }))?.backoffs]).toEqual([40, {}]);
});

test('while a change is under way, no other is sent and the nodes that were rented for it stay', async () => {
  const world = await shopWorld();
  const slow = newGate();
  intercept(world.cluster, 'scale', (proceed) => slow.pass().then(proceed));
  world.setSignal(1200);
  const first = await world.startPass();
  await slow.reached;
  await first.visits[0].actions[0];
  const { actions, codes } = await world.pass();
  slow.open();
  await first.done;
  expect([actions, codes.includes('surplus'), world.loads()]).toEqual([[], true, [4, 4, 4]]);
});

test('the nodes still grow while the services cannot be read', async () => {
  const world = await shopWorld();
  world.listing.services = () => Promise.reject(new Error('timed out'));
  world.setCount(8);
  expect((await world.pass()).errors).toEqual(['stale: the services could not be read: timed out']);
  expect(world.loads()).toEqual([4, 4]);
});

test('a snapshot plans as the live pool does, timers and misspelt names included', async () => {
  const world = await shopWorld({ services: [SHOP, { ...SHOP, name: 'agnet' }] });
  for (const rps of [1200, 100]) {
    world.setSignal(rps);
    await world.pass();
    world.setSignal(rps * 2);
    const [{ snapshot, plan: live, errors }] = await preview((await world.instance()).app);
    expect(plan(JSON.parse(JSON.stringify(snapshot)))).toEqual(live);
    expect([...(live?.scale ?? []), ...(live?.enough ?? [])]).toHaveLength(1);
    expect(errors).toEqual([expect.stringContaining('did you mean "agent"?')]);
  }
});

test('saving refuses a service that is global or in another rule, and warns of a wrong name', async () => {
  const world = await shopWorld();
  const save = (fields: object) => {
    const written = { ...WEB_RULE, pool: 'jobs', ...fields };
    return saveRules(world.app, [{ written, rule: parseRule(written) }], 'jobs.yaml');
  };
  await expect(save({ services: [SHOP] })).rejects.toThrow(
    'jobs.yaml: pool jobs: services[0]: shop is in the rule of pool web too',
  );
  await expect(save({ services: [{ ...SHOP, name: 'agent' }] })).rejects.toThrow('it has no count to set');
  expect(await world.app.rules.list()).toHaveLength(1);
  expect((await save({ services: [{ ...SHOP, name: 'shp' }] }))[0].warnings).toEqual([
    expect.stringContaining('did you mean "shop"?'),
  ]);

  Object.assign(world.cluster, { scale: undefined, refusesUsage: 'requests decide placement' });
  await expect(save({ services: [{ ...SHOP, name: 'api' }] })).rejects.toThrow('which sets no replica counts');
  await expect(save({ targetUsage: { cpu: '70%' } })).rejects.toThrow('requests decide placement');
});

test('a service that two stored rules claim is left alone by both', async () => {
  const world = await shopWorld();
  await world.setRule({ pool: 'jobs', minNodes: 0, services: [SHOP] });
  world.setSignal(1200);
  const { errors } = await world.pass();
  expect(errors.map((error) => /in the rule of pool (\w+) too/.exec(error)?.[1])).toEqual(['web', 'jobs']);
  expect([world.shop.replicas, world.loads()]).toEqual([4, [4]]);
});
