import type { Labels } from '../../model/snapshot.js';
import type { NomadNode } from './replies.js';

// In a snapshot a node's meta goes under its own key. Whatever else a constraint can test goes under the constraint's.

export const POOL = 'node.pool';
export const DATACENTER = 'node.datacenter';
const FIXED = new Map<string, (node: NomadNode) => string>([
  [POOL, (node) => node.NodePool],
  [DATACENTER, (node) => node.Datacenter],
  ['node.class', (node) => node.NodeClass],
  ['node.unique.id', (node) => node.ID],
  ['node.unique.name', (node) => node.Name],
]);
/** True of nearly every client. Nomad itself adds a constraint on the second to a job that uses its service discovery. */
const USUAL: Labels = { 'attr.kernel.name': 'linux', 'attr.nomad.service_discovery': 'true' };
const OWN_PREFIX = /^(node|attr|meta|unfit)\./;

/** The label that the left side of a constraint tests, if there is one. */
export function keyOf(target: string): string | undefined {
  const [, key = ''] = /^\$\{([^${}]+)\}$/.exec(target) ?? [];
  if (FIXED.has(key) || key.startsWith('attr.')) return key;
  if (!key.startsWith('meta.')) return undefined;
  const bare = key.slice('meta.'.length);
  return OWN_PREFIX.test(bare) ? key : bare;
}

export function valueOf(node: NomadNode, key: string): string | undefined {
  const fixed = FIXED.get(key);
  if (fixed) return fixed(node);
  const values = key.startsWith('attr.') ? node.Attributes : node.Meta;
  const name = key.replace(/^(attr|meta)\./, '');
  return Object.hasOwn(values, name) ? values[name] : undefined;
}

/** A node has scores of attributes, so it gets only the labels that some job tests. */
export function labelsOf(node: NomadNode, keys: Iterable<string>): Labels {
  const entries = [POOL, ...keys].map((key) => [key, valueOf(node, key)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Labels;
}

/** A new node is taken to report what all of its pool's nodes do. Its meta is for its template to tell. */
export function newNodeLabels(pool: string, nodes: { labels?: Labels }[]): Labels {
  const shared = Object.entries(nodes[0]?.labels ?? {}).filter(
    ([key, value]) => /^(node|attr)\.(?!unique\.)/.test(key) && nodes.every(({ labels }) => labels?.[key] === value),
  );
  return { ...USUAL, ...Object.fromEntries(shared), [POOL]: pool };
}
