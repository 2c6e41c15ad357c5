import type { Command } from 'commander';
import type { App, AppOptions } from '../app/open.js';
import { lazy } from '../util/collections.js';
import type { Redactor } from '../util/redactor.js';
import { Output } from './output.js';

/** What each command is run with. */
export interface Invocation<Flags = object> {
  args: string[];
  flags: Flags;
  /** The value of `--config`. */
  configFile?: string;
  out: Output;
  redactor: Redactor;
  /** Aborts on SIGINT or SIGTERM. Until this is read or the app is opened, a signal just ends the process. */
  signal: AbortSignal;
  /** Opens the config and the database until the command ends. Commands that need neither never load them. */
  openApp: (options?: Partial<AppOptions>) => Promise<App>;
  /** Closes them earlier. */
  closeApp: () => Promise<void>;
}

/** 0 done, as is nothing, and 1 failed. Bad input is an InputError, which exits 2. */
export type ExitStatus = 0 | 1;
export type Handler = (invocation: Invocation<never>) => Promise<ExitStatus | void>;

export interface Process {
  redactor: Redactor;
  stopOnSignals: () => AbortSignal;
}

export async function invoke(command: Command, handler: Handler, { redactor, stopOnSignals }: Process): Promise<void> {
  const { config, json } = command.optsWithGlobals<{ config?: string; json?: boolean }>();
  const signal = lazy(stopOnSignals);
  let app: App | undefined;
  const invocation: Invocation<never> = {
    args: command.args,
    flags: command.opts<never>(),
    configFile: config,
    out: new Output(json === true, (data) => redactor.redactAll(data)),
    redactor,
    get signal() {
      return signal();
    },
    async openApp(options) {
      const all = { signal: signal(), redactor, ...options };
      const [{ loadConfig }, { openApp }] = await Promise.all([
        import('../app/config/load.js'),
        import('../app/open.js'),
      ]);
      app = await openApp(await loadConfig(config, process.env), all);
      if (!app.config.exists)
        app.log.warn(`there is no ${app.config.file} here, so the defaults are used; --config names another file`);
      return app;
    },
    async closeApp() {
      await app?.close();
      app = undefined;
    },
  };
  process.exitCode = (await handler(invocation).finally(invocation.closeApp)) ?? 0;
}
