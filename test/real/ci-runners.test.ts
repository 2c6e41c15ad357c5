import { chmodSync, createWriteStream, existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { makeCertificates, walkThrough } from '../provision/docker/walk-through.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { codeBlocks } from '../support/docs.js';
import { startMongo, type Mongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';
import { startCloud } from './support/cloud.js';
import { bootDockerd, type Dockerd } from './support/dockerd.js';
import { scratchFolder, type Host } from './support/hosts.js';
import { startRegistry, type Registry } from './support/registry.js';

// The CI recipe of docs/start/recipes.md on real engines. The test plays the CI server and its agents.

const [CONFIG, RULE] = codeBlocks('docs/start/recipes.md', 'yaml').map((block) => parse(block));
const [{ userData }] = parse(walkThrough('3. Write the rule')).templates;

let registry: Registry;
let mongo: Mongo;
let cloud: Awaited<ReturnType<typeof startCloud<Dockerd>>>;
let cli: Workspace;
const queue: string[] = [];
const running = new Map<string, Dockerd>();
/** How each job ended. */
const outcomes = new Map<string, string>();

async function boot(host: Host, script: string) {
  const engine = await bootDockerd(host, script);
  await engine.docker('import', registry.archive, 'job');
  await engine.docker(
    'run',
    '--detach',
    '--init',
    '--name',
    'agent',
    '--label',
    'poolscale.daemon=true',
    'job',
    '/bin/sleep',
    '3600',
  );
  return engine;
}

const publishQueue = () => cli.write('queue', String(queue.length));

/** Gives waiting jobs to agents that are not paused. A job runs until `finish` ends it. */
async function dispatch() {
  for (const [name, engine] of cloud.booted) {
    const load = () => [...running.values()].filter((each) => each === engine).length;
    while (queue.length > 0 && load() < RULE.maxContainerCount && !existsSync(join(cli.folder, `paused-${name}`))) {
      const job = queue.shift()!;
      running.set(job, engine);
      publishQueue();
      void engine
        .docker('run', '--rm', '--name', job, 'job', '/bin/sh', '-c', 'until test -e /done; do sleep 0.2; done')
        .then(() => 'passed', String)
        .then((outcome) => (outcomes.set(job, outcome), running.delete(job)));
      await eventually(`${job} to start`, async () => (await engine.running()).includes(job));
    }
  }
  return queue.length === 0;
}

async function finish(...jobs: string[]) {
  // The container may be gone before the command has reported.
  for (const job of jobs)
    await running
      .get(job)!
      .docker('exec', job, '/bin/touch', '/done')
      .catch(() => {});
  await eventually('the jobs to end', () => jobs.every((job) => outcomes.has(job)));
}

async function submit(...jobs: string[]) {
  queue.push(...jobs);
  publishQueue();
  await eventually('every job to be running', dispatch);
}

const serversAre = (count: number) => eventually(`${count} servers`, () => cloud.hetzner.servers.length === count);

beforeAll(async () => {
  [registry, mongo] = await Promise.all([startRegistry(), startMongo()]);
  cloud = await startCloud({ boot, beforeDelete: (engine) => engine.removeContainers() });
  const iaas = { hz: { ...CONFIG.iaas.hz, endpoint: cloud.hetzner.url } };
  const config = { ...CONFIG, iaas, interval: '1s', mongodb: { url: mongo.database().url } };
  cli = newWorkspace(config, { HCLOUD_TOKEN: cloud.hetzner.token });
  makeCertificates(cli.folder);
  const agentName = `$(sed 's/.*"id":"\\([^"]*\\)".*/\\1/')`;
  const scripts = {
    'queue-length': 'cat queue',
    'pause-agent': `touch paused-${agentName}`,
    'resume-agent': `rm -f paused-${agentName}`,
  };
  for (const [name, body] of Object.entries(scripts)) chmodSync(cli.write(name, `#!/bin/sh\n${body}\n`), 0o755);
  publishQueue();
});

afterAll(async () => {
  await cli?.remove();
  await Promise.all([...cloud.booted.values()].map((engine) => engine.removeContainers()));
  await Promise.all([cloud?.hetzner.close(), registry?.stop(), mongo?.stop()]);
});

test('runners come from zero and go back to it, and no job is killed', async () => {
  const templates = RULE.templates.map((template: object) => ({ ...template, userData }));
  await cli.applyRules({ ...RULE, templates, scaleDownAfter: '3s', keepPaidHour: false });
  expect([await cli.json('run-once'), cloud.hetzner.servers]).toMatchObject([[{ action: 'none' }], []]);
  cli.start('daemon').child.stderr.pipe(createWriteStream(join(scratchFolder('poolscale'), 'daemon.log')));

  await submit('job-1', 'job-2', 'job-3', 'job-4', 'long');
  const home = running.get('long')!.host.name;
  await finish('job-1', 'job-2', 'job-3', 'job-4');
  await serversAre(1);
  expect(cloud.hetzner.servers[0].name).toBe(home);

  await finish('long');
  await serversAre(0);
  await submit('again');
  await finish('again');
  await serversAre(0);

  expect([...outcomes.values()]).toEqual(Array(6).fill('passed'));
  expect(existsSync(join(cli.folder, `paused-${home}`))).toBe(true);
  expect(cloud.hetzner.hookErrors).toEqual([]);
});
