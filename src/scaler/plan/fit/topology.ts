import { admits } from '../../../model/matching.js';
import { isSupply, type Node } from '../../../model/snapshot.js';
import { remember } from '../../../util/collections.js';
import { labelsKey } from '../grow/offers.js';
import type { Scope, Ties } from './ties.js';

/** A node of the cluster, or one that a plan would rent. */
export interface Host {
  node: Node;
  /** The ties of the units that are to stay on it, or of the daemons that it will run. */
  residents: Ties[];
}

type Domain = string | Host;

/** One member that comes to a host or leaves it. */
interface Entry {
  host: Host;
  sign: number;
  /** It does not rest on where a scheduler chooses to put a unit. */
  isFirm: boolean;
}

/** Whether a host keeps to one rule. */
interface Check {
  /** It is about single nodes, not about a label's values. */
  isPerNode: boolean;
  passes: (host: Host) => boolean;
}

/** Where the members of each set are while units are placed, as a scheduler would count them. */
export class Topology {
  private readonly counters = new Map<string, Map<string, Counter>>();
  private readonly reaches = new Map<string, Reach>();
  private readonly checks = new Map<Ties, Check[]>();
  private readonly closed = new Set<Host>();

  private constructor(
    private readonly hosts: Set<Host>,
    /** By set. Counters are made from it only once a rule asks. */
    private readonly journal: Map<string, Entry[]>,
    /** How many members a set has, wherever they run or wait. */
    private readonly sizeOf: (set: string) => number,
    /** For a removal: a unit can be `near` only to members that stay, and a set's first only if it is its only one. */
    private readonly isProof: boolean,
  ) {}

  static of(hosts: Iterable<Host>, sizeOf: (set: string) => number): Topology {
    const topology = new Topology(new Set(), new Map(), sizeOf, false);
    for (const host of hosts) topology.add(host);
    return topology;
  }

  copy({ isProof = false } = {}): Topology {
    const journal = new Map(Array.from(this.journal, ([set, entries]) => [set, entries.slice()]));
    return new Topology(new Set(this.hosts), journal, this.sizeOf, isProof);
  }

  add(host: Host): void {
    this.hosts.add(host);
    for (const reach of this.reaches.values()) reach.add(host);
    for (const ties of host.residents) this.count(host, ties, 1, true);
  }

  /** A node that is being emptied is still a domain, unless a rule honours the taint that closes it. */
  setClosed(host: Host, isClosed: boolean): void {
    this.closed[isClosed ? 'add' : 'delete'](host);
    for (const reach of this.reaches.values()) reach.setClosed(host, isClosed);
  }

  count(host: Host, { sets }: Ties, sign: number, isFirm = false): void {
    const entry = { host, sign, isFirm };
    for (const set of sets) {
      const entries = this.journal.get(set);
      if (entries) entries.push(entry);
      else this.journal.set(set, [entry]);
      const counters = this.counters.get(set);
      if (counters) for (const counter of counters.values()) counter.add(entry);
    }
  }

  /** The host may be one that has not been added. With `byLabelsOnly`, the answer holds for all with its labels. */
  allows(host: Host, ties: Ties, byLabelsOnly = false): boolean {
    for (const { isPerNode, passes } of this.checks.get(ties) ?? this.checksFor(ties))
      if (!(byLabelsOnly && isPerNode) && !passes(host)) return false;
    return true;
  }

  private checksFor(ties: Ties): Check[] {
    const membersAt = (counter: Counter, set: string, host: Host, domain: Domain): number =>
      counter.at(domain) + (this.hosts.has(host) ? 0 : host.residents.filter(({ sets }) => sets.includes(set)).length);
    const spread = ties.spread.map(({ of, by, maxSkew, minDomains = 1, scope }): Check => {
      const reach = this.reachOf(scope, by);
      const counter = this.counter(of, `spread ${by} ${scope.key}`, ({ host }) => reach.domainOf(host));
      const most = maxSkew - Number(ties.sets.includes(of));
      const passes = (host: Host): boolean => {
        const domain = domainOf(host, by);
        if (domain === undefined) return false;
        const least = reach.size < minDomains || reach.size > counter.size ? 0 : counter.least();
        return membersAt(counter, of, host, domain) - least <= most;
      };
      return { isPerNode: by === undefined, passes };
    });
    const near = ties.near.map(({ of, by }): Check => {
      const everywhere = (label: string | undefined): Counter =>
        this.counter(of, `near ${label}`, ({ host }) => domainOf(host, label));
      const all = everywhere(by);
      const ofSet = ties.near.flatMap((tie) => (tie.of === of ? everywhere(tie.by) : []));
      const mayBeFirst = ties.sets.includes(of) && (!this.isProof || this.sizeOf(of) === 1);
      const isFirst = (): boolean => mayBeFirst && ofSet.every(({ size }) => size === 0);
      const firm = ({ host, isFirm }: Entry): Domain | undefined => (isFirm ? domainOf(host, by) : undefined);
      const counter = this.isProof ? this.counter(of, `firm ${by}`, firm) : all;
      const passes = (host: Host): boolean => {
        const domain = domainOf(host, by);
        if (domain === undefined) return false;
        return membersAt(counter, of, host, domain) > 0 || isFirst();
      };
      return { isPerNode: by === undefined, passes };
    });
    const apart = ties.apart.map(({ of, by, most = 1 }): Check => {
      const counter = this.counter(of, `apart ${by}`, ({ host }) => likelyDomainOf(host, by));
      const passes = (host: Host): boolean => {
        const domain = likelyDomainOf(host, by);
        return domain === undefined || membersAt(counter, of, host, domain) < most;
      };
      return { isPerNode: by === undefined, passes };
    });
    return remember(this.checks, ties, () => [...apart, ...near, ...spread]);
  }

  private counter(set: string, key: string, domainOf: (entry: Entry) => Domain | undefined): Counter {
    const counters = remember(this.counters, set, () => new Map<string, Counter>());
    return remember(counters, key, () => {
      const counter = new Counter(domainOf);
      for (const entry of this.journal.get(set) ?? []) counter.add(entry);
      return counter;
    });
  }

  private reachOf(scope: Scope, by: string | undefined): Reach {
    return remember(this.reaches, `${by} ${scope.key}`, () => {
      const reach = new Reach(scope, by);
      for (const host of this.hosts) reach.add(host);
      for (const host of this.closed) reach.setClosed(host, true);
      return reach;
    });
  }
}

function domainOf(host: Host, by: string | undefined): Domain | undefined {
  if (by === undefined) return host;
  const { labels } = host.node;
  return labels && Object.hasOwn(labels, by) ? labels[by] : undefined;
}

/** Nodes that are rented alike will share a label that is not known yet, if they get it at all. */
export function likelyDomainOf(host: Host, by: string | undefined): Domain | undefined {
  const { state, metadata } = host.node;
  return domainOf(host, by) ?? (state === 'booting' ? `\0${labelsKey(metadata)}` : undefined);
}

/** The members of one set in each domain that has any. */
class Counter {
  private readonly counts = new Map<Domain, number>();
  /** How many domains have each number of members. */
  private readonly levels: number[] = [];
  private lowest = 1;

  constructor(private readonly domainOf: (entry: Entry) => Domain | undefined) {}

  get size(): number {
    return this.counts.size;
  }

  at(domain: Domain): number {
    return this.counts.get(domain) ?? 0;
  }

  least(): number {
    while (this.lowest < this.levels.length && !this.levels[this.lowest]) this.lowest++;
    return this.size > 0 ? this.lowest : 0;
  }

  add(entry: Entry): void {
    const domain = this.domainOf(entry);
    if (domain === undefined) return;
    const before = this.at(domain);
    const after = before + entry.sign;
    if (after > 0) this.counts.set(domain, after);
    else this.counts.delete(domain);
    this.levels[before] = (this.levels[before] ?? 0) - 1;
    this.levels[after] = (this.levels[after] ?? 0) + 1;
    this.lowest = Math.max(1, Math.min(this.lowest, after));
  }
}

/** The domains that one spread goes over. */
class Reach {
  private readonly domains = new Map<Host, Domain>();
  /** How many hosts make each a domain. */
  private readonly sizes = new Map<Domain, number>();

  constructor(
    private readonly scope: Scope,
    private readonly by: string | undefined,
  ) {}

  get size(): number {
    return this.sizes.size;
  }

  domainOf(host: Host): Domain | undefined {
    return this.domains.get(host);
  }

  add(host: Host): void {
    const { labels, constraint, honorsTaints } = this.scope;
    const counts = labels.every((label) => domainOf(host, label) !== undefined) && admits(host.node, constraint);
    if (!counts || (honorsTaints && !isSupply(host.node))) return;
    this.domains.set(host, domainOf(host, this.by) as Domain);
    this.resize(host, 1);
  }

  setClosed(host: Host, isClosed: boolean): void {
    if (this.scope.honorsTaints) this.resize(host, isClosed ? -1 : 1);
  }

  private resize(host: Host, change: number): void {
    const domain = this.domains.get(host);
    if (domain === undefined) return;
    const size = (this.sizes.get(domain) ?? 0) + change;
    if (size > 0) this.sizes.set(domain, size);
    else this.sizes.delete(domain);
  }
}
