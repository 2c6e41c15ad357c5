import { describe, expect, test } from 'vitest';
import { UnansweredError } from '../../src/plugin/errors.js';
import { resume } from '../../src/scaler/operator/pause.js';
import { readStatus } from '../../src/scaler/status.js';
import { intercept, retouch, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const SMALL = { iaas: 'sim', type: 'small' };

const statusOf = async (world: World) => (await readStatus((await world.instance()).app))[0];

function countCreates(world: World) {
  const creates = { count: 0 };
  intercept(world.cloud, 'create', (proceed) => (creates.count++, proceed()));
  return creates;
}

test('a create that lands after its timeout is not made again', async () => {
  const world = await newWorld({ rule: { waitNewNode: '5m' } });
  const landings: Promise<unknown>[] = [];
  let searches = 0;
  let land = () => {};
  intercept(world.cloud, 'create', (proceed) => {
    landings.push(new Promise<void>((resolve) => (land = resolve)).then(proceed));
    throw new UnansweredError('create took longer than 2s');
  });
  // Longer than a list may lag.
  intercept(world.cloud, 'find', (proceed) => (++searches === 20 && land(), proceed()));
  expect((await world.pass()).errors).toEqual([]);
  await world.endBackoffs();
  await world.pass();
  expect([landings.length, world.cloud.machines.size]).toEqual([1, 1]);
});

test('a create that got no answer counts toward the cap for ten watched minutes', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.3, maxHourlyCost: 0.01 } });
  const heal = intercept(world.cloud, 'create', () => Promise.reject(new UnansweredError('create took too long')));
  await world.pass();
  heal();
  await world.elapse(3 * 3600);
  await world.watch(9);
  expect(world.cloud.machines.size).toBe(0);
  await world.watch(2);
  expect(world.cloud.machines.size).toBe(1);
});

describe('machines that never join', () => {
  async function withBrokenTemplate(rule: object = {}) {
    const world = await newWorld({ rule: { minNodes: 3, waitNewNode: 0.3, ...rule } });
    world.cluster.options.bootMs = Infinity;
    const creates = countCreates(world);
    /** How many machines a pass rents, once any back-off is over. */
    const rented = async (seconds = 600) => {
      const before = creates.count;
      await world.pass();
      await world.elapse(seconds);
      return creates.count - before;
    };
    return { world, rented };
  }

  test('count toward the cap until their started hour ends', async () => {
    const templates = [{ ...SMALL, pricePerHour: 0.1, billing: 'hour' }];
    const { world, rented } = await withBrokenTemplate({ maxHourlyCost: 0.3, templates });
    expect([await rented(1000), await rented(1000), await rented(1000)]).toEqual([3, 0, 0]);
    const { reasons } = await statusOf(world);
    expect(reasons.map(({ message }) => message).join()).toContain('3 ended machines still paid for');
    await world.elapse(700);
    expect(await rented()).toBe(1);
  });

  test('open the breaker, which rents one at a time and says why, until a trial joins', async () => {
    const { world, rented } = await withBrokenTemplate();
    expect([await rented(), await rented(), await rented()]).toEqual([3, 1, 1]);
    expect((await statusOf(world)).breakers).toMatchObject([
      { template: 0, misses: 5, cause: expect.stringContaining('did not join within 0.3s') },
    ]);
    world.cluster.options.bootMs = 0;
    expect([await rented(), await rented()]).toEqual([1, 2]);
    expect((await statusOf(world)).breakers).toEqual([]);
  });

  test.each([
    ['resume', (world: World) => resume(world.app, 'web')],
    ['a changed template', (world: World) => world.setRule({ minNodes: 3, templates: [{ ...SMALL, zone: 'b' }] })],
  ])('are forgiven by %s', async (_, forgive) => {
    const { world, rented } = await withBrokenTemplate();
    await rented();
    await forgive(world);
    world.cluster.options.bootMs = 0;
    expect(await rented()).toBe(3);
  });

  test("leave the rule's other templates to be rented", async () => {
    const { world, rented } = await withBrokenTemplate({ templates: [SMALL, { ...SMALL, type: 'large' }] });
    await rented();
    await world.setRule({ minNodes: 3, templates: [SMALL, { ...SMALL, type: 'large' }] });
    const passes = [await world.startPass(), await world.startPass()];
    world.cluster.options.bootMs = 0;
    await Promise.all(passes.map(({ done }) => done));
    const rentals = (await world.machines()).map(({ metadata, trial }) => [metadata.type, trial]);
    expect(rentals.sort()).toEqual([
      ['large', undefined],
      ['large', undefined],
      ['small', 'template'],
    ]);
  });
});

describe('machines that join and take no work', () => {
  async function withUselessNodes(changes: object, unit: object = {}, template: object = {}) {
    const rule = { minNodes: 0, maxNodes: 6, waitNewNode: '2m', templates: [{ ...SMALL, ...template }] };
    const world = await newWorld({ rule });
    const heal = [retouch(world, () => changes)];
    const place = Reflect.get(world.cluster, 'place');
    Object.assign(world.cluster, { place: () => false });
    heal.push(() => void Object.assign(world.cluster, { place }));
    world.cluster.setLoad('web', 1, { memory: 2 ** 28, ...unit });
    return { world, creates: countCreates(world), heal: () => heal.forEach((undo) => undo()) };
  }

  test('are counted on for a while for a device that their template declares', async () => {
    const gpu = { resources: { 'amd.com/gpu': 1 } };
    const { world, creates } = await withUselessNodes({}, gpu, gpu);
    for (let pass = 0; pass < 4; pass++) await world.pass();
    expect(creates.count).toBe(1);
  });

  test.each([
    ['a taint', { taints: [{ key: 'readiness.k8s.io/storage', effect: 'NoSchedule' }] }, 'readiness.k8s.io/storage'],
    ['a cause that the scheduler keeps to itself', {}, 'was given none of the work'],
  ])('for %s are given back, and after two the unit rents only trials', async (_, changes, cause) => {
    const { world, creates } = await withUselessNodes(changes);
    await world.watch(5);
    expect([creates.count, world.cloud.machines.size]).toEqual([2, 0]);
    expect((await statusOf(world)).reasons.map(({ message }) => message).join()).toContain(cause);
    await world.watch(16);
    // The waits between trials double: 2, 4 and 8 minutes.
    expect(creates.count).toBe(4);
  });

  test('stop counting against their unit once a trial takes it', async () => {
    const { world, heal } = await withUselessNodes({});
    await world.watch(5);
    heal();
    await world.watch(4);
    expect(world.loads()).toEqual([1]);
    expect((await world.pools.findOne())?.misses ?? {}).toEqual({});
  });
});

describe('machines whose nodes can take no work at all', () => {
  test('because they join closed are awaited, then reported, and not rented without end', async () => {
    const world = await newWorld({ rule: { maxNodes: 8, waitNewNode: '2m' } });
    retouch(world, () => ({ state: 'cordoned' }));
    await world.watch(1);
    expect(world.cloud.machines.size).toBe(1);
    await world.watch(14);
    const { held, breakers } = await statusOf(world);
    expect([world.cloud.machines.size, breakers.length]).toEqual([3, 1]);
    expect(held).toMatchObject(Array(3).fill({ why: 'was closed when it joined, and has stayed so' }));
  });

  test('because each goes down just after it joins open the breaker', async () => {
    const world = await newWorld({ rule: { maxNodes: 8, waitNewNode: '10m' } });
    const down = new Set<string>();
    retouch(world, ({ id }) => (down.has(id) ? { state: 'unready' } : {}));
    for (let pass = 0; pass < 6; pass++) {
      await world.pass();
      for (const { name } of world.cluster.nodesOf('web')) down.add(name);
    }
    expect(world.cloud.machines.size).toBe(3);
    expect((await statusOf(world)).breakers).toMatchObject([{ cause: expect.stringContaining('went down') }]);
  });

  test('are not those that go down together', async () => {
    const world = await newWorld({ rule: { minNodes: 4 } });
    const nodes = await world.withNodes(0, 0, 0, 0);
    retouch(world, ({ id }) => (nodes.some(({ name }) => name === id) ? { state: 'unready' } : {}));
    await world.pass();
    expect([world.cloud.machines.size, (await statusOf(world)).breakers]).toEqual([8, []]);
  });
});

test('nodes that the count scaler rents for pinned units are no misses', async () => {
  const world = await newWorld({ rule: { maxContainerCount: 2, waitNewNode: '1m' } });
  await world.pass();
  world.cluster.setLoad('web', 4, { pinned: true });
  const creates = countCreates(world);
  await world.watch(5);
  expect([creates.count, world.loads()]).toEqual([1, [4, 0]]);
  expect((await world.pools.findOne())?.misses ?? {}).toEqual({});
});
