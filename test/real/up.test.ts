import { execFile } from 'node:child_process';
import { appendFileSync, cpSync, readFileSync, symlinkSync } from 'node:fs';
import { cpus } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { NODE_NAME, NODE_URL } from '../../src/app/up/manager-scripts.js';
import { PROOF } from '../../src/app/up/site.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { eventually } from '../support/wait.js';
import { madeIn } from '../up/made.js';
import { scratchFolder } from './support/hosts.js';
import type { Machine } from './support/machines.js';
import { startCloudForUp } from './support/manager.js';

const LONG_MS = 900_000;
let cloud: Awaited<ReturnType<typeof startCloudForUp>>;
const workspaces: Workspace[] = [];

beforeAll(async () => {
  cloud = await startCloudForUp();
  cloud.hetzner.addServer({ name: 'theirs', ipv4: false, ipv6: false });
  // Each machine reports the whole host's cores.
  for (const type of cloud.hetzner.catalogue.server_types) type.cores = cpus().length;
});
afterAll(async () => {
  await Promise.all(workspaces.map((cli) => cli.remove()));
  await cloud.hetzner.close();
});

function workspace() {
  workspaces.push(newWorkspace(undefined, cloud.env));
  return workspaces.at(-1)!;
}

const machinesLike = (name: RegExp) => [...cloud.booted].flatMap(([one, machine]) => (name.test(one) ? machine : []));
const creates = () => cloud.hetzner.requestsTo(/^POST/).map(({ path }) => path);
const inFolder = async ({ folder, env }: Workspace, program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { cwd: folder, env })).stdout;

/** The exit status of each container that has ended on the machine. Docker lists events only up to the last whole second. */
function endings(machine: Machine) {
  const options = ['--since=1', '--until=0s', '--filter=event=die', '--format={{.Actor.Attributes.exitCode}}'];
  return eventually('a container to have ended', () => machine.run('docker', 'events', ...options));
}

async function expectOnlyTheirs(cli: Workspace, worker: Machine) {
  await worker.run('docker', 'volume', 'create', 'pgdata');
  const before = madeIn(cloud.hetzner);
  expect(await cli.run('down', '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`${worker.host.name} holds the volume pgdata`),
  });
  expect(madeIn(cloud.hetzner)).toEqual(before);
  await worker.run('docker', 'volume', 'rm', 'pgdata');
  await cli.json('down', '--yes');
  expect([madeIn(cloud.hetzner), cloud.hetzner.servers.map(({ name }) => name)]).toEqual([[], ['theirs']]);
}

describe('a swarm', { timeout: LONG_MS }, () => {
  const UP = ['up', '--provisioner', 'swarm', '--yes'];
  let cli: Workspace;
  let manager: Machine;
  const daemonPid = () => manager.run('systemctl', 'show', '--value', '-p', 'MainPID', 'poolscale');

  async function killOnce(what: string, isDue: (stderr: string) => unknown) {
    const { output, stop, child } = cli.start(...UP);
    await eventually(what, () => child.exitCode !== null || isDue(output.stderr), LONG_MS);
    expect((await stop('SIGKILL')).status, output.stderr).toBeNull();
  }

  test('comes up from an empty folder, through kills and a bad download, with nothing made twice', async () => {
    cli = workspace();
    await killOnce('the manager', () => creates().includes('/servers'));
    manager = await eventually('its boot', () => machinesLike(/-manager$/)[0]);
    // However late the kill comes, it comes before Node.js is there.
    manager.setOutage(/nodejs/);
    await killOnce('the swarm', () => manager.run('docker', 'node', 'ls'));

    const url = `${NODE_URL}/${NODE_NAME}.tar.gz`;
    const genuine = cloud.downloads[url];
    cloud.downloads[url] = 'something else';
    manager.setOutage();
    expect((await cli.run(...UP)).stderr).toMatch(/installing Node.js .* failed[^]*did NOT match/);
    cloud.downloads[url] = genuine;

    await killOnce('a part of the build', () => manager.run('sh', '-c', 'ls -d /opt/poolscale/builds/*/dist'));
    await killOnce('the first worker', () => machinesLike(/^web-/).length > 0);
    const { next, worker } = await cli.json(...UP);

    expect(creates().filter((path) => path !== '/servers')).toEqual(['/ssh_keys', '/networks', '/firewalls']);
    expect([...cloud.booted.keys()]).toEqual([manager.host.name, worker]);
    expect(await endings(cloud.booted.get(worker)!)).toBe('0');
    await manager.run(
      'cmp',
      '/etc/systemd/system/poolscale.service',
      '/opt/poolscale/current/deploy/systemd/poolscale.service',
    );
    expect(await manager.run('ps', '-o', 'user:20=', '-p', await daemonPid())).toBe('poolscale');
    expect(await manager.run('stat', '-c', '%a %U', '/etc/poolscale/env')).toBe('600 poolscale');
    const [ingress] = JSON.parse(await manager.run('docker', 'network', 'inspect', 'ingress'));
    expect(ingress).toMatchObject({
      Containers: { 'ingress-sbox': { IPv4Address: expect.stringMatching(/^10\.200\./) } },
      Options: { 'com.docker.network.driver.mtu': '1450' },
      IPAM: { Config: [{ Subnet: expect.stringMatching(/^10\.200\./) }] },
    });
    expect(await manager.run('docker', 'info', '--format', '{{.Swarm.NodeAddr}}')).toBe(manager.privateIp);

    // The command that it printed, with the system's own ssh.
    const { command } = next.find(({ command }: { command: string }) => command.endsWith('status'));
    const status = JSON.parse(await inFolder(cli, 'sh', '-c', `${command} --json`));
    expect(status).toMatchObject([{ pool: 'web', size: 1, orphans: [], held: [] }]);
  });

  test('is left as it is by the same build, and upgraded by another', async () => {
    await manager.run('poolscale', 'rule', 'set', 'web', '--max-nodes', '2');
    const [pid, made] = [await daemonPid(), creates()];
    expect((await cli.json('up', '--yes')).changed).toEqual([]);
    expect(await daemonPid()).toBe(pid);

    // As a project's dependency, with its packages above it and behind a link.
    const project = scratchFolder('newer');
    for (const path of ['package.json', 'dist', 'deploy'])
      cpSync(path, join(project, 'poolscale', path), { recursive: true });
    symlinkSync(resolve('node_modules'), join(project, 'node_modules'));
    const main = join(project, 'poolscale/dist/cli/main.js');
    appendFileSync(main, '// newer\n');
    const { changed } = JSON.parse(await inFolder(cli, process.execPath, main, 'up', '--yes', '--json'));
    expect(changed).toEqual(['the build', 'the daemon']);
    expect(await manager.run('sh', '-c', 'tail -qn 1 /opt/poolscale/builds/*/dist/cli/main.js')).toBe('// newer');
    expect([pid, '0']).not.toContain(await daemonPid());
    expect(JSON.parse(await manager.run('poolscale', 'rule', 'list', '--json'))).toMatchObject([{ maxNodes: 2 }]);
    expect(creates()).toEqual(made);
  });

  test('grows under load', async () => {
    const load = (machine: Machine) => machine.run('sh', '-c', `${PROOF.archive} | docker import - localhost:1/load`);
    await load(machinesLike(/^web-/)[0]);
    const options = `--detach --name load --no-resolve-image --replicas 2 --reserve-cpu ${0.6 * cpus().length} ${PROOF.mount}`;
    await manager.run('sh', '-c', `docker service create ${options} localhost:1/load /bin/sleep infinity`);
    await eventually('a second worker with Docker', () => load(machinesLike(/^web-/)[1]), LONG_MS);
    const runsLoad = (machine: Machine) => machine.run('docker', 'ps', '--quiet', '--filter=name=load');
    for (const worker of machinesLike(/^web-/))
      await eventually('a task on each worker', () => runsLoad(worker), LONG_MS);
    expect(machinesLike(/^web-/)).toHaveLength(2);
  });

  test("goes down, once no machine holds data, and leaves someone else's server", () =>
    expectOnlyTheirs(cli, machinesLike(/^web-/)[0]));
});

test(
  'a Docker pool comes up with only SSH open, and goes down under a running daemon',
  { timeout: LONG_MS },
  async () => {
    const cli = workspace();
    const { worker: name, next } = await cli.json('up', '--provisioner', 'docker', '--pool', 'app', '--yes');
    const worker = cloud.booted.get(name)!;
    expect(await endings(worker)).toBe('0');
    expect(await worker.run('ss', '-Htln')).not.toMatch(/:237\d/);
    expect(cloud.hetzner.catalogue.firewalls.at(-1)!.rules).toMatchObject([{ port: '22' }]);
    expect((await inFolder(cli, 'sh', '-c', next[0].command.replace(/docker run.*/, 'hostname'))).trim()).toBe(name);
    expect((await cli.json('up', '--yes')).changed).toEqual([]);

    cli.write('app.yaml', readFileSync(join(cli.folder, 'app.yaml'), 'utf8').replace('maxNodes: 5', 'maxNodes: 2'));
    expect((await cli.json('up', '--yes')).changed).toEqual(['the rule']);
    const daemon = cli.start('daemon');
    await eventually('the daemon', () => daemon.output.stderr.includes('started as installation'));
    await expectOnlyTheirs(cli, worker);
    await cli.json('run-once');
    expect([await cli.json('machine', 'list'), cloud.hetzner.servers.length]).toEqual([[], 1]);
  },
);
