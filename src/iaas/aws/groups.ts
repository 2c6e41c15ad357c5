import { randomUUID } from 'node:crypto';
import type { GroupSizes } from '../../model/machine.js';
import { hasCode, IaasError } from '../../plugin/errors.js';
import { withRetry } from '../../plugin/retry.js';
import type { Clock } from '../../util/clock.js';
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
import { beganTerminating, failedLaunch, isLaunching } from './activities.js';
import type { Api } from './api.js';
import { BUSY, THROTTLED } from './errors.js';
import { aboutGroup, type GroupReader, type GroupView, isSuspended } from './group-reader.js';
import { checkImages } from './image-check.js';
import type { Instances } from './instances.js';
import type { Lookups } from './lookups.js';
import { membersOf, standingOf } from './members.js';
import { anyReply, removalReply, updateReply } from './replies.js';
import { type AcceptedResize, ResizeWatch } from './resize-watch.js';

const BUSY_POLL_MS = 10_000;
const LONGEST_BUSY_MS = 600_000;
/** How far AWS's clock may be behind ours. */
const SKEW_MS = 300_000;
const REFUSALS = [BUSY, THROTTLED];
/** A provider id, with or without its zone, or a host name that begins with the id. */
const INSTANCE = /^(?:aws:\/\/\/(?:([\w-]+)\/)?)?(i-[0-9a-f]{8,17})(?:\.|$)/;

interface Parts {
  region: string;
  api: Api;
  reader: GroupReader;
  instances: Instances;
  lookups: Lookups;
  clock: Clock;
}

/** Auto Scaling groups, by their name, and EKS node groups, as `CLUSTER/NODEGROUP`. */
export class AwsGroups implements GroupDriver {
  /** AWS refuses a request 15 minutes after its date at the latest. */
  readonly lateSeconds = 16 * 60;

  constructor(private readonly parts: Parts) {}

  read(group: string, signal: AbortSignal): Promise<Group> {
    const { reader, instances } = this.parts;
    return aboutGroup(group, async () => {
      const view = await reader.view(group, signal);
      const [members, updating] = await Promise.all([
        membersOf(view, instances, signal),
        reader.busyWith(view, signal),
      ]);
      const isPaused = isSuspended(view.scalingGroup, 'Launch');
      return { ...view.sizes, members, ...(updating && { updating }), ...(isPaused && { paused: true }) };
    });
  }

  resize(
    group: string,
    sizes: Partial<GroupSizes>,
    signal: AbortSignal,
    from?: number,
    escort?: Escort,
  ): Promise<Resize> {
    const { api, reader, clock } = this.parts;
    // One token for every try, or EKS would take a repeat for a second update.
    const token = randomUUID();
    const attempt = async (): Promise<Resize> => {
      const view = await reader.view(group, signal);
      const after = sizesAfter(group, view.sizes, sizes);
      const warnings = await this.review(view, after, signal);
      const since = new Date(clock.now());
      const send = async (): Promise<AcceptedResize['eks']> => {
        // Read again, as the AMI check takes several requests.
        if (from !== undefined) requireDesired(group, (await reader.view(group, signal)).sizes, from);
        const sending = { escort, refusals: REFUSALS, once: from !== undefined };
        return sendEscorted(() => this.send(view, sizes, token, signal), sending);
      };
      const eks = await withRetry(send, { clock, signal });
      const watch = new ResizeWatch(api, reader, clock, { group, desired: after.desired, since, eks });
      return { warnings, wait: (progress, signal) => aboutGroup(group, () => watch.wait(progress, signal)) };
    };
    return aboutGroup(group, () => this.onceFree(attempt, signal));
  }

  setLaunching(group: string, isOn: boolean, signal: AbortSignal, escort?: Escort): Promise<void> {
    const { api, reader, clock } = this.parts;
    return aboutGroup(group, async () => {
      const { location } = await reader.view(group, signal);
      // Its answer to a resize does not say that the size has landed, so nothing tells when to resume.
      if (location.kind === 'managed')
        throw new IaasError('fatal', "a managed node group's launches are EKS's to pause");
      const input = { AutoScalingGroupName: location.scalingGroupName, ScalingProcesses: ['Launch'] };
      const request = (): Promise<unknown> =>
        api.autoScaling.once([isOn ? 'ResumeProcesses' : 'SuspendProcesses', input, anyReply], signal);
      await withRetry(() => sendEscorted(request, { escort, refusals: REFUSALS, once: true }), { clock, signal });
    });
  }

  occupancy(group: string, signal: AbortSignal): Promise<number | undefined> {
    const { api, reader, clock } = this.parts;
    return aboutGroup(group, async () => {
      const { scalingGroup: before } = await reader.view(group, signal);
      if (!before || !isSuspended(before, 'Launch')) return undefined;
      if (await isLaunching(api, before, new Date(clock.now()), signal)) return undefined;
      // Read again, for a launch that ended in between. A stopped member still fills its place.
      const { scalingGroup } = await reader.view(group, signal);
      if ((scalingGroup?.DesiredCapacityType ?? 'units') !== 'units') return undefined;
      const counted = scalingGroup?.Instances.filter((one) => ['starting', 'serving'].includes(standingOf(one)));
      return counted?.reduce((sum, one) => sum + Number(one.WeightedCapacity ?? 1), 0);
    });
  }

  memberIdOf({ name, providerId }: { name: string; providerId?: string }): string | undefined {
    const { region } = this.parts;
    const [, zone = region, id] = INSTANCE.exec(providerId ?? '') ?? INSTANCE.exec(name) ?? [];
    return zone.startsWith(region) ? id : undefined;
  }

  launchFailure(group: string, since: Date, signal: AbortSignal): Promise<GroupFailure | undefined> {
    return aboutGroup(group, async () => {
      const { scalingGroup } = await this.parts.reader.view(group, signal);
      return scalingGroup && failedLaunch(this.parts.api, scalingGroup, since, signal);
    });
  }

  remove(group: string, id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const { api, reader, clock } = this.parts;
    const since = new Date(clock.now() - SKEW_MS);
    const input = { InstanceId: id, ShouldDecrementDesiredCapacity: true };
    const attempt = async (): Promise<void> => {
      const view = await reader.view(group, signal);
      if (!(await this.mustRemove(view, { id, since }, signal))) return;
      await confirm?.();
      try {
        await api.autoScaling.once(['TerminateInstanceInAutoScalingGroup', input, removalReply], signal);
      } catch (error) {
        // This code covers a missing instance and a broken bound alike.
        if (!hasCode(error, /^ValidationError$/) || !/instance id not found/i.test(error.message)) throw error;
      }
    };
    return aboutGroup(group, () => withRetry(attempt, { clock, signal }));
  }

  /** Whether the call is still to be sent. Throws if the member must stay. */
  private async mustRemove(
    view: GroupView,
    removal: { id: string; since: Date },
    signal: AbortSignal,
  ): Promise<boolean> {
    const { api, reader, instances } = this.parts;
    const { scalingGroup, sizes } = view;
    const { id } = removal;
    const only = scalingGroup && {
      ...scalingGroup,
      Instances: scalingGroup.Instances.filter((one) => one.InstanceId === id),
    };
    const member = (await membersOf({ ...view, scalingGroup: only }, instances, signal)).find((one) => one.id === id);
    if (!member || member.state === 'deleting') return false;
    // The group may go on showing a member in service for a moment after an earlier call was accepted.
    if (scalingGroup && (await beganTerminating(api, scalingGroup, removal, signal))) return false;
    if (member.protected) throw new IaasError('fatal', `${id} is protected from scale-in; turn that off first`);
    if (sizes.desired <= sizes.min) {
      throw new IaasError('fatal', `removing ${id} would take it below its min of ${sizes.min}; lower min first`);
    }
    const busy = await reader.busyWith(view, signal);
    if (busy) throw new IaasError('retry', `${id} can't be removed while ${busy}`);
    return true;
  }

  /** Runs the AMI check before a raise, and gives the resize's warnings. Shrinking needs no AMI. */
  private async review({ sizes, scalingGroup }: GroupView, after: GroupSizes, signal: AbortSignal): Promise<string[]> {
    const warnings: string[] = [];
    if (after.desired < sizes.desired)
      warnings.push('the group itself picks the members to end; poolscale drains none of them');
    if (after.desired > sizes.desired && isSuspended(scalingGroup, 'Launch')) {
      warnings.push('its Launch process is suspended, so it launches nothing until that is resumed');
    }
    if (after.desired <= sizes.desired && after.min <= sizes.min && after.max <= sizes.max) return warnings;
    if (!scalingGroup) return [...warnings, 'its Auto Scaling group does not exist, so its AMI was not checked'];
    return [...warnings, ...(await checkImages(scalingGroup, this.parts.lookups, this.parts.clock.now(), signal))];
  }

  private async send(
    { location }: GroupView,
    { min, max, desired }: Partial<GroupSizes>,
    clientRequestToken: string,
    signal: AbortSignal,
  ): Promise<AcceptedResize['eks']> {
    const { autoScaling, eks } = this.parts.api;
    if (location.kind !== 'managed') {
      const input = {
        AutoScalingGroupName: location.scalingGroupName,
        MinSize: min,
        MaxSize: max,
        DesiredCapacity: desired,
      };
      await autoScaling.once(['UpdateAutoScalingGroup', input, anyReply], signal);
      return undefined;
    }
    const input = {
      ...location.eks,
      scalingConfig: { minSize: min, maxSize: max, desiredSize: desired },
      clientRequestToken,
    };
    const { update } = await eks.once(['UpdateNodegroupConfig', input, updateReply], signal);
    return { name: location.eks, update };
  }

  private async onceFree<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
    const { clock } = this.parts;
    for (const deadline = clock.now() + LONGEST_BUSY_MS; ; await clock.sleep(BUSY_POLL_MS, signal)) {
      try {
        return await attempt();
      } catch (error) {
        if (!hasCode(error, BUSY) || clock.now() >= deadline) throw error;
      }
    }
  }
}
