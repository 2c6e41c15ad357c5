import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { V1Node } from '@kubernetes/client-node';
import { createKubernetesProvisioner } from '../../src/provision/kubernetes/index.js';
import { type Provisioner, StrandedError } from '../../src/provision/provisioner.js';
import { actionContext, describeProvisionerContract, type TestNode, UNIT_MEMORY } from '../provision/contract.js';
import { pluginContext } from '../support/plugin.js';
import { eventually } from '../support/wait.js';
import { type Kubelets, type NodeSettings, startKubelets } from './support/kubelets.js';
import { type Kubernetes, shipped, startKubernetes } from './support/kubernetes.js';
import { budget, localClaim, mounting, preferring, workload } from './support/workloads.js';

let kube: Kubernetes;
let kubelets: Kubelets;
let token: string;
let nodesMade = 0;

beforeAll(async () => {
  kube = await startKubernetes();
  kubelets = startKubelets(kube);
  token = await kube.tokenOf('poolscale', 'poolscale');
});

afterAll(async () => {
  await kubelets?.stop();
  await kube?.close();
});

const connect = (as = token) =>
  createKubernetesProvisioner({ kubeconfig: kube.kubeconfig('poolscale', as, kube.cable.port) }, pluginContext());

async function addNode(pool: string, settings: NodeSettings = { labels: { pool } }): Promise<TestNode> {
  const name = `node-${++nodesMade}`;
  await kubelets.add(name, settings);
  const machine = { key: name, name, pool, providerId: settings.providerID, addresses: {}, labels: {}, identities: [] };
  return { id: name, pool, machine };
}

async function clear() {
  kubelets.lingering.clear();
  await kube.clear();
  kubelets.live.clear();
  await kube.call({ method: 'DELETE', path: '/api/v1/nodes' });
}

describeProvisionerContract('Kubernetes', async () => ({
  provisioner: connect(),
  addNode,
  destroyMachine: async ({ id }) => void kubelets.live.delete(id),
  async run(app, { id, pool }, kind) {
    const data = kind === 'local-data' ? localClaim(app, id) : [];
    const settings = { pool, memory: UNIT_MEMORY, ...preferring(id), ...(kind === 'local-data' && mounting(app)) };
    for (const manifest of data) await kube.create(manifest);
    await kube.create(workload(kind === 'daemon' ? 'DaemonSet' : 'Deployment', app, settings));
    await eventually(`${app} to run`, async () => (await kube.nodesRunning(app)).includes(id));
  },
  nodesRunning: (app) => kube.nodesRunning(app),
  submit: (app, pool, memory) => kube.create(workload('Deployment', app, { pool, memory })),
  setConnected: (connected) => kube.cable.setConnected(connected),
  close: clear,
}));

describe('on Kubernetes', () => {
  const { signal } = new AbortController();
  let provisioner: Provisioner;
  beforeAll(() => void (provisioner = connect()));
  afterEach(clear);
  afterAll(() => provisioner.close?.());

  const rawNode = ({ id }: TestNode) => kube.call<V1Node>({ path: `/api/v1/nodes/${id}` });
  async function observed({ id, pool, machine }: TestNode) {
    const view = await provisioner.observe({ machines: [machine], only: [machine.key], fresh: true, signal });
    return (await view.read(pool)).nodes.find((node) => node.id === id);
  }

  /** Runs a workload on a node, adds another node, and starts to drain the first. */
  async function startDrain(kind: string, app: string, replicas: number, beforehand = async () => {}, settings = {}) {
    const from = await addNode('web');
    await kube.create(workload(kind, app, { pool: 'web', replicas, ...settings }));
    await kube.untilRunning(app, replicas);
    const to = await addNode('web');
    await beforehand();
    const moves = (await observed(from))?.units?.map(({ id }) => ({ unit: id, from, to })) ?? [];
    const action = actionContext();
    await provisioner.cordon?.(from, action);
    const drain = { from, to, steps: action.steps, ended: false, done: provisioner.drain(from, moves, action) };
    void drain.done.catch(() => {}).then(() => (drain.ended = true));
    return drain;
  }

  test('a drain waits while a disruption budget refuses, names it, and goes on once it allows', async () => {
    const drain = await startDrain('Deployment', 'shop', 2, () => kube.create(budget('shop', 2)));
    await eventually('a refusal', () => drain.steps.some((step) => /disruption budget shop/.test(step)));
    expect(await kube.nodesRunning('shop')).toEqual([drain.from.id, drain.from.id]);

    await kube.patch('/apis/policy/v1/namespaces/default/poddisruptionbudgets/shop', { spec: { minAvailable: 1 } });
    await drain.done;
    expect(await kube.nodesRunning('shop')).toEqual([drain.to.id, drain.to.id]);
  });

  test('a drain whose replacement finds no room strands one pod and no more', async () => {
    const drain = await startDrain('Deployment', 'shop', 3, async () => {
      await kube.create(workload('Deployment', 'hog', { pool: 'web', memory: '3Gi' }));
      await kube.untilRunning('hog', 1);
    });
    await expect(drain.done).rejects.toThrow(/default\/shop-.* is left waiting for a node: .*Insufficient memory/);
    await expect(drain.done).rejects.toBeInstanceOf(StrandedError);
    expect(await kube.nodesRunning('shop')).toEqual([drain.from.id, drain.from.id]);
  });

  test('a node is kept, and its drain goes on, until an evicted pod has shut down', async () => {
    kubelets.lingering.add('queue');
    const drain = await startDrain('StatefulSet', 'queue', 1);
    await eventually('the eviction', () => drain.steps.includes('evicted default/queue-0'));
    expect(await observed(drain.from)).toMatchObject({ units: [], keep: 'is still shutting down default/queue-0' });
    expect(drain.ended).toBe(false);

    kubelets.lingering.clear();
    await drain.done;
    expect(await kube.nodesRunning('queue')).toEqual([drain.to.id]);
    expect((await observed(drain.from))?.keep).toBeUndefined();
  });

  test('a drain ends once its pod is past its grace period and reported ended, though the pod stays in the API', async () => {
    kubelets.lingering.add('shop');
    const report = async (state: object) => {
      const name = (await kube.pods('app=shop')).find(({ spec }) => spec?.nodeName === `node-${nodesMade - 1}`)
        ?.metadata?.name;
      const containerStatuses = [{ name: 'main', state, image: 'none', imageID: '', ready: false, restartCount: 0 }];
      await kube.patch(`/api/v1/namespaces/default/pods/${name}/status`, { status: { containerStatuses } });
    };
    const drain = await startDrain('Deployment', 'shop', 1, () => report({ running: {} }), {
      terminationGracePeriodSeconds: 1,
    });
    await eventually('the replacement', async () => (await kube.nodesRunning('shop')).includes(drain.to.id));
    await eventually('the grace period to pass', async () =>
      (await kube.pods('app=shop')).some(
        ({ metadata }) => Date.parse(String(metadata?.deletionTimestamp)) < Date.now() - 1000,
      ),
    );
    expect([drain.ended, (await observed(drain.from))?.keep]).toEqual([
      false,
      expect.stringContaining('shutting down'),
    ]);

    await report({ terminated: { exitCode: 0 } });
    await drain.done;
    expect([(await kube.pods('app=shop')).length, (await observed(drain.from))?.keep]).toEqual([2, undefined]);
  });

  test.each([
    ['a fixed nodeName', (nodeName: string) => ({ nodeName })],
    ['a toleration of cordoned nodes', () => ({ tolerations: [{ operator: 'Exists' }] })],
  ])('a pod with %s is pinned, since a cordon does not keep it off its node', async (cause, settings) => {
    const node = await addNode('web');
    await provisioner.cordon?.(node, actionContext());
    await kube.create(workload('Deployment', 'shop', settings(node.id)));
    await kube.untilRunning('shop', 1);
    expect((await observed(node))?.units).toMatchObject([{ pinnedBecause: expect.stringContaining(cause) }]);
  });

  test('admitting a node adds the labels that it lacks, and changes none of its own', async () => {
    const node = await addNode('web', { labels: { tier: 'own' } });
    node.machine.labels = { tier: 'template', disk: 'ssd' };
    await provisioner.admit?.(node, actionContext());
    await provisioner.admit?.(node, actionContext());
    expect((await rawNode(node)).metadata?.labels).toMatchObject({ pool: 'web', tier: 'own', disk: 'ssd' });
  });

  test("a restore leaves an operator's cordon in place", async () => {
    const node = await addNode('web');
    await kube.patch(`/api/v1/nodes/${node.id}`, { spec: { unschedulable: true } });
    await provisioner.cordon?.(node, actionContext());
    await provisioner.restore(node, actionContext());
    expect((await observed(node))?.state).toBe('cordoned');
  });

  test('a Node that another machine now runs is not deleted, whether its provider id or only its heartbeat tells', async () => {
    const byId = await addNode('web', { providerID: 'hcloud://2' });
    const byName = await addNode('web');
    kubelets.live.delete(byId.id);
    const predecessor = { ...byId, machine: { ...byId.machine, providerId: 'hcloud://1' } };

    await expect(provisioner.cordon?.(predecessor, actionContext())).rejects.toThrow('belongs to another machine');
    await provisioner.forget(predecessor, actionContext());
    await provisioner.forget(byName, actionContext());
    expect([await observed(byId), await observed(byName)]).toMatchObject([{ id: byId.id }, { id: byName.id }]);
  });

  /** A machine that has not joined. The ledger's key stands for its node. */
  function unjoined(providerId?: string) {
    const name = `node-${++nodesMade}`;
    const machine = { key: `hz/${name}`, name, pool: 'web', providerId, addresses: {}, labels: {}, identities: [] };
    return { ref: { id: machine.key, pool: 'web', machine }, node: { id: name, pool: 'web', machine } };
  }

  test('a node that joins after it was shut out gets no pod', async () => {
    const { ref, node } = unjoined();
    expect(await provisioner.shutOut?.(ref, actionContext())).toBe(false);
    await kubelets.add(node.id);
    await kube.create(workload('Deployment', 'shop', {}));

    const refusal = await eventually(
      'a verdict',
      async () => (await kube.pods('app=shop'))[0]?.status?.conditions?.[0],
    );
    expect(refusal).toMatchObject({
      status: 'False',
      message: expect.stringContaining('1 node(s) were unschedulable'),
    });
    expect(await observed(node)).toMatchObject({ state: 'cordoned', machine: ref.id, units: [] });
  });

  test.each([undefined, 'hcloud://7'])(
    'the Node that shuts out a machine with the provider id %s is its unready node, until it is forgotten',
    async (providerId) => {
      const { ref, node } = unjoined(providerId);
      const shutOut = () => provisioner.shutOut?.(ref, actionContext());
      expect([...(await Promise.all([shutOut(), shutOut()])), await shutOut()]).toEqual([false, false, false]);
      expect(await observed(node)).toMatchObject({ state: 'unready', machine: ref.id });

      await provisioner.forget(ref, actionContext());
      await expect(rawNode(node)).rejects.toMatchObject({ status: 404 });
    },
  );

  test("shutting out a node that is there after all cordons it and says so, unless it is another machine's", async () => {
    const [own, foreign] = [await addNode('web'), await addNode('web', { providerID: 'hcloud://2' })];
    const predecessor = { ...foreign, machine: { ...foreign.machine, providerId: 'hcloud://1' } };

    expect(await provisioner.shutOut?.(own, actionContext())).toBe(true);
    expect(await provisioner.shutOut?.(predecessor, actionContext())).toBe(false);
    expect([await observed(own), await observed(foreign)]).toMatchObject([{ state: 'cordoned' }, { state: 'ready' }]);
  });

  test('an account that may not create Nodes gets a warning from the check, and shuts nothing out without failing', async () => {
    const role = shipped('rbac.yaml').find(({ kind }) => kind === 'ClusterRole');
    const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles/rights-poolscale:poolscale';
    const faults = async () => (await provisioner.check(signal)).filter(({ status }) => status !== 'ok');
    const rules = JSON.parse(JSON.stringify(role?.rules).replace('"create",', ''));
    await kube.patch(path, { rules });
    try {
      const warnings = await eventually('a warning', async () => ((await faults()).length ? faults() : undefined));
      expect(warnings).toMatchObject([{ status: 'warning', message: expect.stringMatching(/may not create.*rbac/) }]);
      const steps: string[] = [];
      const action = { ...actionContext(), step: async (message: string) => void steps.push(message) };
      expect(await provisioner.shutOut?.(unjoined().ref, action)).toBe(false);
      expect(steps).toEqual([expect.stringMatching(/cannot create.*rbac\.yaml/)]);
    } finally {
      await kube.patch(path, { rules: role?.rules });
    }
  });

  test('a missing right and a rejected token are each named with the fix', async () => {
    const request = { machines: [], fresh: true, signal };
    const unentitled = connect(await kube.tokenOf('default', 'default'));
    await expect(unentitled.observe(request)).rejects.toThrow(/cannot list resource "nodes".*rbac\.yaml/);
    const findings = Object.fromEntries(
      (await unentitled.check(signal)).map(({ subject, status }) => [subject, status]),
    );
    const needed = ['nodes', 'pods', 'pods/eviction', 'persistentvolumes', 'poddisruptionbudgets', 'leases'];
    expect(findings).toMatchObject({ API: 'ok', events: 'warning' });
    expect(needed.map((subject) => findings[subject])).toEqual(Array(6).fill('failed'));

    const expired = connect('no-longer-valid');
    await expect(expired.observe(request)).rejects.toThrow(/may have expired, so renew it/);
    expect(await expired.check(signal)).toMatchObject([{ status: 'failed' }]);
  });

  test('the shipped Deployment runs, and keeps its node', async () => {
    const node = await addNode('web');
    for (const manifest of shipped('deployment.yaml')) await kube.create(manifest, { fieldValidation: 'Strict' });
    const unit = await eventually('its pod', async () => (await observed(node))?.units?.[0]);
    expect(unit).toMatchObject({ id: expect.stringMatching(/^poolscale\/poolscale-/), pinned: true });
    await kube.call({ method: 'DELETE', path: '/apis/apps/v1/namespaces/poolscale/deployments/poolscale' });
  });
});
