import { evidenceOf, gate } from '../../machines/gate.js';
import { LATEST_CREATE_MS } from '../../machines/paid-hours.js';
import { hasJoined } from '../../machines/sighting.js';
import { transition } from '../../machines/states.js';
import type { Evidence } from '../../model/evidence.js';
import { INSTALLATION_LABEL } from '../../model/labels.js';
import {
  cloudFacts,
  isLiving,
  isPassing,
  type Machine,
  type MachineChange,
  type MachinePatch,
  madeFacts,
} from '../../model/machine.js';
import { messageOf } from '../../util/errors.js';
import { listSome, plural } from '../../util/format.js';
import { isWaiting } from '../backoff.js';
import { cloudNamed, provisionerNamed, type ScalerContext } from '../context.js';
import { backoffKey, type BackoffSubject } from '../pool-store.js';
import { adoptedEntry, belongsToAnother, type Stray } from '../read/mismatches.js';
import type { Reading } from '../read/reading.js';
import { omission } from '../read/watch.js';
import { type Decision, upkeep } from './decision.js';
import { withinBudget } from './from-plan.js';
import type { Job } from './job.js';

/** What a machine's earlier life says nothing about. */
export const FORGOTTEN: MachinePatch = {
  node: undefined,
  joinedAt: undefined,
  unreadySince: undefined,
  deadSince: undefined,
  missingSince: undefined,
  awaitedSeconds: undefined,
  lastSeen: undefined,
  evidence: undefined,
  localData: undefined,
  leaving: undefined,
  forced: undefined,
  stuck: undefined,
  removal: undefined,
  deleting: undefined,
  replace: undefined,
  cordoned: undefined,
  succeeds: undefined,
  backoff: undefined,
};

/** Brings the ledger into line with the clouds: strays come in, and machines that are no longer there go out. */
export async function reconcileDecision(
  context: ScalerContext,
  reading: Reading,
  signal: AbortSignal,
): Promise<Decision | undefined> {
  return (await adoptDecision(context, reading, signal)) ?? (await forgetDecision(context, reading, signal));
}

async function adoptDecision(
  context: ScalerContext,
  { record, mismatches }: Reading,
  signal: AbortSignal,
): Promise<Decision | undefined> {
  const entries = new Map<string, Machine>();
  const changes = new Map<string, MachineChange>();
  const names: string[] = [];
  for (const stray of withinBudget(mismatches.strays)) {
    const entry = adoptedEntry(context, record.pool, stray);
    const byId = `${stray.iaas}:${stray.found.id}`;
    const namesake = entries.get(entry._id) ?? (await context.ledger.get(entry._id));
    // The ledger has it after all. As a duplicate of itself it could be destroyed.
    if (namesake && isLiving(namesake) && namesake.iaas === stray.iaas && namesake.cloudId === stray.found.id) continue;
    const nameIsTaken = namesake && (isLiving(namesake) || namesake.state === 'released' || changes.has(namesake._id));
    const key = nameIsTaken ? byId : entry._id;
    const remembered = key === byId ? await context.ledger.get(byId) : namesake;
    // The listing may be older than the machine's destruction.
    if (remembered?.cloudId === stray.found.id && !(await stillOurs(context, stray, signal))) continue;
    const twin = namesake !== undefined && isTwin(stray, namesake, changes.has(namesake._id));
    // A create that landed after it was given up gets its chance to join, like any other.
    const late = stray.group === undefined && remembered?.state === 'dropped' && remembered.pool === record.pool;
    const state = twin ? 'duplicate' : late ? 'booting' : 'unjoined';
    if (remembered && (isLiving(remembered) || remembered.state === 'released')) continue;
    const facts = {
      ...cloudFacts(stray.found, remembered?.metadata ?? entry.metadata),
      ...(remembered?.state === 'gone' && FORGOTTEN),
      ...(remembered?.state === 'gone' && !twin && { origin: entry.origin, metadata: entry.metadata }),
      pool: record.pool,
      iaas: stray.iaas,
      seen: true,
      ...madeFacts(stray.found, context.clock.now()),
      unanswered: undefined,
    };
    const { provisioner, identities, price } = namesake ?? entry;
    if (remembered) changes.set(key, transition(remembered, state, facts));
    else entries.set(key, { ...entry, _id: key, state, ...(twin && { provisioner, identities, price }) });
    names.push(entry.name);
  }
  if (names.length === 0) return undefined;
  const members = mismatches.strays.every(({ group }) => group !== undefined);
  const whose = members ? "in the rule's group" : "with this installation's label";
  const message = `The cloud has ${plural(names.length, 'machine')} ${whose} that the ledger lacked: ${listSome(names)}.`;
  const adoption = upkeep('adopt', members ? 'member' : 'orphan', message);
  return { ...adoption, entries: [...entries.values()], changes: [...changes.values()] };
}

/** Whether it is a second machine from its namesake's create. The first may be gone by now, or just be coming in. */
function isTwin({ iaas, group, found }: Stray, namesake: Machine, isComingIn: boolean): boolean {
  if (group !== undefined || namesake.origin !== 'created' || namesake.iaas !== iaas) return false;
  if (isLiving(namesake) || isComingIn) return true;
  const madeAfterMs = Number(found.createdAt) - namesake.stateSince.getTime();
  return namesake.state === 'gone' && namesake.cloudId !== found.id && madeAfterMs < LATEST_CREATE_MS;
}

async function stillOurs(context: ScalerContext, { iaas, found, group }: Stray, signal: AbortSignal): Promise<boolean> {
  // A group is read afresh under the lock.
  if (group !== undefined) return true;
  const cloud = cloudNamed(context.clouds, iaas);
  const current = await cloud.lookUp({ cloudId: found.id, metadata: {} }, signal).catch(() => undefined);
  const ours = current?.state !== 'deleting' && current?.labels[INSTALLATION_LABEL] === context.installation;
  if (!ours) cloud.inventory.correct(found.id, undefined);
  return ours;
}

/** The machines that the listing leaves out and that would pass the gate if a look-up by id agreed. */
export function vanished(context: ScalerContext, reading: Reading): { machine: Machine; evidence: Evidence }[] {
  const { mismatches, nodes, watch, doubt, record } = reading;
  // A pool with no provisioner to ask has only its cloud's word.
  if (mismatches.missing.length === 0 || (!nodes && context.provisioners.size > 0 && record.rule)) return [];
  const observed = new Map(nodes?.map((merged) => [merged.machine?._id, merged.observed]));
  return mismatches.missing
    .filter((machine) => !isPassing(machine))
    .flatMap((machine) => {
      const node = observed.get(machine._id);
      const watched = omission(context.clouds, machine, watch);
      const facts = { at: new Date(watch.now), cloud: 'missing', watched } as const;
      const evidence =
        machine.metadata.group !== undefined && hasJoined(node)
          ? evidenceOf(machine, node, { ...facts, ground: 'left-group', doubt })
          : evidenceOf(machine, node, { ...facts, ground: 'gone' });
      return gate(evidence).objection === undefined ? { machine, evidence } : [];
    });
}

async function forgetDecision(
  context: ScalerContext,
  reading: Reading,
  signal: AbortSignal,
): Promise<Decision | undefined> {
  const gone: MachineChange[] = [];
  const taken: MachineChange[] = [];
  try {
    for (const machine of withinBudget(reading.mismatches.taken)) {
      const current = await cloudNamed(context.clouds, machine.iaas).lookUp(machine, signal);
      if (current && belongsToAnother(context.clouds, machine, current.labels))
        taken.push(transition(machine, 'released'));
    }
    for (const { machine, evidence } of withinBudget(vanished(context, reading))) {
      const cloud = cloudNamed(context.clouds, machine.iaas);
      if (await cloud.lookUp(machine, signal)) continue;
      // A member that was detached or put on standby still runs, so its node is left in the cluster.
      const outside = machine.metadata.group && (await cloud.driver.get(machine.cloudId ?? '', signal));
      if (outside && outside.state === 'running')
        gone.push(transition(machine, 'gone', { evidence: { ...evidence, ground: 'left-group', cloud: 'running' } }));
      else if (evidence.ground === 'gone') gone.push(transition(machine, 'forgetting', { evidence }));
    }
  } catch {
    // The rest wait until the cloud answers.
  }
  const names = (changes: MachineChange[]): string => listSome(changes.map(({ key }) => key));
  const reasons = [
    gone.length > 0 && { code: 'vanished', message: `The cloud no longer has ${names(gone)}.` },
    taken.length > 0 && { code: 'taken-over', message: `Another installation has adopted ${names(taken)}.` },
  ].filter((reason) => reason !== false);
  if (reasons.length === 0) return undefined;
  return { kind: 'machine', action: 'forget', reasons, changes: [...gone, ...taken], more: true };
}

const forgetting = (node: string): BackoffSubject => ({ action: 'resume', scope: { node } });

/** Takes the nodes of members that were deleted before the ledger had them out of the cluster. */
export function strangersDecision({ record, deadStrangers = [], provisioner, watch }: Reading): Decision | undefined {
  if (record.events.some(({ running, action }) => running && action === 'forget')) return undefined;
  const due = withinBudget(
    deadStrangers.filter(({ node }) => !isWaiting(record.state.backoffs?.[backoffKey(forgetting(node))], watch.now)),
  );
  if (due.length === 0) return undefined;
  const work = async (job: Job): Promise<void> => {
    const cluster = provisionerNamed(job.context, provisioner).provisioner;
    for (const { node, evidence } of due) {
      job.subjects.add(node);
      try {
        await job.event.recordEvidence(node, evidence);
        await cluster.forget({ id: node, pool: record.pool }, job.actionContext(job.signal));
        await job.event.step(`node ${node} is out of the cluster`);
        await job.backoffs.reset(({ scope }) => scope?.node === node);
      } catch (error) {
        job.checkHolding();
        await job.backoffs.raise(forgetting(node), messageOf(error));
        await job.fail(node, `not forgotten: ${messageOf(error)}`);
      }
    }
  };
  const message = `The cloud has no machine for the dead ${listSome(due.map(({ node }) => node))}.`;
  return { ...upkeep('forget', 'vanished', message), work };
}
