import type { Assessment } from './assess.js';
import { finishConsolidation, startConsolidation } from './consolidate.js';
import { planMakingWay } from './make-way.js';
import { massFailure } from './mass-failure.js';
import { planReplacement } from './replace.js';
import { planShrinking } from './shrink.js';
import { acts, type Step } from './succession.js';
import type { Plan, Reason } from './types.js';

export type Turnover = Step & Partial<Pick<Plan, 'surplus' | 'saving'>>;

/**
 * Which nodes leave the pool, unless it is growing: the dead and the old, then a surplus, then the dear. One kind at a
 * time. `limits` are those that keep out a node that the pool needs, and with `isFull` they let none in.
 */
export function planTurnover(
  assessment: Assessment,
  { isGrowing, limits, isFull }: { isGrowing: boolean; limits: readonly Reason[]; isFull: boolean },
): Turnover {
  const brake = massFailure(assessment.pool);
  if (brake || isGrowing || assessment.pool.isPartlyUnknown) return { reasons: brake ? [brake] : [] };
  const replacement = planReplacement(assessment, isFull);
  if (assessment.demand.spareTooLarge || isBusy(replacement)) return replacement ?? { reasons: [] };
  // At a limit the next pass would rent again after any removal, so only a node that is of no use goes.
  if (limits.length > 0) {
    const way = planMakingWay(assessment);
    return { ...way, reasons: [way, replacement].flatMap((step) => step?.reasons ?? []) };
  }

  const finishing = finishConsolidation(assessment);
  const shrinking = isBusy(finishing) ? undefined : planShrinking(assessment);
  const starting = shrinking?.surplus === false ? startConsolidation(assessment) : undefined;
  const steps = [finishing, starting, shrinking, replacement];
  return { ...finishing, ...shrinking, ...starting, reasons: steps.flatMap((step) => step?.reasons ?? []) };
}

function isBusy(step: Step | undefined): boolean {
  return acts(step) || step?.isUnderWay === true;
}
