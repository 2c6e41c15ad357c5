import type { LeavingCause, Reason } from '../../../model/snapshot.js';
import { assess, type Assessment, isWorse } from '../assess.js';
import { foresee, type Transfer } from '../foresee.js';
import type { Rental } from '../grow/choose-offer.js';
import { neededRentals } from '../grow/growth.js';
import { spreadTransfers } from '../shrink/evacuation.js';

/** One step in replacing nodes: new ones are rented or old ones removed, or its reasons say what it waits for. */
export interface Step {
  rentals?: Rental[];
  /** The nodes that the rentals stand in for. */
  replaces?: string[];
  remove?: string[];
  leaving?: LeavingCause;
  transfers?: Transfer[];
  /** A new node is on its way, and must not be taken for a surplus. */
  isUnderWay?: boolean;
  reasons: Reason[];
}

/** What it takes for nodes to go. With neither field, their units fit nowhere. */
export interface Succession {
  /** New nodes that must join first. */
  rentals?: Rental[];
  /** They can go now, with these moves. */
  transfers?: Transfer[];
}

export function acts(step: Step | undefined): boolean {
  return (step?.rentals?.length ?? 0) + (step?.remove?.length ?? 0) > 0;
}

export function successionOf(before: Assessment, victims: readonly string[]): Succession {
  const leaving = new Set(victims);
  const { snapshot } = before.pool;
  const nodes = snapshot.nodes.map((node) => (leaving.has(node.id) ? { ...node, state: 'draining' as const } : node));
  const after = assess({ ...snapshot, nodes });
  const stranded = ({ layout, demand }: Assessment): number => layout.homeless.length + demand.impossible.length;
  if (stranded(after) > stranded(before)) return {};
  if (after.wanted > 0) {
    const rentals = neededRentals(after);
    return rentals.length < after.wanted ? {} : { rentals };
  }
  const isSafe = (transfers: Transfer[] | undefined): boolean =>
    transfers !== undefined && !isWorse(before, assess(foresee(snapshot, { remove: victims, transfers })));
  return { transfers: [spreadTransfers(before, victims), asLaidOut(after, leaving)].find(isSafe) };
}

/** The places that growth counted on, which can be a tighter fit than spreading finds. */
function asLaidOut({ pool, layout, demand }: Assessment, victims: ReadonlySet<string>): Transfer[] | undefined {
  const transfers = layout.bins
    .filter((bin) => pool.takesMoves(bin))
    .flatMap((bin) => bin.guests.filter(({ from = '' }) => victims.has(from)).map((item) => ({ item, to: bin.id })));
  const toMove = [...demand.items, ...demand.impossible].filter(({ from = '' }) => victims.has(from));
  return transfers.length === toMove.length ? transfers : undefined;
}
