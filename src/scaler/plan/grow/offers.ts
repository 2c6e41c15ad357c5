import { marketOf } from '../../../model/choice.js';
import { amountOn, ATTACHABLE, hasAll } from '../../../model/matching.js';
import { compare } from '../../../model/numbers.js';
import type { Template } from '../../../model/rule.js';
import {
  type Capacity,
  type Labels,
  type Node,
  type Price,
  type Resources,
  type Snapshot,
  stateOf,
} from '../../../model/snapshot.js';
import { metadataOf } from '../../../model/template.js';
import { best, groupBy, lazy, remember } from '../../../util/collections.js';

/** A kind of node that may be rented: a template in one type, zone and market, or else a copy of some nodes. */
export interface Offer extends Price {
  metadata: Labels;
  template?: number;
  /** The nodes that it copies. */
  peers?: Peers;
  capacity: Capacity;
  available: boolean;
  /** How many may be rented at present. */
  most: number;
}

/** In `barredFrom`, for a pool without templates: every copy. */
export const COPIES = 0;

/** Labels that are the same for a type in every zone. */
const OF_A_TYPE = /(^|[/.-])(instance-type|arch|os)$/;
/** Labels that name one host. */
const OF_A_HOST = /(^|[/.])(hostname|unique)(\.|$)/;

export function usesTemplates({ rule }: Snapshot): boolean {
  return Boolean(rule.templates?.length);
}

type Kind = Omit<Offer, 'available' | 'most'>;

export function offersOf(snapshot: Snapshot, allPeers: readonly Peers[]): Offer[] {
  const { rule, origins, unavailable = [], templateLimits = [], newNodeLabels } = snapshot;
  const kinds = rule.templates?.length
    ? rule.templates.map(describer(rule.templates, allPeers, origins))
    : allPeers.map((peers): Kind => {
        return { ...dearestPrice(peers), metadata: peers.metadata, capacity: commonCapacity(peers.nodes), peers };
      });
  const barred = groupBy(unavailable, ({ type }) => type);
  return kinds.map((kind) => {
    const { metadata, template, capacity } = kind;
    capacity.labels = { ...newNodeLabels, ...capacity.labels };
    const limit = templateLimits.find(
      (each) => each.template === template && (template !== undefined || hasAll(metadata, each.metadata)),
    );
    const most = limit?.most ?? Infinity;
    const isBarred = (type: string | undefined): boolean | undefined =>
      barred
        .get(type)
        ?.some((entry) => hasAll({ ...metadata, market: marketOf(metadata), template: String(template) }, entry));
    return Object.assign(kind, { most, available: most > 0 && !isBarred(metadata.type) && !isBarred(undefined) });
  });
}

/** Gives each template what it leaves open from the pool's nodes. */
function describer(
  all: readonly Template[],
  allPeers: readonly Peers[],
  origins: readonly number[] | undefined,
): (template: Template, index: number) => Kind {
  const byType = lazy(() => groupBy(all, ({ type }) => type));
  const statedLabels = lazy(() => new Set(all.flatMap(({ labels = {} }) => Object.keys(labels))));
  const nodesWith = (wanted: Labels): Node[] =>
    allPeers.filter((peers) => hasAll(peers.metadata, wanted)).flatMap((peers) => peers.nodes);

  function capacityOf(template: Template, metadata: Labels): Capacity {
    const { iaas, type, taints } = template;
    // A type is the same size in every zone.
    const alike = nodesWith(type ? { iaas, type } : metadata);
    if (alike.length === 0) return Object.assign(sizeOf(template, {}), { labels: template.labels, taints });
    const seen = commonCapacity(alike);
    // A node may be of any template that rents the same, so what one of them states is not passed on.
    const rivals = type ? (byType().get(type) ?? []) : all;
    const own = rivals.some((other) => other !== template && hasAll(metadataOf(other), metadata))
      ? []
      : nodesWith(metadata);
    const inherited = Object.entries((own.length > 0 ? commonCapacity(own) : seen).labels ?? {}).filter(
      ([key]) => !statedLabels().has(key) && (own.length > 0 || OF_A_TYPE.test(key)),
    );
    const labels = inherited.length > 0 ? { ...Object.fromEntries(inherited), ...template.labels } : template.labels;
    return Object.assign(sizeOf(template, seen), { labels, taints });
  }

  return (template, index) => {
    const { pricePerHour, maxPricePerMonth, currency } = template;
    const metadata = metadataOf(template);
    const capacity = capacityOf(template, metadata);
    return { metadata, template: origins?.[index] ?? index, capacity, pricePerHour, maxPricePerMonth, currency };
  };
}

function dearestPrice({ nodes }: Peers): Price {
  const dearest = best(nodes, (a, b) => (b.pricePerHour ?? -1) - (a.pricePerHour ?? -1));
  const { pricePerHour, maxPricePerMonth, currency } = dearest ?? {};
  return { pricePerHour, maxPricePerMonth, currency };
}

function sizeOf(known: Capacity, otherwise: Capacity): Capacity {
  return {
    memory: known.memory || otherwise.memory,
    cpu: known.cpu || otherwise.cpu,
    maxUnits: known.maxUnits ?? otherwise.maxUnits,
    resources: known.resources ? { ...volumeLimitsOf(otherwise), ...known.resources } : otherwise.resources,
  };
}

function volumeLimitsOf({ resources = {} }: Capacity): Resources {
  return Object.fromEntries(Object.entries(resources).filter(([name]) => name.startsWith(ATTACHABLE)));
}

/** Whether the node is of the type, zone, image and market that the offer names. */
export function isOf({ metadata }: Node, offer: Offer): boolean {
  return (
    hasAll(metadata, offer.metadata) && (offer.peers !== undefined || marketOf(metadata) === marketOf(offer.metadata))
  );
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
  const matching = offers.filter((offer) => isOf(node, offer));
  const { capacity = {} } = best(matching, closer) ?? {};
  const labels = { ...capacity.labels, ...node.labels };
  return Object.assign({}, node, sizeOf(node, capacity), { labels, taints: node.taints ?? capacity.taints });
}

/** Rented nodes with equal metadata. */
export interface Peers {
  metadata: Labels;
  nodes: Node[];
}

/** Equal for equal labels, in any order. */
export function labelsKey(labels: Labels | Resources = {}): string {
  return JSON.stringify(Object.entries(labels).sort(([a], [b]) => compare(a, b)));
}

/** In the order in which they are first seen. */
export function peersOf(nodes: readonly Node[]): Peers[] {
  const allPeers = new Map<string, Peers>();
  let last: Peers | undefined;
  for (const node of nodes) {
    const { metadata } = node;
    if (!metadata?.iaas) continue;
    if (!last || !hasAll(metadata, last.metadata) || !hasAll(last.metadata, metadata)) {
      last = remember(allPeers, labelsKey(metadata), () => ({ metadata, nodes: [] }));
    }
    last.nodes.push(node);
  }
  return [...allPeers.values()];
}

/** What one more node like these is sure to offer: the least of each figure, and the labels that all of them have. */
export function commonCapacity(nodes: readonly Node[]): Capacity {
  const ready = nodes.filter((node) => stateOf(node) === 'ready');
  const joined = ready.length > 0 ? ready : nodes.filter((node) => node.state !== 'booting');
  const models = joined.length > 0 ? joined : nodes;
  const least = (figure: 'memory' | 'cpu' | 'maxUnits'): number | undefined =>
    leastOf(models.map((node) => node[figure])) ?? leastOf(nodes.map((node) => node[figure]));
  return {
    memory: least('memory'),
    cpu: least('cpu'),
    maxUnits: least('maxUnits'),
    resources: commonResources(models),
    // A booting node that states no labels has yet to tell them.
    labels: commonLabels(models.filter(({ state, labels }) => state !== 'booting' || labels)),
    // A scheduler taints a node that is closed or sick, which says nothing about a new one.
    taints: ready[0]?.taints?.filter(({ key }) => ready.every((node) => node.taints?.some((own) => own.key === key))),
  };
}

function leastOf(figures: (number | undefined)[]): number | undefined {
  return figures.reduce((least, figure) => (figure && (!least || figure < least) ? figure : least), undefined);
}

function commonResources(nodes: readonly Node[]): Resources | undefined {
  const first = nodes[0]?.resources;
  const least = (name: string): number =>
    nodes.reduce((amount, node) => Math.min(amount, amountOn(node, name)), Infinity);
  return first && Object.fromEntries(Object.keys(first).map((name) => [name, least(name)]));
}

/** A label that holds its node's own name is not passed on. */
function commonLabels(nodes: readonly Node[]): Labels {
  const isShared = ([key, value]: [string, string]): boolean =>
    !OF_A_HOST.test(key) && nodes.every((node) => node.labels?.[key] === value && node.id !== value);
  return Object.fromEntries(Object.entries(nodes[0]?.labels ?? {}).filter(isShared));
}
