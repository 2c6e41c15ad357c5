import { assess, type Assessment } from '../assess.js';
import { foresee } from '../foresee.js';
import { isSized } from '../scalers/scaler.js';

/** Each try is a whole assessment, so only a short list is checked node by node. */
const MOST_SINGLE_TRIES = 16;

/** The fewest nodes draining as surplus that do as much for a shortage as all would, and the pool with them back. */
export function planRestore(before: Assessment): { restore: string[]; assessment: Assessment } {
  const { pool } = before;
  const candidates = pool.draining
    .filter((node) => node.leaving === 'surplus' && node.units !== null && isSized(node, pool.scaler))
    .sort((a, b) => pool.contentsOf(b).work.count - pool.contentsOf(a).work.count)
    .map((node) => node.id);
  const none = { restore: [], assessment: before };
  if (candidates.length === 0 || shortage(before) === 0) return none;

  const restoring = (restore: string[]): Assessment => assess(foresee(pool.snapshot, { restore }));
  let chosen = { restore: candidates, assessment: restoring(candidates) };
  const least = shortage(chosen.assessment);
  if (least >= shortage(before)) return none;
  const suffices = (restore: string[]): boolean => {
    const assessment = restoring(restore);
    if (shortage(assessment) > least) return false;
    chosen = { restore, assessment };
    return true;
  };

  for (let tooFew = 0; chosen.restore.length - tooFew > 1;) {
    const middle = (tooFew + chosen.restore.length) >> 1;
    if (!suffices(candidates.slice(0, middle))) tooFew = middle;
  }
  if (chosen.restore.length <= MOST_SINGLE_TRIES) {
    for (const id of chosen.restore.slice(0, -1)) suffices(chosen.restore.filter((other) => other !== id));
  }
  return chosen;
}

/** Falls with each node that helps. */
function shortage({ unmet, shortOfMinimum, needs, shortfall }: Assessment): number {
  return unmet + needs.impossible.length + shortOfMinimum + (shortfall?.units ?? 0);
}
