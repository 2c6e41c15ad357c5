import { isTied, type Node, type Unit } from '../../../model/snapshot.js';
import { lazy } from '../../../util/collections.js';
import type { Pool } from '../pool.js';
import type { Bin, Item } from './bin.js';
import type { Shape } from './shapes.js';
import { type Host, Topology } from './topology.js';

/** Where the cluster's tied units are before anything is placed. A pool without any never counts them. */
export class Census {
  readonly hasTies: boolean;
  private readonly hosts = lazy(() => this.readHosts());
  private readonly topology = lazy(() => Topology.of(this.hosts().values(), (set) => this.sizes().get(set) ?? 0));
  private readonly sizes = lazy(() => this.countMembers());

  constructor(private readonly pool: Pool) {
    this.hasTies = pool.pending.some(isTied) || pool.nodes.some((node) => pool.contentsOf(node).hasTied);
  }

  /** Has these bins, which are copies, keep to the rules together. It goes on from `earlier`, which stays as it is. */
  bind(
    bins: readonly Bin[],
    { earlier, isProof = this.pool.options.isProof }: { earlier?: Topology; isProof?: boolean } = {},
  ): Topology | undefined {
    if (!this.hasTies) return undefined;
    const topology = (earlier ?? this.topology()).copy({ isProof });
    for (const bin of bins) this.seat(bin, topology);
    return topology;
  }

  /** A bin that is none of the cluster's nodes is added to it. */
  seat(bin: Bin, topology: Topology): void {
    const known = this.hosts().get(bin.id);
    const host = known ?? this.hostToBe(bin.site.node);
    if (!known) topology.add(host);
    bin.seat = { topology, host };
  }

  /** Whether the unit could go there before any other is placed. */
  allowsAtOnce({ id }: Bin, { ties }: Shape): boolean {
    const host = ties && this.hosts().get(id);
    return !host || this.topology().allows(host, ties);
  }

  /** Nodes are drained side by side, so a unit can't count on another's having left the domain that it moves to. */
  mustWaitFor({ id }: Bin, { shape: { ties }, from = '' }: Item): boolean {
    if (!ties?.apart.some(({ by }) => by !== undefined)) return false;
    const [source, target] = [this.hosts().get(from), this.hosts().get(id)];
    if (!source || !target) return false;
    const apart = ties.apart.filter(({ by }) => by && source.node.labels?.[by] !== target.node.labels?.[by]);
    return apart.length > 0 && !this.topology().allows(target, { ...ties, apart, spread: [], near: [] });
  }

  /** A node that has yet to join, with the daemons that it will run. */
  hostToBe(node: Node): Host {
    const { units } = this.pool.daemons().on(node);
    return this.hostOf(node, [...units, ...(node.units ?? []).filter((unit) => !unit.daemon)]);
  }

  private countMembers(): Map<string, number> {
    const { nodes, pending, snapshot } = this.pool;
    const running = [...nodes, ...(snapshot.neighbours ?? [])].flatMap(({ units }) => units ?? []);
    const sizes = new Map<string, number>();
    for (const { memberOf = [] } of running.concat(pending))
      for (const set of new Set(memberOf)) sizes.set(set, (sizes.get(set) ?? 0) + 1);
    return sizes;
  }

  private readHosts(): Map<string, Host> {
    const { nodes, bins, snapshot } = this.pool;
    const hosts = new Map<string, Host>();
    for (const node of [...nodes, ...(snapshot.neighbours ?? [])]) {
      const units = node.units ?? [];
      // The others are demand, and count where they are placed.
      hosts.set(node.id, this.hostOf(node, node.state === 'draining' ? units.filter((unit) => unit.daemon) : units));
    }
    for (const bin of bins) if (!bin.isReady) hosts.set(bin.id, this.hostToBe(bin.site.node));
    return hosts;
  }

  private hostOf(node: Node, units: readonly Unit[]): Host {
    const host: Host = { node, residents: [] };
    for (const unit of units) {
      const ties = isTied(unit) && this.pool.shapes.of(unit).ties;
      if (ties) host.residents.push(ties);
    }
    return host;
  }
}
