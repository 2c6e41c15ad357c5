import { shareOf } from '../../model/numbers.js';
import type { Build, Expected, Goal, Snapshot } from '../../model/snapshot.js';
import { remember } from '../../util/collections.js';
import { formatDuration, plural } from '../../util/format.js';
import { DAY, HOLDS_FOR, HOUR, minuteOf, Series, WEEK } from '../load/series.js';
import type { Seen } from '../load/store.js';
import { GoalLearner, type Rises } from './goal.js';
import { type Outlooks, PATTERN_REACH, PATTERNS, patternsOf } from './pattern.js';
import { type Choice, chooseMethod, extraUnits, type Method, Score, scoreHour, type Timing } from './score.js';

const MOST_LEAD = 6 * HOUR;
const MOST_LINGER = 2 * HOUR;
const SCORED_HOURS = WEEK / HOUR;

/** A sample may be stored this late. No newer minute is read, so every process sees the same. */
const SETTLING_MINUTES = 5;
/** Nothing older has any effect. */
export const HISTORY_MINUTES =
  Math.ceil((WEEK + PATTERN_REACH + MOST_LEAD + MOST_LINGER + HOLDS_FOR + 3 * HOUR) / DAY) * DAY;

export type Pace = Pick<Snapshot, 'rule' | 'bootTime' | 'interval'>;

/**
 * Predicts one pool's load, and learns the room that its goal takes. What it says follows from the samples of the last
 * `HISTORY_MINUTES` alone: it has no clock, and remembers only to save work.
 */
export class Forecaster {
  private readonly series = new Series(HISTORY_MINUTES);
  private readonly learner = new GoalLearner();
  private judge?: Judge;

  /** Oldest first. */
  record(time: number, { units, pending = NaN, unplaceable = 0 }: Seen): void {
    this.series.record(minuteOf(time), units);
    this.learner.record(minuteOf(time), units - unplaceable, pending - unplaceable);
  }

  /** What the rule asks of the history, as the snapshot takes it. */
  outlook(now: number, units: number, pace: Pace, build: () => Build): Pick<Snapshot, 'expected' | 'goal'> {
    return {
      ...(pace.rule.forecast && { expected: this.expect(now, units, pace) }),
      ...(pace.rule.maxWaiting && { goal: this.goal(now, pace, build()) }),
    };
  }

  /** Under a forecast, the margin covers only what that would have missed. */
  private goal(now: number, pace: Pace, build: Build): Goal {
    const { maxWaiting, headroom, minNodes, forecast } = pace.rule;
    const habits = { ...build, minNodes, delay: delayOf(pace), linger: Math.round(pace.rule.scaleDownAfter / 60) };
    const terms = { maxWaiting: shareOf(maxWaiting), headroom, habits };
    const minute = minuteOf(now);
    return this.learner.goalAt(settledHour(minute), terms, forecast ? this.judgeFor(pace).risesAt(minute) : undefined);
  }

  /** The units to have room for, which are never fewer than the present ones. */
  expect(now: number, units: number, pace: Pace): Expected {
    const judge = this.judgeFor(pace);
    const minute = minuteOf(now);
    const { method, because } = judge.choiceAt(minute);
    if (!method) return { units, standsDown: true, message: `The forecast stands down: ${because}` };
    const extra = extraUnits(judge.outlooksAt(minute), method, units);
    const outlook = extra > 0 ? `keeps room for ${plural(extra, 'more unit')}` : 'expects no rise';
    const basis = `by the ${PATTERNS[method.pattern]} pattern`;
    return {
      units: units + extra,
      message: `The forecast ${outlook} within ${formatDuration(judge.timing.lead * 60)}, ${basis}; ${because}`,
    };
  }

  private judgeFor(pace: Pace): Judge {
    const timing = timingOf(pace);
    const { lead, boot, linger } = this.judge?.timing ?? {};
    if (!this.judge || lead !== timing.lead || boot !== timing.boot || linger !== timing.linger)
      this.judge = new Judge(this.series, timing);
    return this.judge;
  }
}

/**
 * In minutes, to a quarter, so that the jitter of passes changes nothing. History shows a rise at the pass that saw it,
 * which with slow passes is half of one late.
 */
function delayOf({ bootTime = 0, interval = 0 }: Pace): number {
  const seconds = Math.max(0, bootTime - interval) + Math.max(0, interval - 60) / 2;
  return Math.ceil(seconds / 15) / 4;
}

function timingOf({ rule, bootTime = 0, interval = 0 }: Pace): Timing {
  const lead = Math.min(MOST_LEAD, Math.max(1, Math.ceil(bootTime / 60)));
  return {
    lead,
    boot: Math.min(lead, Math.max(1, Math.ceil((bootTime - interval) / 60))),
    linger: Math.min(MOST_LINGER, Math.round(rule.scaleDownAfter / 60)),
  };
}

/** Scores each past hour once, and chooses a method by the last week once an hour. */
class Judge {
  private readonly scores = new Map<number, Score | undefined>();
  private readonly patterns = new Map<number, (minute: number) => Outlooks>();
  private latest?: { hour: number; choice: Choice };
  private followed?: { method: Method; hours: Map<number, Float32Array>; rises: Rises };

  constructor(
    private readonly series: Series,
    readonly timing: Timing,
  ) {}

  outlooksAt(minute: number): Outlooks {
    const hour = settledHour(minute);
    return remember(this.patterns, hour, () => patternsOf(this.series, hour * HOUR, this.timing.lead))(minute);
  }

  choiceAt(minute: number): Choice {
    const hour = settledHour(minute);
    if (this.latest?.hour === hour) return this.latest.choice;
    const week = new Score();
    for (let past = hour - SCORED_HOURS; past < hour; past++) {
      const score = remember(this.scores, past, () =>
        scoreHour(this.series, past * HOUR, this.timing, (at) => this.outlooksAt(at)),
      );
      if (score) week.add(score);
    }
    for (const kept of [this.scores, this.followed?.hours])
      for (const past of kept?.keys() ?? []) if (past < hour - SCORED_HOURS) kept?.delete(past);
    for (const past of this.patterns.keys()) if (past < hour - 2) this.patterns.delete(past);
    this.latest = { hour, choice: chooseMethod(week) };
    return this.latest.choice;
  }

  /** What the method that is followed at `minute` would have expected in earlier hours. It is the same while that is. */
  risesAt(minute: number): Rises | undefined {
    const { method } = this.choiceAt(minute);
    if (!method) return undefined;
    if (this.followed?.method !== method) {
      const hours = new Map<number, Float32Array>();
      const risesIn = (hour: number): Float32Array =>
        this.series
          .between(hour * HOUR, (hour + 1) * HOUR)
          .map((load, index) => extraUnits(this.outlooksAt(hour * HOUR + index), method, load));
      this.followed = { method, hours, rises: (hour) => remember(hours, hour, () => risesIn(hour)) };
    }
    return this.followed.rises;
  }
}

/** The time up to which a prediction at `now` reads the history. */
export function settledUntil(now: number): number {
  return settledHour(minuteOf(now)) * HOUR * 60_000;
}

function settledHour(minute: number): number {
  return Math.floor((minute - SETTLING_MINUTES) / HOUR);
}
