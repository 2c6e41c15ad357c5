import { hasWildcard, isChoice, needsListing, offersIn, suitable, typePatternOf } from '../model/choice.js';
import type { Template } from '../model/rule.js';
import type { Price } from '../model/snapshot.js';
import { IaasError } from '../plugin/errors.js';
import type { Clock } from '../util/clock.js';
import { listSome } from '../util/format.js';
import type { IaasDriver, OfferFacts } from './driver.js';
import type { PriceBook } from './price-book.js';
import { templateFault } from './template.js';

/** Going through a region's catalogue takes a while, so it is done at most this often. */
const KEPT_MS = 60_000;
const MOST_OFFERS = 10_000;

/** A template in one type, zone and market, with what its cloud tells of it. */
export interface DescribedOffer {
  template: Template;
  facts: OfferFacts;
  /** From its cloud's price list, where neither the template nor the facts have a price. */
  quote?: Price;
}

/** What templates may rent from one cloud. */
export class OfferReader {
  private readonly kept = new WeakMap<Template, { at: number; offers: DescribedOffer[] }>();

  constructor(
    private readonly driver: IaasDriver,
    private readonly clock: Clock,
    readonly prices?: PriceBook,
  ) {}

  /** At least one, or it rejects. */
  async of(template: Template, signal: AbortSignal): Promise<DescribedOffer[]> {
    if (!isChoice(template)) return [await this.describe(template, signal)];
    const kept = this.kept.get(template);
    if (kept && Math.abs(this.clock.now() - kept.at) < KEPT_MS) return kept.offers;
    const offers = await this.choose(template, signal);
    this.kept.set(template, { at: this.clock.now(), offers });
    return offers;
  }

  async describe(template: Template, signal: AbortSignal): Promise<DescribedOffer> {
    const facts = await this.driver.describe(template, signal);
    if ((template.pricePerHour ?? facts.pricePerHour) !== undefined) return { template, facts };
    // A group decides for itself in which market it buys.
    const quote = template.group === undefined ? await this.prices?.priceOf(template) : undefined;
    return { template, facts, quote: (template.currency ?? quote?.currency) === quote?.currency ? quote : undefined };
  }

  private async choose(template: Template, signal: AbortSignal): Promise<DescribedOffer[]> {
    if (template.group !== undefined)
      throw templateFault('group', 'chooses its own types, zones and market; take out the list, pattern or prefer');
    const listed = needsListing(template) ? await this.driver.catalogue?.(template, signal) : undefined;
    const isOpenEnded = listed !== undefined && hasWildcard(typePatternOf(template));
    const stated = (['memory', 'cpu', 'pricePerHour'] as const).find((key) => template[key] !== undefined);
    if (isOpenEnded && stated)
      throw templateFault(stated, "can't hold for every type of a pattern; take it out, or use minMemory and its like");
    const candidates = offersIn(template, listed);
    if (candidates.length > MOST_OFFERS)
      throw templateFault('type', `and zone allow ${candidates.length} offers, over ${MOST_OFFERS}; narrow them`);
    const described = await Promise.all(candidates.map((offer) => this.describe(offer, signal)));
    const offers = suitable(template, described);
    if (offers.length > 0) return isOpenEnded ? offers.map((offer) => this.ifPriced(offer)) : offers;
    const types = described.length > 0 ? described.map((offer) => offer.template) : (listed ?? []);
    const known = (key: 'type' | 'zone'): string =>
      listSome([...new Set(types.flatMap((each) => each[key] ?? []))].sort(), 12);
    const zones = template.zone ? `, in ${known('zone')}` : '';
    const others = types.length > 0 ? ` (it has ${known('type')}${zones})` : '';
    const wanted = `type ${typePatternOf(template)}${template.zone ? ` in zone ${template.zone}` : ''}`;
    throw new IaasError(
      'fatal',
      described.length > 0
        ? `none of ${known('type')} is within the template's bounds and arch; widen them`
        : `the cloud has no ${wanted} for the template's image and network; correct the template${others}`,
    );
  }

  /** A pattern may match a machine that costs a hundred times what was meant. */
  private ifPriced(offer: DescribedOffer): DescribedOffer {
    if (offer.quote ?? offer.facts.pricePerHour !== undefined) return offer;
    const cause = this.prices?.problem === undefined ? '' : ` (${this.prices.problem})`;
    const unavailable = `its price is unknown${cause}, and a pattern rents only what has one; or list the types`;
    return { ...offer, facts: { unavailable, ...offer.facts } };
  }
}
