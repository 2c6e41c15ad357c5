import { randomUUID } from 'node:crypto';
import type { GroupSizes } from '../../model/machine.js';
import { hasCode, IaasError } from '../../plugin/errors.js';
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
  waitForResize,
} from '../group.js';
import { type AcceptedResize, failedLaunch, isLaunching, ResizeWatch, terminations } from './activities.js';
import { type Api, BUSY, THROTTLED } from './api.js';
import { type GroupReader, type GroupView, isSuspended, membersOf, nameGroup, standingOf } from './group-reader.js';
import type { Instances } from './instances.js';
import type { Lookups } from './lookups.js';

const BUSY_POLL_MS = 10_000;
const LONGEST_BUSY_MS = 600_000;
/** How far AWS's clock may be behind ours. */
const SKEW_MS = 300_000;
const RESIZE_POLLS = { firstMs: 1000, longestMs: 10_000, unreadable: "the group can't be read at present" };
const REFUSALS = [BUSY, THROTTLED];
/** A provider id, with or without its zone, or a host name that begins with the id. */
const INSTANCE = /^(?:aws:\/\/\/(?:([\w-]+)\/)?)?(i-[0-9a-f]{8,17})(?:\.|$)/;

/** Auto Scaling groups, by their name, and EKS node groups, as `CLUSTER/NODEGROUP`. */
export class AwsGroups implements GroupDriver {
  /** AWS refuses a request 15 minutes after its date at the latest. */
  readonly lateSeconds = 16 * 60;

  constructor(
    private readonly api: Api,
    private readonly reader: GroupReader,
    private readonly instances: Instances,
    private readonly lookups: Lookups,
  ) {}

  read(group: string, signal: AbortSignal): Promise<Group> {
    const { reader, instances } = this;
    return reader.about(group, signal, async (view) => {
      const [members, updating] = await Promise.all([
        membersOf(view, instances, signal),
        reader.busyWith(view, signal),
      ]);
      const isPaused = isSuspended(view.scalingGroup, 'Launch');
      return { ...view.sizes, members, ...(updating && { updating }), ...(isPaused && { paused: true }) };
    });
  }

  async resize(
    group: string,
    sizes: Partial<GroupSizes>,
    signal: AbortSignal,
    from?: number,
    escort?: Escort,
  ): Promise<Resize> {
    const { api, reader } = this;
    const { clock } = api;
    // One token for every try, or EKS would take a repeat for a second update.
    const token = randomUUID();
    for (const deadline = clock.now() + LONGEST_BUSY_MS; ; await clock.sleep(BUSY_POLL_MS, signal)) {
      try {
        const view = await reader.view(group, signal);
        const after = sizesAfter(group, view.sizes, sizes);
        const warnings = await this.review(view, after, signal);
        const since = new Date(clock.now());
        const eks = await api.retry(async () => {
          // Read again, as the AMI check takes several requests.
          if (from !== undefined) requireDesired(group, (await reader.view(group, signal)).sizes, from);
          const sending = { escort, refusals: REFUSALS, once: from !== undefined };
          return sendEscorted(() => this.send(view, sizes, token, signal), sending);
        }, signal);
        const watch = new ResizeWatch(api, reader, { group, desired: after.desired, since, eks });
        const wait = waitForResize((signal) => watch.look(signal), { clock, ...RESIZE_POLLS });
        return { warnings, wait: (progress, signal) => wait(progress, signal).catch(nameGroup(group)) };
      } catch (error) {
        if (!hasCode(error, BUSY) || clock.now() >= deadline) nameGroup(group)(error);
      }
    }
  }

  setLaunching(group: string, isOn: boolean, signal: AbortSignal, escort?: Escort): Promise<void> {
    return this.reader.about(group, signal, async ({ location }) => {
      // Its answer to a resize does not say that the size has landed, so nothing tells when to resume.
      if (location.kind === 'managed')
        throw new IaasError('fatal', "a managed node group's launches are EKS's to pause");
      const action = isOn ? 'autoscaling:ResumeProcesses' : 'autoscaling:SuspendProcesses';
      const input = { AutoScalingGroupName: location.scalingGroupName, ScalingProcesses: ['Launch'] };
      const request = (): Promise<unknown> => this.api.once(action, input, signal);
      await this.api.retry(() => sendEscorted(request, { escort, refusals: REFUSALS, once: true }), signal);
    });
  }

  occupancy(group: string, signal: AbortSignal): Promise<number | undefined> {
    const { api, reader } = this;
    return reader.about(group, signal, async ({ scalingGroup: before }) => {
      if (!before || !isSuspended(before, 'Launch')) return undefined;
      if (await isLaunching(api, before, new Date(api.clock.now()), signal)) return undefined;
      // Read again, for a launch that ended in between. A stopped member still fills its place.
      const { scalingGroup } = await reader.view(group, signal);
      if ((scalingGroup?.DesiredCapacityType ?? 'units') !== 'units') return undefined;
      const counted = scalingGroup?.Instances.filter((one) => ['starting', 'serving'].includes(standingOf(one)));
      return counted?.reduce((sum, one) => sum + Number(one.WeightedCapacity ?? 1), 0);
    });
  }

  memberIdOf({ name, providerId }: { name: string; providerId?: string }): string | undefined {
    const { region } = this.api;
    const [, zone = region, id] = INSTANCE.exec(providerId ?? '') ?? INSTANCE.exec(name) ?? [];
    return zone.startsWith(region) ? id : undefined;
  }

  launchFailure(group: string, since: Date, signal: AbortSignal): Promise<GroupFailure | undefined> {
    const { api, reader } = this;
    return reader.about(
      group,
      signal,
      ({ scalingGroup }) => scalingGroup && failedLaunch(api, scalingGroup, since, signal),
    );
  }

  remove(group: string, id: string, signal: AbortSignal, confirm?: Confirm): Promise<void> {
    const { api, reader } = this;
    const since = new Date(api.clock.now() - SKEW_MS);
    const input = { InstanceId: id, ShouldDecrementDesiredCapacity: true };
    const attempt = async (): Promise<void> => {
      if (!(await this.mustRemove(await reader.view(group, signal), id, since, signal))) return;
      await confirm?.();
      await api.once('autoscaling:TerminateInstanceInAutoScalingGroup', input, signal).catch((error: unknown) => {
        // This code covers a missing instance and a broken bound alike.
        if (!hasCode(error, 'ValidationError') || !/instance id not found/i.test(error.message)) throw error;
      });
    };
    return api.retry(attempt, signal).catch(nameGroup(group));
  }

  /** Whether the call is still to be sent. Throws if the member must stay. */
  private async mustRemove(view: GroupView, id: string, since: Date, signal: AbortSignal): Promise<boolean> {
    const { api, reader, instances } = this;
    const { scalingGroup, sizes } = view;
    const only = scalingGroup && {
      ...scalingGroup,
      Instances: scalingGroup.Instances.filter((one) => one.InstanceId === id),
    };
    const member = (await membersOf({ ...view, scalingGroup: only }, instances, signal)).find((one) => one.id === id);
    if (!member || member.state === 'deleting') return false;
    // The group may go on showing a member in service for a moment after an earlier call was accepted.
    if (scalingGroup && (await terminations(api, scalingGroup, since, signal)).includes(id)) return false;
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
    return [...warnings, ...(await this.lookups.checkImages(scalingGroup, signal))];
  }

  private async send(
    { location }: GroupView,
    { min, max, desired }: Partial<GroupSizes>,
    clientRequestToken: string,
    signal: AbortSignal,
  ): Promise<AcceptedResize['eks']> {
    if (location.kind === 'managed') {
      const scalingConfig = { minSize: min, maxSize: max, desiredSize: desired };
      const input = { ...location.eks, scalingConfig, clientRequestToken };
      return { name: location.eks, ...(await this.api.once('eks:UpdateNodegroupConfig', input, signal)) };
    }
    const input = {
      AutoScalingGroupName: location.scalingGroupName,
      MinSize: min,
      MaxSize: max,
      DesiredCapacity: desired,
    };
    await this.api.once('autoscaling:UpdateAutoScalingGroup', input, signal);
    return undefined;
  }
}
