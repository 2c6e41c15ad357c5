import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { formatDuration } from '../../util/format.js';
import { StrandedError } from '../provisioner.js';

const SHORTEST_POLL_MS = 200;
const LONGEST_POLL_MS = 3000;
/** A scheduler may turn a unit down once, while the one that it replaces still holds its place. */
const WAITING_GRACE_MS = 5000;
/** A replacement that crashes as it starts is reported running for a moment. */
const SETTLING_MS = 2000;
const MOST_FAILED_READS = 3;
/** A scheduler gives a node up after some missed heartbeats, which takes longer in a large cluster or after an election. */
const LONGEST_DYING_MS = 120_000;

/** A unit for which the scheduler has found no node. */
export interface WaitingUnit {
  /** What replaces it when it is evicted: its controller, service or task group. */
  owner: string;
  name: string;
  /** The scheduler's own words. */
  because?: string;
}

export interface DrainProgress {
  /** The node holds only daemons, and each replacement has been given a node or is in `waiting`. */
  done: boolean;
  /** Of the owners of the node's units, and no others. */
  waiting: WaitingUnit[];
}

export interface DrainWatch<Progress extends DrainProgress> {
  /** `waiting`, as it was before the drain began. Those units are not the drain's doing. */
  waitingBefore: WaitingUnit[];
  /** Reads the cluster, bypassing any cache. */
  look(): Promise<Progress>;
  /** Evicts some more, where the scheduler doesn't do so itself. It is not called while a replacement waits. */
  advance?(progress: Progress): Promise<void>;
  /** `done` says that the replacements run, which must then hold for a moment. */
  awaitsRunning?: boolean;
  clock: Clock;
  signal: AbortSignal;
}

/** Resolves once a drain is done. Rejects, naming the unit, if an evicted unit's replacement goes on waiting. */
export async function untilDrained<Progress extends DrainProgress>(drain: DrainWatch<Progress>): Promise<void> {
  const { clock, signal } = drain;
  const startedAt = clock.now();
  const pause = (): Promise<void> =>
    clock.sleep(Math.min(LONGEST_POLL_MS, Math.max(SHORTEST_POLL_MS, (clock.now() - startedAt) / 10)), signal);
  let doneAt = startedAt;
  for (let waitingSince: number | undefined; ; await pause()) {
    const progress = await lookPatiently(() => drain.look(), pause);
    const stranded = strandedUnit(progress.waiting, drain.waitingBefore);
    waitingSince = stranded && (waitingSince ?? clock.now());
    if (drain.awaitsRunning && !progress.done) doneAt = Infinity;
    else if (doneAt === Infinity) doneAt = clock.now() + SETTLING_MS;
    if (!stranded) {
      if (!progress.done) await drain.advance?.(progress);
      else if (clock.now() >= doneAt) return;
    } else if (clock.now() - (waitingSince ?? 0) >= WAITING_GRACE_MS) {
      throw new StrandedError(
        `${stranded.name} is left waiting for a node${stranded.because ? `: ${stranded.because}` : ''}`,
      );
    }
  }
}

/** Waits for a scheduler to notice that a node's machine is gone. Until then, `objection` gives what it reports instead. */
export async function untilGivenUp(
  clock: Clock,
  signal: AbortSignal,
  objection: () => Promise<string | undefined>,
): Promise<void> {
  for (const startedAt = clock.now(); ; await clock.sleep(1000, signal)) {
    const report = await objection();
    if (!report) return;
    if (clock.now() - startedAt >= LONGEST_DYING_MS)
      throw new Error(`${report} after ${formatDuration(LONGEST_DYING_MS / 1000)}`);
  }
}

/** Goes by numbers, since a unit that was waiting already may take the place of a replacement. */
function strandedUnit(waiting: WaitingUnit[], before: WaitingUnit[]): WaitingUnit | undefined {
  const earlier = groupBy(before, ({ owner }) => owner);
  for (const [owner, units] of groupBy(waiting, (unit) => unit.owner)) {
    const known = earlier.get(owner)?.map(({ name }) => name) ?? [];
    if (units.length > known.length) return units.find(({ name }) => !known.includes(name)) ?? units[0];
  }
  return undefined;
}

async function lookPatiently<Progress>(look: () => Promise<Progress>, pause: () => Promise<void>): Promise<Progress> {
  for (let failures = 1; ; failures++) {
    try {
      return await look();
    } catch (error) {
      await pause();
      if (failures === MOST_FAILED_READS)
        throw new Error(`can't follow the drain: ${messageOf(error)}`, { cause: error });
    }
  }
}
