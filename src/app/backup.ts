// A backup is gzip of Extended JSON lines: a header, one line for each document, and a last line with their count.
import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { link, rename, rm } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { pipeline as connect } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { BSON, type Db, type Document } from 'mongodb';
import { z } from 'zod';
import { META, metaOf } from '../db/meta.js';
import { SCHEMA_VERSION } from '../db/schema.js';
import { Tally } from '../util/collections.js';
import { codeOf, InputError, messageOf } from '../util/errors.js';

/** Prices, samples of use and unsent notices are soon out of date, and are left out. A machine is copied before its life. */
export const COLLECTIONS = ['machines', 'lives', 'pools', 'events', 'loads', 'rules'] as const;
export type CollectionName = (typeof COLLECTIONS)[number];
export type Counts = Record<CollectionName, number>;

const FORMAT = 'poolscale backup';
const headerSchema = z.object({
  format: z.literal(FORMAT),
  schemaVersion: z.int(),
  time: z.date(),
  installation: z.string(),
  formerNames: z.array(z.string()).nullish(),
});
const entrySchema = z.object({ in: z.enum(COLLECTIONS), document: z.looseObject({ _id: z.unknown() }) });
const endSchema = z.object({ end: z.int() });
export type Header = z.output<typeof headerSchema>;
export type Progress = (documents: number) => void;

export function countsOf(tally: Tally<CollectionName>): Counts {
  return Object.fromEntries(COLLECTIONS.map((name) => [name, tally.of(name)])) as Counts;
}

/** The file appears whole or not at all. It holds the rules' user-data, so only its owner may read it. */
export async function writeBackup(
  db: Db,
  file: string,
  options: { time: Date; force?: boolean; progress: Progress },
): Promise<Counts> {
  const tally = new Tally<CollectionName>();
  const lineOf = (value: object): string => `${BSON.EJSON.stringify(value)}\n`;
  async function* lines(): AsyncGenerator<string> {
    const { installation, formerNames } = (await metaOf(db).findOne(META)) ?? {};
    yield lineOf({ format: FORMAT, schemaVersion: SCHEMA_VERSION, time: options.time, installation, formerNames });
    let end = 0;
    for (const name of COLLECTIONS) {
      // By this index no document comes twice, however it changes meanwhile.
      for await (const document of db.collection(name).find({}, { sort: { _id: 1 } })) {
        yield lineOf({ in: name, document });
        tally.add(name);
        options.progress(++end);
      }
    }
    yield lineOf({ end });
  }
  const draft = `${file}.${randomUUID().slice(0, 8)}.tmp`;
  try {
    await pipeline(lines, createGzip(), createWriteStream(draft, { mode: 0o600, flush: true }));
    await (options.force ? rename : link)(draft, file);
  } catch (error) {
    if (codeOf(error) === 'EEXIST') throw new InputError(`${file}: exists; name another file, or give --force`);
    if (/^E[A-Z]+$/.test(codeOf(error) ?? ''))
      throw new InputError(`${file}: can't be written (${codeOf(error)}); check its folder`);
    throw error;
  } finally {
    await rm(draft, { force: true });
  }
  return countsOf(tally);
}

/** Hands over each document. Only its end shows that the file is whole, so read it once before anything is written. */
export async function readBackup(
  file: string,
  take: (name: CollectionName, document: Document) => Promise<void> | void,
): Promise<Header> {
  let [header, count, isWhole]: [Header | undefined, number, boolean] = [undefined, 0, false];
  for await (const value of valuesIn(file)) {
    const entry = header && entrySchema.safeParse(value).data;
    if (entry) {
      count++;
      await take(entry.in, entry.document);
    } else if (header) isWhole = endSchema.safeParse(value).data?.end === count;
    else header = checked(file, value);
  }
  if (!header || !isWhole) throw new InputError(`${file}: is cut short or damaged; use another backup`);
  return header;
}

function checked(file: string, value: unknown): Header {
  const header = headerSchema.safeParse(value).data;
  if (!header) throw new InputError(`${file}: is no backup; name a file that "poolscale backup" wrote`);
  if (header.schemaVersion > SCHEMA_VERSION)
    throw new InputError(
      `${file}: has schema version ${header.schemaVersion} and this poolscale knows ${SCHEMA_VERSION}; upgrade poolscale`,
    );
  return header;
}

async function* valuesIn(file: string): AsyncGenerator<unknown> {
  // A failure of either stream ends the lines with it.
  const input = connect(createReadStream(file), createGunzip(), () => undefined);
  try {
    for await (const line of createInterface({ input })) yield BSON.EJSON.parse(line);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') throw new InputError(`${file}: no such file; check the path`);
    const cause = codeOf(error) === undefined ? 'a line is no JSON' : messageOf(error);
    throw new InputError(`${file}: is no whole backup (${cause}); name a file that "poolscale backup" wrote`);
  } finally {
    input.destroy();
  }
}
