import { DEFAULT_POOL } from '../../model/rule.js';
import { defined } from '../../util/collections.js';
import { InputError } from '../../util/errors.js';
import type { ScalerContext, Uses } from '../context.js';
import { checkPoolName } from '../named-pool.js';
import type { PoolUpdate } from '../pool-store.js';
import { readStored } from '../read/stored.js';
import type { PauseResult } from '../reports.js';

/** Stops new actions in one pool, or in all. Those that are running carry on. */
export async function pause(context: ScalerContext, pool = DEFAULT_POOL): Promise<PauseResult> {
  const stored = await readStored(context);
  const warning = checkPoolName(stored, pool);
  const changed = !stored.of(pool).state.paused;
  if (changed) {
    const paused = { by: context.owner, at: new Date(context.clock.now()) };
    await context.pools.apply([{ pool, update: { $set: { paused } } }]);
    await record(context, pool, 'pause');
  }
  return defined({ pool, paused: true, changed, warning });
}

/**
 * Ends a pause, closes the pool's breakers, and forgets what its scheduler has refused. Without a pool it does so for all,
 * those paused singly too, or with `keepOwn` only undoes the pause of every pool.
 */
export async function resume(context: ScalerContext, pool = DEFAULT_POOL, keepOwn = false): Promise<PauseResult> {
  const states = await context.pools.list();
  if (pool !== DEFAULT_POOL && states.some(({ _id, paused }) => _id === DEFAULT_POOL && paused)) {
    throw new InputError(`every pool is paused, so ${pool} can't resume alone; "poolscale resume" resumes them all`);
  }
  const own = states.filter(({ _id }) => (pool === DEFAULT_POOL && !keepOwn) || _id === pool);
  const ending = own.filter(({ paused }) => paused);
  const tripped = own.filter(
    ({ misses = {}, refusals = [], disputes = [], strandings = {}, learnt }) =>
      [misses, refusals, disputes, strandings].some((each) => Object.keys(each).length > 0) ||
      Object.values(learnt?.marks ?? {}).some(({ taints }) => taints?.length),
  );
  const warning = ending.length === 0 ? checkPoolName(await readStored(context), pool) : undefined;
  await context.pools.apply([
    ...ending.map(({ _id }): PoolUpdate => ({ pool: _id, update: { $unset: { paused: '' } } })),
    // The back-off that the misses raised goes with them.
    ...tripped.map(({ _id }): PoolUpdate => ({
      pool: _id,
      update: {
        $unset: { misses: '', refusals: '', disputes: '', strandings: '', 'learnt.marks': '', 'backoffs.add': '' },
      },
    })),
  ]);
  for (const { _id } of new Set([...ending, ...tripped])) await record(context, _id, 'unpause');
  const clearedMisses = tripped.length > 0 || undefined;
  const changed = ending.length + tripped.length > 0;
  const singly = states.flatMap(({ _id, paused }) => (paused && pool === DEFAULT_POOL && _id !== pool ? _id : []));
  const others = singly.length > 0 && { [keepOwn ? 'stillPaused' : 'alsoResumed']: singly };
  return defined({ pool, paused: false, changed, clearedMisses, ...others, warning });
}

function record({ events, owner }: Uses<'events' | 'owner'>, pool: string, action: 'pause' | 'unpause'): Promise<void> {
  const message = `${owner} ${action === 'pause' ? 'paused' : 'resumed'} ${pool === DEFAULT_POOL ? 'every pool' : 'the pool'}.`;
  return events.record({ kind: 'pause', pool, action, owner, reasons: [{ code: 'operator', message }] });
}
