import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { codeBlock, makeCertificates } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { startCloud } from './support/cloud.js';
import type { Host } from './support/hosts.js';
import { requestsDuring, SHOP } from './support/shop.js';
import { startSwarm, type TestSwarm } from './support/swarm.js';

const walkThrough = (heading: string) => parse(codeBlock('start/swarm-on-hetzner.md', heading));

let swarm: TestSwarm;
let mongo: Mongo;
let cloud: Awaited<ReturnType<typeof startCloud<{ id: string; host: Host } | undefined>>>;
let cli: Workspace;
let isImageBroken = false;

const servers = () => cloud.hetzner.servers.map(({ name }) => name).sort();
const workers = () => [...cloud.booted.values()].flatMap((worker) => worker ?? []);
const addresses = () => workers().map(({ host }) => host.address);
const rentals = () => cloud.hetzner.requestsTo('POST /servers');

async function useImage(image: string, changes = {}) {
  const rule = walkThrough('3. Write the rule');
  const templates = [{ ...rule.templates[0], image }];
  const size = { maxContainerCount: 4, minNodes: 3, maxNodes: 3, maxRemoveAtOnce: 2, keepPaidHour: false };
  await cli.applyRules({ pool: rule.pool, ...size, templates, ...changes });
}

beforeAll(async () => {
  [swarm, mongo] = await Promise.all([startSwarm(), startMongo()]);
  cloud = await startCloud({
    async boot(host, userData) {
      if (isImageBroken) return undefined;
      return { host, id: (await swarm.boot(host, userData)).id };
    },
  });
  const config = walkThrough('2. Write the config');
  config.iaas.hz.endpoint = cloud.hetzner.url;
  config.provisioners.swarm.address = swarm.manager.socket;
  cli = newWorkspace({ ...config, mongodb: { url: mongo.database().url } }, { HCLOUD_TOKEN: cloud.hetzner.token });
  makeCertificates(cli.folder);
  cli.write('join-token', `${swarm.token}\n`);
  await useImage('debian-12');
  await cli.json('run-once');
  await swarm.create('shop', '--constraint=node.labels.pool==web', ...SHOP);
  await swarm.create('other', '--constraint=node.labels.pool==web', '--replicas=4');
  await Promise.all([swarm.untilRunning('shop', 1), swarm.untilRunning('other', 4)]);
});

afterAll(async () => {
  await cli?.remove();
  await Promise.all([cloud?.hetzner.close(), swarm?.stop(), mongo?.stop()]);
});

test('a broken image costs one trial machine and no old node', async () => {
  const [before, tasks] = [servers(), await swarm.running('shop')];
  isImageBroken = true;
  await useImage('ubuntu-24.04', { waitNewNode: '5s' });

  expect(await cli.run('roll', 'web', '--wait')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('did not join'),
  });

  await cli.json('run-once');
  expect([before.length, rentals().length, servers()]).toEqual([3, 4, before]);
  expect((await swarm.running('shop')).map(({ ID }) => ID)).toEqual(tasks.map(({ ID }) => ID));
  const nodes = (await swarm.nodes()).filter(({ Spec }) => Spec.Role === 'worker');
  expect(nodes.map(({ Spec }) => Spec.Availability)).toEqual(['active', 'active', 'active']);
});

test('a rollout replaces every worker, and a service with one replica loses no request', async () => {
  const [before, rented] = [servers(), rentals().length];
  isImageBroken = false;
  await useImage('ubuntu-24.04');

  const requests = await requestsDuring(addresses, async () =>
    expect(await cli.run('roll', 'web', '--wait')).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^Replaced 3/),
    }),
  );

  expect(requests.lost).toBe(0);
  expect(requests.answered).toBeGreaterThan(100);
  expect([servers().length, servers().filter((name) => before.includes(name))]).toEqual([3, []]);
  expect([rentals().length - rented, (await swarm.nodes()).length, cloud.hetzner.hookErrors]).toEqual([3, 4, []]);
  expect(await swarm.running('other')).toHaveLength(4);
}, 300_000);
