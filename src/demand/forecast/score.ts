import { formatDuration } from '../../util/format.js';
import { HOUR, type Series } from '../load/series.js';
import { type Outlook, type Outlooks, PATTERNS } from './pattern.js';

/** Margins to choose from, in spreads. */
const MARGINS = { rise: [0, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4, 5], peak: [-1, -0.5, 0, 0.5, 1, 1.5, 2, 3] };

/** A way to predict. */
export interface Method {
  /** The index in `PATTERNS`. */
  pattern: number;
  /** The usual rise on top of the present load suits a load that drifts, and the usual peak one that jitters. */
  figure: 'rise' | 'peak';
  margin: number;
}

const METHODS: Method[] = PATTERNS.flatMap((_, pattern) =>
  (['rise', 'peak'] as const).flatMap((figure) => MARGINS[figure].map((margin) => ({ pattern, figure, margin }))),
);

/** In minutes. */
export interface Timing {
  /** From one pass until what the next one rents has joined. */
  lead: number;
  /** From renting a machine to its joining. */
  boot: number;
  /** For how long room stays once it is not wanted. */
  linger: number;
}

/** In unit-minutes. */
interface Outcome {
  paid: number;
  waited: number;
}

/** How the predictions for some minutes turned out. */
export class Score {
  minutes = 0;
  load = 0;
  readonly without: Outcome = { paid: 0, waited: 0 };
  /** One for each of `METHODS`. */
  readonly outcomes: Outcome[] = METHODS.map(() => ({ paid: 0, waited: 0 }));
  /** For each of `PATTERNS`, how the level and then the rise went with what was predicted. */
  readonly fits = PATTERNS.flatMap(() => [new Fit(), new Fit()]);

  add(other: Score): void {
    this.minutes += other.minutes;
    this.load += other.load;
    addOutcome(this.without, other.without);
    this.outcomes.forEach((outcome, index) => addOutcome(outcome, other.outcomes[index] as Outcome));
    this.fits.forEach((fit, index) => fit.add(other.fits[index] as Fit));
  }
}

export function extraUnits(outlooks: Outlooks, { pattern, figure, margin }: Method, present: number): number {
  const outlook = outlooks[pattern];
  if (!outlook) return 0;
  const { usual, spread } = figure === 'rise' ? outlook.rise : outlook.peak;
  return Math.max(0, Math.round(usual + margin * spread - (figure === 'rise' ? 0 : present)));
}

/** Replays the hour from `start` under each method, on a pool that follows what is wanted unit by unit. */
export function scoreHour(
  series: Series,
  start: number,
  timing: Timing,
  outlooksAt: (minute: number) => Outlooks,
): Score | undefined {
  const { lead, boot, linger } = timing;
  const before = lead + linger;
  const loads = Array.from({ length: before + HOUR }, (_, index) => series.at(start - before + index));
  if (loads.every(Number.isNaN)) return undefined;
  const score = new Score();
  const outlooks = loads.map((_, index) => outlooksAt(start - before + index));
  const scored: number[] = [];
  for (let index = before; index < loads.length; index++) {
    const [then, predicted] = [loads[index - lead] as number, outlooks[index - lead] as Outlooks];
    const peak = Math.max(...loads.slice(index - lead + 1, index + 1));
    if (predicted.length === 0 || Number.isNaN(then + peak)) continue;
    scored.push(index);
    score.minutes++;
    score.load += loads[index] as number;
    predicted.forEach(({ level, rise }: Outlook, pattern) => {
      score.fits[2 * pattern]?.note(level, then);
      score.fits[2 * pattern + 1]?.note(rise.usual, peak - then);
    });
  }
  if (scored.length === 0) return undefined;

  const room = new Float64Array(loads.length);
  const replay = (outcome: Outcome, method?: Method): void => {
    room.fill(0);
    for (let index = 0; index < loads.length; index++) {
      const load = loads[index] as number;
      const wanted = load + (method ? extraUnits(outlooks[index] as Outlooks, method, load) : 0);
      // Earlier minutes reach less far, so what is left to raise is at the far end.
      for (let at = Math.min(index + linger, room.length - 1); at >= index && wanted > (room[at] as number); at--)
        room[at] = wanted;
    }
    for (const index of scored) {
      outcome.paid += room[index] as number;
      outcome.waited += Math.max(0, (loads[index] as number) - (room[index - boot] as number));
    }
  };
  replay(score.without);
  METHODS.forEach((method, index) => replay(score.outcomes[index] as Outcome, method));
  return score;
}

function addOutcome(total: Outcome, more: Outcome): void {
  total.paid += more.paid;
  total.waited += more.waited;
}

/** The sums behind a correlation. */
class Fit {
  count = 0;
  x = 0;
  y = 0;
  xx = 0;
  yy = 0;
  xy = 0;

  note(x: number, y: number): void {
    this.add({ count: 1, x, y, xx: x * x, yy: y * y, xy: x * y });
  }

  add(other: Pick<Fit, 'count' | 'x' | 'y' | 'xx' | 'yy' | 'xy'>): void {
    this.count += other.count;
    this.x += other.x;
    this.y += other.y;
    this.xx += other.xx;
    this.yy += other.yy;
    this.xy += other.xy;
  }

  /** 0 where either side never changed. */
  get correlation(): number {
    const { count, x, y, xx, yy, xy } = this;
    const spread = Math.sqrt((count * xx - x * x) * (count * yy - y * y));
    return spread > 0 ? (count * xy - x * y) / spread : 0;
  }
}

/** A unit that waits is taken to be as bad as this many that are paid for and idle. */
const PRICE_OF_WAITING = 100;
/** The share of the load that may be spent on room that was not needed. */
const MOST_WASTE = 0.025;
/** Room that was needed is paid for from before it is used, so a hit may cost this much more than it saves. */
const COST_OF_A_HIT = 1.5;
/** Below this the load is noise as far as the calendar goes, and `headroom` is the remedy. */
const LEAST_CORRELATION = 0.5;
const LEAST_MINUTES = 2 * HOUR;

/** The method to follow, if any pays, and the figures behind that as a phrase. */
export interface Choice {
  method?: Method;
  because: string;
}

export function chooseMethod({ minutes, load, without, outcomes, fits }: Score): Choice {
  if (minutes < LEAST_MINUTES) return { because: 'it needs a day and a few hours of load history' };
  const period = `over the last ${formatDuration(Math.round(minutes / HOUR) * 3600)} of history`;
  if (without.waited === 0) return { because: `${period} no rise would have made work wait` };
  const correlation = Math.max(0, ...fits.map((fit) => fit.correlation));
  if (correlation < LEAST_CORRELATION) {
    const figures = `correlation ${correlation.toFixed(2)}, and it takes ${LEAST_CORRELATION}`;
    return { because: `${period} the load followed no daily or weekly pattern (${figures})` };
  }
  let best: { index: number; gain: number; saved: number; extra: number } | undefined;
  for (const [index, { paid, waited }] of outcomes.entries()) {
    const [saved, extra] = [without.waited - waited, paid - without.paid];
    const gain = saved * PRICE_OF_WAITING - extra;
    if (gain > (best?.gain ?? 0) && extra - saved * COST_OF_A_HIT <= MOST_WASTE * load)
      best = { index, gain, saved, extra };
  }
  if (!best) return { because: `${period} its predictions would not have saved enough waiting for their cost` };
  const saved = Math.round((100 * best.saved) / without.waited);
  const extra = ((100 * best.extra) / without.paid).toFixed(1);
  return {
    method: METHODS[best.index],
    because: `${period} that would have saved ${saved}% of the waiting for ${extra}% more capacity`,
  };
}
