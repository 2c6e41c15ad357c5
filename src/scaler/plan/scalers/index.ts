import type { Rule } from '../../../model/rule.js';
import type { Assessment } from '../assess.js';
import { countScaler } from './count.js';
import { memoryScaler } from './memory.js';
import type { Allowance, Scaler } from './scaler.js';
import { usageScaler } from './usage.js';

/** Each gives nothing for a rule that is not its own. The first that applies is in charge. */
const SCALERS: ((rule: Rule) => Scaler | undefined)[] = [usageScaler, countScaler, memoryScaler];

export function scalerOf(rule: Rule): Scaler | undefined {
  return SCALERS.map((make) => make(rule)).find(Boolean);
}

/** For a question of fit in a pool whose rule is disabled and names no scaler. */
export function withScaler(rule: Rule): Rule {
  return scalerOf(rule) ? rule : { ...rule, maxMemoryRatio: 1 };
}

/** Only ready nodes count here: one that is booting may never join. */
export function allowanceOf(assessment: Assessment): Allowance {
  const { pool, needs } = assessment;
  const ready = pool.bins.filter((bin) => bin.isReady).length;
  if (ready === 0) return { nodes: 0, figures: 'No node is ready' };
  if (!needs.hasWork && pool.limits.minNodes === 0)
    return { nodes: ready, figures: 'There is no work and minNodes is 0' };
  return pool.scaler.allowance(assessment, ready);
}
