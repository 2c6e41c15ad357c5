import { isChoice, isWithinBounds, marketOf, narrowed } from '../../model/choice.js';
import type { Machine } from '../../model/machine.js';
import type { Rule, Template } from '../../model/rule.js';
import type { Capacity, Labels } from '../../model/snapshot.js';
import {
  buildHash,
  makesAlike,
  metadataOf,
  rentsAlike,
  templateHash,
  templateId,
  templateLike,
} from '../../model/template.js';
import { remember } from '../../util/collections.js';
import type { Clouds } from '../context.js';
import type { PoolRecord } from './stored.js';

/** A parsed rule is kept from pass to pass, and the defaults never change. */
const completed = new WeakMap<Rule, WeakMap<object, Map<string, Template[]>>>();

/** The names that a template answers to. Back-offs and machines record them. */
export interface TemplateIdentity {
  id: string;
  hash: string;
  writtenHash: string;
}
const identities = new WeakMap<Template, TemplateIdentity>();
const builds = new WeakMap<Template, Map<boolean, string>>();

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
      identities.set(template, {
        id: templateId(written),
        hash: templateHash(template),
        writtenHash: templateHash(written),
      });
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
  const template = narrowed(templateOf(record.templates, machine) ?? { iaas }, metadata);
  // What it states of another type's size and price does not hold for this machine.
  const { memory, cpu, resources, maxUnits, pricePerHour, maxPricePerMonth, ...rest } = template;
  const own = {
    ...(rentsAlike(template, metadata) ? template : rest),
    ...templateLike(metadata.group === undefined ? metadata : { group: metadata.group }, iaas),
  };
  return clouds.get(iaas)?.complete(own, record.pool) ?? own;
}

/** The `buildHash` that the template gives a machine of this metadata and size. */
export function buildOf(template: Template, metadata: Labels, size: Capacity = {}): string {
  const isOfMarket = template.spot === 'prefer' || marketOf(metadataOf(template)) === marketOf(metadata);
  const isOffered =
    isOfMarket && rentsAlike(template, metadata) && (!isChoice(template) || isWithinBounds(template, size));
  return keptBuildHash(template, isOffered);
}

function keptBuildHash(template: Template, isOffered: boolean): string {
  const known = remember(builds, template, () => new Map<boolean, string>());
  return remember(known, isOffered, () => buildHash(template, isOffered));
}

/** Changes with any of the rule's templates. A rollout is for one such state. */
export function digestOf(templates: Template[]): string {
  return templateHash(templates.map((template) => keptBuildHash(template, false)));
}

/** Under which the labels and taints of a template's nodes are learnt: its hash, and for a choice the offer too. */
export function marksKey(hash: string | undefined, template: Template | undefined, metadata: Labels): string {
  if (!template || !isChoice(template)) return hash ?? '';
  return [hash, metadata.type, template.zone && metadata.zone, metadata.market].join(' ').replaceAll('.', '_');
}
