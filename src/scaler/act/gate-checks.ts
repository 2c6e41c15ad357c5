import { evidenceOf, gate, NO_WAIT } from '../../machines/gate.js';
import { hasJoined, holdsWork, isClosed, isUnseen } from '../../machines/sighting.js';
import type { Evidence } from '../../model/evidence.js';
import type { Machine, MachinePatch } from '../../model/machine.js';
import type { ObservedNode } from '../../model/observation.js';
import type { Unit } from '../../model/snapshot.js';
import { kindOf } from '../../plugin/errors.js';
import { withDeadline } from '../../util/deadline.js';
import { command, listSome } from '../../util/format.js';
import { cloudNamed, type Clouds } from '../context.js';
import { belongsToAnother } from '../read/mismatches.js';
import type { Job } from './job.js';
import type { Look } from './node-watch.js';

/** How long a read of a condemned node holds. */
const VERDICT_MS = 2000;

export type Facts = Pick<Evidence, 'ground' | 'cloud' | 'watched'>;

/** The evidence of a look that has just been taken. */
export function evidenceIn(job: Job, machine: Machine, { node, doubt }: Look, facts: Facts): Evidence {
  const cordons = job.provisionerOf(machine).provisioner.cordon !== undefined;
  const at = new Date(job.clock.now());
  return evidenceOf(machine, node, { ...facts, at, doubt: isUnseen(node) ? doubt : undefined }, cordons);
}

/** Reads the machine's node afresh. */
export function lookAt(job: Job, machine: Machine): Promise<Look> {
  return job.watch.look(job.provisionerOf(machine).name, machine, true);
}

/** What the ledger keeps of a verdict. */
export function onRecord(evidence: Evidence): MachinePatch {
  return { evidence, lastSeen: evidence.lastSeen, localData: evidence.localData };
}

/** Whether the node has to be read again before a request may end its machine. */
export function isVerdictOld(job: Job, { _id }: Machine): boolean {
  return Math.abs(job.clock.now() - (job.passedGateAt.get(_id) ?? -Infinity)) > VERDICT_MS;
}

/** Keeps work off a node that its cluster does not show. Rejects if it is there after all. */
export async function shutOut(job: Job, machine: Machine, signal: AbortSignal): Promise<void> {
  const { provisioner } = job.provisionerOf(machine);
  if (await provisioner.shutOut?.(job.nodeOf(machine), job.actionContext(signal, machine)))
    throw new Error('its cluster leaves its node out of the list, yet has it alive');
}

/**
 * Closes and empties the node of a machine that is `destroying`, and puts it through the gate again, or rejects. It can
 * join, come back or be reopened after it was condemned, and then it must be drained like any other.
 */
export async function vacate(job: Job, condemned: Machine, cloud: Evidence['cloud']): Promise<Machine> {
  const { name, provisioner } = job.provisionerOf(condemned);
  const { ground = condemned.joinedAt ? 'drained' : 'never-joined', watched = NO_WAIT } = condemned.evidence ?? {};
  let machine = condemned;
  const examine = async (): Promise<{ node?: ObservedNode; evidence: Evidence }> => {
    const look = await lookAt(job, machine);
    const { node } = look;
    const facts: Facts = hasJoined(node) ? { ground: 'drained' } : { ground, cloud, watched };
    const evidence = evidenceIn(job, machine, look, facts);
    const { lastSeen, localData } = evidence;
    if (node) machine = await job.update(machine, { node: node.id, provisioner: name, lastSeen, localData });
    return { node, evidence };
  };

  let { node, evidence } = await examine();
  if (!node && provisioner.shutOut && gate(evidence).objection === undefined) {
    await shutOut(job, machine, job.heldSignal);
    ({ node, evidence } = await examine());
  } else if (node && provisioner.cordon && !isClosed(node)) {
    await provisioner.cordon(job.nodeOf(machine), job.actionContext(job.heldSignal, machine));
    ({ node, evidence } = await examine());
  }
  if (hasJoined(node) && provisioner.cordon && holdsWork(node) && isDrainable(evidence)) {
    await drainLatecomers(job, machine, node);
    ({ evidence } = await examine());
  }
  const { objection } = gate(evidence);
  if (objection !== undefined) {
    await job.update(machine, { stuck: true });
    throw new Error(`${objection}; ${command('machine', 'remove', machine._id, '--force')} destroys it as it is`);
  }
  job.passedGateAt.set(machine._id, evidence.at.getTime());
  await job.event.recordEvidence(machine._id, evidence);
  return machine;
}

function isDrainable({ localData, keptBecause, lastSeen }: Evidence): boolean {
  return !localData && keptBecause === undefined && lastSeen?.pinned === undefined;
}

async function drainLatecomers(job: Job, machine: Machine, node: ObservedNode): Promise<void> {
  const work = node.units?.filter((unit) => !unit.daemon) ?? [];
  await job.step(machine, `has taken on ${namesOf(work)} meanwhile, so it is drained first`);
  await job.event.lease.fence();
  // What can be cordoned has a scheduler, which chooses the places itself.
  const ref = job.nodeOf(machine);
  const moves = work.map(({ id }) => ({ unit: id, from: ref, to: ref }));
  await withDeadline({ what: 'the drain', ms: job.drainTimeoutMs, signal: job.heldSignal }, (signal) =>
    job.provisionerOf(machine).provisioner.drain(ref, moves, job.actionContext(signal, machine)),
  );
}

export function namesOf(units: Unit[]): string {
  return listSome(units.map((unit) => unit.name ?? unit.id));
}

/** Why the node can't be emptied by moving the planned units. */
export function obstacleOn(node: ObservedNode | undefined, planned: Set<string>): string | undefined {
  if (!node) return 'its provisioner no longer reports it';
  if (node.state === 'unready' || node.units === null)
    return `its units can't be read${node.problem ? `: ${node.problem}` : ''}`;
  if (node.keep) return `it ${node.keep}`;
  if (node.localData) return 'it holds local data';
  const unplanned = node.units.filter((unit) => !unit.daemon && !planned.has(unit.id));
  return unplanned.length > 0 ? `new work landed on it: ${namesOf(unplanned)}` : undefined;
}

/** Why the cloud would refuse to destroy the machine, or poolscale may not, as a phrase. It asks afresh. */
export async function whyNotDestroyable(
  clouds: Clouds,
  machine: Machine,
  signal: AbortSignal,
): Promise<string | undefined> {
  const cloud = cloudNamed(clouds, machine.iaas);
  const { group: name } = machine.metadata;
  if (name !== undefined) {
    if (belongsToAnother(clouds, machine, {})) return 'belongs to another installation';
    const { updating, desired, min, members } = await cloud.readGroup(name, signal);
    const member = members.find(({ id }) => id === machine.cloudId);
    if (!member) return undefined;
    if (updating) return `is in group ${name}, which is updating (${updating})`;
    if (member.protected) return 'is protected from scale-in';
    return desired <= min && member.state !== 'deleting'
      ? `is in group ${name}, which is at its own minimum of ${min}`
      : undefined;
  }
  const current = await cloud.lookUp(machine, signal);
  if (current && belongsToAnother(clouds, machine, current.labels)) return 'has the label of another installation';
  return current?.protected ? 'is delete-protected' : undefined;
}

/** A program may fail for a node that it doesn't know. That is no failure where a fresh read shows none. */
export async function unlessAbsent(job: Job, machine: Machine, error: unknown): Promise<void> {
  if (kindOf(error) !== 'fatal' || (await lookAt(job, machine)).node) throw error;
}
