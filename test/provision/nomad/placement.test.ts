import { expect, test } from 'vitest';
import { testFor } from '../../../src/model/comparisons.js';
import { admits } from '../../../src/model/matching.js';
import { commonCapacity } from '../../../src/scaler/plan/grow/offers.js';
import { gpus, job, node, queue, sized, task, unitOf, view } from './builders.js';

const constraint = (LTarget: string, Operand: string, RTarget = '') => ({
  Constraints: [{ LTarget, Operand, RTarget }],
});
const nodes = [
  node('a', {
    Meta: { disk: 'ssd', rank: '10', 'node.class': 'x' },
    Attributes: { 'consul.version': '1.17.0', 'cpu.arch': 'amd64' },
    HostVolumes: { data: {} },
  }),
  node('b', {
    Meta: { disk: 'hdd', rank: '9' },
    Attributes: { 'cpu.arch': 'amd64' },
    NodeClass: 'x',
    Datacenter: 'eu-1',
  }),
  node('c', {
    Attributes: { 'cpu.arch': 'amd64' },
    Drivers: { docker: { Detected: true, Healthy: false }, exec: { Detected: true, Healthy: true } },
  }),
];

/** The nodes that could take a queued allocation, with `new` for a machine from a template with no labels. */
async function takers(group: object, changes: object = {}) {
  const pool = await view({ nodes, queues: [queue(job('shop', group, changes))] }).read('web');
  const all = [...pool.nodes, { id: 'new', labels: pool.newNodeLabels }];
  return all
    .filter((each) => admits(each, pool.pending[0]!))
    .map(({ id }) => id)
    .join();
}

test.each([
  [{}, 'a,b,new'],
  [{ Tasks: [task({ Driver: 'exec' })] }, 'c,new'],
  [constraint('${meta.disk}', '=', 'ssd'), 'a'],
  [constraint('${meta.disk}', '!=', 'ssd'), 'b,new'],
  [constraint('${meta.disk}', 'is_set'), 'a,b'],
  [constraint('${meta.constructor}', 'is_not_set'), 'a,b,new'],
  [constraint('${meta.rank}', '>', '9'), 'a,new'],
  [constraint('${meta.disk}', 'regexp', '^s'), 'a,new'],
  [constraint('hdd', '=', '${meta.disk}'), 'b'],
  [constraint('${meta.disk}', 'distinct_property'), 'a,b,new'],
  [constraint('${node.class}', 'is_not_set'), ''],
  [constraint('${node.class}', '=', 'x'), 'b'],
  [constraint('${meta.node.class}', '=', 'x'), 'a'],
  [constraint('${node.unique.name}', '=', 'b'), 'b'],
  [constraint('${attr.cpu.arch}', '=', 'amd64'), 'a,b,new'],
  [constraint('${attr.cpu.arch}', '=', 'arm64'), ''],
  [constraint('${attr.consul.version}', 'semver', '>= 1.8.0'), 'a,new'],
  [{ Tasks: [task(constraint('${meta.disk}', '=', 'hdd'))], ...constraint('${meta.disk}', '=', 'ssd') }, ''],
  [{ Volumes: { v: { Type: 'host', Source: 'data' } } }, 'a,new'],
])('a group with %j may run on "%s"', async (group, expected) => expect(await takers(group)).toBe(expected));

test.each([
  ['set_contains', 'avx', 'ssd,avx', 'ssd'],
  ['set_contains_any', 'avx,sse', 'sse', 'ssd'],
  ['>=', '10', '10', '9'],
  ['version', '~> 1.2', '1.4.0', '2.0.0'],
])('a template whose label fails the constraint %s %s is ruled out', async (operator, wanted, good, bad) => {
  const queues = [queue(job('shop', constraint('${meta.features}', operator, wanted)))];
  const { pending, newNodeLabels } = await view({ nodes: [], queues }).read('web');
  const fits = (features: string) => admits({ labels: { ...newNodeLabels, features } }, pending[0]!);
  expect([fits(good), fits(bad)]).toEqual([true, false]);
});

test.each([
  [['*'], 'a,b,new'],
  [['dc1', 'dc2'], 'a,new'],
  [['eu-*'], 'b,new'],
])('a job in the datacenters %j may run on "%s"', async (Datacenters, expected) => {
  expect(await takers({}, { Datacenters })).toBe(expected);
});

test.each([
  [constraint('${attr.os.name}', 'regexp', '(?=a)'), 'has the constraint ${attr.os.name} regexp (?=a)'],
  [constraint('${meta.a}', 'rhymes_with', 'b'), 'has the constraint ${meta.a} rhymes_with b'],
  [constraint('${meta.a}', '=', '${node.age}'), 'has the constraint ${meta.a} = ${node.age}'],
  [{ Volumes: { v: { Type: 'csi', Source: 'db' } } }, 'has the csi volume db'],
  [{ Networks: [{ Mode: 'cni/vlan' }] }, 'is on the network cni/vlan'],
  [{ Networks: [{ DynamicPorts: [{ HostNetwork: 'public' }] }] }, 'has a port on the host network public'],
  [{ Tasks: [task({ Resources: { CPU: 0, Cores: 1, MemoryMB: 1 } })] }, 'reserves whole cores'],
])('a running group with %j is pinned', async (group, why) => {
  expect(await unitOf(job('shop', group))).toMatchObject({
    pinned: true,
    pinnedBecause: `${why}, which is not modelled`,
  });
});

test('distinct hosts and static ports are claims, and a node claims the ports that it reserves', async () => {
  const Networks = [{ ReservedPorts: [{ Value: 81 }, { Value: 443 }] }];
  const shop = job(
    'shop',
    { Networks, ...constraint('', 'distinct_hosts', 'false') },
    constraint('', 'distinct_hosts'),
  );
  const ReservedResources = {
    Cpu: { CpuShares: 0 },
    Memory: { MemoryMB: 0 },
    Networks: { ReservedHostPorts: '22,80-82' },
  };
  const pool = await view({ nodes: [node('a', { ReservedResources })], queues: [queue(shop)] }).read('web');

  expect(pool.pending[0]?.claims).toEqual({ 'distinct:default/shop': 1, 'port:81': 1, 'port:443': 1 });
  expect(pool.nodes[0]?.claimed).toEqual(['port:81']);
});

test.each([
  ['1.10.0', 'version', '>= 1.9, < 2', true],
  ['2.0.0', 'version', '>= 1.9, < 2', false],
  ['1.9.4', 'version', '~> 1.2', true],
  ['1.9.4', 'version', '~> 1.2.0', false],
  ['1.2', 'version', '1.2.0', true],
  ['1.9.0-beta1', 'version', '>= 1.8.0', false],
  ['1.9.0-beta1', 'semver', '>= 1.8.0', true],
  ['1.8.0-beta1', 'semver', '>= 1.8.0', false],
  ['v1.8.0+ent', 'semver', '>= 1.8.0', true],
  ['unknown', 'semver', '!= 1.8.0', false],
  ['1.8.0', 'semver', 'newest', undefined],
  ['a, b,c', 'set_contains', 'c, a', true],
  ['a,b', 'set_contains', 'a,c', false],
  ['a,b', 'set_contains_any', 'a,c', true],
  ['b10', '<', 'b9', true],
])('%s %s %s is %s', (value, operator, wanted, expected) => expect(testFor(operator, wanted)?.(value)).toBe(expected));

test.each([
  ['eu-*-1', 'eu-west-1', true],
  ['*west*', 'eu-west-1', true],
  ['ab*ba', 'aba', false],
  ['e.*', 'eu', false],
])('the datacenters %s take a template in %s: %s', async (pattern, name, expected) => {
  const { pending, newNodeLabels } = await view({ queues: [queue(job('shop', {}, { Datacenters: [pattern] }))] }).read(
    'web',
  );
  expect(admits({ labels: { ...newNodeLabels, 'node.datacenter': name } }, pending[0]!)).toBe(expected);
});

test.each(['^(a+)+$', '^(a|a)*$', `${'.*'.repeat(30)}x`, '^(((a*)*)*)*$', '(a{1,30}){1,30}x'])(
  'the pattern %s, which JavaScript would take years over, is answered',
  (pattern) => expect(testFor('regexp', pattern)?.(`${'a'.repeat(60)}!`)).toBe(false),
);

test.each(['(', 'a)', '*a', '[a', 'a{2,1}', '(?=a)'])('the pattern %s is not guessed at', (pattern) =>
  expect(testFor('regexp', pattern)).toBeUndefined(),
);

test("what one node lacks is not expected of the next, nor is a comparison settled by another template's nodes", async () => {
  const group = { Volumes: { v: { Type: 'host', Source: 'data' } }, ...constraint('${attr.cpu.numcores}', '>=', '8') };
  const small = node('a', { Attributes: { 'cpu.numcores': '2' }, Drivers: {} });
  const pool = await view({ nodes: [small], queues: [queue(job('shop', group))] }).read('web');

  expect(commonCapacity(pool.nodes).labels).toEqual({ 'node.pool': 'web', 'attr.cpu.numcores': '2' });
  expect(admits({ labels: pool.newNodeLabels }, pool.pending[0]!)).toBe(true);
});

test('a distinct_property counts the job or the group, and by a unique property is a claim', async () => {
  const Constraints = [
    ...constraint('${meta.rack}', 'distinct_property', '2').Constraints,
    ...constraint('${node.unique.name}', 'distinct_property', '3').Constraints,
  ];
  expect(
    await unitOf(job('shop', { Constraints }, constraint('${node.datacenter}', 'distinct_property'))),
  ).toMatchObject({
    memberOf: ['default/shop', 'default/shop.app'],
    apart: [
      { of: 'default/shop', by: 'node.datacenter' },
      { of: 'default/shop.app', by: 'rack', most: 2 },
    ],
    claims: { 'distinct:default/shop.app': 3 },
  });
});

test('an allocation that a waiting update will stop does not hold its datacenter against it', async () => {
  const distinct = constraint('${node.datacenter}', 'distinct_property');
  const [old, latest] = [job('shop', distinct), job('shop', distinct, { JobModifyIndex: 30 })];
  expect(await unitOf(old, { jobs: [latest] })).toHaveProperty('memberOf');
  expect(await unitOf(old, { queues: [queue(latest)] })).not.toHaveProperty('memberOf');
});

test('a choice of device is pinned only where some node has several models of its type', async () => {
  const Resources = { CPU: 1, MemoryMB: 1, Devices: [{ Name: 'nvidia/gpu/T4', Count: 1 }] };
  const pinWith = async (...devices: object[]) =>
    (await unitOf(job('ml', { Tasks: [task({ Resources })] }), { nodes: [node('a', sized(1, 1, devices))] }))
      ?.pinnedBecause;

  expect(await pinWith(gpus('T4', true))).toBeUndefined();
  expect(await pinWith(gpus('T4', true), gpus('A100', true))).toMatch(/several models/);
});
