import type { Db } from 'mongodb';
import type { Logger } from 'pino';
import type { Database } from '../db/database.js';
import { assignFolder, folderOf, ownFolder } from '../db/embedded/folders.js';
import { prepareSchema } from '../db/schema.js';
import type { Config } from './config/load.js';
import {
  claim,
  ForeignDatabaseError,
  type Installation,
  installationOf,
  rename,
  renamed,
  requireOwn,
} from './installation.js';

/** The open database of a config's installation. */
export interface Home {
  database: Database;
  /** Where it is, if it is embedded. */
  dataDir: string;
  installation: Installation;
  /** Set while the database still has the old name. It gives it the config's. */
  rename?: () => Promise<void>;
}

export interface HomeOptions {
  connect(dataDir: string): Promise<Database>;
  log: Logger;
  signal: AbortSignal;
  readOnly?: boolean;
  renameFrom?: string;
}

/** Finds and opens the config's database. Another installation's is refused before anything is written to it. */
export async function openHome(config: Config, options: HomeOptions): Promise<Home> {
  const { log, signal, readOnly } = options;
  const enter = (dataDir: string): Promise<Home> =>
    openedFor(dataDir, options, async (database) => {
      const { db } = database;
      const installation = readOnly
        ? await requireOwn(db, config)
        : await claim(db, config, { signal, progress: (text) => log.info(text) });
      return {
        database,
        dataDir,
        installation: installation ?? { name: config.installation ?? 'new', formerNames: [] },
      };
    });
  const { installation: name } = config;
  if (name === undefined) return enter(config.dataDir);
  const dataDir = dataDirOf(config, name);
  try {
    return (await openForRename(config, name, options)) ?? (await enter(dataDir));
  } catch (error) {
    const mayHaveOwn = config.hasDefaultDatabase && dataDir === config.dataDir;
    // With a database of its own, a former name would adopt the machines that still carry it.
    if (!mayHaveOwn || !(error instanceof ForeignDatabaseError) || error.owner.formerNames.includes(name)) throw error;
    const own = ownFolder(dataDir, name);
    const { name: other } = error.owner;
    log.warn(
      `the database in ${dataDir} belongs to installation ${other}, so ${name} gets a new one in ${own}; if this is a rename, run "poolscale machine adopt" with --installation ${other}`,
    );
    return enter(own);
  }
}

/** Where the installation's embedded database is to be looked for now. */
export function dataDirOf({ hasDefaultDatabase, dataDir }: Config, installation: string | undefined): string {
  return hasDefaultDatabase && installation !== undefined ? folderOf(dataDir, installation) : dataDir;
}

/** The old installation's database, if there is one and the new one would lose nothing by taking it. */
async function openForRename(config: Config, name: string, options: HomeOptions): Promise<Home | undefined> {
  const { renameFrom: oldName, signal } = options;
  if (oldName === undefined || oldName === name) return undefined;
  const [dataDir, present] = [dataDirOf(config, oldName), dataDirOf(config, name)];
  if (present !== dataDir) {
    const database = await options.connect(present);
    if (await isInUseBy(database.db, name).finally(() => database.close())) return undefined;
  }
  return openedFor(dataDir, options, async (database) => {
    const { db } = database;
    const old = await installationOf(db, oldName);
    // A name that gives way, or that the database has left behind, needs no rename.
    if (old?.name !== oldName || (await installationOf(db, name))?.name === name) return undefined;
    await prepareSchema(db, oldName, { signal });
    return {
      database,
      dataDir,
      installation: renamed(old, name),
      async rename() {
        // First, so that a crash in between leaves a refusal that names the fix.
        if (config.hasDefaultDatabase) assignFolder(config.dataDir, name, dataDir);
        await rename(db, old, name);
      },
    };
  });
}

async function isInUseBy(db: Db, name: string): Promise<boolean> {
  const rule = await db.collection('rules').findOne();
  return rule !== null && (await installationOf(db, name))?.name === name;
}

/** The database stays open only if `use` makes a home of it. */
async function openedFor<Result extends Home | undefined>(
  dataDir: string,
  options: HomeOptions,
  use: (database: Database) => Promise<Result>,
): Promise<Result> {
  const database = await options.connect(dataDir);
  let home: Result | undefined;
  try {
    return (home = await use(database));
  } finally {
    if (!home) await database.close();
  }
}
