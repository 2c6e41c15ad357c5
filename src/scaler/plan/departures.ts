import type { Plan } from '../../model/plan.js';
import type { Reason } from '../../model/snapshot.js';
import type { Assessment } from './assess.js';
import type { Transfer } from './foresee.js';
import type { Rental } from './grow/choose-offer.js';
import type { GrowthPlan } from './grow/growth.js';
import type { Pool } from './pool.js';
import { finishConsolidation, startConsolidation } from './replace/consolidate.js';
import { planReplacement } from './replace/replace.js';
import { planSuccession } from './replace/succession.js';
import { planMakingWay } from './shrink/make-way.js';
import { planShrinking } from './shrink/shrink.js';
import type { Kept } from './shrink/victims.js';
import { few, nameOf, reason } from './wording.js';

/** One step in removing or replacing nodes: new ones are rented, old ones go, or its reasons say what it waits for. */
export interface Step extends Partial<Pick<Plan, 'remove' | 'leaving' | 'surplus' | 'saving' | 'unreplaceable'>> {
  rentals?: Rental[];
  /** The nodes that the rentals stand in for. */
  replaces?: string[];
  transfers?: Transfer[];
  /** With `surplus`: all the nodes that go if it lasts. It is found only when asked for, and is no part of the plan. */
  surplusNodes?: () => string[];
  /** The nodes that a removal looked at and that stay. */
  kept?: Kept[];
  /** A new node is on its way, and must not be taken for a surplus. */
  isUnderWay?: boolean;
  reasons: Reason[];
}

type Strategy = (assessment: Assessment) => Step | undefined;

export function acts(step: Step): boolean {
  return (step.rentals?.length ?? 0) + (step.remove?.length ?? 0) > 0;
}

/** Which nodes leave a pool that is not growing. The first strategy that has something to do or to wait for decides. */
export function planDepartures(assessment: Assessment, growth: GrowthPlan, isGrowing: boolean): Step {
  const brake = massFailure(assessment.pool);
  if (brake || isGrowing || assessment.pool.isPartlyUnknown) return { reasons: brake ? [brake] : [] };
  let step: Step = { reasons: [] };
  for (const strategy of strategiesFor(assessment, growth)) {
    const next = strategy(assessment);
    const { unreplaceable, kept } = step;
    step = { unreplaceable, kept, ...next, reasons: [...(next?.reasons ?? []), ...step.reasons] };
    if (acts(step) || step.isUnderWay || step.surplus) break;
  }
  return step;
}

function strategiesFor({ needs }: Assessment, { limits, isCapped }: GrowthPlan): Strategy[] {
  const replaceDeadOrOld: Strategy = (assessment) => planReplacement(assessment, isCapped);
  const replacing = [replaceDeadOrOld, planSuccession];
  if (needs.spareTooLarge) return replacing;
  // At a limit the next pass would rent again after any removal, so only a node that is of no use goes.
  if (limits.length > 0) return [...replacing, planMakingWay];
  return [...replacing, finishConsolidation, planShrinking, startConsolidation];
}

/** With more unready nodes than both of these, the observer is likelier at fault than the nodes. */
const MASS_FAILURE = { nodes: 3, percent: 45 };

function massFailure({ nodes }: Pool): Reason | undefined {
  // Trials that went down are explained already.
  const unready = nodes.filter((node) => node.state === 'unready' && !node.useless);
  if (unready.length <= MASS_FAILURE.nodes || unready.length * 100 <= MASS_FAILURE.percent * nodes.length)
    return undefined;
  const share = `${unready.length} of ${nodes.length} nodes are unready (${few(unready, nameOf)})`;
  return reason('mass-failure', `${share}, which is likelier one fault than many, so nothing is removed or replaced`, {
    fix: 'check the network and the provisioner',
    detail: `more than ${MASS_FAILURE.nodes} nodes and ${MASS_FAILURE.percent}%`,
  });
}
