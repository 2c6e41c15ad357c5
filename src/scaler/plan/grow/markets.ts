import { marketOf, SPOT } from '../../../model/choice.js';
import { byId, shareOf } from '../../../model/numbers.js';
import { isSupply, type Labels } from '../../../model/snapshot.js';
import { remember, Tally } from '../../../util/collections.js';
import type { Pool } from '../pool.js';
import { OfferChooser, type Rental, tariffOf } from './choose-offer.js';
import type { Offer } from './offers.js';

const isSpot = ({ metadata }: { metadata?: Labels }): boolean => marketOf(metadata) === SPOT;

/** A share is rounded up, so that any share above 0 is at least one node. */
function countIn(size: number, amount: number | string): number {
  return Math.min(size, typeof amount === 'number' ? amount : Math.ceil(Number((size * shareOf(amount)).toFixed(6))));
}

/**
 * The rentals under `minOnDemand` and `maxPerSpotOffer`, each at least as large as it was. Where no other offer can be had,
 * one stays as it is: work that waits is worse. The nodes that are `leaving` count for nothing.
 */
export function withinMarkets(pool: Pool, rentals: Rental[], leaving: readonly string[] = []): Rental[] {
  const { minOnDemand = 0, maxPerSpotOffer = Infinity } = pool.rule;
  if (!minOnDemand && maxPerSpotOffer === Infinity) return rentals;
  const staying = pool.nodes.filter((node) => isSupply(node) && !leaving.includes(node.id));
  const size = staying.length + rentals.length;
  const keyOf = ({ iaas, type, zone }: Labels = {}): string => JSON.stringify([iaas, type, zone]);
  const counts = new Tally<string>();
  const count = ({ metadata }: { metadata?: Labels }): void => {
    // An offer that leaves the zone open has the nodes of every zone.
    for (const key of new Set([keyOf(metadata), keyOf({ ...metadata, zone: undefined } as unknown as Labels)]))
      counts.add(key);
  };
  staying.filter(isSpot).forEach(count);
  let missing =
    countIn(size, minOnDemand) -
    [...staying, ...rentals.map(({ offer }) => offer)].filter((each) => !isSpot(each)).length;
  const most = countIn(size, maxPerSpotOffer);
  const keys = new Map<Offer, string>();
  const isAllowed = (offer: Offer): boolean =>
    !isSpot(offer) || (missing <= 0 && counts.of(remember(keys, offer, () => keyOf(offer.metadata))) < most);

  const chosen: Rental[] = [];
  for (const rental of rentals) {
    const before = pool.emptyBin(rental.offer);
    const among = (offer: Offer): boolean => pool.emptyBin(offer).isNoSmallerThan(before) && isAllowed(offer);
    const other = isAllowed(rental.offer)
      ? undefined
      : new OfferChooser(pool, chosen, tariffOf(pool), { among }).holding(rental.bin.guests, rental.bin);
    const { offer } = other ?? rental;
    if (isSpot(offer)) count(offer);
    else if (other) missing--;
    chosen.push(other ?? rental);
  }
  return chosen;
}

/** The fullest on-demand nodes, as many as `minOnDemand` asks for once one node has gone. */
export function keptOnDemand({ rule: { minOnDemand }, bins, supply }: Pool): Set<string> {
  if (!minOnDemand) return new Set();
  const onDemand = bins.filter((bin) => !isSpot(bin.site.node)).sort((a, b) => b.load - a.load || byId(a, b));
  return new Set(onDemand.slice(0, countIn(Math.max(0, supply - 1), minOnDemand)).map(({ id }) => id));
}
