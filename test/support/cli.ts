import { type ChildProcess, fork, spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';

export const BIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const HOST = fileURLToPath(new URL('command-host.mjs', import.meta.url));

interface Ended {
  status: number | null;
  stdout: string;
  stderr: string;
}

const idleHosts: ChildProcess[] = [];

/** Runs a command in a process that has the program loaded already. */
function runHosted(command: { args: string[]; cwd: string; env: object }, busy: Set<ChildProcess>) {
  const host = idleHosts.pop() ?? fork(HOST, { env: {}, execArgv: [], stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
  busy.add(host);
  return new Promise<Ended>((resolve) => {
    const died = (status: number | null) => resolve({ status, stdout: '', stderr: 'the process ended early' });
    host.once('exit', died).once('message', ({ ended, isSpent }: { ended: Ended; isSpent: boolean }) => {
      host.off('exit', died);
      busy.delete(host);
      if (!isSpent) idleHosts.push(host);
      resolve(ended);
    });
    host.send(command);
  });
}

export type Workspace = ReturnType<typeof newWorkspace>;

/**
 * A scratch folder in which the built command line runs, with that folder as its home and a bare environment.
 * `config` becomes its `poolscale.yaml`; give it a `mongodb.url` from `startMongo`, or leave that out for the embedded one.
 */
export function newWorkspace(config?: object, extraEnv: Record<string, string | undefined> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'poolscale-test-'));
  const { PATH, LD_LIBRARY_PATH, MONGOMS_SYSTEM_BINARY } = process.env;
  const env = {
    PATH,
    LD_LIBRARY_PATH,
    MONGOMS_SYSTEM_BINARY,
    MONGOMS_RUNTIME_DOWNLOAD: 'false',
    HOME: folder,
    TZ: 'UTC',
    ...extraEnv,
  };
  const running = new Set<ReturnType<typeof start>>();
  const hosts = new Set<ChildProcess>();

  /** Writes a file, as YAML unless it is text or bytes, and returns its path. */
  function write(name: string, content: unknown) {
    const path = join(folder, name);
    writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : stringify(content));
    return path;
  }

  /** Starts a command and lets it run. `output` grows as it prints. */
  function start(...args: string[]) {
    const child = spawn(process.execPath, [BIN, ...args], { cwd: folder, env, stdio: ['ignore', 'pipe', 'pipe'] });
    const output = { stdout: '', stderr: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
    const ended = new Promise<Ended>((resolve) => child.on('close', (status) => resolve({ status, ...output })));
    const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
      child.kill(signal);
      return ended;
    };
    const command = { child, output, ended, stop };
    running.add(command);
    return command;
  }

  /** Runs a command to its end. Node reads its own variables only as it starts. */
  const run = (...args: string[]) =>
    Object.keys(env).some((name) => name.startsWith('NODE_'))
      ? start(...args).ended
      : runHosted({ args, cwd: folder, env }, hosts);

  /** Runs a command with `--json`, requires it to succeed, and parses what it prints. */
  async function json(...args: string[]) {
    const { status, stdout, stderr } = await run(...args, '--json');
    if (status !== 0) throw new Error(`poolscale ${args.join(' ')} exited with ${status}:\n${stdout}\n${stderr}`);
    return JSON.parse(stdout);
  }

  if (config) write('poolscale.yaml', config);
  return {
    folder,
    env,
    write,
    start,
    run,
    json,
    applyRules: (rules: unknown) => json('rule', 'apply', write('rules.yaml', rules)),
    async remove() {
      for (const host of hosts) host.kill('SIGKILL');
      await Promise.all([...running].map((command) => command.stop('SIGKILL')));
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
