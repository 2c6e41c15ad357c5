import { expect, test } from 'vitest';
import { admits } from '../../../src/model/matching.js';
import type { Placement } from '../../../src/provision/swarm/replies.js';
import { node, service, state, view, waiting } from './builders.js';

const arm = { Hostname: 'Arm', Platform: { OS: 'linux', Architecture: 'aarch64' }, Engine: { Labels: { fs: 'zfs' } } };
const NODES = [
  node('boss', { Role: 'manager' }, { ManagerStatus: {} }),
  node('ssd', { Labels: { pool: 'web', disk: 'SSD' } }),
  node('arm', {}, { Description: arm }),
];

/** The nodes that the planner would let a task run on, with `new` for one that has yet to be rented. */
async function allowed(Placement: Placement) {
  const shop = service('shop', { Placement });
  const cluster = view(state(NODES, [shop], [waiting(shop)]));
  const { nodes, pending, newNodeLabels } = await cluster.read('web');
  const [unit] = [...pending, ...(cluster.unassigned ?? [])];
  return [...nodes, { id: 'new', labels: newNodeLabels }].filter((one) => admits(one, unit!)).map(({ id }) => id);
}

test.each([
  [[], 'boss ssd arm new'],
  [['node.role==worker'], 'ssd arm new'],
  [['Node.Role != Worker'], 'boss'],
  [['node.platform.os == linux', 'node.labels.pool==WEB'], 'boss ssd arm new'],
  [['node.labels.disk==ssd'], 'ssd'],
  [['node.labels.Disk==ssd'], ''],
  [['node.labels.disk!=ssd'], 'boss arm new'],
  [['node.labels.disk==hdd', 'node.labels.disk==SSD'], ''],
  [['node.labels.constructor==x'], ''],
  [['engine.labels.fs==zfs'], 'arm'],
  [['node.labels.fs==zfs'], ''],
  [['node.hostname==arm'], 'arm'],
  [['node.id!=ssd'], 'boss arm new'],
  [['node.platform.arch==x86_64'], 'boss ssd'],
  [['node.ip==10.0.0.1', 'node.role==worker'], 'ssd arm new'],
])('the constraints %j allow: %s', async (Constraints, nodes) => {
  expect((await allowed({ Constraints })).join(' ')).toBe(nodes);
});

test.each([
  [['linux/amd64'], 'ssd new'],
  [['linux/arm64', 'unknown/unknown'], 'arm new'],
  [['linux/'], 'ssd arm new'],
  [['/amd64'], 'ssd new'],
  [['windows/amd64', 'linux/arm64'], 'arm new'],
  [['windows/amd64'], ''],
])('an image for %j may run on these workers: %s', async (platforms, nodes) => {
  const Platforms = platforms.map((text) => text.split('/')).map(([OS, Architecture]) => ({ OS, Architecture }));
  expect((await allowed({ Platforms, Constraints: ['node.role!=manager'] })).join(' ')).toBe(nodes);
});

test("a new node is taken to have the architecture that its pool's nodes share", async () => {
  const usual = { 'node.role': 'worker', 'node.platform.os': 'linux' };
  const cluster = view(state([node('a'), node('b')]));
  expect((await cluster.read('web')).newNodeLabels).toEqual({ ...usual, pool: 'web', 'node.platform.arch': 'x86_64' });
  expect((await cluster.read('empty')).newNodeLabels).toEqual({ ...usual, pool: 'empty' });
});
