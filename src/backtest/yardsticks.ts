import { peakOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import type { Bill } from './fleet.js';
import { type Model, unitsOf } from './model.js';

const HOUR_MS = 3600_000;

export interface Yardsticks {
  /** Perfect foresight, instant boots and billing by the second, whatever the rule's limits. */
  floorMachineHours: number;
  floorCost?: number;
  /** A pool that holds the peak throughout. */
  fixedMachineHours: number;
  fixedCost?: number;
}

export function yardsticksOf(load: Trace, model: Model): Yardsticks {
  const trace = unitsOf(load, model);
  const { times, loads, end } = trace;
  const sets = cheapestSets(model, peakOf(trace));
  const hoursOf = (row: number): number => ((times[row + 1] ?? end) - (times[row] as number)) / HOUR_MS;
  const floor = (figure: keyof Bill): number =>
    loads.reduce((total, load, row) => total + (sets[load] as Bill)[figure] * hoursOf(row), 0);
  const peak = sets.at(-1) as Bill;
  const hours = (end - startOf(trace)) / HOUR_MS;
  return {
    floorMachineHours: floor('machineHours'),
    floorCost: model.isPriced ? floor('cost') : undefined,
    fixedMachineHours: peak.machineHours * hours,
    fixedCost: model.isPriced ? peak.cost * hours : undefined,
  };
}

/** For each load up to the peak, an hour of the cheapest machines that hold it; without prices, of the fewest. */
function cheapestSets({ kinds, isPriced }: Model, peak: number): Bill[] {
  const sets: Bill[] = [{ machineHours: 0, cost: 0 }];
  for (let load = 1; load <= peak; load++) {
    let best = { machineHours: Infinity, cost: Infinity };
    for (const { slots, template } of kinds) {
      const rest = sets[Math.max(0, load - slots)];
      if (!rest) continue;
      const price = isPriced ? (template.pricePerHour ?? 0) : 0;
      const set = { machineHours: rest.machineHours + 1, cost: rest.cost + price };
      if ((set.cost - best.cost || set.machineHours - best.machineHours) < 0) best = set;
    }
    sets.push(best);
  }
  return sets;
}
