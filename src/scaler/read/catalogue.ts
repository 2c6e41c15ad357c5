import type { OfferFacts } from '../../iaas/driver.js';
import type { DescribedOffer } from '../../iaas/offer-reader.js';
import { isChoice, needsListing, offersIn, ON_DEMAND } from '../../model/choice.js';
import type { Machine } from '../../model/machine.js';
import { hasAll } from '../../model/matching.js';
import type { Template } from '../../model/rule.js';
import type { Exchange, Labels, Reason } from '../../model/snapshot.js';
import { metadataOf, withEntry } from '../../model/template.js';
import { kindOf } from '../../plugin/errors.js';
import { defined, groupBy } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { cloudNamed, type Clouds, type Uses } from '../context.js';
import { converted, currenciesOf, priceIn } from '../plan/money.js';
import type { PoolRecord } from './stored.js';
import { buildOf, identityOf, marksKey, templateFor, templateOf } from './templates.js';

/** One offer of a pool's rule. */
export interface Rentable extends Pick<OfferFacts, 'unavailable' | 'limits'> {
  /** Of its template in the rule. */
  index: number;
  /** In one type, zone and market. */
  template: Template;
  metadata: Labels;
  marksKey: string;
  /** Its size and price, as its cloud tells them. */
  facts?: OfferFacts;
}

/** What is known of a machine from its template and its cloud. */
export interface MachineFacts {
  offer: OfferFacts;
  /** Its template's index, and the `buildHash` that this now gives it. */
  template?: number;
  build?: string;
  marksKey: string;
}

/** A pool's offers and machines with the sizes and prices that their clouds tell. */
export interface Catalogue {
  /** At least one for each template, in the rule's order. */
  rentable: Rentable[];
  /** By key. */
  machines: Map<string, MachineFacts>;
  /** The offers of some pattern could not be listed. */
  isPartial?: true;
  notices: Reason[];
  /** Faults in the rule's templates, which the user must mend. */
  errors: string[];
}

type Described = Partial<DescribedOffer> & { template: Template };

export async function readCatalogue(
  clouds: Clouds,
  record: PoolRecord,
  { shutdown: signal, settings }: Uses<'shutdown' | 'settings'>,
): Promise<Catalogue> {
  const catalogue: Catalogue = { rentable: [], machines: new Map(), notices: [], errors: [] };
  const { templates } = record;

  const offersOf = async (template: Template, index: number): Promise<Described[]> => {
    try {
      const offers = await cloudNamed(clouds, template.iaas).offers.of(template, signal);
      if (offers.every(({ facts }) => facts.unavailable)) {
        const message = `templates[${index}] can't be rented: ${offers[0]?.facts.unavailable}`;
        catalogue.notices.push({ code: 'template-unavailable', message });
      }
      return offers;
    } catch (error) {
      // A cloud that is away says nothing of the template, and its failed listing is reported.
      const isAway = kindOf(error) === 'retry';
      if (isAway && !needsListing(template)) return offersIn(template).map((offer) => ({ template: offer }));
      if (!isAway) catalogue.errors.push(`templates[${index}]: ${messageOf(error)}`);
      if (isChoice(template)) catalogue.isPartial = true;
      return [{ template, facts: { unavailable: messageOf(error) } }];
    }
  };

  const described = await Promise.all(templates.map(offersOf));
  const isComparable = comparesWith(described.flat(), settings.exchange);
  catalogue.rentable = described.flatMap((offers, index) =>
    offers.map(({ template, facts, quote }) => {
      const { unavailable, limits, ...rest } = facts ?? {};
      const metadata = metadataOf(template);
      const key = marksKey(identityOf(templates[index])?.hash, templates[index], metadata);
      const known = defined({ ...rest, ...(quote && isComparable(quote) && quote) });
      return { index, template, metadata, marksKey: key, facts: facts && known, unavailable, limits };
    }),
  );

  const describeMachines = async (alike: Machine[]): Promise<void> => {
    const machine = alike[0] as Machine;
    const own = templateOf(templates, machine);
    const index = templates.indexOf(own as Template);
    // It may be from before its template preferred spot.
    const metadata = own?.spot === 'prefer' ? { market: ON_DEMAND, ...machine.metadata } : machine.metadata;
    const { template, facts, quote } =
      described[index]?.find((offer) => hasAll(metadataOf(offer.template), metadata)) ??
      (await describeAlone(clouds, record, machine, signal));
    const offer = withEntry(template, { offer: { ...facts, ...quote } });
    const { memory, cpu, resources, maxUnits, labels, taints, currency, billing } = offer;
    const price = priceIn(offer) ?? { currency, billing, ...machine.price };
    const known: MachineFacts = {
      offer: defined({ memory, cpu, resources, maxUnits, labels, taints, ...price }),
      ...(own && { template: index, build: buildOf(own, machine.metadata, facts) }),
      marksKey: marksKey(machine.templateHash, own, machine.metadata),
    };
    for (const { _id } of alike) catalogue.machines.set(_id, known);
  };
  const kinds = groupBy(record.machines, (m) =>
    JSON.stringify([m.template, m.templateId, m.templateHash, m.metadata, m.price]),
  );
  await Promise.all([...kinds.values()].map(describeMachines));
  return catalogue;
}

async function describeAlone(
  clouds: Clouds,
  record: PoolRecord,
  machine: Machine,
  signal: AbortSignal,
): Promise<Described> {
  const template = templateFor(clouds, record, machine);
  return (
    (await clouds
      .get(template.iaas)
      ?.offers.describe(template, signal)
      .catch(() => undefined)) ?? { template }
  );
}

/** A price list in a currency that the rule's other prices can't be set beside is left out, so the rule goes on working. */
function comparesWith(offers: Described[], exchange: Exchange | undefined): (quote: OfferFacts) => boolean {
  if (!offers.some(({ quote }) => quote)) return () => true;
  const others = offers.flatMap(({ template, facts, quote }) => (quote ? [] : withEntry(template, { offer: facts })));
  const currencies = currenciesOf(others.map((offer) => converted(offer, exchange)));
  return (quote) => currencies.every((currency) => currency === converted(quote, exchange).currency);
}

/** An entry of a snapshot's `unavailable` that rules out this offer and no other. */
export function only({ metadata, index }: Rentable): Labels {
  return { market: ON_DEMAND, ...metadata, template: String(index) };
}
