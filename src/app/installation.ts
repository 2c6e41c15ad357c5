import type { Db } from 'mongodb';
import type { Logger } from 'pino';
import type { Database } from '../db/database.js';
import { assignFolder, folderOf, ownFolder } from '../db/embedded/folders.js';
import { isGenerated, META, metaOf, readMeta } from '../db/meta.js';
import type { MigrateOptions } from '../db/migrate.js';
import { prepareSchema, SCHEMA_VERSION } from '../db/schema.js';
import { Ledger } from '../machines/ledger.js';
import { isLiving } from '../model/machine.js';
import { systemClock } from '../util/clock.js';
import { InputError } from '../util/errors.js';
import type { Config } from './config/load.js';

interface Installation {
  name: string;
  formerNames: string[];
}

/** The database serves another installation than the config names. */
class ForeignDatabaseError extends InputError {
  constructor(
    { file, installation = '', mongodb, hasDefaultDatabase }: Config,
    readonly owner: Installation,
  ) {
    const setting = mongodb.url ? 'mongodb.url' : 'dataDir';
    const apart = `${hasDefaultDatabase ? 'set' : 'change'} ${setting} to give ${installation} a database of its own`;
    const same = owner.formerNames.includes(installation)
      ? `${installation} was renamed, so set installation to ${owner.name}`
      : `to rename ${owner.name}, run "poolscale machine adopt --pool POOL --iaas IAAS --installation ${owner.name}" for each pool`;
    super(`${file}: installation is ${installation}, but the database belongs to ${owner.name}; ${apart}. Or, ${same}`);
  }
}

/** The installation that the database would serve if `wanted` asked for it, or nothing if it is new. It only reads. */
async function installationOf(db: Db, wanted: string | undefined): Promise<Installation | undefined> {
  const meta = await readMeta(db, SCHEMA_VERSION);
  if (!meta) return undefined;
  const { installation: first, named, formerNames = [] } = meta;
  if (named || first === wanted) return { name: first, formerNames };
  // Version 0.1.0 let any config in and kept the first name. The machines tell who has been using the database.
  const users = (await new Ledger(db, systemClock).list())
    .filter((machine) => isLiving(machine) && machine.origin !== 'adopted' && !isGenerated(machine.installation))
    .sort((a, b) => a.createdAt.getTime() - b.createdAt.getTime())
    .map(({ installation }) => installation);
  if (!isGenerated(first)) return { name: users.includes(first) ? first : (users[0] ?? first), formerNames };
  const name = users[0] ?? wanted ?? first;
  return { name, formerNames: name === first ? [] : [first] };
}

/** Refuses the database of another installation than the config's. It only reads. */
async function requireOwn(db: Db, config: Config): Promise<Installation | undefined> {
  const owner = await installationOf(db, config.installation);
  if (owner && owner.name !== (config.installation ?? owner.name)) throw new ForeignDatabaseError(config, owner);
  return owner;
}

/** Prepares the database and records it as the config's. Of several that try at once, all but one are refused. */
export async function claim(db: Db, config: Config, options: MigrateOptions): Promise<Installation> {
  for (;;) {
    const before = await requireOwn(db, config);
    await prepareSchema(db, config.installation, options);
    const owner = before ?? (await requireOwn(db, config));
    if (!owner) continue;
    if (config.installation === undefined || (await record(db, owner, owner.name))) return owner;
  }
}

/** Fails if the database has been recorded as another's than `expected`. */
async function record(db: Db, { name, formerNames }: Installation, expected: string): Promise<boolean> {
  const filter = { ...META, $or: [{ named: { $exists: false } }, { installation: expected }] };
  const update = { $set: { installation: name, named: true as const, formerNames } };
  return (await metaOf(db).updateOne(filter, update)).matchedCount === 1;
}

/** The open database of a config's installation. */
export interface Home {
  database: Database;
  /** Where it is, if it is embedded. */
  dataDir: string;
  installation: Installation;
  /** Set while the database still has the old name. It gives it the config's. */
  rename?: () => Promise<void>;
}

interface HomeOptions {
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
      const unprepared = { name: config.installation ?? 'new', formerNames: [] };
      return { database, dataDir, installation: installation ?? unprepared };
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
    // The new installation answers for the machines of the old one.
    const installation = { name, formerNames: [...old.formerNames, oldName].filter((former) => former !== name) };
    return {
      database,
      dataDir,
      installation,
      async rename() {
        // First, so that a crash in between leaves a refusal that names the fix.
        if (config.hasDefaultDatabase) assignFolder(config.dataDir, name, dataDir);
        if (!(await record(db, installation, oldName)))
          throw new Error(`another command has renamed installation ${oldName} meanwhile; try again`);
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
