// The daemon's heap over many passes on a virtual clock, while the load swings and the cloud fails now and then.
// npm run bench:memory [-- PASSES]
import { pino } from 'pino';
import { parseConfig } from '../src/app/config/load.js';
import { openApp } from '../src/app/open.js';
import { SimulatedCloud } from '../src/backtest/sim/cloud.js';
import { SimulatedCluster } from '../src/backtest/sim/cluster.js';
import { IaasError } from '../src/plugin/errors.js';
import { runDaemon } from '../src/scaler/daemon.js';
import { systemClock } from '../src/util/clock.js';
import { Redactor } from '../src/util/redactor.js';
import { MemoryDatabase } from '../test/sim/database.js';
import { VirtualTime } from '../test/sim/time.js';
import { seeded } from '../test/support/random.js';

const INTERVAL_MS = 10_000;
const PASSES_A_LOAD = 60;
const SAMPLES = 10;
/** Compiled code still grows during the first of them. */
const WARM_UP_SAMPLES = 2;
const MOST_GROWTH_MIB = 2;
const POOLS = ['web', 'jobs'];

const wanted = Number(process.argv[2] ?? 100_000);
const { gc } = globalThis;
if (!gc || !Number.isInteger(wanted) || wanted < SAMPLES) throw new Error('usage: npm run bench:memory [-- PASSES]');

const random = seeded(1);
const time = new VirtualTime();
const database = new MemoryDatabase(() => time.now);
const daemon = { name: 'daemon', skewMs: 0, stalledUntil: 0, dead: false };
time.install(random);

const cloud = new SimulatedCloud(systemClock);
const cluster = new SimulatedCluster(cloud, systemClock, { bootMs: 5000, slots: 4 });
const done = { passes: 0, rented: 0 };
const [create, observe] = [cloud.create.bind(cloud), cluster.observe.bind(cluster)];
cloud.create = (request) =>
  random.chance(0.1) ? Promise.reject(new IaasError('capacity', 'sold out')) : (done.rented++, create(request));
cluster.observe = (request) => {
  if (!request.fresh && !request.only) done.passes++;
  return observe(request);
};

async function start() {
  const db = database.connect((_what, _writes, run) =>
    new Promise<void>((resolve) => time.after(1, resolve, daemon)).then(run),
  );
  const app = await openApp(
    parseConfig({ installation: 'bench', interval: INTERVAL_MS / 1000 }, 'poolscale.yaml', {}),
    {
      signal: new AbortController().signal,
      redactor: new Redactor(),
      log: pino({}, { write: () => undefined }),
      database: { db, close: () => Promise.resolve() },
      plugins: { iaas: new Map([['sim', { driver: cloud, defaults: {} }]]), provisioners: new Map([['sim', cluster]]) },
    },
  );
  for (const pool of POOLS)
    await app.rules.save({ pool, maxContainerCount: 4, scaleDownAfter: '1m', templates: [{ iaas: 'sim' }] }, 'bench');
  await runDaemon(app);
}

/** The database shares this heap, and its history is not the daemon's memory. */
function clearHistory() {
  database.collection('loads').docs.clear();
  database.collection('events').deleteMany({ running: false, unfinished: { $exists: false } });
  database.collection('machines').deleteMany({ state: { $in: ['gone', 'dropped'] } });
}

function swing() {
  for (const pool of POOLS) cluster.setLoad(pool, random.between(0, 24));
  clearHistory();
  time.after(PASSES_A_LOAD * INTERVAL_MS, swing);
}

time.after(0, () => void start(), daemon);
swing();
const heaps: number[] = [];
console.log('  passes  rented  heap (MiB)');
for (let sample = 1; sample <= SAMPLES; sample++) {
  await time.runUntil(() => done.passes >= (wanted * sample) / SAMPLES);
  clearHistory();
  gc();
  heaps.push(process.memoryUsage().heapUsed / 2 ** 20);
  console.log(
    `${String(done.passes).padStart(8)}${String(done.rented).padStart(8)}${heaps[sample - 1].toFixed(2).padStart(12)}`,
  );
}
const growth = heaps[SAMPLES - 1] - heaps[WARM_UP_SAMPLES - 1];
console.log(`After warming up the heap changed by ${growth.toFixed(2)} MiB; the limit is ${MOST_GROWTH_MIB}.`);
process.exitCode = growth > MOST_GROWTH_MIB ? 1 : 0;
