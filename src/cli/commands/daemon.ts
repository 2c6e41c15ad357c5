import { setFlagsFromString } from 'node:v8';
import { locateConfig } from '../../app/config/load.js';
import type { App } from '../../app/open.js';
import { Daemon } from '../../scaler/daemon.js';
import type { Server } from '../../server/server.js';
import { InputError } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { VERSION } from '../../util/version.js';
import type { Invocation } from '../invocation.js';

export async function daemon(invocation: Invocation): Promise<void> {
  const { file, expected } = locateConfig(invocation.configFile, process.env);
  if (!expected)
    throw new InputError(`${file}: no such file; write one, name another with --config, or try "poolscale demo"`);
  // On a host with much memory V8 lets the heap grow to four times what is live before it collects.
  setFlagsFromString('--heap-growing-percent=20');
  const { signal } = invocation;
  try {
    const app = await invocation.openApp({ waitForDatabase: true });
    const { cron, interval } = app.config;
    const passes = new Daemon(app, { cron });
    const server = await serve(app, passes);
    const schedule = cron === undefined ? `every ${formatDuration(interval)}` : `on "${cron}"`;
    app.log.info(`poolscale ${VERSION} started as installation ${app.installation}; a pass ${schedule}`);
    if (app.database.embeddedUrl) app.log.info(`the embedded database is at ${app.database.embeddedUrl}`);
    if (server) app.log.info(`the dashboard and the API are at ${server.url}`);
    const rules = await app.rules.list().catch(() => undefined);
    if (rules?.length === 0) app.log.warn('there is no rule yet; save one with "poolscale rule apply"');
    await passes.run().finally(() => server?.close());
    // Without a signal, it has stopped because its database is no longer its own.
    if (!signal.aborted) app.shutdown.throwIfAborted();
    app.log.info('stopped');
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/** What `npm start` runs. */
export async function start(invocation: Invocation): Promise<void> {
  const { expected } = locateConfig(invocation.configFile, process.env);
  return expected ? daemon(invocation) : (await import('./demo.js')).demo(invocation);
}

async function serve(app: App, passes: Daemon): Promise<Server | undefined> {
  const { http, file } = app.config;
  if (!http) return undefined;
  const { startServer } = await import('../../server/server.js');
  return startServer(app, passes, { ...http, source: `${file}: http.listen` });
}
