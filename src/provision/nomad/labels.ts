// In a snapshot a node's meta goes under its own key. Whatever else a job can ask of a node goes under a prefix.
import type { Labels } from '../../model/snapshot.js';
import type { Devices, NomadNode } from './state.js';

export const POOL = 'node.pool';
export const DATACENTER = 'node.datacenter';
/** Every node has these. */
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
const VOLUME = 'node.volume.';
const DEVICE = /^node\.device\.(.*)\.(vendor|model)$/s;

/** The label that a variable such as `${meta.rack}` stands for. Nothing for a plain value, or a variable that is not known. */
export function keyOf(variable: string): string | undefined {
  const [, key = ''] = /^\$\{(.*)\}$/s.exec(variable) ?? [];
  if (FIXED.has(key) || key.startsWith('attr.')) return key;
  if (!key.startsWith('meta.')) return undefined;
  const bare = key.slice('meta.'.length);
  return OWN_PREFIX.test(bare) ? key : bare;
}

export function isAlwaysSet(key: string): boolean {
  return FIXED.has(key);
}

/** By Nomad's convention, no two nodes have one value of it. */
export function isUnique(key: string): boolean {
  return /^((node|attr)\.)?unique\./.test(key);
}

/** Its value is `writable` or `read-only`, or the node's id for a dynamic volume. A template may also state `none`. */
export function volumeKey(name: string): string {
  return VOLUME + name;
}

export function deviceKey(type: string, trait: 'vendor' | 'model'): string {
  return `node.device.${type}.${trait}`;
}

export function valueOf(node: NomadNode, key: string): string | undefined {
  const fixed = FIXED.get(key);
  if (fixed) return fixed(node);
  if (key.startsWith(VOLUME)) {
    const volume = own(node.HostVolumes, key.slice(VOLUME.length));
    return volume && (volume.ID ? node.ID : volume.ReadOnly ? 'read-only' : 'writable');
  }
  const [, type, trait] = DEVICE.exec(key) ?? [];
  if (type !== undefined) {
    const [devices, others] = devicesOf(node, type);
    return others ? undefined : devices?.[trait === 'vendor' ? 'Vendor' : 'Name'];
  }
  return own(key.startsWith('attr.') ? node.Attributes : node.Meta, key.replace(/^(attr|meta)\./, ''));
}

export function own<Value>(values: Record<string, Value>, name: string): Value | undefined {
  return Object.hasOwn(values, name) ? values[name] : undefined;
}

function devicesOf({ NodeResources }: NomadNode, type: string): Devices[] {
  return NodeResources.Devices.filter(({ Type }) => Type === type);
}

/** A node has scores of attributes, so it gets only the labels that some job tests. */
export function labelsOf(node: NomadNode, keys: Iterable<string>): Labels {
  const entries = [POOL, ...keys].map((key) => [key, valueOf(node, key)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Labels;
}

/** Of the `assumed` labels, a new node is taken to report what all of its pool's nodes do. Its meta is for its template to tell. */
export function newNodeLabels(pool: string, nodes: { labels?: Labels }[], assumed: Set<string>): Labels {
  const shared = Object.entries(nodes[0]?.labels ?? {}).filter(
    ([key, value]) =>
      assumed.has(key) &&
      /^(node|attr)\.(?!unique\.)/.test(key) &&
      nodes.every(({ labels }) => labels?.[key] === value),
  );
  return { ...USUAL, ...Object.fromEntries(shared), [POOL]: pool };
}

/** What the cluster's nodes show of a volume or a type of device, which a job that names it does not say. */
export class Fleet {
  readonly staticVolumes = new Set<string>();
  readonly dynamicVolumes = new Set<string>();
  /** The types of which some node has several models. */
  readonly mixedDevices = new Set<string>();

  constructor(nodes: NomadNode[]) {
    for (const node of nodes) {
      for (const [name, { ID }] of Object.entries(node.HostVolumes)) {
        (ID ? this.dynamicVolumes : this.staticVolumes).add(name);
      }
      for (const { Type } of node.NodeResources.Devices) if (devicesOf(node, Type)[1]) this.mixedDevices.add(Type);
    }
  }
}
