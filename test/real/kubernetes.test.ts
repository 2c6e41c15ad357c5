import { copyFileSync, createWriteStream, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import type { CoreV1Event, V1Node } from '@kubernetes/client-node';
import type { Db } from 'mongodb';
import { parse } from 'yaml';
import type { EventDocument } from '../../src/events/types.js';
import type { Plan } from '../../src/model/plan.js';
import { codeBlock } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type HetznerStandIn, startHetzner } from '../support/hetzner/index.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { scratchFolder } from './support/hosts.js';
import { type Kubelets, type NodeSettings, startKubelets } from './support/kubelets.js';
import { type Kubernetes, shipped, startKubernetes } from './support/kubernetes.js';
import {
  awaitingLocalVolume,
  budget,
  localClaim,
  mounting,
  podTemplate,
  preferring,
  workload,
} from './support/workloads.js';

// The built command line, on the config, rule and user-data of docs/start/kubernetes-on-hetzner.md. It runs as it would in a
// pod, with the rights of the chart's account alone.

const walkThrough = (heading: string) => parse(codeBlock('start/kubernetes-on-hetzner.md', heading));
/** The walk-through's rule, less its reasons to wait. */
const RULE = { ...walkThrough('The rule by hand'), scaleDownAfter: 0, keepPaidHour: false, maxRemoveAtOnce: '100%' };
const JOIN_TOKEN = 'k3s-test-join-token';
/** In the tests' own /run. */
const SERVICE_ACCOUNT = '/run/secrets/kubernetes.io/serviceaccount';

const OWN_EVENTS = { path: '/api/v1/namespaces/default/events', query: { fieldSelector: 'source=poolscale' } };

let kube: Kubernetes;
let kubelets: Kubelets;
let mongo: Mongo;
let db: Db;
let hetzner: HetznerStandIn;
let config: object;
let cli: Workspace;
/** The pods, daemons aside, that were on each server as it was deleted. */
let lost: string[];
/** How new nodes differ from what their user-data says. */
let quirks: NodeSettings & { name?: string };

beforeAll(async () => {
  [kube, mongo] = await Promise.all([startKubernetes(), startMongo()]);
  kubelets = startKubelets(kube);
  mkdirSync(SERVICE_ACCOUNT, { recursive: true });
  writeFileSync(join(SERVICE_ACCOUNT, 'token'), await kube.tokenOf('poolscale', 'poolscale'));
  copyFileSync(kube.ca, join(SERVICE_ACCOUNT, 'ca.crt'));
});

afterAll(() => Promise.all([kubelets?.stop(), kube?.close(), mongo?.stop()]));

/** Joins as k3s would with the file that the cloud-config writes. */
async function boot(_server: unknown, userData: string) {
  const settings = parse(parse(userData).write_files[0].content);
  expect(settings.token).toBe(JOIN_TOKEN);
  const labels = Object.fromEntries(settings['node-label'].map((label: string) => label.split('=')));
  await kubelets.add(quirks.name ?? settings['node-name'], { labels, ...quirks });
  return { privateIp: quirks.name && '10.0.0.7' };
}

async function powerOff({ name }: { name: string }) {
  kubelets.live.delete(name);
  const pods = (await kube.pods('app!=agent')).filter(({ spec }) => spec?.nodeName === name);
  lost.push(...pods.map(({ metadata }) => metadata?.name ?? ''));
}

beforeEach(async () => {
  lost = [];
  quirks = {};
  hetzner = await startHetzner({ onCreate: boot, onDelete: powerOff, rateLimit: 100_000 });
  const database = mongo.database();
  db = database.db;
  const written = walkThrough('The config by hand');
  delete written.provisioners.k8s.kubeconfig;
  written.iaas.hz.endpoint = hetzner.url;
  written.secrets.join.file = 'node-token';
  config = { ...written, interval: '1s', mongodb: { url: database.url } };
  cli = newWorkspace(config, {
    HCLOUD_TOKEN: hetzner.token,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: String(kube.cable.port),
    NODE_NAME: 'home',
  });
  cli.write('node-token', `${JOIN_TOKEN}\n`);
});

afterEach(async () => {
  const faults = [...hetzner.hookErrors, ...lost];
  kube.cable.setConnected(true);
  await cli.remove();
  await kube.clear();
  await hetzner.close();
  await kube.call({ method: 'DELETE', path: '/api/v1/nodes' });
  await kube.call({ method: 'DELETE', ...OWN_EVENTS });
  expect(faults).toEqual([]);
});

const servers = () => hetzner.servers.map(({ name }) => name).sort();
const nodes = async () => (await kube.call<{ items: V1Node[] }>({ path: '/api/v1/nodes' })).items;
const cordoned = async () => (await nodes()).filter(({ spec }) => spec?.unschedulable);
const events = (filter: object) => db.collection<EventDocument>('events').find(filter).toArray();
const plan = async (): Promise<Plan> => (await cli.json('plan'))[0];
const reasons = async () => (await plan()).reasons.map(({ message }) => message).join('\n');
/** `Pod NodeRented: Pool web is renting…` for each of poolscale's Events, in the order of the alphabet. */
const told = async () =>
  (await kube.call<{ items: CoreV1Event[] }>(OWN_EVENTS)).items
    .map(({ involvedObject, reason, message }) => `${involvedObject.kind} ${reason}: ${message}`)
    .sort();
const scale = (app: string, replicas: number) =>
  kube.patch(`/apis/apps/v1/namespaces/default/deployments/${app}`, { spec: { replicas } });

function untilUnschedulable(count: number) {
  return eventually(`${count} pods to be unschedulable`, async () => {
    const conditions = (await kube.pods()).flatMap(({ status }) => status?.conditions ?? []);
    return conditions.filter(({ reason }) => reason === 'Unschedulable').length === count;
  });
}

function startDaemon() {
  const daemon = cli.start('daemon');
  // run.sh shows the end of each log after a failure.
  daemon.child.stderr.pipe(createWriteStream(join(scratchFolder('poolscale'), 'daemon.log'), { flags: 'a' }));
  return daemon;
}

function settledAt(size: number) {
  return eventually(`the pool to settle at ${size} servers`, async () => {
    const idle = (await events({ running: true })).length === 0;
    return idle && servers().length === size && (await nodes()).length === size;
  });
}

/** Makes a pool of running servers with these names, by adopting them as docs/start/from-cluster-autoscaler.md does. */
async function adopt(...names: string[]) {
  for (const name of names) {
    const { id } = hetzner.addServer({ name, labels: { 'hcloud/node-group': 'web' } });
    await kubelets.add(name, { labels: { pool: 'web' }, providerID: `hcloud://${id}` });
  }
  await cli.applyRules({ ...RULE, scaleDownAfter: '1h' });
  await cli.json('machine', 'adopt', '--pool', 'web', '--iaas', 'hz', '--selector', 'hcloud/node-group=web');
  await cli.json('run-once');
  await cli.applyRules(RULE);
}

async function runOn(node: string, app: string, settings = {}) {
  await kube.create(workload('Deployment', app, { pool: 'web', ...preferring(node), ...settings }));
  await kube.untilRunning(app, 1);
  expect(await kube.nodesRunning(app)).toEqual([node]);
}

/** A removal asks the cloud about its victim after the plan and before the cordon. */
function betweenPlanAndCordon(work: () => Promise<unknown>) {
  const once = async () => {
    if ((await events({ action: 'remove', running: true })).length > 0) await work();
    else hetzner.before(/^GET \/servers\/\d+$/, once);
  };
  hetzner.before(/^GET \/servers\/\d+$/, once);
}

test('the pool grows from nothing for waiting pods, and shrinks again with no pod left waiting', async () => {
  await cli.applyRules(RULE);
  await kube.create(workload('DaemonSet', 'agent', { memory: '64Mi' }));
  await kube.create(walkThrough('4. Run pods'));
  await eventually('the pods to wait', async () => (await plan()).add.length === 3);
  const daemon = startDaemon();
  await kube.untilRunning('shop', 7);
  await settledAt(3);

  // Scaling down takes pods from the fullest nodes, so those that stay have to be brought together.
  await scale('shop', 3);
  await kube.untilRunning('shop', 3);
  await settledAt(1);
  expect(await kube.nodesRunning('shop')).toEqual(Array(3).fill(servers()[0]));
  expect(await kube.pods('app=shop')).toHaveLength(3);

  await scale('shop', 0);
  await settledAt(0);
  const { status, stderr } = await daemon.stop();
  const history = await events({ kind: 'autoscale' });
  expect([status, history.flatMap(({ error }) => error ?? [])]).toEqual([0, []]);
  expect(hetzner.requestsTo('POST /servers')).toHaveLength(3);
  expect(JSON.stringify(history)).toContain('evicted default/shop-');
  expect(await told()).toContainEqual(
    expect.stringMatching(
      /^Pod EvictedForRemoval: .* to remove the node web-\w+: the pool has more nodes than its load needs/,
    ),
  );
  expect(JSON.stringify(history) + stderr).not.toContain(JOIN_TOKEN);
});

test("a pod that names no pool wakes the daemon, and gets a node with its template's labels", async () => {
  cli.write('poolscale.yaml', { ...config, interval: '1h' });
  await cli.applyRules({ ...RULE, templates: [{ ...RULE.templates[0], labels: { disk: 'ssd' } }] });
  const daemon = startDaemon();
  await eventually('the first pass', () => daemon.output.stderr.includes('"pool":"web"'));

  await kube.create(workload('Deployment', 'shop', { nodeSelector: { disk: 'ssd' } }));
  await kube.untilRunning('shop', 1);
  await settledAt(1);
});

test('a new node that stays empty is neither followed by another nor bought again', async () => {
  await adopt('full');
  await runOn('full', 'shop', { memory: '3500Mi' });
  await cli.applyRules({ ...RULE, maxContainerCount: undefined, maxMemoryRatio: 1, spareMemory: '1Gi' });
  for (let pass = 0; pass < 3; pass++) await cli.json('run-once');

  expect(servers()).toHaveLength(2);
  expect(await events({ kind: 'autoscale' })).toMatchObject([{ action: 'add' }]);
  expect(await kube.nodesRunning('shop')).toEqual(['full']);
});

test('nothing is rented for a pod that is too large, and only twice for one that new nodes refuse', async () => {
  await cli.applyRules({ ...RULE, waitNewNode: '5s', scaleDownAfter: '1h' });
  await kube.create(workload('Deployment', 'giant', { pool: 'web', memory: '64Gi' }));
  await kube.create(workload('Deployment', 'picky', { pool: 'web', ...(await awaitingLocalVolume(kube)) }));
  const daemon = startDaemon();
  await refusal(daemon);
  await daemon.stop();
  // This puts off the trial that would follow.
  await cli.applyRules({ ...RULE, waitNewNode: '1h', scaleDownAfter: '1h' });
  startDaemon();

  expect((await plan()).reasons.map(({ code }) => code)).toContain('refused');
  expect(await reasons()).toMatch(/giant/);
  expect([servers().length, (await plan()).add]).toEqual([2, []]);

  await kube.create(workload('Deployment', 'shop', { pool: 'web', memory: '3Gi', replicas: 3 }));
  await kube.untilRunning('shop', 3);
  await settledAt(3);
});

const TAINT = { key: 'readiness.k8s.io/storage', effect: 'NoSchedule' };
const GPU = { 'amd.com/gpu': 1 };
const rentals = () => hetzner.requestsTo('POST /servers').length;
/** A trial follows after waitNewNode, so this reads the daemon's log, which is quicker than a plan. */
const refusal = ({ output }: ReturnType<typeof startDaemon>) =>
  eventually('growth to stop', () => /No more nodes are rented.*/.exec(output.stderr)?.[0]);

async function awaitGpu(changes: object) {
  await cli.applyRules({ ...RULE, ...changes, templates: [{ ...RULE.templates[0], resources: GPU }] });
  const template = podTemplate('train', { pool: 'web' });
  const containers = template.spec.containers.map((container) => ({ ...container, resources: { limits: GPU } }));
  await kube.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...template.metadata, name: 'train' },
    spec: { ...template.spec, containers },
  });
  await eventually('the pod to wait', async () => (await plan()).add.length === 1);
}

test('new nodes with a taint that the template omits stop growth after two, and are given back', async () => {
  quirks = { taints: [TAINT] };
  await cli.applyRules({ ...RULE, waitNewNode: '5s' });
  await kube.create(workload('Deployment', 'shop', { pool: 'web' }));
  const said = await refusal(startDaemon());
  expect([said, rentals()]).toEqual([expect.stringContaining('has the taint readiness.k8s.io/storage:NoSchedule'), 2]);

  const useless = servers();
  await eventually('both to be given back', () => !servers().some((name) => useless.includes(name)));
});

test('a new node is counted on for a GPU that it does not offer yet', async () => {
  await awaitGpu({});
  for (let pass = 0; pass < 3; pass++) await cli.json('run-once');
  expect(rentals()).toBe(1);
  expect(await reasons()).toContain('offers no amd.com/gpu');

  const gpu = { 'amd.com/gpu': '1' };
  await kube.patch(`/api/v1/nodes/${servers()[0]}/status`, { status: { capacity: gpu, allocatable: gpu } });
  await kube.untilRunning('train', 1);
});

test('new nodes that never offer their GPU stop growth after two', async () => {
  await awaitGpu({ waitNewNode: '5s' });
  const said = await refusal(startDaemon());
  expect([said, rentals()]).toEqual([expect.stringContaining('offers no amd.com/gpu'), 2]);
});

test('a busy Node that is deleted by hand costs no machine, which is reported as held', async () => {
  await adopt('busy');
  await cli.applyRules({ ...RULE, repairAfter: '2s' });
  await runOn('busy', 'shop');
  await cli.json('run-once');
  await kube.call({ method: 'DELETE', path: '/api/v1/nodes/busy' });
  const daemon = startDaemon();
  await sleep(10_000);
  await daemon.stop();

  expect([servers(), hetzner.requestsTo(/^DELETE /)]).toEqual([expect.arrayContaining(['busy']), []]);
  const [pool] = JSON.parse((await cli.run('status', '--json')).stdout);
  expect(pool.held).toMatchObject([{ why: expect.stringContaining('may still be running the 1 unit') }]);
});

test('a machine whose node is named after its address is kept, and the host name is asked for', async () => {
  quirks = { name: 'ip-10-0-0-7' };
  await cli.applyRules({ ...RULE, waitNewNode: '3s' });
  await kube.create(workload('Deployment', 'shop', { pool: 'web' }));
  await eventually('the pod to wait', async () => (await plan()).add.length === 1);
  for (let pass = 0; pass < 2; pass++) await cli.run('run-once');

  await kube.untilRunning('shop', 1);
  expect([servers().length, rentals(), await kube.nodesRunning('shop')]).toEqual([1, 1, ['ip-10-0-0-7']]);
  const [pool] = JSON.parse((await cli.run('status', '--json')).stdout);
  expect(pool.held).toMatchObject([{ why: expect.stringContaining('may be the node ip-10-0-0-7') }]);
  expect((await cli.run('check')).stdout).toMatch(/ip-10-0-0-7: named after an address/);

  await cli.json('machine', 'remove', servers()[0] ?? '', '--force');
  expect([servers(), await kube.nodesRunning('shop')]).toEqual([[], ['ip-10-0-0-7']]);
  kubelets.live.delete('ip-10-0-0-7');
});

test('nodes with a job, local data or a spent disruption budget stay and are explained, while another goes', async () => {
  await adopt('batch', 'data', 'guarded', 'idle-data', 'spare');
  const template = podTemplate('report', { ...preferring('batch'), memory: '64Mi', restartPolicy: 'Never' });
  await kube.create({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'report' }, spec: { template } });
  for (const manifest of [...localClaim('db', 'data'), ...localClaim('old', 'idle-data')]) await kube.create(manifest);
  await runOn('data', 'db', { ...mounting('db'), memory: '64Mi' });
  await runOn('guarded', 'lone', { memory: '64Mi' });
  await kube.create(budget('lone', 1));
  await kube.untilRunning('report', 1);

  await cli.json('run-once');
  expect(servers()).toEqual(['batch', 'data', 'guarded', 'idle-data']);
  const said = await reasons();
  for (const cause of [
    'runs to completion',
    'local volume default/db',
    'budget default/lone',
    'idle-data holds local data',
  ])
    expect(said).toContain(cause);
});

test('a disruption budget that blocks a drain is named, and the node reopens at the deadline', async () => {
  await adopt('a', 'b');
  await cli.applyRules({ ...RULE, drainTimeout: '8s' });
  await runOn('a', 'lone');
  await runOn('b', 'shop', { memory: '2Gi' });
  // Here the plan can't know of it.
  betweenPlanAndCordon(() => kube.create(budget('lone', 1)));

  expect((await cli.run('machine', 'remove', 'a')).status).toBe(1);
  const [event] = await events({ action: 'remove' });
  expect(event?.error).toMatch(/the drain took over 8s/);
  expect(JSON.stringify(event?.steps)).toMatch(/disruption budget lone/);
  expect([servers(), await cordoned(), await kube.nodesRunning('lone')]).toEqual([['a', 'b'], [], ['a']]);
  expect(await told()).toEqual([
    'Node Draining: Pool web is draining this node to destroy its machine: an operator asked for it.',
    expect.stringMatching(/^Node Kept: Pool web keeps this node after all: the drain took over 8s/),
  ]);
  expect(await kube.kubectl('describe', 'node', 'a')).toMatch(/Normal +Kept .* poolscale +Pool web keeps/);
});

test("a pod gets its server in its volume's location, though no template lists the label", async () => {
  const key = 'csi.hetzner.cloud/location';
  await cli.applyRules({ ...RULE, templates: ['fsn1', 'nbg1'].map((zone) => ({ ...RULE.templates[0], zone })) });
  for (const manifest of localClaim('data', 'nbg1'))
    await kube.create(JSON.parse(JSON.stringify(manifest).replace('kubernetes.io/hostname', key)));
  await kube.create(workload('Deployment', 'db', { pool: 'web', ...mounting('data') }));
  await eventually('a node to be planned', async () => (await plan()).add.length > 0);
  quirks = { labels: { pool: 'web', [key]: 'nbg1' } };
  await cli.json('run-once');
  expect(hetzner.requestsTo('POST /servers')).toMatchObject([{ body: { location: 'nbg1' } }]);
  await kube.untilRunning('db', 1);
});

test('each waiting pod is told once that a node is rented for it, or why none is, and never by a preview', async () => {
  await cli.applyRules({ ...RULE, maxNodes: 1 });
  await kube.create(workload('Deployment', 'giant', { pool: 'web', memory: '64Gi' }));
  await kube.create(workload('Deployment', 'shop', { pool: 'web', memory: '3Gi' }));
  await untilUnschedulable(2);
  await Promise.all(['plan', 'status', 'check'].map((command) => cli.run(command)));
  expect(await told()).toEqual([]);

  await cli.json('run-once');
  const first = await told();
  expect(first).toEqual([
    expect.stringMatching(
      /^Pod NoNodeRented: Pool web rents no node for this pod. No node could hold it.*add a template/,
    ),
    `Pod NodeRented: Pool web is renting the machine ${servers()[0]} (hz cx23 fsn1) for this pod.`,
  ]);
  expect(await kube.kubectl('describe', 'pods', '--selector=app=giant')).toMatch(/Warning +NoNodeRented .* poolscale /);
  await kube.untilRunning('shop', 1);
  await scale('shop', 2);
  await untilUnschedulable(2);
  for (let pass = 0; pass < 2; pass++) {
    await cli.json('run-once');
    expect(await told()).toEqual([first[0], expect.stringMatching(/^Pod NoNodeRented: .*maxNodes is 1/), first[1]]);
  }
});

test('a surplus node bears a soft taint while it waits, which is written once and outlives no cause', async () => {
  const waits = { ...RULE, scaleDownAfter: '1h' };
  const own = { key: 'example.com/own', effect: 'NoSchedule' };
  await adopt('busy', 'spare');
  await runOn('busy', 'shop');
  await kube.patch('/api/v1/nodes/spare', { spec: { taints: [own] } });
  const [soft, none] = [
    [undefined, [own, { key: 'poolscale.surplus', effect: 'PreferNoSchedule' }]],
    [undefined, [own]],
  ];
  // Each pass is a process of its own, which knows only what the Nodes tell.
  const taintsAfter = async (change: Promise<unknown>) => {
    await change;
    await cli.json('run-once');
    return (await nodes()).map(({ spec }) => spec?.taints);
  };
  const versions = async () => (await nodes()).map(({ metadata }) => metadata?.resourceVersion);

  expect(await taintsAfter(cli.applyRules(waits))).toEqual(soft);
  const written = await versions();
  await cli.json('run-once');
  expect(await versions()).toEqual(written);
  expect(JSON.stringify(await db.collection('pools').find().toArray())).not.toContain('poolscale.surplus');
  expect(await taintsAfter(cli.json('pause', 'web'))).toEqual(none);
  expect(await taintsAfter(cli.json('resume', 'web'))).toEqual(soft);
  // run-once needs some rule.
  await cli.applyRules({ pool: 'other', enabled: false });
  expect(await taintsAfter(cli.json('rule', 'remove', 'web'))).toEqual(none);
});

test('without the right to write Events, check warns and all else is as before', async () => {
  const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles/rights-poolscale:poolscale';
  const rules = shipped('rbac.yaml').find(({ kind }) => kind === 'ClusterRole')?.rules as { resources: string[] }[];
  await kube.patch(path, { rules: rules.filter(({ resources }) => !resources.includes('events')) });
  try {
    await cli.applyRules(RULE);
    await kube.create(workload('Deployment', 'shop', { pool: 'web' }));
    await untilUnschedulable(1);
    expect(await cli.run('check')).toMatchObject({
      stdout: expect.stringMatching(/warning.*events.*may not create/),
      stderr: expect.not.stringContaining('MaxListeners'),
    });
    const { status, stdout, stderr } = await cli.run('run-once');
    expect([status, servers().length, await told()]).toEqual([0, 1, []]);
    expect(stdout + stderr).not.toMatch(/forbidden|Event/);
    await kube.untilRunning('shop', 1);
  } finally {
    await kube.patch(path, { rules });
  }
});

test('the pool grows for a waiting pod while a disruption budget holds a drain up', async () => {
  await adopt('a', 'b');
  await cli.applyRules({ ...RULE, scaleDownAfter: '1h' });
  await runOn('a', 'lone');
  await runOn('b', 'shop', { memory: '2Gi' });
  betweenPlanAndCordon(() => kube.create(budget('lone', 1)));
  const removal = cli.run('machine', 'remove', 'a');
  await eventually('a refusal', async () => (await events({ 'steps.message': /disruption budget lone/ })).length);

  await kube.create(workload('Deployment', 'large', { pool: 'web', memory: '3Gi' }));
  await eventually('it to wait', async () => (await plan()).add.length === 1);
  await cli.json('run-once');
  await kube.untilRunning('large', 1);
  expect([servers().length, await kube.nodesRunning('lone')]).toEqual([3, ['a']]);

  await kube.call({ method: 'DELETE', path: '/apis/policy/v1/namespaces/default/poddisruptionbudgets/lone' });
  expect((await removal).status).toBe(0);
  expect([servers().includes('a'), await kube.nodesRunning('lone')]).toEqual([false, ['b']]);
});

test('a missing right marks the pool stale with the cause, and nothing is removed', async () => {
  await adopt('spare');
  const kubeconfig = kube.kubeconfig('unentitled', await kube.tokenOf('default', 'default'));
  cli.write('poolscale.yaml', { ...config, provisioners: { k8s: { type: 'kubernetes', kubeconfig } } });

  expect((await cli.run('run-once')).status).toBe(1);
  const [pool] = JSON.parse((await cli.run('status', '--json')).stdout);
  expect(pool).toMatchObject({ stale: true, error: expect.stringMatching(/cannot list resource "nodes".*rbac\.yaml/) });
  expect([servers(), await cordoned()]).toEqual([['spare'], []]);
});

test('a pod that lands between the plan and the cordon saves its node', async () => {
  await adopt('a');
  betweenPlanAndCordon(async () => {
    await kube.create(workload('Deployment', 'late', { pool: 'web' }));
    await eventually('it to be bound', async () => (await kube.pods('app=late'))[0]?.spec?.nodeName);
  });

  expect((await cli.run('run-once')).status).toBe(1);
  expect(await events({ action: 'remove' })).toMatchObject([{ error: expect.stringContaining('new work landed') }]);
  expect([servers(), await cordoned()]).toEqual([['a'], []]);
});

test('a delete that is retried costs one machine, and never a protected node or its own', async () => {
  await adopt('control', 'home', 'marked', 'spare');
  await kube.patch('/api/v1/nodes/control', {
    metadata: { labels: { 'node-role.kubernetes.io/control-plane': 'true' } },
  });
  const annotations = { 'cluster-autoscaler.kubernetes.io/scale-down-disabled': 'true' };
  await kube.patch('/api/v1/nodes/marked', { metadata: { annotations } });
  hetzner.fail(/^DELETE /, 'locked', 2);
  await cli.json('run-once');

  const deletes = hetzner.requestsTo(/^DELETE /).map(({ path }) => path);
  expect([deletes.length, new Set(deletes).size]).toEqual([3, 1]);
  expect(servers()).toEqual(['control', 'home', 'marked']);
  expect((await nodes()).map(({ metadata }) => metadata?.name)).toEqual(servers());
});

test('the rule for a node group of Cluster Autoscaler is valid', async () => {
  const guide = readFileSync(new URL('../../docs/start/from-cluster-autoscaler.md', import.meta.url), 'utf8');
  await cli.applyRules(/```yaml\n(pool: [^]*?)```/.exec(guide)?.[1]);
  expect(await plan()).toMatchObject({ pool: 'web', add: [{ metadata: { type: 'cx23' } }] });
});

test('an API that is out of reach marks the pool stale with the cause, and nothing is removed', async () => {
  await adopt('spare');
  expect((await plan()).remove).toEqual(['spare']);
  kube.cable.setConnected(false);

  expect((await cli.run('run-once')).status).toBe(1);
  const [pool] = JSON.parse((await cli.run('status', '--json')).stdout);
  expect(pool).toMatchObject({ stale: true, error: expect.stringMatching(/Kubernetes API at .* can't be reached/) });
  expect([servers(), await cordoned()]).toEqual([['spare'], []]);
});
