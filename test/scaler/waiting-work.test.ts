import { expect, test } from 'vitest';
import type { Unit } from '../../src/model/snapshot.js';
import type { ClusterView } from '../../src/provision/provisioner.js';
import { runDaemon } from '../../src/scaler/daemon.js';
import { eventually } from '../support/wait.js';
import { intercept, useWorlds } from '../support/world.js';

const newWorld = useWorlds();
const GIB = 2 ** 30;
const units = (count: number, like = {}) => Array.from({ length: count }, (_, i) => ({ id: `loose-${i}`, ...like }));

/** Empty pools api and web, and waiting units that are tied to neither. */
async function twoPools(unassigned: Unit[], api = {}, web = {}) {
  const world = await newWorld({ rule: { minNodes: 0, scaleDownAfter: '1h', ...web } });
  await world.setRule({ pool: 'api', minNodes: 0, scaleDownAfter: '1h', ...api });
  intercept(world.cluster, 'observe', async (proceed, { machines }) => {
    const view = (await proceed()) as ClusterView;
    for (const node of (await view.read('web')).nodes)
      node.labels = machines.find(({ key }) => key === node.machine)?.labels;
    return { ...view, unassigned };
  });
  const sizes = async () => {
    const machines = await world.machines();
    return ['api', 'web'].map((name) => machines.filter(({ pool }) => pool === name).length);
  };
  return { world, sizes };
}

test('a unit that is tied to no pool grows one pool only, whichever pool is asked and however often', async () => {
  const { world, sizes } = await twoPools(units(5));
  await world.pass('web');
  expect(await sizes()).toEqual([0, 0]);
  await Promise.all([world.pass(), world.pass()]);
  await world.pass();
  expect(await sizes()).toEqual([2, 0]);
});

test.each([
  ['is too small', units(1, { memory: 8 * GIB }), {}, { templates: [{ iaas: 'sim', type: 'large' }] }],
  [
    'lacks its label',
    units(1, { selector: { gpu: 'yes' } }),
    {},
    { templates: [{ iaas: 'sim', labels: { gpu: 'yes' } }] },
  ],
  ['may not grow', units(1), { maxNodes: 0 }, {}],
  ['is disabled', units(1), { enabled: false }, {}],
])('it passes over a pool that %s', async (_, unassigned, api, web) => {
  const { world, sizes } = await twoPools(unassigned, api, web);
  await world.pass();
  await world.pass();
  expect(await sizes()).toEqual([0, 1]);
});

test.each([
  ['api', 'web'],
  ['web', 'api'],
])('what the first pool has no room for within its maximum grows the next, asking %s and then %s', async (...pools) => {
  const { world, sizes } = await twoPools(units(8), { maxNodes: 1 });
  for (const pool of [...pools, undefined]) await world.pass(pool);
  expect(await sizes()).toEqual([1, 1]);
});

test('a dear pool does not look cheap for units that its maximum keeps out', async () => {
  const at = (pricePerHour: number) => ({ templates: [{ iaas: 'sim', pricePerHour }] });
  const { world, sizes } = await twoPools(units(12), { maxNodes: 1, ...at(2) }, at(1));
  await world.pass();
  expect(await sizes()).toEqual([0, 3]);
});

test('a unit that no pool could hold is reported once and grows none', async () => {
  const { world, sizes } = await twoPools(units(1, { memory: 64 * GIB }));
  const { codes } = await world.pass();
  expect([await sizes(), codes.filter((code) => code === 'unplaceable')]).toEqual([[0, 0], ['unplaceable']]);
});

test("the daemon does not wait out its interval when a provisioner's watch wakes it", async () => {
  const world = await newWorld({ rule: { minNodes: 0 }, config: { interval: '1h' } });
  const watched: { wake?: () => void; signal?: AbortSignal } = {};
  Object.assign(world.cluster, {
    watch: (wake: () => void, signal: AbortSignal) => Object.assign(watched, { wake, signal }),
  });
  const { app, stop } = await world.instance();
  const daemon = runDaemon(app);
  await eventually('its first pass has ended', () => world.logs.some((line) => line.includes('"pool":"web"')));

  world.cluster.setLoad('web', 4);
  watched.wake?.();
  await eventually('the pool has grown', async () => (await world.machines())[0]?.state === 'active');
  stop();
  await daemon;
  expect([watched.signal?.aborted, world.cloud.machines.size]).toEqual([true, 1]);
});
