import { partOf, startOf, type Trace } from '../demand/load/trace/trace.js';
import { parseRule, type RuleInput } from '../model/rule.js';
import { formatDuration } from '../util/format.js';
import type { Model } from './model.js';
import { type Figures, type Progress, replay } from './replay.js';

const TUNED_SHARE = 0.7;
/** A forecast spends its first day learning. */
const LEAST_FORECAST_MS = 2 * 86_400_000;

/** The settings that trade cost against waiting. Limits, sizes and schedules are the user's, and stay. */
export type Settings = Required<Pick<RuleInput, 'headroom' | 'scaleDownAfter' | 'scaleDownRatio' | 'forecast'>>;

const MOST_HEADROOM = '200%';
const COARSE = { headroom: [0, '10%', '50%'], scaleDownAfter: ['5m', '30m', '2h'] };
const FINE = {
  headroom: [0, '1%', '2%', '5%', '10%', '15%', '25%', '35%', '50%', '75%', '100%', MOST_HEADROOM],
  scaleDownAfter: ['2m', '5m', '10m', '30m', '1h', '2h', '6h'],
  scaleDownRatio: [1.1, 1.333, 2, 3],
};
/** Rounds of trying the neighbours of the best so far. */
const MOST_ROUNDS = 5;
const NEIGHBOURS_A_ROUND = 4;

export interface Trial {
  settings: Settings;
  /** On the part that the search saw. */
  tuned: Figures;
}

export interface Tuning {
  /** Where the held-out part begins. */
  split: number;
  tried: number;
  /** Those that no other beats in both cost and waiting, the cheapest first. */
  best: Trial[];
  given: Trial;
  /** The cheapest that waits at most `maxWaiting`, or else the one that waits least. */
  chosen: Trial;
}

/** Searches the first part of the trace. It never reads the rest. */
export async function tune(trace: Trace, model: Model, maxWaiting: number, progress?: Progress): Promise<Tuning> {
  const [start, stepMs] = [startOf(trace), model.step * 1000];
  const split = start + Math.ceil(((trace.end - start) * TUNED_SHARE) / stepMs) * stepMs;
  const seen = partOf(trace, start, split);
  const { headroom, scaleDownAfter, scaleDownRatio, forecast } = model.rule;
  const own = { headroom, scaleDownAfter: formatDuration(scaleDownAfter), scaleDownRatio, forecast };
  const coarse = (split - start < LEAST_FORECAST_MS ? [false] : [false, true]).flatMap((ahead) =>
    COARSE.headroom.flatMap((spare) =>
      COARSE.scaleDownAfter.map((after) => ({ ...own, headroom: spare, scaleDownAfter: after, forecast: ahead })),
    ),
  );

  const trials = new Map<string, Trial>();
  const likely = 1 + coarse.length + MOST_ROUNDS * NEIGHBOURS_A_ROUND;
  const attempt = async (settings: Settings): Promise<Trial> => {
    const key = JSON.stringify(settings);
    const known = trials.get(key);
    if (known) return known;
    const { figures } = await replay(seen, withSettings(model, settings), {
      progress: progress && ((share) => progress(Math.min(1, (trials.size + share) / likely))),
    });
    const trial = { settings, tuned: figures };
    trials.set(key, trial);
    return trial;
  };
  const choose = (): Trial => {
    const front = frontOf([...trials.values()]);
    return (front.find(({ tuned }) => tuned.waitingShare <= maxWaiting) ?? front.at(-1)) as Trial;
  };

  const given = await attempt(own);
  for (const settings of coarse) await attempt(settings);
  // In a small pool the next step may change nothing, so a search that falls short starts again from the far end.
  if (choose().tuned.waitingShare > maxWaiting) await attempt({ ...choose().settings, headroom: MOST_HEADROOM });
  for (let round = 0, centre: Trial | undefined; round < MOST_ROUNDS && centre !== choose(); round++) {
    centre = choose();
    for (const settings of neighboursOf(centre.settings)) await attempt(settings);
  }
  return { split, tried: trials.size, best: frontOf([...trials.values()]), given, chosen: choose() };
}

export function withSettings(model: Model, settings: Settings): Model {
  return { ...model, rule: parseRule({ ...model.rule, ...settings }) };
}

function neighboursOf(settings: Settings): Settings[] {
  return (Object.keys(FINE) as (keyof typeof FINE)[]).flatMap((field) => {
    const values: (string | number)[] = FINE[field];
    const at = values.indexOf(settings[field]);
    // A value of the user's own has no place in the list.
    const near = at === -1 ? values.slice(0, 2) : [values[at - 1], values[at + 1]];
    return near.flatMap((value) => (value === undefined ? [] : { ...settings, [field]: value }));
  });
}

/** Of equals the first stays, so the rule changes only for a gain. */
function frontOf(trials: Trial[]): Trial[] {
  const price = ({ tuned }: Trial): number => Number((tuned.cost ?? tuned.machineHours).toPrecision(10));
  const front: Trial[] = [];
  for (const trial of trials.sort((a, b) => price(a) - price(b) || a.tuned.waitingShare - b.tuned.waitingShare))
    if (trial.tuned.waitingShare < (front.at(-1)?.tuned.waitingShare ?? Infinity)) front.push(trial);
  return front;
}
