import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { parse } from 'yaml';
import type { EventDocument } from '../../src/events/types.js';
import type { Plan } from '../../src/model/plan.js';
import { codeBlock, makeCertificates } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { type Cable, startCable } from './support/cable.js';
import { startCloud } from './support/cloud.js';
import type { Dockerd } from './support/dockerd.js';
import { type Host, scratchFolder } from './support/hosts.js';
import { startSwarm, type TestSwarm } from './support/swarm.js';

// One story in order, on the config, rule and user-data of docs/start/swarm-on-hetzner.md.

const walkThrough = (heading: string) => parse(codeBlock('start/swarm-on-hetzner.md', heading));
const IN_POOL = '--constraint=node.labels.pool==web';

let swarm: TestSwarm;
let mongo: Mongo;
let db: Db;
let cable: Cable;
let cloud: Awaited<ReturnType<typeof startCloud<string>>>;
let cli: Workspace;
/** Every engine reports all of this host's memory. */
let nodeMemory: number;
/** By host name. */
const engines = new Map<string, Dockerd>();

async function boot(host: Host, userData: string) {
  const { engine, id } = await swarm.boot(host, userData);
  engines.set(host.name, engine);
  return id;
}

/** The walk-through's rule by reservations, less its reasons to wait. services.test.ts has it by use. */
function applyRule(changes: object = {}) {
  const byReservations = { targetUsage: undefined, maxMemoryRatio: 0.9, defaultUnitMemory: '256Mi' };
  const rule = { ...walkThrough('3. Write the rule'), ...byReservations };
  const eager = { minNodes: 0, spareMemory: 0, scaleDownAfter: 0, keepPaidHour: false, maxRemoveAtOnce: 5 };
  return cli.applyRules({ ...rule, ...eager, templates: [{ ...rule.templates[0], memory: nodeMemory }], ...changes });
}

const reserving = (share: number) => `--reserve-memory=${Math.floor(nodeMemory * share)}`;
const workers = () => [...cloud.booted.values()].sort();
const nameOf = (id: string) => [...cloud.booted].find(([, node]) => node === id)?.[0] ?? '';
const serverPath = (id: string) => `/servers/${cloud.hetzner.servers.find(({ name }) => name === nameOf(id))?.id}`;
const events = (filter: object) => db.collection<EventDocument>('events').find(filter).toArray();
const rentals = () => cloud.hetzner.requestsTo('POST /servers').length;
const plan = async (): Promise<Plan> => (await cli.json('plan'))[0];
const codes = ({ reasons }: Plan) => reasons.map(({ code }) => code);
const idle = () => eventually('every action to end', async () => (await events({ running: true })).length === 0);
const untilWaiting = (service: string) =>
  eventually(`${service} to wait`, async () => (await swarm.tasks(service)).some(({ Status }) => Status.Err));

async function withDaemon(work: () => Promise<unknown>) {
  const daemon = cli.start('daemon');
  // run.sh shows the end of each log after a failure.
  daemon.child.stderr.pipe(createWriteStream(join(scratchFolder('poolscale'), 'daemon.log'), { flags: 'a' }));
  try {
    await work();
    await idle();
  } finally {
    expect((await daemon.stop()).status).toBe(0);
  }
  expect(daemon.output.stderr).not.toContain(swarm.token);
}

/** Starts a task on a given node, then frees it to move within the pool. */
async function place(service: string, id: string, ...flags: string[]) {
  const others = workers().filter((other) => other !== id);
  for (const other of others) await swarm.docker('node', 'update', '--availability=pause', other);
  await swarm.create(service, IN_POOL, ...flags);
  await swarm.untilRunning(service, 1);
  for (const other of others) await swarm.docker('node', 'update', '--availability=active', other);
}

beforeAll(async () => {
  [swarm, mongo] = await Promise.all([startSwarm(), startMongo()]);
  nodeMemory = (await swarm.manager.api.info()).MemTotal;
  cloud = await startCloud({ boot });
  cable = await startCable({ path: swarm.manager.socket.replace('unix://', '') });
  const database = mongo.database();
  db = database.db;

  const config = walkThrough('2. Write the config');
  config.iaas.hz.endpoint = cloud.hetzner.url;
  Object.assign(config.provisioners.swarm, { address: `tcp://127.0.0.1:${cable.port}`, insecure: true });
  cli = newWorkspace(
    { ...config, interval: '1s', mongodb: { url: database.url } },
    { HCLOUD_TOKEN: cloud.hetzner.token },
  );
  makeCertificates(cli.folder);
  cli.write('join-token', `${swarm.token}\n`);
  await applyRule();
});

afterEach(() => expect(cloud.hetzner.hookErrors).toEqual([]));

afterAll(async () => {
  await cli?.remove();
  await Promise.all([cloud?.hetzner.close(), cable?.close(), swarm?.stop(), mongo?.stop()]);
});

test('an empty pool grows for waiting tasks, and buys nothing for one that fits nowhere', async () => {
  await swarm.create('giant', IN_POOL, reserving(2));
  await swarm.create('agent', '--mode=global');
  await untilWaiting('giant');
  expect(await plan()).toMatchObject({ add: [], unplaceable: [(await swarm.tasks('giant'))[0]?.ID] });

  await withDaemon(async () => {
    await swarm.create('shop', IN_POOL, '--constraint=node.role==worker', '--replicas=3', reserving(0.6));
    await swarm.untilRunning('shop', 3);
  });

  expect([rentals(), await swarm.nodesRunning('shop')]).toEqual([3, workers()]);
  const labels = (await swarm.nodes()).filter(({ ID }) => workers().includes(ID)).map(({ Spec }) => Spec.Labels);
  expect(labels).toEqual(Array(3).fill({ pool: 'web', zone: 'fsn1' }));
  await swarm.docker('service', 'rm', 'giant', 'shop');
  await eventually('only daemons to be left', async () => (await swarm.manager.api.listTasks()).length === 3);
});

test('an unreachable manager marks the pool stale, and none of its idle machines is removed', async () => {
  expect((await plan()).remove).toHaveLength(3);
  cable.setConnected(false);
  const [pass, status] = [await cli.run('run-once'), await cli.run('status', '--json')];
  cable.setConnected(true);

  expect(pass.status).toBe(1);
  expect(JSON.parse(status.stdout)).toMatchObject([
    { stale: true, error: expect.stringMatching(/that the manager runs/) },
  ]);
  expect(cloud.hetzner.requestsTo(/^DELETE/)).toEqual([]);
});

test('a task that lands on a node between the plan and the cordon keeps the node', async () => {
  const [withData = '', withJob = '', spare = ''] = workers();
  await place('db', withData, '--mount=source=pgdata,target=/data');
  await place(
    'batch',
    withJob,
    '--mode=replicated-job',
    '--entrypoint=sh -c "until test -e /done; do sleep 0.2; done"',
  );
  expect((await plan()).remove).toEqual([spare]);
  // A last look at the cloud comes between the two.
  cloud.hetzner.before(`GET ${serverPath(spare)}`, () => place('late', spare, reserving(0.1)));

  expect((await cli.run('run-once')).status).toBe(1);

  expect(await events({ action: 'remove' })).toMatchObject([{ error: expect.stringMatching(/landed on it: late\.1/) }]);
  expect(await swarm.tasks('late')).toMatchObject([{ NodeID: spare, Status: { State: 'running' } }]);
  expect((await swarm.readyNode(nameOf(spare))).Spec.Availability).toBe('active');
});

test('a node with a job or local data stays, and retried deletes cost only the drained machine', async () => {
  const [withData = '', withJob = '', spare = ''] = workers();
  const deletion = `DELETE ${serverPath(spare)}`;
  cloud.hetzner.fail(deletion, 'server_error', 2);

  await withDaemon(() => eventually('a machine to go', () => workers().length === 2));

  expect(cloud.hetzner.requestsTo(/^DELETE/).map(({ path }) => `DELETE ${path}`)).toEqual(Array(3).fill(deletion));
  expect((await swarm.nodes()).map(({ ID }) => ID)).not.toContain(spare);
  expect([await swarm.nodesRunning('db'), await swarm.nodesRunning('batch')]).toEqual([[withData], [withJob]]);
  expect(await swarm.running('late')).toHaveLength(1);
  const said = (await plan()).reasons.map(({ message }) => message).join('\n');
  for (const cause of ['has the local volume pgdata', 'is a job']) expect(said).toContain(cause);
});

test('once the job has finished the pool shrinks to the node with data, and no task is left waiting', async () => {
  const [withData, withJob = ''] = workers();
  const [job] = await swarm.running('batch');
  const container = job?.Status.ContainerStatus?.ContainerID ?? '';
  await engines.get(nameOf(withJob))?.docker('exec', '--detach', container, 'touch', '/done');

  await withDaemon(() => eventually('a machine to go', () => workers().length === 1));

  expect([workers(), await swarm.nodesRunning('late')]).toEqual([[withData], [withData]]);
  expect(await swarm.nodes()).toHaveLength(2);
  expect(await cli.json('snapshot')).toMatchObject([{ pending: [] }]);
});

test("a manager is never removed, not even on an operator's order", async () => {
  const { id } = cloud.hetzner.addServer({ name: 'manager' });
  await cli.json('machine', 'adopt', '--pool', 'web', '--iaas', 'hz', String(id));
  const adopted = (await cli.json('machine', 'list')).find(({ name }: { name: string }) => name === 'manager');

  expect(await cli.run('machine', 'remove', adopted.id)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is a Swarm manager'),
  });
  await cli.json('machine', 'release', adopted.id);
});

test('a new node gets the tasks of a service that opts in and of no other, and the pool then rests', async () => {
  const [first] = workers();
  await swarm.docker('service', 'rm', 'late');
  await swarm.create('opted', IN_POOL, '--replicas=4', '--update-parallelism=2', '--label=poolscale.rebalance=true');
  await swarm.create('plain', IN_POOL, '--replicas=4');
  await Promise.all([swarm.untilRunning('opted', 4), swarm.untilRunning('plain', 4)]);
  await applyRule({ maxContainerCount: 5 });
  const rentedBefore = rentals();

  await cli.json('run-once');
  await cli.json('run-once');

  expect(rentals() - rentedBefore).toBe(1);
  expect(await swarm.nodesRunning('opted')).toEqual([...workers(), ...workers()].sort());
  expect((await swarm.running('opted')).map(({ Spec }) => Spec.ForceUpdate)).toEqual([1, 1, 1, 1]);
  expect((await swarm.tasks('plain')).map(({ NodeID }) => NodeID)).toEqual(Array(4).fill(first));
  // The first node is still over its limit, since Swarm has spread the service evenly and the plan would not have.
  const next = await plan();
  expect([next.add, next.remove, next.moves]).toEqual([[], [], []]);
  expect(codes(next)).toContain('rebalance-blocked');
});

test('nothing is rented for an overflow that would not move, and the reason names the service and the label', async () => {
  // Its tasks would move, and so would be rented for.
  await swarm.docker('service', 'rm', 'opted');
  await eventually('its tasks to end', async () => !JSON.stringify(await cli.json('snapshot')).includes('opted'));
  await applyRule({ scaleDownAfter: '1h' });
  const limit = `--limit-memory=${Math.floor(nodeMemory * 0.4)}`;
  await swarm.create('heavy', IN_POOL, `--replicas=${3 * workers().length}`, limit);
  await swarm.untilRunning('heavy', 3 * workers().length);
  const rented = rentals();
  await cli.json('run-once');
  const { reasons } = await plan();
  await swarm.docker('service', 'rm', 'heavy');

  expect(rentals()).toBe(rented);
  expect(reasons.find(({ code }) => code === 'overflow-stays')?.message).toMatch(/heavy.*poolscale\.rebalance=true/);
  await eventually('its tasks to end', async () => !codes(await plan()).includes('overflow-stays'));
});

test('growth for a task stops once two new nodes with room have not got it', async () => {
  await swarm.docker('service', 'rm', 'plain');
  await swarm.create('filler', IN_POOL, '--replicas=2', reserving(0.6));
  await swarm.untilRunning('filler', 2);
  await swarm.create('picky', IN_POOL, `--constraint=node.ip==${swarm.manager.host.address}`, reserving(0.6));
  await untilWaiting('picky');
  await applyRule({ scaleDownAfter: '1h', waitNewNode: '5s' });
  const rentedBefore = rentals();

  await withDaemon(() => eventually('two more machines', () => workers().length === 4));
  await eventually('growth to stop', async () => codes(await plan()).includes('refused'));
  await cli.json('run-once');
  // A trial would follow after `waitNewNode`.
  await applyRule({ scaleDownAfter: '1h', waitNewNode: '1h' });

  expect(rentals() - rentedBefore).toBe(2);
  expect(await plan()).toMatchObject({ add: [], unplaceable: [(await swarm.tasks('picky'))[0]?.ID] });
});
