import { testFor } from '../../model/comparisons.js';
import type { Requirement, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { DATACENTER, keyOf, POOL, valueOf } from './labels.js';
import type { Constraint, NomadNode } from './replies.js';
import { ALL_POOLS, groupKey, jobKey, type Spec } from './state.js';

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
