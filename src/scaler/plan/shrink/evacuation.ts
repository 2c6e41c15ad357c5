import { byId } from '../../../model/numbers.js';
import { type Node, type Snapshot, stateOf } from '../../../model/snapshot.js';
import type { Assessment } from '../assess.js';
import { BinIndex } from '../fit/bin-index.js';
import { Bin, type Item, tightestFirst } from '../fit/bin.js';
import { contentsOf } from '../fit/usage.js';
import { reopened, type Transfer } from '../foresee.js';
import { withOffers } from '../grow/choices.js';
import { Pool } from '../pool.js';
import { few, fewNodes, nameOf } from '../wording.js';
import { itemText } from './removal.js';
import { keptText, whyIrremovable } from './victims.js';

/** The proof that nodes can go: their units, and the load that counted on them, have room on the nodes that stay. */
export class Evacuation {
  private readonly index: BinIndex;
  private readonly bins: Map<string, Bin>;
  private readonly targets: Bin[];
  private spareHost: Bin | undefined;

  /** Takes over `bins` and fills them in the order given. */
  constructor(
    private readonly pool: Pool,
    bins: readonly Bin[],
    private readonly spare?: Item,
  ) {
    this.bins = new Map(bins.map((bin) => [bin.id, bin]));
    this.targets = bins.filter((bin) => pool.takesMoves(bin));
    this.index = new BinIndex(this.targets, spare ? pool.openExtremes : pool.extremes);
    this.spareHost = spare && bins.find((bin) => bin.guests.includes(spare));
  }

  /** Packs all that the victims hold tightly. If an item finds no room, it is returned and nothing has changed. */
  pack(victims: readonly string[]): Item | undefined {
    return this.empty(victims, (item) => this.index.firstFit(item.shape));
  }

  /** As `pack`, but each unit goes to the emptiest node, so that no rebalance has to follow. */
  spread(victims: readonly string[]): Item | undefined {
    const { index } = this;
    return this.empty(victims, ({ shape, cause }) =>
      cause === 'move' ? index.emptiest(shape) : index.firstFit(shape),
    );
  }

  transfers(): Transfer[] {
    const transfers: Transfer[] = [];
    for (const bin of this.targets) {
      if (bin.closed) continue;
      for (const item of bin.guests) if (item.cause === 'move') transfers.push({ item, to: bin.id });
    }
    return transfers;
  }

  /** A scheduler does not count the units that it has evicted. */
  private setEmptied(victims: readonly Bin[], isEmptied: boolean): void {
    const sign = isEmptied ? -1 : 1;
    for (const { seat, guests, site } of victims) {
      if (!seat) continue;
      const { topology, host } = seat;
      for (const ties of host.residents) topology.count(host, ties, sign, true);
      for (const { shape } of guests) if (shape.ties) topology.count(host, shape.ties, sign);
      // Daemons count until the node is gone, though no affinity can rest on them.
      for (const unit of site.node.units ?? []) {
        const ties = unit.daemon && this.pool.shapes.of(unit).ties;
        if (ties) topology.count(host, ties, -sign);
      }
      topology.setClosed(host, isEmptied);
    }
  }

  private empty(ids: readonly string[], placeFor: (item: Item) => Bin | undefined): Item | undefined {
    const { spare, spareHost } = this;
    const victims = ids.flatMap((id) => this.bins.get(id) ?? []);
    // The spare is placed anew each time, in case it sits just where a unit would fit.
    const isSpareLoose = spare && (!spareHost || victims.includes(spareHost) || this.pool.takesMoves(spareHost));
    if (isSpareLoose) spareHost?.dismiss(spare);
    for (const victim of victims) victim.closed = true;
    const items: Item[] = [];
    for (const { guests, site } of victims) items.push(...guests, ...this.pool.itemsOn(site.node, 'move'));
    this.setEmptied(victims, true);
    if (isSpareLoose) items.push(spare);

    const ordered = this.pool.inPackingOrder(items);
    const hosts: Bin[] = [];
    for (const item of ordered) {
      const bin = placeFor(item);
      if (!bin || this.pool.census().mustWaitFor(bin, item)) {
        for (let host = hosts.pop(); host; host = hosts.pop()) host.dismiss(ordered[hosts.length] as Item);
        if (isSpareLoose) spareHost?.host(spare);
        this.setEmptied(victims, false);
        for (const victim of victims) victim.reopen();
        this.spareHost = spareHost;
        return item;
      }
      bin.host(item);
      hosts.push(bin);
      if (item === spare) this.spareHost = bin;
    }
    return undefined;
  }
}

/** Places for the units of nodes that are known to be able to go, spread over the others. */
export function spreadTransfers(assessment: Assessment, victims: readonly string[]): Transfer[] | undefined {
  const evacuation = evacuationOf(assessment);
  return evacuation.spread(victims) ? undefined : evacuation.transfers();
}

/** The cluster's other nodes that take units. */
export function neighbourBins({ snapshot: { neighbours = [] }, rule, scaler }: Pool): Bin[] {
  const unlimited = { ...scaler, slots: Infinity, memoryRatio: 1 };
  return neighbours
    .filter((node) => stateOf(node) === 'ready' && node.units !== null && node.maxUnits !== 0)
    .sort(byId)
    .map((node) => Bin.of(node, contentsOf(node.units ?? [], rule), unlimited));
}

export function readyCopies({ layout }: Assessment): Bin[] {
  return layout.bins.filter((bin) => bin.isReady).map((bin) => bin.copy());
}

/** Keeps room for the spare too, unless it has none now and none can be rented. */
export function evacuationOf(assessment: Assessment, bins = readyCopies(assessment).sort(tightestFirst)): Evacuation {
  const { pool, layout, needs, outside = [] } = assessment;
  const { spare } = needs;
  const all = [...outside.map((bin) => bin.copy()), ...bins];
  pool.census().bind(all, { earlier: layout.topology, isProof: true });
  return new Evacuation(pool, all, spare && !layout.homeless.includes(spare) ? spare : undefined);
}

/** `isFull` where only room is lacking, which a new node would give. */
export type DrainProof = { transfers: Transfer[] } | { blocked: string; isFull?: true };

/** The proof that nodes can be emptied on an order, which no limit, timer or hold stands against. */
export function planDrain(snapshot: Snapshot, ids: readonly string[]): DrainProof {
  const names = fewNodes(snapshot, ids);
  const nodes = snapshot.nodes.map((node) => {
    if (!ids.includes(node.id)) return node;
    return node.state === 'booting' ? { ...reopened(node), units: node.units ?? [] } : reopened(node);
  });
  const victims = nodes.filter(({ id }) => ids.includes(id));
  if (victims.length < ids.length) return { blocked: `Pool ${snapshot.pool} has no node ${names}.` };
  const pool = new Pool(withOffers({ ...snapshot, nodes }));
  const obstacle = victims.map((victim) => whyIrremovable(pool, victim)).find(Boolean);
  if (obstacle) return { blocked: `Node ${keptText(obstacle)}.` };
  if (pool.unreadable.length > 0) return { blocked: `The units of ${few(pool.unreadable, nameOf)} could not be read.` };

  const evacuation = evacuationBeside(pool, victims);
  const stranded = evacuation.spread(ids) && evacuation.pack(ids);
  if (stranded)
    return {
      blocked: `Removing ${names} would leave no room for ${itemText(stranded)} on the other ready nodes.`,
      isFull: true,
    };
  return { transfers: evacuation.transfers() };
}

/** Units of nodes that are draining already get their room first. */
function evacuationBeside(pool: Pool, victims: readonly Node[]): Evacuation {
  const others = pool.bins.filter((bin) => bin.isReady && !victims.includes(bin.site.node)).map((bin) => bin.copy());
  others.sort(tightestFirst);
  const own = victims.map((victim) => Bin.of(victim, pool.contentsOf(victim), pool.scaler));
  const all = [...others, ...neighbourBins(pool), ...own];
  pool.census().bind(all, { isProof: true });
  new BinIndex(others, pool.extremes).pack(pool.inPackingOrder(pool.leaving));
  return new Evacuation(pool, all);
}
