import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { admits } from '../../src/model/matching.js';
import { createNomadProvisioner } from '../../src/provision/nomad/index.js';
import { StrandedError } from '../../src/provision/provisioner.js';
import { actionContext, describeProvisionerContract, type TestNode, UNIT_MEMORY } from '../provision/contract.js';
import { pluginContext } from '../support/plugin.js';
import { eventually } from '../support/wait.js';
import { startCable } from './support/cable.js';
import { addHost, type Host, scratchFolder } from './support/hosts.js';
import { DOCUMENTED_POLICY, startNomad, type TestNomad, WITH_DATA } from './support/nomad.js';

const KINDS = { plain: {}, daemon: { type: 'system' }, 'local-data': { group: WITH_DATA } };
const { signal } = new AbortController();

let nomad: TestNomad;
let clientsMade = 0;

beforeAll(async () => void (nomad = await startNomad()));
afterAll(() => nomad?.stop());

async function newHarness() {
  const cable = await startCable({ host: nomad.server.address, port: 4646 });
  const section = { address: `https://127.0.0.1:${cable.port}`, tls: nomad.tls, token: nomad.token };
  const hosts = new Map<string, Host>();
  const submit = (app: string, pool: string, memory: number) => nomad.submit(app, { pool, memoryMb: memory / 2 ** 20 });
  return {
    provisioner: createNomadProvisioner(section, pluginContext()),
    submit,
    nodesRunning: nomad.nodesRunning,
    setConnected: cable.setConnected,
    async addNode(pool: string): Promise<TestNode> {
      const name = `client-${++clientsMade}`;
      const host = await addHost(name);
      const id = await nomad.boot(host, nomad.userData(pool));
      hosts.set(id, host);
      return { id, pool, machine: { key: name, name, pool, labels: {}, addresses: {}, identities: [] } };
    },
    async destroyMachine({ id }: TestNode) {
      await hosts.get(id)?.remove();
      hosts.delete(id);
    },
    async run(app: string, { pool }: TestNode, kind: keyof typeof KINDS) {
      await nomad.submit(app, { pool, memoryMb: UNIT_MEMORY / 2 ** 20, ...KINDS[kind] });
      await nomad.untilRunning(app);
    },
    async close() {
      await Promise.all([cable.close(), nomad.purgeJobs()]);
      await Promise.all([...hosts.values()].map((host) => host.remove()));
    },
  };
}

describeProvisionerContract('Nomad', newHarness);

describe('on real agents', () => {
  let harness: Awaited<ReturnType<typeof newHarness>>;
  let node: TestNode;
  const read = async () => (await harness.provisioner.observe({ machines: [], fresh: true, signal })).read('web');
  const observed = async () => (await read()).nodes.find(({ id }) => id === node.id)!;
  const unitOf = async (app: string) => (await observed()).units?.find((unit) => unit.app === `${app}.app`);

  beforeAll(async () => void (node = await (harness = await newHarness()).addNode('web')));
  afterAll(async () => {
    await harness.provisioner.close?.();
    await harness.close();
  });

  test('the constraints that Nomad adds to a job by itself are all modelled, and its own node meets them', async () => {
    const Networks = [{ ReservedPorts: [{ Label: 'http', Value: 8080 }] }];
    const Services = [{ Name: 'shop', Provider: 'nomad', PortLabel: 'http' }];
    const Constraints = [{ LTarget: '${meta.zone}', Operand: '=', RTarget: 'fsn1' }, { Operand: 'distinct_hosts' }];
    const group = { Networks, Services, Constraints };
    await nomad.submit('shop/eu', { group, task: { KillSignal: 'SIGUSR1' }, job: { Datacenters: ['dc1'] } });
    await nomad.untilRunning('shop/eu');

    const [unit, host] = [(await unitOf('shop/eu'))!, await observed()];
    expect(unit.pinnedBecause).toMatch(/only copy/);
    expect(unit.selector).toEqual({ 'node.pool': 'web', zone: 'fsn1', 'attr.nomad.service_discovery': 'true' });
    expect(unit.claims).toEqual({ 'port:8080': 1, 'distinct:default/shop/eu.app': 1 });
    expect(admits(host, unit)).toBe(true);
    expect(unit.cpu! / host.cpu!).toBeCloseTo(100 / 4000);
  });

  test('a job that is scaled stays movable, and one whose update hangs does not', async () => {
    await nomad.submit('api');
    await nomad.untilRunning('api');
    await nomad.submit('api', { count: 2 });
    await nomad.untilRunning('api', 2);
    expect(await unitOf('api')).not.toHaveProperty('pinned');

    await nomad.submit('api', { count: 2, memoryMb: 5000, group: { Update: { Canary: 1 } } });
    await eventually('the canary to wait', async () => (await read()).pending.length === 1);
    expect(await unitOf('api')).toMatchObject({
      memory: 32 * 2 ** 20,
      pinnedBecause: expect.stringMatching(/version/),
    });
    await nomad.purge('api');
  });

  const serviceNamed = async (job: string, by = harness.provisioner) => {
    const services = await (await by.observe({ machines: [], fresh: true, signal })).services!('web');
    return services.find(({ name }) => name === `${job}.app`)!;
  };
  const deploymentOf = async (job: string) => (await nomad.call<{ Status: string }>(`job/${job}/deployment`)).Status;
  const untilDeployment = (job: string, status: string) =>
    eventually(`the deployment to be ${status}`, async () => (await deploymentOf(job)) === status);
  const runningIds = async (job: string) => (await nomad.running(job)).map(({ ID }) => ID);

  test('an allocation that spins is measured in the cores that its reservation is counted in', async () => {
    await nomad.submit('spin', { task: { Config: { command: '/bin/sh', args: ['-c', 'while :; do :; done'] } } });
    await nomad.untilRunning('spin');
    const [id = ''] = await runningIds('spin');
    const { nodes } = await read();
    const used = await eventually('its use to show', async () => {
      const figures = (await harness.provisioner.measure!({ nodes, machines: [], signal })).used.get(id);
      return (figures?.cpu ?? 0) > 0.1 && figures;
    });
    await nomad.purge('spin');
    expect(used).toEqual({
      cpu: expect.toSatisfy((cpu) => cpu < 1.2),
      memory: expect.toSatisfy((bytes) => bytes > 1e5),
    });
  });

  test('a change of count restarts nothing, and is refused at an old version', async () => {
    await nomad.submit('cart', { group: { Scaling: { Min: 1, Max: 9, Enabled: true } } });
    await untilDeployment('cart', 'successful');
    const [service, first] = [await serviceNamed('cart'), await runningIds('cart')];
    expect(service).toEqual({
      name: 'cart.app',
      replicas: 1,
      min: 1,
      max: 9,
      unit: service.unit,
      version: service.version,
    });
    expect(await unitOf('cart')).toMatchObject(service.unit!);
    const scale = (replicas: number, action = actionContext()) =>
      harness.provisioner.scale!({ pool: 'web', service, replicas }, action);
    expect(await scale(2)).toBe(true);
    await nomad.untilRunning('cart', 2);
    await untilDeployment('cart', 'successful');
    expect(await runningIds('cart')).toEqual(expect.arrayContaining(first));
    expect(await scale(5)).toBe(false);

    Object.assign(service, await serviceNamed('cart'));
    expect(service).not.toHaveProperty('held');
    async function fence() {
      await nomad.call('job/cart/scale', { Count: 3, Target: { Group: 'app' } });
      await nomad.untilRunning('cart', 3);
      await untilDeployment('cart', 'successful');
    }
    expect(await scale(5, { ...actionContext(), fence })).toBe(false);
    expect((await serviceNamed('cart')).replicas).toBe(3);
    await nomad.purge('cart');
  });

  test('a count whose replicas wait holds the next one only for a token that may not submit, and a deploy holds both', async () => {
    const token = await nomad.newToken(DOCUMENTED_POLICY.replace('"scale-job"', '"submit-job"'));
    const submitter = createNomadProvisioner({ ...nomad.access, token }, pluginContext());
    const scale = async (replicas: number, by = harness.provisioner) =>
      by.scale!({ pool: 'web', service: await serviceNamed('big', by), replicas }, actionContext());
    await nomad.submit('big', { memoryMb: 600 });
    await untilDeployment('big', 'successful');
    const first = await runningIds('big');
    expect(await scale(2)).toBe(true);
    await nomad.untilQueued('big');

    expect((await serviceNamed('big')).held).toMatch(/last change of count.*submit-job/);
    expect(await scale(3)).toBe(false);
    for (const replicas of [3, 4]) {
      expect(await serviceNamed('big', submitter)).not.toHaveProperty('held');
      expect(await scale(replicas, submitter)).toBe(true);
      await eventually('the rest to wait', async () => (await nomad.queued('big')) === replicas - 1);
    }
    expect(await runningIds('big')).toEqual(first);

    await nomad.submit('big', { memoryMb: 5000, group: { Update: { Canary: 1 } } });
    await eventually('a hold', async () => (await serviceNamed('big', submitter)).held === 'is being deployed');
    const { ID } = (await eventually('its deployment', async () => {
      const deployment = await nomad.call<{ ID: string; JobVersion: number }>('job/big/deployment');
      return deployment.JobVersion === 4 ? deployment : undefined;
    })) as { ID: string };
    expect(await scale(2, submitter)).toBe(false);
    await nomad.call(`deployment/fail/${ID}`, {});
    expect((await serviceNamed('big', submitter)).held).toMatch(/failed part of the way/);
    await Promise.all([nomad.purge('big'), submitter.close?.()]);
  });

  test('work in another namespace counts', async () => {
    await nomad.send('namespace/team', { Name: 'team' });
    await nomad.submit('report', { type: 'batch', job: { Namespace: 'team' } });

    const unit = await eventually('it to be placed', () => unitOf('team/report'));
    expect(unit.pinnedBecause).toBe('is a batch job');
    await nomad.purge('report', 'team');
  });

  test("a restore leaves an operator's drain alone, and still lifts a later cordon of its own", async () => {
    const { provisioner } = harness;
    const spare = await harness.addNode('spare');
    const state = async () => {
      const { nodes } = await (await provisioner.observe({ machines: [], fresh: true, signal })).read('spare');
      return nodes[0]?.state;
    };
    await nomad.call(`node/${spare.id}/drain`, { DrainSpec: { Deadline: 0 } });
    await eventually('the drain to end', async () => (await state()) === 'cordoned');
    await provisioner.restore(spare, actionContext());
    expect(await state()).toBe('cordoned');

    await nomad.setEligible(spare.id, true);
    await provisioner.cordon?.(spare, actionContext());
    expect(await state()).toBe('cordoned');
    await provisioner.restore(spare, actionContext());
    expect(await state()).toBe('ready');
  });

  test("a restore that is told to keep the cordon undoes its own drain, and leaves an operator's cordon", async () => {
    const { provisioner } = harness;
    const spare = await harness.addNode('kept');
    const state = async () => {
      const { nodes } = await (await provisioner.observe({ machines: [], fresh: true, signal })).read('kept');
      return nodes[0]?.state;
    };
    const restored = () => provisioner.restore({ ...spare, keepCordon: true }, actionContext()).then(state);
    await provisioner.drain(spare, [], actionContext());
    expect(await restored()).toBe('ready');

    await nomad.setEligible(spare.id, false);
    expect(await restored()).toBe('cordoned');
    await provisioner.drain(spare, [], actionContext());
    expect(await restored()).toBe('cordoned');
  });

  test('a drain fails if the replacement fails on its new node', async () => {
    const script = `test "$(hostname)" = ${node.machine.name} && exec sleep 3600`;
    const task = { Config: { command: '/bin/sh', args: ['-c', script] } };
    await nomad.submit('fussy', { task, group: { RestartPolicy: { Attempts: 0, Mode: 'fail' } } });
    await nomad.untilRunning('fussy');
    await harness.addNode('web');

    await expect(harness.provisioner.drain(node, [], actionContext())).rejects.toThrow(/fussy.*failed on node/);
    await harness.provisioner.restore(node, actionContext());
    expect((await observed()).state).toBe('ready');
  });
});

describe('between two clients', () => {
  let harness: Awaited<ReturnType<typeof newHarness>>;
  let [from, to] = [] as TestNode[] as [TestNode, TestNode];
  const read = async () => (await harness.provisioner.observe({ machines: [], fresh: true, signal })).read('pair');
  const unitsOf = async (app: string) =>
    (await read()).nodes.flatMap(({ units }) => units ?? []).filter((unit) => unit.app === `${app}.app`);
  const logOf = (app: string) => join(scratchFolder('copies'), app);
  const changesOf = (app: string) => readFileSync(logOf(app), 'utf8').trim().split('\n').map(Number);
  /** The fewest copies that have run at once, since all had started. */
  function fewestOf(app: string, count: number) {
    let running = count;
    return Math.min(
      count,
      ...changesOf(app)
        .slice(count)
        .map((change) => (running += change)),
    );
  }

  /** Runs all of its copies on `from`. Each writes down when it starts and stops. */
  async function runOnFrom(app: string, count: number, group: object = {}, firstStep = '') {
    const script = `${firstStep} trap 'echo -1 >>$0; exit' INT TERM; echo 1 >>$0; sleep 3600 & wait`;
    const task = { Config: { command: '/bin/sh', args: ['-c', script, logOf(app)] } };
    await nomad.submit(app, { pool: 'pair', count, group, task });
    await eventually(`${app} to be deployed`, async () => {
      return (await nomad.call<{ Status: string }>(`job/${app}/deployment`)).Status === 'successful';
    });
  }

  beforeAll(async () => {
    harness = await newHarness();
    [from, to] = await Promise.all([harness.addNode('pair'), harness.addNode('pair')]);
    await nomad.setEligible(to.id, false);
  });
  afterEach(async () => {
    await nomad.purgeJobs();
    await harness.provisioner.restore(from, actionContext());
    await nomad.setEligible(to.id, false);
  });
  afterAll(async () => {
    await harness.provisioner.close?.();
    await harness.close();
  });

  test('just those services are pinned that a drain takes down', async () => {
    const healthy = { MinHealthyTime: 1e9 };
    await Promise.all([
      runOnFrom('lone', 1),
      runOnFrom('hasty', 2, { Migrate: { ...healthy, MaxParallel: 2 } }),
      runOnFrom('paced', 2, { Migrate: healthy }),
    ]);
    const pinsOf = async (app: string) => (await unitsOf(app)).flatMap(({ unpinnedBy }) => unpinnedBy ?? []);
    const pins = [await pinsOf('lone'), await pinsOf('hasty'), await pinsOf('paced')];
    await nomad.setEligible(to.id, true);

    await harness.provisioner.drain(from, [], actionContext());

    expect(pins).toEqual([['allowDowntime'], ['allowDowntime'], []]);
    expect([fewestOf('lone', 1), fewestOf('hasty', 2), fewestOf('paced', 2)]).toEqual([0, 0, 1]);
    expect(await nomad.nodesRunning('paced')).toEqual([to.id, to.id]);
  });

  test('a replacement that never becomes healthy ends the drain, and the last copy runs on', async () => {
    const group = {
      Migrate: { MinHealthyTime: 2e9, HealthyDeadline: 24e9 },
      RestartPolicy: { Attempts: 5, Delay: 600e9, Interval: 6000e9 },
    };
    await runOnFrom('sickly', 2, group, `test "$(hostname)" = ${from.machine.name} || exit 1;`);
    await nomad.setEligible(to.id, true);

    const error = await harness.provisioner.drain(from, [], actionContext()).catch((thrown: unknown) => thrown);
    await harness.provisioner.restore(from, actionContext());

    expect(error).toBeInstanceOf(StrandedError);
    expect(String(error)).toMatch(/sickly.*has not become healthy/);
    expect(fewestOf('sickly', 2)).toBe(1);
    expect(
      (await nomad.allocations('sickly')).filter(
        ({ NodeID, DesiredStatus }) => NodeID === from.id && DesiredStatus === 'run',
      ),
    ).toHaveLength(1);
  });

  test('a drain that leaves an allocation queued is stranded, and says why', async () => {
    await runOnFrom('homeless', 2, { Constraints: [{ LTarget: '${node.unique.id}', Operand: '=', RTarget: from.id }] });
    await nomad.setEligible(to.id, true);

    const error = await harness.provisioner.drain(from, [], actionContext()).catch((thrown: unknown) => thrown);

    expect(error).toBeInstanceOf(StrandedError);
    expect(String(error)).toMatch(/homeless.*fail the constraint \$\{node.unique.id\}/);
  });

  test('a dynamic host volume is on its own node alone, and takes one single writer', async () => {
    const AccessMode = 'single-node-single-writer';
    const RequestedCapabilities = [{ AccessMode, AttachmentMode: 'file-system' }];
    await nomad.call('volume/host/create', {
      Volume: { Name: 'pg', PluginID: 'mkdir', NodeID: from.id, RequestedCapabilities },
    });
    await nomad.setEligible(to.id, true);
    const Volumes = { pg: { Name: 'pg', Type: 'host', Source: 'pg', AccessMode } };
    await nomad.submit('db', { pool: 'pair', count: 2, group: { Volumes } });
    await nomad.untilRunning('db');

    const { nodes, pending, newNodeLabels } = await eventually('one to wait', async () => {
      const pool = await read();
      return pool.pending.length === 1 ? pool : undefined;
    });
    const takers = [...nodes, { id: 'new', labels: newNodeLabels }].filter((each) => admits(each, pending[0]!));
    expect(takers.map(({ id }) => id)).toEqual([from.id]);
    expect([...pending, ...(await unitsOf('db'))].map(({ claims }) => claims)).toEqual([
      { 'volume:pg': 1 },
      { 'volume:pg': 1 },
    ]);
  });
});

describe('access', () => {
  async function checked(changes: object, env = {}) {
    const section = { ...nomad.access, token: nomad.token, ...changes };
    const provisioner = createNomadProvisioner(section, pluginContext({ env }));
    const failure = await provisioner.observe({ machines: [], fresh: true, signal }).then(() => '', String);
    const findings = await provisioner.check(signal);
    await provisioner.close?.();
    return { failure, faults: findings.filter(({ status }) => status !== 'ok').map(({ message }) => message) };
  }

  test("works from the environment of Nomad's own command line", async () => {
    const env = {
      NOMAD_ADDR: nomad.access.address,
      NOMAD_TOKEN: nomad.token,
      NOMAD_CACERT: nomad.tls.ca,
      NOMAD_CLIENT_CERT: nomad.tls.cert,
      NOMAD_CLIENT_KEY: nomad.tls.key,
      NOMAD_TLS_SERVER_NAME: 'server.global.nomad',
    };
    const section = { address: undefined, token: undefined, tls: undefined };
    expect(await checked(section, env)).toEqual({ failure: '', faults: [] });
  });

  test.each([
    ['no token', () => ({ token: undefined }), /set token or NOMAD_TOKEN/],
    ['no CA', () => ({ tls: { ...nomad.access.tls, ca: undefined } }), /set tls\.ca/],
    ['no server name', () => ({ tls: nomad.tls }), /set tls\.serverName/],
    ['no client certificate', () => ({ tls: { ...nomad.access.tls, cert: undefined, key: undefined } }), /tls/],
    ['another region', () => ({ region: 'mars' }), /correct region/],
  ])('%s gives the fix', async (_, changes, fix) => {
    expect(await checked(changes())).toEqual({ failure: expect.stringMatching(fix), faults: [expect.any(String)] });
  });

  test.each([
    ['reads one namespace only', DOCUMENTED_POLICY.replace('namespace "*"', 'namespace "default"'), 'namespace "*"'],
    ['is denied a namespace', `${DOCUMENTED_POLICY}namespace "te*" { policy = "deny" }`, 'namespace "te*"'],
    ['may only list jobs', DOCUMENTED_POLICY.replace(', "read-job"', ''), '"read-job"'],
    ['may not read nodes', DOCUMENTED_POLICY.replace('"write"', '"deny"'), 'node {'],
  ])('a token that %s is refused, not shown less', async (_, policy, rule) => {
    expect((await checked({ token: await nomad.newToken(policy) })).failure).toContain(rule);
  });

  test('the check finds a token that may not drain, and one that will soon expire', async () => {
    const reader = await nomad.newToken(DOCUMENTED_POLICY.replace('"write"', '"read"'));
    const brief = await nomad.newToken(DOCUMENTED_POLICY, { ExpirationTTL: '1h' });

    expect((await checked({ token: reader })).faults).toEqual([expect.stringContaining('node { policy = "write" }')]);
    expect((await checked({ token: brief })).faults).toEqual([expect.stringContaining('expires at')]);
  });

  test('an expired token is named as the cause', async () => {
    const token = await nomad.newToken(DOCUMENTED_POLICY, { ExpirationTTL: '1s' });
    await eventually('it to expire', async () => (await checked({ token })).failure);
    expect((await checked({ token })).failure).toMatch(/the token has expired/);
  });
});
