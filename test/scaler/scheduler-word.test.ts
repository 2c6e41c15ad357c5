import { describe, expect, test } from 'vitest';
import type { Unit } from '../../src/model/snapshot.js';
import { type ClusterView, StrandedError } from '../../src/provision/provisioner.js';
import { resume } from '../../src/scaler/operator/pause.js';
import { plan } from '../../src/scaler/plan/offline.js';
import { preview } from '../../src/scaler/preview.js';
import { readCatalogue } from '../../src/scaler/read/catalogue.js';
import { promisedOf } from '../../src/scaler/read/nodes.js';
import { stuckReasons } from '../../src/scaler/health.js';
import { intercept, retouch, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const SMALL = { iaas: 'sim', type: 'small' };
const readingOf = async (world: World) => (await preview((await world.instance()).app))[0];

test("a provisioner is told the templates' labels, so that it can match them as its scheduler would", async () => {
  const world = await newWorld({ rule: { templates: [{ ...SMALL, labels: { disk: 'ssd' } }] } });
  let told;
  intercept(world.cluster, 'observe', (proceed, request) => ((told = request.templateLabels?.()), proceed()));
  await readingOf(world);
  expect(told).toEqual([{ disk: 'ssd' }]);
});

describe('a unit that the scheduler refuses where the planner sees room', () => {
  const MESSAGE = '0/1 nodes are available: 1 node(s) had something unheard of';

  /** One node with room. The scheduler has a rule of its own: `takes` says whether a node gets one of the units. */
  async function withHiddenRule(count: number, takes: (held: Unit[]) => boolean) {
    const world = await newWorld({ rule: { waitNewNode: '5m', scaleDownAfter: '1h' } });
    const [old] = await world.withNodes(1);
    const waiting: Unit[] = Array.from({ length: count }, (_, i) => ({
      id: `api-${i}`,
      app: 'api',
      waitsBecause: MESSAGE,
    }));
    intercept(world.cluster, 'observe', async (proceed) => {
      world.cluster.advance();
      for (const node of world.cluster.nodesOf('web'))
        if (node !== old && takes(node.units)) node.units.push(...waiting.splice(-1));
      const view = (await proceed()) as ClusterView;
      return { ...view, read: async (pool: string) => ({ ...(await view.read(pool)), pending: [...waiting] }) };
    });
    return { world, waiting };
  }

  test('is reported in its words after 30 watched seconds, and not before', async () => {
    const { world } = await withHiddenRule(2, () => false);
    await world.pools.updateOne({ _id: 'web' }, { $set: { paused: { by: 'test', at: new Date() } } });
    await world.pass();
    await world.elapse(20);
    expect((await world.pass()).codes).not.toContain('scheduler-refuses');
    await world.elapse(86_400);
    expect((await world.pass()).codes).not.toContain('scheduler-refuses');
    await world.elapse(31);
    await world.pools.updateOne({ _id: 'web' }, { $unset: { paused: '' } });
    const reading = await readingOf(world);
    expect(stuckReasons(reading)).toMatchObject([
      { code: 'scheduler-refuses', message: expect.stringContaining(MESSAGE) },
    ]);
    expect(reading.plan).toMatchObject({ add: [{ units: ['api-0'] }], unplaceable: ['api-1'] });
    expect(reading.plan?.fitting).toBeUndefined();
    expect(plan(JSON.parse(JSON.stringify(reading.snapshot)))).toEqual(reading.plan);
  });

  test('gets one machine at a time for as long as each helps', async () => {
    const { world, waiting } = await withHiddenRule(3, (held) => !held.some(({ app }) => app === 'api'));
    await world.watch(12);
    const adds = (await world.history()).filter(({ action }) => action === 'add');
    expect([waiting, adds.map(({ plan }) => plan?.add.length)]).toEqual([[], [1, 1, 1]]);
    expect((await world.pools.findOne({ _id: 'web' }))?.disputes).toEqual([]);
  });

  test('gets no second machine until the first is judged, and after two only rare trials', async () => {
    const { world } = await withHiddenRule(3, () => false);
    await world.watch(4);
    expect(world.cloud.machines.size).toBe(2);
    await world.watch(11);
    expect(world.cloud.machines.size).toBe(3);
  });

  test('gets no second machine when the node of the first is ready before the ledger has its join', async () => {
    const { world } = await withHiddenRule(1, () => false);
    await world.watch(1);
    const unjoin = { $set: { state: 'booting' }, $unset: { node: '', joinedAt: '' } } as const;
    const { matchedCount } = await world.ledger.updateOne({ rentedFor: 'api-0' }, unjoin);
    expect([matchedCount, (await readingOf(world)).plan?.add]).toEqual([1, []]);
  });

  test('is not doubted while the scheduler works its way through the others', async () => {
    const { world, waiting } = await withHiddenRule(3, () => false);
    for (; waiting.length > 0; waiting.pop()) {
      expect((await world.pass()).codes).not.toContain('scheduler-refuses');
      await world.elapse(40);
    }
  });
});

test.each([
  ['its count changes', (world: World) => world.cluster.setLoad('web', 3)],
  ['an operator resumes the pool', (world: World) => resume(world.app, 'web')],
])('a drain that left a unit waiting is tried on no other node until %s', async (_, change) => {
  const world = await newWorld();
  await world.withNodes(1, 1, 0);
  let drains = 0;
  const mend = intercept(world.cluster, 'drain', (proceed, _node, moves) =>
    moves.length === 0 ? proceed() : (drains++, Promise.reject(new StrandedError('unit-1 is left waiting for a node'))),
  );
  await world.setRule({ maxRemoveAtOnce: 1, scaleDownRatio: 1.01 });
  for (let pass = 0; pass < 4; pass++) await world.pass().then(world.endBackoffs);
  const { reasons } = (await world.pass()).visits[0];
  expect([drains, world.loads()]).toEqual([1, [1, 1]]);
  expect(reasons).toContainEqual({ code: 'kept-stranded', message: expect.stringContaining('unit-1 is left waiting') });
  mend();
  await change(world);
  await world.pass();
  expect(world.loads()).toHaveLength(1);
});

describe("what a template's nodes carry", () => {
  const GPU = { key: 'gpu', effect: 'NoSchedule' };

  /** A node of each template has come, settled and gone. Gives what a new one is taken to be. */
  async function learn(templates: object[], traits: (id: string, index: number) => object, unit: Partial<Unit> = {}) {
    const world = await newWorld({ rule: { minNodes: 0, templates } });
    retouch(world, ({ id }) =>
      traits(
        id,
        world.cluster.nodesOf('web').findIndex(({ name }) => name === id),
      ),
    );
    world.cluster.setLoad('web', 4, unit);
    await world.watch(6);
    world.cluster.setLoad('web', 0);
    await world.pass();
    expect(world.loads()).toEqual([]);
    return { world, templates: (await readingOf(world)).snapshot?.rule.templates ?? [] };
  }

  test("outlives them, without a host's name, and is not passed to another zone", async () => {
    const labels = (id: string) => ({ labels: { disk: 'ssd', zone: 'a', 'kubernetes.io/hostname': 'other', own: id } });
    const { templates } = await learn(
      ['a', 'b'].map((zone) => ({ ...SMALL, zone })),
      labels,
    );
    expect(templates.map(({ labels }) => labels)).toEqual([{ disk: 'ssd', zone: 'a' }, undefined]);
  });

  test('holds for a machine that is booting, over what was predicted, so that it is not rented twice', async () => {
    const real = { labels: { zone: 'real' } };
    const world = await newWorld({ rule: { minNodes: 1, templates: [SMALL] } });
    intercept(world.cloud, 'describe', async (proceed) => ({
      ...((await proceed()) as object),
      labels: { zone: 'guessed' },
    }));
    retouch(world, () => real);
    await world.watch(2);
    const { record, view, watch } = await readingOf(world);
    const catalogue = await readCatalogue(world.app.clouds, record, world.app);
    const sources = { record, view: view!, watch, catalogue, missing: new Set<string>(), isStopped: () => false };

    expect(catalogue.machines.get(record.machines[0]._id)?.offer.labels).toEqual({ zone: 'guessed' });
    expect(promisedOf(record.machines[0], sources).labels).toEqual(real.labels);
  });

  test('includes a taint that their work tolerates, until an operator resumes the pool', async () => {
    const { world, templates } = await learn([SMALL], () => ({ taints: [GPU] }), { tolerations: [{ key: 'gpu' }] });
    expect(templates[0].taints).toEqual([GPU]);
    await resume(world.app, 'web');
    expect((await readingOf(world)).snapshot?.rule.templates?.[0].taints).toBeUndefined();
  });

  test('includes no taint that was put on later', async () => {
    const world = await newWorld({ rule: { minNodes: 1, templates: [SMALL] } });
    const taints: object[] = [];
    retouch(world, () => ({ labels: {}, taints }));
    await world.watch(6);
    taints.push(GPU);
    await world.watch(1);
    expect((await readingOf(world)).snapshot?.rule.templates?.[0].taints).toBeUndefined();
  });
});

test('a unit that names no pool goes to the cheapest that can hold it', async () => {
  const priced = (pricePerHour: number) => ({ minNodes: 0, templates: [{ ...SMALL, pricePerHour }] });
  const world = await newWorld({ rule: priced(0.02) });
  await world.setRule({ pool: 'a-dear', ...priced(0.7) });
  intercept(world.cluster, 'observe', async (proceed) => ({
    ...((await proceed()) as ClusterView),
    unassigned: [{ id: 'u' }],
  }));
  await world.pass();
  expect((await world.machines()).map(({ pool }) => pool)).toEqual(['web']);
});

describe("another pool's node", () => {
  async function besides(pool: string | undefined, rule?: object, units: Unit[] = []) {
    const world = await newWorld({ rule: { minNodes: 0 } });
    await world.withNodes(1);
    if (rule) await world.setRule({ pool, minNodes: 0, ...rule });
    const neighbours = (own: string) => (own === 'web' ? [{ pool, node: { id: 'other', state: 'ready', units } }] : []);
    intercept(world.cluster, 'observe', async (proceed) => ({ ...((await proceed()) as ClusterView), neighbours }));
    const readings = await preview((await world.instance()).app, { pool: 'web' });
    return readings[0].plan?.moves.map(({ to }) => to);
  }

  test.each([
    ['is in no pool', undefined, undefined, undefined, ['other']],
    ['is kept by its minNodes', 'api', { minNodes: 1 }, undefined, ['other']],
    ['is full by its own rule', 'api', { minNodes: 1, maxContainerCount: 1 }, [{ id: 'x' }], []],
    ['is kept as headroom', 'api', { minNodes: 1, headroom: 2 }, undefined, []],
    ['could as well be emptied into this pool, which comes later by name', 'api', {}, [{ id: 'x' }], []],
    ['could as well be emptied into this pool, which comes earlier', 'workers', {}, [{ id: 'x' }], ['other']],
  ])('that %s', async (_, pool, rule, units, targets) => expect(await besides(pool, rule, units)).toEqual(targets));
});

test('what a provisioner finds wrong in the workload reaches the plan, and an old release is stuck', async () => {
  const world = await newWorld();
  const notices = [{ code: 'old-release', message: 'shop has a new release' }];
  await world.withNodes(1);
  intercept(world.cluster, 'observe', async (proceed) => {
    const view = (await proceed()) as ClusterView;
    return { ...view, read: async (pool: string) => ({ ...(await view.read(pool)), notices }) };
  });
  expect(stuckReasons(await readingOf(world))).toEqual(notices);
});
