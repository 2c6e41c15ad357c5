import { spawn } from 'node:child_process';
import { readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { diagnose, IN_USE } from './diagnose.js';
import { dial, type Layout } from './layout.js';

const POLL_MS = 40;
/** How long a mongod whose keeper was killed may take to finish starting or stopping. */
const PREDECESSOR_MS = 30_000;
const RETRY_MS = 500;

async function isListening(layout: Layout): Promise<boolean> {
  const socket = await dial(layout.mongodSocket);
  socket?.destroy();
  return socket !== undefined;
}

/** Starts mongod unless it runs already, as it does after its keeper was killed. */
export async function startMongod(binary: string, layout: Layout): Promise<void> {
  for (const giveUpAt = Date.now() + PREDECESSOR_MS; !(await isListening(layout)); await sleep(RETRY_MS)) {
    const ending = await launch(binary, layout);
    if (ending === undefined) return;
    const cause = (await diagnose(layout)) ?? ending;
    if (cause !== IN_USE || Date.now() > giveUpAt)
      throw new Error(`the embedded database did not start: ${cause} (${binary}; its log is ${layout.log})`);
  }
}

/** Resolves once it listens, or with how it ended. */
async function launch(binary: string, layout: Layout): Promise<string | undefined> {
  await rename(layout.log, `${layout.log}.1`).catch(() => undefined);
  const args = ['--dbpath', layout.data, '--logpath', layout.log, '--quiet', '--bind_ip', layout.mongodSocket];
  const small = [
    '--nounixsocket',
    '--wiredTigerCacheSizeGB',
    '0.25',
    '--setParameter',
    'diagnosticDataCollectionEnabled=false',
  ];
  const child = spawn(binary, [...args, ...small], { stdio: ['ignore', 'ignore', 'pipe'] });
  let output = '';
  let ending: string | undefined;
  child.stderr.on('data', (chunk: Buffer) => (output = (output + chunk.toString()).slice(-500)));
  child.on('error', (error) => (ending = error.message));
  child.on('close', (code, signal) => (ending ??= `it ended with ${signal ?? `status ${code}`} ${output}`.trim()));
  while (!(await isListening(layout))) {
    if (ending !== undefined) return ending;
    await sleep(POLL_MS);
  }
  return undefined;
}

/** Resolves once mongod has closed its files. */
export async function stopMongod(layout: Layout): Promise<void> {
  // mongod keeps its process id in this file and empties it last of all.
  const owner = async (): Promise<number> =>
    Number(await readFile(join(layout.data, 'mongod.lock'), 'utf8').catch(() => ''));
  const pid = await owner();
  // After a crash the file names a process id that may be another program's by now.
  if (!pid || !(await isListening(layout))) return;
  for (let signal: 'SIGTERM' | 0 = 'SIGTERM'; (await owner()) === pid; signal = 0) {
    try {
      process.kill(pid, signal);
    } catch {
      return;
    }
    await sleep(POLL_MS);
  }
}
