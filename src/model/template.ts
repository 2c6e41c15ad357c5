import { createHash } from 'node:crypto';
import { defined } from '../util/collections.js';
import { BOUND_KEYS, matches, ON_DEMAND, SPOT } from './choice.js';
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
  if (typeof template.spot === 'boolean') metadata.market = template.spot ? SPOT : ON_DEMAND;
  return metadata;
}

/** The template that rents a machine like this one. */
export function templateLike({ market, ...metadata }: Labels, iaas: string): Template {
  return { ...metadata, iaas, ...(market !== undefined && { spot: market === SPOT }) };
}

/** What a template says of its machine and its node, beyond what it rents. */
const DESCRIBING_KEYS = new Set(Object.keys(templateFields).filter((key) => !RENTING_KEYS.includes(key)));

/**
 * Stays the same while a template is edited: its `name`, or else a digest of what it rents. A driver's own keys are part of
 * that, so spot and on-demand differ. It is taken from the template as written, without its IaaS's defaults.
 */
export function templateId(written: Template): string {
  const { market, ...metadata } = metadataOf(written);
  const renting = Object.entries({ ...written, ...metadata }).filter(([key]) => !DESCRIBING_KEYS.has(key));
  const { name } = written;
  if (typeof name === 'number' || (typeof name === 'string' && name !== '')) return String(name);
  return templateHash(renting.sort(([a], [b]) => compare(a, b)));
}

/** Of all that the template says. Without templates, the metadata that is copied stands for one. */
export function templateHash(template: object): string {
  return createHash('sha256').update(JSON.stringify(template)).digest('hex').slice(0, 16);
}

const BOOKKEEPING_KEYS = ['name', 'pricePerHour', 'maxPricePerMonth', 'currency', 'billing', 'spotMaxPrice'];
const TRAFFIC_KEYS = ['trafficLabels', 'trafficGrace'];
const SIZE_KEYS = ['memory', 'cpu', 'resources', 'maxUnits'];
const CHOOSING_KEYS = ['iaas', 'type', 'zone', 'spot', ...BOUND_KEYS];

/**
 * Of what a running machine has from its template and can't be given later. What the template chooses among counts only
 * where the machine is not `offered` by it, so that a longer list outdates nothing.
 */
export function buildHash(template: Template, offered: boolean): string {
  // With no type or group, a script may go by the stated size.
  const isSized = (template.type ?? template.group) !== undefined;
  const aside = [BOOKKEEPING_KEYS, TRAFFIC_KEYS, isSized ? SIZE_KEYS : [], offered ? CHOOSING_KEYS : []].flat();
  return templateHash([
    inKeyOrder(Object.fromEntries(Object.entries(template).filter(([key]) => !aside.includes(key)))),
  ]);
}

function inKeyOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).sort(([a], [b]) => compare(a, b));
  return Object.fromEntries(entries.map(([key, item]) => [key, inKeyOrder(item)]));
}

/** Whether a machine with this metadata is of a type, zone, market and group that the template rents. */
export function rentsAlike(template: Template, metadata: Labels): boolean {
  const wanted: Labels = { ...(template.spot !== 'prefer' && { market: ON_DEMAND }), ...metadataOf(template) };
  return (
    wanted.group === metadata.group && [...RENTING_KEYS, 'market'].every((key) => agree(wanted[key], metadata[key]))
  );
}

export function makesAlike(template: Template, metadata: Labels): boolean {
  return rentsAlike(template, metadata) && agree(template.image, metadata.image);
}

function agree(wanted: string | undefined, own: string | undefined): boolean {
  return wanted === undefined || own === undefined || wanted === own || matches(wanted, own);
}

/** The template with what its cloud and its nodes tell filled in. */
export function withEntry(template: Template, { offer = {}, learnt }: Partial<CatalogueEntry> = {}): Template {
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
