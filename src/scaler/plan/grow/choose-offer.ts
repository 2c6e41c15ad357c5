import { compare, sum } from '../../../model/numbers.js';
import { isSupply, zoneOf } from '../../../model/snapshot.js';
import { best, remember, Tally } from '../../../util/collections.js';
import type { Bin, Item } from '../fit/bin.js';
import type { Shape } from '../fit/shapes.js';
import type { Topology } from '../fit/topology.js';
import { isPriced } from '../money.js';
import type { Pool } from '../pool.js';
import { moneyLeft } from './budget.js';
import { type Offer, type Peers, usesTemplates } from './offers.js';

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

const tariffs = new WeakMap<Pool, Map<number, Tariff>>();

/** `surcharge` is added to each node, in prices of the cheapest: above 0 it favours few nodes, below 0 many. */
export function tariffOf(pool: Pool, surcharge = 0): Tariff {
  const known = remember(tariffs, pool, () => new Map<number, Tariff>());
  return remember(known, surcharge, () => (choosesByPrice(pool) ? byPrice(pool, surcharge) : FLAT));
}

function byPrice(pool: Pool, surcharge: number): Tariff {
  const prices = pool.offers().flatMap(({ available, pricePerHour }) => (available ? (pricePerHour ?? []) : []));
  const scale = DEAREST / (Math.max(0, ...prices) || 1);
  const extra = surcharge * Math.min(DEAREST, ...prices.map((price) => price * scale || 1));
  const budget = moneyLeft(pool);
  return ({ pricePerHour }) => {
    if (pricePerHour === undefined) return 2 * LAST_RESORT;
    return 1 + Math.round(pricePerHour * scale + extra) + (pricePerHour > budget ? LAST_RESORT : 0);
  };
}

/** An offer that can be had, with an empty node of it. */
export interface Bid {
  offer: Offer;
  bin: Bin;
  cost: number;
}

const bids = new WeakMap<Pool, Map<Tariff, Bid[]>>();

/** The cheapest first, and otherwise in the rule's order. */
export function bidsOf(pool: Pool, tariff: Tariff): readonly Bid[] {
  const known = remember(bids, pool, () => new Map<Tariff, Bid[]>());
  return remember(known, tariff, () =>
    pool
      .offers()
      .filter(({ available }) => available)
      .map((offer) => ({ offer, bin: pool.emptyBin(offer), cost: tariff(offer) }))
      .sort((a, b) => a.cost - b.cost),
  );
}

/** A node that the plan would rent. */
export interface Rental {
  offer: Offer;
  bin: Bin;
  /** The node that it is to take the place of. */
  succeeds?: string;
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
  private readonly bids: readonly Bid[];
  private readonly rankings = new Map<readonly Bid[], Map<Shape, Bid[]>>();

  /** It chooses `among` some of the offers, if that is given. */
  constructor(
    private readonly pool: Pool,
    rented: readonly Rental[],
    private readonly tariff: Tariff,
    private readonly limits: { topology?: Topology; among?: (offer: Offer) => boolean } = {},
  ) {
    const { among } = limits;
    this.bids = among ? bidsOf(pool, tariff).filter(({ offer }) => among(offer)) : bidsOf(pool, tariff);
    if (!usesTemplates(pool.snapshot))
      for (const peers of pool.peers()) this.sizes.add(peers, peers.nodes.filter(isSupply).length);
    for (const node of pool.nodes) if (isSupply(node)) this.sizes.add(zoneOf(node));
    for (const { offer } of rented) this.sizes.add(placeOf(offer));
  }

  /** An empty node for many units of this shape: the cheapest by the unit, of the `favourites` if one of them holds it. */
  forMany(shape: Shape, favourites?: readonly Bid[]): Rental | undefined {
    const helps = ({ offer }: Bid): boolean => wouldHelp(this.pool, offer, shape, this.limits.topology);
    const among = (some: readonly Bid[]): Rental | undefined => this.choose(this.byTheUnit(some, shape), helps);
    return (favourites && among(favourites)) ?? among(this.bids);
  }

  /** An empty node of one of these, which cost the same. */
  oneOf(alike: readonly Bid[]): Rental | undefined {
    return this.choose(alike, () => true);
  }

  /** The cheapest empty node, which can hold the shape if one is given. */
  cheapest(shape?: Shape): Rental | undefined {
    return this.choose(this.bids, ({ bin }) => (shape ? bin.accepts(shape) : !bin.isOvercommitted));
  }

  /** The cheapest node that holds all of these, with them on it. Tied ones keep the domains that they had on `before`. */
  holding(items: readonly Item[], before?: Bin, below = Infinity): Rental | undefined {
    const [memory, cpu] = [sum(items, ({ shape }) => shape.memory), sum(items, ({ shape }) => shape.cpu)];
    const keepsDomains = ({ site: { node } }: Bin): boolean =>
      items.every(({ shape }) =>
        (shape.ties?.labels ?? []).every((label) => node.labels?.[label] === before?.site.node.labels?.[label]),
      );
    const holds = ({ bin }: Bid): boolean =>
      bin.memory >= memory && Math.max(0, bin.cpu) >= cpu && keepsDomains(bin) && bin.holdsAll(items);
    const rental = this.choose(this.bids, holds, below);
    for (const item of items) rental?.bin.host(item);
    return rental;
  }

  /** The rental, or a cheaper one that holds its guests. */
  downsized(rental: Rental): Rental {
    const cheaper = this.holding(rental.bin.guests, rental.bin, this.tariff(rental.offer));
    if (!cheaper) this.sizes.add(placeOf(rental.offer));
    return cheaper ?? rental;
  }

  private byTheUnit(some: readonly Bid[], shape: Shape): readonly Bid[] {
    if (this.tariff === FLAT) return some;
    const known = remember(this.rankings, some, () => new Map<Shape, Bid[]>());
    return remember(known, shape, () =>
      some
        .map(({ offer, bin, cost }) => ({ offer, bin, cost: cost / bin.roomFor(shape) }))
        .sort((a, b) => a.cost - b.cost),
    );
  }

  /** `ranked` has the cheapest first. */
  private choose(ranked: readonly Bid[], suits: (bid: Bid) => boolean, below = Infinity): Rental | undefined {
    const { pool, sizes } = this;
    const tied: Bid[] = [];
    for (const bid of ranked) {
      if (bid.cost >= below || bid.cost > (tied[0]?.cost ?? Infinity)) break;
      if (suits(bid)) tied.push(bid);
    }
    const sizeOf = ({ offer }: Bid): number => sizes.of(placeOf(offer));
    const { offer } = best(tied, (a, b) => sizeOf(a) - sizeOf(b) || this.breakTie(a.offer, b.offer)) ?? {};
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

function placeOf(offer: Offer): Peers | string {
  return offer.peers ?? zoneOf(offer);
}
