import { sum, timesRatio } from '../../../model/numbers.js';
import type { Dimension, Rule } from '../../../model/rule.js';
import { formatSize, plural } from '../../../util/format.js';
import type { Assessment } from '../assess.js';
import type { Bin, Item } from '../fit/bin.js';
import type { Usage } from '../fit/usage.js';
import { type Pool, workOn } from '../pool.js';
import type { Kept } from '../shrink/victims.js';
import { nameOf } from '../wording.js';
import type { Allowance, Scaler } from './scaler.js';

/** Units may reserve `maxMemoryRatio` of each node's memory. */
export function memoryScaler({ maxMemoryRatio: memoryRatio }: Rule): Scaler | undefined {
  if (memoryRatio === undefined) return undefined;
  const capacityOf: Scaler['capacityOf'] = ({ memory = 0 }, daemons) =>
    Math.max(0, timesRatio(memory, memoryRatio) - daemons.memory);
  return {
    slots: Infinity,
    memoryRatio,
    goesBy: ['memory'],
    limit: 'maxMemoryRatio',
    keepsSpare: true,
    evensOut: true,
    allowance,
    isSteady,
    whyMustStay,
    compareWork,
    capacityOf,
  };
}

function allowance(assessment: Assessment, ready: number): Allowance {
  const { pool, needs } = assessment;
  const { scaleDownRatio } = pool.rule;
  const usable = sum(pool.bins, (bin) => (bin.isReady ? Math.max(0, bin.site.usable.memory) : 0));
  const reserved = loadOf(assessment, 'memory');
  const slack = timesRatio(needs.spare?.shape.memory ?? 0, scaleDownRatio);
  const each = Math.max(1, Math.floor(usable / ready));
  const needed = Math.floor((reserved + slack) / each) + 1;
  const most = each * (ready - 1) - slack;
  return {
    nodes: Math.max(0, ready - needed),
    figures: `The work reserves ${formatSize(reserved)} of the ${formatSize(usable)} usable on ${plural(ready, 'ready node')}`,
    until: most > 0 ? `it reserves less than ${formatSize(most)}` : undefined,
    detail: `with ${formatSize(slack)} of slack (spareMemory x scaleDownRatio ${scaleDownRatio}) that takes ${plural(needed, 'node')}`,
  };
}

/** How much of it the pool's work takes, with what waits for a place. */
export function loadOf({ pool, needs, housed }: Assessment, dimension: Dimension): number {
  const oversized = new Set([...needs.impossible, ...needs.staying].map((item) => item.from));
  const running = sum(pool.bins, (bin) => {
    if (!bin.isReady) return pool.contentsOf(bin).work[dimension];
    // What is too large for any node, or can't move, takes up its own node and no more.
    const free = oversized.has(bin.id) ? Math.max(0, bin[dimension]) : bin[dimension];
    return Math.max(0, bin.site.usable[dimension] - free);
  });
  return running + sum(housed, (item) => (isCountedOnItsNode(item, oversized) ? 0 : item.shape[dimension]));
}

function isCountedOnItsNode({ cause, from }: Item, oversized: Set<string | undefined>): boolean {
  return cause === 'overflow' && !oversized.has(from);
}

/** Moves leave the spare its room, but a unit that is larger than the spare could make that grow. */
function isSteady({ pool, needs, unmet }: Assessment): boolean {
  const spare = pool.rule.spareMemory === undefined ? (needs.spare?.shape.memory ?? 0) : Infinity;
  return unmet === 0 && pool.bins.every((bin) => pool.contentsOf(bin).largestMemory <= spare);
}

function whyMustStay(pool: Pool, { site: { node }, overflowing }: Bin): Kept | undefined {
  if (pool.contentsOf(node).smallestMemory === 0 && pool.rule.defaultUnitMemory === undefined) {
    const detail = (): string =>
      `runs ${nameOf(workOn(node).find((unit) => !unit.memory) ?? node)}, which reserves no memory`;
    return { cause: 'unsized', node, detail };
  }
  return overflowing ? { cause: 'over-limit', node } : undefined;
}

/** Of two nodes with equal memory reserved, the one with smaller units is easier to empty. */
function compareWork(one: Usage, other: Usage): number {
  const fewer = one.count - other.count;
  return one.memory + other.memory > 0 ? one.memory - other.memory || -fewer : fewer;
}
