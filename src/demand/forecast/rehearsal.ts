import type { Build, Margin } from '../../model/snapshot.js';
import { HOUR } from '../load/series.js';

/** How a pool follows its load, in units and minutes. */
export interface Habits extends Build {
  minNodes: number;
  /** From a rise to the joining of what was rented for it. */
  delay: number;
  /** For how long a surplus stays. */
  linger: number;
}

/** Some whole hours of a pool's past, minute by minute. What is unknown is NaN. */
export interface Past {
  loads: Float32Array;
  /** The load with the rise that the forecast expected. */
  foreseen: Float32Array;
  /** That with the rule's `headroom`: what the pool has room for whatever the goal. */
  least: Float32Array;
}

export interface Rehearsal {
  nodeMinutes: number;
  /** Unit-minutes without a place, for each hour. */
  waited: Float64Array;
}

/**
 * What a pool would have paid and waited under a margin. It is the planner in outline, with units and nodes that are all
 * alike, since a week must take well under a millisecond.
 */
export function rehearse(past: Past, habits: Habits, marginIn: (hour: number) => Margin): Rehearsal {
  const { loads, foreseen, least } = past;
  const { slots, slack, minNodes, mostNodes, delay, linger } = habits;
  const [early, lateShare] = [Math.floor(delay), delay % 1];
  const rented = new Float64Array(loads.length);
  const waited = new Float64Array(loads.length / HOUR);
  let [nodes, surplusFor, start, nodeMinutes] = [0, 0, 0, 0];
  for (let hour = 0; hour < waited.length; hour++) {
    const { units, share } = marginIn(hour);
    let missed = 0;
    for (let minute = hour * HOUR; minute < (hour + 1) * HOUR; minute++) {
      const load = loads[minute] as number;
      if (Number.isNaN(load)) {
        // After a gap the pool starts at the size that it needs.
        nodes = 0;
        start = minute + 1;
        continue;
      }
      const wanted = Math.max(least[minute] as number, Math.ceil(units + share * (foreseen[minute] as number)));
      const free = nodes * slots - wanted;
      if (free < 0 || nodes < minNodes) nodes = Math.min(mostNodes, Math.max(minNodes, Math.ceil(wanted / slots)));
      if (free <= slack && wanted > 0) surplusFor = 0;
      else if (surplusFor++ >= linger) nodes = Math.max(minNodes, wanted > 0 ? nodes - Math.floor(free / slack) : 0);
      rented[minute] = nodes;
      nodeMinutes += nodes;
      // A delay that is no whole number of minutes counts partly as the shorter one and partly as the longer.
      const joined = Math.min(nodes, rented[Math.max(start, minute - early)] as number);
      const joinedLate = Math.min(joined, rented[Math.max(start, minute - early - 1)] as number);
      if (load > joinedLate * slots)
        missed += (1 - lateShare) * Math.max(0, load - joined * slots) + lateShare * (load - joinedLate * slots);
    }
    waited[hour] = missed;
  }
  return { nodeMinutes, waited };
}
