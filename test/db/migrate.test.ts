import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { META, metaOf, readMeta } from '../../src/db/meta.js';
import { migrate, type Migration } from '../../src/db/migrate.js';
import { checkSchema, expireEventsAfter, SCHEMA_VERSION } from '../../src/db/schema.js';
import { newWorkspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually, newGate } from '../support/wait.js';

let mongo: Mongo;
let db: Db;
let url: string;
let ran: string[];
let said: string[];
const progress = (message: string) => void said.push(message);
const things = () => db.collection<{ _id: number; size?: number }>('things');
const IDS = [...Array(10).keys()];

function migration(description: string, from: string, update: object, first?: Migration['run']): Migration {
  return {
    description,
    async run(_, fence) {
      await first?.(db, fence);
      await fence();
      ran.push(description);
      await things().updateMany({ [from]: { $exists: true } }, update);
    },
  };
}
const rename = (first?: Migration['run']) => migration('rename', 'size', { $rename: { size: 'gib' } }, first);
const convert = migration('convert', 'gib', [{ $set: { mib: { $multiply: ['$gib', 1024] } } }, { $unset: 'gib' }]);

async function expectVersion3() {
  expect(await things().find().toArray()).toEqual(IDS.map((_id) => ({ _id, mib: _id * 1024 })));
  expect(await metaOf(db).findOne()).toEqual({ ...META, schemaVersion: 3, installation: 'test' });
}

beforeAll(async () => void (mongo = await startMongo()));
afterAll(() => mongo.stop());
beforeEach(async () => {
  ({ db, url } = mongo.database());
  [ran, said] = [[], []];
  await metaOf(db).insertOne({ ...META, schemaVersion: 1, installation: 'test' });
  await things().insertMany(IDS.map((_id) => ({ _id, size: _id })));
});

test('of instances that start together one migrates and the others wait; each migration runs once, in order', async () => {
  const gate = newGate();
  const instances = [1, 2, 3].map(() => migrate(db, [rename(gate.pass), convert], { progress }));
  await eventually('two wait', () => said.filter((line) => line.includes('another instance')).length === 2);
  gate.open();
  await Promise.all(instances);
  await migrate(db, [rename(), convert]);
  expect(ran).toEqual(['rename', 'convert']);
  await expectVersion3();
});

test('a migration that is killed half-way keeps the old version out, and the next instance finishes it', async () => {
  const script = fileURLToPath(new URL('migrator.mjs', import.meta.url));
  const child = spawn(process.execPath, [script, url], { stdio: ['ignore', 'pipe', 'inherit'] });
  await once(child.stdout, 'data');
  child.kill('SIGKILL');
  expect(await things().countDocuments({ size: { $exists: true } })).toBe(5);
  await expect(readMeta(db, 1)).rejects.toThrow('has schema version 2 and this poolscale knows 1');
  await migrate(db, [rename(), convert]);
  await expectVersion3();
});

test('a holder that stalls past its lease is fenced off, and leaves the version as its successor set it', async () => {
  const gate = newGate();
  const stalled = migrate(db, [rename(gate.pass), convert], { leaseMs: 3_600_000 });
  await gate.reached;
  await metaOf(db).updateOne(META, { $set: { 'migration.leaseUntil': new Date(0) } });
  await migrate(db, [rename(), convert]);
  gate.open();
  await stalled;
  expect(ran).toEqual(['rename', 'convert']);
  await expectVersion3();
});

test('a failed migration is named, and the next start takes it up at once', async () => {
  const broken = { description: 'broken', run: () => Promise.reject(new Error('disk full')) };
  await expect(migrate(db, [rename(), broken], { leaseMs: 3_600_000 })).rejects.toThrow(/version 3 failed .disk full/);
  await migrate(db, [rename(), convert]);
  expect(ran).toEqual(['rename', 'convert']);
  await expectVersion3();
});

test("a migration waits for an older instance's running events, but not for a dead one's", async () => {
  const events = db.collection('events');
  await events.insertOne({ running: true, leaseUntil: new Date(Date.now() + 3_600_000) });
  const migrating = migrate(db, [rename(), convert], { progress });
  await eventually('it waits', () => said.some((line) => line.includes('events to end')));
  expect(ran).toEqual([]);
  await events.updateMany({}, { $set: { leaseUntil: new Date(0) } });
  await migrating;
  await expectVersion3();
});

test('a new database needs no migration, and a reader refuses one that does', async () => {
  await migrate(mongo.database().db, [rename()]);
  expect(ran).toEqual([]);
  await expect(checkSchema(db, 2)).rejects.toThrow('start the daemon, which migrates it');
});

test('commands refuse a newer database and leave it as it is', async () => {
  await metaOf(db).updateOne(META, { $set: { schemaVersion: SCHEMA_VERSION + 1 } });
  const cli = newWorkspace({ mongodb: { url } });
  const results = await Promise.all(['daemon', 'run-once', 'plan', 'pause'].map((command) => cli.run(command)));
  await cli.remove();
  for (const result of results)
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('upgrade poolscale') });
  expect((await db.collections()).map(({ collectionName }) => collectionName).sort()).toEqual(['meta', 'things']);
});

test('instances that start together with a new eventRetention all succeed', async () => {
  for (const seconds of [60, 120, 180]) await Promise.all([1, 2, 3, 4].map(() => expireEventsAfter(db, seconds)));
  expect(await db.collection('events').indexes()).toContainEqual(expect.objectContaining({ expireAfterSeconds: 180 }));
});
