import type { Collection, Db } from 'mongodb';
import { META, metaOf } from '../db/meta.js';
import { ONE_BATCH } from '../db/queries.js';
import { isBilled, type Life, lifeOf } from '../model/billing.js';
import type { Machine } from '../model/machine.js';

/** The `lives` collection: a lasting record of each machine that has ended. The others are in the ledger. */
export class Bill {
  private readonly lives: Collection<Life>;

  constructor(private readonly db: Db) {
    this.lives = db.collection('lives');
  }

  /** Safe to repeat. One that turns out to live on is read from the ledger again, and is recorded anew when it does end. */
  async record(lives: Life[]): Promise<void> {
    const writes = lives.map(({ _id, ...life }) => ({
      updateOne: { filter: { _id }, update: { $set: life }, upsert: true },
    }));
    if (writes.length > 0) await this.lives.bulkWrite(writes);
  }

  /** Every life that reaches into the time from `since` on. Read `ledger` first, so that one that ends meanwhile is not missed. */
  async livesSince(since: Date, ledger: Machine[], now: Date, pool?: string): Promise<Life[]> {
    const ended = await this.lives.find({ until: { $gt: since }, pool }, ONE_BATCH).toArray();
    const living = ledger.filter(isBilled).map((machine) => lifeOf(machine, now));
    return [...new Map([...ended, ...living].map((life) => [life._id, life])).values()];
  }

  async has({ _id }: Life): Promise<boolean> {
    return (await this.lives.findOne({ _id })) !== null;
  }

  async hasLifeBefore(pool: string, time: Date): Promise<boolean> {
    return (await this.lives.findOne({ pool, until: { $lte: time } })) !== null;
  }

  /** Machines that ended before this may be missing. */
  async completeSince(): Promise<Date | undefined> {
    return (await metaOf(this.db).findOne(META))?.billedSince;
  }
}
