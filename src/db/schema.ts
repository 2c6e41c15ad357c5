import type { Db, IndexDescription } from 'mongodb';
import { generateName, META, type Meta, metaOf, readMeta } from './meta.js';
import { migrate, type MigrateOptions } from './migrate.js';
import { MIGRATIONS } from './migrations.js';

export const SCHEMA_VERSION = MIGRATIONS.length + 1;

/** What makes an event a lock: no two documents can hold the same name in `locks`. */
export const LOCK_INDEX: IndexDescription = {
  key: { locks: 1 },
  unique: true,
  partialFilterExpression: { locks: { $type: 'string' } },
};

const INDEXES: Record<string, IndexDescription[]> = {
  events: [
    LOCK_INDEX,
    { key: { unfinished: 1 }, sparse: true },
    { key: { startTime: -1 } },
    { key: { 'target.value': 1, startTime: -1 } },
    { key: { action: 1, startTime: -1 } },
    { key: { running: 1, startTime: -1 }, partialFilterExpression: { running: true } },
    { key: { startTime: -1, error: 1 }, partialFilterExpression: { error: { $gt: '' } } },
  ],
  alerts: [{ key: { expireAt: 1 }, expireAfterSeconds: 0 }],
  outbox: [{ key: { webhook: 1, 'notice.time': 1, _id: 1 } }, { key: { expireAt: 1 }, expireAfterSeconds: 0 }],
  loads: [{ key: { pools: 1, time: 1 } }, { key: { expireAt: 1 }, expireAfterSeconds: 0 }],
  usage: [{ key: { pool: 1, time: 1 } }, { key: { expireAt: 1 }, expireAfterSeconds: 0 }],
  lives: [{ key: { until: 1 } }],
  machines: [{ key: { expireAt: 1 }, expireAfterSeconds: 0 }],
};

/** Refuses any schema but this version's. Gives nothing if the database has not been prepared. */
export async function checkSchema(db: Db, known = SCHEMA_VERSION): Promise<Meta | undefined> {
  const meta = await readMeta(db, known);
  if (meta && meta.schemaVersion < known) {
    throw new Error(
      `the database has schema version ${meta.schemaVersion} and this poolscale needs ${known}; back it up, then start the daemon, which migrates it`,
    );
  }
  return meta;
}

/** Migrates, makes the indexes and records the version. Safe for several processes at once. Returns the installation. */
export async function prepareSchema(db: Db, installation?: string, options?: MigrateOptions): Promise<string> {
  await migrate(db, MIGRATIONS, options);
  await Promise.all(Object.entries(INDEXES).map(([name, indexes]) => db.collection(name).createIndexes(indexes)));
  const first = {
    schemaVersion: SCHEMA_VERSION,
    installation: installation ?? generateName(),
    billedSince: new Date(),
  };
  const upsert = { upsert: true, returnDocument: 'after' } as const;
  const meta = await metaOf(db).findOneAndUpdate(META, { $setOnInsert: first }, upsert);
  return installation ?? meta?.installation ?? first.installation;
}

/** Has MongoDB delete each event this long after it ended. */
export async function expireEventsAfter(db: Db, seconds: number): Promise<void> {
  const events = db.collection('events');
  const create = (): Promise<string> => events.createIndex({ endTime: 1 }, { expireAfterSeconds: Math.round(seconds) });
  try {
    await create();
  } catch (error) {
    if ((error as { codeName?: string }).codeName !== 'IndexOptionsConflict') throw error;
    // Changing the index in place would need more than the readWrite role.
    await events.dropIndex('endTime_1').catch((failure: { codeName?: string }) => {
      // Another instance that is starting got there first.
      if (failure.codeName !== 'IndexNotFound') throw failure;
    });
    await create();
  }
}
