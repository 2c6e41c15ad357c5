import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { IaasDriver } from '../../src/iaas/driver.js';
import { IaasError } from '../../src/plugin/errors.js';
import type { ClusterView } from '../../src/provision/provisioner.js';
import { runPass } from '../../src/scaler/pass.js';
import { preview } from '../../src/scaler/preview.js';
import { intercept, useWorlds, type World } from '../support/world.js';
import { removeMachine } from '../support/orders.js';

const newWorld = useWorlds();
const refuse = () => Promise.reject(new IaasError('fatal', 'bad gateway'));
const cordons = (world: World) => world.cluster.nodesOf('web').map(({ cordoned }) => cordoned);

/** A machine that missed its deadline and that the cloud then failed to destroy. From now on it can join. */
async function withCondemned() {
  const world = await newWorld({ rule: { waitNewNode: 0.2 } });
  world.cluster.options.bootMs = Infinity;
  const undo = intercept(world.cloud, 'destroy', refuse);
  await world.pass();
  undo();
  const [machine] = await world.machines();
  expect(machine.state).toBe('destroying');
  await world.setRule({ enabled: false });
  await world.endBackoffs();
  world.cluster.options.bootMs = 0;
  return { world, key: machine._id, id: machine.cloudId ?? '' };
}

test('a condemned machine that joins after all is closed and drained before it is destroyed', async () => {
  const { world, id } = await withCondemned();
  world.cluster.setLoad('web', 2);
  expect(world.loads()).toEqual([2]);
  let atDestroy;
  intercept(world.cloud, 'destroy', (proceed) => ((atDestroy = { ...world.cluster.nodes.get(id) }), proceed()));
  await world.pass();
  expect(atDestroy).toMatchObject({ cordoned: true, units: [] });
  expect([world.cloud.machines.size, world.cluster.nodes.size]).toEqual([0, 0]);
});

test.each([
  [{ pinned: true }, 'it holds the pinned unit-1'],
  [{ pinned: true, localData: true }, 'it holds local data'],
])('a condemned machine that takes on a unit with %j is destroyed only by force', async (like, cause) => {
  const { world, key } = await withCondemned();
  world.cluster.setLoad('web', 1, like);
  expect((await world.pass()).errors.join()).toContain(`${cause}; "poolscale machine remove ${key} --force"`);
  expect((await removeMachine(world.app, key, false)).error).toContain(cause);
  expect([world.loads(), cordons(world)]).toEqual([[1], [true]]);
  expect((await removeMachine(world.app, key, true)).error).toBeUndefined();
  expect(world.cloud.machines.size).toBe(0);
});

test('a condemned machine is not destroyed while its cluster cannot be read', async () => {
  const { world } = await withCondemned();
  intercept(world.cluster, 'observe', refuse);
  await world.pass();
  expect(world.cloud.machines.size).toBe(1);
});

test('a condemned machine that another installation has adopted is let go', async () => {
  const { world, key, id } = await withCondemned();
  await world.cloud.setLabels(id, { 'poolscale-installation': 'other' });
  await world.pass();
  expect([world.cloud.machines.size, (await world.ledger.findOne({ _id: key }))?.state]).toEqual([1, 'released']);
});

test('a node that joins just before its machine is destroyed does not stay in the cluster', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.2 } });
  world.cluster.options.bootMs = Infinity;
  intercept(world.cloud, 'destroy', (proceed) => {
    world.cluster.options.bootMs = 0;
    world.cluster.advance();
    return proceed();
  });
  await world.pass();
  expect([world.cloud.machines.size, world.cluster.nodes.size]).toEqual([0, 0]);
});

/** Has the cloud hold each destroy back for a few seconds, in which `meanwhile` happens. */
function delayDestroys(world: World, meanwhile: (id: string) => void) {
  const atDestroy: unknown[] = [];
  intercept(world.cloud as IaasDriver, 'destroy', async (proceed, id, _signal, confirm) => {
    meanwhile(id);
    await sleep(2500);
    await confirm?.();
    atDestroy.push(structuredClone(world.cluster.nodes.get(id)));
    return proceed();
  });
  return atDestroy;
}

async function joinWhileDestroyWaits(like = {}) {
  const world = await newWorld({ rule: { waitNewNode: 0.2 } });
  world.cluster.options.bootMs = Infinity;
  const atDestroy = delayDestroys(world, () => {
    world.cluster.options.bootMs = 0;
    world.cluster.setLoad('web', 2, like);
  });
  return { world, atDestroy, ...(await world.pass()) };
}

test('a machine that joins while its cloud holds the destroy back is closed and drained first', async () => {
  const { world, atDestroy } = await joinWhileDestroyWaits();
  expect(atDestroy).toMatchObject([{ cordoned: true, units: [] }]);
  expect(world.cloud.machines.size).toBe(0);
});

test('a machine that takes on local data while its cloud holds the destroy back is kept', async () => {
  const { world, atDestroy, errors } = await joinWhileDestroyWaits({ pinned: true, localData: true });
  expect(errors.join()).toContain('it holds local data');
  expect([atDestroy, world.loads(), cordons(world)]).toEqual([[], [2], [true]]);
});

test('the work on a machine that is kept from its destruction still counts', async () => {
  const { world } = await joinWhileDestroyWaits({ pinned: true, localData: true });
  const [reading] = await preview((await world.instance()).app, {});
  expect(reading.snapshot?.nodes.map(({ units }) => units?.length)).toEqual([2]);
});

test('a drained node that is reopened while its cloud holds the destroy back is drained again', async () => {
  const world = await newWorld();
  await world.withNodes(1, 1);
  const atDestroy = delayDestroys(world, (id) => {
    Object.assign(world.cluster.nodes.get(id) ?? {}, { cordoned: false });
    world.cluster.setLoad('web', 3);
  });
  await world.pass();
  expect([atDestroy, world.loads()]).toMatchObject([[{ cordoned: true, units: [] }], [3]]);
});

/** A removal whose cordon timed out, and reached the cluster after the node was put back into service. */
async function withLateCordon() {
  const world = await newWorld();
  await world.withNodes(1, 1);
  let land = async (): Promise<unknown> => undefined;
  intercept(world.cluster, 'cordon', (proceed) => ((land = proceed), refuse()));
  await world.pass();
  await world.setRule({ scaleDownAfter: '1h' });
  await land();
  expect(cordons(world)).toContain(true);
  return { world, land };
}

test('a cordon that lands after the restore is undone, as often as it lands', async () => {
  const { world, land } = await withLateCordon();
  await world.pass();
  expect(cordons(world)).toEqual([false, false]);
  await land();
  await world.pass();
  expect(cordons(world)).toEqual([false, false]);
});

test("a cordon that a restore does not lift is an operator's, and is tried only once", async () => {
  const { world } = await withLateCordon();
  let restores = 0;
  intercept(world.cluster, 'restore', () => void restores++);
  await world.pass();
  await world.pass();
  expect(restores).toBe(1);
});

test("a cordon that lands behind an operator's is lifted once no call can land any longer", async () => {
  const { world } = await withLateCordon();
  const undo = intercept(world.cluster, 'restore', () => undefined);
  await world.pass();
  undo();
  await world.watch(3);
  expect(cordons(world)).toContain(true);
  await world.watch(3);
  expect(cordons(world)).toEqual([false, false]);
});

test("the last restore behind an operator's cordon ends the watch", async () => {
  const { world } = await withLateCordon();
  let restores = 0;
  intercept(world.cluster, 'restore', () => void restores++);
  await world.watch(14);
  expect(restores).toBe(2);
  expect(await world.ledger.countDocuments({ watchedUntil: { $exists: true }, 'lastSeen.closed': true })).toBe(0);
});

test('a cordon that comes long after the restore is left alone', async () => {
  const { world, land } = await withLateCordon();
  await world.watch(6);
  await land();
  await world.pass();
  expect(cordons(world)).toContain(true);
});

test('one that comes just after a jump of the clock is lifted', async () => {
  const { world, land } = await withLateCordon();
  await world.pass();
  await world.elapse(3 * 3600);
  await world.pass();
  await land();
  await world.pass();
  expect(cordons(world)).toEqual([false, false]);
});

test("an event that may have the pool's lock again does not keep it while its machines boot", async () => {
  const templates = ['a', 'b'].map((zone) => ({ iaas: 'sim', type: 'small', zone }));
  const world = await newWorld({ rule: { templates, minNodes: 2, waitNewNode: '1h' } });
  world.cluster.options.bootMs = Infinity;
  intercept(world.cloud, 'create', (proceed, { template }) =>
    template.zone === 'a' ? Promise.reject(new IaasError('capacity', 'sold out')) : proceed(),
  );
  intercept(world.app.events, 'lock', (proceed) => proceed().then(refuse));
  const [{ actions }] = await runPass(world.app, { patient: true });
  expect(await actions[0]).toMatchObject({ interrupted: true });
  expect(await world.events.countDocuments({ locks: 'pool:web' })).toBe(0);
});

test('a condemned machine that waits for an operator does not count as draining', async () => {
  const { world } = await withCondemned();
  world.cluster.setLoad('web', 1, { pinned: true });
  await world.pass();
  await world.setRule({ minNodes: 2 });
  await world.pass();
  await world.setRule({ minNodes: 1, maxRemoveAtOnce: 1 });
  expect((await world.pass()).actions).toMatchObject([{ action: 'remove', error: undefined }]);
});

test('no node is removed on the strength of one whose machine is condemned', async () => {
  const { world } = await withCondemned();
  await world.ledger.updateMany({}, { $set: { 'backoff.until': new Date(Date.now() + 3600_000) } });
  await world.setRule({ minNodes: 2 });
  await world.pass();
  await world.setRule({ minNodes: 1 });
  const { visits, actions } = await world.pass();
  expect(actions).toEqual([]);
  expect(JSON.stringify(visits[0].reasons)).toContain('may be one of the nodes');
});

/** Has the cluster report its nodes with these fields. */
function misreport(world: World, fields: object) {
  intercept(world.cluster, 'observe', async (proceed) => {
    const view = (await proceed()) as ClusterView;
    const read = async (pool: string) => {
      const { nodes, pending } = await view.read(pool);
      return { pending, nodes: nodes.map((node) => ({ ...node, ...fields })) };
    };
    return { ...view, read };
  });
}

const REPAIRING = { waitNewNode: 0.2, repairAfter: 0.001, maxNodes: 1 };

test.each([
  ['is repaired', {}, false],
  ['stays if it held local data', { pinned: true, localData: true }, true],
])('a node that dies before its joining is fully recorded %s', async (_, like, stays) => {
  const world = await newWorld({ rule: REPAIRING });
  world.cluster.setLoad('web', 1, like);
  Object.assign(world.cluster, { admit: refuse });
  await world.pass();
  const [id] = world.cloud.machines.keys();
  misreport(world, { state: 'unready', units: null });
  await world.endBackoffs();
  for (let i = 0; i < 3; i++) await world.pass();
  expect(world.cloud.machines.has(id)).toBe(stays);
});

test('a machine whose running node can no longer be told from a namesake is not repaired', async () => {
  const world = await newWorld({ rule: REPAIRING });
  const [{ id }] = await world.withNodes(1);
  misreport(world, { machine: undefined });
  for (let i = 0; i < 3; i++) await world.pass();
  expect(world.cloud.machines.has(id)).toBe(true);
});

test.each([
  ['is destroyed', 0, 0],
  ['is an orphan, if it was made long after', 3600_000, 1],
])('a second machine that shows up once the first is gone %s', async (_, laterMs, left) => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  const [{ name }] = await world.withNodes(0);
  await world.pass();
  world.cluster.options.bootMs = Infinity;
  const { id } = await world.foreignMachine(name);
  Object.assign(world.cloud.machines.get(id) ?? {}, { createdAt: new Date(Date.now() + laterMs) });
  await world.pass();
  expect(world.cloud.machines.size).toBe(left);
});
