import type { Command } from 'commander';
import type { App, AppOptions } from '../app/open.js';
import { lazy } from '../util/collections.js';
import { InputError, messageOf } from '../util/errors.js';
import { printable } from '../util/format.js';
import { Redactor } from '../util/redactor.js';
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
type Handler = (invocation: Invocation) => Promise<ExitStatus | void>;

/** How long a stop may take before the process just ends. Whatever it was doing is resumable. */
const STOP_GRACE_MS = 20_000;
/** The commands that are in another's file. */
const FILES: Record<string, string> = { resume: 'pause', start: 'daemon', restore: 'backup', down: 'up' };

/** `rule list` is the export `list` of commands/rule.ts, and `run-once` is `runOnce` of commands/run-once.ts. */
async function handlerOf(command: Command): Promise<Handler> {
  const first = (command.parent?.parent ? command.parent : command).name();
  const handlers = (await import(`./commands/${FILES[first] ?? first}.js`)) as Record<string, Handler>;
  return handlers[command.name().replace(/-(\w)/g, (_, letter: string) => letter.toUpperCase())] as Handler;
}

function stopOnSignals(): AbortSignal {
  const stopping = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      stopping.abort(new Error(`stopped by ${name}`));
      setTimeout(() => process.exit(0), STOP_GRACE_MS).unref();
    });
  }
  return stopping.signal;
}

/** Runs a command that has been parsed, reports its failure, and sets the exit status. */
export async function invoke(command: Command): Promise<void> {
  const redactor = new Redactor();
  const { config, json } = command.optsWithGlobals<{ config?: string; json?: boolean }>();
  const signal = lazy(stopOnSignals);
  let app: App | undefined;
  const invocation: Invocation = {
    args: command.args,
    flags: command.opts(),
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
  try {
    const handler = await handlerOf(command);
    process.exitCode = (await handler(invocation).finally(invocation.closeApp)) ?? 0;
  } catch (error) {
    const lines = redactor.redact(messageOf(error)).split('\n').map(printable);
    process.stderr.write(`poolscale: ${lines.join('\n')}\n`);
    process.exitCode = error instanceof InputError ? 2 : 1;
  }
}
