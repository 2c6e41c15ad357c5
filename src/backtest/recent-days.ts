import { setImmediate as nextTurn } from 'node:timers/promises';
import { peakOf, peaksOf, startOf } from '../demand/load/trace/trace.js';
import type { Rule } from '../model/rule.js';
import type { ScalerContext } from '../scaler/context.js';
import { readStored } from '../scaler/read/stored.js';
import { InputError } from '../util/errors.js';
import { formatDuration } from '../util/format.js';
import { caveatsOf } from './caveats.js';
import { modelOf } from './model.js';
import { type Figures, replay } from './replay.js';
import { storedTrace, withCloudFacts } from './stored.js';

const WEEK_MS = 7 * 86_400_000;
/** A week at a pass a minute. */
const MOST_PASSES = 10_080;
const LEAST_PASSES = 10;
const USUAL_BOOT = 180;
const POINTS = 168;
/** It runs in the daemon, whose passes must get their turn. */
const LONGEST_TURN_MS = 20;
const LONGEST_WORK_MS = 30_000;

interface Side extends Figures {
  currency?: string;
  capacity: number[];
}

export interface RecentDays {
  /** Absent where nothing could be replayed, and `notes` says why. */
  replayed?: { from: Date; to: Date; peak: number; load: number[]; saved?: Side; draft: Side };
  notes: string[];
}

/** Replays up to a week of the pool's stored load under the rule that serves it and under `draft`. */
export async function replayRecentDays(context: ScalerContext, pool: string, draft: Rule): Promise<RecentDays> {
  const record = (await readStored(context, { pool })).of(pool);
  const now = context.clock.now();
  const period = { since: new Date(now - WEEK_MS), until: new Date(now) };
  const notes: string[] = [];
  const noting =
    (words?: string) =>
    (error: unknown): undefined => {
      if (!(error instanceof InputError)) throw error;
      notes.push(words ?? error.message);
    };
  const tooShort = `pool ${pool} has too little load history to replay yet`;
  const history = await storedTrace(context, record, period, MOST_PASSES).catch(noting(tooShort));
  if (!history) return { notes };
  const trace = { ...history.trace, end: Math.min(now, history.trace.end) };
  const seconds = (trace.end - startOf(trace)) / 1000;
  const step = Math.max(context.passGap(), seconds / MOST_PASSES);
  if (seconds < LEAST_PASSES * step) return { notes: [tooShort] };

  const boot = record.state.learnt?.bootTime ?? USUAL_BOOT;
  const assumptions = { ...history.known, boot, step, exchange: context.settings.exchange };
  const sideOf = async (name: string, given: Rule): Promise<Side> => {
    if (given.targetUsage)
      throw new InputError(`${name} can't be replayed: targetUsage goes by each unit's use, which load history lacks`);
    const { rule, errors } = await withCloudFacts(context, record, given);
    const model = modelOf(rule, assumptions, name);
    notes.push(...errors.map((error) => `${name}: ${error}`), ...caveatsOf(name, rule, model, trace, `pool ${pool}`));
    if (rule.forecast || rule.maxWaiting) notes.push(`${name}: it learns from these days alone, so it starts cautious`);
    const { figures, capacity } = await replay(trace, model, { progress: inTurns(context), passesAReport: 1 });
    return { ...figures, currency: model.currency, capacity: peaksOf(capacity, POINTS) };
  };
  const drafted = await sideOf('this rule', draft).catch(noting());
  if (!drafted) return { notes };
  const saved = record.rule && (await sideOf('the saved rule', record.rule).catch(noting()));
  const [from, to] = [new Date(startOf(trace)), new Date(trace.end)];
  return { replayed: { from, to, peak: peakOf(trace), load: peaksOf(trace, POINTS), saved, draft: drafted }, notes };
}

/** Pauses a replay for other work, and ends one that has worked for too long. */
function inTurns({ shutdown }: ScalerContext): () => Promise<void> {
  let [turnStart, workedMs] = [performance.now(), 0];
  return async () => {
    const turnMs = performance.now() - turnStart;
    if (turnMs < LONGEST_TURN_MS) return;
    workedMs += turnMs;
    if (workedMs > LONGEST_WORK_MS) {
      const limit = formatDuration(LONGEST_WORK_MS / 1000);
      throw new InputError(`a replay of this pool takes over ${limit}; run "poolscale backtest --pool" for it`);
    }
    await nextTurn(undefined, { signal: shutdown });
    turnStart = performance.now();
  };
}
