import type { Margin } from '../../model/snapshot.js';
import { type Habits, type Past, rehearse, type Rehearsal } from './rehearsal.js';

/** A margin of some size, for an hour whose slow level is known. */
type Shape = (size: number, level: number, peak: number) => Margin;

/** Each suits another load. `size` is in units, and at the past's `peak` a shape is at its largest. */
const SHAPES: Shape[] = [
  // Rises that grow with the load: a share on top of it, up to as much again.
  (size, _, peak) => ({ units: 0, share: 1 + size / peak }),
  // Rises that don't: some units on top of it.
  (size) => ({ units: size, share: 1 }),
  // Noise, where a low load says nothing of the next minute's: some units on top of the slow level.
  (size, level) => ({ units: level + size, share: 0 }),
  // Noise around a load that drifts: halfway between the last two.
  (size, level) => ({ units: level / 2 + size, share: 0.5 }),
];

export const NO_MARGIN: Margin = { units: 0, share: 1 };

/** The worst seventh of the past, which is a day of a week, may use up this much of the allowance and no more. */
const OUTLIER = { partOfPast: 1 / 7, leastHours: 2, partOfAllowance: 0.5 };

export interface Lesson {
  past: Past;
  /** The slow level in each of its hours, and then in the hour that follows. */
  levels: number[];
  /** The unit-minutes that might have waited. */
  allowance: number;
}

export interface Found extends Rehearsal {
  margin: Margin;
}

/** The cheapest margin under which the past would have kept within its allowance, or the nearest to that. */
export function leastMargin({ past, levels, allowance }: Lesson, habits: Habits): Found {
  const meets = ({ waited }: Rehearsal): boolean => withoutOutlier(waited, allowance) <= allowance;
  const bare = { ...rehearse(past, habits, () => NO_MARGIN), margin: NO_MARGIN };
  if (meets(bare)) return bare;
  const peak = Math.ceil(past.loads.reduce((most, load) => (load > most ? load : most), 1));
  let best: Found | undefined;
  for (const shape of SHAPES) {
    let [tooSmall, enough] = [-1, peak + 1];
    while (enough - tooSmall > 1) {
      const size = (tooSmall + enough) >> 1;
      const marginIn = (hour: number): Margin => shape(size, levels[hour] as number, peak);
      const rehearsal = rehearse(past, habits, marginIn);
      const isCheaper = rehearsal.nodeMinutes < (best?.nodeMinutes ?? Infinity);
      if (meets(rehearsal)) {
        enough = size;
        if (isCheaper) best = { ...rehearsal, margin: marginIn(levels.length - 1) };
      } else if (isCheaper) tooSmall = size;
      // A larger one would be dearer still.
      else break;
    }
  }
  return best ?? bare;
}

/** The waiting, where one freak counts too little to be provided for all week. */
export function withoutOutlier(waited: Float64Array, allowance: number): number {
  const hours = Math.max(OUTLIER.leastHours, Math.round(waited.length * OUTLIER.partOfPast));
  let [total, stretch, worst] = [0, 0, 0];
  waited.forEach((amount, hour) => {
    total += amount;
    stretch += amount - (waited[hour - hours] ?? 0);
    worst = Math.max(worst, stretch);
  });
  return total - Math.max(0, worst - allowance * OUTLIER.partOfAllowance);
}
