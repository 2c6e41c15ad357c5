import type { OfferFacts } from '../../iaas/driver.js';
import type { Machine } from '../../model/machine.js';
import { hasAll } from '../../model/matching.js';
import type { Rule, Template } from '../../model/rule.js';
import type { Labels, Reason } from '../../model/snapshot.js';
import { makesAlike, metadataOf, rentsAlike, templateHash, templateId, withEntry } from '../../model/template.js';
import { kindOf } from '../../plugin/errors.js';
import { defined, groupBy, remember } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { cloudNamed, type Clouds } from '../context.js';
import type { PoolRecord } from './stored.js';

/** A pool's templates and machines with the sizes and prices that their clouds tell. */
export interface Catalogue {
  /** What its cloud tells of each template. */
  described: (OfferFacts | undefined)[];
  /** By machine key. */
  offers: Map<string, OfferFacts>;
  unavailable: Labels[];
  notices: Reason[];
  /** Faults in the rule's templates, which the user must mend. */
  errors: string[];
}

/** A parsed rule is kept from pass to pass, and the defaults never change. */
const completed = new WeakMap<Rule, WeakMap<object, Map<string, Template[]>>>();

/** The names that a template answers to. Back-offs and machines record them. */
export interface TemplateIdentity {
  id: string;
  hash: string;
}
const identities = new WeakMap<Template, TemplateIdentity>();

/** For one of `completeTemplates`. */
export function identityOf(template: Template | undefined): TemplateIdentity | undefined {
  return template && identities.get(template);
}

/** The rule's templates with each IaaS's defaults beneath them. They are shared, and not to be changed. */
export function completeTemplates(clouds: Clouds, { pool, rule }: Pick<PoolRecord, 'pool' | 'rule'>): Template[] {
  if (!rule?.templates) return [];
  const { templates } = rule;
  const byPool = remember(
    remember(completed, rule, () => new WeakMap()),
    clouds,
    () => new Map<string, Template[]>(),
  );
  return remember(byPool, pool, () =>
    templates.map((written) => {
      const template = clouds.get(written.iaas)?.complete(written, pool) ?? written;
      identities.set(template, { id: templateId(written), hash: templateHash(template) });
      return template;
    }),
  );
}

/** The template that a machine was made from, however that has been edited since, or else one that rents its like. */
export function templateOf(templates: Template[], machine: Machine): Template | undefined {
  const candidates = [templates[machine.template ?? -1], ...templates].filter((each) => each !== undefined);
  const namesakes = candidates.filter((each) => identityOf(each)?.id === machine.templateId);
  return (
    candidates.find((each) => identityOf(each)?.hash === machine.templateHash) ??
    namesakes.find((each) => makesAlike(each, machine.metadata)) ??
    namesakes[0] ??
    candidates.find((each) => makesAlike(each, machine.metadata)) ??
    candidates.find((each) => rentsAlike(each, machine.metadata))
  );
}

/** A machine's own metadata over its template, or over its IaaS's defaults where it has no template. */
export function templateFor(clouds: Clouds, record: PoolRecord, machine: Machine): Template {
  const { iaas, metadata } = machine;
  const template = templateOf(record.templates, machine);
  // What it states of another type's size and price does not hold for this machine.
  const { memory, cpu, resources, maxUnits, pricePerHour, ...rest }: Template = template ?? { iaas };
  const own = {
    ...(template && rentsAlike(template, metadata) ? template : rest),
    ...(metadata.group === undefined ? metadata : { group: metadata.group }),
    iaas,
  };
  return clouds.get(iaas)?.complete(own, record.pool) ?? own;
}

export async function readCatalogue(clouds: Clouds, record: PoolRecord, signal: AbortSignal): Promise<Catalogue> {
  const catalogue: Catalogue = { described: [], offers: new Map(), unavailable: [], notices: [], errors: [] };
  const describe = async (template: Template): Promise<OfferFacts> =>
    cloudNamed(clouds, template.iaas).driver.describe(template, signal);
  const { templates } = record;

  const describeTemplate = async (template: Template, index: number): Promise<OfferFacts | undefined> => {
    try {
      const { unavailable, ...offer } = await describe(template);
      if (unavailable) {
        catalogue.unavailable.push(onlyTemplate(templates, index));
        const message = `templates[${index}] can't be rented: ${unavailable}`;
        catalogue.notices.push({ code: 'template-unavailable', message });
      }
      return defined(offer);
    } catch (error) {
      // A cloud that is away says nothing of the template, and its failed listing is reported.
      if (kindOf(error) === 'retry') return undefined;
      catalogue.unavailable.push(onlyTemplate(templates, index));
      catalogue.errors.push(`templates[${index}]: ${messageOf(error)}`);
      return undefined;
    }
  };

  catalogue.described = await Promise.all(templates.map(describeTemplate));
  const offerOf = async (machine: Machine): Promise<OfferFacts> => {
    const index = templates.indexOf(templateOf(templates, machine) as Template);
    const known = templates[index];
    if (known && hasAll(metadataOf(known), machine.metadata))
      return withEntry(known, { offer: catalogue.described[index] });
    const template = templateFor(clouds, record, machine);
    return withEntry(template, { offer: await describe(template).catch(() => ({})) });
  };
  const sizeMachines = async (alike: Machine[]): Promise<void> => {
    const machine = alike[0] as Machine;
    const offer = await offerOf(machine);
    const { memory, cpu, resources, maxUnits, labels, taints } = offer;
    const { pricePerHour, currency, billing } =
      offer.pricePerHour === undefined ? { ...offer, ...machine.price } : offer;
    const figures = defined({ memory, cpu, resources, maxUnits, labels, taints, pricePerHour, currency, billing });
    for (const { _id } of alike) catalogue.offers.set(_id, figures);
  };
  const kinds = groupBy(record.machines, (m) =>
    JSON.stringify([m.template, m.templateId, m.templateHash, m.metadata, m.price]),
  );
  await Promise.all([...kinds.values()].map(sizeMachines));
  return catalogue;
}

/** An entry of a snapshot's `unavailable` that rules out this template and no other. */
export function onlyTemplate(templates: Template[], index: number): Labels {
  return { ...metadataOf(templates[index] as Template), template: String(index) };
}
