import { testFor } from '../../model/comparisons.js';
import type { Labels, Requirement, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { ALL_POOLS, type Constraint, groupKey, jobKey, type NomadNode, type Spec } from './state.js';

// In a snapshot a node's meta goes under its own key. Whatever else a constraint can test goes under the constraint's.

const POOL = 'node.pool';
const DATACENTER = 'node.datacenter';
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
function keyOf(target: string): string | undefined {
  const [, key = ''] = /^\$\{([^${}]+)\}$/.exec(target) ?? [];
  if (FIXED.has(key) || key.startsWith('attr.')) return key;
  if (!key.startsWith('meta.')) return undefined;
  const bare = key.slice('meta.'.length);
  return OWN_PREFIX.test(bare) ? key : bare;
}

function valueOf(node: NomadNode, key: string): string | undefined {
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

export type NodeTest = (node: NomadNode) => boolean;

/** Where a group's allocations may run, in the planner's terms. */
export class Placement {
  /** The labels that it tests. */
  readonly keys = new Set<string>();
  /**
   * What no test of a label can say is tried on each node here, and a node that fails gets the test's key as a label. So a
   * machine that is yet to be rented has the benefit of the doubt.
   */
  readonly tests = new Map<string, NodeTest>();
  readonly staticPorts: number[] = [];
  readonly fit: Pick<Unit, 'selector' | 'affinity' | 'claims'>;
  /** The first need that `fit` leaves out, as a phrase. */
  unmodelled?: string;

  private readonly selector = new Map<string, string>();
  private readonly requirements: Requirement[] = [];
  private readonly claims = new Map<string, number>();

  constructor(spec: Spec) {
    const { job, group } = spec;
    if (job.NodePool !== ALL_POOLS) this.selector.set(POOL, job.NodePool || 'default');
    for (const constraint of job.Constraints) this.constrain(constraint, jobKey(job.Namespace, job.ID));
    for (const constraint of [group, ...group.Tasks].flatMap(({ Constraints }) => Constraints)) {
      this.constrain(constraint, groupKey(spec));
    }
    this.addTasks(spec);
    this.addNetworks(spec);
    this.addVolumes(spec);
    const affinity = this.datacenterChoices(job.Datacenters).map((choice) => [...this.requirements, ...choice]);
    this.fit = defined({
      selector: this.selector.size > 0 ? Object.fromEntries(this.selector) : undefined,
      affinity,
      claims: this.claims.size > 0 ? Object.fromEntries(this.claims) : undefined,
    });
  }

  private constrain({ LTarget, Operand, RTarget }: Constraint, owner: string): void {
    if (Operand === 'distinct_hosts') {
      if (!/^(false|f|0)$/i.test(RTarget)) this.claims.set(`distinct:${owner}`, 1);
      return;
    }
    const words = `${LTarget} ${Operand} ${RTarget}`.trim();
    const key = RTarget.startsWith('${') ? undefined : keyOf(LTarget);
    if (key === undefined) return this.skip(`has the constraint ${words}`);
    const requirement = requirementOf(key, Operand, RTarget);
    if (requirement) {
      this.keys.add(key);
      if (requirement.operator === 'In' && !this.selector.has(key)) this.selector.set(key, RTarget);
      else this.requirements.push(requirement);
      return;
    }
    const test = testFor(Operand, RTarget);
    if (!test) return this.skip(`has the constraint ${words}`);
    // A template's labels may rule its machines out before one is rented.
    this.requirements.push({ key, operator: 'IfSet', values: [Operand, RTarget] });
    this.demand(words, (node) => {
      const value = valueOf(node, key);
      return value !== undefined && test(value);
    });
  }

  private addTasks({ group }: Spec): void {
    for (const { Driver, Resources } of group.Tasks) {
      this.demand(`driver ${Driver}`, ({ Drivers }) => Boolean(Drivers[Driver]?.Detected && Drivers[Driver].Healthy));
      if (Resources.Cores > 0) this.skip('reserves whole cores');
      const choosy = Resources.Devices.find(({ Name, Constraints }) => Name.includes('/') || Constraints.length > 0);
      if (choosy) this.skip(`needs a certain kind of the device ${choosy.Name}`);
    }
  }

  private addNetworks({ group }: Spec): void {
    const networks = [group, ...group.Tasks.map((task) => task.Resources)].flatMap(({ Networks }) => Networks);
    for (const { Mode, ReservedPorts, DynamicPorts } of networks) {
      if (Mode?.startsWith('cni/')) this.skip(`is on the network ${Mode}`);
      for (const { HostNetwork } of [...ReservedPorts, ...DynamicPorts]) {
        if (HostNetwork && HostNetwork !== 'default') this.skip(`has a port on the host network ${HostNetwork}`);
      }
      this.staticPorts.push(...ReservedPorts.map(({ Value }) => Value));
    }
    for (const port of this.staticPorts) this.claims.set(portClaim(port), 1);
  }

  private addVolumes({ group }: Spec): void {
    for (const { Type, Source, PerAlloc } of Object.values(group.Volumes)) {
      if (Type !== 'host' || PerAlloc) this.skip(`has the ${PerAlloc ? 'per_alloc' : Type} volume ${Source}`);
      else this.demand(`volume ${Source}`, ({ HostVolumes }) => Object.hasOwn(HostVolumes, Source));
    }
  }

  /** Most jobs name their datacenters, so a machine whose own is not yet known is taken to be in one. */
  private datacenterChoices(names: string[]): Requirement[][] {
    if (names.length === 0 || names.includes('*')) return [[]];
    if (names.some((name) => name.includes('*'))) {
      this.demand(`datacenter ${names.join()}`, (node) => names.some((name) => matchesGlob(name, node.Datacenter)));
      return [[]];
    }
    this.keys.add(DATACENTER);
    return [[{ key: DATACENTER, operator: 'In', values: names }], [{ key: DATACENTER, operator: 'DoesNotExist' }]];
  }

  private demand(what: string, test: NodeTest): void {
    const key = `unfit.${what}`;
    if (!this.tests.has(key)) this.requirements.push({ key, operator: 'DoesNotExist' });
    this.tests.set(key, test);
  }

  private skip(need: string): void {
    this.unmodelled ??= `${need}, which is not modelled`;
  }
}

export function portClaim(port: number): string {
  return `port:${port}`;
}

/** In a datacenter's name, `*` stands for any text. */
export function matchesGlob(pattern: string, value: string): boolean {
  const [first = '', ...parts] = pattern.split('*');
  const last = parts.pop();
  if (last === undefined) return value === pattern;
  if (!value.startsWith(first)) return false;
  let from = first.length;
  for (const part of parts) {
    const at = value.indexOf(part, from);
    if (at < 0) return false;
    from = at + part.length;
  }
  return value.slice(from).endsWith(last);
}

function requirementOf(key: string, operator: string, value: string): Requirement | undefined {
  if (['=', '==', 'is'].includes(operator)) return { key, operator: 'In', values: [value] };
  if (['!=', 'not'].includes(operator)) return { key, operator: 'NotIn', values: [value] };
  if (operator === 'is_set') return { key, operator: 'Exists' };
  return operator === 'is_not_set' ? { key, operator: 'DoesNotExist' } : undefined;
}
