import { cpSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1Node } from '@kubernetes/client-node';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { CLOUDS, interview } from '../../src/app/init/interview.js';
import { dockerOverSsh, userDataFor } from '../../src/app/init/user-data.js';
import type { EventDocument } from '../../src/events/types.js';
import { codeBlock } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCable } from './support/cable.js';
import { startCloud } from './support/cloud.js';
import { addHost, scratchFolder } from './support/hosts.js';
import { PORT, startKubernetes } from './support/kubernetes.js';
import { type Machine, type MachineSettings, PRIVATE_HUB_ADDRESS, startMachines } from './support/machines.js';
import { startNomad } from './support/nomad.js';
import { makeSshKey } from './support/sshd.js';
import { k3sDownloads, nodeDownloads, nomadRepository } from './support/vendors.js';

// The user-data that `init` writes, unchanged, on machines that boot.

vi.setConfig({ testTimeout: 900_000 });
const PATIENCE_MS = 230_000;
const K3S_VERSION = 'v1.34.3+k3s1';
/** Outside the servers' /24. */
const PRIVATE_IP = '10.0.7.9';

let mongo: Mongo;
let machines: Awaited<ReturnType<typeof startMachines>>;
let cloud: Awaited<ReturnType<typeof startCloud<Machine>>>;
let nomadLayer: string;
let sshKey: string;
let cli: Workspace | undefined;

beforeAll(async () => {
  const [hashicorp, key] = await Promise.all([nomadRepository(), makeSshKey(join(scratchFolder('ssh'), 'key'))]);
  [nomadLayer, sshKey] = [hashicorp.layer, key.path];
  const downloads = { ...hashicorp.downloads, ...k3sDownloads(K3S_VERSION), ...(await nodeDownloads()) };
  [mongo, machines] = await Promise.all([startMongo(), startMachines({ downloads, joinHub: true, withDocker: true })]);
  cloud = await startCloud(machines);
  cloud.hetzner.catalogue.ssh_keys[0].public_key = key.public;
});

afterEach(async ({ task }) => {
  if (task.result?.state === 'fail')
    for (const machine of cloud.booted.values()) console.log(machine.log().slice(-3000));
  await cli?.remove();
  for (const { id } of [...cloud.hetzner.servers]) await cloud.hetzner.deleteServer(id);
  expect(cloud.hetzner.hookErrors).toEqual([]);
});

afterAll(() => Promise.all([cloud?.hetzner.close(), mongo?.stop()]));

async function init(provisioner: string, flags: string[] = [], files: Record<string, string> = {}) {
  const { hetzner } = cloud;
  const { url, db } = mongo.database();
  const workspace = newWorkspace(undefined, { HCLOUD_TOKEN: hetzner.token, POOLSCALE_MONGODB_URL: url });
  cli = workspace;
  const project = ['--cloud=hetzner', `--endpoint=${hetzner.url}`, '--ssh-key=ops', '--network=private'];
  await workspace.json('init', '--yes', `--provisioner=${provisioner}`, ...project, ...flags);
  for (const [name, text] of Object.entries(files)) workspace.write(name, text);
  const read = (name: string) => parse(readFileSync(join(workspace.folder, name), 'utf8'));
  const config = read('poolscale.yaml');
  config.iaas.hz.bootLog = { sshKey };
  workspace.write('poolscale.yaml', config);

  /** Starts `machine add`, and gives the machine as it begins to boot. */
  async function rent(settings: MachineSettings, waitNewNode = '14m') {
    await workspace.applyRules({ ...read('web.yaml'), waitNewNode });
    machines.next.push(settings);
    const adding = workspace.start('machine', 'add', 'web');
    const machine = await eventually('a machine', () => {
      if (adding.child.exitCode !== null) throw new Error(adding.output.stderr);
      return [...cloud.booted.values()][0];
    });
    return { machine, added: adding.ended };
  }
  return { workspace, config, db, rent };
}

const untilLogged = (machine: Machine, text: string) =>
  eventually(`"${text}" in the log`, () => machine.log().includes(text), PATIENCE_MS);

/** Rents a machine whose downloads fail at first, and whose private network comes only once it is missed. */
async function rentInTrouble(
  { rent }: Awaited<ReturnType<typeof init>>,
  settings: MachineSettings,
  endOutage = async (machine: Machine) => machine.setOutage(),
) {
  const { machine, added } = await rent({ outage: /./, lateNetwork: true, privateIp: PRIVATE_IP, ...settings });
  await eventually('a failed download', () => /still trying to (download|install)/.test(machine.log()), PATIENCE_MS);
  expect(machine.refused()).not.toEqual([]);
  await endOutage(machine);
  await eventually(
    'the wait for the network',
    () => /find a private|v\. \S+ finished/.test(machine.log()),
    PATIENCE_MS,
  );
  await machine.attachNetwork();
  expect(await machine.untilBooted()).toBe('done');
  expect(await added).toMatchObject({ status: 0 });
  return machine;
}

test('a Docker host installs its engine and joins', async () => {
  const pool = await init('docker');
  const machine = await rentInTrouble(pool, { withDocker: false });
  expect(await pool.workspace.json('machine', 'list')).toMatchObject([{ name: machine.host.name, state: 'active' }]);
});

describe('with a manager', () => {
  const MTU = '--opt=com.docker.network.driver.mtu=1450';
  let manager: Machine;
  let token: string;
  const flags = () => [`--address=unix://${manager.path('/run/docker.sock')}`];

  async function importBusybox(machine: Machine) {
    cpSync(join(process.env.POOLSCALE_COMPONENTS ?? '', 'docker/bin/busybox'), machine.path('/root/busybox'));
    await machine.run('sh', '-c', 'tar -C /root -c busybox | docker import - busybox');
  }

  beforeAll(async () => {
    manager = await machines.boot(await addHost('manager'), '#cloud-config\n{}');
    await manager.untilBooted();
    const addresses = ['--advertise-addr', manager.privateIp, '--default-addr-pool', '10.200.0.0/16'];
    await manager.run('docker', 'swarm', 'init', ...addresses);
    token = await manager.run('docker', 'swarm', 'join-token', '--quiet', 'worker');
  });
  afterAll(() => manager?.powerOff());

  test('a Swarm worker joins by its private address, and carries a large reply over an overlay', async () => {
    const pool = await init('swarm', flags(), { 'join-token': token });
    // With Docker in place it would ask the mirror for nothing that it needs.
    const worker = await rentInTrouble(pool, { withDocker: false });
    const format = '--format={{.Status.Addr}} {{.Spec.Labels.pool}}';
    expect(await manager.run('docker', 'node', 'inspect', format, worker.host.name)).toBe(`${PRIVATE_IP} web`);

    await Promise.all([manager, worker].map(importBusybox));
    await manager.run('docker', 'network', 'create', '--driver=overlay', '--attachable', MTU, 'apps');
    const inApps = ['docker', 'run', '--network=apps'];
    await manager.run(...inApps, '--detach', '--name=files', 'busybox', '/busybox', 'httpd', '-f');
    const at = await manager.run('docker', 'inspect', '--format={{.NetworkSettings.Networks.apps.IPAddress}}', 'files');
    const fetch = [
      '/busybox',
      'sh',
      '-c',
      `/busybox timeout 20 /busybox wget -qO- http://${at}/busybox | /busybox wc -c`,
    ];
    const size = String(statSync(worker.path('/root/busybox')).size);
    await eventually(
      'the whole reply',
      async () => (await worker.run(...inApps, '--rm', 'busybox', ...fetch)) === size,
    );
  });

  test('a wrong join token ends the boot in an error, and the event has the log without the token', async () => {
    const wrong = token.replace(/[^-]+$/, (secret) => [...secret].reverse().join(''));
    const { rent, db } = await init('swarm', flags(), { 'join-token': wrong });
    // waitNewNode begins only once the server has started.
    const release = cloud.hetzner.holdActions('start_server');
    const { machine, added } = await rent({}, '1s');
    await untilLogged(machine, 'still trying to join the swarm');
    // From here on the script's time is up, and each attempt gives the token away.
    writeFileSync(machine.path('/usr/local/bin/date'), `echo 'sent ${wrong}' >&2; echo 99999999999`, { mode: 0o755 });
    expect(await machine.untilBooted()).toBe('error');
    expect(machine.log()).toContain(wrong);
    release();

    const { status, stderr } = await added;
    const [event] = await db.collection<EventDocument>('events').find({ action: 'add' }).toArray();
    expect(status).toBe(1);
    expect(event.error).toMatch(
      /did not join within 1s, its waitNewNode; its boot log ends: .*valid join token.*gave up trying to join/,
    );
    expect(stderr).toContain(event.error);
    expect(event.steps.map(({ message }) => message)).toContain(`${machine.host.name}: boot log: sent [redacted]`);
    expect(JSON.stringify([event, stderr])).not.toContain(wrong.slice(-20));
    expect(cloud.hetzner.servers).toEqual([]);
  });

  test('the documented commands install Node.js', async () => {
    const commands = codeBlock('start/install.md', 'Node.js on Debian 12');
    expect(await manager.run('sh', '-ec', commands)).toMatch(/: OK\n.*\nv24\.0\.0$/);
  });

  test("each kind on each cloud passes cloud-init's schema and the shell's parser", async () => {
    const kinds = ['docker', 'swarm', 'kubernetes', 'nomad'];
    const needed = { hetzner: {}, aws: {}, tencent: { image: 'img-1' }, exec: { cloudProgram: 'x' } };
    mkdirSync(manager.path('/root/kinds'));
    for (const [provisioner, name] of kinds.flatMap((kind) => CLOUDS.map((each) => [kind, each] as const))) {
      const text = userDataFor(await interview({ provisioner, cloud: name, ...needed[name] })) ?? '';
      writeFileSync(manager.path(`/root/kinds/${provisioner}-${name}`), text);
      await manager.run('sh', '-nc', parse(text).runcmd[0]);
    }
    writeFileSync(manager.path('/root/kinds/docker-over-ssh'), dockerOverSsh());
    writeFileSync(manager.path('/root/kinds/wrong'), '#cloud-config\nruncmd: 1\n');
    // What `cloud-init schema --config-file` calls, in one process for all.
    const validate = `import os
from cloudinit.config.schema import get_schema, validate_cloudconfig_file, SchemaValidationError
schema = get_schema()
for name in sorted(os.listdir('/root/kinds')):
  try: validate_cloudconfig_file('/root/kinds/' + name, schema)
  except SchemaValidationError: print('invalid:', name)`;
    expect((await manager.run('python3', '-c', validate)).match(/^invalid: .*/gm)).toEqual(['invalid: wrong']);
  });
});

test('a k3s worker joins by its private address', async () => {
  const kube = await startKubernetes({ bare: true });
  const cable = await startCable({ host: '127.0.0.1', port: PORT }, { host: PRIVATE_HUB_ADDRESS, port: PORT });
  const { token } = JSON.parse(readFileSync(kube.admin, 'utf8')).users[0].user;
  const flags = [`--server=${PRIVATE_HUB_ADDRESS}`, `--kubeconfig=${kube.admin}`, `--k3s-version=${K3S_VERSION}`];
  const pool = await init('kubernetes', [...flags, '--join-token=node-token'], { 'node-token': token });
  const machine = await rentInTrouble(pool, {});
  const { metadata, status } = await kube.call<V1Node>({ path: `/api/v1/nodes/${machine.host.name}` });
  expect(metadata?.labels?.pool).toBe('web');
  expect(status?.addresses).toContainEqual({ type: 'InternalIP', address: PRIVATE_IP });
  await Promise.all([cable.close(), kube.close()]);
});

test('a Nomad client waits for the package lock, joins, runs a bridge job and tells its use', async () => {
  const nomad = await startNomad();
  const { folder, address } = nomad.server;
  const cable = await startCable({ host: address, port: 4647 }, { host: PRIVATE_HUB_ADDRESS, port: 4647 });
  const pems = readdirSync(folder).filter((name) => /\.(pem|b64)$/.test(name));
  const files = Object.fromEntries(pems.map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
  const flags = [`--server=${PRIVATE_HUB_ADDRESS}`, `--address=${nomad.access.address}`];
  const pool = await init('nomad', flags, { ...files, 'nomad-token': nomad.token });
  pool.config.provisioners.nomad.tls.serverName = nomad.access.tls.serverName;
  pool.workspace.write('poolscale.yaml', pool.config);

  await rentInTrouble(pool, { layers: [nomadLayer] }, async (machine) => {
    const hold = `import fcntl, os, signal
lock = open('/var/lib/dpkg/lock-frontend', 'w'); fcntl.lockf(lock, fcntl.LOCK_EX)
os.system('systemd-notify --ready'); signal.pause()`;
    await machine.run('systemd-run', '-u', 'hold', '-pType=notify', '-pNotifyAccess=all', 'python3', '-c', hold);
    machine.setOutage();
    await untilLogged(machine, 'the dpkg frontend lock');
    await machine.run('systemctl', 'stop', 'hold');
  });
  const [{ ID }] = await nomad.nodes();
  expect(await nomad.call(`node/${ID}`)).toMatchObject({ NodePool: 'web', HTTPAddr: `${PRIVATE_IP}:4646` });

  await nomad.submit('shop', { group: { Networks: [{ Mode: 'bridge' }] } });
  await nomad.untilRunning('shop');
  const [allocation] = await nomad.running('shop');
  type Stats = { ResourceUsage: { MemoryStats: { RSS: number } } };
  await eventually('its memory to be measured', async () => {
    const { ResourceUsage } = await nomad.call<Stats>(`client/allocation/${allocation.ID}/stats`);
    return ResourceUsage.MemoryStats.RSS > 0;
  });
  nomad.stop();
  await cable.close();
});
