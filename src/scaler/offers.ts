import { ARCH_LABEL, marketOf } from '../model/choice.js';
import { hasAll } from '../model/matching.js';
import { compare } from '../model/numbers.js';
import { withEntry } from '../model/template.js';
import { defined } from '../util/collections.js';
import { describeBackoff, isWaiting } from './backoff.js';
import type { ScalerContext } from './context.js';
import { checkPoolName } from './named-pool.js';
import { isPriced, monthlyPriceOf } from './plan/money.js';
import { only, readCatalogue } from './read/catalogue.js';
import { ruledOutBy } from './read/restraints.js';
import { type PoolRecord, readStored } from './read/stored.js';
import type { OfferRow } from './reports.js';

/** What each rule may rent, the cheapest first. It asks no cluster. */
export async function listOffers(
  context: ScalerContext,
  pool?: string,
): Promise<{ offers: OfferRow[]; errors: string[] }> {
  const stored = await readStored(context);
  if (pool !== undefined) checkPoolName(stored, pool);
  const pools = pool === undefined ? (await context.rules.list()).map((rule) => rule.pool) : [pool];
  const all = await Promise.all(pools.map((name) => offersOf(context, stored.of(name))));
  return { offers: all.flatMap(({ offers }) => offers), errors: all.flatMap(({ errors }) => errors) };
}

async function offersOf(context: ScalerContext, record: PoolRecord): Promise<{ offers: OfferRow[]; errors: string[] }> {
  const { pool, state } = record;
  const now = context.clock.now();
  const catalogue = await readCatalogue(context.clouds, { ...record, machines: [] }, context);
  const refusals = Object.values(state.backoffs ?? {}).flatMap((backoff) =>
    backoff.action === 'add' && backoff.scope && isWaiting(backoff, now)
      ? ruledOutBy(backoff, backoff.scope, { record, catalogue }).map((entry) => ({ entry, backoff }))
      : [],
  );
  const offers = catalogue.rentable.map((rentable) => {
    const { index: template, metadata, facts } = rentable;
    const offer = withEntry(rentable.template, { offer: facts });
    const { iaas, type, zone, group, cpu, memory, pricePerHour, currency } = offer;
    const refusal = refusals.find(({ entry }) => hasAll(only(rentable), entry));
    const why =
      rentable.unavailable ??
      (refusal ? describeBackoff(refusal.backoff, now) : facts ? undefined : 'its cloud does not answer');
    const size = { arch: offer.labels?.[ARCH_LABEL], cpu, memory };
    const price = { pricePerHour, pricePerMonth: isPriced(offer) ? monthlyPriceOf([offer]) : undefined, currency };
    return defined({
      pool,
      template,
      iaas,
      type,
      zone,
      group,
      market: marketOf(metadata),
      ...size,
      ...price,
      available: why === undefined,
      why,
    });
  });
  offers.sort((a, b) => compare(a.pricePerHour ?? Infinity, b.pricePerHour ?? Infinity));
  const errors = [...(record.error === undefined ? [] : [record.error]), ...catalogue.errors];
  return { offers, errors: errors.map((error) => `pool ${pool}: ${error}`) };
}
