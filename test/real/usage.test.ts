import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import type { EventDocument } from '../../src/events/types.js';
import { makeCertificates, walkThrough } from '../provision/docker/walk-through.js';
import { newWorkspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCloud } from './support/cloud.js';
import { startDaemonLogged } from './support/daemon.js';
import { bootDockerd } from './support/dockerd.js';
import { scratchFolder } from './support/hosts.js';
import { REGISTRY, startRegistry } from './support/registry.js';

/** While /load/hot exists, it spends 3 of every 20 ticks by its own CPU clock: 0.15 cores, or less on a busy machine. */
const BURN = `trap exit TERM
ticks() { read -r stat </proc/$$/stat; set -- $stat; now=$((\${14} + \${15})); }
while :; do
  busybox usleep 200000 &
  if test -e /load/hot; then ticks; end=$((now + 3)); while test $now -lt $end; do ticks; done; fi
  wait
done`;
/** Enough for one of them, and not for two. */
const CORES_A_NODE = 0.25;

test('a pool of containers that reserve nothing grows when they burn CPU, moves one, and shrinks when they rest', async () => {
  const [registry, mongo, cloud] = await Promise.all([
    startRegistry(),
    startMongo(),
    startCloud({ boot: bootDockerd }),
  ]);
  const image = await registry.push('shop', '1');
  const { url, db } = mongo.database();
  const config = parse(walkThrough('2. Write the config').replace('ghcr.io', `'${REGISTRY}'`));
  config.iaas.hz.endpoint = cloud.hetzner.url;
  config.provisioners.hosts.steadyFor = '500ms';
  const cli = newWorkspace(
    { ...config, interval: '1s', mongodb: { url } },
    { HCLOUD_TOKEN: cloud.hetzner.token, REGISTRY_PASSWORD: registry.login.password },
  );
  const engines = () => [...cloud.booted.values()];
  onTestFinished(async () => {
    await cli.remove();
    await Promise.all(engines().map((engine) => engine.removeContainers()));
    await Promise.all([cloud.hetzner.close(), registry.stop(), mongo.stop()]);
  });
  const events = (filter: object) => db.collection<EventDocument>('events').find(filter).toArray();
  const untilLayout = (...counts: number[]) =>
    eventually(`hosts with ${counts.join(' and ')} containers`, async () => {
      const running = await Promise.all(engines().map(async (engine) => (await engine.containers()).length));
      return running.join() === counts.join() && (await events({ running: true })).length === 0;
    });

  makeCertificates(cli.folder);
  const rule = {
    ...parse(walkThrough('3. Write the rule')),
    usageWindow: '3s',
    // A busy machine starves the containers now and then, which looks like rest.
    scaleDownAfter: '1h',
    keepPaidHour: false,
  };
  await cli.applyRules(rule);
  await cli.json('run-once');
  const [first] = engines();
  const { NCPU } = await first!.api.info();
  rule.targetUsage.cpu = Math.max(0.01, CORES_A_NODE / NCPU);
  await cli.applyRules(rule);
  const load = scratchFolder('load');
  await first!.pull(image, registry);
  for (const name of ['shop-1', 'shop-2']) {
    const flags = ['--detach', '--network=none', '--label=poolscale.movable=true', `--volume=${load}:/load:ro`];
    await first!.docker('run', `--name=${name}`, ...flags, image, 'sh', '-c', BURN);
  }
  expect((await cli.json('plan'))[0]).toMatchObject({ add: [], moves: [] });

  const daemon = startDaemonLogged(cli);
  writeFileSync(join(load, 'hot'), '');
  await untilLayout(1, 1);
  rmSync(join(load, 'hot'));
  await cli.applyRules({ ...rule, scaleDownAfter: '1s' });
  await untilLayout(2);

  expect(await engines()[0]?.running()).toEqual(['shop-1', 'shop-2']);
  expect(cloud.hetzner.requestsTo('POST /servers')).toHaveLength(2);
  expect(await events({ error: { $exists: true } })).toEqual([]);
  expect([(await daemon.stop()).status, cloud.hetzner.hookErrors]).toEqual([0, []]);
});
