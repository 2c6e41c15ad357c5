import { appendFileSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { loadConfig } from '../../src/app/config/load.js';
import { localData } from '../../src/app/up/local-data.js';
import { readState, saveState, statePath } from '../../src/app/up/state.js';
import { makeSshKey } from '../../src/provision/docker/enrol.js';
import { serverType } from '../support/hetzner/catalogue.js';
import { schemaFaults } from '../support/json-schema.js';
import { madeIn } from './made.js';
import { newWorld, type World } from './support.js';

const rulePath = ({ config }: World) => join(dirname(config), 'web.yaml');
const templateOf = (world: World) => parse(readFileSync(rulePath(world), 'utf8')).templates[0];
const writes = ({ hetzner }: World) =>
  hetzner.requestsTo(/^(POST|PUT|DELETE)/).map(({ method, path }) => `${method} ${path}`);
const portsOf = ({ hetzner }: World) =>
  hetzner.catalogue.firewalls.at(-1)!.rules!.map(({ port, protocol }) => `${port}/${protocol}`);

async function upWorld() {
  const world = await newWorld();
  await world.up();
  return world;
}

describe('up', () => {
  test('opens SSH and the named ports alone, and changes them only for the flag', async () => {
    const world = await newWorld();
    await world.up({ ports: '443,22,5000-5010/udp' });
    expect(portsOf(world)).toEqual(['22/tcp', '443/tcp', '5000-5010/udp']);
    expect(world.hetzner.servers[0].firewalls).toEqual([world.hetzner.catalogue.firewalls.at(-1)!.id]);
    const before = writes(world);
    await world.up();
    expect(writes(world)).toEqual(before);
    await world.up({ ports: 'none' });
    expect(portsOf(world)).toEqual(['22/tcp']);
  });

  test("sends the token only as a script's input, and keeps its keys private", async () => {
    const world = await upWorld();
    const { hetzner, manager, config } = world;
    const elsewhere = [hetzner.requests.map(({ body }) => body), manager.ran.map(({ command }) => command)];
    const files = [config, rulePath(world), statePath(config, 'state.json')].map((path) => readFileSync(path, 'utf8'));
    expect(JSON.stringify([elsewhere, files])).not.toContain(hetzner.token);
    expect(manager.ran.filter(({ input }) => input.includes(hetzner.token))).toMatchObject([
      { script: 'SET_VARIABLES' },
    ]);
    for (const name of ['ssh-key', 'state.json']) expect(statSync(statePath(config, name)).mode & 0o777).toBe(0o600);
    expect([config, rulePath(world)].flatMap((path) => schemaFaults(path))).toEqual([]);
  });

  test('sends nothing to a host with another key, even the first time', async () => {
    const world = await newWorld();
    world.manager.hostKey = (await makeSshKey()).private;
    await expect(world.up()).rejects.toThrow(/host key SHA256:\S+ is not one that is known/);
    expect(world.manager.ran).toEqual([]);
  });

  test('makes nothing twice when every reply to a create is lost', async () => {
    const world = await newWorld();
    for (const path of ['ssh_keys', 'networks', 'firewalls', 'servers']) world.hetzner.loseReply(`POST /${path}`);
    await world.up();
    expect(madeIn(world.hetzner)).toEqual([
      'ssh_keys shop',
      'networks shop',
      'firewalls shop',
      'servers shop-manager',
      'servers web-1',
    ]);
  });

  test('passes over defaults that the project lacks, and a location that is sold out', async () => {
    const world = await newWorld();
    world.hetzner.catalogue.server_types = [serverType(9, 'cpx22', 2, 4, 80, 0.01)];
    world.hetzner.catalogue.locations.pop();
    world.hetzner.sellOut('cpx22', 'fsn1');
    await world.up();
    expect(world.hetzner.servers[0]).toMatchObject({ name: 'shop-manager', type: 'cpx22', location: 'nbg1' });
    expect(templateOf(world)).toMatchObject({ type: 'cpx22', zone: ['fsn1', 'nbg1'] });
  });

  test('gives Arm workers an x86 manager', async () => {
    const { items } = await (await newWorld()).plan({ type: 'cax11' });
    expect(items.slice(-2).map(({ detail }) => detail.split(' ')[0])).toEqual(['cx23', 'cax11']);
  });

  test('where the manager is sold out everywhere, a run with another type finishes', async () => {
    const world = await newWorld();
    for (const type of ['cx23', 'cpx22'])
      for (const zone of ['fsn1', 'nbg1', 'hel1']) world.hetzner.sellOut(type, zone);
    await expect(world.up()).rejects.toThrow(/resource_unavailable.*another --type or --zone/);
    await world.up({ type: 'cx32' });
    expect([world.hetzner.servers[0].type, templateOf(world).type]).toEqual(['cx32', 'cx32']);
  });

  test("a later token that is read-only, or another project's, changes nothing", async () => {
    const world = await upWorld();
    const { config, hetzner, manager } = world;
    saveState(config, { ...readState(config)!, token: 'of an earlier one' });
    hetzner.settings.readOnly = true;
    const ran = manager.ran.length;
    await expect(world.up()).rejects.toThrow('token_readonly');
    expect(manager.ran).toHaveLength(ran);
    await expect(world.down()).rejects.toThrow('token_readonly');
    expect(manager.daemonRuns).toBe(true);
    hetzner.settings.readOnly = false;
    await world.up();

    const elsewhere = await newWorld();
    saveState(elsewhere.config, readState(config)!);
    await expect(elsewhere.up()).rejects.toThrow("the token's project has nothing of it");
    expect(writes(elsewhere)).toEqual([]);
  });

  test('sends other commands to the manager, since here they would take its workers for orphans', async () => {
    await expect(loadConfig((await upWorld()).config, {})).rejects.toThrow(
      /run the command there: ssh -F \S+ manager poolscale/,
    );
  });

  test('tells why the first worker failed', async () => {
    const world = await newWorld();
    world.manager.failures = ['web-1 did not join'];
    await expect(world.up()).rejects.toThrow('the first worker failed: web-1 did not join');
  });

  test("keeps a user's edits, and points an edited rule at a new manager", async () => {
    const world = await upWorld();
    appendFileSync(rulePath(world), '# mine\n');
    await expect(world.up({ maxNodes: '9' })).rejects.toThrow('web.yaml: has been edited');
    await expect(world.up({ pool: 'other' })).rejects.toThrow("--pool web, which can't change");
    const old = world.hetzner.servers[0].privateIp;
    await world.down();
    await world.up();
    const rule = readFileSync(rulePath(world), 'utf8');
    expect(rule).toMatch(/maxNodes: 5[^]*# mine/);
    expect(rule).toContain(`${world.hetzner.servers[0].privateIp}:2377`);
    expect(rule).not.toContain(old);
  });

  test('uses a network, a key and a firewall of the user, which down leaves', async () => {
    const world = await newWorld();
    const before = structuredClone(world.hetzner.catalogue);
    await world.up({ network: 'private', sshKey: 'ops', firewall: 'web' });
    expect(world.hetzner.servers[0]).toMatchObject({
      networks: [{ id: 31 }],
      sshKeys: [1001, 21],
      firewalls: [1002, 42],
    });
    expect(parse(readFileSync(world.config, 'utf8')).iaas.hz.defaults).toMatchObject({
      sshKeys: ['shop', 'ops'],
      firewalls: ['shop', 'web'],
    });
    await world.down();
    expect(world.hetzner.catalogue).toEqual(before);
  });
});

describe('down', () => {
  test('stops the daemon first, and removes the manager after the workers', async () => {
    const world = await upWorld();
    const [manager, worker] = world.hetzner.servers.map(({ id }) => `DELETE /servers/${id}`);
    let ranAtFirstDelete: boolean | undefined;
    world.hetzner.before(/^DELETE/, () => (ranAtFirstDelete = world.manager.daemonRuns));
    await world.down();
    expect(ranAtFirstDelete).toBe(false);
    expect(writes(world).filter((line) => line.startsWith('DELETE /servers'))).toEqual([worker, manager]);
  });

  test.each<[string, (world: World) => unknown, RegExp]>([
    ['a worker holds a volume', ({ manager }) => (manager.volumes = ['pgdata']), /web-1 holds the volume pgdata/],
    [
      "a worker's engine is silent",
      ({ manager }) => (manager.volumes = undefined),
      /web-1 may hold data.*Failed to connect/,
    ],
    [
      'the manager is silent',
      ({ manager }) => (manager.isReachable = false),
      /web-1 may hold data[^]*shop-manager may hold data/,
    ],
    ['the ledger has machines elsewhere', ({ manager }) => (manager.iaas = 'ec2'), /the only record of web-1/],
  ])('refuses unless forced where %s', async (_, spoil, message) => {
    const world = await upWorld();
    spoil(world);
    const before = writes(world);
    await expect(world.down()).rejects.toThrow(message);
    expect([writes(world), world.manager.daemonRuns]).toEqual([before, true]);
    await world.down({ force: true });
    expect(madeIn(world.hetzner)).toEqual([]);
    // A daemon that could not be stopped must lose its power before its workers go.
    expect(/poweroff/.test(writes(world)[before.length])).toBe(!world.manager.isReachable);
  });

  test('needs no force for a silent worker that never joined', async () => {
    const world = await upWorld();
    Object.assign(world.manager, { volumes: undefined, hasJoined: false });
    await world.down();
    expect(madeIn(world.hetzner)).toEqual([]);
  });

  test('starts the daemon again if data has come while it asked', async () => {
    const world = await upWorld();
    const afterAsking = () => void (world.manager.volumes = ['late']);
    await expect(world.down({ afterAsking })).rejects.toThrow('web-1 holds the volume late');
    expect([world.hetzner.servers.length, world.manager.daemonRuns]).toEqual([2, true]);
  });

  test('refuses a protected server even when forced', async () => {
    const world = await upWorld();
    world.hetzner.servers[1].protected = true;
    await expect(world.down({ force: true })).rejects.toThrow('web-1 is protected');
    expect(world.manager.daemonRuns).toBe(true);
  });

  test("keeps the network and the firewall that someone else's server uses", async () => {
    const world = await upWorld();
    const [{ networks, firewalls }] = world.hetzner.servers;
    const other = world.hetzner.addServer({ networks, firewalls, labels: { 'poolscale-installation': 'shop2' } });
    await world.down();
    expect(madeIn(world.hetzner)).toEqual(['networks shop', 'firewalls shop', `servers ${other.name}`]);
    expect(other.networks).toHaveLength(1);
  });
});

test('local data is what a container writes or a named volume holds, unless it may be lost', async () => {
  const volume = (Name: string) => ({ Type: 'volume', Name, Source: '', RW: true });
  const bind = (Source: string, RW: boolean) => ({ Type: 'bind', Source, RW });
  const container = (Labels: object, ...Mounts: object[]) => ({ Names: [], Labels, Mounts });
  const task = (id: string) => ({ 'com.docker.swarm.service.id': id });
  const replies: Record<string, unknown> = {
    '/services': [
      { ID: 'agent', Spec: { Mode: { Global: {} } } },
      { ID: 'cache', Spec: { Labels: { 'poolscale.disposable': 'true' }, Mode: {} } },
      { ID: 'db', Spec: { Mode: { Replicated: {} } } },
    ],
    '/containers/json?all=1': [
      container(task('agent'), bind('/run/docker.sock', true)),
      container(task('cache'), volume('cache')),
      container(task('db'), volume('db')),
      container({ 'poolscale.disposable': 'true' }, bind('/tmp', true)),
      container({}, bind('/etc', false), bind('/srv', true)),
    ],
    '/volumes': { Volumes: ['cache', 'db', 'left', 'a'.repeat(64)].map((Name) => ({ Name })) },
  };
  const engine = async (path: string) => replies[path];
  expect(await localData(engine, engine)).toEqual(['the volume db', 'the writable bind mount /srv', 'the volume left']);
  await expect(localData(async () => ({ message: 'page not found' }))).rejects.toThrow();
});
