import type { Assessment } from '../assess.js';
import { type Bin, type Item, tightestFirst } from '../fit/bin.js';
import { Board } from '../fit/board.js';
import type { Transfer } from '../foresee.js';
import type { Pool } from '../pool.js';

/** The proof that nodes can go: their units, and the demand that counted on them, have room on the nodes that stay. */
export class Evacuation {
  private readonly board: Board;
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
    this.board = new Board(this.targets, spare ? pool.openExtremes : pool.extremes);
    this.spareHost = spare && bins.find((bin) => bin.guests.includes(spare));
  }

  /** Packs all that the victims hold tightly. If an item finds no room, it is returned and nothing has changed. */
  pack(victims: readonly string[]): Item | undefined {
    return this.empty(victims, (item) => this.board.firstFit(item.shape));
  }

  /** As `pack`, but each unit goes to the emptiest node, so that no rebalance has to follow. */
  spread(victims: readonly string[]): Item | undefined {
    const { board } = this;
    return this.empty(victims, ({ shape, cause }) =>
      cause === 'move' ? board.emptiest(shape) : board.firstFit(shape),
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

  private empty(ids: readonly string[], placeFor: (item: Item) => Bin | undefined): Item | undefined {
    const { spare, spareHost } = this;
    const victims = ids.flatMap((id) => this.bins.get(id) ?? []);
    // The spare is placed anew each time, in case it sits just where a unit would fit.
    const isSpareLoose = spare && (!spareHost || victims.includes(spareHost) || this.pool.takesMoves(spareHost));
    if (isSpareLoose) spareHost?.dismiss(spare);
    for (const victim of victims) victim.closed = true;
    const items: Item[] = [];
    for (const { guests, site } of victims) items.push(...guests, ...this.pool.itemsOn(site.node, 'move'));
    if (isSpareLoose) items.push(spare);

    const ordered = this.pool.inPackingOrder(items);
    const hosts: Bin[] = [];
    for (const item of ordered) {
      const bin = placeFor(item);
      if (!bin) {
        for (let host = hosts.pop(); host; host = hosts.pop()) host.dismiss(ordered[hosts.length] as Item);
        if (isSpareLoose) spareHost?.host(spare);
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
  const evacuation = evacuationOf(assessment, readyCopies(assessment).sort(tightestFirst));
  return evacuation.spread(victims) ? undefined : evacuation.transfers();
}

/** The units of all victims packed together, largest first, which often works where one node at a time did not. */
export function packedAtOnce(assessment: Assessment, victims: readonly string[]): Evacuation | undefined {
  const evacuation = evacuationOf(assessment, readyCopies(assessment).sort(tightestFirst));
  return evacuation.pack(victims) ? undefined : evacuation;
}

export function readyCopies({ layout }: Assessment): Bin[] {
  return layout.bins.filter((bin) => bin.isReady).map((bin) => bin.copy());
}

/** Keeps room for the spare too, unless it has none now and none can be rented. */
export function evacuationOf({ pool, demand: { spare }, layout }: Assessment, bins: readonly Bin[]): Evacuation {
  return new Evacuation(pool, bins, spare && !layout.homeless.includes(spare) ? spare : undefined);
}
