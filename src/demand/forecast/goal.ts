import equal from 'fast-deep-equal';
import { countOrShareOf } from '../../model/numbers.js';
import type { Rule } from '../../model/rule.js';
import { type Goal, UNLEARNT_MARGIN } from '../../model/snapshot.js';
import { remember } from '../../util/collections.js';
import { formatDuration, formatShare, plural } from '../../util/format.js';
import { DAY, HOLDS_FOR, HOUR, Series, WEEK } from '../load/series.js';
import { leastMargin, NO_MARGIN, withoutOutlier } from './margin.js';
import { type Habits, type Past, rehearse } from './rehearsal.js';

/** A week holds each weekday once. */
const LEARNT_HOURS = WEEK / HOUR;
const KEPT_MINUTES = WEEK + DAY + HOLDS_FOR + 3 * HOUR;
const LEAST_MINUTES = 3 * HOUR;
/** The slow level is the median of a day, read at a stride that no job on a timer shares. */
const LEVEL_STRIDE = 7;
/** The most that is taken off the goal, to be careful or to make up for a miss. */
const MOST_CAUTION = 0.5;

export interface Terms {
  /** As a share. */
  maxWaiting: number;
  headroom: Rule['headroom'];
  habits: Habits;
}

interface Totals {
  /** Those whose load is known. The rest are unit-minutes. */
  minutes: number;
  load: number;
  /** The part of the load that was not imported, and what waited of it. */
  watched: number;
  waited: number;
}

/** The rise that the forecast would have expected in each minute of an hour. */
export type Rises = (hour: number) => Float32Array;

/** Learns, once an hour, the least room that would have met a pool's `maxWaiting` over the last week. */
export class GoalLearner {
  private readonly loads = new Series(KEPT_MINUTES);
  private readonly waiting = new Series(KEPT_MINUTES);
  private readonly levels = new Map<number, number>();
  private latest?: { grounds: unknown; goal: Goal };

  /** Both leave out what no node could hold. `waiting` is NaN where it is not known. */
  record(minute: number, load: number, waiting: number): void {
    this.loads.record(minute, load);
    this.waiting.record(minute, waiting);
  }

  /** It reads nothing from the start of `hour` on. */
  goalAt(hour: number, terms: Terms, rises?: Rises): Goal {
    const grounds = [hour, terms, rises];
    if (!this.latest || !equal(grounds, this.latest.grounds))
      this.latest = { grounds, goal: this.learn(hour, terms, rises) };
    return this.latest.goal;
  }

  private learn(end: number, { maxWaiting, headroom, habits }: Terms, rises?: Rises): Goal {
    let first = end - LEARNT_HOURS;
    while (first < end && Number.isNaN(this.loads.meanBefore((first + 1) * HOUR, HOUR))) first++;
    const past = this.pastOf(first, end, headroom, rises);
    const { minutes, load, watched, waited } = this.totalsOf(first, past);
    const achieved = watched > 0 ? waited / watched : undefined;
    if (minutes < LEAST_MINUTES) {
      const message = `it needs ${formatDuration(LEAST_MINUTES * 60)} of load history, and has ${formatDuration(minutes * 60)}`;
      return { ...UNLEARNT_MARGIN, state: 'learning', achieved, message };
    }

    // What waited beyond the goal is made up for, which also corrects what a rehearsal leaves out.
    const debt = minutes < DAY ? Infinity : Math.max(0, waited - watched * maxWaiting);
    const allowance = Math.max(load * maxWaiting - debt, load * maxWaiting * (1 - MOST_CAUTION));
    const atLimit = rehearse(past, { ...habits, minNodes: habits.mostNodes }, () => NO_MARGIN).waited;
    // Where the limits stand in the way, a margin that held the pool at them all week would not help.
    const reach = withoutOutlier(atLimit, allowance) > allowance ? { ...habits, mostNodes: Infinity } : habits;
    const { margin, nodeMinutes } = leastMargin({ past, levels: this.levelsOf(first, end), allowance }, reach);
    const bare = rehearse(past, reach, () => NO_MARGIN).nodeMinutes;
    const extraNodes = Math.max(0, nodeMinutes - bare) / minutes;
    const unavoidable = load && atLimit.reduce((total, amount) => total + amount, 0) / load;
    const period = `over the last ${formatDuration(Math.round(minutes / HOUR) * 3600)} of history`;
    const learnt = { ...margin, achieved, extraNodes: Number(extraNodes.toFixed(2)) };
    if (unavoidable > maxWaiting) {
      const message = `${period} ${formatShare(unavoidable)} would have waited even with room for ${habits.mostNodes * habits.slots} units, which is all that the limits allow`;
      return { ...learnt, state: 'out-of-reach', message };
    }
    const cost = learnt.extraNodes > 0 ? `${plural(learnt.extraNodes, 'more node')} on average` : 'no more nodes';
    const outcome = achieved === undefined ? '' : `, and ${formatShare(achieved)} did wait`;
    return {
      ...learnt,
      ...(minutes < DAY && { state: 'learning' }),
      message: `${period} that takes ${cost}${outcome}`,
    };
  }

  private pastOf(first: number, end: number, headroom: Terms['headroom'], rises?: Rises): Past {
    const loads = this.loads.between(first * HOUR, end * HOUR);
    const foreseen = loads.slice();
    for (let hour = first; rises && hour < end; hour++)
      rises(hour).forEach((rise, minute) => ((foreseen[(hour - first) * HOUR + minute] as number) += rise));
    const withHeadroom = (units: number, minute: number): number =>
      units + countOrShareOf(headroom, loads[minute] ?? 0);
    return { loads, foreseen, least: headroom ? foreseen.map(withHeadroom) : foreseen };
  }

  private totalsOf(first: number, { loads }: Past): Totals {
    const total = { minutes: 0, load: 0, watched: 0, waited: 0 };
    loads.forEach((load, minute) => {
      if (Number.isNaN(load)) return;
      total.minutes++;
      total.load += load;
      const waiting = this.waiting.at(first * HOUR + minute);
      if (Number.isNaN(waiting)) return;
      total.watched += load;
      total.waited += waiting;
    });
    return total;
  }

  /** An hour with no day before it takes the level of the next that has one. */
  private levelsOf(first: number, end: number): number[] {
    for (const hour of this.levels.keys()) if (hour < first) this.levels.delete(hour);
    const levels: number[] = [];
    for (let hour = end; hour >= first; hour--) {
      const level = remember(this.levels, hour, () => this.medianBefore(hour));
      levels.push(Number.isNaN(level) ? (levels.at(-1) ?? 0) : level);
    }
    return levels.reverse();
  }

  private medianBefore(hour: number): number {
    const known = this.loads
      .between(hour * HOUR - DAY, hour * HOUR)
      .filter((load, minute) => minute % LEVEL_STRIDE === 0 && !Number.isNaN(load));
    return known.sort()[known.length >> 1] ?? NaN;
  }
}
