import { expect, test } from 'vitest';
import type { StandInRequest } from '../support/hetzner/index.js';
import { madeIn } from './made.js';
import { INSTALLATION, newWorld, type World } from './support.js';

const ALL = ['ssh_keys shop', 'networks shop', 'firewalls shop', 'servers shop-manager', 'servers web-1'];

/** Kills the command at its nth step: a call that changes the project, a wait for one, or a script. Says whether it did. */
async function killedAt(world: World, nth: number, moment: 'before' | 'after', command: () => Promise<unknown>) {
  const { hetzner, manager, kill } = world;
  let steps = 0;
  const isDue = () => ++steps === nth && (kill(), true);
  const isStep = ({ method, path }: StandInRequest) => (method !== 'GET' || path === '/actions') && isDue();
  if (moment === 'before') hetzner.hang(isStep);
  else hetzner.loseReply(isStep);
  manager.onScript = () => isDue() && moment === 'before';
  await command().catch((error: Error) => expect(error.message).toContain('killed'));
  hetzner.clearFaults();
  manager.onScript = () => {};
  return steps >= nth;
}

/** Servers that are gone count too. */
const creates = ({ hetzner }: World) => hetzner.actions.filter(({ command }) => command === 'create_server').length;

test('up, killed just after each step in turn and run again, makes nothing twice', async () => {
  let nth = 1;
  for (; ; nth++) {
    const world = await newWorld();
    if (!(await killedAt(world, nth, 'after', world.up))) break;
    await world.up();
    expect([nth, madeIn(world.hetzner), creates(world)]).toEqual([nth, ALL, 1]);
    expect(world.manager.ran.map(({ script }) => script)).toContain('PROVE');
  }
  expect(nth).toBeGreaterThan(20);
});

test('down removes what up left, killed just before each step in turn', async () => {
  let nth = 1;
  for (; ; nth++) {
    const world = await newWorld();
    if (!(await killedAt(world, nth, 'before', world.up))) break;
    await world.down();
    expect([nth, madeIn(world.hetzner)]).toEqual([nth, []]);
  }
  expect(nth).toBeGreaterThan(20);
});

test("down, killed at each step in turn and run again, leaves only what is someone else's", async () => {
  let nth = 1;
  for (; ; nth++) {
    const world = await newWorld();
    const other = world.hetzner.addServer({ name: INSTALLATION });
    await world.up();
    if (!(await killedAt(world, nth, 'after', world.down))) break;
    await world.down();
    expect([nth, madeIn(world.hetzner), world.hetzner.servers]).toEqual([nth, [], [other]]);
  }
  expect(nth).toBeGreaterThan(10);
});
