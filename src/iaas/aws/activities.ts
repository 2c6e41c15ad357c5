import { IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import { type GroupFailure, inService, type ResizeStep } from '../group.js';
import { type Api, kindOfReason } from './api.js';
import { type GroupReader, isSuspended, type NodegroupName, standingOf } from './group-reader.js';
import type { Activity, Nodegroup, ScalingGroup, Update } from './replies.js';

/** Reads that show another size than the one asked for are taken for lag, up to this many in a row. */
const MOST_LAGGING_READS = 10;

const hasFailed = ({ StatusCode }: Activity): boolean => StatusCode === 'Failed' || StatusCode === 'Cancelled';
const hasEnded = (activity: Activity): boolean => hasFailed(activity) || activity.StatusCode === 'Successful';
const isTermination = ({ Description }: Activity): boolean => Description.startsWith('Terminating');

/** Those in progress come first, however old, and then the rest, newest first. */
function activitiesBackTo(api: Api, group: ScalingGroup, since: Date, signal: AbortSignal): Promise<Activity[]> {
  const input = { AutoScalingGroupName: group.AutoScalingGroupName, MaxRecords: 100 };
  return api.all(
    'autoscaling:DescribeScalingActivities',
    input,
    signal,
    (one) => hasEnded(one) && one.StartTime < since,
  );
}

export async function isLaunching(api: Api, group: ScalingGroup, now: Date, signal: AbortSignal): Promise<boolean> {
  return (await activitiesBackTo(api, group, now, signal)).some((one) => !hasEnded(one) && !isTermination(one));
}

/** A resize is accepted whether or not there is capacity, and only its activities tell. */
export async function failedLaunch(
  api: Api,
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

/** The ids of the members that the group has begun to end since then, among other words. */
export async function terminations(api: Api, group: ScalingGroup, since: Date, signal: AbortSignal): Promise<string[]> {
  return (await activitiesBackTo(api, group, since, signal))
    .filter((one) => one.StartTime >= since && isTermination(one) && !hasFailed(one))
    .flatMap(({ Description }) => Description.split(/[^\w-]/));
}

export interface AcceptedResize {
  group: string;
  desired: number;
  since: Date;
  /** For a managed node group. */
  eks?: { name: NodegroupName; update: Update };
}

function failure(what: string, reasons: (string | undefined)[][]): IaasError {
  const text = reasons.map((parts) => parts.filter(Boolean).join(': ')).join('; ') || 'no reason given';
  return new IaasError(kindOfReason(text), `${what}: ${truncate(text, 400)}`);
}

export function ailmentOf({ status, health }: Nodegroup): IaasError | undefined {
  if (!/^(DEGRADED|CREATE_FAILED|DELET)/.test(status)) return undefined;
  return failure(`the node group is ${status}`, health?.issues?.map(({ code, message }) => [code, message]) ?? []);
}

/** Follows one resize: EKS's update first, then the members. The SDK's waiters are slow and swallow errors. */
export class ResizeWatch {
  private laggingReads = 0;

  constructor(
    private readonly api: Api,
    private readonly reader: GroupReader,
    private readonly resize: AcceptedResize,
  ) {}

  async look(signal: AbortSignal): Promise<ResizeStep> {
    const { group, eks } = this.resize;
    if (eks && !(await this.updated(eks, signal))) return { message: `update ${eks.update.id} is in progress` };
    const { nodegroup, scalingGroup } = await this.reader.view(group, signal);
    if (nodegroup && nodegroup.status !== 'ACTIVE') {
      const ailment = ailmentOf(nodegroup);
      if (ailment) throw ailment;
      return { message: `the node group is ${nodegroup.status}` };
    }
    if (scalingGroup) return this.countMembers(scalingGroup, signal);
    return {
      done: true,
      message: 'the node group is ACTIVE; without an Auto Scaling group its members were not counted',
    };
  }

  private async updated(eks: NonNullable<AcceptedResize['eks']>, signal: AbortSignal): Promise<boolean> {
    if (eks.update.status === 'InProgress') {
      const input = { name: eks.name.clusterName, nodegroupName: eks.name.nodegroupName, updateId: eks.update.id };
      eks.update = (await this.api.retrying('eks:DescribeUpdate', input, signal)).update;
    }
    const { id, status, errors } = eks.update;
    if (status === 'Successful' || status === 'InProgress') return status === 'Successful';
    throw failure(
      `update ${id} is ${status}`,
      errors.map(({ errorCode, errorMessage }) => [errorCode, errorMessage]),
    );
  }

  private async countMembers(group: ScalingGroup, signal: AbortSignal): Promise<ResizeStep> {
    const { desired, since } = this.resize;
    this.laggingReads = group.DesiredCapacity === desired ? 0 : this.laggingReads + 1;
    if (this.laggingReads > MOST_LAGGING_READS) {
      throw new IaasError('fatal', `something else has set its size to ${group.DesiredCapacity}, not ${desired}`);
    }
    const weightsOf = (standing: string): number[] =>
      group.Instances.filter((one) => standingOf(one) === standing).map((one) => Number(one.WeightedCapacity ?? 1));
    const sum = (weights: number[]): number => weights.reduce((total, weight) => total + weight, 0);
    const serving = sum(weightsOf('serving'));
    const starting = sum(weightsOf('starting'));
    if (serving + starting < desired) {
      if (isSuspended(group, 'Launch')) throw new IaasError('fatal', 'its Launch process is suspended; resume it');
      const failed = await failedLaunch(this.api, group, since, signal);
      if (failed) throw new IaasError(failed.kind, failed.message);
    }
    // With weights, a group may rest above its size by less than one member.
    const reached = serving >= desired && serving - Math.max(1, ...weightsOf('serving')) < desired;
    return {
      message: inService(serving, starting, desired),
      done: reached && starting === 0 && this.laggingReads === 0,
    };
  }
}
