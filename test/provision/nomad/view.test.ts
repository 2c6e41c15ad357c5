import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import {
  allocation,
  closedBy,
  CORDONED,
  DRAINED,
  gpus,
  job,
  MIB,
  node,
  OPENED,
  queue,
  sized,
  task,
  view,
} from './builders.js';

const HOST_VOLUME = { Volumes: { v: { Type: 'host', Source: 'pg' } } };
const firstNode = async (...given: Parameters<typeof view>) => (await view(...given).read('web')).nodes[0];

test("a pool's MHz become cores at its slowest core's rate, less what each node reserves", async () => {
  const ReservedResources = { Cpu: { CpuShares: 1000 }, Memory: { MemoryMB: 96 }, Networks: { ReservedHostPorts: '' } };
  const nodes = [
    node('a', { ...sized(6000, 2), ReservedResources }),
    node('b', sized(5000, 2)),
    node('elsewhere', { ...sized(1000, 2), NodePool: 'arm' }),
  ];
  const parts = { nodes, allocations: [allocation(job('shop'), 'a')], queues: [queue(job('api'))] };

  expect(await view(parts).read('web')).toMatchObject({
    nodes: [{ cpu: 2, memory: 4000 * MIB, units: [{ cpu: 0.2 }] }, { cpu: 2 }],
    pending: [{ cpu: 0.2 }],
  });
  expect((await view({ queues: parts.queues, nodes: [] }).read('web')).pending[0]?.cpu).toBe(0.25);
  expect(await firstNode(parts, { mhzPerCore: 1000 })).toMatchObject({ cpu: 5, units: [{ cpu: 0.5 }] });
});

test('healthy devices and the limit on allocations are capacity', async () => {
  const Resources = { CPU: 1, MemoryMB: 1, Devices: [{ Name: 'nvidia/gpu', Count: 1 }] };
  const allocations = [allocation(job('ml', { Tasks: [task({ Resources })] }), 'a')];

  expect(
    await firstNode({
      nodes: [node('a', { ...sized(1, 1, [gpus('T4', true, false)]), NodeMaxAllocs: 9 })],
      allocations,
    }),
  ).toMatchObject({
    resources: { gpu: 1 },
    maxUnits: 9,
    units: [{ resources: { gpu: 1 } }],
  });
});

test.each([
  [{ SchedulingEligibility: 'ineligible' }, 'cordoned'],
  [{ SchedulingEligibility: 'ineligible', DrainStrategy: {} }, 'draining'],
  [{ Status: 'disconnected' }, 'unready'],
  [{ Status: 'initializing' }, 'unready'],
])('a node with %j is %s', async (changes, state) => {
  expect(await firstNode({ nodes: [node('a', changes)] })).toMatchObject({ state });
});

test.each([
  ['disconnected', true],
  ['initializing', true],
  ['down', undefined],
  ['ready', undefined],
])('a node that is %s is unseen: %s', async (Status, unseen) => {
  expect((await firstNode({ nodes: [node('a', { Status })] }))?.unseen).toBe(unseen);
});

test.each([
  ['merely died', undefined, {}],
  ['was cordoned', true, closedBy([CORDONED])],
  ['was drained', true, closedBy([DRAINED])],
  ['drained itself as it shut down', undefined, closedBy([CORDONED, OPENED, DRAINED], 'shutting down')],
  ['was cordoned, and then drained itself', true, closedBy([CORDONED, DRAINED], 'shutting down')],
  ['may have been cordoned before its events', true, closedBy([...Array(8).fill('Healthy'), DRAINED], 'shutting down')],
  ['had too many plans rejected', undefined, closedBy([`${CORDONED} due to multiple plan rejections, refer to …`])],
])('a node that is down and %s is closed: %s', async (_, closed, changes) => {
  expect((await firstNode({ nodes: [node('a', { ...changes, Status: 'down' })] }))?.closed).toBe(closed);
});

test('the built-in pools are served only where they are used, and work for all pools is in none', async () => {
  const pools = ['all', 'default', 'batch'];
  const anywhere = view({ pools, queues: [queue(job('shop', {}, { NodePool: 'all' }), 2)] });

  expect(anywhere.pools).toEqual(['batch', 'web']);
  expect(anywhere.unassigned?.map(({ id, selector }) => [id, selector])).toEqual([
    ['default/shop.app#1', undefined],
    ['default/shop.app#2', undefined],
  ]);
  expect(view({ pools, queues: [queue(job('shop', {}, { NodePool: 'default' }))] }).pools).toContain('default');
});

test("a node on EC2 is its instance's machine, whatever its name", async () => {
  const machine = { pool: 'web', addresses: {}, labels: {}, identities: [] };
  const machines = [
    { ...machine, key: 'namesake', name: 'a', providerId: 'aws:///eu-west-1a/i-1' },
    { ...machine, key: 'right', name: 'z', providerId: 'aws:///eu-west-1a/i-2' },
  ];
  const nodes = [node('a', { Attributes: { 'unique.platform.aws.instance-id': 'i-2' } })];
  expect((await firstNode({ nodes }, {}, machines))?.machine).toBe('right');
});

test("a server, poolscale's own node and a marked one are kept", async () => {
  const own = allocation(job('poolscale'), 'a');
  const keepOf = async (changes: object) => (await firstNode({ nodes: [node('a', changes)] }))?.keep;

  expect(await keepOf({})).toBeUndefined();
  expect(await keepOf({ Attributes: { 'unique.hostname': hostname() } })).toBe('runs poolscale itself');
  expect(await keepOf({ Meta: { 'poolscale.keep': 'true' } })).toBe('has the meta poolscale.keep=true');
  expect((await firstNode({ servers: ['192.0.2.1'] }))?.keep).toBe('is a Nomad server');
  expect((await firstNode({ allocations: [own] }, { ownAllocation: own.ID }))?.keep).toBe('runs poolscale itself');
});

test('data outlasts its allocation, but for a sticky disk that has been handed on', async () => {
  const sticky = { EphemeralDisk: { Sticky: true, Migrate: true } };
  const leftBy = async (group: object, NextAllocation: string) => {
    const allocations = [allocation(job('db', group), 'a', { ClientStatus: 'complete', NextAllocation })];
    return (await firstNode({ allocations }))?.localData;
  };

  expect([await leftBy(HOST_VOLUME, 'next'), await leftBy(sticky, '')]).toEqual([true, true]);
  expect([await leftBy(sticky, 'next'), await leftBy({}, '')]).toEqual([undefined, undefined]);
  expect((await firstNode({ nodes: [node('a', { HostVolumes: { pg: { ID: 'made' } } })] }))?.localData).toBe(true);
});

test("a stopped service keeps the nodes that may hold its volume's data", async () => {
  const HostVolumes = { pg: { ID: '' } };
  const nodes = [node('old', { HostVolumes }), node('new', { HostVolumes, CreateIndex: 50 }), node('bare')];
  const kept = async (...jobs: ReturnType<typeof job>[]) =>
    (await view({ nodes, jobs }).read('web')).nodes.filter(({ keep }) => keep).map(({ id }) => id);

  expect(await kept(job('db', { ...HOST_VOLUME, Count: 0 }))).toEqual(['old']);
  expect(await kept(job('db', HOST_VOLUME, { Stop: true }))).toEqual(['old']);
  expect(await kept(job('db', HOST_VOLUME))).toEqual([]);
});
