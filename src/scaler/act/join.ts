import { MISSES_KEPT, missOf } from '../../machines/breaker.js';
import { gate } from '../../machines/gate.js';
import { SupersededError } from '../../machines/ledger.js';
import { hasJoined, holdsWork, isClosed, sight } from '../../machines/sighting.js';
import { cloudFacts, type Machine } from '../../model/machine.js';
import type { ObservedNode } from '../../model/observation.js';
import { messageOf } from '../../util/errors.js';
import { command, formatDuration, truncate } from '../../util/format.js';
import { Stopwatch } from '../../util/watched-time.js';
import { tellBootLog } from './boot-log.js';
import { evidenceIn, onRecord } from './gate-checks.js';
import { runAfterHook, startTraffic } from './hooks.js';
import type { Job } from './job.js';
import { LONGEST_POLL_MS, type Look, pollDelay } from './node-watch.js';
import { stopRollout } from './rollout.js';

/** After the deadline, how many reads may fail before the machine is left booting for a later pass. */
const MOST_FAILED_READS = 3;
const CLOUD_READ_GAP_MS = 5000;
/** How much of the wait a next holder may have to do again. */
const PROGRESS_GAP_MS = 10_000;

/** `booting` to `active`. One that is still no node after `waitNewNode`, or at a cancel, goes on to `destroying`. */
export async function join(job: Job, booting: Machine): Promise<Machine> {
  const { clock } = job;
  const waitMs = job.record.waitNewNodeMs;
  const { name: provisioner } = job.provisionerOf(booting);
  const stopwatch = new Stopwatch(clock, LONGEST_POLL_MS);
  let machine = booting;
  let watchedMs = (machine.awaitedSeconds ?? 0) * 1000;
  let blindMs = 0;
  let askCloudAt = 0;
  let failedReads = 0;
  for (;;) {
    const late = watchedMs >= waitMs || job.signal.aborted;
    if (late || (!machine.seen && watchedMs + blindMs >= askCloudAt)) {
      machine = await withCloudFacts(job, machine);
      askCloudAt = watchedMs + blindMs + Math.min(CLOUD_READ_GAP_MS, waitMs / 5);
    }
    const look = await job.watch.look(provisioner, machine, late).catch((error: unknown) => ({ error }));
    job.checkHolding();
    if ('error' in look) {
      blindMs += stopwatch.lap();
      if ((late || watchedMs + blindMs >= waitMs) && ++failedReads === MOST_FAILED_READS)
        throw new Error(`can't tell whether it has joined: ${messageOf(look.error)}`);
    } else if (hasJoined(look.node) || (late && look.node && holdsWork(look.node)))
      return markJoined(job, machine, look.node, provisioner);
    else if (late) return giveUp(job, machine, look, watchedMs);
    else watchedMs += stopwatch.lap();
    if (watchedMs - (machine.awaitedSeconds ?? 0) * 1000 >= Math.min(waitMs, PROGRESS_GAP_MS))
      machine = await job.update(machine, { awaitedSeconds: watchedMs / 1000 });
    const untilDeadline = late || 'error' in look ? Infinity : waitMs - watchedMs;
    await clock.sleep(Math.min(pollDelay(watchedMs + blindMs), untilDeadline), job.heldSignal);
  }
}

/** A create's reply is preliminary: the addresses are final only once the cloud shows the machine running. */
async function withCloudFacts(job: Job, machine: Machine): Promise<Machine> {
  try {
    const found = await job.context.clouds.get(machine.iaas)?.driver.get(machine.cloudId ?? '', job.heldSignal);
    if (!found) return machine;
    // Only its group knows whether a member is protected from scale-in.
    const facts = cloudFacts(machine.metadata.group ? { ...found, protected: undefined } : found, machine.metadata);
    return await job.update(machine, { ...facts, seen: found.state === 'running' });
  } catch (error) {
    if (error instanceof SupersededError) throw error;
    return machine;
  }
}

/** What follows a join comes before the ledger records it, so that after a crash it is done again, never left out. */
async function markJoined(job: Job, booting: Machine, node: ObservedNode, provisioner: string): Promise<Machine> {
  // From here on it is a node, which no later deadline may destroy.
  const joinedAt = new Date(job.clock.now());
  const facts = { node: node.id, provisioner, joinedAt, unreadySince: undefined, awaitedSeconds: undefined };
  const closed = isClosed(node) &&
    booting.origin === 'created' && { neverOpened: true as const, rentedFor: booting.rentedFor ?? [] };
  const seen = await job.update(booting, { ...facts, ...sight(booting, node, +joinedAt), ...closed, keep: true });
  await job.provisionerOf(seen).provisioner.admit?.(job.nodeOf(seen), job.actionContext(job.heldSignal, seen));
  const machine = await startTraffic(job, seen);
  await runAfterHook(job, 'afterJoin', job.nodeOf(machine));
  const active = await job.become(machine, 'active', { keep: undefined, backoff: undefined });
  const took = formatDuration((joinedAt.getTime() - machine.createdAt.getTime()) / 1000);
  await job.step(active, `joined as node ${node.name ?? node.id} after ${took}`);
  return active;
}

async function giveUp(job: Job, machine: Machine, look: Look, watchedMs: number): Promise<Machine> {
  const { node } = look;
  if (machine.joinedAt) {
    await job.step(machine, 'was lost just after it joined, so it counts as unready');
    return job.become(machine, 'unjoined');
  }
  const isCancelled = job.signal.aborted;
  const watched = { seconds: watchedMs / 1000, needed: isCancelled ? 0 : job.record.waitNewNodeMs / 1000 };
  const evidence = evidenceIn(job, machine, look, { ground: 'never-joined', watched });
  if (evidence.doubt !== undefined) throw new Error(`can't tell whether it has joined: ${evidence.doubt}`);
  const lateness = `did not join within ${formatDuration(watched.needed)}, its waitNewNode${node?.problem ? ` (${node.problem})` : ''}`;
  const cause = isCancelled ? messageOf(job.signal.reason) : lateness;
  if (!isCancelled) await recordMiss(job, machine, lateness);
  if (machine.succeeds !== undefined && !job.record.machines.find((old) => old.node === machine.succeeds)?.replace)
    await stopRollout(job, `the new machine ${machine.name} ${isCancelled ? `was ${cause}` : cause}`);
  await job.backoffs.raise({ action: 'add' }, `a new machine: ${cause}`);
  const isKept = machine.keep || gate(evidence).objection !== undefined;
  const lastWords = isCancelled ? undefined : await tellBootLog(job, machine);
  const clauses = [
    cause,
    isKept && `it is kept until ${command('machine', 'remove', machine._id)}`,
    lastWords && `its boot log ends: ${lastWords}`,
  ];
  await job.fail(machine._id, clauses.filter(Boolean).join('; '));
  if (isKept) return job.become(machine, 'unjoined', { node: node?.id });
  return job.become(machine, 'destroying', { ...onRecord(evidence), node: node?.id });
}

async function recordMiss({ context }: Job, machine: Machine, cause: string): Promise<void> {
  if (machine.templateHash === undefined) return;
  const miss = missOf(machine, truncate(context.redactor.redact(cause), 300), context.clock.now());
  const update = { $push: { [`misses.${machine.templateHash}`]: { $each: [miss], $slice: -MISSES_KEPT } } };
  await context.pools.apply([{ pool: machine.pool, update }]);
}
