import { DAY, HOUR, type Series, WEEK } from '../load/series.js';

const DAYS_BACK = [1, 2, 3, 4, 5, 6, 7];
const WEEKS_BACK = [1, 2, 3];
/** A pool that was nearly idle then, or is now, says little about how much it has grown. */
const MOST_SCALE = 3;

/** How far before a minute its outlook reads. */
export const PATTERN_REACH = WEEKS_BACK.length * WEEK + DAY + HOUR;

/** A figure as it was on earlier days, and how far they were from agreeing. */
export interface Estimate {
  usual: number;
  spread: number;
}

/** What the load did at this time on earlier days. */
export interface Outlook {
  level: number;
  /** The highest load within the lead. */
  peak: Estimate;
  /** From the level to that peak. It may be below 0. */
  rise: Estimate;
}

export const PATTERNS = ['daily', 'weekly', 'daily and weekly'] as const;

/** One for each of `PATTERNS`, or none without an earlier day. */
export type Outlooks = Outlook[];

interface Precedent {
  lag: number;
  /** The present level over the level then, so that a pool that has doubled expects twice the rise. */
  scale: number;
}

/** Gives the outlooks of the minutes in the hour that begins at `start`. It reads nothing from `start` on. */
export function patternsOf(series: Series, start: number, lead: number): (minute: number) => Outlooks {
  const dayMean = series.meanBefore(start, DAY);
  const hourMean = series.meanBefore(start, HOUR);
  // The last 24 hours of a Monday are not those of a Friday, so days are compared by the last hour, and cautiously.
  const days = DAYS_BACK.map((count) => count * DAY).map((lag) => ({
    lag,
    scale: scaleOf(hourMean + dayMean, series.meanBefore(start - lag, HOUR) + dayMean),
  }));
  const weeks = WEEKS_BACK.map((count) => count * WEEK).map((lag) => ({
    lag,
    scale: scaleOf(dayMean, series.meanBefore(start - lag, DAY)),
  }));
  return (minute) => {
    const [byDay, byWeek] = [outlookOf(series, minute, lead, days), outlookOf(series, minute, lead, weeks)];
    const [daily, weekly] = [byDay ?? byWeek, byWeek ?? byDay];
    if (!daily || !weekly) return [];
    const level = (daily.level + weekly.level) / 2;
    return [daily, weekly, { level, peak: meanOf(daily.peak, weekly.peak), rise: meanOf(daily.rise, weekly.rise) }];
  };
}

function meanOf(a: Estimate, b: Estimate): Estimate {
  return { usual: (a.usual + b.usual) / 2, spread: (a.spread + b.spread) / 2 };
}

function scaleOf(present: number, then: number): number {
  return present > 0 && then > 0 ? Math.min(MOST_SCALE, Math.max(1 / MOST_SCALE, present / then)) : 1;
}

function outlookOf(series: Series, minute: number, lead: number, precedents: Precedent[]): Outlook | undefined {
  const levels: number[] = [];
  const peaks: number[] = [];
  const rises: number[] = [];
  for (const { lag, scale } of precedents) {
    const then = minute - lag;
    const level = series.at(then);
    let peak = series.at(then + 1);
    for (let ahead = 2; ahead <= lead; ahead++) peak = Math.max(peak, series.at(then + ahead));
    if (Number.isNaN(level + peak)) continue;
    insertSorted(levels, level);
    insertSorted(peaks, peak * scale);
    insertSorted(rises, (peak - level) * scale);
  }
  if (rises.length === 0) return undefined;
  const rise = estimateOf(rises);
  // With few days their agreement may be luck.
  rise.spread += Math.abs(rise.usual) / (4 * rises.length);
  return { level: medianOf(levels), peak: estimateOf(peaks), rise };
}

/** The median, so that one holiday or outage is not expected again, and the mean distance from it. */
function estimateOf(sorted: number[]): Estimate {
  const usual = medianOf(sorted);
  let distance = 0;
  for (const each of sorted) distance += Math.abs(each - usual);
  return { usual, spread: distance / sorted.length };
}

function insertSorted(sorted: number[], value: number): void {
  let index = sorted.length;
  for (; index > 0 && (sorted[index - 1] as number) > value; index--) sorted[index] = sorted[index - 1] as number;
  sorted[index] = value;
}

function medianOf(sorted: number[]): number {
  return ((sorted[(sorted.length - 1) >> 1] as number) + (sorted[sorted.length >> 1] as number)) / 2;
}
