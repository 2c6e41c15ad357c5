import pLimit, { type LimitFunction } from 'p-limit';
import { InterruptedError } from '../../events/lease.js';
import type { RunningEvent } from '../../events/running-event.js';
import type { Cloud } from '../../iaas/cloud.js';
import { transition } from '../../machines/states.js';
import type { Backoff, Machine, MachinePatch, MachineState } from '../../model/machine.js';
import { toKnownMachine } from '../../model/observation.js';
import { RULE_DEFAULTS } from '../../model/rule.js';
import type { LeavingCause } from '../../model/snapshot.js';
import type { ActionContext, NodeRef, Provisioner } from '../../provision/provisioner.js';
import type { Clock } from '../../util/clock.js';
import { groupBy } from '../../util/collections.js';
import { listSome } from '../../util/format.js';
import { parseDuration } from '../../util/input/quantities.js';
import { Turns } from '../../util/turns.js';
import { PoolBackoffs } from '../backoff.js';
import { cloudNamed, type Hooks, provisionerNamed, type ScalerContext } from '../context.js';
import type { PoolRecord } from '../read/stored.js';
import { NodeWatch } from './node-watch.js';

const WHY_LEAVING: Record<LeavingCause, string> = {
  surplus: 'the pool has more nodes than its load needs',
  repair: 'the node has been down for longer than repairAfter',
  age: 'the node is older than maxNodeAge',
  consolidation: 'cheaper nodes replace it',
  operator: 'an operator asked for it',
  drain: 'an operator asked for it to be drained',
  outdated: 'its template has changed',
  interruption: 'its cloud is ending it',
};

/** One event's work in progress: what its stages share, and how each part has fared. */
export class Job {
  readonly limit: LimitFunction;
  readonly backoffs: PoolBackoffs;
  readonly watch: NodeWatch;
  readonly groupTurns = new Turns();
  /** By machine or unit. */
  readonly failures = new Map<string, string>();
  /** The machines and units that it has worked on. */
  readonly subjects = new Set<string>();
  /** The machines that a cloud had no stock or quota for. Another template may yet stand in for them. */
  readonly refused = new Set<string>();
  /** The wait that each machine gets once it is back in service, so that other nodes are tried first. */
  readonly failedDrains = new Map<string, Backoff>();
  /** When each condemned machine last passed the gate with its node closed. */
  readonly passedGateAt = new Map<string, number>();
  /** How many of its machines' boot logs it has set out to read. */
  bootLogsAsked = 0;
  /** A move may have left a unit half way. */
  hasUnsettledMoves = false;
  /** Set by work that an interruption cut short. */
  unfinished = false;

  constructor(
    readonly context: ScalerContext,
    readonly event: RunningEvent,
    /** As of its latest decision. */
    public record: PoolRecord,
    /** It finishes what an earlier event decided. */
    readonly resuming: boolean,
  ) {
    this.limit = pLimit(context.settings.concurrency);
    this.backoffs = new PoolBackoffs(context, record.pool);
    this.watch = new NodeWatch(context, record, event.lease.heldSignal);
  }

  /** Aborts on a cancel too. */
  get signal(): AbortSignal {
    return this.event.lease.signal;
  }

  get heldSignal(): AbortSignal {
    return this.event.lease.heldSignal;
  }

  get drainTimeoutMs(): number {
    return (this.record.rule?.drainTimeout ?? parseDuration(RULE_DEFAULTS.drainTimeout) ?? 0) * 1000;
  }

  /** Rethrows if the event must stop where it is. Call it first in a `catch` that goes on to act. */
  checkHolding(): void {
    this.heldSignal.throwIfAborted();
  }

  get hooks(): Hooks {
    return this.context.hooks(this.record.pool);
  }

  get clock(): Clock {
    return this.context.clock;
  }

  cloudOf({ iaas }: { iaas: string }): Cloud {
    return cloudNamed(this.context.clouds, iaas);
  }

  provisionerOf(machine?: Machine): { name: string; provisioner: Provisioner } {
    return provisionerNamed(this.context, machine?.provisioner ?? this.record.rule?.provisioner);
  }

  nodeOf(machine: Machine): NodeRef {
    return { id: machine.node ?? machine._id, pool: machine.pool, machine: toKnownMachine(machine) };
  }

  actionContext(signal: AbortSignal, machine?: Machine): ActionContext {
    return {
      signal,
      because: machine && this.causeOf(machine),
      step: (message) => this.event.step(message, machine?._id),
      fence: () => this.event.lease.fence(),
    };
  }

  private causeOf({ _id, state, leaving }: Machine): string | undefined {
    if (leaving === undefined) return undefined;
    if (state !== 'restoring') return WHY_LEAVING[leaving];
    return this.failedDrains.get(_id)?.error ?? (this.resuming ? 'its drain was interrupted' : 'it is needed again');
  }

  step(machine: Machine, message: string): Promise<void> {
    return this.event.step(`${machine.name}: ${message}`, machine._id);
  }

  update(machine: Machine, patch: MachinePatch): Promise<Machine> {
    this.checkHolding();
    return this.context.ledger.update(machine, patch);
  }

  /** Changes its state. Evidence goes into the event first. */
  async become(machine: Machine, state: MachineState, patch?: MachinePatch): Promise<Machine> {
    this.checkHolding();
    const change = transition(machine, state, patch);
    if (patch?.evidence && patch.evidence !== machine.evidence)
      await this.event.recordEvidence(machine._id, patch.evidence);
    return this.context.ledger.change(change);
  }

  fail(subject: string, message: string): Promise<void> {
    const earlier = this.failures.get(subject);
    this.failures.set(subject, earlier ? `${earlier}; then ${message}` : message);
    return this.event.step(`${subject}: ${message}`, subject);
  }

  /** How the event ends. Equal failures are told once. */
  outcome(): { error?: string; partial?: boolean; interrupted?: boolean } {
    const stopped: unknown = this.heldSignal.reason;
    const grouped = [...groupBy(this.failures, ([, message]) => message)];
    const errors = grouped.map(([message, failed]) => `${listSome(failed.map(([subject]) => subject))}: ${message}`);
    const partial = this.failures.size > 0 && this.failures.size < this.subjects.size;
    if (partial) errors.unshift(`partial: ${this.failures.size} of ${this.subjects.size} failed`);
    if (this.unfinished && stopped instanceof InterruptedError)
      return { error: [stopped.message, ...errors].join('; '), interrupted: true };
    return errors.length > 0 ? { error: errors.join('; '), partial: partial || undefined } : {};
  }
}
