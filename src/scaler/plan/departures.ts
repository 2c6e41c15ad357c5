import type { Plan } from '../../model/plan.js';
import type { Reason } from '../../model/snapshot.js';
import type { Assessment } from './assess.js';
import type { Pool } from './pool.js';
import { finishConsolidation, startConsolidation } from './replace/consolidate.js';
import { planReplacement } from './replace/replace.js';
import { acts, type Step } from './replace/successors.js';
import { planMakingWay } from './shrink/make-way.js';
import { planShrinking } from './shrink/shrink.js';
import { few, nameOf, reason } from './wording.js';

export type Departures = Step & Partial<Pick<Plan, 'surplus' | 'saving'>>;

/**
 * Which nodes leave the pool, unless it is growing: the dead and the old, then a surplus, then the dear. One kind at a
 * time. `limits` are those that keep out a node that the pool needs, and with `isFull` they let none in.
 */
export function planDepartures(
  assessment: Assessment,
  { isGrowing, limits, isFull }: { isGrowing: boolean; limits: readonly Reason[]; isFull: boolean },
): Departures {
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
  const notes = (...steps: (Step | undefined)[]): Reason[] =>
    [finishing, ...steps, replacement].flatMap((step) => step?.reasons ?? []);
  if (isBusy(finishing)) return { ...finishing, reasons: notes() };
  const shrinking = planShrinking(assessment);
  if (shrinking.surplus) return { ...shrinking, reasons: notes(shrinking) };
  const starting = startConsolidation(assessment);
  return { ...starting, reasons: notes(starting, shrinking) };
}

function isBusy(step: Step | undefined): boolean {
  return acts(step) || step?.isUnderWay === true;
}

/** With more unready nodes than both of these, the observer is likelier at fault than the nodes. */
const MASS_FAILURE = { nodes: 3, percent: 45 };

function massFailure({ nodes }: Pool): Reason | undefined {
  // Trials that went down are explained already.
  const unready = nodes.filter((node) => node.state === 'unready' && !node.useless);
  if (unready.length <= MASS_FAILURE.nodes || unready.length * 100 <= MASS_FAILURE.percent * nodes.length)
    return undefined;
  const share = `${unready.length} of ${nodes.length} nodes are unready (${few(unready, nameOf)}), more than ${MASS_FAILURE.percent}%`;
  return reason('mass-failure', `${share}, so nothing is removed or replaced; check the network and the provisioner`);
}
