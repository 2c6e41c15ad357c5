import { setImmediate } from 'node:timers/promises';
import type { LoadStore } from '../load/store.js';
import { Forecaster, HISTORY_MINUTES, settledUntil } from './forecaster.js';

export interface ForecastPool {
  pool: string;
  /** When history was last imported for it. */
  importedAt?: Date;
}

interface Entry {
  forecaster: Forecaster;
  importedAt?: number;
  /** It has every sample before this, once `read` has resolved. */
  until: number;
  read: Promise<void>;
}

/** Each pool's forecaster, fed from the stored history alone, so that a new process predicts as an old one does. */
export class Forecasts {
  private readonly entries = new Map<string, Entry>();
  private turn = Promise.resolve();

  constructor(private readonly loads: Pick<LoadStore, 'eachUnits'>) {}

  /** Where the pool's history must be read, that of its `peers` is read in the same query. That is once an hour. */
  async of(wanted: ForecastPool, now: number, peers: () => ForecastPool[]): Promise<Forecaster> {
    const until = settledUntil(now);
    if (this.isBehind(wanted, until)) {
      const others = peers().filter((peer) => peer.pool !== wanted.pool && this.isBehind(peer, until));
      this.catchUp([wanted, ...others], until);
    }
    const { forecaster, read } = this.entries.get(wanted.pool) as Entry;
    await read;
    // Scoring takes a while. One pool at a time leaves room between them for leases and for other pools.
    await (this.turn = this.turn.then(() => setImmediate()));
    return forecaster;
  }

  private isBehind({ pool, importedAt }: ForecastPool, until: number): boolean {
    const entry = this.entries.get(pool);
    return !entry || entry.until < until || entry.importedAt !== importedAt?.getTime();
  }

  private catchUp(pools: ForecastPool[], until: number): void {
    const oldest = until - HISTORY_MINUTES * 60_000;
    for (const [pool, entry] of this.entries) if (entry.until < oldest) this.entries.delete(pool);
    const starts = new Map(
      pools.map(({ pool, importedAt: imported }) => {
        const importedAt = imported?.getTime();
        const known = this.entries.get(pool);
        const fresh = { forecaster: new Forecaster(), importedAt, until: oldest, read: Promise.resolve() };
        return [pool, known && known.importedAt === importedAt ? known : fresh];
      }),
    );
    const since = [...starts.values()].reduce((least, start) => Math.min(least, start.until), until);
    const read = Promise.all([...starts.values()].map((start) => start.read)).then(() =>
      this.loads.eachUnits([...starts.keys()], new Date(since), (pool, time, seen) => {
        const start = starts.get(pool);
        if (start && time >= start.until && time < until) start.forecaster.record(time, seen);
      }),
    );
    for (const [pool, start] of starts) this.entries.set(pool, { ...start, until, read });
    read.catch(() => {
      for (const pool of starts.keys()) if (this.entries.get(pool)?.read === read) this.entries.delete(pool);
    });
  }
}
