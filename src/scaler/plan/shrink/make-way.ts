import { assess, type Assessment } from '../assess.js';
import type { Step } from '../departures.js';
import { isReserve } from '../fit/bin.js';
import { foresee } from '../foresee.js';
import type { Rental } from '../grow/choose-offer.js';
import { planGrowth } from '../grow/growth.js';
import { usesTemplates } from '../grow/offers.js';
import { few, heldReason, labelsText, nameOf, reason } from '../wording.js';
import { mostAtOnce, surplusWait } from './shrink.js';
import { whyMustStay } from './victims.js';

/** Each try is a whole assessment. */
const MOST_VICTIMS = 8;

/** At a limit: the fewest idle nodes whose going lets in a node that waiting units need. They are of no use to those. */
export function planMakingWay(assessment: Assessment): Step | undefined {
  const { pool, layout } = assessment;
  // Hours that are paid for end by themselves, and no removal hastens that.
  const snapshot = { ...pool.snapshot, paidHours: undefined };
  const idle = layout.bins
    .filter((bin) => bin.isReady && bin.load === 0 && bin.guests.every(isReserve) && !whyMustStay(pool, bin))
    .map((bin) => bin.site.node)
    .filter(
      (node) => usesTemplates(snapshot) || pool.peers().some(({ nodes }) => nodes.length > 1 && nodes.includes(node)),
    )
    .sort((a, b) => (b.pricePerHour ?? 0) - (a.pricePerHour ?? 0));
  if (idle.length === 0 || pool.pending.length === 0 || pool.draining.length > 0 || snapshot.holds?.add !== undefined)
    return undefined;

  const neededAfter = (count: number): Rental | undefined => {
    const after = assess(foresee(snapshot, { remove: idle.slice(0, count).map(({ id }) => id) }));
    return planGrowth(after).rentals.find(({ bin }) => bin.guests.some(({ cause }) => cause === 'pending'));
  };
  if (neededAfter(0)) return undefined;
  for (let count = 1; count <= Math.min(idle.length, MOST_VICTIMS); count++) {
    const needed = neededAfter(count);
    if (!needed) continue;
    const victims = idle.slice(0, Math.min(count, mostAtOnce(pool)));
    const cause = `No waiting unit can use the idle ${few(victims, nameOf)}, which keeps out a node of ${labelsText(needed.offer.metadata)}`;
    const wait = surplusWait(pool) ?? heldReason(snapshot, 'remove', `of ${few(victims, nameOf)}`);
    const surplusNodes = (): string[] => victims.map(({ id }) => id);
    if (wait) return { surplus: true, surplusNodes, reasons: [reason('make-way', cause), wait] };
    return {
      remove: surplusNodes(),
      surplus: true,
      reasons: [reason('make-way', `${cause}: removing it`)],
    };
  }
  return undefined;
}
