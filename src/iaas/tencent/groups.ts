import type { GroupSizes } from '../../model/machine.js';
import { hasCode, IaasError, ignore, kindOf } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import { formatDuration, truncate } from '../../util/format.js';
import {
  type GroupDriver,
  inService,
  type Look,
  requireDesired,
  type Resize,
  sendEscorted,
  sizesAfter,
  waitForResize,
} from '../group.js';
import { type Api, BUSY, filter, kindOfFailure } from './api.js';
import { type GroupReader, isDisabled, protectionOf, sizesOf, standingOf, stopsMembers } from './group-reader.js';
import { instanceIdOf, instanceIdsIn } from './ids.js';
import type { Instances } from './instances.js';
import type { Activity, ScalingGroup } from './replies.js';

const POLL_MS = 2000;
const BUSY_PAUSE_MS = 5000;
const LONGEST_ACTIVITY_MS = 1_200_000;
const LARGEST_SIZE = 2000;
/** Tencent refuses a request whose time is further from its own than this. */
const SKEW_MS = 300_000;
/** How long a read may still show the size from before a resize. */
const LAG_MS = 60_000;
const RESIZE_POLLS = { firstMs: POLL_MS, longestMs: POLL_MS, unreadable: 'waiting for Tencent to answer' };
const REFUSALS = [BUSY, /^RequestLimitExceeded/];
const NO_MEMBER = /^ResourceNotFound\.Instances(NotFound|NotInAutoScalingGroup)$/;
const CHARGING_REFUSED =
  /^ResourceUnavailable\.(InstanceNotSupportStopCharging|StoppedInstanceWithInconsistentChargingMode)$/;
const DISABLED = 'is disabled, so it launches and ends nothing; enable it';

const hasEnded = ({ StatusCode }: Activity): boolean => StatusCode !== 'INIT' && StatusCode !== 'RUNNING';
const hasFailed = (activity: Activity): boolean => hasEnded(activity) && activity.StatusCode !== 'SUCCESSFUL';
const isLaunch = ({ ActivityType }: Activity): boolean =>
  ActivityType === 'SCALE_OUT' || ActivityType === 'START_INSTANCES';

function failureOf(activity: Activity): IaasError {
  const { ActivityId, StatusCode, StatusMessageSimplified, StatusMessage } = activity;
  const codes = [...new Set(activity.DetailedStatusMessageSet.flatMap(({ Code }) => Code ?? []))];
  const reason = StatusMessageSimplified ?? StatusMessage ?? 'no reason given';
  const details = truncate(codes.length > 0 ? `${reason} (${codes.join(', ')})` : reason, 400);
  return new IaasError(kindOfFailure(codes, reason), `activity ${ActivityId} is ${StatusCode}: ${details}`);
}

/** Tencent keeps times in whole seconds, so the second that `since` falls in counts. */
async function activitiesSince(api: Api, group: string, since: Date, signal: AbortSignal): Promise<Activity[]> {
  const from = since.toISOString().replace(/\.\d+Z$/, 'Z');
  const input = { Filters: [filter('auto-scaling-group-id', group)], StartTime: from };
  const found = await api.all('as:DescribeAutoScalingActivities', input, signal);
  return found.filter(({ StartTime }) => !StartTime || StartTime >= new Date(from));
}

/** The first thing that `look` finds. It polls through failed reads, since the work goes on whether or not it is seen. */
async function pollFor<T>(api: Api, what: string, look: () => Promise<T | undefined>, signal: AbortSignal): Promise<T> {
  const { clock } = api;
  let trouble = '';
  for (const giveUpAt = clock.now() + LONGEST_ACTIVITY_MS; clock.now() < giveUpAt; await clock.sleep(POLL_MS, signal)) {
    try {
      const found = await look();
      if (found !== undefined) return found;
      trouble = '';
    } catch (error) {
      if (!kindOf(error)) throw error;
      trouble = `; ${messageOf(error)}`;
    }
  }
  throw new IaasError('retry', `${what} has not ended after ${formatDuration(LONGEST_ACTIVITY_MS / 1000)}${trouble}`);
}

async function awaitActivity(api: Api, id: string, signal: AbortSignal): Promise<void> {
  const look = async (): Promise<Activity | undefined> => {
    const { items } = await api.once('as:DescribeAutoScalingActivities', { ActivityIds: [id] }, signal);
    return items.find((activity) => activity.ActivityId === id && hasEnded(activity));
  };
  const ended = await pollFor(api, `activity ${id}`, look, signal);
  if (hasFailed(ended)) throw failureOf(ended);
}

/** The group has shown that it is busy, before Tencent had to say so. */
class BusyError extends IaasError {}

/** Changes a group, which runs one activity at a time. A busy one is waited out; other passing faults get five tries. */
async function whenFree<T>(api: Api, attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  const { clock } = api;
  const isBusy = (error: unknown): boolean => error instanceof BusyError || hasCode(error, BUSY);
  // The pause lets a call whose reply was lost show in the next read.
  const askForPause = (error: unknown): never => {
    throw kindOf(error) === 'retry' && !isBusy(error) ? new IaasError('retry', messageOf(error), BUSY_PAUSE_MS) : error;
  };
  for (const giveUpAt = clock.now() + LONGEST_ACTIVITY_MS; ; await clock.sleep(BUSY_PAUSE_MS, signal)) {
    try {
      return await api.retry(() => attempt().catch(askForPause), signal, { except: isBusy });
    } catch (error) {
      if (!isBusy(error) || clock.now() >= giveUpAt) throw error;
    }
  }
}

/** `false` if the instance is no node of the config's TKE cluster. The call succeeds even where the deletion does not. */
async function deleteNode(api: Api, id: string, force: boolean, signal: AbortSignal): Promise<boolean> {
  const { clusterId: ClusterId } = api.settings;
  if (!ClusterId) return false;
  const input = { ClusterId, InstanceIds: [id], InstanceDeleteMode: 'terminate', ...(force && { ForceDelete: true }) };
  const reply = await api.once('tke:DeleteClusterInstances', input, signal);
  if (!reply.FailedInstanceIds.includes(id)) return !reply.NotFoundInstanceIds.includes(id);
  throw new IaasError('retry', `TKE failed to delete ${id} from the cluster ${ClusterId}`);
}

function reviewResize(group: ScalingGroup, given: Partial<GroupSizes>): { desired: number; warnings: string[] } {
  const { AutoScalingGroupId: id, DesiredCapacity: before } = group;
  const { max, desired } = sizesAfter(id, sizesOf(group), given);
  const refusal = (problem: string): IaasError => new IaasError('fatal', `group ${id} can't be resized: ${problem}`);
  if (max > LARGEST_SIZE) throw refusal(`max ${max} is above Tencent's ${LARGEST_SIZE}; lower it`);
  if (given.desired === undefined && desired !== before && !group.ServiceSettings?.DesiredCapacitySyncWithMaxMinSize) {
    throw refusal(`its desired ${before} would be outside min and max; give desired too`);
  }
  const warnings = isDisabled(group) ? [`the group ${DISABLED}`] : [];
  if (desired < before) warnings.push('the group picks the members to destroy, and poolscale drains none of them');
  return { desired, warnings };
}

/** Auto Scaling groups, TKE's node pools among them, by their id. */
export function groupDriver(api: Api, reader: GroupReader, instances: Instances): GroupDriver {
  const { clock, log } = api;

  /** Whether the call is still to be sent. Throws if the member must stay. */
  async function mustRemove(group: ScalingGroup, id: string, signal: AbortSignal): Promise<boolean> {
    const groupId = group.AutoScalingGroupId;
    const member = await reader.member(groupId, id, signal);
    if (!member) return false;
    const [instance] = await instances.withIds([id], signal);
    if (instance?.InstanceState === 'TERMINATING') return false;
    const stays = (reason: string): IaasError => new IaasError('fatal', `${id} of group ${groupId} ${reason}`);
    const protection = protectionOf(member, instance);
    if (protection) throw stays(protection);
    if (isDisabled(group)) throw stays("can't be removed while the group is disabled; enable it");
    const busy = await reader.busyWith(group, signal);
    if (busy) throw new BusyError('retry', `${id} can't be removed from group ${groupId} while ${busy}`);
    if (group.DesiredCapacity <= group.MinSize)
      throw stays(`is needed for the min of ${group.MinSize}; lower min first`);
    return true;
  }

  /** Without charges if Tencent allows that. A refusal that names only other instances earns it a second try. */
  async function stop(AutoScalingGroupId: string, id: string, signal: AbortSignal): Promise<{ ActivityId: string }> {
    const stopAs = (StoppedMode: string): Promise<{ ActivityId: string }> =>
      api.once('as:StopAutoScalingInstances', { AutoScalingGroupId, InstanceIds: [id], StoppedMode }, signal);
    for (let tries = 1; ; tries++) {
      try {
        return await stopAs('STOP_CHARGING');
      } catch (error) {
        if (!hasCode(error, CHARGING_REFUSED)) throw error;
        const named = instanceIdsIn(error.message);
        if (tries === 1 && named.length > 0 && !named.includes(id)) continue;
        const activity = await stopAs('KEEP_CHARGING');
        log.warn(`${id} is still charged for while it is stopped: ${error.message}`);
        return activity;
      }
    }
  }

  /** A resize names no activity, so its own are those that are not `earlier`: that had not ended before it. */
  function watchResize(id: string, desired: number, sentAt: number, earlier: Set<string>): Look {
    return async (signal) => {
      const group = await reader.group(id, signal);
      const standings = (await reader.members(id, signal)).map(standingOf);
      const serving = standings.filter((standing) => standing === 'serving').length;
      const starting = standings.filter((standing) => standing === 'starting').length;
      const message = inService(serving, starting, desired);
      const agreed = group.DesiredCapacity === desired;
      if (agreed && serving === desired && starting === 0) return { done: true, message };

      if (isDisabled(group)) throw new IaasError('fatal', `group ${id} ${DISABLED}`);
      const recent = await activitiesSince(api, id, new Date(sentAt - SKEW_MS), signal);
      const own = recent.filter(({ ActivityId }) => !earlier.has(ActivityId));
      const failed = own.find((one) => hasFailed(one) && (isLaunch(one) || one.ActivityType === 'SCALE_IN'));
      if (failed) throw failureOf(failed);
      if (!agreed && clock.now() > sentAt + LAG_MS) {
        throw new IaasError(
          'fatal',
          `something else has resized group ${id} to ${group.DesiredCapacity}, not ${desired}`,
        );
      }
      return { message };
    };
  }

  return {
    lateSeconds: SKEW_MS / 1000 + 60,
    async read(id, signal) {
      const group = await reader.group(id, signal);
      const [members, updating] = await Promise.all([reader.machines(id, signal), reader.busyWith(group, signal)]);
      return { ...sizesOf(group), members, updating, ...(isDisabled(group) && { paused: true }) };
    },

    resize(group, sizes, signal, from, escort) {
      let earlier: Set<string> | undefined;
      const attempt = async (): Promise<Resize> => {
        const { desired, warnings } = reviewResize(await reader.group(group, signal), sizes);
        const sentAt = clock.now();
        const before = earlier ? [] : await activitiesSince(api, group, new Date(sentAt - SKEW_MS), signal);
        earlier ??= new Set(before.filter(hasEnded).map(({ ActivityId }) => ActivityId));
        const { min: MinSize, max: MaxSize, desired: DesiredCapacity } = sizes;
        const input = { AutoScalingGroupId: group, MinSize, MaxSize, DesiredCapacity };
        if (from !== undefined) requireDesired(group, sizesOf(await reader.group(group, signal)), from);
        const sending = { escort, refusals: REFUSALS, once: from !== undefined };
        const { RequestId } = await sendEscorted(() => api.once('as:ModifyAutoScalingGroup', input, signal), sending);
        log.info({ group, ...sizes, requestId: RequestId }, 'Tencent accepted a resize');
        return {
          warnings,
          wait: waitForResize(watchResize(group, desired, sentAt, earlier), { clock, ...RESIZE_POLLS }),
        };
      };
      return whenFree(api, attempt, signal);
    },

    async setLaunching(group, isOn, signal, escort) {
      const action = isOn ? 'as:EnableAutoScalingGroup' : 'as:DisableAutoScalingGroup';
      const request = (): Promise<unknown> => api.once(action, { AutoScalingGroupId: group }, signal);
      await whenFree(api, () => sendEscorted(request, { escort, refusals: REFUSALS, once: true }), signal);
    },

    async occupancy(id, signal) {
      const group = await reader.group(id, signal);
      if (!isDisabled(group) || group.InActivityStatus === 'IN_ACTIVITY') return undefined;
      return (await reader.members(id, signal)).filter((member) => standingOf(member) !== 'outside').length;
    },

    memberIdOf({ name, providerId }) {
      const [id] = instanceIdsIn(`${providerId} ${name}`);
      return id?.length === 'ins-abcd1234'.length && (providerId?.endsWith(`/${id}`) || name === id) ? id : undefined;
    },

    async launchFailure(group, since, signal) {
      if (isDisabled(await reader.group(group, signal)))
        return { kind: 'fatal', message: `group ${group} ${DISABLED}` };
      const failed = (await activitiesSince(api, group, since, signal)).find((one) => isLaunch(one) && hasFailed(one));
      if (!failed) return undefined;
      const { kind, message } = failureOf(failed);
      return { kind, message };
    },

    /** The member is stopped where the group wakes stopped members, and else destroyed. */
    async remove(groupId, reference, signal, confirm, neverJoined = false) {
      const id = instanceIdOf(reference);
      // Gives a function that waits for the end of what Tencent has accepted.
      const send = async (): Promise<(() => Promise<unknown>) | undefined> => {
        const group = await reader.group(groupId, signal);
        if (!(await mustRemove(group, id, signal))) return undefined;
        await confirm?.();
        if (!stopsMembers(group) && (await deleteNode(api, id, neverJoined, signal))) {
          // TKE names no activity, and tells the group in its own time.
          const hasLeft = async (): Promise<true | undefined> =>
            (await reader.member(groupId, id, signal)) ? undefined : true;
          return () => pollFor(api, `TKE's deletion of ${id}`, hasLeft, signal);
        }
        const input = { AutoScalingGroupId: groupId, InstanceIds: [id] };
        const request = stopsMembers(group) ? stop(groupId, id, signal) : api.once('as:RemoveInstances', input, signal);
        const started = await request.catch(ignore(NO_MEMBER));
        return started && (() => awaitActivity(api, started.ActivityId, signal));
      };
      const wait = await whenFree(api, send, signal);
      await wait?.();
    },
  };
}
