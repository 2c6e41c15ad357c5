import { isTied, type Node, type Unit } from '../../../model/snapshot.js';
import { lazy } from '../../../util/collections.js';
import type { Pool } from '../pool.js';
import type { Bin } from './bin.js';
import { type Host, Topology } from './topology.js';

/** Where the cluster's tied units are before anything is placed. A pool without any never counts them. */
export class Census {
  readonly hasTies: boolean;
  private readonly hosts = lazy(() => this.readHosts());
  private readonly topology = lazy(() => Topology.of(this.hosts().values()));

  constructor(private readonly pool: Pool) {
    this.hasTies = pool.pending.some(isTied) || pool.nodes.some((node) => pool.contentsOf(node).hasTied);
  }

  /** Has these bins, which are copies, keep to the rules together. It goes on from `earlier`, which stays as it is. */
  bind(
    bins: readonly Bin[],
    { earlier, isProof }: { earlier?: Topology; isProof?: boolean } = {},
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

  /** A node that has yet to join, with the daemons that it will run. */
  hostToBe(node: Node): Host {
    const { units } = this.pool.daemons().on(node);
    return this.hostOf(node, [...units, ...(node.units ?? []).filter((unit) => !unit.daemon)]);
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
