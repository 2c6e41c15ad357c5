import { setMaxListeners } from 'node:events';
import pLimit from 'p-limit';
import type { ObservedNode } from '../model/observation.js';
import type { Used } from '../model/snapshot.js';
import { defined } from '../util/collections.js';
import { msLeft, withDeadline } from '../util/deadline.js';
import { messageOf } from '../util/errors.js';
import { plural } from '../util/format.js';
import type { Measurement } from './provisioner.js';

/** Any longer, and the last sample of the healthy nodes would go stale while this one waits for the others. */
const LONGEST_SAMPLE_MS = 18_000;
/** Of the caller's time limit. The rest is for handing over what has been read. */
const SHARE_OF_LIMIT = 0.9;
const MOST_PROBLEMS = 5;

/** The figures that can be believed. A source that has none often says zero for all. */
export function reading({ cpu, memory }: Used): Used | undefined {
  const isAmount = (figure = NaN): boolean => Number.isFinite(figure) && figure >= 0;
  const used = defined({ cpu: isAmount(cpu) ? cpu : undefined, memory: isAmount(memory) ? memory : undefined });
  return used.cpu || used.memory ? used : undefined;
}

/** Whether the node had work and could be reached, when it was last observed. */
export function isWorthSampling({ state, units }: ObservedNode): boolean {
  return state !== 'unready' && Boolean(units?.length);
}

/** One place to read from, such as a node's engine. */
export interface Source {
  name: string;
  /** Hands over each unit's figures as they come, so that a later failure loses none of them. */
  read(take: (unit: string, used: Used) => void, signal: AbortSignal): Promise<void>;
}

/** Reads the sources, some at a time. One that fails or outlasts the sample is a problem, and costs the others nothing. */
export async function sample(sources: Source[], atOnce: number, signal: AbortSignal): Promise<Measurement> {
  const used = new Map<string, Used>();
  const take = (unit: string, figures: Used): void => {
    const believed = reading(figures);
    if (believed) used.set(unit, believed);
  };
  const problems: string[] = [];
  const ms = Math.min(LONGEST_SAMPLE_MS, SHARE_OF_LIMIT * msLeft(signal));
  // If time runs out, it is not always the same ones that are left.
  const first = Math.floor(Math.random() * sources.length);
  const queue = [...sources.slice(first), ...sources.slice(0, first)];
  await withDeadline({ what: 'the sample', ms, signal }, (limit) => {
    setMaxListeners(0, limit);
    return pLimit(atOnce).map(queue, async (source) => {
      try {
        limit.throwIfAborted();
        await source.read(take, limit);
      } catch (error) {
        const fix = error === limit.reason ? '; check that it answers promptly' : '';
        problems.push(`The use on ${source.name} is unknown: ${messageOf(error)}${fix}`);
      }
    });
  });
  signal.throwIfAborted();
  const more = problems.sort().splice(MOST_PROBLEMS).length;
  if (more > 0) problems.push(`The use on ${plural(more, 'more node')} is unknown too`);
  return { used, problems };
}
