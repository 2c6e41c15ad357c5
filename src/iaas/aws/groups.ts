import { randomUUID } from 'node:crypto';
import type { GroupSizes } from '../../model/machine.js';
import { hasCode, IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import {
  type GroupDriver,
  type GroupFailure,
  inService,
  type Look,
  requireDesired,
  sendEscorted,
  sizesAfter,
  type Standing,
  waitForResize,
} from '../group.js';
import { type Api, BUSY, kindOfReason, THROTTLED } from './api.js';
import { type GroupReader, type GroupView, isSuspended, membersOf, nameGroup, standingOf } from './group-reader.js';
import type { Instances } from './instances.js';
import type { Lookups } from './order.js';
import type { Activity, Nodegroup, ScalingGroup, Update } from './replies.js';

/** Reads that show another size than the one asked for are taken for lag, up to this many in a row. */
const MOST_LAGGING_READS = 10;
const BUSY_POLL_MS = 10_000;
const LONGEST_BUSY_MS = 600_000;
/** How far AWS's clock may be behind ours. */
const SKEW_MS = 300_000;
const RESIZE_POLLS = { firstMs: 1000, longestMs: 10_000, unreadable: "the group can't be read at present" };
const REFUSALS = [BUSY, THROTTLED];
/** A provider id, with or without its zone, or a host name that begins with the id. */
const INSTANCE = /^(?:aws:\/\/\/(?:([\w-]+)\/)?)?(i-[0-9a-f]{8,17})(?:\.|$)/;

const hasFailed = ({ StatusCode }: Activity): boolean => StatusCode === 'Failed' || StatusCode === 'Cancelled';
const hasEnded = (activity: Activity): boolean => hasFailed(activity) || activity.StatusCode === 'Successful';
const isTermination = ({ Description }: Activity): boolean => Description.startsWith('Terminating');

/** Those in progress come first, however old, and then the rest, newest first. */
function activitiesBackTo(api: Api, group: ScalingGroup, since: Date, signal: AbortSignal): Promise<Activity[]> {
  const input = { AutoScalingGroupName: group.AutoScalingGroupName, MaxRecords: 100 };
  const isOld = (activity: Activity): boolean => hasEnded(activity) && activity.StartTime < since;
  return api.all('autoscaling:DescribeScalingActivities', input, signal, isOld);
}

function failure(what: string, reasons: { code?: string; message?: string }[] = []): IaasError {
  const text = reasons.map(({ code, message }) => [code, message].filter(Boolean).join(': ')).join('; ');
  return new IaasError(kindOfReason(text), `${what}: ${truncate(text || 'no reason given', 400)}`);
}

export function ailmentOf({ status, health }: Nodegroup): IaasError | undefined {
  if (!/^(DEGRADED|CREATE_FAILED|DELET)/.test(status)) return undefined;
  return failure(`the node group is ${status}`, health?.issues);
}

/** How much of the group's size each member in this standing fills. */
function weightsOf({ Instances }: ScalingGroup, standing: Standing): number[] {
  return Instances.filter((one) => standingOf(one) === standing).map((one) => Number(one.WeightedCapacity ?? 1));
}

const sum = (weights: number[]): number => weights.reduce((total, weight) => total + weight, 0);

/** Auto Scaling groups, by their name, and EKS node groups, as `CLUSTER/NODEGROUP`. */
export function groupDriver(api: Api, reader: GroupReader, instances: Instances, lookups: Lookups): GroupDriver {
  const { clock, region } = api;

  /** A resize is accepted whether or not there is capacity, and only its activities tell. */
  async function failedLaunch(
    group: ScalingGroup,
    since: Date,
    signal: AbortSignal,
  ): Promise<GroupFailure | undefined> {
    const activities = await activitiesBackTo(api, group, since, signal);
    const failed = activities.find((one) => one.StartTime >= since && hasFailed(one) && !isTermination(one));
    if (!failed) return undefined;
    const reason = failed.StatusMessage ?? failed.Description;
    return { kind: kindOfReason(reason), message: `a launch failed: ${truncate(reason, 400)}` };
  }

  /** Follows one resize: EKS's update first, then the members. The SDK's waiters are slow and swallow errors. */
  function watchResize(name: string, { location }: GroupView, desired: number, since: Date, update?: Update): Look {
    let laggingReads = 0;
    return async (signal) => {
      if (update?.status === 'InProgress' && location.kind === 'managed') {
        const input = {
          name: location.eks.clusterName,
          nodegroupName: location.eks.nodegroupName,
          updateId: update.id,
        };
        ({ update } = await api.retrying('eks:DescribeUpdate', input, signal));
      }
      if (update?.status === 'InProgress') return { message: `update ${update.id} is in progress` };
      if (update && update.status !== 'Successful') {
        const reasons = update.errors.map(({ errorCode, errorMessage }) => ({
          code: errorCode,
          message: errorMessage,
        }));
        throw failure(`update ${update.id} is ${update.status}`, reasons);
      }

      const { nodegroup, scalingGroup: group } = await reader.view(name, signal);
      const ailment = nodegroup && ailmentOf(nodegroup);
      if (ailment) throw ailment;
      if (nodegroup && nodegroup.status !== 'ACTIVE') return { message: `the node group is ${nodegroup.status}` };
      if (!group)
        return {
          done: true,
          message: 'the node group is ACTIVE; without an Auto Scaling group its members were not counted',
        };

      laggingReads = group.DesiredCapacity === desired ? 0 : laggingReads + 1;
      if (laggingReads > MOST_LAGGING_READS) {
        throw new IaasError('fatal', `something else has set its size to ${group.DesiredCapacity}, not ${desired}`);
      }
      const serving = sum(weightsOf(group, 'serving'));
      const starting = sum(weightsOf(group, 'starting'));
      if (serving + starting < desired) {
        if (isSuspended(group, 'Launch')) throw new IaasError('fatal', 'its Launch process is suspended; resume it');
        const failed = await failedLaunch(group, since, signal);
        if (failed) throw new IaasError(failed.kind, failed.message);
      }
      // With weights, a group may rest above its size by less than one member.
      const reached = serving >= desired && serving - Math.max(1, ...weightsOf(group, 'serving')) < desired;
      return { message: inService(serving, starting, desired), done: reached && starting === 0 && laggingReads === 0 };
    };
  }

  /** Whether the call is still to be sent. Throws if the member must stay. */
  async function mustRemove(view: GroupView, id: string, since: Date, signal: AbortSignal): Promise<boolean> {
    const { scalingGroup, sizes } = view;
    const Instances = scalingGroup?.Instances.filter((one) => one.InstanceId === id) ?? [];
    const only = scalingGroup && { ...scalingGroup, Instances };
    const member = (await membersOf({ ...view, scalingGroup: only }, instances, signal)).find((one) => one.id === id);
    if (!member || member.state === 'deleting') return false;
    // The group may go on showing a member in service for a moment after an earlier call was accepted.
    const activities = scalingGroup ? await activitiesBackTo(api, scalingGroup, since, signal) : [];
    const endings = activities.filter((one) => one.StartTime >= since && isTermination(one) && !hasFailed(one));
    if (endings.some(({ Description }) => Description.split(/[^\w-]/).includes(id))) return false;
    if (member.protected) throw new IaasError('fatal', `${id} is protected from scale-in; turn that off first`);
    if (sizes.desired <= sizes.min) {
      throw new IaasError('fatal', `removing ${id} would take it below its min of ${sizes.min}; lower min first`);
    }
    const busy = await reader.busyWith(view, signal);
    if (busy) throw new IaasError('retry', `${id} can't be removed while ${busy}`);
    return true;
  }

  /** Runs the AMI check before a raise, and gives the resize's warnings. Shrinking needs no AMI. */
  async function review({ sizes, scalingGroup }: GroupView, after: GroupSizes, signal: AbortSignal): Promise<string[]> {
    const warnings: string[] = [];
    if (after.desired < sizes.desired)
      warnings.push('the group itself picks the members to end; poolscale drains none of them');
    if (after.desired > sizes.desired && isSuspended(scalingGroup, 'Launch')) {
      warnings.push('its Launch process is suspended, so it launches nothing until that is resumed');
    }
    if (after.desired <= sizes.desired && after.min <= sizes.min && after.max <= sizes.max) return warnings;
    if (!scalingGroup) return [...warnings, 'its Auto Scaling group does not exist, so its AMI was not checked'];
    return [...warnings, ...(await lookups.checkImages(scalingGroup, signal))];
  }

  return {
    // AWS refuses a request 15 minutes after its date at the latest.
    lateSeconds: 16 * 60,
    read(group, signal) {
      return reader.about(group, signal, async (view) => {
        const [members, updating] = await Promise.all([
          membersOf(view, instances, signal),
          reader.busyWith(view, signal),
        ]);
        const isPaused = isSuspended(view.scalingGroup, 'Launch');
        return { ...view.sizes, members, ...(updating && { updating }), ...(isPaused && { paused: true }) };
      });
    },

    async resize(group, sizes, signal, from, escort) {
      // One token for every try, or EKS would take a repeat for a second update.
      const clientRequestToken = randomUUID();
      const { min, max, desired } = sizes;
      const send = async ({ location }: GroupView): Promise<Update | undefined> => {
        if (location.kind === 'managed') {
          const scalingConfig = { minSize: min, maxSize: max, desiredSize: desired };
          const input = { ...location.eks, scalingConfig, clientRequestToken };
          return (await api.once('eks:UpdateNodegroupConfig', input, signal)).update;
        }
        const input = {
          AutoScalingGroupName: location.scalingGroupName,
          MinSize: min,
          MaxSize: max,
          DesiredCapacity: desired,
        };
        await api.once('autoscaling:UpdateAutoScalingGroup', input, signal);
        return undefined;
      };
      for (const deadline = clock.now() + LONGEST_BUSY_MS; ; await clock.sleep(BUSY_POLL_MS, signal)) {
        try {
          const view = await reader.view(group, signal);
          const after = sizesAfter(group, view.sizes, sizes);
          const warnings = await review(view, after, signal);
          const since = new Date(clock.now());
          const update = await api.retry(async () => {
            // Read again, as the AMI check takes several requests.
            if (from !== undefined) requireDesired(group, (await reader.view(group, signal)).sizes, from);
            const sending = { escort, refusals: REFUSALS, once: from !== undefined };
            return sendEscorted(() => send(view), sending);
          }, signal);
          const look = watchResize(group, view, after.desired, since, update);
          const wait = waitForResize(look, { clock, ...RESIZE_POLLS });
          return { warnings, wait: (progress, signal) => wait(progress, signal).catch(nameGroup(group)) };
        } catch (error) {
          if (!hasCode(error, BUSY) || clock.now() >= deadline) nameGroup(group)(error);
        }
      }
    },

    setLaunching(group, isOn, signal, escort) {
      return reader.about(group, signal, async ({ location }) => {
        // Its answer to a resize does not say that the size has landed, so nothing tells when to resume.
        if (location.kind === 'managed')
          throw new IaasError('fatal', "a managed node group's launches are EKS's to pause");
        const action = isOn ? 'autoscaling:ResumeProcesses' : 'autoscaling:SuspendProcesses';
        const input = { AutoScalingGroupName: location.scalingGroupName, ScalingProcesses: ['Launch'] };
        const request = (): Promise<unknown> => api.once(action, input, signal);
        await api.retry(() => sendEscorted(request, { escort, refusals: REFUSALS, once: true }), signal);
      });
    },

    occupancy(group, signal) {
      return reader.about(group, signal, async ({ scalingGroup: before }) => {
        if (!before || !isSuspended(before, 'Launch')) return undefined;
        const activities = await activitiesBackTo(api, before, new Date(clock.now()), signal);
        if (activities.some((one) => !hasEnded(one) && !isTermination(one))) return undefined;
        // Read again, for a launch that ended in between. A stopped member still fills its place.
        const { scalingGroup } = await reader.view(group, signal);
        if (!scalingGroup || (scalingGroup.DesiredCapacityType ?? 'units') !== 'units') return undefined;
        return sum(weightsOf(scalingGroup, 'starting')) + sum(weightsOf(scalingGroup, 'serving'));
      });
    },

    memberIdOf({ name, providerId }) {
      const [, zone = region, id] = INSTANCE.exec(providerId ?? '') ?? INSTANCE.exec(name) ?? [];
      return zone.startsWith(region) ? id : undefined;
    },

    launchFailure: (group, since, signal) =>
      reader.about(group, signal, ({ scalingGroup }) => scalingGroup && failedLaunch(scalingGroup, since, signal)),

    remove(group, id, signal, confirm) {
      const since = new Date(clock.now() - SKEW_MS);
      const input = { InstanceId: id, ShouldDecrementDesiredCapacity: true };
      const attempt = async (): Promise<void> => {
        if (!(await mustRemove(await reader.view(group, signal), id, since, signal))) return;
        await confirm?.();
        await api.once('autoscaling:TerminateInstanceInAutoScalingGroup', input, signal).catch((error: unknown) => {
          // This code covers a missing instance and a broken bound alike.
          if (!hasCode(error, 'ValidationError') || !/instance id not found/i.test(error.message)) throw error;
        });
      };
      return api.retry(attempt, signal).catch(nameGroup(group));
    },
  };
}
