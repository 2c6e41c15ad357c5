import { expect, test } from 'vitest';
import { ownershipLabels } from '../../src/model/labels.js';
import { addMachine } from '../../src/scaler/operator/add.js';
import { adoptMachines, findCandidates } from '../../src/scaler/operator/ownership.js';
import { readStatus } from '../../src/scaler/status.js';
import { intercept, useWorlds } from '../support/world.js';
import { releaseMachine, removeMachine } from '../support/orders.js';

const newWorld = useWorlds();

test('a machine that is added with keep stays for inspection if it fails to join, until it is removed', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.2, minNodes: 0 } });
  world.cluster.options.bootMs = Infinity;
  const { error, machines } = await addMachine(world.app, { pool: 'web', keep: true, wanted: {} });
  expect(error).toContain(`machine remove ${machines[0]}`);
  await world.pass();
  expect((await readStatus(world.app))[0].orphans).toEqual(machines);
  expect((await removeMachine(world.app, machines[0], false)).error).toBeUndefined();
  expect(world.cloud.machines.size).toBe(0);
});

test('the first machine of a pool without templates is the one that later ones copy', async () => {
  const world = await newWorld({ rule: { templates: [] } });
  await addMachine(world.app, { pool: 'web', wanted: { type: 'large', zone: 'b' } });
  world.cluster.setLoad('web', 8);
  await world.pass();
  expect((await world.machines()).map(({ metadata }) => metadata)).toEqual(
    Array(2).fill({ iaas: 'sim', type: 'large', zone: 'b' }),
  );
});

test('adding a machine past maxNodes is refused', async () => {
  const world = await newWorld({ rule: { maxNodes: 1 } });
  await world.withNodes(1);
  await expect(addMachine(world.app, { pool: 'web', wanted: {} })).rejects.toThrow('maxNodes is 1');
  expect(await world.history()).toEqual([]);
});

test('removing a machine drains it first, even below the minimum', async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  const [, victim] = await world.withNodes(1, 3);
  expect((await removeMachine(world.app, victim.id, false)).error).toBeUndefined();
  expect(world.loads()).toEqual([4]);
});

test.each([
  ['whose units fit nowhere else', [4, 1], {}],
  ['with a pinned unit', [1, 1], { pinned: true }],
])('removing a machine %s is refused unless forced', async (_, loads, unit) => {
  const world = await newWorld();
  const [, victim] = await world.withNodes(...loads);
  Object.assign(victim.units[0], unit);
  await expect(removeMachine(world.app, victim.name, false)).rejects.toThrow(/can't be drained.*--force/);
  expect(world.cloud.machines.size).toBe(2);
  await removeMachine(world.app, victim.name, true);
  expect(world.cloud.machines.has(victim.id)).toBe(false);
});

test('removing a machine is refused while its cluster cannot be read', async () => {
  const world = await newWorld();
  const [, victim] = await world.withNodes(1, 0);
  intercept(world.cluster, 'observe', () => Promise.reject(new Error('timed out')));
  await expect(removeMachine(world.app, victim.name, false)).rejects.toThrow('timed out');
});

test.each([true, false])(
  'a released machine goes on running and is not taken back (driver relabels: %s)',
  async (relabels) => {
    const world = await newWorld();
    const [, released] = await world.withNodes(1, 0);
    if (!relabels) Object.assign(world.cloud, { setLabels: undefined });
    await releaseMachine(world.app, released.name);
    world.cluster.nodes.delete(released.id);
    await world.pass();
    expect(Object.keys(world.cloud.machines.get(released.id)!.labels)).toHaveLength(relabels ? 0 : 2);
    expect((await world.machines()).map(({ name }) => name)).not.toContain(released.name);
  },
);

test("adopting merges its labels into the machine's own, and status names another installation's machines until then", async () => {
  const world = await newWorld();
  const { id } = await world.foreignMachine('old-1', { ...ownershipLabels('old', 'web'), team: 'shop' });
  expect((await readStatus(world.app))[0].warnings).toEqual([expect.stringContaining('--installation old')]);

  const order = { pool: 'web', iaas: 'sim', ids: [], installation: 'old' };
  await adoptMachines(world.app, order, await findCandidates(world.app, order));
  expect(world.cloud.machines.get(id)?.labels).toEqual({ ...ownershipLabels('test', 'web'), team: 'shop' });
  expect((await world.pass()).actions).toEqual([]);
  expect(await world.machines()).toEqual([
    expect.objectContaining({ cloudId: id, state: 'active', origin: 'adopted' }),
  ]);
  expect((await readStatus(world.app))[0].warnings).toEqual([]);
});

test('adopting is refused whole when one id is unknown or in another pool', async () => {
  const world = await newWorld();
  const [own] = await world.withNodes(1);
  const { id } = await world.foreignMachine('spare', {});
  await expect(findCandidates(world.app, { pool: 'web', iaas: 'sim', ids: [id, 'nope'] })).rejects.toThrow(
    'no machine nope',
  );
  await expect(findCandidates(world.app, { pool: 'batch', iaas: 'sim', ids: [id, own.id] })).rejects.toThrow(
    'is in pool web',
  );
});
