import { cpSync, createWriteStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { parse } from 'yaml';
import type { EventDocument } from '../../src/events/types.js';
import type { Plan } from '../../src/model/plan.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCloud } from './support/cloud.js';
import { scratchFolder } from './support/hosts.js';
import {
  type JobOptions,
  NODE_MEMORY_MB,
  startNomad,
  type TestNomad,
  walkThrough,
  WITH_DATA,
} from './support/nomad.js';

// One story in order, on the certificates, config, rule and user-data of docs/start/nomad-on-hetzner.md.

const OVER_HALF = 600;

let nomad: TestNomad;
let mongo: Mongo;
let db: Db;
let cloud: Awaited<ReturnType<typeof startCloud<string>>>;
let cli: Workspace;

/** The walk-through's rule, less its reasons to wait, to keep a spare and to keep a lone copy. */
function applyRule(changes: object = {}) {
  const rule = parse(walkThrough('The rule by hand'));
  const eager = { minNodes: 0, spareMemory: 0, scaleDownAfter: 0, keepPaidHour: false, maxRemoveAtOnce: 5 };
  const templates = [{ ...rule.templates[0], memory: `${NODE_MEMORY_MB}Mi` }];
  return cli.applyRules({ ...rule, ...eager, allowDowntime: true, templates, ...changes });
}

const clients = () => [...cloud.booted.values()].sort();
const nameOf = (id: string) => [...cloud.booted].find(([, node]) => node === id)?.[0] ?? '';
const serverOf = (id: string) => cloud.hetzner.servers.find(({ name }) => name === nameOf(id));
const eligibilityOf = async (id: string) => (await nomad.nodes()).find(({ ID }) => ID === id)?.SchedulingEligibility;
const events = (filter: object) => db.collection<EventDocument>('events').find(filter).toArray();
const rentals = () => cloud.hetzner.requestsTo('POST /servers').length;
const deletions = () => cloud.hetzner.requestsTo(/^DELETE/).map(({ path }) => path);
const plan = async (): Promise<Plan> => (await cli.json('plan'))[0];
const codes = ({ reasons }: Plan) => reasons.map(({ code }) => code);

async function withDaemon(work: (daemon: ReturnType<Workspace['start']>) => Promise<unknown>) {
  const daemon = cli.start('daemon');
  // run.sh shows the end of each log after a failure.
  daemon.child.stderr.pipe(createWriteStream(join(scratchFolder('poolscale'), 'daemon.log'), { flags: 'a' }));
  try {
    await work(daemon);
    await eventually('every action to end', async () => (await events({ running: true })).length === 0);
  } finally {
    expect((await daemon.stop()).status).toBe(0);
  }
  expect(daemon.output.stderr).not.toContain(nomad.token);
}

/** Starts an allocation on a given node, and leaves it free to move within the pool. */
async function place(job: string, id: string, options: JobOptions = {}) {
  const others = clients().filter((other) => other !== id);
  for (const other of others) await nomad.setEligible(other, false);
  await nomad.submit(job, options);
  await nomad.untilRunning(job);
  for (const other of others) await nomad.setEligible(other, true);
}

beforeAll(async () => {
  [nomad, mongo] = await Promise.all([startNomad(), startMongo()]);
  cloud = await startCloud({ boot: nomad.boot });
  await nomad.send('node/pools', { Name: 'web' });
  const database = mongo.database();
  db = database.db;

  const config = parse(walkThrough('The config by hand'));
  config.iaas.hz.endpoint = cloud.hetzner.url;
  config.provisioners.nomad.address = nomad.access.address;
  config.provisioners.nomad.tls.serverName = nomad.access.tls.serverName;
  const env = { HCLOUD_TOKEN: cloud.hetzner.token };
  cli = newWorkspace({ ...config, interval: '1s', mongodb: { url: database.url } }, env);
  const { folder } = nomad.server;
  for (const name of readdirSync(folder).filter((file) => /\.(pem|b64)$/.test(file))) {
    cpSync(join(folder, name), join(cli.folder, name));
  }
  cli.write('nomad-token', `${nomad.token}\n`);
  await applyRule();
});

afterEach(() => expect(cloud.hetzner.hookErrors).toEqual([]));

afterAll(async () => {
  await cli?.remove();
  await nomad?.purgeJobs();
  await Promise.all([cloud?.hetzner.close(), nomad?.stop(), mongo?.stop()]);
});

test('an empty pool grows for queued allocations, and buys nothing for one that fits nowhere', async () => {
  await nomad.submit('giant', { memoryMb: 2 * NODE_MEMORY_MB });
  await nomad.submit('agent', { type: 'system' });
  await nomad.untilQueued('giant');
  expect(await plan()).toMatchObject({ add: [], unplaceable: ['default/giant.app#1'] });

  await withDaemon(async () => {
    const Constraints = [{ LTarget: '${meta.zone}', Operand: '=', RTarget: 'fsn1' }];
    await nomad.submit('shop', { count: 3, memoryMb: OVER_HALF, job: { Constraints } });
    await nomad.untilRunning('shop', 3);
  });

  expect([rentals(), await nomad.nodesRunning('shop')]).toEqual([3, clients()]);
  await Promise.all([nomad.purge('giant'), nomad.purge('shop')]);
  await eventually('the nodes to be idle', async () => (await plan()).remove.length === 3);
});

test('a token that Nomad refuses marks the pool stale, and none of its idle machines is removed', async () => {
  cli.write('nomad-token', await nomad.newToken('node { policy = "write" }'));
  const [pass, status] = [await cli.run('run-once'), await cli.run('status', '--json')];
  cli.write('nomad-token', nomad.token);

  expect(pass.status).toBe(1);
  expect(JSON.parse(status.stdout)).toMatchObject([{ stale: true, error: expect.stringContaining('read-job') }]);
  expect(deletions()).toEqual([]);
});

test('an allocation that lands on a node between the plan and the cordon keeps the node', async () => {
  const [withData = '', withJob = '', spare = ''] = clients();
  await place('db', withData, { group: WITH_DATA });
  await place('report', withJob, { type: 'batch' });
  expect((await plan()).remove).toEqual([spare]);
  // A last look at the cloud comes between the two.
  cloud.hetzner.before(`GET /servers/${serverOf(spare)?.id}`, () => place('late', spare));

  expect((await cli.run('run-once')).status).toBe(1);

  expect(await events({ action: 'remove' })).toMatchObject([{ error: expect.stringMatching(/landed on it: late/) }]);
  expect([await nomad.nodesRunning('late'), await eligibilityOf(spare)]).toEqual([[spare], 'eligible']);
});

test('a node with a batch job or local data stays, and retried deletes cost only the drained machine', async () => {
  const [withData = '', withJob = '', spare = ''] = clients();
  const path = `/servers/${serverOf(spare)?.id}`;
  cloud.hetzner.fail(`DELETE ${path}`, 'server_error', 2);

  await withDaemon(() => eventually('a machine to go', () => clients().length === 2));

  expect(deletions()).toEqual([path, path, path]);
  expect((await nomad.nodes()).map(({ ID }) => ID).sort()).toEqual([withData, withJob]);
  expect([await nomad.nodesRunning('db'), await nomad.nodesRunning('report')]).toEqual([[withData], [withJob]]);
  expect(await nomad.running('late')).toHaveLength(1);
  const reasons = (await plan()).reasons.map(({ message }) => message).join();
  expect(reasons).toContain('has the host volume data');
  expect(reasons).toContain('is a batch job');
});

test('a drain that passes its time limit kills nothing, reopens the node and names the blocker', async () => {
  const [, other = ''] = clients();
  await Promise.all([nomad.purge('report'), nomad.purge('late')]);
  // Nomad lets a second allocation go only once the first one's replacement has been healthy for this long.
  const group = { Migrate: { MinHealthyTime: 240e9 } };
  await place('slow', other, { group });
  await nomad.setEligible(clients()[0]!, false);
  await nomad.submit('slow', { group, count: 2 });
  await nomad.untilRunning('slow', 2);
  // Within a deployment, the update block would judge the replacement instead.
  await eventually('its deployment to end', async () => {
    return (await nomad.call<{ Status: string }>('job/slow/deployment')).Status === 'successful';
  });
  await nomad.setEligible(clients()[0]!, true);
  await applyRule({ drainTimeout: '6s' });
  await eventually('its removal to be planned', async () => (await plan()).remove.includes(other));

  const pass = await cli.run('run-once');

  expect(pass).toMatchObject({ status: 1 });
  const [event] = await events({ error: /the drain took over 6s/ });
  expect(event?.steps.map(({ message }) => message).join()).toMatch(/waiting for slow\.app\[\d\] to leave/);
  expect(await nomad.nodesRunning('slow')).toContain(other);
  expect(await eligibilityOf(other)).toBe('eligible');
  await nomad.purge('slow');
  await applyRule();
});

test("a service's only copy keeps its node until the rule allows downtime, and then no allocation is left waiting", async () => {
  const [withData, other = ''] = clients();
  await place('shop', other);
  await applyRule({ allowDowntime: false });
  const kept = await plan();
  expect(kept.remove).toEqual([]);
  expect(kept.reasons.map(({ message }) => message).join()).toMatch(
    /needs allowDowntime to go: it runs shop.*only copy/,
  );
  await applyRule();

  await withDaemon(() => eventually('a machine to go', () => clients().length === 1));

  expect([clients(), await nomad.nodesRunning('shop')]).toEqual([[withData], [withData]]);
  expect(await nomad.nodes()).toHaveLength(1);
  expect(await cli.json('snapshot')).toMatchObject([{ pending: [] }]);
});

test('a new node that stays empty is neither joined by another nor removed and rented again', async () => {
  await applyRule({ maxContainerCount: 1 });
  const [rented, deleted] = [rentals(), deletions()];

  for (let pass = 0; pass < 3; pass++) await cli.json('run-once');

  expect([rentals(), deletions()]).toEqual([rented + 1, deleted]);
  expect(new Set([...(await nomad.nodesRunning('shop')), ...(await nomad.nodesRunning('db'))]).size).toBe(1);
  expect(await plan()).toMatchObject({ add: [], remove: [], moves: [] });
});

test('the node that poolscale runs on is never removed', async () => {
  await applyRule();
  const [home] = await nomad.nodesRunning('db');
  const spare = clients().find((id) => id !== home) ?? '';
  await place('poolscale', spare);
  expect((await plan()).remove).toEqual([spare]);

  Object.assign(cli.env, { NOMAD_ALLOC_ID: (await nomad.running('poolscale'))[0]?.ID });

  expect((await plan()).remove).toEqual([]);
  const machine = (await cli.json('machine', 'list')).find(({ name }: { name: string }) => name === nameOf(spare));
  expect(await cli.run('machine', 'remove', machine.id)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('runs poolscale itself'),
  });
});

test('growth for an allocation stops once two new nodes with room have not got it', async () => {
  await nomad.submit('filler', { count: 2, memoryMb: OVER_HALF });
  await nomad.untilRunning('filler', 2);
  const Constraints = [{ LTarget: '${node.unique.name}', Operand: 'regexp', RTarget: '^mainframe' }];
  await nomad.submit('picky', { memoryMb: OVER_HALF, job: { Constraints } });
  await nomad.untilQueued('picky');
  await applyRule({ scaleDownAfter: '1h', waitNewNode: '10s' });
  const rented = rentals();

  await withDaemon(() => eventually('two more machines', () => clients().length === 4));
  await eventually('growth to stop', async () => codes(await plan()).includes('refused'));
  await cli.json('run-once');
  // A trial would follow after `waitNewNode`.
  await applyRule({ scaleDownAfter: '1h', waitNewNode: '1h' });

  expect(rentals() - rented).toBe(2);
  expect(await plan()).toMatchObject({ add: [], unplaceable: ['default/picky.app#1'] });
  await nomad.purge('picky');
});

test("nothing is rented for a constraint that the template's labels fail", async () => {
  const Constraints = [{ LTarget: '${meta.zone}', Operand: 'set_contains', RTarget: 'hel1' }];
  await nomad.submit('northern', { job: { Constraints } });
  await nomad.untilQueued('northern');
  await applyRule({ maxNodes: 10 });

  expect(await plan()).toMatchObject({ add: [], unplaceable: ['default/northern.app#1'] });
  await nomad.purge('northern');
});

test('growth for a host volume that no new node has stops after two, with a reason that names it', async () => {
  await applyRule({ maxNodes: 10, scaleDownAfter: '1h', waitNewNode: '10s' });
  await cli.json('resume', 'web');
  await nomad.submit('archive', { group: { Volumes: { tape: { Name: 'tape', Type: 'host', Source: 'tape' } } } });
  await nomad.untilQueued('archive');
  const rented = rentals();

  await withDaemon(async ({ output }) => {
    // A trial follows after waitNewNode, so the count is taken as soon as the daemon says so.
    const said = await eventually('growth to stop', () => /No more nodes are rented.*/.exec(output.stderr)?.[0]);
    expect([said, rentals() - rented]).toEqual([expect.stringContaining('volume tape'), 2]);
  });
});

test("growth for a device that the template promises and the clients don't find stops too, and names it", async () => {
  await nomad.purge('archive');
  const [template] = parse(walkThrough('The rule by hand')).templates;
  const templates = [{ ...template, memory: `${NODE_MEMORY_MB}Mi`, resources: { gpu: 1 } }];
  await applyRule({ maxNodes: 10, scaleDownAfter: '1h', waitNewNode: '10s', templates });
  await cli.json('resume', 'web');
  await nomad.submit('train', {
    task: { Resources: { CPU: 100, MemoryMB: 32, Devices: [{ Name: 'gpu', Count: 1 }] } },
  });
  await nomad.untilQueued('train');
  const rented = rentals();

  await withDaemon(async ({ output }) => {
    const said = await eventually('growth to stop', () => /No more nodes are rented.*/.exec(output.stderr)?.[0]);
    expect([said, rentals() - rented]).toEqual([expect.stringContaining('offers no gpu'), 2]);
  });
});
