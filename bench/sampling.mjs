import { fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { makeCertificates } from '../dist/app/init/certificates.js';
import { createDockerProvisioner } from '../dist/provision/docker/index.js';
import { systemClock } from '../dist/util/clock.js';
import { BIN, result } from './measure.mjs';
import { withMongod } from './mongod.mjs';

const HOSTS = 100;
const CONTAINERS = 20;
const INTERVAL_MS = 10_000;
/** The intervals that are measured hold a whole number of samples, and of the inspections that come once a minute. */
const [WARM_UPS, INTERVALS] = [6, 12];
const TLS = { ca: 'ca.pem', caKey: 'ca-key.pem', cert: 'cert.pem', key: 'key.pem' };
const BY_USE = { targetUsage: { cpu: '70%', memory: '80%' } };
/** With `ticks`, an engine answers for stats once a second, as before Docker 25. */
const RUNS = [
  { name: 'none', rule: { maxContainerCount: CONTAINERS } },
  { name: 'prompt', rule: BY_USE },
  { name: 'ticking', rule: BY_USE, ticks: true },
];

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Writes the client's certificates into the folder, and gives those of the engines. */
async function certificates(folder) {
  for (const [name, pem] of Object.entries(await makeCertificates(Date.now()))) writeFileSync(join(folder, name), pem);
  const context = { folder, clock: systemClock, origin: { source: 'bench', path: [] } };
  const { variables } = await createDockerProvisioner({ tls: TLS }, context).enrol({ name: 'localhost' });
  return { ca: variables['tls.ca'], cert: variables['tls.cert'], key: variables['tls.key'] };
}

/** Runs one daemon against engines of its own. Gives its means. */
async function run({ name, rule, ticks }, url, client) {
  const folder = mkdtempSync(join(tmpdir(), 'poolscale-bench-'));
  const engines = fork(new URL('docker-engines.mjs', import.meta.url));
  let daemon;
  try {
    engines.send({ hosts: HOSTS, containers: CONTAINERS, ticks, tls: await certificates(folder) });
    const [ports] = await once(engines, 'message');
    const listen = `127.0.0.1:${await freePort()}`;
    const nodes = ports.map((port) => ({ address: `tcp://localhost:${port}`, pool: 'web' }));
    const config = {
      installation: 'bench',
      mongodb: { url: url.replace(/bench$/, name) },
      log: { level: 'error' },
      http: { listen },
      provisioners: { hosts: { type: 'docker', tls: TLS, nodes } },
    };
    writeFileSync(join(folder, 'poolscale.yaml'), JSON.stringify(config));
    const db = client.db(name);
    await db.collection('rules').insertOne({ pool: 'web', maxNodes: HOSTS, ...rule });
    daemon = spawn(process.execPath, [BIN, 'daemon'], { cwd: folder, stdio: ['ignore', 'ignore', 'inherit'] });
    await sleep(WARM_UPS * INTERVAL_MS);
    const before = await totalsOf(daemon.pid, listen);
    await sleep(INTERVALS * INTERVAL_MS);
    const after = await totalsOf(daemon.pid, listen);
    const last = await db.collection('usage').findOne({}, { sort: { time: -1 } });
    const measured = last?.units.filter(({ cpu, memory }) => cpu && memory).length ?? 0;
    if (measured !== (rule === BY_USE ? HOSTS * CONTAINERS : 0)) throw new Error(`${name}: ${measured} were measured`);
    const mean = (part, whole) => (after[part] - before[part]) / (after[whole] - before[whole]);
    return { percent: 100 * mean('cpuMs', 'at'), passMs: 1000 * mean('passSeconds', 'passes'), ...after };
  } finally {
    engines.kill();
    if (daemon?.kill()) await once(daemon, 'close');
    rmSync(folder, { recursive: true });
  }
}

async function totalsOf(pid, listen) {
  const metrics = await (await fetch(`http://${listen}/metrics`)).text();
  const value = (name) => Number(new RegExp(`^${name} (.*)`, 'm').exec(metrics)[1]);
  // User and system time of all its threads, in hundredths of a second.
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13).map(Number);
  return {
    at: performance.now(),
    cpuMs: 10 * (user + system),
    passSeconds: value('poolscale_pass_duration_seconds_sum'),
    passes: value('poolscale_pass_duration_seconds_count'),
    megabytes: value('process_resident_memory_bytes') / 1e6,
  };
}

/** The built daemon over 2,000 containers, with a rule that goes by their use and with one that measures nothing. */
export const sampling = () =>
  withMongod(async function* (url, db) {
    // Side by side, so that all meet the same noise, and out of step, so that no two passes meet.
    const start = (each, index) => sleep((index * INTERVAL_MS) / RUNS.length).then(() => run(each, url, db.client));
    const ended = await Promise.allSettled(RUNS.map(start));
    const failure = ended.find(({ status }) => status === 'rejected');
    if (failure) throw failure.reason;
    const [none, prompt, ticking] = ended.map(({ value }) => value);
    for (const [engines, own] of Object.entries({
      'that answer at once': prompt,
      'that answer each second': ticking,
    })) {
      const detail = [own, none].map(
        ({ percent, megabytes }) => `${percent.toFixed(1)}% and ${megabytes.toFixed(0)} MB`,
      );
      const work = `Sampling 2,000 containers on 100 engines ${engines}`;
      yield result(work, own.percent - none.percent, '% of a core', 5, `the daemon takes ${detail.join(' against ')}`);
      const times = `${own.passMs.toFixed(0)} ms against ${none.passMs.toFixed(0)} ms`;
      yield result('Its pass, against one that measures nothing', own.passMs / none.passMs, 'times', 1.25, times);
    }
  });
