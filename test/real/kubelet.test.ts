import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Node } from '@kubernetes/client-node';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { codeBlock } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type HetznerStandIn, startHetzner } from '../support/hetzner/index.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCable } from './support/cable.js';
import { type Host, HUB_ADDRESS, run, scratchFolder } from './support/hosts.js';
import { CHART, type Kubernetes, startKubernetes } from './support/kubernetes.js';
import { IMAGE, prepareRealNodes, processesWith, PROGRAM } from './support/real-node.js';
import { preferring, workload } from './support/workloads.js';

// One story on two nodes with real kubelets. Helm installs the chart, and its pods run poolscale in real containers.

const DOCUMENTED = parse(codeBlock('clusters/helm.md', 'Values'));
const WEB = { ...DOCUMENTED.rules[0], scaleDownAfter: '1h', keepPaidHour: false };
const BATCH = { pool: 'batch', maxContainerCount: 5, minNodes: 0 };

let kube: Kubernetes;
let mongo: Mongo;
let hetzner: HetznerStandIn;
let cli: Workspace;
let values: object;
let settingsBefore: string;
const hosts = new Map<string, Host>();
/** For each server that was deleted, the nodes on which the shop had a process at that moment. */
const deletions: { name: string; shopRanOn: unknown[] }[] = [];

const kernelSettings = () =>
  run(
    'grep',
    '-r',
    '',
    ...['vm/overcommit_memory', 'kernel/panic', 'kernel/panic_on_oops'].map((name) => `/proc/sys/${name}`),
  );

/** The same loopback server, at an address that pods can reach. */
async function onHub(url: string) {
  const { host, port } = await startCable(
    { host: '127.0.0.1', port: Number(new URL(url).port) },
    { host: HUB_ADDRESS },
  );
  return url.replace(/127\.0\.0\.1:\d+/, `${host}:${port}`);
}

beforeAll(async () => {
  settingsBefore = await kernelSettings();
  [kube, mongo] = await Promise.all([startKubernetes(), startMongo()]);
  hetzner = await startHetzner({
    rateLimit: 100_000,
    async onDelete({ name }) {
      deletions.push({ name, shopRanOn: processesWith('SHOP_NODE') });
      await hosts.get(name)?.remove();
    },
  });
  const addNode = await prepareRealNodes(kube);
  await Promise.all(
    ['home', 'spare'].map(async (name) => {
      const { id } = hetzner.addServer({ name, labels: { group: 'web' } });
      hosts.set(name, await addNode(name, { pool: 'web', providerID: `hcloud://${id}` }));
    }),
  );
  const secrets = { POOLSCALE_MONGODB_URL: await onHub(mongo.database().url), HCLOUD_TOKEN: hetzner.token };
  const hz = { ...DOCUMENTED.config.iaas.hz, endpoint: await onHub(hetzner.url) };
  const config = { ...DOCUMENTED.config, interval: '1s', iaas: { hz } };
  values = { image: IMAGE, config, nodeSelector: { 'kubernetes.io/hostname': 'home' }, ...PROGRAM };
  cli = newWorkspace(config, {
    ...secrets,
    KUBECONFIG: kube.kubeconfig('cli', await kube.tokenOf('poolscale', 'poolscale')),
  });
  await kube.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'ops' } });
  await kube.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'poolscale', namespace: 'ops' },
    stringData: secrets,
  });
});

afterAll(async () => {
  // run.sh shows the end of each log after a failure.
  await run(
    'sh',
    '-c',
    'cat "$0"/pods/ops_*/poolscale/*.log >"$0/poolscale.log" || true',
    hosts.get('home')?.folder ?? scratchFolder('none'),
  );
  await Promise.all([cli?.remove(), hetzner?.close(), kube?.close(), mongo?.stop()]);
});

function release(changes: object, ...flags: string[]) {
  const file = join(scratchFolder('helm'), 'values.json');
  writeFileSync(file, JSON.stringify({ ...values, ...changes }));
  return kube.helm('upgrade', '--install', 'poolscale', CHART, '--namespace=ops', '--values', file, ...flags);
}

const storedPools = async () => (await cli.json('rule', 'list')).map(({ pool }: { pool: string }) => pool);
const daemons = async () =>
  (await kube.pods('app.kubernetes.io/component=daemon')).map(({ metadata, status }) => [
    metadata?.uid,
    status?.containerStatuses?.[0]?.restartCount,
  ]);

test("the chart's pods meet the restricted Pod Security Standard", async () => {
  const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
  await kube.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'strict', labels } });
  const admit = async (...flags: string[]) => {
    const file = join(scratchFolder('helm'), 'manifests.yaml');
    writeFileSync(
      file,
      await kube.helm(
        'template',
        CHART,
        '--namespace=strict',
        '--set-json=rules=[]',
        '--set=service.enabled=true',
        ...flags,
      ),
    );
    return kube.kubectl('create', '--dry-run=server', '--warnings-as-errors', '--filename', file);
  };
  expect(await admit()).toContain('job.batch/');
  await expect(admit('--set=securityContext.allowPrivilegeEscalation=true')).rejects.toThrow('violate PodSecurity');
});

test('an install starts the daemon and saves the rules', async () => {
  await release({ rules: [WEB, BATCH] }, '--wait');
  expect(await storedPools()).toEqual(['batch', 'web']);
  expect(await daemons()).toEqual([[expect.any(String), 0]]);
});

test('the daemon destroys a machine only once its container has stopped and the replacement runs, despite a finalizer', async () => {
  const container = {
    name: 'main',
    image: `${IMAGE.repository}:${IMAGE.tag}`,
    // It takes longer to stop than its replacement does to start.
    command: ['sh', '-c', 'trap "sleep 6; exit" TERM; sleep 3600 & wait'],
    env: [{ name: 'SHOP_NODE', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }],
  };
  const shop = workload('Deployment', 'shop', { pool: 'web', containers: [container], ...preferring('spare') });
  Object.assign((shop.spec as { template: { metadata: object } }).template.metadata, {
    finalizers: ['example.com/never-lifted'],
  });
  await kube.create(shop);
  await kube.untilRunning('shop', 1);
  expect(processesWith('SHOP_NODE')).toEqual(['spare']);

  await cli.json('machine', 'adopt', '--pool', 'web', '--iaas', 'hz', '--selector', 'group=web');
  await eventually(
    'the soft taint',
    async () => (await kube.call<V1Node>({ path: '/api/v1/nodes/spare' })).spec?.taints?.length,
  );
  const before = await daemons();
  await release({ rules: [{ ...WEB, scaleDownAfter: 0 }] });
  await eventually('a server to be deleted', () => deletions.length);

  expect(deletions).toEqual([{ name: 'spare', shopRanOn: ['home'] }]);
  const lingering = (await kube.pods('app=shop')).filter(({ metadata }) => metadata?.deletionTimestamp);
  expect(lingering).toMatchObject([{ spec: { nodeName: 'spare' } }]);
  // The upgrade has pruned a rule, and has left the daemon running.
  expect([await storedPools(), await daemons()]).toEqual([['web'], before]);
});

test('a bad rule fails the upgrade with its cause, and changes no rule', async () => {
  await expect(release({ rules: [BATCH, { ...WEB, maxNodez: 3 }] })).rejects.toThrow('post-upgrade hooks failed');
  const attempts = await kube.pods('app.kubernetes.io/component=rules');
  expect(attempts.map(({ status }) => status?.containerStatuses?.[0]?.state?.terminated?.message)).toEqual([
    expect.stringContaining('maxNodez'),
  ]);
  expect(await storedPools()).toEqual(['web']);
});

test('a rollback brings the old rules back, values without rules leave them, and an empty list removes them', async () => {
  await kube.helm('rollback', 'poolscale', '1', '--namespace=ops');
  expect(await storedPools()).toEqual(['batch', 'web']);
  await release({});
  expect(await storedPools()).toEqual(['batch', 'web']);
  await release({ rules: [] });
  expect(await storedPools()).toEqual([]);
});

test("the kubelets have left this machine's kernel settings alone", async () => {
  expect(await kernelSettings()).toBe(settingsBefore);
});
