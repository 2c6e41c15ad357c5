import { randomUUID } from 'node:crypto';
import type { Db } from 'mongodb';
import { systemClock } from '../util/clock.js';
import { messageOf } from '../util/errors.js';
import { META, metaOf, readMeta } from './meta.js';
import { LEASE_HOLDS } from './queries.js';

const LEASE_MS = 30_000;
const POLL_MS = 200;

/** Takes the stored data from one schema version to the next. */
export interface Migration {
  description: string;
  /**
   * There are no transactions, so it may be cut short and run again: each write must match only data in the old form.
   * Await `fence` between writes. It rejects once another instance has taken over.
   */
  run(db: Db, fence: () => Promise<void>): Promise<void>;
}

export interface MigrateOptions {
  signal?: AbortSignal;
  progress?: (message: string) => void;
  /** How soon another instance takes over from one that died. */
  leaseMs?: number;
}

class TakenOverError extends Error {}

/** Brings the database to version `migrations.length + 1`. Of several instances, one migrates and the others wait. */
export async function migrate(db: Db, migrations: readonly Migration[], options: MigrateOptions = {}): Promise<void> {
  let awaited: number | undefined;
  for (;;) {
    const meta = await readMeta(db, migrations.length + 1);
    const migration = meta && migrations[meta.schemaVersion - 1];
    if (!migration) return;
    const to = meta.schemaVersion + 1;
    if (await tryMigration(db, migration, to, options)) continue;
    if (awaited !== to) options.progress?.(`waiting for another instance to migrate to version ${to}`);
    awaited = to;
    await systemClock.sleep(POLL_MS, options.signal);
  }
}

/** One attempt at one migration, under a lease on the database's clock. False if another instance has the lease. */
async function tryMigration(db: Db, migration: Migration, to: number, options: MigrateOptions): Promise<boolean> {
  const { signal, progress, leaseMs = LEASE_MS } = options;
  const [meta, holder] = [metaOf(db), randomUUID()];
  const leaseUntil = { $add: ['$$NOW', leaseMs] };
  // A missing field sorts before every date.
  const free = { ...META, schemaVersion: to - 1, $expr: { $lte: ['$migration.leaseUntil', '$$NOW'] } };
  const claim = await meta.updateOne(free, [{ $set: { migration: { to, holder, leaseUntil } } }]);
  if (claim.matchedCount === 0) return false;

  const held = { ...META, 'migration.holder': holder };
  const fence = async (): Promise<void> => {
    signal?.throwIfAborted();
    const extension = await meta.updateOne(held, [{ $set: { 'migration.leaseUntil': leaseUntil } }]);
    if (extension.matchedCount === 0) throw new TakenOverError();
  };
  const heartbeat = setInterval(() => void fence().catch(() => undefined), leaseMs / 4);
  try {
    await waitForEvents(db, options);
    progress?.(`migrating the database to version ${to}: ${migration.description}`);
    await fence();
    await migration.run(db, fence);
    await meta.updateOne(held, { $set: { schemaVersion: to }, $unset: { migration: '' } });
  } catch (error) {
    if (error instanceof TakenOverError) return true;
    const letGo = { $set: { 'migration.holder': '', 'migration.leaseUntil': new Date(0) } };
    await meta.updateOne(held, letGo).catch(() => undefined);
    signal?.throwIfAborted();
    const message = `the migration to version ${to} failed (${messageOf(error)}); the next start takes it up again`;
    throw new Error(message, { cause: error });
  } finally {
    clearInterval(heartbeat);
  }
  return true;
}

/** An older instance decides nothing once it sees the claim, but its running events still write the old form. */
async function waitForEvents(db: Db, { signal, progress }: MigrateOptions): Promise<void> {
  for (let polls = 0; await db.collection('events').findOne(LEASE_HOLDS); polls++) {
    if (polls === 0) progress?.("waiting for an older poolscale's events to end; stopping it is quicker");
    await systemClock.sleep(POLL_MS, signal);
  }
}
