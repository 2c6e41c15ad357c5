import { expect, test } from 'vitest';
import type { ObservedNode } from '../../../src/model/observation.js';
import { type ClusterNode, clusterView } from '../../../src/provision/scheduler/view.js';

const machine = { key: 'm1', name: 'web-1', pool: 'web', addresses: {}, labels: {}, identities: [] };
const node = (id: string, name: string, pool?: string, state: ObservedNode['state'] = 'ready') => ({
  name,
  pool,
  node: { id, state, units: [] },
});
const webNodes = async (...nodes: ReturnType<typeof node>[]) =>
  (await clusterView({ nodes, pending: [] }, [machine]).read('web')).nodes.map((n) => [n.id, n.machine, n.keep]);

test("a machine's node is in the machine's pool whatever it names, and any other in the pool that it names", async () => {
  expect(await webNodes(node('a', 'web-1', 'db'), node('b', 'other', 'web'), node('c', 'loose'))).toEqual([
    ['a', 'm1', undefined],
    ['b', undefined, undefined],
  ]);
});

test('a machine that joined again is its live node, not the dead one', async () => {
  expect(await webNodes(node('a', 'web-1', 'web', 'unready'), node('b', 'web-1'))).toEqual([
    ['a', undefined, undefined],
    ['b', 'm1', undefined],
  ]);
});

test.each([{ keep: 'is a Swarm manager' }, { localData: true }, { units: [{ id: 'db', pinned: true }] }])(
  'a machine whose nodes are all dead is the one with %j',
  async (anchor) => {
    const [earlier, later] = [node('a', 'web-1', 'web', 'unready'), node('b', 'web-1', 'web', 'unready')];
    const nodes = [earlier, { ...later, node: { ...later.node, ...anchor } }];
    const pool = await clusterView({ nodes, pending: [] }, [machine]).read('web');
    expect(pool.nodes.filter((each) => each.machine)).toMatchObject([{ id: 'b', ...anchor }]);
  },
);

test('a machine that two live nodes match is kept', async () => {
  expect(await webNodes(node('b', 'web-1'), node('a', 'web-1'))).toEqual([
    ['b', undefined, undefined],
    ['a', 'm1', "can't be told from node b"],
  ]);
});

test('a pending unit is in one place, and does not make the pool that it names exist', async () => {
  const view = clusterView({ nodes: [], pending: [{ unit: { id: 'u' }, pool: 'wbe' }, { unit: { id: 'v' } }] }, []);
  expect([view.pools, view.unassigned, (await view.read('wbe')).pending]).toEqual([[], [{ id: 'v' }], [{ id: 'u' }]]);
});

const member = { ...machine, providerId: 'aws:///i-1', addresses: { private: '10.0.0.7' } };
const memberNode = async (...nodes: ClusterNode[]) =>
  (
    await clusterView({ nodes, pending: [] }, [member, { ...machine, key: 'm2', name: 'web-2' }]).read('web')
  ).nodes.find((each) => each.machine === 'm1');
const AT_ITS_ADDRESS = { addresses: ['10.0.0.7'] };

test.each([{ name: 'ip-10-0-0-7' }, { name: 'ip-10-0-0-7.ec2.internal' }, { name: '10.0.0.7' }, AT_ITS_ADDRESS])(
  'a machine is kept, and not taken to have joined, while a live node of no machine has %j',
  async (identity) => {
    const stranger = { ...node('a', 'other'), ...identity };
    const kept = { state: 'unready', keep: expect.stringContaining(`may be the node ${stranger.name}`) };
    expect(await memberNode(stranger)).toMatchObject({ ...kept, id: 'm1' });
    expect(await memberNode(stranger, node('b', 'web-1', 'web', 'unready'))).toMatchObject({ ...kept, id: 'b' });
  },
);

test.each([
  ['is dead', [{ ...node('a', 'other', 'web', 'unready'), ...AT_ITS_ADDRESS }]],
  ["is another machine's", [{ ...node('a', 'web-2'), ...AT_ITS_ADDRESS }]],
  ['has another provider id', [{ ...node('a', 'ip-10-0-0-7'), providerId: 'aws:///i-9' }]],
  ['is beside its own live node', [node('a', 'ip-10-0-0-7'), node('b', 'web-1')]],
])('a node with its address keeps no machine if it %s', async (_, nodes) => {
  expect((await memberNode(...nodes))?.keep).toBeUndefined();
});
