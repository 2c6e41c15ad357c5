import { hostname } from 'node:os';
import { expect, test } from 'vitest';
import { MONDAY, node, nodesIn, service, state, task, TUESDAY, view, VOLUME, waiting, WEDNESDAY } from './builders.js';

const shop = service('shop');
const constrained = (name: string, ...Constraints: string[]) => service(name, { Placement: { Constraints } });
const unitIds = async (...args: Parameters<typeof state>) =>
  (await nodesIn(state(...args))).map(({ units }) => units?.map(({ id }) => id));

test('a paused or drained node is cordoned, and one that is down is unready with the cause', async () => {
  const down = node('c', {}, { Status: { State: 'down', Message: 'heartbeat failure' } });
  expect(
    await nodesIn(state([node('a', { Availability: 'pause' }), node('b', { Availability: 'drain' }), down])),
  ).toMatchObject([
    { state: 'cordoned' },
    { state: 'cordoned' },
    { state: 'unready', problem: 'Swarm reports it down: heartbeat failure' },
  ]);
});

test.each([
  ['down', 'active', {}],
  ['down', 'pause', { closed: true }],
  ['down', 'drain', { closed: true }],
  ['unknown', 'active', { unseen: true }],
  ['disconnected', 'pause', { closed: true, unseen: true }],
])('a node that is %s, with the availability %s, is unready and %j', async (State, Availability, marks) => {
  const [{ state: condition, closed, unseen }] = await nodesIn(
    state([node('a', { Availability }, { Status: { State } })]),
  );
  expect({ condition, closed, unseen }).toEqual({ condition: 'unready', ...marks });
});

test("a node with no label is in its machine's pool, and one that has not described itself is in none", async () => {
  const nodes = [node('web-1', { Labels: {} }), node('mute', { Labels: {} }, { Description: undefined })];
  const machine = { key: 'web-1', name: 'web-1', pool: 'web', addresses: {}, labels: {}, identities: [] };
  const cluster = view(state(nodes), [machine]);
  expect(cluster.pools).toEqual(['web']);
  expect((await cluster.read('web')).nodes).toMatchObject([{ machine: 'web-1', memory: 2 ** 32, cpu: 2 }]);
});

test('a node that has just joined counts with the labels that it is about to get, and an older one does not', async () => {
  const machine = { key: 'a', name: 'a', pool: 'web', labels: { disk: 'ssd' }, addresses: {}, identities: [] };
  const labelsAt = async (now: string) =>
    (await view(state([node('a', { Labels: {} })]), [machine], now).read('web')).nodes[0]?.labels;

  expect(await labelsAt(MONDAY)).toMatchObject({ pool: 'web', disk: 'ssd' });
  expect(await labelsAt(TUESDAY)).not.toHaveProperty('pool');
});

test('a task counts from when it is assigned until it has ended or been replaced', async () => {
  const stopping = { DesiredState: 'shutdown' };
  const tasks = [
    task(shop, 'a', { ID: 'assigned', Status: { State: 'assigned' } }),
    task(shop, 'a', { ID: 'stopping', ...stopping }),
    task(shop, 'a', { ID: 'replaced', Slot: 0, ...stopping }),
    task(shop, 'b', { ID: 'heir', Slot: 0, DesiredState: 'ready', Status: { State: 'ready' } }),
    task(shop, 'a', { ID: 'failed', Status: { State: 'failed' } }),
  ];
  expect(await unitIds([node('a'), node('b')], [shop], tasks)).toEqual([['assigned', 'stopping'], ['heir']]);
});

test('a task whose service the listing missed is pinned', async () => {
  expect(await nodesIn(state([node('a')], [], [task(shop, 'a')]))).toMatchObject([{ units: [{ pinned: true }] }]);
});

test('only a task that the scheduler has found no node for is pending', () => {
  const agent = service('agent', {}, { Mode: { Global: {} } });
  const tasks = [
    waiting(shop, { ID: 'refused' }),
    waiting(shop, { ID: 'replacement', DesiredState: 'ready' }),
    waiting(shop, { DesiredState: 'shutdown' }),
    waiting(agent, { NodeID: 'a' }),
    task(shop, undefined, { Status: { State: 'pending' } }),
    task(shop, undefined, { Status: { State: 'new' } }),
  ];
  const { unassigned } = view(state([node('a')], [shop, agent], tasks));
  expect(unassigned?.map(({ id }) => id)).toEqual(['refused', 'replacement']);
});

test('a pending task is in the pool that it asks for, and otherwise unassigned', async () => {
  const services = [constrained('in', 'node.labels.pool == batch'), constrained('out', 'node.labels.pool!=web')];
  const cluster = view(
    state(
      [node('a')],
      services,
      services.map((each) => waiting(each)),
    ),
  );
  expect((await cluster.read('batch')).pending).toMatchObject([{ app: 'in', selector: { pool: 'batch' } }]);
  expect((await cluster.read('web')).pending).toEqual([]);
  expect(cluster.unassigned).toMatchObject([{ app: 'out' }]);
});

test("managers, poolscale's own host and labelled nodes are kept", async () => {
  const nodes = [
    node('promoted', { Role: 'manager' }),
    node('demoted', {}, { ManagerStatus: {} }),
    node(hostname()),
    node('precious', { Labels: { pool: 'web', 'poolscale.keep': 'true' } }),
    node('plain', {}, { Status: { State: 'ready', Addr: '127.0.0.1' } }),
  ];
  expect((await nodesIn(state(nodes))).map(({ keep }) => keep)).toEqual([
    'is a Swarm manager',
    'is a Swarm manager',
    'runs poolscale itself',
    'has the label poolscale.keep=true',
    undefined,
  ]);
});

test("an ended task's volume is local data, unless the task never had a container", async () => {
  const db = service('db', VOLUME);
  const tasks = [
    task(db, 'a', { Status: { State: 'failed', ContainerStatus: { ContainerID: 'abc' } } }),
    task(db, 'b', { Status: { State: 'rejected', ContainerStatus: { ContainerID: '' } } }),
  ];
  const nodes = await nodesIn(state([node('a'), node('b')], [db], tasks));
  expect(nodes.map(({ localData }) => localData)).toEqual([true, undefined]);
});

test('a service with data that is scaled to 0 keeps each node that it may have run on', async () => {
  const stopped = { Mode: { Replicated: { Replicas: 0 } } };
  const db = service('db', { ...VOLUME, Placement: { Constraints: ['node.id!=barred'] } }, stopped);
  const nodes = [node('old'), node('barred'), node('newer', {}, { CreatedAt: WEDNESDAY })];
  expect((await nodesIn(state(nodes, [db, service('idle', {}, stopped)]))).map(({ keep }) => keep)).toEqual([
    'may hold the data of service db, which is scaled to 0 and has the local volume pgdata',
    undefined,
    undefined,
  ]);
});

test('a global service is known as a daemon while the pool has no node, and a global job is not', async () => {
  const spec = { Resources: { Reservations: { MemoryBytes: 100 } }, Placement: { Constraints: ['node.labels.a==b'] } };
  const services = [
    shop,
    service('agent', spec, { Mode: { Global: {} } }),
    service('once', {}, { Mode: { GlobalJob: {} } }),
  ];
  expect((await view(state([], services)).read('web')).daemons).toEqual([
    { id: 'id-agent', app: 'agent', memory: 100, selector: { a: 'b' }, daemon: true },
  ]);
});
