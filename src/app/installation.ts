import type { Db } from 'mongodb';
import { isGenerated, META, type Meta, metaOf, readMeta } from '../db/meta.js';
import type { MigrateOptions } from '../db/migrate.js';
import { prepareSchema, SCHEMA_VERSION } from '../db/schema.js';
import { Ledger } from '../machines/ledger.js';
import { isLiving } from '../model/machine.js';
import { systemClock } from '../util/clock.js';
import { InputError } from '../util/errors.js';
import type { Config } from './config/load.js';

export interface Installation {
  name: string;
  formerNames: string[];
}

/** The database serves another installation than the config names. */
export class ForeignDatabaseError extends InputError {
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
export async function installationOf(db: Db, wanted: string | undefined): Promise<Installation | undefined> {
  const meta = await readMeta(db, SCHEMA_VERSION);
  return meta && resolve(db, meta, wanted);
}

async function resolve(db: Db, meta: Meta, wanted: string | undefined): Promise<Installation> {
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
export async function requireOwn(db: Db, config: Config): Promise<Installation | undefined> {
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

/** Gives the database a new installation, which answers for the machines of the old one. */
export async function rename(db: Db, old: Installation, name: string): Promise<void> {
  if (!(await record(db, renamed(old, name), old.name)))
    throw new Error(`another command has renamed installation ${old.name} meanwhile; try again`);
}

export function renamed(old: Installation, name: string): Installation {
  return { name, formerNames: [...old.formerNames, old.name].filter((former) => former !== name) };
}

/** Fails if the database has been recorded as another's than `expected`. */
async function record(db: Db, { name, formerNames }: Installation, expected: string): Promise<boolean> {
  const filter = { ...META, $or: [{ named: { $exists: false } }, { installation: expected }] };
  const { matchedCount } = await metaOf(db).updateOne(filter, {
    $set: { installation: name, named: true, formerNames },
  });
  return matchedCount === 1;
}
