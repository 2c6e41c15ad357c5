import { type Db, MongoClient, MongoParseError, MongoServerError } from 'mongodb';
import type { Logger } from 'pino';
import { unlessAborted } from '../util/deadline.js';
import { InputError, messageOf } from '../util/errors.js';
import { attachEmbedded } from './embedded/attach.js';

const DEFAULT_NAME = 'poolscale';
const TIME_LIMITS = { serverSelectionTimeoutMS: 10_000, connectTimeoutMS: 10_000, socketTimeoutMS: 60_000 };

export interface Database {
  db: Db;
  /** Where mongosh reaches the embedded database while this process runs. */
  embeddedUrl?: string;
  close(): Promise<void>;
}

export class UnreachableError extends Error {
  override name = 'UnreachableError';
}

interface DatabaseSettings {
  /** The config file, for messages. */
  file: string;
  mongodb: { url?: string };
  dataDir: string;
}

/** Connects to the config's MongoDB, or to the embedded one, which it starts if no other command has. */
export async function openDatabase(config: DatabaseSettings, log: Logger, signal: AbortSignal): Promise<Database> {
  const embedded = config.mongodb.url ? undefined : await attachEmbedded(config.dataDir, log, signal);
  const url = embedded?.url ?? config.mongodb.url ?? '';
  let client: MongoClient | undefined;
  try {
    const limits = Object.entries(TIME_LIMITS).filter(([option]) => !url.includes(`${option}=`));
    client = new MongoClient(url, {
      ...Object.fromEntries(limits),
      appName: 'poolscale',
      ignoreUndefined: true,
      // A lock or a ledger entry must survive a failover, and be read from where it was written.
      writeConcern: { w: 'majority', journal: true },
      readPreference: 'primary',
    });
    await unlessAborted(client.connect(), signal);
  } catch (error) {
    await client?.close();
    await embedded?.release();
    if (!client || error instanceof MongoParseError) {
      throw new InputError(`${config.file}: mongodb.url is not valid (${messageOf(error)}); correct it`);
    }
    signal.throwIfAborted();
    if (error instanceof MongoServerError)
      throw new InputError(
        `${config.file}: MongoDB refused mongodb.url (${error.message}); correct its user and password`,
      );
    const advice = embedded
      ? `see mongodb/mongod.log in ${config.dataDir}`
      : `check that it runs, and mongodb.url in ${config.file}`;
    throw new UnreachableError(`can't reach MongoDB: ${messageOf(error)}; ${advice}`);
  }
  if (embedded) {
    // From 7.1 on, mongod builds no index, however small, with under 500 MB free. Earlier ones lack the parameter.
    const setting = { setParameter: 1, indexBuildMinAvailableDiskSpaceMB: 0 };
    const admin = client.db('admin');
    await admin.command(setting).catch(() => undefined);
  }
  return {
    db: client.db(/\/\/[^/]*\/[^?]/.test(url) ? undefined : DEFAULT_NAME),
    embeddedUrl: embedded?.url,
    async close() {
      await client.close();
      await embedded?.release();
    },
  };
}
