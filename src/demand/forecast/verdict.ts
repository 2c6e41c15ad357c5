import { formatDuration } from '../../util/format.js';
import { HOUR } from '../load/series.js';
import { type Method, METHODS, type Score } from './score.js';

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
export interface Verdict {
  method?: Method;
  because: string;
}

export function verdictOn({ minutes, load, without, outcomes, fits }: Score): Verdict {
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
