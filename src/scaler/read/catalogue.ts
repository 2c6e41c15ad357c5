import type { Offer } from '../../iaas/driver.js';
import type { Machine } from '../../model/machine.js';
import { hasAll } from '../../model/matching.js';
import type { Reason } from '../../model/plan.js';
import { metadataOf, type Rule, type Template } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import { kindOf } from '../../plugin/errors.js';
import { defined, groupBy, remember } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { cloudNamed, type ScalerContext } from '../context.js';
import type { PoolRecord } from './stored.js';

/** A pool's templates and machines with the sizes and prices that their clouds tell. */
export interface Catalogue {
  templates?: Template[];
  /** By machine key. */
  offers: Map<string, Offer>;
  unavailable: Labels[];
  notices: Reason[];
  /** Faults in the rule's templates, which the user must mend. */
  errors: string[];
}

/** A parsed rule is kept from pass to pass, and the defaults never change. */
const completed = new WeakMap<Rule, WeakMap<object, Map<string, Template[]>>>();

/** The rule's templates with each IaaS's defaults beneath them. They are shared, and not to be changed. */
export function completeTemplates(
  { clouds }: ScalerContext,
  { pool, rule }: Pick<PoolRecord, 'pool' | 'rule'>,
): Template[] {
  if (!rule?.templates) return [];
  const { templates } = rule;
  const byPool = remember(
    remember(completed, rule, () => new WeakMap()),
    clouds,
    () => new Map<string, Template[]>(),
  );
  return remember(byPool, pool, () =>
    templates.map((template) => clouds.get(template.iaas)?.complete(template, pool) ?? template),
  );
}

/** The template that a machine was made from, if the rule still has it. */
export function templateOf(
  templates: Template[],
  { metadata, template }: Pick<Machine, 'metadata' | 'template'>,
): Template | undefined {
  const agrees = (candidate: Template | undefined): boolean =>
    candidate !== undefined &&
    candidate.group === metadata.group &&
    Object.entries(metadataOf(candidate)).every(([key, value]) => (metadata[key] ?? value) === value);
  return [templates[template ?? -1], ...templates].find(agrees);
}

/** A machine's own metadata over its template, or over its IaaS's defaults where it has no template. */
export function templateFor(
  context: ScalerContext,
  record: PoolRecord,
  machine: Machine,
  templates = completeTemplates(context, record),
): Template {
  const { iaas, metadata } = machine;
  const own = {
    ...templateOf(templates, machine),
    ...(metadata.group === undefined ? metadata : { group: metadata.group }),
    iaas,
  };
  return context.clouds.get(iaas)?.complete(own, record.pool) ?? own;
}

export async function readCatalogue(context: ScalerContext, record: PoolRecord): Promise<Catalogue> {
  const catalogue: Catalogue = { offers: new Map(), unavailable: [], notices: [], errors: [] };
  const describe = async (template: Template): Promise<Offer> =>
    cloudNamed(context, template.iaas).driver.describe(template, context.shutdown);
  const templates = completeTemplates(context, record);

  const sizeTemplate = async (template: Template, index: number): Promise<Template> => {
    try {
      const { unavailable, ...offer } = await describe(template);
      if (unavailable) {
        catalogue.unavailable.push(metadataOf(template));
        catalogue.notices.push({
          code: 'template-unavailable',
          message: `templates[${index}] can't be rented: ${unavailable}`,
        });
      }
      return withOffer(template, offer);
    } catch (error) {
      // A cloud that is away says nothing of the template, and its failed listing is reported.
      if (kindOf(error) === 'retry') return template;
      catalogue.unavailable.push(metadataOf(template));
      catalogue.errors.push(`templates[${index}]: ${messageOf(error)}`);
      return template;
    }
  };

  const sized = await Promise.all(templates.map(sizeTemplate));
  const offerOf = async (machine: Machine): Promise<Offer> => {
    const index = templates.indexOf(templateOf(templates, machine) as Template);
    const known = sized[index];
    if (known && hasAll(metadataOf(known), machine.metadata)) return known;
    const template = templateFor(context, record, machine, templates);
    return withOffer(template, await describe(template).catch(() => ({})));
  };
  const sizeMachines = async ([first, ...others]: Machine[]): Promise<void> => {
    const machine = first as Machine;
    const offer = await offerOf(machine);
    const { memory, cpu, resources, maxUnits, labels, taints } = offer;
    const { pricePerHour, currency, billing } =
      offer.pricePerHour === undefined ? { ...offer, ...machine.price } : offer;
    const figures = defined({ memory, cpu, resources, maxUnits, labels, taints, pricePerHour, currency, billing });
    for (const { _id } of [machine, ...others]) catalogue.offers.set(_id, figures);
  };
  const kinds = groupBy(record.machines, ({ template, metadata, price }) =>
    JSON.stringify([template, metadata, price]),
  );
  await Promise.all([...kinds.values()].map(sizeMachines));
  catalogue.templates = record.rule?.templates && sized;
  return catalogue;
}

/** What the user wrote wins over what the cloud tells. */
function withOffer(template: Template, offer: Offer): Template {
  const labels = offer.labels || template.labels ? { ...offer.labels, ...template.labels } : undefined;
  const resources = offer.resources || template.resources ? { ...offer.resources, ...template.resources } : undefined;
  return defined(Object.assign({}, offer, defined(template), { labels, resources }));
}
