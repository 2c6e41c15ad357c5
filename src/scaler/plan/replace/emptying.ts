import { asLaidOut, assess, type Assessment, isWorse } from '../assess.js';
import type { Step } from '../departures.js';
import type { Item } from '../fit/bin.js';
import { foresee, type Transfer } from '../foresee.js';
import { neededRentals } from '../grow/growth.js';
import { spreadTransfers } from '../shrink/evacuation.js';

/** The `rentals` that must join before the nodes go, or the `transfers` that let them go now. Neither if nothing fits. */
export function planEmptying(before: Assessment, victims: readonly string[]): Pick<Step, 'rentals' | 'transfers'> {
  const leaving = new Set(victims);
  const { snapshot } = before.pool;
  const nodes = snapshot.nodes.map((node) => (leaving.has(node.id) ? { ...node, state: 'draining' as const } : node));
  const after = assess({ ...snapshot, nodes }, { isProof: true });
  const stranded = ({ layout, needs }: Assessment): number => layout.homeless.length + needs.impossible.length;
  if (stranded(after) > stranded(before)) return {};
  if (after.wanted > 0) {
    const rentals = neededRentals(after);
    return rentals.length < after.wanted ? {} : { rentals };
  }
  const isSafe = (transfers: Transfer[] | undefined): boolean =>
    transfers !== undefined && !isWorse(before, assess(foresee(snapshot, { remove: victims, transfers })));
  // The places that growth counted on can be a tighter fit than spreading finds.
  const isLeaving = ({ from = '' }: Item): boolean => leaving.has(from);
  const laidOut = asLaidOut(after, (item, bin) => isLeaving(item) && !before.pool.census().mustWaitFor(bin, item));
  const isWhole = laidOut.length === [...after.needs.items, ...after.needs.impossible].filter(isLeaving).length;
  return { transfers: [spreadTransfers(before, victims), isWhole ? laidOut : undefined].find(isSafe) };
}
