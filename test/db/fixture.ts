import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { BSON, type Document } from 'mongodb';
import type { Site } from '../support/clouds.js';
import type { StandInServer } from '../support/hetzner/index.js';

/** How old a fixture is when it is opened: past its leases and back-offs, and short of every expiry. */
const AGE_MS = 15 * 60_000;

/** A database, with the cloud and the cluster that it was about. */
export interface Fixture {
  savedAt: Date;
  collections: Record<string, { indexes: Document[]; documents: Document[] }>;
  servers: StandInServer[];
  cluster: object;
}

const fileOf = (version: number) => fileURLToPath(new URL(`fixtures/version-${version}.json`, import.meta.url));

/** It refuses to overwrite: a fixture stands for what users have stored. */
export async function saveFixture(version: number, { db, hetzner, cluster }: Site) {
  const fixture: Fixture = { savedAt: new Date(), collections: {}, servers: hetzner.servers, cluster: cluster.state() };
  for (const collection of await db.collections()) {
    const [indexes, documents] = await Promise.all([collection.indexes(), collection.find().toArray()]);
    fixture.collections[collection.collectionName] = { indexes, documents };
  }
  const text = BSON.EJSON.stringify(fixture, undefined, 2).replace(/"[^"@]*@[^" ]* \(pid/g, '"user@host (pid');
  writeFileSync(fileOf(version), `${text}\n`, { flag: 'wx' });
}

/** Every date moves forward by the same amount, or the TTL indexes would empty the fixture as the calendar moves on. */
export function readFixture(version: number): Fixture {
  const text = readFileSync(fileOf(version), 'utf8');
  const shiftMs = Date.now() - AGE_MS - BSON.EJSON.parse(text).savedAt.getTime();
  const shifted = (date: string) => new Date(Date.parse(date) + shiftMs).toISOString();
  return BSON.EJSON.parse(text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, shifted));
}

export async function loadFixture(fixture: Fixture, { db, hetzner, cluster }: Site) {
  for (const [name, { indexes, documents }] of Object.entries(fixture.collections)) {
    await db.command({ createIndexes: name, indexes });
    if (documents.length > 0) await db.collection(name).insertMany(documents);
  }
  // The stand-in gives out ids in order, and must give none of these again.
  const lastId = Math.max(...fixture.servers.map(({ id }) => id));
  while ((hetzner.servers.at(-1)?.id ?? 0) < lastId) hetzner.addServer();
  hetzner.servers.splice(0, Infinity, ...fixture.servers);
  writeFileSync(cluster.stateFile, JSON.stringify(fixture.cluster));
}
