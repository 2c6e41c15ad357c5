import type { GroupSizes } from '../../model/machine.js';
import { IaasError, kindOf } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import type { Confirm } from '../driver.js';
import {
  type Escort,
  type Group,
  type GroupDriver,
  type GroupFailure,
  requireDesired,
  type Resize,
  sendEscorted,
  sizesAfter,
} from '../group.js';
import { activitiesSince, failureOf, hasEnded, hasFailed, isLaunch, POLL_MS } from './activities.js';
import type { Api } from './api.js';
import { whenFree } from './busy.js';
import { BUSY } from './errors.js';
import { type GroupReader, isDisabled, sizesOf, standingOf } from './group-reader.js';
import { instanceIdOf, instanceIdsIn } from './ids.js';
import type { Instances } from './instances.js';
import { Removal } from './removal.js';
import type { Activity, ScalingGroup } from './replies.js';

const LARGEST_SIZE = 2000;
/** Tencent refuses a request whose time is further from its own than this. */
const SKEW_MS = 300_000;
/** How long a read may still show the size from before a resize. */
const LAG_MS = 60_000;
const REFUSALS = [BUSY, /^RequestLimitExceeded/];
const DISABLED = 'is disabled, so it launches and ends nothing; enable it';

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

  constructor(private readonly parts: { api: Api; reader: GroupReader; instances: Instances }) {}

  async read(id: string, signal: AbortSignal): Promise<Group> {
    const { reader } = this.parts;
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
    const { api, reader } = this.parts;
    const { clock, log } = api.context;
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
      return { warnings, wait: (progress, signal) => this.follow(target, progress, signal) };
    };
    return whenFree(api, attempt, signal);
  }

  async setLaunching(group: string, isOn: boolean, signal: AbortSignal, escort?: Escort): Promise<void> {
    const { api } = this.parts;
    const action = isOn ? 'as:EnableAutoScalingGroup' : 'as:DisableAutoScalingGroup';
    const request = (): Promise<unknown> => api.once(action, { AutoScalingGroupId: group }, signal);
    await whenFree(api, () => sendEscorted(request, { escort, refusals: REFUSALS, once: true }), signal);
  }

  async occupancy(id: string, signal: AbortSignal): Promise<number | undefined> {
    const { reader } = this.parts;
    const group = await reader.group(id, signal);
    if (!isDisabled(group) || group.InActivityStatus === 'IN_ACTIVITY') return undefined;
    return (await reader.members(id, signal)).filter((member) => standingOf(member) !== 'outside').length;
  }

  memberIdOf({ name, providerId }: { name: string; providerId?: string }): string | undefined {
    const [id] = instanceIdsIn(`${providerId} ${name}`);
    return id?.length === 'ins-abcd1234'.length && (providerId?.endsWith(`/${id}`) || name === id) ? id : undefined;
  }

  async launchFailure(group: string, since: Date, signal: AbortSignal): Promise<GroupFailure | undefined> {
    const { api, reader } = this.parts;
    if (isDisabled(await reader.group(group, signal))) return { kind: 'fatal', message: `group ${group} ${DISABLED}` };
    const failed = (await activitiesSince(api, group, since, signal)).find((one) => isLaunch(one) && hasFailed(one));
    if (!failed) return undefined;
    const { kind, message } = failureOf(failed);
    return { kind, message };
  }

  async remove(group: string, id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    await new Removal(this.parts, group, instanceIdOf(id), signal).run(confirm);
  }

  private recent(group: string, time: number, signal: AbortSignal): Promise<Activity[]> {
    return activitiesSince(this.parts.api, group, new Date(time - SKEW_MS), signal);
  }

  private async follow(target: Target, progress: (message: string) => void, signal: AbortSignal): Promise<void> {
    for (let told = ''; ; await this.parts.api.context.clock.sleep(POLL_MS, signal)) {
      let state = { reached: false, message: '' };
      try {
        state = await this.progressOf(target, signal);
      } catch (error) {
        if (kindOf(error) !== 'retry') throw error;
        state.message = `waiting for Tencent to answer: ${messageOf(error)}`;
      }
      if (state.message !== told) progress((told = state.message));
      if (state.reached) return;
    }
  }

  private async progressOf(target: Target, signal: AbortSignal): Promise<{ reached: boolean; message: string }> {
    const { api, reader } = this.parts;
    const { group: id, desired, sentAt, earlier } = target;
    const group = await reader.group(id, signal);
    const standings = (await reader.members(id, signal)).map(standingOf);
    const serving = standings.filter((standing) => standing === 'serving').length;
    const starting = standings.filter((standing) => standing === 'starting').length;
    const message = `${serving} of ${desired} in service${starting > 0 ? `, ${starting} starting` : ''}`;
    const agreed = group.DesiredCapacity === desired;
    if (agreed && serving === desired && starting === 0) return { reached: true, message };

    if (isDisabled(group)) throw new IaasError('fatal', `group ${id} ${DISABLED}`);
    const own = (await this.recent(id, sentAt, signal)).filter(({ ActivityId }) => !earlier.has(ActivityId));
    const failed = own.find((one) => hasFailed(one) && (isLaunch(one) || one.ActivityType === 'SCALE_IN'));
    if (failed) throw failureOf(failed);
    if (!agreed && api.context.clock.now() > sentAt + LAG_MS) {
      throw new IaasError(
        'fatal',
        `something else has resized group ${id} to ${group.DesiredCapacity}, not ${desired}`,
      );
    }
    return { reached: false, message };
  }
}
