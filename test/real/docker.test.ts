import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { parse } from 'yaml';
import type { EventDocument } from '../../src/events/types.js';
import { makeCertificates, walkThrough } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { startMongo, type Mongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCloud } from './support/cloud.js';
import { bootDockerd, type Dockerd } from './support/dockerd.js';
import { scratchFolder, type Host } from './support/hosts.js';
import { REGISTRY, startRegistry, type Registry } from './support/registry.js';

// One story in order, on the config, rule and user-data of docs/start/docker-on-hetzner.md.

/** By count, so that idle containers drive it. usage.test.ts has the rule as it is written. */
const RULE = { ...parse(walkThrough('3. Write the rule')), targetUsage: undefined, maxContainerCount: 4 };
/** The walk-through's rule, less its reasons to wait. */
const EAGER_RULE = { ...RULE, scaleDownAfter: '2s', keepPaidHour: false };
const SHOPS = Array.from({ length: 9 }, (_, index) => `shop-${index + 1}`);

let registry: Registry;
let image: string;
let mongo: Mongo;
let db: Db;
let cloud: Awaited<ReturnType<typeof startCloud<Dockerd>>>;
let cli: Workspace;
let daemon: ReturnType<Workspace['start']>;
/** The containers on each server at the moment that it was deleted. */
const onDeleted: string[][] = [];
/** Each start and end of a container, as the engines report them. */
const changes: { name: string; change: number; time: number }[] = [];

async function boot(host: Host, userData: string) {
  const engine = await bootDockerd(host, userData);
  await recordChanges(engine);
  return engine;
}

async function recordChanges({ api }: Dockerd) {
  const input = await api.getEvents({ filters: { type: ['container'], event: ['start', 'die'] } });
  createInterface({ input })
    .on('line', (line) => {
      const { Action, Actor, timeNano } = JSON.parse(line);
      changes.push({ name: Actor.Attributes.name.split('.')[0], change: Action === 'start' ? 1 : -1, time: timeNano });
    })
    // The stream breaks off when its engine stops.
    .on('error', () => {});
}

const engines = () => [...cloud.booted.values()];
const layout = () => Promise.all(engines().map((engine) => engine.running()));
const events = (filter: object) =>
  db
    .collection<EventDocument>('events')
    .find({ kind: 'autoscale', ...filter })
    .sort({ startTime: 1 })
    .toArray();

/** Waits until the pool has this many servers, none is over its limit, and no action is running. */
function settledAt(servers: number) {
  return eventually(`the pool to settle at ${servers} servers`, async () => {
    const counts = (await layout()).map((names) => names.length);
    const within = Math.max(...counts) <= RULE.maxContainerCount;
    const size = [counts.length, cloud.hetzner.servers.length];
    return size.every((count) => count === servers) && within && (await events({ running: true })).length === 0;
  });
}

/** For each name, the fewest containers that ran at any moment since the first one started. */
function fewestRunning() {
  const running: Record<string, number> = {};
  const fewest: Record<string, number> = {};
  for (const { name, change } of changes.sort((a, b) => a.time - b.time)) {
    running[name] = (running[name] ?? 0) + change;
    fewest[name] = Math.min(fewest[name] ?? 1, running[name]);
  }
  return fewest;
}

function deploy(engine: Dockerd, name: string) {
  const health = ['--health-cmd', 'test -e /bin/sh', '--health-interval', '1s'];
  const usual = ['--restart', 'always', '--label', 'poolscale.movable=true', ...health];
  return engine.docker('run', '--detach', '--name', name, ...usual, image);
}

beforeAll(async () => {
  [registry, mongo] = await Promise.all([startRegistry(), startMongo()]);
  image = await registry.push('shop', '1');
  cloud = await startCloud({ boot, beforeDelete: async (engine) => void onDeleted.push(await engine.containers()) });
  const database = mongo.database();
  db = database.db;

  const config = parse(walkThrough('2. Write the config').replace('ghcr.io', `'${REGISTRY}'`));
  config.iaas.hz.endpoint = cloud.hetzner.url;
  cli = newWorkspace(
    { ...config, interval: '1s', lockLease: '10s', mongodb: { url: database.url } },
    { HCLOUD_TOKEN: cloud.hetzner.token, REGISTRY_PASSWORD: registry.login.password },
  );
  makeCertificates(cli.folder);
});

afterEach(() => expect(cloud.hetzner.hookErrors).toEqual([]));

afterAll(async () => {
  await cli?.remove();
  await Promise.all(engines().map((engine) => engine.removeContainers()));
  await Promise.all([cloud?.hetzner.close(), registry?.stop(), mongo?.stop()]);
});

function startDaemon() {
  daemon = cli.start('daemon');
  // run.sh shows the end of each log after a failure.
  daemon.child.stderr.pipe(createWriteStream(join(scratchFolder('poolscale'), 'daemon.log'), { flags: 'a' }));
}

test('a first machine joins with the certificate from its user-data', async () => {
  await cli.applyRules(EAGER_RULE);
  await cli.json('machine', 'add', 'web', '--keep');

  const [first] = engines();
  expect(await cli.json('machine', 'list')).toMatchObject([{ name: first?.host.name, state: 'active' }]);
  expect(await first?.api.listImages()).toEqual([]);
});

test('containers pile up, the pool grows, and they are spread with none ever missing', async () => {
  const first = engines()[0]!;
  await first.pull(image, registry);
  await Promise.all(SHOPS.map((name) => deploy(first, name)));
  expect(await cli.json('plan')).toMatchObject([{ pool: 'web', add: [{}, {}] }]);

  startDaemon();
  await settledAt(3);

  expect((await layout()).flat().sort()).toEqual(SHOPS);
  const [added, ...more] = await events({ action: 'add' });
  expect(more).toEqual([]);
  expect(added?.nodes.map(({ name }) => name).sort()).toEqual([...cloud.booted.keys()].slice(1).sort());
  const moved = (await events({})).flatMap(({ steps }) => steps).filter(({ message }) => /^Moved shop-/.test(message));
  // Where one new node joins before the other, it is filled first, and a container may move twice.
  const copies = changes.filter(({ change }) => change > 0).length - SHOPS.length;
  expect(moved).toHaveLength(copies);
  expect(copies - (SHOPS.length - (await first.running()).length)).toBeLessThanOrEqual(1);
  expect(fewestRunning()).toEqual(Object.fromEntries(SHOPS.map((name) => [name, 1])));
});

test('load falls, and the pool shrinks to the machine that holds data, with no container lost', async () => {
  expect((await daemon.stop()).status).toBe(0);
  const keeper = engines()[1]!;
  const kept: string[] = [];
  for (const engine of engines()) {
    const names = await engine.running();
    if (engine !== keeper) kept.push(names.pop()!);
    await engine.docker('rm', '--force', ...names);
  }
  // The emptiest node would go first, but for a stopped container's volume.
  await keeper.docker('create', '--name', 'db', '--volume', 'pgdata:/data', image, 'test', '1');
  await keeper.docker('start', '--attach', 'db');

  startDaemon();
  await settledAt(1);

  expect([...cloud.booted.keys()]).toEqual([keeper.host.name]);
  expect(await keeper.running()).toEqual(kept.sort());
  expect(kept.map((name) => fewestRunning()[name])).toEqual([1, 1]);
  expect(onDeleted).toEqual([[], []]);
  expect(await cli.json('machine', 'list')).toMatchObject([{ name: keeper.host.name }]);
  expect((await events({ action: 'remove' })).flatMap(({ nodes }) => nodes)).toHaveLength(2);
});

test('the history tells the story, with no failure and no secret in it', async () => {
  const { status, stderr } = await daemon.stop();
  expect(status).toBe(0);
  const history = await events({});
  // A rebalance that follows growth is part of the same event.
  expect(history.map(({ action }) => action).join(' ')).toMatch(/^add( rebalance)*( remove)+$/);
  for (const event of history) {
    expect(event).toMatchObject({ running: false, target: { type: 'pool', value: 'web' } });
    expect([event.error, event.reasons.length > 0, event.steps.length > 0]).toEqual([undefined, true, true]);
  }
  const everything = JSON.stringify([history, await db.collection('machines').find().toArray()]) + stderr;
  for (const secret of ['PRIVATE KEY', cloud.hetzner.token, registry.login.password]) {
    expect(everything).not.toContain(secret);
  }
});

test('a daemon that is killed in mid-move is followed by one that leaves exactly one of each container', async () => {
  const engine = engines()[0]!;
  await Promise.all(['cart-1', 'cart-2', 'cart-3'].map((name) => deploy(engine, name)));
  const names = await engine.running();

  startDaemon();
  await eventually('a copy to start', () => daemon.output.stderr.includes('Started a copy'));
  await daemon.stop('SIGKILL');
  startDaemon();
  await eventually('the takeover', async () => (await events({ interrupted: true })).length === 1);
  await eventually('its moves to be settled', async () => (await events({ unfinished: true })).length === 0);
  await settledAt(2);

  const containers = await Promise.all(engines().map((one) => one.containers()));
  expect(
    containers
      .flat()
      .filter((name) => name !== 'db')
      .sort(),
  ).toEqual(names);
  expect(names.map((name) => fewestRunning()[name])).toEqual([1, 1, 1, 1, 1]);
});

test('a host that is cut off for longer than repairAfter is held, not rented for, and returns with its containers', async () => {
  await daemon?.stop();
  await cli.applyRules({ ...RULE, repairAfter: '2s' });
  // The other host's local data would keep it anyway.
  const [first, second] = engines();
  const engine = (await first!.containers()).includes('db') ? second! : first!;
  await engine.pull(image, registry);
  await deploy(engine, 'till');
  await cli.json('run-once');
  const before = { layout: await layout(), calls: cloud.hetzner.requestsTo(/^(POST|DELETE) /).length };
  const held = async () => JSON.parse((await cli.run('status', '--json')).stdout)[0].held;
  expect(await engine.running()).not.toEqual([]);

  await engine.host.setConnected(false);
  startDaemon();
  const machine = engine.host.name;
  await eventually('the ledger to have it unready', () =>
    db.collection('machines').findOne({ name: machine, unreadySince: { $exists: true } }),
  );
  const [meanwhile] = await Promise.all([held(), sleep(25_000)]);
  expect(cloud.hetzner.requestsTo(/^(POST|DELETE) /)).toHaveLength(before.calls);
  expect(meanwhile).toMatchObject([{ machine, why: expect.stringContaining('may still be running') }]);

  await engine.host.setConnected(true);
  await eventually('it to be seen again', async () => (await held()).length === 0);
  await daemon.stop();
  expect({ layout: await layout(), calls: cloud.hetzner.requestsTo(/^(POST|DELETE) /).length }).toEqual(before);
});
