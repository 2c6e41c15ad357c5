import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { type Given, interview } from '../../src/app/init/interview.js';
import { BIN, newWorkspace, type Workspace } from '../support/cli.js';
import { startHetzner } from '../support/hetzner/index.js';
import { eventually } from '../support/wait.js';

const DOCKER = ['init', '--provisioner', 'docker', '--cloud', 'hetzner'];
const closers: (() => unknown)[] = [];
afterEach(() => Promise.all(closers.splice(0).map((close) => close())));

function workspace(env = {}) {
  const cli = newWorkspace(undefined, env);
  closers.push(cli.remove);
  return cli;
}
const read = (cli: Workspace, name: string) => readFileSync(join(cli.folder, name), 'utf8');

test('the commands that it ends with pass, and health follows the daemon', async () => {
  const hetzner = await startHetzner();
  closers.push(hetzner.close);
  const cli = workspace({ HCLOUD_TOKEN: hetzner.token, HCLOUD_ENDPOINT: hetzner.url });
  const { stdout } = await cli.run(...DOCKER);
  for (const key of ['key.pem', 'ca-key.pem']) expect(statSync(join(cli.folder, key)).mode & 0o777).toBe(0o600);
  const [apply, check] = [...stdout.matchAll(/^ {2}poolscale (.*?) +#/gm)].map(([, words]) => words.split(' '));
  expect(await cli.json(...apply)).toMatchObject([{ pool: 'web', result: 'created' }]);
  const lines: { status: string }[] = await cli.json(...check);
  expect(lines.filter(({ status }) => status !== 'ok')).toEqual([]);

  cli.write('poolscale.yaml', { dataDir: 'other', http: { listen: '127.0.0.1:0' } });
  const daemon = cli.start('daemon');
  const listen = await eventually('its address', () => /http:\/\/([\d.:]+)/.exec(daemon.output.stderr)?.[1]);
  expect(await cli.json('health')).toEqual({ status: 'ok', asked: 'the database' });
  cli.write('poolscale.yaml', { http: { listen } });
  expect(await cli.json('health')).toEqual({ status: 'ok', asked: `http://${listen}/healthz` });
  await daemon.stop();
  expect((await cli.run('health')).status).toBe(1);
});

test('with the cheaper type sold out, check names what is in stock, and that is rented', async () => {
  const hetzner = await startHetzner();
  closers.push(hetzner.close);
  for (const { name, locations } of hetzner.catalogue.server_types)
    for (const location of locations) location.available = name === 'cpx22' && location.name !== 'fsn1';
  const cli = workspace({ HCLOUD_TOKEN: hetzner.token, HCLOUD_ENDPOINT: hetzner.url });
  await cli.json(...DOCKER);
  await cli.json('rule', 'apply', 'web.yaml');
  expect((await cli.run('check')).stdout).toContain('2 can be rented (cpx22 in nbg1/hel1)');
  expect((await cli.json('plan'))[0].add).toMatchObject([{ metadata: { type: 'cpx22' } }]);
});

test("for Swarm on Hetzner it names the overlays' address pool and MTU", async () => {
  const { stdout } = await workspace().run('init', '--provisioner', 'swarm', '--cloud', 'hetzner');
  expect(stdout).toMatch(/--default-addr-pool 10.200.0.0\/16[^]*mtu=1450/);
});

test('only --force replaces files, and it keeps what machines are tied to', async () => {
  const cli = workspace();
  const { installation } = await cli.json(...DOCKER);
  const before = ['poolscale.yaml', 'ca-key.pem'].map((name) => read(cli, name));
  const refused = await cli.run(...DOCKER, '--max-nodes', '9');
  expect(refused).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('poolscale.yaml: exists already; --force'),
  });
  expect(read(cli, 'web.yaml')).toContain('maxNodes: 5');
  expect(await cli.json(...DOCKER, '--max-nodes', '9', '--force')).toMatchObject({ installation });
  expect(read(cli, 'web.yaml')).toContain('maxNodes: 9');
  expect(['poolscale.yaml', 'ca-key.pem'].map((name) => read(cli, name))).toEqual(before);
  rmSync(join(cli.folder, 'key.pem'));
  expect((await cli.run(...DOCKER, '--force')).stderr).toContain('without key.pem; bring all four');
});

test('where one file cannot be written, none is', async () => {
  const cli = workspace();
  mkdirSync(join(cli.folder, 'web.yaml'));
  expect((await cli.run(...DOCKER, '--force')).stderr).toContain('web.yaml: is a folder');
  // Too long a name fails only once the writing has begun.
  expect((await cli.run(...DOCKER, '--config', `new/er/${'x'.repeat(300)}`)).stderr).toContain('ENAMETOOLONG');
  expect(readdirSync(cli.folder)).toEqual(['web.yaml']);
});

test('without a terminal it names the missing flags, though its input stays open', async () => {
  const cli = workspace();
  const child = spawn(process.execPath, [BIN, 'init'], { cwd: cli.folder, env: cli.env });
  const [stderr, [status]] = await Promise.all([child.stderr.toArray(), once(child, 'exit')]);
  expect(status).toBe(2);
  expect(stderr.join('')).toMatch(/--provisioner is missing.*--cloud is missing/);
});

test('on a terminal it asks, and asks again after a bad answer', async () => {
  const cli = workspace();
  const command = `"${process.execPath}" "${BIN}" init --json > result`;
  const args =
    process.platform === 'darwin' ? ['-q', '/dev/null', 'sh', '-c', command] : ['-qec', command, '/dev/null'];
  const child = spawn('script', args, { cwd: cli.folder, env: cli.env });
  let shown = '';
  child.stdout.on('data', (text) => (shown += text));
  const closed = once(child, 'close');
  const keys = {
    'What runs your containers': '',
    'Where to rent machines': '',
    "The pool's name": 'shop!',
    'That must be up to 63 letters': '\x7f',
    'The most machines': '',
    'Machine types': 'cx32',
    Locations: '',
    'an SSH key': 'ops',
    'the private network': '',
    'a firewall': '',
  };
  for (const [question, typed] of Object.entries(keys)) {
    await eventually(question, () => shown.includes(question));
    child.stdin.write(`${typed}\r`);
  }
  expect((await closed)[0]).toBe(0);
  expect(JSON.parse(read(cli, 'result'))).toMatchObject({ rule: 'shop.yaml' });
  expect(read(cli, 'shop.yaml')).toMatch(/maxNodes: 5[^]*type: cx32/);
  expect(read(cli, 'poolscale.yaml')).toMatch(/^ +sshKeys: ops$/m);
});

test.each<[Given, string]>([
  [{ cloud: 'tencent' }, '--image is missing'],
  [{ cloud: 'exec' }, '--cloud-program is missing'],
  [{ cloud: 'gcp' }, '--cloud must be one of'],
  [{ pool: '../web' }, '--pool must be'],
  [{ pool: '' }, '--pool must be'],
  [{ type: 'cx23,' }, '--type must be'],
  [{ maxNodes: '0' }, '--max-nodes must be'],
  [{ sshKey: 'a\nb: c' }, '--ssh-key must be one line'],
  [{ provisioner: 'swarm', server: '10.0.0.2; reboot' }, '--server must be an IPv4 address'],
  [{ region: 'eu-central-1' }, '--region has no use with docker on hetzner'],
])('refuses %j', async (given, message) => {
  await expect(interview({ provisioner: 'docker', cloud: 'hetzner', ...given })).rejects.toThrow(message);
});
