import { cloudStatus, gate } from '../../machines/gate.js';
import { SupersededError } from '../../machines/ledger.js';
import { hasJoined } from '../../machines/sighting.js';
import { amend } from '../../machines/states.js';
import type { Evidence } from '../../model/evidence.js';
import type { Machine } from '../../model/machine.js';
import { appOf, type Unit } from '../../model/snapshot.js';
import { StrandedError, type UnitMove } from '../../provision/provisioner.js';
import { DeadlineError, unlessAborted, withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { plural, truncate } from '../../util/format.js';
import { asKey } from '../pool-store.js';
import {
  evidenceIn,
  type Facts,
  lookAt,
  namesOf,
  obstacleOn,
  onRecord,
  shutOut,
  whyNotDestroyable,
} from './gate-checks.js';
import { announceMove, runAfterHook, runHook, stopTraffic } from './hooks.js';
import { outlastNotice } from './interruption.js';
import type { Job } from './job.js';
import { pollDelay } from './node-watch.js';
import { abandonDrain, closedByOperator, undoLateCordon } from './restore.js';
import { stopRollout } from './rollout.js';
import { closeRunners } from './runners.js';

const CLAIM_CHECK_MS = 500;

/** The removals of one event. Every victim is closed before any is drained, so that no unit lands on another victim. */
export class Drains {
  /** For each victim, the time from which it may be drained. */
  private readonly closings: Map<string, Promise<number>>;
  /** What stood in each node's way when it was last read, for the message if its time runs out. */
  private readonly blockers = new Map<string, string>();

  constructor(
    private readonly job: Job,
    victims: Machine[],
    /** Asked once every victim is closed. */
    private readonly findMoves: () => Promise<UnitMove[]>,
  ) {
    this.closings = new Map(victims.map((victim) => [victim._id, job.limit(() => this.close(victim))]));
    for (const closing of this.closings.values()) closing.catch(() => undefined);
  }

  /** `draining` to `destroying` once a fresh read shows the node closed and empty, or still dead. Else to `restoring`. An operator's drain ends in `active`. */
  async drain(machine: Machine): Promise<Machine> {
    const { job } = this;
    const { clock } = job;
    try {
      await Promise.allSettled(this.closings.values());
      const drainFrom = (await this.closings.get(machine._id)) ?? 0;
      const evidence = await this.whileClaimed(machine, async (signal) => {
        const moves = await unlessAborted(this.findMoves(), signal);
        await clock.sleep(drainFrom - clock.now(), signal);
        const bound = { what: 'the drain', ms: job.drainTimeoutMs, signal };
        const first =
          machine.leaving === 'repair'
            ? await this.examine(machine)
            : await job.limit(() => withDeadline(bound, (bounded) => this.empty(machine, moves, bounded)));
        if (machine.leaving === 'interruption') await this.requireDestroyable(machine);
        if (machine.leaving === 'drain' || !job.hooks.beforeDestroy) return first;
        await runHook(job, 'beforeDestroy', job.nodeOf(machine), signal);
        // The hook may have taken a while.
        return this.examine(machine);
      });
      await job.event.lease.fence();
      job.signal.throwIfAborted();
      if (machine.leaving === 'drain') {
        await job.step(machine, 'drained, and closed until "poolscale machine uncordon"');
        return await job.become(machine, 'active', {
          ...closedByOperator(job, { ...machine, lastSeen: evidence.lastSeen }),
          leaving: undefined,
        });
      }
      const condemned = await job.become(machine, 'destroying', { ...onRecord(evidence), backoff: undefined });
      job.passedGateAt.set(machine._id, evidence.at.getTime());
      return condemned;
    } catch (error) {
      if (error instanceof SupersededError || job.event.lease.lost) await undoLateCordon(job, machine);
      job.checkHolding();
      if (error instanceof SupersededError) throw error;
      const blocker = error instanceof DeadlineError ? this.blockers.get(machine._id) : undefined;
      const cause = blocker ? `${messageOf(error)}; ${blocker}` : messageOf(error);
      // These may be the new machine's doing. Any other failure is tried again.
      const isTelling = error instanceof StrandedError || error instanceof DeadlineError || job.signal.aborted;
      if (machine.leaving === 'outdated' && isTelling)
        await stopRollout(job, `${machine.name} was not drained: ${cause}`);
      const ended = machine.leaving === 'interruption' ? await outlastNotice(job, machine, cause) : undefined;
      return ended ?? abandonDrain(job, machine, cause);
    }
  }

  private async close(machine: Machine): Promise<number> {
    const { job } = this;
    // What is to stay, or will be ended whatever poolscale does, is closed in any case.
    if (machine.leaving !== 'drain' && machine.leaving !== 'interruption') await this.requireDestroyable(machine);
    await job.event.lease.fence();
    try {
      // A dead node has no drain that could end a job. `destroy` waits for any.
      if (machine.leaving !== 'repair') await closeRunners(job, job.nodeOf(machine), job.signal);
      await runHook(job, 'beforeDrain', job.nodeOf(machine), job.signal);
    } catch (error) {
      if (machine.leaving !== 'interruption' || job.signal.aborted) throw error;
      await job.step(machine, `closing it all the same, since its cloud will not wait: ${messageOf(error)}`);
      await job.event.lease.fence();
    }
    const { provisioner } = job.provisionerOf(machine);
    // A dead node is closed too, in case it comes back.
    if (machine.leaving === 'repair' && !(await lookAt(job, machine)).node) {
      await this.examine(machine);
      await shutOut(job, machine, job.signal);
    } else if (provisioner.cordon) {
      await provisioner.cordon(job.nodeOf(machine), job.actionContext(job.signal, machine));
      // If another event has taken the machine, `drain` will notice.
      await job.context.ledger.apply([], [amend(machine, { cordonAnswered: true })]);
    }
    const graceMs = await stopTraffic(job, machine);
    return job.clock.now() + graceMs;
  }

  private async requireDestroyable(machine: Machine): Promise<void> {
    const obstacle = await whyNotDestroyable(this.job.context.clouds, machine, this.job.signal);
    if (obstacle) throw new Error(`it ${obstacle}`);
  }

  private async empty(machine: Machine, all: UnitMove[], signal: AbortSignal): Promise<Evidence> {
    const { job } = this;
    const { clock } = job;
    const { provisioner } = job.provisionerOf(machine);
    const moves = all.filter((move) => move.from.id === machine.node);
    const planned = new Set(moves.map((move) => move.unit));
    // Work can land between the plan and the cordon, and the proof of fit does not cover it.
    const before = (await lookAt(job, machine)).node;
    const pinned = before?.units?.find((unit) => unit.pinned && !unit.daemon && planned.has(unit.id));
    const obstacle =
      obstacleOn(before, planned) ?? (pinned && `${namesOf([pinned])} ${pinned.pinnedBecause ?? 'is pinned'}`);
    if (obstacle && machine.leaving !== 'interruption') throw new Error(obstacle);
    await job.step(machine, `draining ${plural(moves.length, 'unit')}`);
    await job.event.lease.fence();
    signal.throwIfAborted();
    if (moves.length > 0)
      this.blockers.set(machine._id, `it held ${namesOf(before?.units?.filter(({ id }) => planned.has(id)) ?? [])}`);
    let announced = false;
    const moved = (move: UnitMove): Promise<void> => ((announced = true), announceMove(job, move));
    try {
      const node = { ...job.nodeOf(machine), allowDowntime: job.record.rule?.allowDowntime };
      await provisioner.drain(node, moves, { ...job.actionContext(signal, machine), moved });
    } catch (error) {
      if (error instanceof StrandedError) await rememberStranding(job, machine, before?.units ?? [], error);
      throw error;
    }
    for (const startedAt = clock.now(); ; await clock.sleep(pollDelay(clock.now() - startedAt), signal)) {
      const look = await lookAt(job, machine);
      const { node, waiting } = look;
      const landed = obstacleOn(node, planned);
      if (landed) throw new Error(landed);
      const homeless = waiting.filter((unit) => planned.has(unit.id));
      const evidence = evidenceIn(job, machine, look, { ground: 'drained' });
      if (homeless.length === 0 && gate(evidence).objection === undefined) {
        this.blockers.delete(machine._id);
        // A scheduler does not tell where each unit went.
        if (!announced && moves.length > 0) await runAfterHook(job, 'afterMove', job.nodeOf(machine));
        return evidence;
      }
      const left = node?.units?.filter((unit) => !unit.daemon) ?? [];
      if (left.length > 0) this.blockers.set(machine._id, `it still holds ${namesOf(left)}`);
      else if (homeless.length > 0) this.blockers.set(machine._id, `${namesOf(homeless)} found no other node`);
      else if (node?.stopping) this.blockers.set(machine._id, `${node.stopping} has not stopped`);
      else this.blockers.set(machine._id, 'it is not closed');
    }
  }

  /** Reads the node once more, and rejects unless the machine passes the gate as dead, or as drained. */
  private async examine(machine: Machine): Promise<Evidence> {
    const { job } = this;
    const isRepair = machine.leaving === 'repair';
    const facts = isRepair ? await factsOfDeath(job, machine) : { ground: 'drained' as const };
    const look = await lookAt(job, machine);
    if (isRepair && hasJoined(look.node)) throw new Error('it has come back');
    const evidence = evidenceIn(job, machine, look, facts);
    const { objection } = gate(evidence);
    if (objection !== undefined) throw new Error((!isRepair && obstacleOn(look.node, new Set())) || objection);
    return evidence;
  }

  /** Runs `work` with a signal that also aborts once another event has put the node back into service. */
  private async whileClaimed<T>(machine: Machine, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { job } = this;
    const claimed = new AbortController();
    const follow = (): void => claimed.abort(job.signal.reason);
    const watch = async (): Promise<void> => {
      while (!claimed.signal.aborted) {
        const current = await job.context.ledger.get(machine._id).catch(() => machine);
        if (current?.epoch !== machine.epoch) claimed.abort(new SupersededError('it is needed again'));
        await job.clock.sleep(CLAIM_CHECK_MS, claimed.signal).catch(() => undefined);
      }
    };
    job.signal.throwIfAborted();
    job.signal.addEventListener('abort', follow);
    void watch();
    try {
      return await work(claimed.signal);
    } finally {
      job.signal.removeEventListener('abort', follow);
      claimed.abort();
    }
  }
}

/** A back-off is one machine's, so without this the same workload would be evicted from the next node. */
async function rememberStranding(job: Job, machine: Machine, evicted: Unit[], { message }: Error): Promise<void> {
  const apps = [...new Set(evicted.filter((unit) => !unit.daemon).map(appOf))];
  const { waiting } = await lookAt(job, machine).catch(() => ({ waiting: [] }));
  const stranded = apps.filter((app) => waiting.some((unit) => unit.app === app));
  const because = truncate(job.context.redactor.redact(message), 300);
  const entries = (stranded.length > 0 ? stranded : apps).map(
    (app) => [`strandings.${asKey(app)}`, { app, because }] as const,
  );
  if (entries.length > 0)
    await job.context.pools.apply([{ pool: machine.pool, update: { $set: Object.fromEntries(entries) } }]);
}

async function factsOfDeath(job: Job, machine: Machine): Promise<Facts> {
  const cloud = cloudStatus(await job.cloudOf(machine).lookUp(machine, job.signal));
  const seconds = machine.deadSince ? (job.clock.now() - machine.deadSince.getTime()) / 1000 : 0;
  const needed = job.record.rule?.repairAfter;
  return { ground: 'dead', cloud, watched: typeof needed === 'number' ? { seconds, needed } : undefined };
}
