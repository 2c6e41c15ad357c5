import { sum } from '../../../model/numbers.js';
import { formatSize } from '../../../util/format.js';
import { type Assessment, makesWorse } from '../assess.js';
import type { Bin, Item } from '../fit/bin.js';
import type { Transfer } from '../foresee.js';
import { keptOnDemand } from '../grow/markets.js';
import { unitText } from '../wording.js';
import { evacuationOf, readyCopies, spreadTransfers } from './evacuation.js';
import { type Kept, VictimQueue, whyMustStay } from './victims.js';

/** Each check is a whole assessment of the pool as it would be. */
const MOST_CHECKS = 12;
/** How many units and nodes a search may go over again, when packing one victim at a time gets stuck. */
const REPACK_EFFORT = 20_000;

export interface Removal {
  victims: string[];
  transfers: Transfer[];
  /** The nodes that were looked at and stay. */
  kept: Kept[];
  /** More could be emptied, but the next pass would have rented again. */
  wouldGrow: boolean;
}

/** Up to `most` nodes whose units fit on the rest, and whose going gives the next pass no cause to add. */
export function findRemoval(assessment: Assessment, most: number, spared: readonly string[] = []): Removal {
  const ruledOut = new Set(spared);
  const likeliest = emptyNodes(assessment, most, ruledOut, { skipsFit: true });
  const evenly = spreadTransfers(assessment, likeliest.victims);
  if (evenly && !makesWorse(assessment, { remove: likeliest.victims, transfers: evenly })) {
    return { ...likeliest, transfers: evenly, wouldGrow: false };
  }
  let limit = most;
  let kept: Kept[] = [];
  for (let check = 0; check < MOST_CHECKS; check++) {
    const found = emptyNodes(assessment, limit, ruledOut, { skipsFit: false });
    const { victims } = found;
    const isSafe = (transfers: Transfer[] | undefined): transfers is Transfer[] =>
      transfers !== undefined && !makesWorse(assessment, { remove: victims, transfers });
    if (check === 0) kept = found.kept;
    if (victims.length === 0) return { victims, transfers: [], kept, wouldGrow: check > 0 };
    const spread = found.transfers.length > 0 ? spreadTransfers(assessment, victims) : undefined;
    const transfers = [spread, found.transfers].find(isSafe);
    if (transfers) return { victims, transfers, kept, wouldGrow: check > 0 };
    if (victims.length === 1) ruledOut.add(victims[0] as string);
    else limit = check < 2 ? victims.length - 1 : victims.length >> 1;
  }
  return { victims: [], transfers: [], kept, wouldGrow: true };
}

/** Empties one node after another onto those that are least likely to go. `skipsFit` only names them, and moves nothing. */
function emptyNodes(
  assessment: Assessment,
  most: number,
  ruledOut: ReadonlySet<string>,
  { skipsFit }: { skipsFit: boolean },
): Omit<Removal, 'wouldGrow'> {
  const { pool } = assessment;
  const kept: Kept[] = [];
  const staying: Bin[] = [];
  const candidates: Bin[] = [];
  const onDemand = keptOnDemand(pool);
  for (const bin of readyCopies(assessment)) {
    const cause: Kept | undefined = onDemand.has(bin.id)
      ? { cause: 'on-demand', node: bin.site.node }
      : whyMustStay(pool, bin);
    if (cause) kept.push(cause);
    (cause || ruledOut.has(bin.id) ? staying : candidates).push(bin);
  }
  const queue = new VictimQueue(pool, candidates);
  let repacks = Math.floor(REPACK_EFFORT / sum(pool.bins, (bin) => bin.load + 1));
  let evacuation = skipsFit ? undefined : evacuationOf(assessment, [...staying, ...queue.ranked]);
  const victims: string[] = [];
  for (let bin = queue.next(); bin && victims.length < most; bin = queue.next()) {
    const { node } = bin.site;
    if (queue.isLastOfItsKind(bin)) {
      kept.push({ cause: 'last-of-group', node });
      continue;
    }
    const stranded = evacuation?.pack([bin.id]);
    // Packing the units of all victims together, largest first, often works where one node at a time did not.
    const afresh = stranded && victims.length > 0 && repacks-- > 0 && evacuationOf(assessment);
    if (afresh && !afresh.pack([...victims, bin.id])) evacuation = afresh;
    else if (stranded) {
      kept.push({ cause: 'no-fit', node, detail: () => `has the only room for ${itemText(stranded)}` });
      continue;
    }
    victims.push(bin.id);
    queue.noteRemoved(bin);
  }
  return { victims, transfers: evacuation?.transfers() ?? [], kept };
}

export function itemText({ unit, shape, cause }: Item): string {
  return cause === 'spare' ? `spareMemory ${formatSize(shape.memory)}` : unitText(unit);
}
