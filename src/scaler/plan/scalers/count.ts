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
      const figures = `${plural(have, 'slot')} (${plural(pool.bins.length, 'node')} x maxContainerCount ${slots})`;
      const message = `There are ${figures} for ${plural(units, 'unit')}: needs ${plural(nodes, 'more node')}`;
      return { units: units - have, nodes, reason: reason('no-slots', message) };
    },
    allowance({ pool, housed }, ready) {
      const free = ready * slots - unitsOn(pool, housed);
      return {
        nodes: free > step ? Math.floor(free / step) : 0,
        figures:
          `${Math.max(0, free)} of ${plural(ready * slots, 'slot')} on ${plural(ready, 'ready node')} are free, and a ` +
          `removal takes more than ${step} (${slots} x scaleDownRatio ${scaleDownRatio})`,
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
