import { createHash } from 'node:crypto';
import { defined } from '../util/collections.js';
import { compare } from './numbers.js';
import { type Template, templateFields } from './rule.js';
import type { CatalogueEntry, Labels, Resources } from './snapshot.js';

const RENTING_KEYS = ['iaas', 'type', 'zone', 'group'];
const METADATA_KEYS = ['iaas', 'type', 'zone', 'image', 'group'] as const;

/** The part of a template that its nodes carry as `metadata`. */
export function metadataOf(template: Template): Labels {
  const metadata: Labels = {};
  for (const key of METADATA_KEYS) {
    const value = template[key];
    if (value !== undefined) metadata[key] = String(value);
  }
  return metadata;
}

/** What a template says of its machine and its node, beyond what it rents. */
const DESCRIBING_KEYS = new Set(Object.keys(templateFields).filter((key) => !RENTING_KEYS.includes(key)));

/**
 * Stays the same while a template is edited: its `name`, or else a digest of what it rents. A driver's own keys are part of
 * that, so spot and on-demand differ. It is taken from the template as written, without its IaaS's defaults.
 */
export function templateId(written: Template): string {
  const renting = Object.entries({ ...written, ...metadataOf(written) }).filter(([key]) => !DESCRIBING_KEYS.has(key));
  const { name } = written;
  if (typeof name === 'number' || (typeof name === 'string' && name !== '')) return String(name);
  return templateHash(renting.sort(([a], [b]) => compare(a, b)));
}

/** Of all that shapes the machine. Without templates, the metadata that is copied stands for one. */
export function templateHash(template: object): string {
  return createHash('sha256').update(JSON.stringify(template)).digest('hex').slice(0, 16);
}

/** Whether a machine with this metadata is of the type, zone and group that the template rents. */
export function rentsAlike(template: Template, metadata: Labels): boolean {
  const wanted = metadataOf(template);
  return wanted.group === metadata.group && RENTING_KEYS.every((key) => agree(wanted[key], metadata[key]));
}

export function makesAlike(template: Template, metadata: Labels): boolean {
  return rentsAlike(template, metadata) && agree(template.image, metadata.image);
}

function agree(one: string | undefined, other: string | undefined): boolean {
  return one === undefined || other === undefined || one === other;
}

/** The template with what its cloud and its nodes tell filled in. */
export function withEntry(template: Template, { offer = {}, learnt }: Omit<CatalogueEntry, 'metadata'> = {}): Template {
  const labelLayers = [offer.labels, template.labels, learnt?.labels];
  const labels = labelLayers.some(Boolean) ? (Object.assign({}, ...labelLayers) as Labels) : undefined;
  const stated = template.taints ?? offer.taints;
  const unstated = learnt?.taints?.filter(({ key }) => !stated?.some((taint) => taint.key === key)) ?? [];
  const taints = unstated.length > 0 ? [...(stated ?? []), ...unstated] : stated;
  // A device that reports 0 may have yet to start.
  const offered = Object.fromEntries(Object.entries(learnt?.resources ?? {}).filter(([, amount]) => amount > 0));
  const layers = [learnt?.resources, offer.resources, template.resources];
  const resources = layers.some(Boolean) ? (Object.assign({}, ...layers, offered) as Resources) : undefined;
  return defined(Object.assign({}, offer, defined(template), learnt, { labels, taints, resources }) as Template);
}
