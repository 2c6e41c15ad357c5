import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Logger } from 'pino';
import { lock } from 'proper-lockfile';
import { systemClock } from '../../util/clock.js';
import { unlessAborted } from '../../util/deadline.js';
import { codeOf, messageOf } from '../../util/errors.js';
import { findMongod } from './binary.js';
import { dial, type Layout, prepareLayout } from './folders.js';
import { DISK_FULL, isShortOfSpace } from './mongod.js';

const KEEPER = fileURLToPath(new URL('keeper.js', import.meta.url));
const POLL_MS = 25;
const REATTACH_MS = 2000;
const LOCK_POLL_MS = 100;
const STALE_LOCK_MS = 10_000;

export interface EmbeddedDatabase {
  url: string;
  /** If this was the last user, resolves once mongod has stopped. */
  release(): Promise<void>;
}

/** Joins the users of the embedded database under `dataDir`, starting it if there are none. */
export async function attachEmbedded(dataDir: string, log: Logger, signal: AbortSignal): Promise<EmbeddedDatabase> {
  if (process.platform === 'win32') throw new Error('the embedded database needs Unix sockets; set mongodb.url');
  let layout: Layout;
  try {
    layout = prepareLayout(dataDir);
  } catch (error) {
    throw codeOf(error) ? unusable(dataDir, error) : error;
  }
  if (await isShortOfSpace(layout)) log.warn(`the disk that holds ${layout.root} is nearly full; free some space`);
  const released = new AbortController();
  let keeper = await reachKeeper(layout, dataDir, log, signal);

  const stayAttached = async (): Promise<void> => {
    while (!released.signal.aborted) {
      if (!keeper.closed) await new Promise((resolve) => keeper.once('close', resolve));
      try {
        await systemClock.sleep(REATTACH_MS, released.signal);
        keeper = await reachKeeper(layout, dataDir, log, released.signal);
      } catch (error) {
        if (!released.signal.aborted) log.error(messageOf(error));
      }
    }
  };
  void stayAttached();

  return {
    url: `mongodb://${encodeURIComponent(layout.mongodSocket)}/poolscale`,
    async release() {
      released.abort();
      if (!keeper.closed) await once(keeper.end(), 'close').catch(() => undefined);
    },
  };
}

function unusable(folder: string, cause: unknown): Error {
  const code = codeOf(cause);
  const advice = code === 'ENOSPC' || code === 'EDQUOT' ? DISK_FULL : 'set dataDir to a folder that you may write';
  return new Error(`can't use ${folder} (${code}); ${advice}`, { cause });
}

/** A lock that its holder has stopped refreshing is taken over. */
async function lockStart({ root }: Layout, signal: AbortSignal): Promise<() => Promise<void>> {
  const lockfilePath = join(root, 'starting.lock');
  for (;;) {
    try {
      // Losing it, after a stall, is harmless to the data: mongod has a lock of its own.
      const release = await lock(root, { lockfilePath, stale: STALE_LOCK_MS, onCompromised: () => undefined });
      return () => release().catch(() => undefined);
    } catch (error) {
      if (codeOf(error) !== 'ELOCKED') throw unusable(root, error);
    }
    // One from before the clock was set back would never look stale.
    const touchedAt = statSync(lockfilePath, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (touchedAt > Date.now() + STALE_LOCK_MS) rmSync(lockfilePath, { recursive: true, force: true });
    await systemClock.sleep(LOCK_POLL_MS, signal);
  }
}

async function reachKeeper(layout: Layout, dataDir: string, log: Logger, signal: AbortSignal): Promise<Socket> {
  // A keeper that is just leaving hangs up without a word; the next round starts a new one.
  for (;;) {
    signal.throwIfAborted();
    const keeper = (await dial(layout.keeperSocket)) ?? (await startKeeper(layout, dataDir, log, signal));
    const line = await unlessAborted(firstLine(keeper), signal).catch((error: unknown) => {
      keeper.destroy();
      throw error;
    });
    if (line === 'ready') return keeper;
    if (line !== '') throw new Error(line);
  }
}

function firstLine(socket: Socket): Promise<string> {
  return new Promise((resolve) => {
    socket.once('data', (chunk: Buffer) => resolve(chunk.toString().trim()));
    socket.once('close', () => resolve(''));
  });
}

async function startKeeper(layout: Layout, dataDir: string, log: Logger, signal: AbortSignal): Promise<Socket> {
  const finding = findMongod(process.env, (message) => log.info(message));
  const binary = await unlessAborted(finding, signal);
  const release = await lockStart(layout, signal);
  try {
    let socket = await dial(layout.keeperSocket);
    if (socket) return socket;
    // Detached, so that Ctrl-C in one terminal does not stop the database under a command in another.
    const child = spawn(process.execPath, [KEEPER, binary, dataDir], { detached: true, stdio: 'ignore', cwd: '/' });
    child.unref();
    while (!(socket = await dial(layout.keeperSocket))) {
      if (child.exitCode !== null || child.signalCode)
        throw new Error(`can't listen on ${layout.keeperSocket}; check dataDir`);
      await systemClock.sleep(POLL_MS, signal);
    }
    return socket;
  } finally {
    await release();
  }
}
