import { sum } from '../../../model/numbers.js';
import { type Dimension, DIMENSIONS, type Rule } from '../../../model/rule.js';
import { best } from '../../../util/collections.js';
import { plural } from '../../../util/format.js';
import type { Assessment } from '../assess.js';
import type { Bin } from '../fit/bin.js';
import { isUnknown } from '../fit/usage.js';
import { type Pool, workOn } from '../pool.js';
import type { Kept } from '../shrink/victims.js';
import { amountText, DIMENSION_NAMES, nameOf } from '../wording.js';
import { countScaler } from './count.js';
import { loadOf, memoryScaler } from './memory.js';
import type { Allowance, Scaler } from './scaler.js';

/** Units may use `targetUsage` of each node. `memoryOf` and `cpuOf` size them so. A count or a ratio holds as well. */
export function usageScaler(rule: Rule): Scaler | undefined {
  const { targetUsage, maxMemoryRatio } = rule;
  if (!targetUsage) return undefined;
  const count = countScaler(rule);
  const memory = memoryScaler({ ...rule, maxMemoryRatio: maxMemoryRatio ?? 1 }) as Scaler;
  const goesBy = DIMENSIONS.filter((each) => targetUsage[each] ?? (each === 'memory' && maxMemoryRatio));
  const [first = 'memory'] = goesBy;
  return {
    ...memory,
    slots: count?.slots ?? Infinity,
    goesBy,
    limit: maxMemoryRatio === undefined ? 'targetUsage' : 'targetUsage or maxMemoryRatio',
    keepsSpare: Boolean(rule.spareMemory),
    // The number of units says nothing of a node's load, and every move restarts one.
    evensOut: count !== undefined,
    shortfall: count?.shortfall?.bind(count),
    allowance(assessment, ready) {
      const each = goesBy.map((dimension) => allowanceBy(assessment, dimension));
      if (count) each.push(count.allowance(assessment, ready));
      return best(each, (a, b) => a.nodes - b.nodes) as Allowance;
    },
    whyMustStay,
    compareWork: (one, other) => one[first] - other[first] || memory.compareWork(one, other),
  };
}

/** The nodes beyond the fewest that could hold the load. The proof of fit decides which of them really go. */
function allowanceBy(assessment: Assessment, dimension: Dimension): Allowance {
  const ready = assessment.pool.bins.filter((bin) => bin.isReady);
  const sizes = ready.map((bin) => Math.max(0, bin.site.usable[dimension])).sort((a, b) => b - a);
  const load = loadOf(assessment, dimension);
  let held = 0;
  const needed = sizes.findIndex((size) => (held += size) >= load) + 1 || ready.length;
  const all = sum(sizes, (size) => size);
  const share = (amount: number): string => `${Math.round((100 * amount) / (all || 1))}%`;
  const room = `the ${DIMENSION_NAMES[dimension]} that targetUsage allows on ${plural(ready.length, 'ready node')}`;
  return {
    nodes: ready.length - needed,
    figures: `The work takes ${share(load)} of ${room}`,
    until: ready.length > 1 ? `that falls to ${share(all - (sizes.at(-1) ?? 0))}` : undefined,
    detail: `${amountText(dimension, load)} of ${amountText(dimension, all)} takes ${plural(needed, 'node')}`,
  };
}

function whyMustStay(pool: Pool, { site: { node }, overflowing }: Bin): Kept | undefined {
  if (pool.contentsOf(node).hasUnknown) {
    const detail = (): string =>
      `runs ${nameOf(workOn(node).find((unit) => isUnknown(unit, pool.rule)) ?? node)}, whose use is unknown`;
    return { cause: 'unmeasured', node, detail };
  }
  return overflowing ? { cause: 'over-target', node } : undefined;
}
