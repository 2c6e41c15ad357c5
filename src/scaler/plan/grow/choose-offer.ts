import { compare } from '../../../model/numbers.js';
import { isSupply, zoneOf } from '../../../model/snapshot.js';
import { best, Tally } from '../../../util/collections.js';
import type { Bin, Item } from '../fit/bin.js';
import type { Shape } from '../fit/shapes.js';
import type { Topology } from '../fit/topology.js';
import { isPriced } from '../money.js';
import type { Pool } from '../pool.js';
import { moneyLeft } from './budget.js';
import type { Offer, Peers } from './offers.js';

/** The dearest template's price, in the whole numbers that sets are compared by. */
const DEAREST = 1e6;
/** Puts an offer behind any likely set of others, and keeps sums exact. */
const LAST_RESORT = 1e11;

/** What an offer costs for the purpose of choosing. It is above 0, so that of two equal sets the smaller wins. */
export type Tariff = (offer: Offer) => number;

/** Where no template has a price, a node is a node. */
export const FLAT: Tariff = () => 1;

export function choosesByPrice({ rule }: Pool): boolean {
  return rule.templates?.some(isPriced) ?? false;
}

/** `surcharge` is added to each node, in prices of the cheapest: above 0 it favours few nodes, below 0 many. */
export function tariffOf(pool: Pool, surcharge = 0): Tariff {
  if (!choosesByPrice(pool)) return FLAT;
  const prices = pool.offers().flatMap(({ available, pricePerHour }) => (available ? (pricePerHour ?? []) : []));
  const scale = DEAREST / (Math.max(0, ...prices) || 1);
  const extra = surcharge * Math.min(DEAREST, ...prices.map((price) => price * scale || 1));
  const budget = moneyLeft(pool);
  return ({ pricePerHour }) => {
    if (pricePerHour === undefined) return 2 * LAST_RESORT;
    return 1 + Math.round(pricePerHour * scale + extra) + (pricePerHour > budget ? LAST_RESORT : 0);
  };
}

/** A node that the plan would rent. */
export interface Rental {
  offer: Offer;
  bin: Bin;
}

export function emptyRental(pool: Pool, offer: Offer): Rental {
  return { offer, bin: pool.emptyBin(offer).copy() };
}

/** Whether a new node of this kind could take such a unit, where the others are as in `topology`. */
export function wouldHelp(pool: Pool, offer: Offer, shape: Shape, topology: Topology | undefined): boolean {
  const bin = pool.emptyBin(offer);
  return (
    bin.accepts(shape) &&
    (!shape.ties || !topology || topology.allows(pool.census().hostToBe(bin.site.node), shape.ties))
  );
}

/** Decides what each new node is: the best template in the emptiest zone, or a copy of the fewest peers. */
export class OfferChooser {
  private readonly sizes = new Tally<Peers | string>();

  constructor(
    private readonly pool: Pool,
    rented: readonly Rental[],
    private readonly tariff: Tariff,
    private readonly topology?: Topology,
  ) {
    for (const { peers } of pool.offers()) if (peers) this.sizes.add(peers, peers.nodes.filter(isSupply).length);
    for (const node of pool.nodes) if (isSupply(node)) this.sizes.add(zoneOf(node));
    for (const { offer } of rented) this.sizes.add(placeOf(offer));
  }

  /** An empty node for many units of this shape: one like `favourite` if that holds it, else the cheapest by the unit. */
  forMany(shape: Shape, favourite?: Offer): Rental | undefined {
    const { pool, tariff } = this;
    return this.choose((offer, bin) => {
      if (!wouldHelp(pool, offer, shape, this.topology)) return Infinity;
      if (tariff === FLAT || (favourite && isAlike(pool, tariff, offer, favourite))) return 0;
      return tariff(offer) / bin.roomFor(shape);
    });
  }

  /** The cheapest empty node, which can hold the shape if one is given. */
  cheapest(shape?: Shape): Rental | undefined {
    return this.choose((offer, bin) =>
      (shape ? bin.accepts(shape) : !bin.isOvercommitted) ? this.tariff(offer) : Infinity,
    );
  }

  /** The cheapest node that holds all of these, with them on it. Tied ones keep the domains that they had on `before`. */
  holding(items: readonly Item[], before?: Bin): Rental | undefined {
    const labels = [...new Set(items.flatMap(({ shape }) => shape.ties?.labels ?? []))];
    const keepsDomains = ({ site: { node } }: Bin): boolean =>
      labels.every((label) => node.labels?.[label] === before?.site.node.labels?.[label]);
    const rental = this.choose((offer, bin) =>
      keepsDomains(bin) && bin.holdsAll(items) ? this.tariff(offer) : Infinity,
    );
    for (const item of items) rental?.bin.host(item);
    return rental;
  }

  private choose(costOf: (offer: Offer, empty: Bin) => number): Rental | undefined {
    const { pool, sizes } = this;
    const bids = pool.offers().flatMap((offer) => {
      const cost = offer.available ? costOf(offer, pool.emptyBin(offer)) : Infinity;
      return cost < Infinity ? [{ offer, cost, size: sizes.of(placeOf(offer)) }] : [];
    });
    const { offer } = best(bids, (a, b) => a.cost - b.cost || a.size - b.size || this.breakTie(a.offer, b.offer)) ?? {};
    if (!offer) return undefined;
    sizes.add(placeOf(offer));
    return emptyRental(pool, offer);
  }

  /** Templates go in the rule's order. The order of nodes decides only between peers that hold the same. */
  private breakTie(a: Offer, b: Offer): number {
    if (!a.peers) return 0;
    const [one, other] = [this.pool.emptyBin(a), this.pool.emptyBin(b)];
    return (
      compare(other.memory, one.memory) || compare(other.cpu, one.cpu) || compare(one.site.kind(), other.site.kind())
    );
  }
}

/** The same size at the same price, as one type is in two zones. */
export function isAlike(pool: Pool, tariff: Tariff, a: Offer, b: Offer): boolean {
  const [one, other] = [pool.emptyBin(a), pool.emptyBin(b)];
  return tariff(a) === tariff(b) && one.memory === other.memory && one.cpu === other.cpu && one.slots === other.slots;
}

function placeOf(offer: Offer): Peers | string {
  return offer.peers ?? zoneOf(offer);
}
