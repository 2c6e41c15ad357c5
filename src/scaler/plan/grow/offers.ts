import { hasAll } from '../../../model/matching.js';
import type { Template } from '../../../model/rule.js';
import type { Capacity, Labels, Node, Price, Snapshot } from '../../../model/snapshot.js';
import { metadataOf } from '../../../model/template.js';
import { best } from '../../../util/collections.js';
import { commonCapacity, type Group } from './peers.js';

/** A kind of node that may be rented: a template, or without templates a copy of a group. */
export interface Offer extends Price {
  metadata: Labels;
  template?: number;
  /** The group that it copies. */
  group?: Group;
  capacity: Capacity;
  available: boolean;
  /** How many may be rented at present. */
  most: number;
}

/** In `barredFrom`, for a pool without templates: every copy. */
export const COPIES = 0;

export function usesTemplates({ rule }: Snapshot): boolean {
  return Boolean(rule.templates?.length);
}

export function offersOf(snapshot: Snapshot, groups: readonly Group[]): Offer[] {
  const { rule, unavailable = [], templateLimits = [], newNodeLabels } = snapshot;
  const kinds = rule.templates?.length
    ? rule.templates.map((template, index) => Object.assign(fromTemplate(template, groups), { template: index }))
    : groups.map((group) => ({
        ...dearestPrice(group),
        metadata: group.metadata,
        capacity: commonCapacity(group.nodes),
        group,
      }));
  return kinds.map((kind: Omit<Offer, 'available' | 'most'>) => {
    kind.capacity.labels = { ...newNodeLabels, ...kind.capacity.labels };
    const limit = templateLimits.find(
      ({ template, metadata }) => template === kind.template && hasAll(kind.metadata, metadata),
    );
    const most = limit?.most ?? Infinity;
    const names = { ...kind.metadata, template: String(kind.template) };
    return Object.assign(kind, {
      most,
      available: most > 0 && !unavailable.some((entry) => hasAll(names, entry)),
    });
  });
}

function fromTemplate(template: Template, groups: readonly Group[]): Omit<Offer, 'available' | 'most'> {
  const metadata = metadataOf(template);
  const nodesWith = (wanted: Labels): Node[] =>
    groups.filter((group) => hasAll(group.metadata, wanted)).flatMap((group) => group.nodes);
  // A type is the same size in every zone.
  const seen = commonCapacity(nodesWith(template.type ? { iaas: template.iaas, type: template.type } : metadata));
  const { labels, taints, pricePerHour, currency } = template;
  return { metadata, capacity: Object.assign(sizeOf(template, seen), { labels, taints }), pricePerHour, currency };
}

function dearestPrice({ nodes }: Group): Price {
  const { pricePerHour, currency } = best(nodes, (a, b) => (b.pricePerHour ?? -1) - (a.pricePerHour ?? -1)) ?? {};
  return { pricePerHour, currency };
}

function sizeOf(known: Capacity, otherwise: Capacity): Capacity {
  return {
    memory: known.memory || otherwise.memory,
    cpu: known.cpu || otherwise.cpu,
    maxUnits: known.maxUnits ?? otherwise.maxUnits,
    resources: known.resources ?? otherwise.resources,
  };
}

/** A booting node tells little of itself, so what is missing comes from the offer that it was rented under. */
export function asItWillJoin(node: Node, offers: readonly Offer[]): Node {
  const likeness = ({ metadata, capacity }: Offer): number[] => [
    Object.keys(metadata).length,
    Number(hasAll(node.labels, capacity.labels) && hasAll(capacity.labels, node.labels)),
    Number(hasAll(capacity.labels, node.labels)),
    Number(capacity.memory === node.memory),
  ];
  const closer = (a: Offer, b: Offer): number => {
    const other = likeness(a);
    return likeness(b).reduce((order, figure, index) => order || figure - (other[index] ?? 0), 0);
  };
  const matching = offers.filter((offer) => hasAll(node.metadata, offer.metadata));
  const { capacity = {} } = best(matching, closer) ?? {};
  const labels = { ...capacity.labels, ...node.labels };
  return Object.assign({}, node, sizeOf(node, capacity), { labels, taints: node.taints ?? capacity.taints });
}
