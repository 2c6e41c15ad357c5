import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { addKnownSecrets } from '../config/known-secrets.js';
import type { Config } from '../config/load.js';
import { createLogger } from '../config/log.js';
import { Secrets } from '../config/secrets.js';
import { DatabaseClock } from '../db/clock.js';
import { type Database, openDatabase, UnreachableError } from '../db/database.js';
import { checkSchema, expireEventsAfter, prepareSchema } from '../db/schema.js';
import { createQueue, type Queue } from '../demand/queue.js';
import { History } from '../events/history.js';
import { processOwner } from '../events/owner.js';
import { EventStore } from '../events/store.js';
import { Forecasts } from '../forecast/forecasts.js';
import { Cloud } from '../iaas/cloud.js';
import { LoadStore } from '../load/store.js';
import { Ledger } from '../machines/ledger.js';
import { Notifier } from '../notify/notifier.js';
import { RuleStore } from '../rules/store.js';
import type { ScalerContext } from '../scaler/context.js';
import type { Hooks } from '../scaler/hooks.js';
import { News } from '../scaler/news.js';
import { passGapOf } from '../scaler/pace.js';
import { PoolStore } from '../scaler/pool-store.js';
import { PoolTurns } from '../scaler/turns.js';
import type { Redactor } from '../util/redactor.js';
import { runProgram } from '../util/run-program.js';
import { loadPlugins, type Plugins } from './plugins.js';

const RECONNECT_MS = 2000;
const MOST_HOOK_OUTPUT = 16 * 1024 * 1024;

/** poolscale put together from a config, with its database open. */
export interface App extends ScalerContext {
  config: Config;
  database: Database;
  history: History;
  notifier: Notifier;
  close(): Promise<void>;
}

export interface AppOptions {
  signal: AbortSignal;
  redactor: Redactor;
  /** Keep trying a database that is away. */
  waitForDatabase?: boolean;
  /** Leave the database as it is, even if it has not been prepared. */
  readOnly?: boolean;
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
  const database = options.database ?? (await connect(config, log, clock, options));
  const { db } = database;

  const stopping = new AbortController();
  const shutdown = stopping.signal;
  const stop = (): void => stopping.abort(options.signal.reason);
  setMaxListeners(0, shutdown);
  options.signal.addEventListener('abort', stop);
  if (options.signal.aborted) stop();
  let notifier: Notifier | undefined;
  const close = async (): Promise<void> => {
    await notifier?.close();
    options.signal.removeEventListener('abort', stop);
    stop();
    await Promise.allSettled([...plugins.provisioners.values()].map(async (provisioner) => provisioner.close?.()));
    await database.close();
  };
  const prepare = async (wanted: string | undefined): Promise<string> => {
    if (options.readOnly) return checkSchema(db).then((meta) => wanted ?? meta?.installation ?? 'new');
    const installation = await prepareSchema(db, wanted, { signal: shutdown, progress: (text) => log.info(text) });
    await Promise.all([expireEventsAfter(db, config.eventRetention), clock.synchronise(db)]);
    return installation;
  };

  try {
    const installation = await prepare(config.installation);
    const events = new EventStore(db, clock);
    const loads = new LoadStore(db, clock, config.loadRetention);
    const news = new News(log);
    notifier = new Notifier({ installation, news, redactor, clock, log, shutdown }, db, config.webhooks);
    return {
      config,
      database,
      close,
      history: new History(db),
      news,
      notifier,
      settings: config,
      passGap: passGapOf(config, clock),
      installation,
      owner: processOwner(),
      rules: new RuleStore(db, events),
      ledger: new Ledger(db, clock),
      events,
      pools: new PoolStore(db),
      loads,
      forecasts: new Forecasts(loads),
      async checkDatabase() {
        const [prepared] = await Promise.all([checkSchema(db), clock.synchronise(db)]);
        // It was dropped. Keeping the installation is what lets the machines be found again.
        if (!prepared) await prepare(installation);
      },
      clouds: new Map(
        [...plugins.iaas].map(([name, iaas]) => [name, new Cloud(iaas, { installation, clock, signal: shutdown })]),
      ),
      provisioners: plugins.provisioners,
      queues: queuesOf(config),
      turns: new PoolTurns(),
      hooks: hooksOf(config),
      secrets,
      redactor,
      clock,
      log,
      shutdown,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

function queuesOf({ demand, folder }: Config): Map<string, Queue> {
  return new Map(Object.entries(demand).map(([pool, settings]) => [pool, createQueue(pool, settings, folder)]));
}

function hooksOf({ hooks: { timeout, ...commands }, folder }: Config): Hooks {
  const limits = { folder, env: process.env, timeoutMs: timeout * 1000, maxOutput: MOST_HOOK_OUTPUT };
  return Object.fromEntries(
    Object.entries(commands).map(([name, command]) => [
      name,
      (input: object, signal: AbortSignal) => runProgram({ command, ...limits }, input, signal),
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
