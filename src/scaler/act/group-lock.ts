import { groupLock } from '../../events/types.js';
import type { Machine } from '../../model/machine.js';
import { groupKey } from '../../model/snapshot.js';
import { formatDuration } from '../../util/format.js';
import type { SizeRecord } from '../pool-store.js';
import { waitNewNodeMs } from '../read/drift.js';
import { inFlightMs } from '../read/groups.js';
import { claim } from './decision.js';
import { GroupCalls } from './group-calls.js';
import type { Job } from './job.js';
import { pollDelay } from './node-watch.js';

export function callsTo({ context, record, event }: Job, of: { iaas: string; group: string }): GroupCalls {
  return new GroupCalls(context, { ...of, pool: record.pool }, () => event.lease.fence());
}

/** Runs `work` as the only one, in any process, that changes this group's size or takes its members. */
export function withGroupLock<T>(
  job: Job,
  { iaas, group }: { iaas: string; group: string },
  signal: AbortSignal,
  work: (calls: GroupCalls, open: SizeRecord[]) => Promise<T>,
): Promise<T> {
  const key = groupKey({ iaas, group }) ?? '';
  const calls = callsTo(job, { iaas, group });
  return job.groupTurns.take(key, async () => {
    await takeLock(job, key, signal);
    try {
      const awaiting = (await job.context.ledger.list()).filter(
        ({ state, metadata }) => state === 'creating' && groupKey(metadata) === key,
      );
      await shutOutFormerHolders(job, awaiting);
      return await work(calls, await outwaitSizes(job, calls, signal));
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
 * Gives unanswered resizes a short while to show, and returns those that may still land. A size is absolute: landing after
 * a later change it would undo that, and the group would end members of its own choosing.
 */
export async function outwaitSizes(job: Job, calls: GroupCalls, signal: AbortSignal): Promise<SizeRecord[]> {
  const { clock } = job.context;
  const waitMs = inFlightMs(job.context, job.record);
  for (const startedAt = clock.now(); ; await clock.sleep(pollDelay(clock.now() - startedAt), signal)) {
    const open = await calls.openSizes(signal);
    if (open.every(({ at, isRepeat }) => isRepeat ?? clock.now() >= Math.min(startedAt, +at) + waitMs)) return open;
  }
}
