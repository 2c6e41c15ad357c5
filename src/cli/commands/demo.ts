import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { z } from 'zod';
import { parseConfig } from '../../app/config/load.js';
import { type App, openApp } from '../../app/open.js';
import { SimulatedCloud } from '../../backtest/sim/cloud.js';
import { NODE_CORES, ServiceCluster } from '../../backtest/sim/service-cluster.js';
import { playWaves, ruleByUse, WAVE_RULES } from '../../backtest/sim/waves.js';
import { Daemon } from '../../scaler/daemon.js';
import { tokenSchema } from '../../server/config.js';
import { type Server, startServer } from '../../server/server.js';
import { systemClock } from '../../util/clock.js';
import { plural } from '../../util/format.js';
import { validate } from '../../util/input/validate.js';
import type { Invocation } from '../invocation.js';
import type { Output } from '../output.js';
import { withId } from './event.js';

const POOL = 'web';
const SERVICE = 'shop';
/** For the pools that `--keep` scales by count. */
const SLOTS = 4;
/** What the service's requests take. */
const CORES = [0.7, 4.4, 0.3];
/** Long enough for a change of use to be measured twice and planned for. */
const QUIET_MS = 2000;
const POLL_MS = 100;
const HOW_FOR_REAL = [
  'To do the same for real:',
  '  1. poolscale init                     writes a config and a rule for your cloud and cluster',
  '  2. poolscale rule apply web.yaml      saves the rule',
  '  3. poolscale plan                     shows what a pass would do, and changes nothing',
  '  4. poolscale daemon                   (or npm start) keeps the pools in size',
];

const flagsSchema = z.object({
  '--port': z.coerce.number().int().min(0).max(65_535).default(0),
  '--token': tokenSchema.optional(),
});

export interface DemoFlags {
  keep?: boolean;
  port?: string;
  token?: string;
}

export async function demo({ flags, out, signal, redactor }: Invocation<DemoFlags>): Promise<void> {
  const { '--port': port, '--token': token } = validate(flagsSchema, { '--port': flags.port, '--token': flags.token });
  out.line('Demo: the real daemon and a real MongoDB, on a simulated cloud and cluster. Nothing is rented.');
  const dataDir = await mkdtemp(join(tmpdir(), 'poolscale-demo-'));
  const ending = new AbortController();
  signal.addEventListener('abort', () => ending.abort());
  const cloud = new SimulatedCloud(systemClock);
  const options = flags.keep ? { bootMs: 4000, slots: SLOTS } : { bootMs: 1000, slots: Infinity };
  const cluster = new ServiceCluster(cloud, systemClock, options);
  let app: App | undefined;
  let server: Server | undefined;
  try {
    app = await openApp(parseConfig({ installation: 'demo', dataDir, interval: '0.5s' }, 'the demo', {}), {
      signal: ending.signal,
      redactor,
      log: narrator(out),
      plugins: {
        iaas: new Map([['simulated', { driver: cloud, defaults: {} }]]),
        provisioners: new Map([['simulated', cluster]]),
      },
    });
    const daemon = new Daemon(app);
    const listen = { host: '127.0.0.1', port };
    server = await startServer(app, daemon, { listen, token, source: '--port:', simulated: true });
    for (const rule of flags.keep ? WAVE_RULES : [ruleByUse(POOL, SERVICE)]) await app.rules.save(rule, app.owner);
    const { url } = server;
    if (flags.keep) {
      out.result({ url }, `The dashboard is at ${url} until you press Ctrl-C.`);
      await Promise.all([playWaves(cluster, systemClock, ending.signal), daemon.run()]);
      return;
    }
    out.line(`The dashboard is at ${url} while this runs; "poolscale demo --keep" keeps it running.`);
    out.line(`Service ${SERVICE} reserves nothing. Its rule asks for 0.4 cores a replica, and nodes at most 70% busy.`);
    await play(app, daemon, cluster, out, ending);
    const events = await app.history.list({ limit: 50 });
    out.result(events.map(withId), () => ['', ...HOW_FOR_REAL].forEach((line) => out.line(line)));
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await server?.close();
    await app?.close();
    await rm(dataDir, { recursive: true, force: true });
  }
}

/** Changes the load, each time once the daemon has come to rest. */
async function play(
  app: App,
  daemon: Daemon,
  cluster: ServiceCluster,
  out: Output,
  ending: AbortController,
): Promise<void> {
  const isBusy = async (): Promise<boolean> =>
    (await app.events.unfinished()).length > 0 ||
    (await app.pools.list(POOL)).some(({ surplusSince, services }) => surplusSince ?? services?.[SERVICE]?.enough);
  let running: Promise<void> | undefined;
  try {
    for (const cores of CORES) {
      cluster.setWork(POOL, SERVICE, cores);
      out.line();
      out.line(`Requests now take ${cores} cores.`);
      running ??= daemon.run();
      let busyAt = app.clock.now();
      while (app.clock.now() - busyAt < QUIET_MS) {
        if (cluster.pendingOf(POOL).length > 0 || (await isBusy())) busyAt = app.clock.now();
        await app.clock.sleep(POLL_MS, ending.signal);
      }
      const nodes = cluster
        .nodesOf(POOL)
        .map((node) => `[${'#'.repeat(node.units.length)} ${Math.round((100 * cluster.useOf(node)) / NODE_CORES)}%]`);
      out.line(`Pool ${POOL} has ${plural(nodes.length, 'node')}: ${nodes.join(' ')}`);
    }
  } finally {
    ending.abort();
    await running;
  }
}

/** Shows each event's decision and the end of each machine's story, where the daemon would log every step. */
function narrator(out: Output): pino.Logger {
  const write = (line: string): void => {
    const { msg, event, machine, pool } = JSON.parse(line) as Record<string, string | undefined> & { msg: string };
    const isDecision =
      event !== undefined && machine === undefined && /^\w+: /.test(msg) && !msg.includes(': replicas set');
    if (pool === undefined || isDecision || /: (joined|destroyed)/.test(msg))
      out.line(`  ${machine ? '  ' : ''}${msg}`);
  };
  return pino({}, { write });
}
