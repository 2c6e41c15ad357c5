import { hasAll } from '../../../model/matching.js';
import { compare } from '../../../model/numbers.js';
import { type Capacity, type Labels, type Node, type Resources, stateOf } from '../../../model/snapshot.js';
import { remember } from '../../../util/collections.js';

/** Rented nodes with equal metadata. */
export interface Group {
  metadata: Labels;
  nodes: Node[];
}

/** Equal for equal labels, in any order. */
export function labelsKey(labels: Labels | Resources = {}): string {
  return JSON.stringify(Object.entries(labels).sort(([a], [b]) => compare(a, b)));
}

/** In the order in which they are first seen. */
export function groupsOf(nodes: readonly Node[]): Group[] {
  const groups = new Map<string, Group>();
  let last: Group | undefined;
  for (const node of nodes) {
    const { metadata } = node;
    if (!metadata?.iaas) continue;
    if (!last || !hasAll(metadata, last.metadata) || !hasAll(last.metadata, metadata)) {
      last = remember(groups, labelsKey(metadata), () => ({ metadata, nodes: [] }));
    }
    last.nodes.push(node);
  }
  return [...groups.values()];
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
    nodes.reduce((amount, node) => Math.min(amount, node.resources?.[name] ?? 0), Infinity);
  return first && Object.fromEntries(Object.keys(first).map((name) => [name, least(name)]));
}

/** A label that holds its node's own name is not passed on. */
function commonLabels(nodes: readonly Node[]): Labels {
  const isShared = ([key, value]: [string, string]): boolean =>
    nodes.every((node) => node.labels?.[key] === value && node.id !== value);
  return Object.fromEntries(Object.entries(nodes[0]?.labels ?? {}).filter(isShared));
}
