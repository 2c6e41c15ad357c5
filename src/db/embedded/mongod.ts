import { spawn } from 'node:child_process';
import { readFile, rename, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { dial, type Layout } from './folders.js';

const POLL_MS = 40;
/** How long a mongod whose keeper was killed may take to finish starting or stopping. */
const PREDECESSOR_MS = 30_000;
const RETRY_MS = 500;
const FRUGAL = ['--wiredTigerCacheSizeGB', '0.25', '--setParameter', 'diagnosticDataCollectionEnabled=false'];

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
  // This turns tcmalloc's per-CPU caches off. With them MongoDB 8.0 fails on Linux 6.19 to 7.0.13.
  const env = { ...process.env, GLIBC_TUNABLES: 'glibc.pthread.rseq=1' };
  const child = spawn(binary, [...args, '--nounixsocket', ...FRUGAL], { env, stdio: ['ignore', 'ignore', 'pipe'] });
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

/** mongod sets aside journal files of 100 MB each. */
const LEAST_FREE_BYTES = 100 * 2 ** 20;

export const DISK_FULL = 'the disk is full; free some space and try again';
const IN_USE = 'another mongod is using its data folder; stop that one, or set mongodb.url to it';

export async function isShortOfSpace({ root }: Layout): Promise<boolean> {
  const disk = await statfs(root).catch(() => undefined);
  return disk !== undefined && disk.blocks > 0 && disk.bavail * disk.bsize < LEAST_FREE_BYTES;
}

/** Why mongod ended as it started, and what to do about it. */
async function diagnose(layout: Layout): Promise<string | undefined> {
  const log = await readFile(layout.log, 'utf8').catch(() => '');
  const problems = log
    .split('\n')
    .filter((line) => /"s":"[EF]"/.test(line))
    .join('\n');
  if (/DBPathInUse|Another mongod instance/.test(problems)) return IN_USE;
  if (/featureCompatibilityVersion|Wrong mongod version|incompatible with|MustDowngrade/i.test(problems)) {
    const series = /version: \\"(\d+\.\d+)/.exec(problems)?.[1];
    const writer = series ? `MongoDB ${series}` : 'another MongoDB version';
    return `its data was written by ${writer}; set MONGOMS_SYSTEM_BINARY to a mongod of that version`;
  }
  if (/"id":12257600\b/.test(problems))
    return 'this mongod refuses this Linux kernel; upgrade the kernel past 7.0.13, or glibc to 2.35 or later';
  // On a full disk the log is the first thing that can't be written.
  const isFull = /No space left on device|Disk quota exceeded/i.test(problems) || (await isShortOfSpace(layout));
  return isFull ? DISK_FULL : undefined;
}
