import { isChoice, narrowed, needsListing, offersIn, suitable } from '../../../model/choice.js';
import type { Template } from '../../../model/rule.js';
import type { CatalogueEntry, Snapshot } from '../../../model/snapshot.js';
import { rentsAlike, withEntry } from '../../../model/template.js';
import { groupBy } from '../../../util/collections.js';

/** The snapshot with a template for each offer of its rule's lists and patterns. */
export function withOffers(snapshot: Snapshot): Snapshot {
  const { rule, catalogue = [], origins } = snapshot;
  if (origins || !rule.templates?.some(isChoice)) return snapshot;
  const entries = groupBy(catalogue, ({ template }) => template);
  const unavailable = [...(snapshot.unavailable ?? [])];
  const offers = rule.templates.map((template, index) => {
    if (!isChoice(template)) return [template];
    const own =
      entries.get(index)?.map((entry) => withEntry(narrowed(template, entry.metadata), entry)) ??
      offersAmong(template, entries.get(undefined) ?? []);
    if (own.length > 0) return own;
    // With no template at all, the pool would copy its nodes.
    unavailable.push({ template: String(index) });
    return [template];
  });
  return {
    ...snapshot,
    rule: { ...rule, templates: offers.flat() },
    origins: offers.flatMap((own, index) => own.map(() => index)),
    unavailable,
  };
}

/** For a template that the snapshot was not taken under. */
function offersAmong(template: Template, entries: readonly CatalogueEntry[]): Template[] {
  const own = entries.filter(({ metadata }) => metadata.iaas === template.iaas);
  const listed = own.flatMap(({ metadata: { type, zone } }) => (type === undefined ? [] : { type, zone }));
  const byType = groupBy(own, ({ metadata }) => metadata.type);
  const offers = offersIn(template, needsListing(template) ? listed : undefined).map((offer) => {
    const entry = byType.get(offer.type)?.find(({ metadata }) => rentsAlike(offer, metadata));
    return { template: withEntry(offer, entry), facts: entry?.offer };
  });
  return suitable(template, offers).map((offer) => offer.template);
}
