import { sum, timesRatio } from '../../model/numbers.js';
import { formatSize, plural } from '../../util/format.js';
import type { Assessment } from './assess.js';
import type { Item } from './fit/bin.js';

/** How many nodes the pool's totals could do without, and the figures behind that, as a sentence. */
export interface Allowance {
  nodes: number;
  figures: string;
}

/** The slots of the ready and booting nodes, and the units that run on them or will. */
export function slotTotals({ pool, housed }: Pick<Assessment, 'pool' | 'housed'>): { slots: number; units: number } {
  const slots = pool.bins.length * (pool.rule.maxContainerCount ?? 0);
  return { slots, units: sum(pool.bins, (bin) => bin.load) + housed.length };
}

/** Only ready nodes count here: one that is booting may never join. */
export function allowanceOf(assessment: Assessment): Allowance {
  const { pool, demand } = assessment;
  const ready = pool.bins.filter((bin) => bin.isReady).length;
  if (ready === 0) return { nodes: 0, figures: 'No node is ready' };
  if (!demand.hasWork && pool.limits.minNodes === 0)
    return { nodes: ready, figures: 'There is no work and minNodes is 0' };
  return pool.byMemory ? byMemory(assessment, ready) : byCount(assessment, ready);
}

function byCount(assessment: Assessment, ready: number): Allowance {
  const { maxContainerCount = 0, scaleDownRatio } = assessment.pool.rule;
  const slots = ready * maxContainerCount;
  const free = slots - slotTotals(assessment).units;
  const step = timesRatio(maxContainerCount, scaleDownRatio);
  return {
    nodes: free > step ? Math.floor(free / step) : 0,
    figures:
      `${Math.max(0, free)} of ${plural(slots, 'slot')} on ${plural(ready, 'ready node')} are free, and a removal ` +
      `takes more than ${step} (${maxContainerCount} x scaleDownRatio ${scaleDownRatio})`,
  };
}

function byMemory({ pool, demand, housed }: Assessment, ready: number): Allowance {
  const { scaleDownRatio } = pool.rule;
  const oversized = new Set([...demand.impossible, ...demand.staying].map((item) => item.from));
  const usable = sum(pool.bins, (bin) => (bin.isReady ? Math.max(0, bin.site.usableMemory) : 0));
  const running = sum(pool.bins, (bin) => {
    if (!bin.isReady) return pool.contentsOf(bin).work.memory;
    // What is too large for any node, or can't move, takes up its own node and no more.
    return Math.max(0, bin.site.usableMemory - (oversized.has(bin.id) ? Math.max(0, bin.memory) : bin.memory));
  });
  const reserved = running + sum(housed, (item) => (isCountedOnItsNode(item, oversized) ? 0 : item.shape.memory));
  const slack = timesRatio(demand.spare?.shape.memory ?? 0, scaleDownRatio);
  const needed = Math.floor((reserved + slack) / Math.max(1, Math.floor(usable / ready))) + 1;
  return {
    nodes: Math.max(0, ready - needed),
    figures:
      `${formatSize(reserved)} of ${formatSize(usable)} usable on ${plural(ready, 'ready node')} is reserved; with ` +
      `${formatSize(slack)} of slack (spareMemory x scaleDownRatio ${scaleDownRatio}) that takes ${plural(needed, 'node')}`,
  };
}

function isCountedOnItsNode({ cause, from }: Item, oversized: Set<string | undefined>): boolean {
  return cause === 'overflow' && !oversized.has(from);
}
