import type { Collection, Db, Document } from 'mongodb';
import { ONE_BATCH } from '../../db/queries.js';
import type { Clock } from '../../util/clock.js';

/** A pool's load and size at one moment. It holds until the next sample. */
export interface LoadSample {
  time: Date;
  /** Running and pending, daemons aside. */
  units: number;
  pending: number;
  /** What those units reserve. */
  memory: number;
  cpu: number;
  /** Ready nodes. */
  nodes: number;
  /** Their slots under the count scaler, else their usable bytes. */
  capacity: number;
}

export interface PoolSample extends LoadSample {
  pool: string;
  /** Those of the pending units that no node could hold. */
  unplaceable?: number;
}

/** What a pass saw of the units. Imported history tells only how many there were. */
export type Seen = Pick<PoolSample, 'units' | 'unplaceable'> & { pending?: number };

export interface Period {
  since?: Date;
  until?: Date;
}

type Figures = [
  units: number,
  pending: number,
  memory: number,
  cpu: number,
  nodes: number,
  capacity: number,
  unplaceable?: number,
];

/** What one pass saw of several pools. Sharing a document saves most of the space and of the writes. */
interface LoadDocument {
  time: Date;
  expireAt: Date;
  pools: string[];
  /** In the order of `pools`. */
  figures: Figures[];
}

/** A document with a list for each figure that `eachUnits` reads. */
type Row = Pick<LoadDocument, 'time' | 'pools'> & Record<keyof Seen, number[]> & { imported?: Date };

/** Reading one pool fetches its neighbours too. */
const MOST_POOLS_A_DOCUMENT = 50;
/** A steady pool is stored again after this long, so that steady can be told from unknown. */
const REPEAT_AFTER = { passes: 6, ms: 60_000 };

export class LoadStore {
  private readonly loads: Collection<LoadDocument>;
  /** It only spares repeats, so nothing is lost with it. */
  private readonly last = new Map<string, { figures: string; time: number; skipped: number }>();

  constructor(
    private readonly db: Db,
    private readonly clock: Clock,
    private readonly retentionSeconds: number,
  ) {
    this.loads = db.collection('loads');
  }

  /** Stores a pass's samples in at most one request, under the time of the first. */
  async append(samples: PoolSample[]): Promise<void> {
    const due = samples.filter((sample) => this.isDue(sample));
    const documents: LoadDocument[] = [];
    for (let start = 0; start < due.length; start += MOST_POOLS_A_DOCUMENT)
      documents.push(this.documentOf(due.slice(start, start + MOST_POOLS_A_DOCUMENT)));
    if (documents.length > 0) await this.loads.insertMany(documents);
    // A pass that hung may store its samples after later ones.
    for (const sample of due.filter(({ pool, time }) => time.getTime() >= (this.last.get(pool)?.time ?? 0)))
      this.last.set(sample.pool, { figures: figuresOf(sample).join(), time: sample.time.getTime(), skipped: 0 });
  }

  /** Oldest first. Both ends are included. */
  read(pool: string, period: Period = {}): Promise<LoadSample[]> {
    return this.samples([{ $match: { pools: pool, ...within(period) } }, { $sort: { time: 1 } }, ownFigures(pool)]);
  }

  /**
   * As `read`, but at most `most` samples: the busiest of each stretch of time, and the last. The database picks them,
   * so a long period costs this process no memory.
   */
  async readThinned(pool: string, period: Period, most: number, by: 'units' | 'memory'): Promise<LoadSample[]> {
    const inPeriod = { $match: { pools: pool, ...within(period) } };
    const end = (time: 1 | -1, $limit: number): Promise<LoadSample[]> =>
      this.samples([inPeriod, { $sort: { time } }, { $limit }, ownFigures(pool)]);
    const [oldest, [last]] = await Promise.all([end(1, most + 1), end(-1, 1)]);
    const start = oldest[0]?.time;
    if (!start || !last || oldest.length <= most) return oldest;
    if (most === 1) return [last];
    const stretchMs = (last.time.getTime() - start.getTime() + 1) / (most - 1);
    // Documents compare field by field, so of equal loads the earliest wins.
    const ranked = {
      load: { $arrayElemAt: ['$own', by === 'units' ? 0 : 2] },
      earliness: { $subtract: [start, '$time'] },
      row: '$$ROOT',
    };
    const stretch = { $floor: { $divide: [{ $subtract: ['$time', start] }, stretchMs] } };
    const peaks = await this.samples([
      { $match: { pools: pool, time: { $gte: start, $lt: last.time } } },
      ownFigures(pool),
      { $group: { _id: stretch, busiest: { $max: ranked } } },
      { $sort: { _id: 1 } },
      { $replaceWith: '$busiest.row' },
    ]);
    return [...peaks, last];
  }

  /** Hands over the units of many pools, oldest first, from one query. */
  async eachUnits(pools: string[], since: Date, take: (pool: string, time: number, seen: Seen) => void): Promise<void> {
    const wanted = new Set(pools);
    const column = (index: number): Document => ({
      $map: { input: '$figures', in: { $ifNull: [{ $arrayElemAt: ['$$this', index] }, 0] } },
    });
    const cursor = this.loads.aggregate<Row>(
      [
        { $match: { pools: { $in: pools }, ...within({ since }) } },
        { $sort: { time: 1 } },
        {
          $project: {
            _id: 0,
            time: 1,
            pools: 1,
            imported: 1,
            units: column(0),
            pending: column(1),
            unplaceable: column(6),
          },
        },
      ],
      { ...ONE_BATCH, allowDiskUse: true },
    );
    for await (const { time, pools: named, imported, units, pending, unplaceable } of cursor) {
      named.forEach((pool, i) => {
        if (!wanted.has(pool)) return;
        const seen = { units: units[i] ?? 0, pending: imported ? undefined : pending[i], unplaceable: unplaceable[i] };
        take(pool, time.getTime(), seen);
      });
    }
  }

  /**
   * Stores samples, oldest first, in place of any that were imported for that period. They are kept for the whole
   * retention, however old they are.
   */
  async import(pool: string, samples: LoadSample[]): Promise<void> {
    const [first, last] = [samples[0], samples.at(-1)];
    if (!first || !last) return;
    const imported = new Date(this.clock.now());
    // The new ones go in first, so that an interruption loses nothing.
    await this.loads.insertMany(samples.map((sample) => ({ ...this.documentOf([{ ...sample, pool }]), imported })));
    const period = within({ since: first.time, until: last.time });
    await this.loads.deleteMany({ pools: pool, ...period, imported: { $exists: true, $ne: imported } });
    // This makes a running daemon read the history again.
    const pools = this.db.collection<{ _id: string }>('pools');
    await pools.updateOne({ _id: pool }, { $set: { importedAt: imported } }, { upsert: true });
  }

  /** When the daemon first stored a sample of the pool that is still kept. */
  async firstObserved(pool: string): Promise<Date | undefined> {
    return (await this.loads.findOne({ pools: pool, imported: { $exists: false } }, { sort: { time: 1 } }))?.time;
  }

  private async samples(pipeline: Document[]): Promise<LoadSample[]> {
    const rows = await this.loads.aggregate<{ time: Date; own: Figures }>(pipeline, ONE_BATCH).toArray();
    return rows.map(({ time, own: [units, pending, memory, cpu, nodes, capacity] }) => {
      return { time, units, pending, memory, cpu, nodes, capacity };
    });
  }

  private isDue(sample: PoolSample): boolean {
    const last = this.last.get(sample.pool);
    if (last?.figures !== figuresOf(sample).join()) return true;
    return ++last.skipped >= REPEAT_AFTER.passes || sample.time.getTime() - last.time >= REPEAT_AFTER.ms;
  }

  private documentOf(samples: PoolSample[]): LoadDocument {
    return {
      time: samples[0]?.time ?? new Date(this.clock.now()),
      expireAt: new Date(this.clock.now() + this.retentionSeconds * 1000),
      pools: samples.map(({ pool }) => pool),
      figures: samples.map(figuresOf),
    };
  }
}

function figuresOf({ units, pending, memory, cpu, nodes, capacity, unplaceable }: PoolSample): Figures {
  return unplaceable
    ? [units, pending, memory, cpu, nodes, capacity, unplaceable]
    : [units, pending, memory, cpu, nodes, capacity];
}

/** The stage that leaves a document its time and, as `own`, this pool's figures. */
function ownFigures(pool: string): Document {
  const own = { $arrayElemAt: ['$figures', { $indexOfArray: ['$pools', { $literal: pool }] }] };
  return { $project: { _id: 0, time: 1, own } };
}

function within({ since, until }: Period): { time: { $gte: Date; $lte?: Date } } {
  return { time: { $gte: since ?? new Date(-8.64e15), ...(until && { $lte: until }) } };
}
