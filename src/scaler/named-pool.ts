import { DEFAULT_POOL } from '../model/rule.js';
import { faultInPoolName } from '../rules/book.js';
import { InputError } from '../util/errors.js';
import { listSome } from '../util/format.js';
import type { ScalerContext } from './context.js';
import { discoverPools } from './pass.js';
import type { PreviewOptions } from './preview.js';
import { strayPools } from './read/mismatches.js';
import { Reader } from './read/reading.js';
import { readStored, type Stored } from './read/stored.js';

/**
 * Refuses a name that a pass over every pool would not visit. The default rule matches any name, so a misspelt one
 * would get `minNodes` machines.
 */
export async function requirePool(
  context: ScalerContext,
  pool?: string,
  { unsavedRules, longestReadMs }: Pick<PreviewOptions, 'unsavedRules' | 'longestReadMs'> = {},
): Promise<void> {
  if (pool === undefined) return;
  if (pool === DEFAULT_POOL) throw new InputError('"*" is the default rule and no pool; name a pool, or none for all');
  const stored = await readStored(context, { unsavedRules });
  if (stored.pools.includes(pool)) return;
  const reader = new Reader(context, stored, {
    fresh: false,
    isPreview: true,
    longestReadMs,
    signal: context.shutdown,
  });
  const [discovered, ...strays] = await Promise.all([
    discoverPools(context, reader, { patient: true }).catch(() => undefined),
    ...[...context.clouds].map(async ([iaas, { inventory }]) =>
      strayPools(stored, iaas, await inventory.readUnlessSlow()),
    ),
  ]);
  // The pool's own reading reports that failure.
  if (!discovered) return;
  const pools = [...new Set([...stored.pools, ...discovered, ...strays.flat()])].sort();
  if (!pools.includes(pool))
    throw new InputError(
      `there is no pool ${pool}; name one, or give it a rule. The pools are: ${listSome(pools) || 'none'}`,
    );
}

/**
 * Refuses a name that no rule serves, without asking a cluster. The default rule serves any name, and a pause must work
 * while the cluster is away, so there the doubt is only returned as a warning.
 */
export function checkPoolName(stored: Stored, pool: string): string | undefined {
  const fault = faultInPoolName(pool);
  if (fault !== undefined) throw new InputError(fault);
  if (pool === DEFAULT_POOL || stored.pools.includes(pool)) return undefined;
  const { rule, error } = stored.rules.lookUp(pool);
  const known = listSome(stored.pools.toSorted()) || 'none';
  if (!rule && error === undefined) throw new InputError(`there is no pool ${pool}; the pools are: ${known}`);
  return `pool ${pool} has no rule of its own and no machine, so check its name; those that have are: ${known}`;
}
