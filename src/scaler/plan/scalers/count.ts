import { sum, timesRatio } from '../../../model/numbers.js';
import type { Rule } from '../../../model/rule.js';
import { plural } from '../../../util/format.js';
import type { Item } from '../fit/bin.js';
import type { Pool } from '../pool.js';
import { reason } from '../wording.js';
import type { Scaler } from './scaler.js';

/** Every node has `maxContainerCount` slots, and every unit takes one. */
export function countScaler({ maxContainerCount: slots, scaleDownRatio }: Rule): Scaler | undefined {
  if (slots === undefined) return undefined;
  const step = timesRatio(slots, scaleDownRatio);
  return {
    slots,
    memoryRatio: 1,
    goesBy: [],
    limit: 'maxContainerCount',
    keepsSpare: false,
    evensOut: true,
    shortfall(pool, housed) {
      const [have, units] = [pool.bins.length * slots, unitsOn(pool, housed)];
      if (units <= have) return undefined;
      const nodes = Math.ceil((units - have) / slots);
      const room = have > 0 ? `only ${plural(have, 'slot')} on ${plural(pool.bins.length, 'node')}` : 'no node';
      const message = `The pool has ${plural(units, 'unit')} and ${room}, so it needs ${plural(nodes, 'more node')}`;
      const detail = `${pool.bins.length} x maxContainerCount ${slots} = ${have}`;
      return { units: units - have, nodes, reason: reason('no-slots', message, { detail }) };
    },
    allowance({ pool, housed }, ready) {
      const [have, units] = [ready * slots, unitsOn(pool, housed)];
      const [free, most] = [have - units, Math.ceil(have - step) - 1];
      return {
        nodes: free > step ? Math.floor(free / step) : 0,
        figures: `The work takes ${units} of ${plural(have, 'slot')} on ${plural(ready, 'ready node')}`,
        until: most > 0 ? `the pool is down to ${plural(most, 'unit')}` : undefined,
        detail: `${Math.max(0, free)} free; a removal takes more than ${step} (${slots} x scaleDownRatio ${scaleDownRatio})`,
      };
    },
    compareWork: (one, other) => one.count - other.count,
    capacityOf: () => slots,
  };
}

/** The units that run on the ready and booting nodes, or will. */
function unitsOn(pool: Pool, housed: readonly Item[]): number {
  return sum(pool.bins, (bin) => bin.load) + housed.length;
}
