import type { GroupSizes } from '../../model/machine.js';
import { hasCode, IaasError, ignore } from '../../plugin/errors.js';
import type { Confirm } from '../driver.js';
import {
  type Escort,
  type Group,
  type GroupDriver,
  type GroupFailure,
  inService,
  requireDesired,
  type Resize,
  type ResizeStep,
  sendEscorted,
  sizesAfter,
  waitForResize,
} from '../group.js';
import {
  activitiesSince,
  awaitActivity,
  BusyError,
  failureOf,
  hasEnded,
  hasFailed,
  isLaunch,
  POLL_MS,
  pollFor,
  whenFree,
} from './activities.js';
import type { Api } from './api.js';
import { BUSY } from './errors.js';
import { type GroupReader, isDisabled, protectionOf, sizesOf, standingOf, stopsMembers } from './group-reader.js';
import { instanceIdOf, instanceIdsIn } from './ids.js';
import type { Instances } from './instances.js';
import type { Activity, ScalingGroup } from './replies.js';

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

/** Waits for the end of what Tencent has accepted. */
type FollowUp = () => Promise<unknown>;

/** A resize names no activity, so its own are those that had not ended before it. */
interface Target {
  group: string;
  desired: number;
  sentAt: number;
  earlier: Set<string>;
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
export class TencentGroups implements GroupDriver {
  readonly lateSeconds = SKEW_MS / 1000 + 60;

  constructor(
    private readonly api: Api,
    private readonly reader: GroupReader,
    private readonly instances: Instances,
  ) {}

  async read(id: string, signal: AbortSignal): Promise<Group> {
    const { reader } = this;
    const group = await reader.group(id, signal);
    const [members, updating] = await Promise.all([reader.machines(id, signal), reader.busyWith(group, signal)]);
    return { ...sizesOf(group), members, updating, ...(isDisabled(group) && { paused: true }) };
  }

  resize(
    group: string,
    sizes: Partial<GroupSizes>,
    signal: AbortSignal,
    from?: number,
    escort?: Escort,
  ): Promise<Resize> {
    const { api, reader } = this;
    const { clock, log } = api;
    let earlier: Set<string> | undefined;
    const attempt = async (): Promise<Resize> => {
      const { desired, warnings } = reviewResize(await reader.group(group, signal), sizes);
      const sentAt = clock.now();
      const recent = earlier ? [] : await this.recent(group, sentAt, signal);
      earlier ??= new Set(recent.filter(hasEnded).map(({ ActivityId }) => ActivityId));
      const { min: MinSize, max: MaxSize, desired: DesiredCapacity } = sizes;
      const input = { AutoScalingGroupId: group, MinSize, MaxSize, DesiredCapacity };
      if (from !== undefined) requireDesired(group, sizesOf(await reader.group(group, signal)), from);
      const sending = { escort, refusals: REFUSALS, once: from !== undefined };
      const { RequestId } = await sendEscorted(() => api.once('as:ModifyAutoScalingGroup', input, signal), sending);
      log.info({ group, ...sizes, requestId: RequestId }, 'Tencent accepted a resize');
      const target = { group, desired, sentAt, earlier };
      return { warnings, wait: waitForResize((signal) => this.progressOf(target, signal), { clock, ...RESIZE_POLLS }) };
    };
    return whenFree(api, attempt, signal);
  }

  async setLaunching(group: string, isOn: boolean, signal: AbortSignal, escort?: Escort): Promise<void> {
    const { api } = this;
    const action = isOn ? 'as:EnableAutoScalingGroup' : 'as:DisableAutoScalingGroup';
    const request = (): Promise<unknown> => api.once(action, { AutoScalingGroupId: group }, signal);
    await whenFree(api, () => sendEscorted(request, { escort, refusals: REFUSALS, once: true }), signal);
  }

  async occupancy(id: string, signal: AbortSignal): Promise<number | undefined> {
    const { reader } = this;
    const group = await reader.group(id, signal);
    if (!isDisabled(group) || group.InActivityStatus === 'IN_ACTIVITY') return undefined;
    return (await reader.members(id, signal)).filter((member) => standingOf(member) !== 'outside').length;
  }

  memberIdOf({ name, providerId }: { name: string; providerId?: string }): string | undefined {
    const [id] = instanceIdsIn(`${providerId} ${name}`);
    return id?.length === 'ins-abcd1234'.length && (providerId?.endsWith(`/${id}`) || name === id) ? id : undefined;
  }

  async launchFailure(group: string, since: Date, signal: AbortSignal): Promise<GroupFailure | undefined> {
    const { api, reader } = this;
    if (isDisabled(await reader.group(group, signal))) return { kind: 'fatal', message: `group ${group} ${DISABLED}` };
    const failed = (await activitiesSince(api, group, since, signal)).find((one) => isLaunch(one) && hasFailed(one));
    if (!failed) return undefined;
    const { kind, message } = failureOf(failed);
    return { kind, message };
  }

  /** The member is stopped where the group wakes stopped members, and else destroyed. */
  async remove(group: string, reference: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const id = instanceIdOf(reference);
    const followUp = await whenFree(this.api, () => this.sendRemoval(group, id, signal, confirm), signal);
    await followUp?.();
  }

  private async sendRemoval(
    groupId: string,
    id: string,
    signal: AbortSignal,
    confirm?: Confirm,
  ): Promise<FollowUp | undefined> {
    const { api, reader } = this;
    const group = await reader.group(groupId, signal);
    if (!(await this.mustRemove(group, id, signal))) return undefined;
    await confirm?.();
    if (!stopsMembers(group) && (await reader.cluster?.deleteNode(id, signal))) {
      // TKE names no activity, and tells the group in its own time.
      const hasLeft = async (): Promise<true | undefined> =>
        (await reader.member(groupId, id, signal)) ? undefined : true;
      return () => pollFor(api, `TKE's deletion of ${id}`, hasLeft, signal);
    }
    const input = { AutoScalingGroupId: groupId, InstanceIds: [id] };
    const request = stopsMembers(group)
      ? this.stop(groupId, id, signal)
      : api.once('as:RemoveInstances', input, signal);
    const started = await request.catch(ignore(NO_MEMBER));
    return started && (() => awaitActivity(api, started.ActivityId, signal));
  }

  /** Whether the call is still to be sent. Throws if the member must stay. */
  private async mustRemove(group: ScalingGroup, id: string, signal: AbortSignal): Promise<boolean> {
    const { reader, instances } = this;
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
  private async stop(AutoScalingGroupId: string, id: string, signal: AbortSignal): Promise<{ ActivityId: string }> {
    const { api } = this;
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
        api.log.warn(`${id} is still charged for while it is stopped: ${error.message}`);
        return activity;
      }
    }
  }

  private recent(group: string, time: number, signal: AbortSignal): Promise<Activity[]> {
    return activitiesSince(this.api, group, new Date(time - SKEW_MS), signal);
  }

  private async progressOf(target: Target, signal: AbortSignal): Promise<ResizeStep> {
    const { api, reader } = this;
    const { group: id, desired, sentAt, earlier } = target;
    const group = await reader.group(id, signal);
    const standings = (await reader.members(id, signal)).map(standingOf);
    const serving = standings.filter((standing) => standing === 'serving').length;
    const starting = standings.filter((standing) => standing === 'starting').length;
    const message = inService(serving, starting, desired);
    const agreed = group.DesiredCapacity === desired;
    if (agreed && serving === desired && starting === 0) return { done: true, message };

    if (isDisabled(group)) throw new IaasError('fatal', `group ${id} ${DISABLED}`);
    const own = (await this.recent(id, sentAt, signal)).filter(({ ActivityId }) => !earlier.has(ActivityId));
    const failed = own.find((one) => hasFailed(one) && (isLaunch(one) || one.ActivityType === 'SCALE_IN'));
    if (failed) throw failureOf(failed);
    if (!agreed && api.clock.now() > sentAt + LAG_MS) {
      throw new IaasError(
        'fatal',
        `something else has resized group ${id} to ${group.DesiredCapacity}, not ${desired}`,
      );
    }
    return { message };
  }
}
