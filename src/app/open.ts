import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { RecentDays } from '../backtest/recent-days.js';
import { DatabaseClock } from '../db/clock.js';
import { type Database, openDatabase, UnreachableError } from '../db/database.js';
import { readMeta } from '../db/meta.js';
import { checkSchema, expireEventsAfter, prepareSchema, SCHEMA_VERSION } from '../db/schema.js';
import { Forecasts } from '../demand/forecast/forecasts.js';
import { LoadStore } from '../demand/load/store.js';
import { createQueue } from '../demand/queue.js';
import { createSource } from '../demand/source/source.js';
import { History } from '../events/history.js';
import { processOwner } from '../events/owner.js';
import { EventStore } from '../events/store.js';
import { Cloud } from '../iaas/cloud.js';
import { PriceBook } from '../iaas/price-book.js';
import { Secrets } from '../iaas/secrets.js';
import { Ledger } from '../machines/ledger.js';
import type { Rule } from '../model/rule.js';
import { RuleStore } from '../rules/store.js';
import type { Hooks, ScalerContext } from '../scaler/context.js';
import { passGapOf } from '../scaler/daemon.js';
import { News } from '../scaler/news.js';
import { PoolStore } from '../scaler/pool-store.js';
import { SteadyPools } from '../scaler/read/steady.js';
import { Sampler } from '../scaler/usage/sampler.js';
import { SampleStore } from '../scaler/usage/samples.js';
import { Notifier } from '../server/notify/notifier.js';
import type { Redactor } from '../util/redactor.js';
import { runProgram } from '../util/run-program.js';
import { Turns } from '../util/turns.js';
import type { Config } from './config/load.js';
import { createLogger } from './config/log.js';
import { addKnownSecrets } from './config/schema.js';
import { claim, dataDirOf, type Home, openHome } from './installation.js';
import { loadPlugins, type Plugins } from './plugins.js';

const RECONNECT_MS = 2000;
const MOST_HOOK_OUTPUT = 16 * 1024 * 1024;

/** poolscale put together from a config, with its database open. */
export interface App extends ScalerContext, Omit<Home, 'installation'> {
  config: Config;
  history: History;
  notifier: Notifier;
  replayRecentDays(pool: string, draft: Rule): Promise<RecentDays>;
  close(): Promise<void>;
}

export interface AppOptions {
  signal: AbortSignal;
  redactor: Redactor;
  /** Keep trying a database that is away. */
  waitForDatabase?: boolean;
  /** Leave the database as it is, even if it has not been prepared. */
  readOnly?: boolean;
  /** Open this installation's database too, for `rename`. */
  renameFrom?: string;
  /** Instead of the config's. */
  plugins?: Plugins;
  database?: Database;
  log?: Logger;
}

export async function openApp(config: Config, options: AppOptions): Promise<App> {
  const { redactor } = options;
  addKnownSecrets(config, redactor);
  const secrets = new Secrets(config.secrets, config.folder, redactor);
  const log = options.log ?? (await createLogger(config.log, redactor));
  const clock = new DatabaseClock();
  const plugins = options.plugins ?? (await loadPlugins(config, { log, clock, redactor }));
  const closePlugins = (): Promise<unknown> =>
    Promise.allSettled([...plugins.provisioners.values()].map(async (provisioner) => provisioner.close?.()));
  const home = await openHome(config, {
    ...options,
    log,
    connect: async (dataDir) => options.database ?? connect({ ...config, dataDir }, log, clock, options),
  }).catch(async (error: unknown) => {
    await closePlugins();
    throw error;
  });
  const { database } = home;
  const { name: installation, formerNames } = home.installation;
  const { db } = database;

  const stopping = new AbortController();
  const shutdown = stopping.signal;
  const stop = (): void => stopping.abort(options.signal.reason);
  setMaxListeners(0, shutdown);
  options.signal.addEventListener('abort', stop);
  if (options.signal.aborted) stop();
  let notifier: Notifier | undefined;
  const forPrices = { db, clock, log, signal: shutdown, readOnly: options.readOnly };
  const priceBooks = new Map(
    [...plugins.iaas].map(([name, { driver }]) => [name, driver.prices && new PriceBook(driver.prices, forPrices)]),
  );
  const close = async (): Promise<void> => {
    await Promise.all([notifier?.close(), ...[...priceBooks.values()].map(async (book) => book?.close())]);
    options.signal.removeEventListener('abort', stop);
    stop();
    await closePlugins();
    await database.close();
  };
  const leave = (cause: string): never => {
    const error = new Error(`${cause}; check installation in ${config.file}, and start again`);
    stopping.abort(error);
    throw error;
  };
  const checkDatabase = async (): Promise<void> => {
    // Every older version can be read as it is, so `check` need not wait for a migration.
    const schema = options.readOnly ? readMeta(db, SCHEMA_VERSION) : checkSchema(db);
    const [meta] = await Promise.all([schema, clock.synchronise(db)]);
    if (meta?.named && meta.installation !== installation)
      leave(`the database's installation was renamed from ${installation} to ${meta.installation}`);
    if (dataDirOf(config, config.installation) !== home.dataDir)
      leave(`installation ${installation} has taken over another database`);
    if (meta || options.readOnly) return;
    // It was dropped. Keeping the installation is what lets the machines be found again.
    await prepareSchema(db, installation, { signal: shutdown });
    await Promise.all([claim(db, config, { signal: shutdown }), expireEventsAfter(db, config.eventRetention)]);
  };

  try {
    if (!options.readOnly) await clock.synchronise(db);
    // A rename may yet be refused, or be a dry run.
    if (!options.readOnly && !home.rename) await expireEventsAfter(db, config.eventRetention);
    const events = new EventStore(db, clock);
    const loads = new LoadStore(db, clock, config.loadRetention);
    const forClouds = { installation, formerNames, clock, signal: shutdown };
    const forQueues = { folder: config.folder, clock, shutdown };
    const news = new News(log);
    const { provisioners } = plugins;
    const running = {
      provisioners,
      settings: config,
      passGap: passGapOf(config, clock),
      observing: new Set<never>(),
      clock,
      log,
      redactor,
      shutdown,
    };
    notifier = new Notifier({ ...running, installation, news }, db, config.webhooks);
    const app: App = {
      ...home,
      ...running,
      config,
      close,
      history: new History(db),
      news,
      notifier,
      async replayRecentDays(pool, draft) {
        return (await import('../backtest/recent-days.js')).replayRecentDays(app, pool, draft);
      },
      installation,
      owner: processOwner(),
      rules: new RuleStore(db, events),
      ledger: new Ledger(db, clock),
      events,
      pools: new PoolStore(db),
      loads,
      forecasts: new Forecasts(loads),
      sampler: new Sampler(running, new SampleStore(db)),
      checkDatabase,
      clouds: new Map(
        [...plugins.iaas].map(([name, iaas]) => [name, new Cloud(iaas, forClouds, priceBooks.get(name))]),
      ),
      queues: new Map(Object.entries(config.demand).map(([pool, own]) => [pool, createQueue(pool, own, forQueues)])),
      signals: new Map(
        Object.entries(config.signals).map(([signal, own]) => [signal, createSource(own, config.folder, { signal })]),
      ),
      turns: new Turns(),
      steady: new SteadyPools(),
      hooks: (pool) => hooksOf(config, pool),
      secrets,
    };
    return app;
  } catch (error) {
    await close();
    throw error;
  }
}

function hooksOf({ hooks: { timeout, pools, ...common }, folder }: Config, pool: string): Hooks {
  const limits = { folder, env: process.env, timeoutMs: timeout * 1000, maxOutput: MOST_HOOK_OUTPUT };
  const commands = Object.entries({ ...common, ...(Object.hasOwn(pools, pool) && pools[pool]) });
  return Object.fromEntries(
    commands.map(([name, command]) => [
      name,
      command ? (input: object, signal: AbortSignal) => runProgram({ command, ...limits }, input, signal) : undefined,
    ]),
  );
}

async function connect(config: Config, log: Logger, clock: DatabaseClock, options: AppOptions): Promise<Database> {
  for (;;) {
    try {
      return await openDatabase(config, log, options.signal);
    } catch (error) {
      if (!options.waitForDatabase || !(error instanceof UnreachableError)) throw error;
      log.error(`${error.message}; trying again`);
      await clock.sleep(RECONNECT_MS, options.signal);
    }
  }
}
