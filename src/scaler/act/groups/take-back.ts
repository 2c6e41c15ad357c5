import type { Machine } from '../../../model/machine.js';
import { groupKey } from '../../../model/snapshot.js';
import { kindOf, UnsureError } from '../../../plugin/errors.js';
import { messageOf } from '../../../util/errors.js';
import { plural } from '../../../util/format.js';
import { isWaiting } from '../../backoff.js';
import { backoffKey, type BackoffSubject, type GroupRecord, type SizeRecord } from '../../pool-store.js';
import { openSizesOf, type PoolGroup, sizesIn, unfilledPlaces } from '../../read/groups.js';
import type { Reading } from '../../read/reading.js';
import { type Decision, upkeep } from '../decision.js';
import { type GroupCalls, outwaitSizes, withGroupLock } from './group-calls.js';
import type { Job } from '../job.js';

const ACTION = 'take-back';

const has = (records: GroupRecord[], kind: GroupRecord['kind']): boolean => records.some((one) => one.kind === kind);
const lowers = ({ size, from }: SizeRecord): boolean => size < from;
const subjectOf = ({ iaas, name }: PoolGroup): BackoffSubject => ({ action: 'resume', scope: { iaas, group: name } });

/** An awaited member needs its place. An unanswered removal could be mistaken for the lowering's landing. */
function isChanging({ state, removal }: Machine): boolean {
  return state === 'creating' || (state === 'destroying' && removal !== undefined && !removal.accepted);
}

/** Takes back a raise that launched no member, or lets a group launch again that was paused for that. */
export function takeBackDecision({ record, groups, plan, watch }: Reading): Decision | undefined {
  if (record.events.some(({ running, action }) => running && action === ACTION)) return undefined;
  for (const [key, group] of groups) {
    if (isWaiting(record.state.backoffs?.[backoffKey(subjectOf(group))], watch.now)) continue;
    const isWanted = plan?.add.some(({ metadata }) => groupKey(metadata) === key) ?? false;
    const message = whyTakeBack(group, isWanted);
    if (message === undefined) continue;
    return { ...upkeep(ACTION, 'unmet-raise', message, 'autoscale'), work: (job) => takeBack(job, group) };
  }
  return undefined;
}

function whyTakeBack(group: PoolGroup, isWanted: boolean): string | undefined {
  const { name, records, listing, machines } = group;
  if (records.length === 0 || !listing.group) return undefined;
  const open = openSizesOf(group);
  if (listing.group.paused)
    return has(records, 'pause') && !open.some(lowers) ? `An earlier event left group ${name} paused.` : undefined;
  const isBusy = listing.group.updating ?? (open.length > 0 || has(records, 'pause') || machines.some(isChanging));
  const unfilled = unfilledPlaces(group);
  if (isBusy || isWanted || !has(records, 'unmet') || unfilled <= 0) return undefined;
  return `Group ${name} was raised for ${plural(unfilled, 'member')} that it did not launch.`;
}

async function takeBack(job: Job, group: PoolGroup): Promise<void> {
  const { iaas, name } = group;
  const subject = subjectOf(group);
  try {
    await withGroupLock(job, { iaas, group: name }, job.signal, async (calls) => {
      await resumeIfLeftPaused(job, calls);
      await lowerToMembers(job, calls);
    });
    await job.backoffs.reset((one) => backoffKey(one) === backoffKey(subject));
  } catch (error) {
    job.checkHolding();
    await job.backoffs.raise(subject, messageOf(error));
    await job.fail(`group ${name}`, messageOf(error));
  }
  job.cloudOf({ iaas }).inventoryOf(name).expire();
}

/** For the holder of the group's lock. */
export async function resumeIfLeftPaused(job: Job, calls: GroupCalls): Promise<void> {
  const { group } = calls.of;
  const records = await calls.records();
  if (!has(records, 'pause') || sizesIn(records).some(lowers)) return;
  if (!(await calls.cloud.readGroup(group, job.heldSignal)).paused) return;
  await calls.resume(job.heldSignal);
  await job.event.step(`group ${group} launches members again`);
}

/**
 * A group with more members than its size ends some of its own choosing. So it launches none from before they are counted
 * until the lower size has landed or no longer can.
 */
async function lowerToMembers(job: Job, calls: GroupCalls): Promise<void> {
  const { context, heldSignal: signal } = job;
  const { cloud } = calls;
  const { iaas, group: name } = calls.of;
  const records = await calls.records();
  const entries = (await context.ledger.list()).filter(
    ({ state, metadata }) => metadata.iaas === iaas && metadata.group === name && state !== 'forgetting',
  );
  if (records.length === 0 || records.some(({ kind }) => kind !== 'unmet') || entries.some(isChanging)) return;
  // Someone else has paused it, and may resume it at any moment.
  if ((await cloud.readGroup(name, signal)).paused) return;
  let pause: GroupRecord;
  try {
    // It changes nothing, and shows that the policy lets a pause be ended.
    await calls.resume(signal);
    pause = await calls.pause(signal);
  } catch (error) {
    if (kindOf(error) !== 'fatal' || error instanceof UnsureError) throw error;
    await calls.strike(records);
    const outcome = 'its size stays raised, and a member that comes late is taken in and removed like any other';
    throw new Error(`${outcome}: ${messageOf(error)}`, { cause: error });
  }
  try {
    const occupied = await cloud.groups.occupancy(name, signal);
    if (occupied === undefined) throw new Error('it may be launching a member, so its size stays for now');
    const { min, desired: from } = await cloud.readGroup(name, signal);
    // A member that the cloud leaves out is taken to be there still.
    const desired = Math.max(min, occupied, entries.filter(({ removal }) => !removal?.accepted).length);
    if (desired < from) {
      await job.event.step(`lowering group ${name} from ${from} to ${desired} while it launches nothing`);
      await calls.resize({ desired }, { from, exactly: true }, signal);
    }
    if (desired <= Math.max(min, occupied)) await calls.strike(records);
    else throw new Error('it shows fewer members than the ledger has');
  } finally {
    if (!(await outwaitSizes(job, calls, signal)).some(lowers)) {
      await calls.resume(signal);
      await calls.strike([pause]);
    }
  }
}
