import type { Machine } from '../model/machine.js';
import { DEFAULT_POOL } from '../model/rule.js';
import type { WrittenRule } from '../rules/store.js';
import { messageOf } from '../util/errors.js';
import type { ScalerContext } from './context.js';
import { discoverPools } from './pass.js';
import { readGroups } from './read/groups.js';
import { adoptedEntry, mismatchesOf, strayPools } from './read/mismatches.js';
import { currentListings, emptyReading, Reader, type Reading, type ReadOptions } from './read/reading.js';
import { indexStored, type PoolRecord, readStored } from './read/stored.js';

export interface PreviewOptions extends Pick<ReadOptions, 'measuresAll' | 'longestReadMs'> {
  pool?: string;
  /** Laid over the stored rules. */
  unsavedRules?: WrittenRule[];
}

/** Reads and plans each pool as a pass would, orphans included, and changes nothing. Sorted by pool. */
export async function preview(context: ScalerContext, options: PreviewOptions = {}): Promise<Reading[]> {
  const [ledgerOnly] = await Promise.all([
    readStored(context, options),
    ...[...context.clouds.values()].map(({ inventory }) =>
      options.pool === undefined ? inventory.read() : inventory.readUnlessSlow(),
    ),
  ]);
  const listings = currentListings(context.clouds);
  const withStrays = new Set([...listings].flatMap(([iaas, listing]) => strayPools(ledgerOnly, iaas, listing)));
  const records = [...new Set([...ledgerOnly.pools, ...withStrays])]
    .filter((pool) => (options.pool ?? pool) === pool)
    .map((pool) => ledgerOnly.of(pool));
  const keys = new Set(ledgerOnly.machines.map((machine) => machine._id));
  const entriesOf = async (record: PoolRecord): Promise<Machine[]> => {
    const groups = await readGroups(context, record, false);
    return mismatchesOf(context.clouds, ledgerOnly, record, { listings, groups }).strays.map((stray) => {
      const entry = adoptedEntry(context, record.pool, stray);
      const _id = keys.has(entry._id) ? `${stray.iaas}:${stray.found.id}` : entry._id;
      keys.add(_id);
      return { ...entry, _id };
    });
  };
  const orphans = (await Promise.all(records.map(entriesOf))).flat();
  const stored = indexStored(context, { ...ledgerOnly, machines: [...ledgerOnly.machines, ...orphans] });
  const reader = new Reader(context, stored, {
    fresh: true,
    isPreview: true,
    measuresAll: options.measuresAll,
    longestReadMs: options.longestReadMs,
    signal: context.shutdown,
  });
  if (options.pool !== undefined) return [await reader.read(stored.of(options.pool))];

  const failed: Reading[] = [];
  const discovered = await discoverPools(context, reader, { patient: true }).catch((error: unknown) => {
    failed.push(emptyReading(context, stored.of(DEFAULT_POOL), [messageOf(error)]));
    return [];
  });
  const pools = [...new Set([...stored.pools, ...discovered])].sort();
  return [...failed, ...(await Promise.all(pools.map((pool) => reader.read(stored.of(pool)))))];
}
