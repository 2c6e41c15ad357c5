import { formatDuration } from '../../util/format.js';
import type { Assessment } from './assess.js';
import type { Bin } from './bin.js';
import { findRemoval, type Removal } from './removal.js';
import { paidTimeLeft } from './times.js';
import type { Kept } from './victims.js';

/**
 * Up to `most` of the `surplus` nodes, less those whose hour is paid for. Another node goes in the place of such a one
 * only if it has no more units to move.
 */
export function findUnpaidRemoval(assessment: Assessment, most: number, surplus: number, staying: string[]): Removal {
  const { bins, snapshot } = assessment.pool;
  const timeLeft = (bin: Bin): number => paidTimeLeft(snapshot, bin.site.node);
  if (!bins.some(timeLeft)) return findRemoval(assessment, most, staying);
  const regardless = findRemoval(assessment, surplus, staying);
  const chosen = new Set(regardless.victims);
  const victims = bins.filter(({ id }) => chosen.has(id));
  if (victims.length === 0) return regardless;

  const mostLoad = victims.reduce((load, bin) => Math.max(load, bin.load), 0);
  const spared = bins.filter((bin) => timeLeft(bin) > 0 || bin.load > mostLoad).map(({ id }) => id);
  const removal = findRemoval(assessment, most, [...staying, ...spared]);
  const paid = victims.filter(timeLeft).map((bin): Kept => {
    return { cause: 'paid-hour', node: bin.site.node, detail: () => `for ${formatDuration(timeLeft(bin))} more` };
  });
  return { ...removal, kept: [...paid, ...removal.kept] };
}
