import type { Group } from '../../../iaas/group.js';
import { cloudFacts, type CloudMachine, type Machine, madeFacts } from '../../../model/machine.js';
import { IaasError, UnsureError } from '../../../plugin/errors.js';
import { formatDuration } from '../../../util/format.js';
import { describeOpen, inFlightMs } from '../../read/groups.js';
import { callsTo, type GroupCalls, outwaitSizes, withGroupLock } from './group-calls.js';
import type { Job } from '../job.js';
import { pollDelay } from '../node-watch.js';
import { resumeIfLeftPaused } from './take-back.js';

/** Clouds' clocks and the database's need not agree on when a resize began. */
const CLOCK_SLACK_MS = 1000;
const MOST_UNANSWERED = 3;

/** A ledger entry with its member, or why it got none. One that is `creating` and has no error is still waiting. */
type Enlistments = Map<string, { machine: Machine; error?: unknown }>;

/** Raises a group's size for these entries, and gives each one of the members that appear. Only the database rejects it. */
export async function growGroup(job: Job, entries: Machine[]): Promise<Enlistments> {
  const results: Enlistments = new Map(entries.map((machine) => [machine._id, { machine }]));
  const { iaas, metadata } = entries[0] as Machine;
  const of = { iaas, group: metadata.group ?? '' };
  try {
    await withGroupLock(job, of, job.signal, (calls) => new GroupGrowth(job, calls, results).run());
  } catch (error) {
    for (const machine of waitingIn(results)) results.set(machine._id, { machine, error });
  }
  const isUnmet = [...results.values()].some((result) => 'error' in result && result.machine.groupTarget !== undefined);
  if (isUnmet && !job.heldSignal.aborted) await callsTo(job, of).markUnmet();
  return results;
}

function waitingIn(results: Enlistments): Machine[] {
  return [...results.values()].flatMap((one) =>
    'error' in one || one.machine.state !== 'creating' ? [] : one.machine,
  );
}

/** A group as just read, and how many of its members the ledger has. */
interface Count {
  group: Group;
  known: number;
}

class GroupGrowth {
  private readonly name: string;
  /** The size that the cloud has agreed to, which its reads may not show yet. */
  private accepted = 0;
  private unanswered = 0;
  /** Cloud ids of members that are still shown, though the size has been lowered for them. */
  private readonly removed = new Set<string | undefined>();

  constructor(
    private readonly job: Job,
    private readonly calls: GroupCalls,
    private readonly results: Enlistments,
  ) {
    this.name = calls.of.group;
  }

  private get waiting(): Machine[] {
    return waitingIn(this.results);
  }

  async run(): Promise<void> {
    const { job, name, calls } = this;
    const { clock } = job;
    await resumeIfLeftPaused(job, calls);
    const { groups } = calls.cloud;
    const waitMs = job.record.waitNewNodeMs;
    const since = new Date(clock.now() - CLOCK_SLACK_MS);
    await this.raise(await this.enlistNewcomers());
    for (const startedAt = clock.now(); this.waiting.length > 0;) {
      const waitedMs = clock.now() - startedAt;
      await clock.sleep(pollDelay(waitedMs), job.signal);
      // Asked first, so that members that were launched before the failure are still taken.
      const failure = await groups.launchFailure(name, since, job.signal);
      const count = await this.enlistNewcomers();
      if (this.waiting.length === 0) return;
      if (failure) throw new IaasError(failure.kind, failure.message);
      if (waitedMs > waitMs)
        throw new IaasError('capacity', `group ${name} launched no member within ${formatDuration(waitMs / 1000)}`);
      // A call may have been lost, or a removal may have turned out otherwise than it was counted.
      if (count.known + this.waiting.length > Math.max(count.group.desired, this.accepted)) await this.raise(count);
    }
  }

  /** The target counts what the ledger has and awaits, not the group's own figure, so a repeat raises nothing twice. */
  private async raise({ group, known }: Count): Promise<void> {
    const { job, name } = this;
    if (this.waiting.length === 0) return;
    if (job.resuming && !job.record.rule?.enabled)
      throw new IaasError('fatal', 'its pool no longer has an enabled rule');
    this.refuseBeyond(group.max - known, `group ${name} is at its own maximum of ${group.max}`);
    for (const open of await this.calls.openSizes(job.signal)) {
      // Only the same size again is harmless, whichever of the two requests lands last.
      const most = known + this.waiting.length >= open.size ? Math.max(open.size, group.desired) : group.desired;
      this.refuseBeyond(most - known, `group ${name} takes no other size while ${describeOpen(open)}`);
    }
    if (this.waiting.length === 0) return;
    const desired = Math.max(group.desired, known + this.waiting.length);
    const requestedAt = new Date(job.clock.now());
    for (const machine of this.waiting)
      this.results.set(machine._id, { machine: await job.update(machine, { groupTarget: desired, requestedAt }) });
    if (desired > group.desired) await this.send(group.desired, desired);
  }

  private refuseBeyond(room: number, why: string): void {
    for (const machine of this.waiting.slice(Math.max(0, room)))
      this.results.set(machine._id, { machine, error: new IaasError('capacity', why) });
  }

  private async send(from: number, desired: number): Promise<void> {
    const { job, name, calls } = this;
    await job.event.step(`raising group ${name} from ${from} to ${desired}`);
    job.signal.throwIfAborted();
    try {
      const { warnings } = await calls.resize({ desired }, { from, exactly: true }, job.signal);
      this.accepted = desired;
      for (const warning of warnings) await job.event.step(`group ${name}: ${warning}`);
    } catch (error) {
      job.checkHolding();
      if (!(error instanceof UnsureError)) throw error;
      await outwaitSizes(job, calls, job.signal);
      if (++this.unanswered === MOST_UNANSWERED) throw error;
    }
  }

  /** Gives waiting entries the members that the ledger lacks. Also says how many members it then has. */
  private async enlistNewcomers(): Promise<Count> {
    const { job, calls } = this;
    // The ledger first: a member that leaves it in between has left the group before that.
    const ledger = (await job.context.ledger.list()).filter((machine) => machine.iaas === calls.of.iaas);
    const taken = new Map(ledger.map((machine) => [machine.cloudId, machine]));
    const group = await calls.cloud.readGroup(this.name, job.signal);
    // A group that has lowered its size for a removed member may go on showing it for a while.
    const members = group.members.filter(({ id, state }) => state !== 'deleting' && !this.isRemoved(taken.get(id)));
    const newcomers = members.filter(({ id }) => !taken.has(id));
    for (const machine of this.waiting) {
      const member = newcomers.shift();
      if (member) this.results.set(machine._id, { machine: await this.enlist(machine, member) });
    }
    // More members than its size show that a removal has landed. The raise will hide that, so it is remembered.
    const lingering = members
      .filter(({ id }) => taken.get(id)?.state === 'destroying')
      .sort((a, b) => Number(taken.get(b.id)?.removal?.sentAt ?? 0) - Number(taken.get(a.id)?.removal?.sentAt ?? 0))
      .slice(0, Math.max(0, members.length - group.desired));
    for (const { id } of lingering) this.removed.add(id);
    return { group, known: members.length - newcomers.length - lingering.length };
  }

  /** An unanswered removal counts as done for as long as it may land: a raise that is too small can be made up for. */
  private isRemoved(machine: Machine | undefined): boolean {
    if (this.removed.has(machine?.cloudId)) return true;
    if (machine?.state !== 'destroying' || !machine.removal) return false;
    const { accepted, sentAt } = machine.removal;
    return accepted ?? this.job.clock.now() < sentAt.getTime() + inFlightMs(this.job.record);
  }

  private async enlist(machine: Machine, member: CloudMachine): Promise<Machine> {
    const { job } = this;
    // One that was there before the order may be a node of something that this provisioner can't see.
    const keep = machine.keep ?? (machine.requestedAt === undefined || undefined);
    const facts = { ...cloudFacts(member, machine.metadata), name: member.name || member.id, keep };
    const booting = await job.become(machine, 'booting', {
      ...facts,
      ...madeFacts(member, job.clock.now()),
      backoff: undefined,
    });
    await job.step(booting, `is the new member ${member.id} of group ${this.name}; waiting for it to join`);
    return booting;
  }
}
