import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseRule } from '../../src/model/rule.js';
import { scratchFolder } from '../support/exec.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, useWorlds } from '../support/world.js';

const newWorld = useWorlds();
const HOOKS = ['afterJoin', 'beforeDrain', 'afterMove', 'afterRestore', 'beforeDestroy'];

/** A world with every hook and a traffic label. Hooks, labels, drains and destroys all go into one diary. */
async function setUp(template = {}) {
  const folder = scratchFolder();
  const file = join(folder, 'diary');
  const script = `cat >> "$0/diary"; if [ -e "$0/fail-$1" ]; then echo 'still busy' >&2; exit 1; fi`;
  const hooks = Object.fromEntries(HOOKS.map((hook) => [hook, ['sh', '-c', script, folder, hook]]));
  const templates = [{ iaas: 'sim', type: 'small', trafficLabels: { lb: 'web' }, trafficGrace: 0, ...template }];
  const world = await newWorld({ rule: { templates }, config: { hooks } });
  const note = (hook: string) => writeFileSync(file, `${JSON.stringify({ hook })}\n`, { flag: 'a' });
  intercept(world.cloud, 'setLabels', (proceed, _, { lb }) => (note(lb ? 'on' : 'off'), proceed()));
  intercept(world.cloud, 'destroy', (proceed) => (note('destroy'), proceed()));
  intercept(world.cluster, 'drain', (proceed) => (note('drain'), proceed()));
  const entries = () =>
    (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []).map((line) => JSON.parse(line));
  return {
    world,
    entries,
    diary: () => entries().map(({ hook }) => hook),
    breakHook: (hook: string) => writeFileSync(join(folder, `fail-${hook}`), ''),
    served: () => [...world.cloud.machines.values()].filter(({ labels }) => labels.lb === 'web').length,
    async withNodes(...loads: number[]) {
      await world.withNodes(...loads);
      rmSync(file);
    },
  };
}

test('a machine gets its traffic labels once it has joined, and then afterJoin gets the node', async () => {
  const { world, entries, served } = await setUp();
  world.cluster.options.bootMs = Infinity;
  const { done } = await world.startPass();
  await eventually('it boots', async () => (await world.machines())[0]?.state === 'booting');
  expect([served(), entries()]).toEqual([0, []]);
  world.cluster.options.bootMs = 0;
  await done;
  const [{ name, cloudId }] = await world.machines();
  expect([served(), entries()]).toMatchObject([
    1,
    [{ hook: 'on' }, { hook: 'afterJoin', id: name, pool: 'web', name, cloudId, metadata: { iaas: 'sim' } }],
  ]);
});

test('a removal runs its hooks in order, and takes the labels off before the drain', async () => {
  const { world, withNodes, diary, served } = await setUp();
  await withNodes(1, 1);
  expect((await world.pass()).errors).toEqual([]);
  expect([diary(), served()]).toEqual([['beforeDrain', 'off', 'drain', 'afterMove', 'beforeDestroy', 'destroy'], 1]);
});

test('the drain waits for trafficGrace, and a node that is needed again meanwhile gets its labels back', async () => {
  const { world, withNodes, diary, served } = await setUp({ trafficGrace: '1h' });
  await withNodes(1, 1);
  const { done } = await world.startPass();
  await eventually('it waits', () => world.logs.some((line) => line.includes('its drain starts in 1h')));
  expect(served()).toBe(1);
  world.cluster.setLoad('web', 8);
  await world.pass();
  await done;
  // The event that lost the machine puts the labels on as well, at any time.
  expect([[...new Set(diary())].slice(0, 4), served()]).toEqual([['beforeDrain', 'off', 'on', 'afterRestore'], 2]);
  expect(diary()).not.toContain('drain');
});

test.each(['beforeDrain', 'beforeDestroy'])('a failing %s cancels the removal', async (hook) => {
  const { world, withNodes, breakHook, diary, served } = await setUp();
  await withNodes(1, 1);
  breakHook(hook);
  expect((await world.pass()).errors).toEqual([expect.stringContaining(`the ${hook} hook exited with 1: still busy`)]);
  expect([diary().slice(-3), served()]).toEqual([[hook, 'on', 'afterRestore'], 2]);
  expect(world.cluster.nodesOf('web').map(({ cordoned }) => cordoned)).toEqual([false, false]);
});

test('a failing afterJoin is reported, and the node stays', async () => {
  const { world, breakHook } = await setUp();
  breakHook('afterJoin');
  expect((await world.pass()).errors).toEqual([expect.stringContaining('afterJoin hook exited with 1')]);
  expect(await world.machines()).toMatchObject([{ state: 'active' }]);
});

test('a hook that hangs or is missing cancels the removal', async () => {
  for (const [beforeDrain, message] of [
    [['sleep', '600'], /sleep took over/],
    [['./no-such-hook'], /can't run/],
  ] as const) {
    const world = await newWorld({ config: { hooks: { beforeDrain, timeout: 0.2 } } });
    await world.withNodes(1, 1);
    expect([(await world.pass()).errors, world.cloud.machines.size]).toEqual([[expect.stringMatching(message)], 2]);
  }
});

test('afterMove tells of each move of a rebalance', async () => {
  const { world, withNodes, entries } = await setUp();
  await withNodes(4, 0);
  await world.setRule({ minNodes: 2 });
  await world.pass();
  const [from, to] = world.cluster.nodesOf('web').map(({ name }) => name);
  expect(entries()).toMatchObject(Array(2).fill({ hook: 'afterMove', id: to, move: { from, to } }));
});

test('an empty node whose holder died before its labels were off still loses them before it is destroyed', async () => {
  const { world, withNodes, diary } = await setUp();
  await withNodes(1, 0);
  const gate = newGate();
  const undo = intercept(world.cluster, 'cordon', (proceed) => (undo(), proceed().then(gate.pass)));
  const stalled = await world.startPass();
  await gate.reached;
  await world.expireLeases();
  await world.pass();
  expect(diary()).toEqual(['beforeDrain', 'beforeDrain', 'off', 'beforeDestroy', 'destroy']);
  gate.open();
  await stalled.done;
});

test('a machine that is deleted in the console as its drain begins leaves the ledger', async () => {
  const { world, withNodes } = await setUp();
  await withNodes(1, 0);
  intercept(
    world.cluster,
    'cordon',
    (proceed, node) => (world.cloud.machines.delete(node.machine!.cloudId!), proceed()),
  );
  await world.pass();
  await world.pass();
  expect(await world.machines()).toMatchObject([{ state: 'active' }]);
});

test('an adopted machine that is a node gets its labels and afterJoin in a join event', async () => {
  const { world, diary, served } = await setUp();
  await world.foreignMachine('old');
  await world.pass();
  expect([diary(), served()]).toEqual([['on', 'afterJoin'], 1]);
  expect((await world.history()).map(({ action }) => action)).toEqual(['adopt', 'join']);
});

test.each(['poolscale-installation', 'poolscale-pool'])('%s is refused as a traffic label', (key) => {
  const rule = { pool: 'web', maxContainerCount: 4, templates: [{ iaas: 'sim', trafficLabels: { [key]: 'web' } }] };
  expect(() => parseRule(rule)).toThrow(/trafficLabels must not have/);
});
