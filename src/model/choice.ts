// A template with lists, patterns or `spot: prefer` is a choice. Each type, zone and market in it is one offer.
import { defined, groupBy, remember } from '../util/collections.js';
import type { Template } from './rule.js';
import type { Capacity, Labels } from './snapshot.js';

export const [SPOT, ON_DEMAND] = ['spot', 'on-demand'] as const;
export const ARCH_LABEL = 'kubernetes.io/arch';
export const BOUND_KEYS = ['minMemory', 'maxMemory', 'minCpu', 'maxCpu', 'arch'] as const;

/** A type that a cloud has, and a zone that has it. */
export interface Listed {
  type: string;
  zone?: string;
}

const expressions = new Map<string, RegExp>();

export function hasWildcard(text = ''): boolean {
  return /[*?]/.test(text);
}

function isPattern(text = ''): boolean {
  return /[*?|]/.test(text);
}

export function matches(pattern: string, name: string): boolean {
  if (!isPattern(pattern)) return pattern === name;
  const source = (): string =>
    pattern
      .replace(/[^\w*?|]/g, '\\$&')
      .replace(/\*+/g, '.*')
      .replaceAll('?', '.');
  return remember(expressions, pattern, () => new RegExp(`^(?:${source()})$`, 'i')).test(name);
}

/** Bounds with no type choose among all types. */
export function typePatternOf(template: Template): string | undefined {
  const isBounded = template.group === undefined && BOUND_KEYS.some((key) => template[key] !== undefined);
  return template.type ?? (isBounded ? '*' : undefined);
}

export function isChoice(template: Template): boolean {
  return template.spot === 'prefer' || isPattern(typePatternOf(template)) || isPattern(template.zone);
}

/** Whether only its cloud's list can tell what it rents. */
export function needsListing(template: Template): boolean {
  return hasWildcard(typePatternOf(template)) || hasWildcard(template.zone);
}

/** Whether a refusal of one offer leaves another to try. */
export function hasAlternatives(templates: readonly Template[]): boolean {
  return templates.length > 1 || templates.some(isChoice);
}

export function marketOf(metadata: Labels | undefined): string {
  return metadata?.market ?? ON_DEMAND;
}

/** The one offer of the template that has this metadata. */
export function narrowed(template: Template, { type, zone, market }: Labels): Template {
  if (!isChoice(template)) return template;
  const spot = template.spot === 'prefer' ? market === SPOT : undefined;
  const { spotMaxPrice, ...onDemand } = template;
  const own = defined({ type: typePatternOf(template) && type, zone: template.zone && zone, spot });
  return { ...(spot === false ? onDemand : template), ...own };
}

/** The template's offers, spot first and then in the order written. Without a listing a wildcard is a name like any. */
export function offersIn(template: Template, listed?: readonly Listed[]): Template[] {
  const byType = groupBy(listed ?? [], ({ type }) => type);
  const among = (pattern: string | undefined, known: string[]): (string | undefined)[] => {
    const expand = (item: string): string[] =>
      listed && hasWildcard(item) ? known.filter((name) => matches(item, name)).sort() : [item];
    return pattern === undefined ? [undefined] : [...new Set(pattern.split('|').flatMap(expand))];
  };
  const places = among(listed ? typePatternOf(template) : template.type, [...byType.keys()]).flatMap((type) => {
    const own = type === undefined ? listed : byType.get(type);
    const zones = own?.flatMap(({ zone }) => zone ?? []) ?? [];
    const named = among(template.zone, zones);
    // Not every zone of a list has every type of a pattern.
    const offered = named.filter((zone) => zones.some((each) => each.toLowerCase() === zone?.toLowerCase()));
    return (zones.length > 0 && template.zone ? offered : named).map((zone) => defined({ type, zone }) as Labels);
  });
  const markets = template.spot === 'prefer' ? [SPOT, ON_DEMAND] : [ON_DEMAND];
  return markets.flatMap((market) => places.map((place) => narrowed(template, { ...place, market })));
}

function archNamed(name: string): string {
  return /^(arm|aarch)/i.test(name) ? 'arm64' : /^(x86|amd64)/i.test(name) ? 'amd64' : name;
}

/** What is unknown of a machine rules nothing out. */
export function isWithinBounds(template: Template, { memory, cpu, labels }: Capacity): boolean {
  const { minMemory = 0, maxMemory = Infinity, minCpu = 0, maxCpu = Infinity, arch } = template;
  const own = labels?.[ARCH_LABEL];
  return (
    (!memory || (memory >= minMemory && memory <= maxMemory)) &&
    (!cpu || (cpu >= minCpu && cpu <= maxCpu)) &&
    (!own || !arch || [arch].flat().some((name) => archNamed(name) === own))
  );
}

/**
 * The offers that are within the template's bounds. A unit's image may not run on another architecture, so without
 * `arch` such a type must be named: in full, or by a pattern that matches no amd64 type.
 */
export function suitable<Offer extends { template: Template; facts?: Capacity }>(
  template: Template,
  offers: readonly Offer[],
): Offer[] {
  const isUsual = ({ facts }: Offer): boolean => (facts?.labels?.[ARCH_LABEL] ?? 'amd64') === 'amd64';
  const typeOf = (offer: Offer): string => offer.template.type ?? '';
  const naming = (template.type?.split('|') ?? []).filter(
    (item) => !offers.some((offer) => isUsual(offer) && matches(item, typeOf(offer))),
  );
  const isNamed = (offer: Offer): boolean =>
    template.arch !== undefined || !typePatternOf(template) || naming.some((item) => matches(item, typeOf(offer)));
  return offers.filter((offer) => isWithinBounds(template, offer.facts ?? {}) && (isUsual(offer) || isNamed(offer)));
}
