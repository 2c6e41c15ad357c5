import { RE2JS } from 're2js';
import type { Requirement, Unit } from '../../model/snapshot.js';
import { defined } from '../../util/collections.js';
import { exactly, ifKnown, isUnderstood, isVariable, type NodeTest, nodeTestOf, wordsOf } from './constraints.js';
import { deviceRequirements, hasDevicesFor, typeOf } from './devices.js';
import { DATACENTER, type Fleet, isAlwaysSet, isUnique, keyOf, own, POOL, valueOf, volumeKey } from './labels.js';
import {
  ALL_POOLS,
  type Constraint,
  type DeviceRequest,
  groupKey,
  isDaemon,
  jobKey,
  type NomadNode,
  type Spec,
  type Volume,
} from './state.js';

/** On it, a constraint that no label decides comes out as it does on every node. */
const ANY_NODE = {
  Attributes: {},
  Meta: {},
  NodePool: '',
  Datacenter: '',
  NodeClass: '',
  ID: '',
  Name: '',
} as NomadNode;

/** Where a group's allocations may run, in the planner's terms. */
export class Placement {
  /** The labels that it tests. */
  readonly keys = new Set<string>();
  /** Those of them whose absence decides too, so that a new machine can't have the benefit of the doubt. */
  readonly assumed = new Set<string>();
  /**
   * What no test of a label can say is tried on each node here, and a node that fails gets the test's key as a label. So a
   * machine that is yet to be rented has the benefit of the doubt.
   */
  readonly tests = new Map<string, NodeTest>();
  readonly staticPorts: number[] = [];
  readonly fit: Pick<Unit, 'selector' | 'affinity' | 'claims' | 'memberOf' | 'apart'>;
  /** The first need that `fit` leaves out, as a phrase. */
  unmodelled?: string;

  private readonly selector = new Map<string, string>();
  private readonly requirements: Requirement[] = [];
  private readonly claims = new Map<string, number>();
  private readonly apart: NonNullable<Unit['apart']> = [];

  constructor(
    spec: Spec,
    private readonly fleet: Fleet,
  ) {
    const { job, group } = spec;
    if (job.NodePool !== ALL_POOLS) this.selector.set(POOL, job.NodePool || 'default');
    for (const constraint of job.Constraints) this.constrain(constraint, jobKey(job.Namespace, job.ID));
    for (const constraint of [group, ...group.Tasks].flatMap(({ Constraints }) => Constraints)) {
      this.constrain(constraint, groupKey(spec));
    }
    this.addTasks(spec);
    this.addNetworks(spec);
    for (const volume of Object.values(group.Volumes)) this.addVolume(volume);
    const choices = this.datacenterChoices(job.Datacenters);
    // A system job that its distinct_property may keep off a new node is charged to it all the same.
    const isTied = this.apart.length > 0 && !isDaemon(spec);
    this.fit = defined({
      selector: this.selector.size > 0 ? Object.fromEntries(this.selector) : undefined,
      affinity: choices.map((choice) => [...this.requirements, ...choice]),
      claims: this.claims.size > 0 ? Object.fromEntries(this.claims) : undefined,
      memberOf: isTied ? [...new Set(this.apart.map(({ of }) => of))] : undefined,
      apart: isTied ? this.apart : undefined,
    });
  }

  /** `owner` is the job or the group whose allocations count in a `distinct_` constraint. */
  private constrain(constraint: Constraint, owner: string): void {
    const { Operand, RTarget } = constraint;
    if (Operand === 'distinct_property') this.keepApart(constraint, owner);
    else if (Operand !== 'distinct_hosts') this.test(constraint);
    else if (!/^(false|f|0)$/i.test(RTarget)) this.claim(`distinct:${owner}`, 1);
  }

  private test(constraint: Constraint): void {
    const words = wordsOf(constraint);
    const variables = [constraint.LTarget, constraint.RTarget].filter(isVariable).map(keyOf);
    if (!isUnderstood(constraint) || variables.includes(undefined)) return this.skip(`has the constraint ${words}`);
    const exact = exactly(constraint);
    if (exact) {
      const { key, operator, values: [value = ''] = [] } = exact;
      this.keys.add(key);
      this.assumed.add(key);
      if (operator === 'In' && !this.selector.has(key)) this.selector.set(key, value);
      else this.requirements.push(exact);
      return;
    }
    const [known, passes] = [ifKnown(constraint), nodeTestOf(constraint)];
    if (known) {
      // A template's labels may rule its machines out before one is rented.
      this.require(known);
      this.keys.add(keyOf(constraint.RTarget) ?? known.key);
      this.demand(words, passes);
    } else if (!passes(ANY_NODE)) this.requirements.push({ key: words, operator: 'In', values: [] });
  }

  private keepApart(constraint: Constraint, owner: string): void {
    const { LTarget, RTarget } = constraint;
    const [by, most] = [keyOf(LTarget), Number(RTarget || 1)];
    if (by === undefined || !(most >= 1)) return this.skip(`has the constraint ${wordsOf(constraint)}`);
    if (!isAlwaysSet(by)) this.demand(`${LTarget} is_set`, (node) => valueOf(node, by) !== undefined);
    if (isUnique(by)) return this.claim(`distinct:${owner}`, most);
    this.keys.add(by);
    this.apart.push({ of: owner, by, ...(most > 1 && { most }) });
  }

  private addTasks({ group }: Spec): void {
    for (const { Driver, Resources } of group.Tasks) {
      this.demand(`driver ${Driver}`, ({ Drivers }) => Boolean(Drivers[Driver]?.Detected && Drivers[Driver].Healthy));
      if (Resources.Cores > 0) this.skip('reserves whole cores');
      for (const request of Resources.Devices) this.addDevice(request);
    }
  }

  /** How many are free is counted by type, as a resource. */
  private addDevice(request: DeviceRequest): void {
    const { Name, Count, Constraints } = request;
    if (Count === 1 && Name === typeOf(request) && Constraints.length === 0) return;
    if (!Constraints.every(isUnderstood)) return this.skip(`has a rare constraint on the device ${Name}`);
    if (this.fleet.mixedDevices.has(typeOf(request))) this.skip(`needs ${Name} where a node has several models`);
    for (const requirement of deviceRequirements(request)) this.require(requirement);
    const words = [`device ${Name}`, ...(Count > 1 ? [`count ${Count}`] : []), ...Constraints.map(wordsOf)];
    this.demand(words.join(', '), (node) => hasDevicesFor(node, request));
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
    for (const port of this.staticPorts) this.claim(portClaim(port), 1);
  }

  private addVolume({ Type, Source, ReadOnly = false, AccessMode, PerAlloc, Sticky }: Volume): void {
    if (Type !== 'host' || PerAlloc) return this.skip(`has the ${PerAlloc ? 'per_alloc' : Type} volume ${Source}`);
    if (Sticky) this.skip(`has the sticky volume ${Source}`);
    const key = volumeKey(Source);
    this.require({ key, operator: 'NotIn', values: ReadOnly ? ['none'] : ['none', 'read-only'] });
    this.demand(`volume ${Source}`, ({ HostVolumes }) => own(HostVolumes, Source) !== undefined);
    if (!this.fleet.dynamicVolumes.has(Source)) return;
    // Someone makes a dynamic volume on a node that has joined. Only such a volume heeds the access mode.
    if (!this.fleet.staticVolumes.has(Source)) this.require({ key, operator: 'Exists' });
    if (AccessMode === 'single-node-single-writer' && !ReadOnly) this.claim(`volume:${Source}`, 1);
    if (AccessMode === (ReadOnly ? 'single-node-writer' : 'single-node-reader-only')) {
      this.demand(`volume ${Source} as ${AccessMode}`, ({ HostVolumes }) => !own(HostVolumes, Source)?.ID);
    }
  }

  /** Most jobs name their datacenters, so a machine whose own is not yet known is taken to be in one. */
  private datacenterChoices(names: string[]): Requirement[][] {
    if (names.length === 0 || names.includes('*')) return [[]];
    this.keys.add(DATACENTER);
    const exact = names.filter((name) => !name.includes('*'));
    const patterns = names.filter((name) => name.includes('*')).map(patternOf);
    return [
      ...(exact.length > 0 ? [{ operator: 'In', values: exact } as const] : []),
      ...patterns.map((pattern) => ({ operator: 'IfSet' as const, values: ['regexp', pattern] })),
      { operator: 'DoesNotExist' } as const,
    ].map((choice) => [{ key: DATACENTER, ...choice }]);
  }

  private require(requirement: Requirement): void {
    this.keys.add(requirement.key);
    this.requirements.push(requirement);
  }

  private demand(what: string, test: NodeTest): void {
    const key = `unfit.${what}`;
    if (!this.tests.has(key)) this.requirements.push({ key, operator: 'DoesNotExist' });
    this.tests.set(key, test);
  }

  private claim(name: string, most: number): void {
    this.claims.set(name, Math.min(most, this.claims.get(name) ?? most));
  }

  private skip(need: string): void {
    this.unmodelled ??= `${need}, which is not modelled`;
  }
}

export function portClaim(port: number): string {
  return `port:${port}`;
}

/** In a datacenter's name, `*` stands for any text. */
function patternOf(name: string): string {
  const literals = name.split('*').map((text) => RE2JS.quote(text));
  return `^${literals.join('.*')}$`;
}
