import type { Collection, Db } from 'mongodb';
import { ONE_BATCH } from '../../db/queries.js';
import { DIMENSIONS } from '../../model/rule.js';
import type { Used } from '../../model/snapshot.js';
import { defined, remember } from '../../util/collections.js';

export interface UnitReading extends Used {
  app?: string;
}

/** What a pool's units used at one moment, by their ids. */
export interface Sample {
  at: number;
  used: Map<string, UnitReading>;
}

/** What a run of samples says of one unit. */
export interface Use {
  /** The most that two readings in a row both reached, so that a single spike does not count. */
  peak: Used;
  /** The lesser of its last two readings. */
  recent: Used;
}

/**
 * Leaves out a unit that is in neither of the last two samples, or only in a stale one. One with a single reading is left
 * out too, unless that `mustDo`: a unit that has just started is often at its busiest.
 */
export function useIn(
  samples: readonly Sample[],
  { mustDo, staleMs }: { mustDo: boolean; staleMs: number },
): Map<string, Use> {
  const uses = new Map<string, Use>();
  const latest = samples.slice(-2).filter(({ at }) => (samples.at(-1)?.at ?? 0) - at <= staleMs);
  for (const id of new Set(latest.flatMap(({ used }) => [...used.keys()]))) {
    const use: Use = { peak: {}, recent: {} };
    for (const dimension of DIMENSIONS) {
      const readingIn = ({ used }: Sample): number | undefined => used.get(id)?.[dimension];
      if (latest.every((sample) => readingIn(sample) === undefined)) continue;
      const known = samples.map(readingIn).filter((reading) => reading !== undefined);
      const held =
        known.length === 1 && mustDo ? known : known.slice(1).map((one, index) => Math.min(one, known[index] ?? 0));
      if (held.length === 0) continue;
      use.peak[dimension] = Math.max(...held);
      use.recent[dimension] = held.at(-1);
    }
    if (Object.keys(use.peak).length > 0) uses.set(id, use);
  }
  return uses;
}

/** The samples with each app's units added up, those that have gone since included. */
export function byApp(samples: readonly Sample[]): Sample[] {
  return samples.map(({ at, used }) => {
    const totals = new Map<string, Used>();
    for (const reading of used.values()) {
      const total = remember(totals, reading.app ?? '', (): Used => ({}));
      for (const each of DIMENSIONS) if (reading[each] !== undefined) total[each] = (total[each] ?? 0) + reading[each];
    }
    return { at, used: totals };
  });
}

/** A document of the `usage` collection. A unit's id is no key, since it may hold any character. */
interface SampleDocument {
  pool: string;
  time: Date;
  expireAt: Date;
  units: (UnitReading & { id: string })[];
}

/** Keeps samples for as long as a rule's window, for `run-once`, `plan` and a daemon that has just started. */
export class SampleStore {
  private readonly documents: Collection<SampleDocument>;

  constructor(db: Db) {
    this.documents = db.collection('usage');
  }

  /** Oldest first. */
  async read(pool: string, from: number, to: number): Promise<Sample[]> {
    const time = { $gte: new Date(from), $lte: new Date(to) };
    const found = await this.documents.find({ pool, time }, ONE_BATCH).toArray();
    const samples = found.map(({ time, units }) => ({
      at: time.getTime(),
      used: new Map(units.map(({ id, ...reading }) => [id, reading])),
    }));
    return samples.sort((a, b) => a.at - b.at);
  }

  async append(samples: readonly (Sample & { pool: string; keptMs: number })[]): Promise<void> {
    if (samples.length === 0) return;
    await this.documents.insertMany(
      samples.map(({ pool, at, keptMs, used }) => ({
        pool,
        time: new Date(at),
        expireAt: new Date(at + keptMs),
        units: Array.from(used, ([id, reading]) => defined({ id, ...reading })),
      })),
    );
  }
}
