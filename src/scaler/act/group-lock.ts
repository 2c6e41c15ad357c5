import { groupLock } from '../../events/types.js';
import type { Machine } from '../../machines/machine.js';
import { formatDuration } from '../../util/format.js';
import { cloudNamed } from '../context.js';
import { waitNewNodeMs } from '../read/drift.js';
import { groupKey } from '../read/groups.js';
import { claim } from './decision.js';
import type { Job } from './job.js';
import { pollDelay } from './node-watch.js';

const CALL_IN_FLIGHT_MS = 60_000;

/** For how long a call to a group that got no answer is expected to land yet. */
export function inFlightMs({ context, record }: Job): number {
  return Math.min(CALL_IN_FLIGHT_MS, waitNewNodeMs(context, record) / 2);
}

/** Runs `work` as the only one, in any process, that changes this group's size or takes its members. */
export function withGroupLock<T>(job: Job, machine: Machine, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const key = groupKey(machine.metadata) ?? '';
  return job.groupTurns.take(key, async () => {
    await takeLock(job, key, signal);
    try {
      const awaiting = (await job.context.ledger.list()).filter(
        ({ state, metadata }) => state === 'creating' && groupKey(metadata) === key,
      );
      await shutOutFormerHolders(job, awaiting);
      await outwaitRaise(job, awaiting, signal);
      return await work();
    } finally {
      await job.event.unlock(groupLock(key));
    }
  });
}

async function takeLock({ context, record, event }: Job, key: string, signal: AbortSignal): Promise<void> {
  const { events, clock } = context;
  const waitMs = waitNewNodeMs(context, record);
  for (const startedAt = clock.now(); !(await events.lock(event.id, groupLock(key)));) {
    const waitedMs = clock.now() - startedAt;
    if (waitedMs > waitMs)
      throw new Error(`another event has been resizing group ${key} for over ${formatDuration(waitMs / 1000)}`);
    await clock.sleep(pollDelay(waitedMs), signal);
  }
}

/** One that stalled could wake and give its entry a member that another entry has got meanwhile. */
async function shutOutFormerHolders({ context, event }: Job, awaiting: Machine[]): Promise<void> {
  const others = awaiting.filter(({ holder }) => holder !== undefined && holder !== event.holder);
  if (others.length === 0) return;
  const running = (await context.events.unfinished()).filter((other) => other.running);
  const holders = new Set<string | undefined>(running.map(({ _id }) => _id.toHexString()));
  const abandoned = others.filter(({ holder }) => !holders.has(holder));
  await context.ledger.apply(
    [],
    abandoned.map((machine) => claim(machine)),
  );
}

/**
 * Waits until the group has the size that these entries record, or the call for it can no longer be expected. A size is
 * absolute: landing after a later change it would undo that, and the group would end members of its own choosing.
 */
export async function outwaitRaise(job: Job, entries: Machine[], signal: AbortSignal): Promise<void> {
  const { clock } = job.context;
  const raises = new Map(entries.map((entry) => [`${entry.groupTarget} ${entry.requestedAt?.getTime()}`, entry]));
  for (const { iaas, metadata, groupTarget = 0, requestedAt } of raises.values()) {
    const startedAt = clock.now();
    const until = Math.min(startedAt, requestedAt?.getTime() ?? 0) + inFlightMs(job);
    for (; clock.now() < until; await clock.sleep(pollDelay(clock.now() - startedAt), signal)) {
      const group = await cloudNamed(job.context, iaas)
        .readGroup(metadata.group ?? '', signal)
        .catch(() => undefined);
      if (group && group.desired >= groupTarget) break;
    }
  }
}
