import type { Notice } from '../iaas/driver.js';
import { SupersededError } from '../machines/ledger.js';
import { hasAlternatives, marketOf, SPOT } from '../model/choice.js';
import { type Machine, mayBeNode } from '../model/machine.js';
import { groupBy } from '../util/collections.js';
import { unlessAborted, withDeadline } from '../util/deadline.js';
import { messageOf } from '../util/errors.js';
import { AVOID_SECONDS, offerScope } from './act/create.js';
import { PoolBackoffs } from './backoff.js';
import type { ScalerContext } from './context.js';
import { NOTICE_MARGIN_MS } from './read/nodes.js';
import { readStored } from './read/stored.js';

/** It comes off the two minutes that a spot notice gives. */
const POLL_MS = 5000;
const LONGEST_POLL_MS = 20_000;

/** Polls each cloud that gives notices until the shutdown, none waiting for another. `heard` is told of each pool. */
export async function watchNotices(context: ScalerContext, heard: (pool: string) => void): Promise<void> {
  const { clock, shutdown, clouds } = context;
  const watch = async (iaas: string): Promise<void> => {
    for (let said: string | undefined; !shutdown.aborted; await clock.sleep(POLL_MS, shutdown).catch(() => undefined)) {
      const failure = await poll(context, iaas, heard);
      if (failure !== undefined && failure !== said) context.log.warn(failure);
      said = failure;
    }
  };
  await Promise.all([...clouds].flatMap(([iaas, { driver }]) => (driver.readNotices ? watch(iaas) : [])));
}

/** Polls each cloud once. */
export async function takeNotices(context: ScalerContext): Promise<void> {
  const failures = await Promise.all([...context.clouds.keys()].map((iaas) => poll(context, iaas)));
  for (const failure of failures) if (failure !== undefined) context.log.warn(failure);
}

/** Resolves to what went wrong, if anything did. */
async function poll(context: ScalerContext, iaas: string, heard?: (pool: string) => void): Promise<string | undefined> {
  const { driver } = context.clouds.get(iaas) ?? {};
  if (!driver?.readNotices) return undefined;
  const readNotices = driver.readNotices.bind(driver);
  try {
    const own = (await context.ledger.list()).filter((each) => each.iaas === iaas && mayBeNode(each) && each.cloudId);
    const byId = groupBy(own, ({ cloudId = '' }) => cloudId);
    const take = async (notices: Notice[]): Promise<void> => {
      const pools = new Set<string>();
      for (const { id, ...notice } of notices)
        for (const machine of byId.get(id) ?? [])
          if (await recordNotice(context, machine._id, notice)) pools.add(machine.pool);
      for (const pool of pools) heard?.(pool);
    };
    const bound = { what: 'it', ms: LONGEST_POLL_MS, signal: context.shutdown };
    if (own.length > 0)
      await withDeadline(bound, (signal) => unlessAborted(readNotices([...byId.keys()], take, signal), signal));
    return undefined;
  } catch (error) {
    return context.shutdown.aborted ? undefined : `The notices of iaas ${iaas} could not be read: ${messageOf(error)}`;
  }
}

/** Puts a notice into the ledger, and has the machine's spot offer avoided. False if it told nothing new. */
export async function recordNotice(
  context: ScalerContext,
  key: string,
  { because, endsAt }: Omit<Notice, 'id'>,
): Promise<boolean> {
  const machine = await context.ledger.get(key);
  if (!machine || !mayBeNode(machine) || Number(endsAt) < context.clock.now() - NOTICE_MARGIN_MS) return false;
  const known = machine.replace;
  if (known?.cause === 'interruption' && !(Number(endsAt) < Number(known.endsAt ?? Infinity))) return false;
  await avoidOffer(context, machine, because);
  try {
    await context.ledger.update(machine, { replace: { cause: 'interruption', because, endsAt } });
  } catch (error) {
    if (!(error instanceof SupersededError)) throw error;
    return recordNotice(context, key, { because, endsAt });
  }
  const message = `${machine.name} ${because}${endsAt ? `, at ${endsAt.toISOString()}` : ''}.`;
  const { pool } = machine;
  context.log.warn({ pool }, message);
  await context.events.record({
    kind: 'machine',
    action: 'notice',
    pool,
    owner: context.owner,
    reasons: [{ code: 'interruption', message }],
  });
  return true;
}

/** Where there is no other offer, the replacement must try the same one. */
async function avoidOffer(context: ScalerContext, machine: Machine, because: string): Promise<void> {
  const { pool, name, metadata, templateId: template } = machine;
  if (marketOf(metadata) !== SPOT || !hasAlternatives((await readStored(context, { pool })).of(pool).templates)) return;
  const subject = { action: 'add', scope: offerScope(machine), template } as const;
  await new PoolBackoffs(context, pool).raise(subject, `${name} ${because}`, AVOID_SECONDS);
}
