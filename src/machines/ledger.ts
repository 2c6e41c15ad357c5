import type { AnyBulkWriteOperation, Collection, Db, UpdateFilter } from 'mongodb';
import { ONE_BATCH } from '../db/queries.js';
import { isBilled, lifeOf, likelyEndOf } from '../model/billing.js';
import {
  isPassing,
  type Machine,
  type MachineChange,
  type MachinePatch,
  type MachineState,
  PASSING_STATES,
} from '../model/machine.js';
import type { Clock } from '../util/clock.js';
import { defined } from '../util/collections.js';
import { Bill } from './bill.js';
import { amend } from './states.js';

const REMEMBERED_MS = 24 * 3600_000;

/** Another holder changed the machine first. */
export class SupersededError extends Error {
  override name = 'SupersededError';
}

/** Every machine that poolscale is answerable for. Each write is a compare-and-set on `epoch`. */
export class Ledger {
  private readonly machines: Collection<Machine>;
  readonly bill: Bill;

  constructor(
    db: Db,
    private readonly clock: Clock,
  ) {
    this.machines = db.collection('machines');
    this.bill = new Bill(db);
  }

  /** The living machines, and the released ones, which must not be taken for orphans. */
  list(pool?: string): Promise<Machine[]> {
    const state = { $in: [...PASSING_STATES, 'active', 'unjoined', 'released'] satisfies MachineState[] };
    // A read is no snapshot. By an index on `state`, a machine whose state changes meanwhile is missed or comes twice.
    const options = { ...ONE_BATCH, hint: { _id: 1 } };
    return this.machines.find(pool === undefined ? { state } : { state, pool }, options).toArray();
  }

  /** The machines that have left the ledger since then, and any create that may yet land. */
  endedSince(time: number): Promise<Machine[]> {
    const unanswered = { expireAt: { $gt: new Date(0) }, unanswered: true as const };
    const filter = { $or: [{ expireAt: { $gt: new Date(time + REMEMBERED_MS) } }, unanswered] };
    return this.machines.find(filter, ONE_BATCH).toArray();
  }

  /** A group's size as poolscale last left it: its latest target, less the removals since. */
  async recordedSize(iaas: string, group: string): Promise<number | undefined> {
    const entries = await this.machines.find({ iaas, 'metadata.group': group }, ONE_BATCH).toArray();
    const [latest] = entries
      .filter(({ groupTarget }) => groupTarget !== undefined)
      .sort((a, b) => Number(b.requestedAt) - Number(a.requestedAt));
    if (latest?.groupTarget === undefined) return undefined;
    const since = Number(latest.requestedAt);
    return latest.groupTarget - entries.filter(({ removal }) => removal?.accepted && +removal.sentAt > since).length;
  }

  async get(key: string): Promise<Machine | undefined> {
    return (await this.machines.findOne({ _id: key })) ?? undefined;
  }

  heldBy(holder: string, keys: string[]): Promise<Machine[]> {
    return this.machines.find({ _id: { $in: keys }, holder }, ONE_BATCH).toArray();
  }

  /** Safe to repeat, however late: an entry that exists or has changed since is left as it is. */
  async apply(entries: Machine[], changes: MachineChange[]): Promise<void> {
    await this.recordEnds(changes);
    const writes: AnyBulkWriteOperation<Machine>[] = [
      ...entries.map(({ _id, ...entry }) => ({
        updateOne: { filter: { _id }, update: { $setOnInsert: entry }, upsert: true },
      })),
      ...changes.map(({ key, epoch, patch }) => ({
        updateOne: { filter: { _id: key, epoch }, update: this.updateFor(patch) },
      })),
    ];
    if (writes.length > 0) await this.machines.bulkWrite(writes, { ordered: false });
  }

  update(machine: Machine, patch: MachinePatch): Promise<Machine> {
    return this.change(amend(machine, patch));
  }

  async change({ key, epoch, patch }: MachineChange): Promise<Machine> {
    await this.recordEnds([{ key, epoch, patch }]);
    const filter = { _id: key, epoch };
    const updated = await this.machines.findOneAndUpdate(filter, this.updateFor(patch), { returnDocument: 'after' });
    if (!updated) throw new SupersededError(`another event has taken over ${key}`);
    return updated;
  }

  /** Before the change, since a crash after it would lose the machine from the bill for good. */
  private async recordEnds(changes: MachineChange[]): Promise<void> {
    const ending = changes.filter(({ patch }) => ['forgetting', 'gone', 'released'].includes(patch.state ?? ''));
    if (ending.length === 0) return;
    const byKey = new Map(ending.map((change) => [change.key, change]));
    const found = await this.machines.find({ _id: { $in: [...byKey.keys()] } }, ONE_BATCH).toArray();
    const lives = found.flatMap((machine) => {
      const { epoch, patch } = byKey.get(machine._id) ?? {};
      const vanishedAt = patch?.evidence?.cloud === 'missing' ? likelyEndOf(machine) : undefined;
      const end = Math.min(this.clock.now(), Number(vanishedAt ?? Infinity));
      return isBilled(machine) && machine.epoch === epoch ? lifeOf(machine, new Date(end)) : [];
    });
    await this.bill.record(lives);
  }

  private updateFor(given: MachineChange['patch']): UpdateFilter<Machine> {
    const patch = { ...this.impliedBy(given.state), ...given };
    const removed = Object.entries(patch).filter(([, value]) => value === undefined);
    return {
      $set: defined(patch),
      $unset: Object.fromEntries(removed.map(([field]) => [field, ''])),
      $inc: { epoch: 'state' in patch || 'holder' in patch ? 1 : 0 },
    };
  }

  private impliedBy(state: MachineState | undefined): MachinePatch {
    if (state === undefined) return {};
    const now = this.clock.now();
    const expireAt = state === 'gone' || state === 'dropped' ? new Date(now + REMEMBERED_MS) : undefined;
    return { stateSince: new Date(now), expireAt, ...(isPassing({ state }) ? {} : { holder: undefined }) };
  }
}
