import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { activeMachine } from './database.mjs';
import { nodeNamed, podNamed, startKubernetesApi } from './kubernetes-api.mjs';
import { BIN, percentile, result } from './measure.mjs';
import { withMongod } from './mongod.mjs';

const NODES = 1000;
const TRIALS = 40;
const TEMPLATE = { iaas: 'cloud', type: 'large' };
const LABELS = { 'poolscale-installation': 'bench', 'poolscale-pool': 'web' };
/** An exec driver that leaves a file for each create. */
const CLOUD = `case $1 in
  list) cat machines.json ;;
  create) name=$(sed 's/^{"name":"\\([^"]*\\)".*/\\1/'); touch "created/$name"; echo "{\\"id\\":\\"$name\\"}" ;;
esac`;

async function until(what, probe) {
  for (const giveUpAt = Date.now() + 120_000; Date.now() < giveUpAt; await sleep(5)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** The built daemon, watching 1,000 full nodes with 30,000 pods. Each trial is one more pod that needs a whole node. */
export const reaction = (P) =>
  withMongod(async function* (url, db) {
    const folder = mkdtempSync(join(tmpdir(), 'poolscale-bench-'));
    const write = (name, content) => {
      writeFileSync(join(folder, 'partial'), typeof content === 'string' ? content : JSON.stringify(content));
      renameSync(join(folder, 'partial'), join(folder, name));
    };
    const api = await startKubernetesApi();
    const machines = Array.from({ length: NODES }, (_, index) => ({
      id: `n${index}`,
      name: `web-${index}`,
      labels: LABELS,
    }));
    for (const [index, { name }] of machines.entries()) {
      api.put('nodes', nodeNamed(name));
      for (let pod = 0; pod < 30; pod++)
        api.put('pods', podNamed(`app-${index}-${pod}`, `app-${(index + pod * 17) % 500}`, '1090Mi', name));
    }
    await db.collection('machines').insertMany(machines.map((machine) => activeMachine(machine, 'web', TEMPLATE)));
    const templates = [{ ...TEMPLATE, memory: '32Gi', cpu: 16, pricePerHour: 0.1 }];
    await db
      .collection('rules')
      .insertOne({ pool: 'web', maxMemoryRatio: 1, spareMemory: 0, maxNodes: 2000, templates });
    mkdirSync(join(folder, 'created'));
    write('machines.json', machines);
    write('cloud.sh', CLOUD);
    write('kubeconfig', {
      'current-context': 'bench',
      contexts: [{ name: 'bench', context: { cluster: 'bench' } }],
      clusters: [{ name: 'bench', cluster: { server: api.url, 'insecure-skip-tls-verify': true } }],
    });
    write('poolscale.yaml', {
      installation: 'bench',
      mongodb: { url },
      log: { level: 'error' },
      provisioners: { k8s: { type: 'kubernetes', kubeconfig: 'kubeconfig' } },
      iaas: { cloud: { type: 'exec', command: ['sh', 'cloud.sh'] } },
    });
    const daemon = spawn(process.execPath, [BIN, 'daemon'], { cwd: folder, stdio: ['ignore', 'ignore', 'inherit'] });
    const megabytes = (field) =>
      (Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${daemon.pid}/status`, 'utf8'))[1]) * 1024) /
      1e6;
    try {
      await until('the watch', api.isWatched);
      await sleep(60_000);
      const watching = megabytes('VmRSS');
      const times = [];
      for (let trial = 0; trial < TRIALS; trial++) {
        const start = performance.now();
        api.put('pods', podNamed(`big-${trial}`, 'big', '32Gi'));
        const known = new Set(machines.map(({ name }) => name));
        const name = await until('a create', () =>
          readdirSync(join(folder, 'created')).find((each) => !known.has(each)),
        );
        times.push(performance.now() - start);
        machines.push({ id: name, name, labels: LABELS });
        write('machines.json', machines);
        api.put('nodes', nodeNamed(name));
        api.put('pods', podNamed(`big-${trial}`, 'big', '32Gi', name));
        await until('the join', async () => (await db.collection('events').countDocuments({ running: true })) === 0);
        await sleep(700);
      }
      const detail = `${percentile(times, 0.95).toFixed(0)} ms; median ${percentile(times, 0.5).toFixed(0)} ms, ${TRIALS} trials`;
      yield result('Unschedulable pod to create request, 95th percentile', percentile(times, 0.95) / P, 'P', 2, detail);
      yield result(
        'Resident memory, watching 30,000 pods',
        watching,
        'MB',
        200,
        `peak ${megabytes('VmHWM').toFixed(0)} MB with the trials`,
      );
    } finally {
      daemon.kill();
      await once(daemon, 'close');
      api.close();
      rmSync(folder, { recursive: true });
    }
  });
