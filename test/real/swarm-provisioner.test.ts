import { rmSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import type { Provisioner } from '../../src/provision/provisioner.js';
import { createSwarmProvisioner } from '../../src/provision/swarm/index.js';
import { isLive } from '../../src/provision/swarm/replies.js';
import { actionContext, describeProvisionerContract, UNIT_MEMORY, type TestNode } from '../provision/contract.js';
import { pluginContext } from '../support/plugin.js';
import { eventually } from '../support/wait.js';
import { startCable } from './support/cable.js';
import { startDockerd, type Dockerd } from './support/dockerd.js';
import { addHost, scratchFolder } from './support/hosts.js';
import { startPrometheus } from './support/prometheus.js';
import { requestsDuring, SHOP } from './support/shop.js';
import { startSwarm, type TestSwarm } from './support/swarm.js';

const FLAGS = { plain: [], daemon: ['--mode=global'], 'local-data': ['--mount=source=data,target=/data'] };
const { signal } = new AbortController();

let swarm: TestSwarm;
/** Tests take turns with the workers, by node id, since each takes seconds to start. */
const workers = new Map<string, Dockerd>();
let workersMade = 0;

beforeAll(async () => void (swarm = await startSwarm()));
afterAll(() => swarm?.stop());

async function newWorker() {
  const engine = await startDockerd(await addHost(`worker-${++workersMade}`));
  const id = await swarm.join(engine);
  workers.set(id, engine);
  return id;
}

async function newHarness() {
  const cable = await startCable({ path: swarm.manager.socket.replace('unix://', '') });
  const provisioner = createSwarmProvisioner(
    { address: `tcp://127.0.0.1:${cable.port}`, insecure: true },
    pluginContext(),
  );
  const taken = new Set<string>();
  const submit = async (app: string, pool: string, memory: number, ...flags: string[]) =>
    void (await swarm.create(app, `--constraint=node.labels.pool==${pool}`, `--reserve-memory=${memory}`, ...flags));
  return {
    provisioner,
    submit,
    nodesRunning: swarm.nodesRunning,
    setConnected: cable.setConnected,
    async addNode(pool: string, labels = {}): Promise<TestNode> {
      const id = [...workers.keys()].find((spare) => !taken.has(spare)) ?? (await newWorker());
      taken.add(id);
      const name = workers.get(id)?.host.name ?? '';
      const node = { id, pool, machine: { key: name, name, pool, labels, addresses: {}, identities: [] } };
      await provisioner.admit?.(node, actionContext());
      return node;
    },
    async destroyMachine({ id }: TestNode) {
      await workers.get(id)?.host.remove();
      workers.delete(id);
    },
    async run(app: string, { pool }: TestNode, kind: keyof typeof FLAGS, ...flags: string[]) {
      await submit(app, pool, UNIT_MEMORY, ...FLAGS[kind], ...flags);
      await swarm.untilRunning(app, 1);
    },
    async close() {
      await Promise.all([cable.close(), swarm.removeServices()]);
      for (const id of [...taken].filter((node) => workers.has(node))) {
        const labels = Object.keys((await swarm.nodes()).find(({ ID }) => ID === id)?.Spec.Labels ?? {});
        await swarm.docker('node', 'update', '--availability=active', ...labels.map((key) => `--label-rm=${key}`), id);
      }
    },
  };
}

describeProvisionerContract('Swarm', newHarness);

describe('on a real swarm', () => {
  let harness: Awaited<ReturnType<typeof newHarness>>;
  let provisioner: Provisioner;
  const read = async () => (await provisioner.observe({ machines: [], fresh: true, signal })).read('web');
  const unitsOn = async ({ id }: TestNode) => (await read()).nodes.find((node) => node.id === id)?.units ?? [];
  const specOf = async (service: string) => (await swarm.manager.api.getService(service).inspect()).Spec;

  beforeEach(async () => void ({ provisioner } = harness = await newHarness()));
  afterEach(async () => {
    await provisioner.close?.();
    await harness.close();
  });

  const serviceNamed = async (name: string) => {
    const services = await (await provisioner.observe({ machines: [], fresh: true, signal })).services!('web');
    return services.find((service) => service.name === name)!;
  };

  test('a change of count changes nothing else, restarts nothing, and is refused at an old version', async () => {
    const node = await harness.addNode('web');
    await harness.run('shop', node, 'plain', '--env=A=1', '--ulimit=nofile=2048', '--sysctl=net.core.somaxconn=512');
    const [[first], before, service] = [await swarm.running('shop'), await specOf('shop'), await serviceNamed('shop')];
    expect((await unitsOn(node))[0]).toMatchObject(service.unit!);
    // A worker that has never pulled the image needs the service's credentials.
    const id = await newWorker();
    await swarm.docker('node', 'update', '--label-add=pool=web', id);

    const scale = (replicas: number, action = actionContext()) =>
      provisioner.scale!({ pool: 'web', service, replicas }, action);
    expect(await scale(2)).toBe(true);
    await swarm.untilRunning('shop', 2);
    expect(await swarm.nodesRunning('shop')).toEqual([node.id, id].sort());
    expect((await swarm.running('shop')).map(({ ID }) => ID)).toContain(first?.ID);
    expect(await specOf('shop')).toEqual({ ...before, Mode: { Replicated: { Replicas: 2 } } });
    expect(await scale(5)).toBe(false);

    Object.assign(service, await serviceNamed('shop'));
    expect(service).not.toHaveProperty('held');
    const fence = async () => void (await swarm.docker('service', 'scale', '--detach', 'shop=1'));
    expect(await scale(5, { ...actionContext(), fence })).toBe(false);
    expect((await serviceNamed('shop')).replicas).toBe(1);
    await swarm.docker('node', 'update', '--label-rm=pool', id);
  });

  test('a service is held while it is deployed', async () => {
    await harness.run('shop', await harness.addNode('web'), 'plain');
    await swarm.docker('service', 'update', '--detach', '--reserve-memory=1000G', 'shop');
    expect(await eventually('a hold', async () => (await serviceNamed('shop')).held)).toBe('is being deployed');
  });

  test("a manager measures its own tasks with no setting, and says what a worker's need", async () => {
    const node = await harness.addNode('web');
    await harness.run('away', node, 'plain');
    const setManager = (...flags: string[]) => swarm.docker('node', 'update', ...flags, 'manager');
    await setManager('--availability=active', '--label-add=pool=web');
    try {
      await swarm.create('here', '--constraint=node.role==manager');
      await swarm.untilRunning('here', 1);
      const { used, problems } = await provisioner.measure!({ nodes: (await read()).nodes, machines: [], signal });
      expect([...used.keys()]).toEqual((await swarm.running('here')).map(({ ID }) => ID));
      expect(problems).toEqual([expect.stringMatching(`use on ${node.machine.name} is unknown.*workers.*prometheus`)]);
    } finally {
      await setManager('--availability=drain', '--label-rm=pool');
    }
  });

  test("tasks are measured from cAdvisor's series in a real Prometheus", async () => {
    const login = { user: 'ops', password: 'secret' };
    const [node, prometheus] = await Promise.all([harness.addNode('web'), startPrometheus({ login, prefix: '/p' })]);
    await harness.run('shop', node, 'plain');
    const section = { address: swarm.manager.socket, prometheus: prometheus.url.replace('//', '//ops:secret@') };
    const measuring = createSwarmProvisioner(section, pluginContext());
    const { nodes } = await read();
    const measure = () => measuring.measure!({ nodes, machines: [], signal });
    expect((await measure()).problems).toEqual([expect.stringMatching(/no recent figures.*cAdvisor/)]);

    const [{ ID } = { ID: '' }] = await swarm.running('shop');
    const task = `container_label_com_docker_swarm_task_id="${ID}"`;
    await prometheus.set(`container_memory_working_set_bytes{${task}}`, 5e7);
    for (const seconds of [100, 101])
      await prometheus.set(`container_cpu_usage_seconds_total{cpu="total",${task}}`, seconds);
    const { used, problems } = await measure();
    expect([used.get(ID)?.memory, problems]).toEqual([5e7, []]);
    expect(used.get(ID)?.cpu).toBeGreaterThan(0);

    await prometheus.stop();
    expect(await measure()).toEqual({ used: new Map(), problems: [expect.stringMatching(/asking Prometheus/)] });
    await measuring.close?.();
  });

  test("admitting a node sets its template's labels, and keeps those that it has", async () => {
    const node = await harness.addNode('web', { disk: 'ssd', 'node.platform.arch': 'sparc' });
    await provisioner.admit?.({ ...node, machine: { ...node.machine, labels: { rack: 'a' } } }, actionContext());

    const { Spec } = await swarm.readyNode(node.machine.name);
    expect(Spec.Labels).toEqual({ pool: 'web', disk: 'ssd', rack: 'a' });
  });

  test.each(['active', 'pause', 'drain'])(
    'a restore gives a node back the availability %s that it had',
    async (was) => {
      const node = await harness.addNode('web');
      await swarm.docker('node', 'update', `--availability=${was}`, node.id);
      await provisioner.cordon?.(node, actionContext());
      await provisioner.drain(node, [], actionContext());
      await provisioner.restore(node, actionContext());

      const { Spec } = await swarm.readyNode(node.machine.name);
      expect([Spec.Availability, Spec.Labels]).toEqual([was, { pool: 'web' }]);
    },
  );

  test('a second restore leaves a pause that an operator has made since the first', async () => {
    const node = await harness.addNode('web');
    await provisioner.cordon?.(node, actionContext());
    await provisioner.restore(node, actionContext());
    await swarm.docker('node', 'update', '--availability=pause', node.id);
    await provisioner.restore({ ...node, keepCordon: true }, actionContext());
    expect((await swarm.readyNode(node.machine.name)).Spec.Availability).toBe('pause');
  });

  test("a service's limits, host ports, replica limit and platforms reach its units", async () => {
    const node = await harness.addNode('web');
    const port = '--publish=mode=host,published=8080,target=80';
    await harness.run('shop', node, 'plain', '--limit-cpu=0.5', '--replicas-max-per-node=2', port);

    const [unit] = await unitsOn(node);
    expect(unit).toMatchObject({ name: 'shop.1', memory: UNIT_MEMORY, cpu: 0.5, selector: { pool: 'web' } });
    expect(unit?.claims).toEqual({ 'port:8080/tcp': 1, 'replicas:shop': 2 });
    expect(unit?.affinity?.[0]).toContainEqual({ key: 'node.platform.os', operator: 'In', values: ['linux'] });
  });

  test('a task that a drain would end for good is pinned', async () => {
    const [node, other] = [await harness.addNode('web'), await harness.addNode('spare')];
    await harness.run('once', node, 'plain', '--restart-condition=none');
    await provisioner.admit?.({ ...other, pool: 'web' }, actionContext());

    expect(await unitsOn(node)).toMatchObject([{ pinnedBecause: expect.stringContaining('would not replace it') }]);
    await expect(provisioner.drain(node, [], actionContext())).rejects.toThrow(/once\.1 .* has not replaced it/);
  });

  test('a drain fails if the new node rejects the replacement', async () => {
    const node = await harness.addNode('web');
    const source = scratchFolder('settings');
    await harness.run('shop', node, 'plain', `--mount=type=bind,readonly,source=${source},target=/settings`);
    await harness.addNode('web');
    // Hosts share their files, so this is how the other one comes to lack the folder.
    rmSync(source, { recursive: true });

    await expect(provisioner.drain(node, [], actionContext())).rejects.toThrow(/shop\.1 .*path does not exist/);
  });

  /** A web server that takes two seconds to start, behind what a load balancer does: a try at each node. */
  async function startShop(node: TestNode, ...flags: string[]) {
    await harness.run('shop', node, 'plain', ...SHOP, ...flags);
    const addresses = () => [node.id, ...workers.keys()].flatMap((id) => workers.get(id)?.host.address ?? []);
    return (work: () => Promise<unknown>) => requestsDuring(addresses, work);
  }

  test('a one-replica service loses no request in a drain, and keeps its settings', async () => {
    const node = await harness.addNode('web');
    const requestsDuring = await startShop(node, '--update-delay=7s', '--label=team=a');
    const [other, before] = [await harness.addNode('web'), await specOf('shop')];

    const requests = await requestsDuring(() => provisioner.drain(node, [], actionContext()));

    expect(requests.lost).toBe(0);
    expect(requests.answered).toBeGreaterThan(0);
    expect(await swarm.nodesRunning('shop')).toEqual([other.id]);
    const { Spec, PreviousSpec } = await swarm.manager.api.getService('shop').inspect();
    expect(Spec).toEqual({ ...before, TaskTemplate: { ...before.TaskTemplate, ForceUpdate: 1 } });
    expect(PreviousSpec).toEqual(Spec);
  });

  test('a rule that allows downtime gets the gap, and its service is not touched', async () => {
    const node = await harness.addNode('web');
    const requestsDuring = await startShop(node);
    const [, { version }] = [await harness.addNode('web'), await serviceNamed('shop')];

    const drain = () => provisioner.drain({ ...node, allowDowntime: true }, [], actionContext());

    expect((await requestsDuring(drain)).lost).toBeGreaterThan(0);
    expect((await serviceNamed('shop')).version).toBe(version);
  });

  test.each([
    ['finds no node', false],
    ['is cut off while its replacement starts', true],
  ])('a last copy runs on untouched if its drain %s', async (_, hasRoom) => {
    const node = await harness.addNode('web');
    const requestsDuring = await startShop(node);
    if (hasRoom) await harness.addNode('web');
    const [[first], before] = [await swarm.running('shop'), await specOf('shop')];
    const step = async () => {
      await eventually('a replacement', async () => (await swarm.tasks('shop')).length === 2);
      if (hasRoom) throw new Error('the daemon was killed');
    };

    const requests = await requestsDuring(async () => {
      const drain = provisioner.drain(node, [], { ...actionContext(), step });
      await expect(drain).rejects.toThrow(hasRoom ? 'killed' : /shop\.1 is left waiting.*no suitable node/);
      await provisioner.restore(node, actionContext());
      await eventually('one task', async () => (await swarm.tasks('shop')).filter(isLive).length === 1);
    });

    expect(requests.lost).toBe(0);
    expect((await swarm.tasks('shop')).filter(isLive).map(({ ID }) => ID)).toEqual([first?.ID]);
    expect(await specOf('shop')).toEqual(before);
  });

  test('a service whose two copies are drained at once loses no request', async () => {
    const nodes = [await harness.addNode('web')];
    const requestsDuring = await startShop(nodes[0]!, '--replicas-max-per-node=1');
    nodes.push(await harness.addNode('web'));
    await swarm.docker('service', 'scale', '--detach', 'shop=2');
    await swarm.untilRunning('shop', 2);
    const others = [await harness.addNode('web'), await harness.addNode('web')];
    const before = await specOf('shop');
    for (const node of nodes) await provisioner.cordon?.(node, actionContext());

    const drainBoth = () => Promise.all(nodes.map((node) => provisioner.drain(node, [], actionContext())));

    expect((await requestsDuring(drainBoth)).lost).toBe(0);
    expect(await swarm.nodesRunning('shop')).toEqual(others.map(({ id }) => id).sort());
    expect(await specOf('shop')).toEqual({ ...before, TaskTemplate: { ...before.TaskTemplate, ForceUpdate: 1 } });
  });

  test("moves of one service's tasks make one update, which changes nothing else and is not repeated", async () => {
    const from = await harness.addNode('web');
    const flags = ['--replicas=4', '--label=poolscale.rebalance=true', '--env=KEY=value', '--update-parallelism=2'];
    await harness.submit('shop', 'web', UNIT_MEMORY, ...flags);
    await swarm.untilRunning('shop', 4);
    expect((await unitsOn(from)).map((unit) => unit.rebalance)).toEqual([false, false, false, false]);
    const to = await harness.addNode('web');
    await workers.get(to.id)?.docker('image', 'prune', '--all', '--force');
    const [units, before] = [await unitsOn(from), await specOf('shop')];
    expect(units.map((unit) => unit.rebalance)).toEqual([true, true, true, true]);

    const action = actionContext();
    const moveAll = () => Promise.all(units.map(({ id }) => provisioner.move?.({ unit: id, from, to }, action)));
    await moveAll();
    await moveAll();

    expect(action.steps).toHaveLength(1);
    expect(await swarm.nodesRunning('shop')).toEqual([from.id, from.id, to.id, to.id].sort());
    expect(await specOf('shop')).toEqual({
      ...before,
      Labels: { ...before.Labels, 'poolscale.rebalanced-over': expect.any(String) },
      TaskTemplate: { ...before.TaskTemplate, ForceUpdate: 1 },
    });
  });
});

describe('an engine that leads no swarm', () => {
  async function failureAt({ socket }: Dockerd) {
    const provisioner = createSwarmProvisioner({ address: socket, timeout: '3s' }, pluginContext());
    const failure = await provisioner.observe({ machines: [], fresh: true, signal }).then(() => '', String);
    await provisioner.close?.();
    return failure;
  }
  const aWorker = async () => [...workers.keys()][0] ?? (await newWorker());

  test('a worker is refused, with the fix', async () => {
    const worker = workers.get(await aWorker())!;
    expect(await failureAt(worker)).toMatch(/not a swarm manager.*set address to a manager's engine/);
  });

  // Last, since the swarm does not recover.
  test('a manager without its quorum is refused, with the fix', async () => {
    const id = await aWorker();
    await swarm.docker('node', 'promote', id);
    await eventually('it to be a manager', async () => (await failureAt(workers.get(id)!)) === '');
    await workers.get(id)?.host.setConnected(false);

    const failure = await eventually('the quorum to be lost', () => failureAt(swarm.manager));
    expect(failure).toMatch(/lost its quorum: bring more than half of its managers back/);
  });
});
