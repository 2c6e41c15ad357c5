import type { App, AppOptions } from '../app/open.js';
import type { Redactor } from '../util/redactor.js';
import type { Output } from './output.js';

/** What each command is run with. */
export interface Invocation<Flags = object> {
  args: string[];
  flags: Flags;
  /** The value of `--config`. */
  configFile?: string;
  out: Output;
  redactor: Redactor;
  /** Aborts on SIGINT or SIGTERM. */
  signal: AbortSignal;
}

/** 0 done, 1 failed. Bad input is an InputError, which exits 2. */
export type ExitStatus = 0 | 1;

/** Opens the config and the database for the length of `work`. Commands that need neither never load them. */
export async function withApp(
  { configFile, signal, redactor }: Invocation,
  work: (app: App) => Promise<ExitStatus>,
  options: Partial<AppOptions> = {},
): Promise<ExitStatus> {
  const [{ loadConfig }, { openApp }] = await Promise.all([import('../app/config/load.js'), import('../app/open.js')]);
  const app = await openApp(await loadConfig(configFile, process.env), { signal, redactor, ...options });
  try {
    if (!app.config.exists)
      app.log.warn(`there is no ${app.config.file} here, so the defaults are used; --config names another file`);
    return await work(app);
  } finally {
    await app.close();
  }
}
