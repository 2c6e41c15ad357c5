// The built command line, as far as it gets before it would log in to a machine.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { newWorkspace } from '../support/cli.js';
import { type HetznerStandIn, startHetzner } from '../support/hetzner/index.js';
import { eventually } from '../support/wait.js';
import { madeIn } from './made.js';

const UP = ['up', '--provisioner', 'swarm', '--installation', 'shop'];
const OWN = { 'poolscale-installation': 'shop' };

async function start(env = {}) {
  const hetzner = await startHetzner();
  const cli = newWorkspace(undefined, { HCLOUD_TOKEN: hetzner.token, HCLOUD_ENDPOINT: hetzner.url, ...env });
  onTestFinished(async () => void (await Promise.all([cli.remove(), hetzner.close()])));
  const traces = () => [
    ...readdirSync(cli.folder),
    ...hetzner.requestsTo(/^(POST|PUT|DELETE)/).map(({ path }) => path),
  ];
  return { hetzner, cli, traces };
}

test('a dry run shows what would be made and its cost, and changes nothing', async () => {
  const { cli, traces } = await start();
  const { items, cost } = await cli.json(
    ...UP,
    '--dry-run',
    '--type',
    'cx23,cx32',
    '--max-nodes',
    '3',
    '--ports',
    '80',
  );
  expect(items.map(({ action, kind }: Record<string, string>) => `${action} ${kind}`)).toEqual(
    ['ssh_key', 'network', 'firewall', 'manager', 'worker'].map((kind) => `make ${kind}`),
  );
  // With its address, a cx23 costs 0.0064 and a cx32 0.0121. The manager may fall back on a cpx22, at 0.032.
  expect(cost).toMatchObject({ currency: 'EUR', start: { perHour: 0.0128 }, most: { perHour: 0.0683 } });
  const { stdout } = await cli.run(...UP, '--dry-run', '--ports', '80');
  expect(stdout).toMatch(/opens 22\/tcp, 80\/tcp\n[^]*0.0128 EUR an hour, 7.99 EUR a month/);
  expect(traces()).toEqual([]);
});

test.each<[string[], string, object?, ((hetzner: HetznerStandIn) => unknown)?]>([
  [UP, 'add --yes'],
  [['up', '--yes'], '--provisioner is missing'],
  [['up', '--yes', '--provisioner', 'nomad'], 'start with "poolscale init"'],
  [[...UP, '--yes', '--cloud', 'aws'], 'start with "poolscale init"'],
  [[...UP, '--yes', '--ports', '80,70000'], '--ports must be a list'],
  [[...UP, '--yes', '--type', 'cx23,cx99'], 'no server type cx99'],
  [[...UP, '--yes', '--zone', 'mars1'], 'set --zone to one of fsn1, hel1, nbg1'],
  [[...UP, '--yes', '--image', 'debain-12'], 'no image "debain-12"'],
  [[...UP, '--yes', '--network', 'absent'], 'no network named absent; correct --network'],
  [[...UP, '--yes'], 'HCLOUD_TOKEN is not set', { HCLOUD_TOKEN: undefined }],
  [[...UP, '--yes'], 'set HCLOUD_TOKEN to a valid API token', { HCLOUD_TOKEN: 'wrong-token' }],
  [[...UP, '--yes', '--installation', 'nodes'], 'the name nodes is taken by a firewall'],
  [[...UP, '--yes'], 'shop-manager is taken by a server', {}, (hetzner) => hetzner.addServer({ name: 'shop-manager' })],
  [[...UP, '--yes'], 'not made from this folder', {}, (hetzner) => hetzner.addServer({ labels: OWN })],
  [
    [...UP, '--yes', '--type', 'cx32', '--zone', 'fsn1'],
    'sold out (cx32 in fsn1); run "poolscale up" later',
    {},
    ({ catalogue }) => (catalogue.server_types[2].locations[0].available = false),
  ],
  [['down', '--yes'], 'run down where up ran'],
  [['down', '--installation', 'shop', '--force'], 'add --yes', {}, (hetzner) => hetzner.addServer({ labels: OWN })],
  [['down', '--installation', 'shop', '--yes'], 'may hold data', {}, (hetzner) => hetzner.addServer({ labels: OWN })],
  [
    ['down', '--installation', 'a,b!=c', '--yes', '--force'],
    "can't hold the label",
    {},
    (hetzner) => hetzner.addServer(),
  ],
])('%j leaves no trace, and says: %s', async (args, message, env, prepare) => {
  const { hetzner, cli, traces } = await start(env);
  prepare?.(hetzner);
  const { status, stderr } = await cli.run(...args);
  expect(stderr).toContain(message);
  expect([status === 0, traces()]).toEqual([false, []]);
});

test.each(['poolscale.yaml', 'web.yaml'])("a user's %s is never overwritten", async (name) => {
  const { cli, traces } = await start();
  cli.write(name, '# mine\n');
  expect(await cli.run(...UP, '--yes')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('up did not write it'),
  });
  expect([traces(), readFileSync(join(cli.folder, name), 'utf8')]).toEqual([[name], '# mine\n']);
});

test('after a read-only token, and after Ctrl-C, it names the ways on, and down removes all', async () => {
  const { hetzner, cli } = await start();
  const args = ['--config', 'my site/p.yaml', ...UP, '--yes'];
  const ways = `"poolscale --config 'my site/p.yaml' up" goes on from here, and "poolscale --config 'my site/p.yaml' down" removes`;
  hetzner.settings.readOnly = true;
  const { stderr } = await cli.run(...args);
  expect(stderr).toContain('set HCLOUD_TOKEN to a token with Read & Write permission');
  expect(stderr).toContain(ways);

  hetzner.settings.readOnly = false;
  hetzner.holdActions('create_server');
  const running = cli.start(...args);
  await eventually('the manager', () => hetzner.servers.length > 0);
  expect(await running.stop('SIGINT')).toMatchObject({ status: 1, stderr: expect.stringContaining(ways) });
  // Nothing here listens at a made-up address.
  Object.assign(hetzner.servers[0], { ipv4: false, ipv6: false });
  const down = (...more: string[]) => cli.json('--config', 'my site/p.yaml', 'down', ...more);
  expect(await down('--dry-run')).toMatchObject({ items: { length: 4 }, objections: [] });
  expect(madeIn(hetzner)).toHaveLength(4);
  expect((await down('--yes')).items).toHaveLength(4);
  expect([madeIn(hetzner), (await down('--yes')).items]).toEqual([[], []]);
});

test('down leaves an installation of the same name that another folder made', async () => {
  const { hetzner, cli } = await start();
  hetzner.settings.readOnly = true;
  await cli.run(...UP, '--yes');
  hetzner.settings.readOnly = false;
  hetzner.holdActions('create_server');
  const other = cli.start('--config', 'other/poolscale.yaml', ...UP, '--yes');
  await eventually('the manager', () => hetzner.servers.length > 0);
  await other.stop('SIGINT');
  // Nothing here listens at a made-up address.
  Object.assign(hetzner.servers[0], { ipv4: false, ipv6: false });
  expect((await cli.run('down', '--yes', '--force')).stderr).toContain('shop was not made from this folder');
  expect((await cli.run('down', '--yes', '--installation', 'shop')).stderr).toContain('shop-manager may hold data');
  expect(madeIn(hetzner)).toHaveLength(4);
});

test('a config in a folder that it can not make is refused before anything is made', async () => {
  const { cli, traces } = await start();
  cli.write('file', '');
  expect((await cli.run('--config', 'file/p.yaml', ...UP, '--yes')).stderr).toContain("file/p.up: can't be written to");
  expect(traces()).toEqual(['file']);
});

test('for a config by hand, down destroys its machines and claims no step that it can not take', async () => {
  const { hetzner, cli } = await start();
  cli.write('poolscale.yaml', { installation: 'shop' });
  hetzner.addServer({ labels: OWN });
  const server = hetzner.addServer();
  const { stdout, stderr } = await cli.run('down', '--force', '--yes');
  expect(hetzner.servers).toEqual([server]);
  expect(stdout).toContain('Stop its daemon, if one runs');
  expect(stdout + stderr).not.toMatch(/Stopping the daemon|Looking for local data/);
});

test('for Docker, a type that sells out ends the run, and down pauses the pool', async () => {
  const { hetzner, cli } = await start();
  for (const zone of ['fsn1', 'nbg1']) hetzner.sellOut('cx23', zone);
  const { stderr } = await cli.run('up', '--provisioner', 'docker', '--yes', '--type', 'cx23', '--zone', 'fsn1,nbg1');
  expect(stderr).toContain('each type for a worker is sold out');
  await cli.json('down', '--yes');
  expect(madeIn(hetzner)).toEqual([]);
  expect(await cli.json('pause')).toMatchObject({ changed: false });
});

test('the daemon neither adopts the manager nor reports it', async () => {
  const { hetzner, cli } = await start();
  const manager = hetzner.addServer({ name: 'shop-manager', labels: { ...OWN, 'poolscale-role': 'manager' } });
  cli.write('poolscale.yaml', {
    installation: 'shop',
    provisioners: { d: { type: 'docker', insecure: true } },
    iaas: { hz: { type: 'hetzner' } },
  });
  await cli.applyRules({ pool: 'web', maxContainerCount: 4, minNodes: 0 });
  await cli.json('run-once');
  expect(await cli.json('machine', 'list')).toEqual([]);
  expect(await cli.json('status')).toMatchObject([{ pool: 'web', orphans: [] }]);
  const adopt = (...how: string[]) => cli.run('machine', 'adopt', '--pool', 'web', '--iaas', 'hz', ...how);
  expect((await adopt(manager.name)).stderr).toContain('joins no pool');
  expect((await adopt('--selector', 'poolscale-installation=shop')).status).toBe(2);
});
