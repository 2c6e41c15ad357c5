import { assess, type Assessment, isWorse } from '../assess.js';
import { foresee, type Transfer } from '../foresee.js';
import type { Rental } from '../grow/choose-offer.js';
import { neededRentals } from '../grow/growth.js';
import { spreadTransfers } from '../shrink/evacuation.js';

/** What it takes for nodes to go. With neither field, their units fit nowhere. */
export interface Emptying {
  /** New nodes that must join first. */
  rentals?: Rental[];
  /** They can go now, with these moves. */
  transfers?: Transfer[];
}

export function planEmptying(before: Assessment, victims: readonly string[]): Emptying {
  const leaving = new Set(victims);
  const { snapshot } = before.pool;
  const nodes = snapshot.nodes.map((node) => (leaving.has(node.id) ? { ...node, state: 'draining' as const } : node));
  const after = assess({ ...snapshot, nodes });
  const stranded = ({ layout, needs }: Assessment): number => layout.homeless.length + needs.impossible.length;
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
function asLaidOut({ pool, layout, needs }: Assessment, victims: ReadonlySet<string>): Transfer[] | undefined {
  const transfers = layout.bins
    .filter((bin) => pool.takesMoves(bin))
    .flatMap((bin) => bin.guests.filter(({ from = '' }) => victims.has(from)).map((item) => ({ item, to: bin.id })));
  const toMove = [...needs.items, ...needs.impossible].filter(({ from = '' }) => victims.has(from));
  return transfers.length === toMove.length ? transfers : undefined;
}
