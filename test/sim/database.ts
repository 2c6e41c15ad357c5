import { type Db, ObjectId } from 'mongodb';
import { remember } from '../../src/util/collections.js';
import { type Doc, matches, projected, scalar, stored, UnsupportedError, updated, valueAt } from './query.js';

/** Carries a request to the database and its reply back. */
export type Transport = <T>(request: string, writes: boolean, run: () => T) => Promise<T>;

const READS = new Set(['find', 'findOne']);

/** MongoDB in memory, beneath the real stores. Nothing expires in it. database.test.ts holds it to a real one. */
export class MemoryDatabase {
  private readonly collections = new Map<string, MemoryCollection>();
  onChange?: (collection: string, before: Doc | undefined, after: Doc | undefined) => void;

  constructor(readonly now: () => number) {}

  collection(name: string) {
    return remember(this.collections, name, () => new MemoryCollection(name, this));
  }

  connect(send: Transport): Db {
    const client = (name: string) => {
      const collection = this.collection(name);
      const method = (_: object, verb: string) => {
        const call = (...args: unknown[]) =>
          send(`${name}.${verb}`, !READS.has(verb), () => {
            if (!(verb in collection)) throw new UnsupportedError(verb);
            return Reflect.apply(Reflect.get(collection, verb), collection, args);
          });
        return verb === 'find' ? (...args: unknown[]) => ({ toArray: () => call(...args) }) : call;
      };
      return new Proxy({}, { get: method });
    };
    const command = (request: Doc) =>
      send('hello', false, () => {
        if (!request.hello) throw new UnsupportedError(`the command ${Object.keys(request)[0]}`);
        return { localTime: new Date(this.now()) };
      });
    return { collection: client, command } as unknown as Db;
  }
}

class MemoryCollection {
  readonly docs = new Map<unknown, Doc>();
  private readonly uniqueFields = new Set<string>();

  constructor(
    private readonly name: string,
    private readonly database: MemoryDatabase,
  ) {}

  createIndexes(indexes: Doc[]) {
    for (const { key, ...options } of indexes) this.createIndex(key, options);
  }

  createIndex(key: Doc, { unique }: Doc = {}) {
    const [field, second] = Object.keys(key);
    if (unique && second) throw new UnsupportedError('a unique index on several fields');
    if (unique) this.uniqueFields.add(field);
  }

  find(filter: Doc = {}, { sort = {}, limit, projection }: Doc = {}) {
    const found = this.select(filter);
    for (const [path, direction] of Object.entries<number>(sort).reverse()) {
      const key = (doc: Doc) => scalar(valueAt(doc, path));
      found.sort((a, b) => direction * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    }
    return found.slice(0, limit).map((doc) => projected(doc, projection));
  }

  findOne(filter: Doc, options?: Doc): Doc | null {
    return this.find(filter, options)[0] ?? null;
  }

  insertOne(doc: Doc) {
    this.write(undefined, { _id: new ObjectId(), ...stored(doc) });
  }

  insertMany(docs: Doc[]) {
    for (const doc of docs) this.insertOne(doc);
  }

  updateOne(filter: Doc, update: Doc, options?: Doc) {
    return { matchedCount: this.change(filter, update, options).before ? 1 : 0 };
  }

  updateMany(filter: Doc, update: Doc) {
    for (const doc of this.select(filter)) this.write(doc, updated(doc, update, this.database.now(), false));
  }

  replaceOne(filter: Doc, doc: Doc, { upsert }: Doc = {}) {
    const [before] = this.select(filter);
    if (before || upsert) this.write(before, { _id: (before ?? filter)._id, ...stored(doc) });
    return { matchedCount: before ? 1 : 0 };
  }

  findOneAndUpdate(filter: Doc, update: Doc, options: Doc = {}) {
    const doc = this.change(filter, update, options)[options.returnDocument === 'after' ? 'after' : 'before'];
    return doc ? projected(doc, options.projection) : null;
  }

  findOneAndDelete(filter: Doc) {
    const [doc] = this.select(filter);
    if (doc) this.write(doc, undefined);
    return doc ?? null;
  }

  deleteOne(filter: Doc) {
    this.findOneAndDelete(filter);
  }

  deleteMany(filter: Doc) {
    for (const doc of this.select(filter)) this.write(doc, undefined);
  }

  bulkWrite(writes: Doc[]) {
    for (const { updateOne } of writes) {
      if (!updateOne) throw new UnsupportedError('a bulk write other than updateOne');
      this.change(updateOne.filter, updateOne.update, updateOne);
    }
  }

  private select(filter: Doc): Doc[] {
    const id = scalar(filter._id);
    const now = this.database.now();
    const found = [];
    for (const doc of typeof id === 'string' ? [this.docs.get(id)] : this.docs.values())
      if (doc && matches(doc, filter, now)) found.push(doc);
    return found;
  }

  private change(filter: Doc, update: Doc, { upsert }: Doc = {}): { before?: Doc; after?: Doc } {
    const [before] = this.select(filter);
    if (!before && !upsert) return {};
    const after = updated(before ?? { _id: filter._id }, update, this.database.now(), !before);
    this.write(before, after);
    return { before, after };
  }

  private write(before: Doc | undefined, after: Doc | undefined) {
    const id = scalar((after ?? before)?._id);
    if (!after) this.docs.delete(id);
    else if ((!before && this.docs.has(id)) || this.collides(before, after))
      throw Object.assign(new Error('E11000 duplicate key error'), { code: 11000 });
    else this.docs.set(id, after);
    this.database.onChange?.(this.name, before, after);
  }

  private collides(before: Doc | undefined, after: Doc) {
    for (const field of this.uniqueFields) {
      if (!after[field] || after[field] === before?.[field]) continue;
      if (this.select({ [field]: { $in: [after[field]].flat() } }).some((other) => other !== before)) return true;
    }
    return false;
  }
}
