import { randomBytes } from 'node:crypto';
import type { Collection, Db } from 'mongodb';

/** The one document of the `meta` collection. */
export interface Meta {
  _id: 'poolscale';
  schemaVersion: number;
  /** The one that the database serves. Used where the config names none. */
  installation: string;
  /** A config has named it. Until then it is only the first name that was used here, or a generated one. */
  named?: true;
  /** Its earlier names, which its machines may still carry. */
  formerNames?: string[];
  /** From when every machine's life is on record. */
  billedSince?: Date;
  /** Set from a migration's start until it has succeeded, so also while the data is part old and part new. */
  migration?: { to: number; holder: string; leaseUntil: Date };
}

export const META = { _id: 'poolscale' } as const;

export const generateName = (): string => `ps-${randomBytes(6).toString('hex')}`;
export const isGenerated = (installation: string): boolean => /^ps-[0-9a-f]{12}$/.test(installation);

export function metaOf(db: Db): Collection<Meta> {
  return db.collection('meta');
}

/** Refuses data that is, or is becoming, newer than `known`. Gives nothing if the database has not been prepared. */
export async function readMeta(db: Db, known: number): Promise<Meta | undefined> {
  const meta = await metaOf(db).findOne(META);
  const version = meta?.migration?.to ?? meta?.schemaVersion ?? known;
  if (version > known)
    throw new Error(`the database has schema version ${version} and this poolscale knows ${known}; upgrade poolscale`);
  return meta ?? undefined;
}
