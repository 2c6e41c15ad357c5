import type { GroupSizes } from '../../model/machine.js';
import { IaasError, ignore, kindOf, UnsureError } from '../../plugin/errors.js';
import type { Clock } from '../../util/clock.js';
import { ExpiringCache } from '../cache.js';
import type { Api } from './api.js';
import { type Nodegroup, nodegroupReply, refreshPage, type ScalingGroup, scalingGroupPage } from './replies.js';
import { locate, type Location, type NodegroupName, stackStatus } from './stacks.js';

const LOCATION_LIFE_MS = 600_000;
const REFRESHING = ['Pending', 'InProgress', 'Cancelling', 'RollbackInProgress', 'Baking'];

/** A group of any kind at one moment. */
export interface GroupView {
  location: Location;
  sizes: GroupSizes;
  /** Only a managed node group can be without one. */
  scalingGroup?: ScalingGroup;
  nodegroup?: Nodegroup;
}

/** Runs `work`, and names the group in its error. */
export async function aboutGroup<T>(group: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof IaasError) || error.message.startsWith(`group ${group}`)) throw error;
    const message = `group ${group}: ${error.message}`;
    throw error instanceof UnsureError
      ? new UnsureError(message)
      : new IaasError(error.kind, message, error.retryAfterMs);
  }
}

export function isSuspended(group: ScalingGroup | undefined, process: string): boolean {
  return group?.SuspendedProcesses.some(({ ProcessName }) => ProcessName === process) ?? false;
}

/** Reads groups. Only what a name stands for is cached. */
export class GroupReader {
  private readonly locations: ExpiringCache<Location>;

  constructor(
    private readonly api: Api,
    private readonly region: string,
    clock: Clock,
  ) {
    this.locations = new ExpiringCache({ clock, lifeMs: LOCATION_LIFE_MS });
  }

  async view(group: string, signal: AbortSignal): Promise<GroupView> {
    let fresh = false;
    const location = await this.locations.get(group, signal, (signal) => {
      fresh = true;
      return locate(this.api, group, signal);
    });
    try {
      return await this.viewAt(location, signal);
    } catch (error) {
      if (kindOf(error) !== 'fatal' || location.kind === 'plain') throw error;
      // The node group may have been made anew since it was located.
      this.locations.clear();
      if (fresh) throw error;
      return this.viewAt(await locate(this.api, group, signal), signal);
    }
  }

  /** What the group is busy with, if it may be replacing members meanwhile. */
  async busyWith({ location, nodegroup, scalingGroup }: GroupView, signal: AbortSignal): Promise<string | undefined> {
    if (nodegroup && !['ACTIVE', 'DEGRADED'].includes(nodegroup.status)) return `the node group is ${nodegroup.status}`;
    if (!scalingGroup) return 'its Auto Scaling group does not exist';
    const { AutoScalingGroupName, Status } = scalingGroup;
    if (Status) return `its status is "${Status}"`;
    if (location.kind === 'unmanaged') {
      const status = await stackStatus(this.api, location.stackName, signal);
      if (status.endsWith('_IN_PROGRESS')) return `its stack is ${status}`;
    }
    const refreshes = await this.api.autoScaling.ifServed(
      ['DescribeInstanceRefreshes', { AutoScalingGroupName, MaxRecords: 10 }, refreshPage],
      signal,
    );
    return refreshes?.items.some(({ Status }) => REFRESHING.includes(Status))
      ? 'an instance refresh is running'
      : undefined;
  }

  private async viewAt(location: Location, signal: AbortSignal): Promise<GroupView> {
    if (location.kind === 'managed') return { location, ...(await this.managed(location.eks, signal)) };
    const scalingGroup = await this.scalingGroup(location.scalingGroupName, signal);
    if (!scalingGroup) throw this.unknown(`Auto Scaling group ${location.scalingGroupName}`);
    const { MinSize: min, MaxSize: max, DesiredCapacity: desired } = scalingGroup;
    return { location, scalingGroup, sizes: { min, max, desired } };
  }

  private async managed(name: NodegroupName, signal: AbortSignal): Promise<Omit<GroupView, 'location'>> {
    const reply = await this.api.eks
      .retrying(['DescribeNodegroup', name, nodegroupReply], signal)
      .catch(ignore(/^ResourceNotFound/));
    if (!reply) throw this.unknown(`node group ${name.nodegroupName} of cluster ${name.clusterName}`);
    const { nodegroup } = reply;
    const [own, ...others] = nodegroup.resources?.autoScalingGroups ?? [];
    if (others.length > 0) throw new IaasError('fatal', 'it has several Auto Scaling groups; name one of them instead');
    const scalingGroup = own && (await this.scalingGroup(own.name, signal));
    const { minSize: min, maxSize: max, desiredSize } = nodegroup.scalingConfig;
    // EKS learns only later of a member that was removed by its id.
    return { nodegroup, scalingGroup, sizes: { min, max, desired: scalingGroup?.DesiredCapacity ?? desiredSize } };
  }

  private async scalingGroup(name: string, signal: AbortSignal): Promise<ScalingGroup | undefined> {
    const [group, ...others] = await this.api.autoScaling.all(
      ['DescribeAutoScalingGroups', { AutoScalingGroupNames: [name] }, scalingGroupPage],
      signal,
    );
    if (!group || (group.AutoScalingGroupName === name && others.length === 0)) return group;
    throw new IaasError('retry', `AWS was asked for the Auto Scaling group ${name}, and gave others`);
  }

  private unknown(what: string): IaasError {
    return new IaasError('fatal', `AWS has no ${what} in ${this.region}; check the name and the region`);
  }
}
