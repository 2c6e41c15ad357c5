import { describe, expect, test } from 'vitest';
import { IaasError } from '../../src/plugin/errors.js';
import { runPass } from '../../src/scaler/pass.js';
import { readStatus } from '../../src/scaler/status.js';
import { eventually } from '../support/wait.js';
import { intercept, retouch, useWorlds, type World } from '../support/world.js';

const newWorld = useWorlds();
const HOURS = 3600;
const DOWN = { state: 'unready', units: null };
const RULE = { repairAfter: '2m' };

const idsIn = ({ cloud }: World) => [...cloud.machines.keys()];
const statusOf = async (world: World) => (await readStatus((await world.instance()).app))[0];
const report = (world: World, { name }: { name: string }, changes: object | null) =>
  retouch(world, ({ id }) => (id === name ? changes : {}));

/** A pool that has been seen with these loads. */
async function seenWith(loads: number[], rule: object = {}, prepare?: (first: { units: object[] }) => void) {
  const world = await newWorld({ rule: { ...RULE, minNodes: loads.length, ...rule } });
  const nodes = await world.withNodes(...loads);
  prepare?.(nodes[0]);
  await world.pass();
  return { world, nodes, first: nodes[0], before: idsIn(world) };
}

describe('a machine is kept and reported', () => {
  test('whose node ran a job when it went unready', async () => {
    const { world, first } = await seenWith([1, 1], {}, ({ units }) => Object.assign(units[0], { pinned: true }));
    report(world, first, DOWN);
    await world.watch(5);
    expect(idsIn(world)).toContain(first.id);
    expect((await statusOf(world)).held).toEqual([
      {
        machine: first.name,
        why: expect.stringContaining(`the pinned ${first.units[0].id}`),
        pricePerHour: 0.006,
        currency: 'EUR',
        command: `poolscale machine remove ${first.name} --force`,
        settledBy: 'force',
      },
    ]);
  });

  test.each([
    ['leaves out', null],
    ["can't reach", { ...DOWN, unseen: true }],
    ["can't reach and lists no unit of", { state: 'unready', unseen: true, units: [] }],
  ])('whose busy node the cluster %s, and its work is not rented for twice', async (_, changes) => {
    const { world, first, before } = await seenWith([4, 4, 4, 4], { minNodes: 1 });
    const heal = report(world, first, changes);
    await world.watch(5);
    expect(idsIn(world)).toEqual(before);
    expect((await statusOf(world)).held).toMatchObject([{ why: expect.stringContaining('the 4 units that it held') }]);
    heal();
    await world.pass();
    expect([idsIn(world), (await statusOf(world)).held]).toEqual([before, []]);
  });

  test.each([[[4, 4]], [[0, 0]]])('when the cluster shows none of a small pool with the loads %j', async (loads) => {
    const { world, before } = await seenWith(loads, { maxNodes: 2 });
    retouch(world, () => null);
    const { codes } = await world.watch(5);
    expect(idsIn(world)).toEqual(before);
    expect(codes).toContain('not-credible');
    expect((await statusOf(world)).held).toHaveLength(2);
  });

  test('whose node an operator closed, emptied and rebooted', async () => {
    const { world, first } = await seenWith([0, 2]);
    first.cordoned = true;
    await world.pass();
    report(world, first, DOWN);
    await world.watch(5);
    expect(idsIn(world)).toContain(first.id);
    expect((await statusOf(world)).held).toMatchObject([{ why: expect.stringContaining('an operator had closed it') }]);
  });
});

test('a machine that is lost during its drain is forgotten, though its restore fails', async () => {
  const { world, first } = await seenWith([0, 1], { minNodes: 1, scaleDownAfter: '1m' });
  intercept(world.cluster, 'drain', () => {
    for (const side of [world.cloud.machines, world.cluster.nodes]) side.delete(first.id);
  });
  for (const verb of ['restore', 'forget'] as const)
    intercept(world.cluster, verb, () => Promise.reject(new IaasError('fatal', 'no such node')));
  await world.watch(3);
  expect(await world.ledger.findOne({ _id: first.name })).toMatchObject({ state: 'gone' });
});

test('a machine whose destroy keeps failing is reported, and holds up no repair', async () => {
  const { world, first, nodes } = await seenWith([0, 2, 2], { minNodes: 2, scaleDownAfter: '1m' });
  intercept(world.cloud, 'destroy', (proceed, id) =>
    id === first.id ? Promise.reject(new IaasError('fatal', 'it is locked')) : proceed(),
  );
  await world.watch(5);
  report(world, nodes[1], DOWN);
  await world.watch(4);
  expect(idsIn(world)).not.toContain(nodes[1].id);
  expect((await statusOf(world)).held).toMatchObject([
    { why: expect.stringContaining('it is locked'), command: `poolscale machine release ${first.name}` },
  ]);
});

describe('a timer counts only what was watched', () => {
  test('so an unready node starts its wait again after a pause of the daemon', async () => {
    const { world, first } = await seenWith([1, 1]);
    report(world, first, DOWN);
    await world.pass();
    await world.elapse(3 * HOURS);
    await world.watch(1);
    expect(idsIn(world)).toContain(first.id);
    await world.watch(3);
    expect(idsIn(world)).not.toContain(first.id);
  });

  test('even if passes were once run far apart by hand', async () => {
    const { world, first } = await seenWith([1, 1]);
    for (let run = 0; run < 4; run++) await world.elapse(24 * HOURS).then(() => world.pass());
    await runPass(world.app, { patient: false });
    report(world, first, DOWN);
    await runPass(world.app, { patient: false });
    await world.elapse(3 * HOURS);
    await world.pass();
    expect(idsIn(world)).toContain(first.id);
  });

  test('and after reads that failed', async () => {
    const { world, first } = await seenWith([1, 1]);
    report(world, first, DOWN);
    await world.pass();
    const heal = intercept(world.cluster, 'observe', () => Promise.reject(new Error('no route to the API')));
    await world.watch(3);
    heal();
    await world.watch(1);
    expect(idsIn(world)).toContain(first.id);
  });

  test('so a jump of the clock does not end the wait of a surplus', async () => {
    const { world, before } = await seenWith([1, 0], { minNodes: 1, scaleDownAfter: '2m' });
    await world.elapse(3 * HOURS);
    await world.watch(1);
    expect(idsIn(world)).toEqual(before);
    await world.watch(2);
    expect(idsIn(world)).toHaveLength(1);
  });

  test('nor that of a machine that boots', async () => {
    const world = await newWorld();
    world.cluster.options.bootMs = Infinity;
    const { stop, done } = await world.startPass();
    await eventually('it boots', async () => (await world.machines())[0]?.state === 'booting');
    // The jump ends every lease too.
    stop();
    await done;
    await world.elapse(3 * HOURS);
    const before = idsIn(world);
    let reads = 0;
    intercept(world.cluster, 'observe', (proceed) => {
      if (++reads === 5) world.cluster.options.bootMs = 0;
      return proceed();
    });
    expect((await world.pass()).errors).toEqual([]);
    expect(await world.machines()).toMatchObject([{ state: 'active', cloudId: before[0] }]);
  });

  test('and the usual gap is learnt, so that passes from cron repair a node whatever the interval', async () => {
    const { world, first } = await seenWith([1, 1]);
    report(world, first, DOWN);
    for (let run = 0; run < 10; run++) {
      await world.pass();
      await world.elapse(1800);
    }
    expect(idsIn(world)).not.toContain(first.id);
  });
});

describe('a list of the cloud', () => {
  test('that is empty loses no machine whose node is ready', async () => {
    const { world, before } = await seenWith([4, 4, 4, 4]);
    intercept(world.cloud, 'list', () => []);
    intercept(world.cloud, 'get', () => undefined);
    await world.watch(3);
    expect([idsIn(world), world.cluster.nodes.size, await world.history()]).toEqual([before, 4, []]);
  });

  test.each([
    ['at once', undefined, 0],
    ['after a minute, where a look-up is only the list again', 60, 1],
  ])('and the cluster that have both lost every machine are believed %s', async (_, goneAfterSeconds, minutes) => {
    const { world, before } = await seenWith([4, 4, 4, 4]);
    Object.assign(world.cloud, { goneAfterSeconds });
    world.cloud.machines.clear();
    await world.pass();
    expect((await world.machines()).filter(({ cloudId }) => before.includes(cloudId!))).toHaveLength(minutes * 4);
    await world.watch(minutes + 1);
    expect(world.loads()).toEqual([4, 4, 4, 4]);
    expect((await world.machines()).filter(({ cloudId }) => before.includes(cloudId!))).toEqual([]);
  });
});

describe('what is dead is still repaired', () => {
  test.each([
    ['its scheduler reports it down', 4, DOWN, 'down'],
    ['it vanished while it was empty', 0, null, 'unseen'],
  ])('when %s, and the event has the evidence', async (_, load, changes, node) => {
    const { world, first } = await seenWith([load, 2]);
    report(world, first, changes);
    await world.watch(4);
    expect(idsIn(world)).toHaveLength(2);
    expect(idsIn(world)).not.toContain(first.id);
    const removal = (await world.history()).find(({ action }) => action === 'remove');
    expect(removal?.evidence?.[0]).toMatchObject({
      machine: first.name,
      ground: 'dead',
      node,
      cloud: 'running',
      watched: { needed: 120 },
      lastSeen: { units: load },
    });
  });

  test('when its cloud shows it stopped, whatever it ran', async () => {
    const { world, first } = await seenWith([2, 2]);
    world.cloud.machines.get(first.id)!.state = 'stopped';
    report(world, first, null);
    await world.watch(4);
    expect(idsIn(world)).not.toContain(first.id);
  });

  test('with one new machine, though its units wait at once', async () => {
    const { world, first } = await seenWith([4, 3], { minNodes: 1, repairAfter: '1m' });
    let created = 0;
    intercept(world.cloud, 'create', (proceed) => (created++, proceed()));
    first.cordoned = true;
    world.cluster.pendingOf('web').push(...first.units.splice(0));
    report(world, first, DOWN);
    await world.watch(4);
    expect(idsIn(world)).not.toContain(first.id);
    expect(created).toBe(1);
  });
});

test('the node of a machine that is given up is closed before the destroy is sent, so it takes no work', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.3 } });
  const { cluster } = world;
  cluster.options.bootMs = Infinity;
  cluster.setLoad('web', 2);
  let isShutOut = false;
  Object.assign(cluster, { shutOut: async () => ((isShutOut = true), false) });
  const closedAtDestroy: boolean[] = [];
  intercept(world.cloud, 'destroy', (proceed) => (closedAtDestroy.push(isShutOut), proceed()));
  await world.pass();
  expect(closedAtDestroy).toEqual([true]);
});

test('nothing is removed on a listing from before the clock was set back', async () => {
  const world = await newWorld();
  await world.withNodes(1, 0);
  const { app } = await world.instance();
  (await app.clouds.get('sim')!.inventory.read()).startedAt += 120_000;
  intercept(world.cloud, 'list', () => new Promise(() => undefined));
  const [{ actions, reasons }] = await runPass(app, { pool: 'web', patient: true });
  expect([actions, reasons.map(({ code }) => code)]).toEqual([[], expect.arrayContaining(['held'])]);
});
