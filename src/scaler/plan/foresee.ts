import type { Move } from '../../model/plan.js';
import type { Node, Snapshot } from '../../model/snapshot.js';
import { groupBy } from '../../util/collections.js';
import type { Item } from './fit/bin.js';
import type { Rental } from './grow/choose-offer.js';

/** A move, with the unit at hand. */
export interface Transfer {
  item: Pick<Item, 'unit' | 'from'>;
  to: string;
}

export interface Change {
  rentals?: readonly Rental[];
  remove?: readonly string[];
  restore?: readonly string[];
  transfers?: readonly Transfer[];
}

export function movesOf(transfers: readonly Transfer[]): Move[] {
  return transfers.map(({ item, to }) => ({ unit: item.unit.id, from: item.from ?? '', to }));
}

/** The snapshot that the next pass would see. */
export function foresee(snapshot: Snapshot, { rentals = [], remove, restore, transfers = [] }: Change): Snapshot {
  const removed = new Set(remove);
  const restored = new Set(restore);
  const arriving = groupBy(transfers, ({ to }) => to);
  const departing = groupBy(transfers, ({ item }) => item.from);
  const changed = (node: Node): Node => {
    if (restored.has(node.id)) return reopened(node);
    if (!arriving.has(node.id) && !departing.has(node.id)) return node;
    const gone = new Set(departing.get(node.id)?.map(({ item }) => item.unit));
    const come = arriving.get(node.id)?.map(({ item }) => item.unit) ?? [];
    return { ...node, units: (node.units ?? []).filter((unit) => !gone.has(unit)).concat(come) };
  };
  const staying = snapshot.nodes.filter((node) => !removed.has(node.id)).map(changed);
  const booting = rentals.map(({ offer }, index): Node => {
    return {
      ...offer.capacity,
      id: `\0new ${index}`,
      state: 'booting',
      metadata: offer.metadata,
      pricePerHour: offer.pricePerHour,
    };
  });
  return { ...snapshot, nodes: staying.concat(booting), neighbours: snapshot.neighbours?.map(changed) };
}

/** The node back in service, with its units staying on it. */
export function reopened(node: Node): Node {
  const units = node.units && node.units.map((unit) => (unit.movingTo ? { ...unit, movingTo: undefined } : unit));
  return { ...node, state: 'ready', leaving: undefined, units };
}
