import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import type { Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { msLeft, withDeadline } from './deadline.js';
import { codeOf } from './errors.js';
import { formatSize } from './format.js';
import { killSession } from './process-tree.js';
import type { Watch } from './watchdog.js';

const KEPT_STDERR = 4000;
const LINGER_MS = 1000;
/** The built file, also where this one runs from its source. */
const WATCHDOG = fileURLToPath(new URL('../../dist/util/watchdog.js', import.meta.url));
/** Lets this process be the one that kills, so that it can report the limit as the cause. */
const WATCHDOG_LAG_MS = 200;

export interface Program {
  /** The program and its arguments. No shell is involved. */
  command: string[];
  /** Its working folder, which a relative program's path starts from. */
  folder: string;
  env: Record<string, string | undefined>;
  timeoutMs: number;
  maxOutput: number;
  /** What it leaves running when it ends is wanted, and has no time limit. */
  leavesChildren?: boolean;
}

export interface ProgramResult {
  ok: boolean;
  stdout: string;
  /** How it ended and the last that it said on standard error, for a message. */
  ending: string;
}

/** The program could not be started, so it has done nothing. */
export class NotStartedError extends Error {
  override name = 'NotStartedError';
}

/** Runs a program with JSON on its standard input. Past a limit, or on an abort, it and its children are killed. */
export function runProgram(program: Program, input: unknown, signal: AbortSignal): Promise<ProgramResult> {
  // Its arguments may hold a token, so no message has them.
  const [what = ''] = program.command;
  return withDeadline({ what, ms: program.timeoutMs, signal }, (bounded) => run(program, input, bounded));
}

let watchdog: Writable | undefined;

/** The input of this process's one watchdog. */
function watchdogInput(): Writable {
  if (watchdog?.writable) return watchdog;
  const child = spawn(process.execPath, [WATCHDOG], { cwd: '/', detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
  // The next program starts another.
  child.on('error', () => undefined).unref();
  return (watchdog = child.stdin.on('error', () => undefined));
}

function watch(order: Watch): void {
  watchdogInput().write(`${JSON.stringify(order)}\n`);
}

function run(
  { command: [file = '', ...args], folder, env, maxOutput, leavesChildren }: Program,
  input: unknown,
  signal: AbortSignal,
): Promise<ProgramResult> {
  return new Promise((resolve, reject) => {
    const notStarted = (error: unknown): void =>
      reject(new NotStartedError(`can't run ${file} (${codeOf(error)}); check that it exists and is executable`));
    const mark = `POOLSCALE_RUN_${randomBytes(8).toString('hex')}`;
    let child: ChildProcessWithoutNullStreams;
    try {
      // Before it starts too, since this process may be killed before it can tell the id.
      watch({ mark, known: [], ms: msLeft(signal) + WATCHDOG_LAG_MS, leavesChildren });
      // In a session of its own: Ctrl-C must not cut it short, and a kill must reach its children.
      child = spawn(file, args, { cwd: folder, env: { ...env, [mark]: '1' }, detached: true });
    } catch (error) {
      return notStarted(error);
    }
    const tree = child.pid === undefined ? undefined : { pid: child.pid, mark, known: [] };
    if (tree) watch({ ...tree, ms: msLeft(signal) + WATCHDOG_LAG_MS, leavesChildren });
    const chunks: Buffer[] = [];
    let length = 0;
    let stderr = '';
    const kill = (reason: Error): void => {
      // A child with a session of its own has a moment to notice and clean up, though never past the limit.
      if (tree) watch({ ...killSession(tree), ms: Math.max(0, Math.min(LINGER_MS, msLeft(signal))) });
      child.stdout.destroy();
      reject(reason);
    };
    const abort = (): void => kill(signal.reason as Error);
    const settle = (code: number | null, killedBy: string | null): void => {
      signal.removeEventListener('abort', abort);
      const said = stderr.trim().split('\n').slice(-5).join(' ');
      const ending = `${killedBy ? `was killed by ${killedBy}` : `exited with ${code}`}${said && `: ${said}`}`;
      // The decoder drops a byte order mark.
      resolve({ ok: code === 0, stdout: new TextDecoder().decode(Buffer.concat(chunks)), ending });
    };
    signal.addEventListener('abort', abort, { once: true });
    child.on('error', notStarted);
    child.on('close', settle);
    // Something that it left running may hold its output open for good.
    child.on('exit', () => {
      const stopReading = (): void => [child.stdout, child.stderr].forEach((stream) => stream.destroy());
      const timer = setTimeout(() => setImmediate(stopReading), LINGER_MS);
      child.on('close', () => clearTimeout(timer));
    });
    child.stdout.on('data', (chunk: Buffer) => {
      length += chunk.length;
      if (length > maxOutput) kill(new Error(`${file} printed over ${formatSize(maxOutput)}`));
      else chunks.push(chunk);
    });
    child.stderr.setEncoding('utf8').on('data', (text: string) => (stderr = (stderr + text).slice(-KEPT_STDERR)));
    // It need not read its input.
    child.stdin.on('error', () => undefined).end(`${JSON.stringify(input)}\n`);
  });
}
