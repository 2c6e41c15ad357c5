import { randomUUID } from 'node:crypto';
import { groupLock } from '../../../events/types.js';
import { Cloud } from '../../../iaas/cloud.js';
import type { Escort, Resize } from '../../../iaas/group.js';
import type { GroupSizes } from '../../../model/machine.js';
import { DEFAULT_POOL } from '../../../model/rule.js';
import { groupKey } from '../../../model/snapshot.js';
import { IaasError, UnsureError } from '../../../plugin/errors.js';
import { formatDuration } from '../../../util/format.js';
import { cloudNamed, type Uses } from '../../context.js';
import { type GroupMatter, type GroupRecord, groupRecordsUpdate, type SizeRecord } from '../../pool-store.js';
import { hasLanded, inFlightMs, recordsOf, sizesIn } from '../../read/groups.js';
import { claim } from '../decision.js';
import type { Job } from '../job.js';
import { pollDelay } from '../node-watch.js';

/** A request leaves this soon after its record was written, or not at all. A driver's `lateSeconds` allows for it. */
const SEND_WITHIN_MS = 10_000;

/**
 * Changes a group, for the holder of its lock. Each request is on record from before it leaves until it is answered, so
 * whoever has the lock next knows what may still land.
 */
export class GroupCalls {
  constructor(
    private readonly context: Uses<'pools' | 'clouds' | 'clock'>,
    readonly of: Pick<GroupRecord, 'iaas' | 'group' | 'pool'>,
    private readonly fence: () => Promise<void>,
  ) {}

  get cloud(): Cloud {
    return cloudNamed(this.context.clouds, this.of.iaas);
  }

  async records(): Promise<GroupRecord[]> {
    const [state] = await this.context.pools.list(DEFAULT_POOL);
    return recordsOf(state?.groups, this.of);
  }

  /** The sizes that may still land, once those that the group shows are struck off. */
  async openSizes(signal: AbortSignal): Promise<SizeRecord[]> {
    const sizes = sizesIn(await this.records());
    if (sizes.every(({ isRepeat }) => isRepeat)) return sizes;
    const group = await this.cloud.readGroup(this.of.group, signal).catch(() => undefined);
    await this.strike(sizes.filter((record) => hasLanded(record, group)));
    return sizes.filter((record) => !hasLanded(record, group));
  }

  /** Has a later pass take the group's size down to its members. */
  markUnmet(): Promise<void> {
    return this.write([this.stamp({ kind: 'unmet' })], []);
  }

  strike(records: GroupRecord[]): Promise<void> {
    return this.write([], records);
  }

  /** With `exactly`, it is sent once, and only while the group has the size `from`. */
  async resize(
    sizes: Partial<GroupSizes> & { desired: number },
    { from, exactly }: { from: number; exactly: boolean },
    signal: AbortSignal,
  ): Promise<Resize> {
    const size = sizes.desired;
    const isOpen = sizesIn(await this.records()).some((record) => record.size === size);
    const { result, record } = await this.escorted(
      (isRetry) => ({ kind: 'size', size, from, ...((isOpen || isRetry) && { isRepeat: true }) }),
      (escort) => this.cloud.groups.resize(this.of.group, sizes, signal, exactly ? from : undefined, escort),
    );
    // A repeat's record stands for the request before it, of which this answer says nothing.
    if (record.kind === 'size' && !record.isRepeat) await this.strike([record]);
    return result;
  }

  /** Gives the record, to be struck off once the group launches again. */
  pause(signal: AbortSignal): Promise<GroupRecord> {
    return this.setLaunching(false, signal);
  }

  async resume(signal: AbortSignal): Promise<void> {
    await this.strike([await this.setLaunching(true, signal)]);
  }

  private async setLaunching(isOn: boolean, signal: AbortSignal): Promise<GroupRecord> {
    const send = (escort: Escort): Promise<void> => this.cloud.groups.setLaunching(this.of.group, isOn, signal, escort);
    return (await this.escorted(() => ({ kind: 'pause' }), send)).record;
  }

  private async escorted<T>(
    describe: (isRetry: boolean) => GroupMatter,
    send: (escort: Escort) => Promise<T>,
  ): Promise<{ result: T; record: GroupRecord }> {
    let record = this.stamp(describe(false));
    let unanswered = 0;
    const confirm = async (): Promise<void> => {
      const earlier = record;
      const renewed = this.stamp(describe(unanswered > 0));
      await this.write([renewed], [earlier]);
      record = renewed;
      await this.fence();
      if (Math.abs(this.context.clock.now() - +record.at) > SEND_WITHIN_MS)
        throw new IaasError('retry', 'the database was too slow for the request to be sent in time');
      unanswered++;
    };
    await this.write([record], []);
    try {
      const result = await send({ confirm, refused: () => void unanswered-- });
      return { result, record };
    } catch (error) {
      if (unanswered === 0 && !(error instanceof UnsureError)) await this.strike([record]);
      throw error;
    }
  }

  private stamp(what: GroupMatter): GroupRecord {
    return { id: randomUUID(), ...this.of, at: new Date(this.context.clock.now()), ...what };
  }

  private write(added: GroupRecord[], struck: GroupRecord[]): Promise<void> {
    return this.context.pools.apply(groupRecordsUpdate(added, struck));
  }
}

export function callsTo({ context, record, event }: Job, of: { iaas: string; group: string }): GroupCalls {
  return new GroupCalls(context, { ...of, pool: record.pool }, () => event.lease.fence());
}

/** Runs `work` as the only one, in any process, that changes this group's size or takes its members. */
export function withGroupLock<T>(
  job: Job,
  of: { iaas: string; group: string },
  signal: AbortSignal,
  work: (calls: GroupCalls, open: SizeRecord[]) => Promise<T>,
): Promise<T> {
  const key = groupKey(of) ?? '';
  const calls = callsTo(job, of);
  return job.groupTurns.take(key, async () => {
    await takeLock(job, key, signal);
    try {
      await shutOutFormerHolders(job, key);
      return await work(calls, await outwaitSizes(job, calls, signal));
    } finally {
      await job.event.unlock(groupLock(key));
    }
  });
}

async function takeLock({ context, record, event }: Job, key: string, signal: AbortSignal): Promise<void> {
  const { events, clock } = context;
  const waitMs = record.waitNewNodeMs;
  for (const startedAt = clock.now(); !(await events.lock(event.id, groupLock(key)));) {
    const waitedMs = clock.now() - startedAt;
    if (waitedMs > waitMs)
      throw new Error(`another event has been resizing group ${key} for over ${formatDuration(waitMs / 1000)}`);
    await clock.sleep(pollDelay(waitedMs), signal);
  }
}

/** One that stalled could wake and give its entry a member that another entry has got meanwhile. */
async function shutOutFormerHolders({ context, event }: Job, key: string): Promise<void> {
  const ledger = await context.ledger.list();
  const awaiting = ledger.filter(({ state, metadata }) => state === 'creating' && groupKey(metadata) === key);
  const others = awaiting.filter(({ holder }) => holder !== undefined && holder !== event.holder);
  if (others.length === 0) return;
  const running = (await context.events.unfinished()).filter((other) => other.running);
  const holders = new Set<string | undefined>(running.map(({ _id }) => _id.toHexString()));
  await context.ledger.apply([], others.filter(({ holder }) => !holders.has(holder)).map(claim));
}

/**
 * Gives unanswered resizes a short while to show, and returns those that may still land. A size is absolute: landing after
 * a later change it would undo that, and the group would end members of its own choosing.
 */
export async function outwaitSizes(job: Job, calls: GroupCalls, signal: AbortSignal): Promise<SizeRecord[]> {
  const { clock } = job;
  const waitMs = inFlightMs(job.record);
  for (const startedAt = clock.now(); ; await clock.sleep(pollDelay(clock.now() - startedAt), signal)) {
    const open = await calls.openSizes(signal);
    if (open.every(({ at, isRepeat }) => isRepeat ?? clock.now() >= Math.min(startedAt, +at) + waitMs)) return open;
  }
}
