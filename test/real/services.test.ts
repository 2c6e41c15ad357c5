import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { parse } from 'yaml';
import type { EventDocument } from '../../src/events/types.js';
import type { Snapshot } from '../../src/model/snapshot.js';
import { codeBlock, makeCertificates } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCloud } from './support/cloud.js';
import { startDaemonLogged } from './support/daemon.js';
import { NODE_MEMORY_MB, startNomad, walkThrough } from './support/nomad.js';
import { startPrometheus } from './support/prometheus.js';
import { startSwarm } from './support/swarm.js';

// Each scheduler is set up as its walk-through says, with one replica of a service that takes over half of a node.

async function onSwarm() {
  const page = (heading: string) => parse(codeBlock('start/swarm-on-hetzner.md', heading));
  const swarm = await startSwarm();
  const memory: number = (await swarm.manager.api.info()).MemTotal;
  await swarm.create('shop', '--constraint=node.labels.pool==web', `--reserve-memory=${Math.floor(0.6 * memory)}`);
  const config = page('2. Write the config');
  config.provisioners.swarm.address = swarm.manager.socket;
  // The cloud's stand-in makes its private addresses up.
  config.provisioners.swarm.workers.connectBy = 'public';
  return {
    service: 'shop',
    memory,
    config,
    rule: page('3. Write the rule'),
    cloud: await startCloud({ boot: swarm.boot }),
    layFiles(cli: Workspace) {
      makeCertificates(cli.folder);
      cli.write('join-token', swarm.token);
    },
    untilRunning: (count: number) => swarm.untilRunning('shop', count),
    stop: () => swarm.removeServices().then(swarm.stop),
  };
}

async function onNomad() {
  const nomad = await startNomad();
  await nomad.send('node/pools', { Name: 'web' });
  await nomad.submit('shop', { memoryMb: 600 });
  const config = parse(walkThrough('The config by hand'));
  config.provisioners.nomad.address = nomad.access.address;
  config.provisioners.nomad.tls.serverName = nomad.access.tls.serverName;
  return {
    service: 'shop.app',
    memory: NODE_MEMORY_MB * 2 ** 20,
    config,
    rule: { ...parse(walkThrough('The rule by hand')), targetUsage: { cpu: '70%' } },
    cloud: await startCloud({ boot: nomad.boot }),
    layFiles(cli: Workspace) {
      const { folder } = nomad.server;
      for (const name of readdirSync(folder).filter((file) => /\.(pem|b64)$/.test(file))) {
        cpSync(join(folder, name), join(cli.folder, name));
      }
      cli.write('nomad-token', nomad.token);
    },
    async untilRunning(count: number) {
      await nomad.untilRunning('shop', count);
      const deployment = () => nomad.call<{ Status: string }>('job/shop/deployment');
      await eventually('its deployment to end', async () => (await deployment()).Status === 'successful');
    },
    stop: () => nomad.purgeJobs().then(nomad.stop),
  };
}

test.concurrent.for([
  ['Swarm', onSwarm],
  ['Nomad', onNomad],
] as const)(
  'on %s, replicas and machines follow a signal together, and stay while it is unknown',
  async ([, setUp], { expect, onTestFinished }) => {
    const [cluster, prometheus, mongo] = await Promise.all([setUp(), startPrometheus(), startMongo()]);
    const { service, memory, config, rule } = cluster;
    const { hetzner } = cluster.cloud;
    const { url, db } = mongo.database();
    config.iaas.hz.endpoint = hetzner.url;
    const signals = { rps: { prometheus: prometheus.url, query: 'rps' } };
    const cli = newWorkspace({ ...config, signals, interval: '1s', mongodb: { url } }, { HCLOUD_TOKEN: hetzner.token });
    onTestFinished(async () => {
      await cli.remove();
      await cluster.stop();
      await Promise.all([hetzner.close(), prometheus.stop(), mongo.stop()]);
    });
    const events = (filter: object) =>
      db.collection<EventDocument>('events').find(filter).sort({ startTime: 1 }).toArray();
    // The command fails while a signal is unknown, and prints the snapshot all the same.
    const snapshot = async (): Promise<Snapshot> => JSON.parse((await cli.run('snapshot', '--json')).stdout)[0];
    const sizes = async () => ({
      replicas: (await snapshot()).services?.[0]?.replicas,
      machines: hetzner.servers.length,
    });
    cluster.layFiles(cli);
    await cli.applyRules({
      ...rule,
      scaleDownAfter: 0,
      keepPaidHour: false,
      maxRemoveAtOnce: 5,
      templates: [{ ...rule.templates[0], memory }],
      services: [{ name: service, maxReplicas: 5, target: { rps: 100 }, scaleDownAfter: 0 }],
    });
    await prometheus.set('rps', 80);
    await cli.json('run-once');
    await cluster.untilRunning(1);
    expect(await sizes()).toEqual({ replicas: 1, machines: 1 });

    await prometheus.set('rps', 290);
    expect((await cli.json('plan'))[0]).toMatchObject({ scale: [{ service, from: 1, to: 3 }], add: [{}, {}] });
    await cli.json('run-once');
    expect(await sizes()).toEqual({ replicas: 3, machines: 3 });
    await cluster.untilRunning(3);
    await eventually('the use on each new machine to be measured', async () => {
      const units = (await snapshot()).nodes.flatMap((node) => node.units ?? []);
      return units.filter(({ used }) => used?.memory && !used.estimated).length === 3;
    });

    await prometheus.set('rps', 80);
    await prometheus.stop();
    for (let pass = 0; pass < 2; pass++) await cli.run('run-once');
    expect((await snapshot()).signals).toEqual({ rps: null });
    expect(await sizes()).toEqual({ replicas: 3, machines: 3 });

    const daemon = startDaemonLogged(cli);
    await prometheus.start();
    await eventually('two machines to go', () => hetzner.servers.length === 1);
    await cluster.untilRunning(1);
    await eventually('every action to end', async () => (await events({ running: true })).length === 0);
    expect((await daemon.stop()).status).toBe(0);
    expect((await events({ action: 'scale' })).map(({ plan }) => plan?.scale)).toMatchObject([
      [{ to: 3 }],
      [{ to: 1 }],
    ]);
    const failures = await events({ error: { $exists: true } });
    const causes = new Set(failures.map(({ error }) => error?.split(': Prometheus')[0]));
    expect([...causes]).toEqual(['stale: signal rps could not be read']);
    expect([hetzner.requestsTo('POST /servers').length, hetzner.hookErrors]).toEqual([3, []]);
  },
);
