import type { CloudMachine, GroupSizes } from '../../model/machine.js';
import { IaasError, ignore, kindOf, UnsureError } from '../../plugin/errors.js';
import { ExpiringCache } from '../cache.js';
import type { Standing } from '../group.js';
import type { Api } from './api.js';
import { type Instances, isTerminated, toMachine } from './instances.js';
import type { Instance, Member, Nodegroup, ScalingGroup, Stack } from './replies.js';

const LOCATION_LIFE_MS = 600_000;
const REFRESHING = ['Pending', 'InProgress', 'Cancelling', 'RollbackInProgress', 'Baking'];

const NAME_TAGS = [
  'alpha.eksctl.io/nodegroup-name',
  'eksctl.io/v1alpha2/nodegroup-name',
  'eksctl.cluster.k8s.io/v1alpha1/nodegroup-id',
];
const CLUSTER_TAG = 'alpha.eksctl.io/cluster-name';
const TYPE_TAG = 'alpha.eksctl.io/nodegroup-type';

interface NodegroupName {
  clusterName: string;
  nodegroupName: string;
}

/** What a group's name stands for. */
type Location =
  | { kind: 'plain'; scalingGroupName: string }
  | { kind: 'unmanaged'; scalingGroupName: string; stackName: string; eks: NodegroupName }
  | { kind: 'managed'; eks: NodegroupName };

function isStackOf({ clusterName, nodegroupName }: NodegroupName, { StackName, StackStatus, Tags }: Stack): boolean {
  // A stack's name can't hold an underscore.
  const prefix = `eksctl-${clusterName.replaceAll('_', '-')}-nodegroup-`;
  if (!StackName.startsWith(prefix) || ['DELETE_COMPLETE', 'DELETE_FAILED'].includes(StackStatus)) return false;
  const name = NAME_TAGS.map((tag) => Tags[tag]).find(Boolean) ?? StackName.slice(prefix.length);
  return name === nodegroupName && (Tags[CLUSTER_TAG] ?? clusterName) === clusterName;
}

/** A node group is unmanaged if eksctl has a stack for it that does not say otherwise. A failed look-up is an error. */
async function locate(api: Api, group: string, signal: AbortSignal): Promise<Location> {
  if (/^[^/]+$/.test(group)) return { kind: 'plain', scalingGroupName: group };
  const [, clusterName, nodegroupName] = /^(\w[\w-]*)\/(\w[\w.-]*)$/.exec(group) ?? [];
  if (!clusterName || !nodegroupName) {
    throw new IaasError('fatal', "that is neither an Auto Scaling group's name nor CLUSTER/NODEGROUP");
  }
  const eks = { clusterName, nodegroupName };
  const stacks = await api.all('cloudformation:DescribeStacks', {}, signal);
  const stack = stacks.find((one) => isStackOf(eks, one));
  if (!stack || stack.Tags[TYPE_TAG] === 'managed') return { kind: 'managed', eks };

  const { StackName } = stack;
  // Unfiltered, the reply ends after 100 resources.
  const { items } = await api.retrying(
    'cloudformation:DescribeStackResources',
    { StackName, LogicalResourceId: 'NodeGroup' },
    signal,
  );
  const scalingGroupName = items.find(({ LogicalResourceId }) => LogicalResourceId === 'NodeGroup')?.PhysicalResourceId;
  if (!scalingGroupName) throw new IaasError('fatal', `its stack ${StackName} has no resource NodeGroup`);
  return { kind: 'unmanaged', scalingGroupName, stackName: StackName, eks };
}

/** A group of any kind at one moment. */
export interface GroupView {
  location: Location;
  sizes: GroupSizes;
  /** Only a managed node group can be without one. */
  scalingGroup?: ScalingGroup;
  nodegroup?: Nodegroup;
}

/** For `catch`: names the group in the error. */
export function nameGroup(group: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof IaasError) || error.message.startsWith(`group ${group}`)) throw error;
    const message = `group ${group}: ${error.message}`;
    throw error instanceof UnsureError
      ? new UnsureError(message)
      : new IaasError(error.kind, message, error.retryAfterMs);
  };
}

export function isSuspended(group: ScalingGroup | undefined, process: string): boolean {
  return group?.SuspendedProcesses.some(({ ProcessName }) => ProcessName === process) ?? false;
}

/** Reads groups. Only what a name stands for is cached. */
export class GroupReader {
  private readonly locations: ExpiringCache;

  constructor(private readonly api: Api) {
    this.locations = new ExpiringCache(api, { lifeMs: LOCATION_LIFE_MS });
  }

  /** Reads a group for `work`, and names the group in any error. */
  about<T>(group: string, signal: AbortSignal, work: (view: GroupView) => T | Promise<T>): Promise<T> {
    return this.view(group, signal).then(work).catch(nameGroup(group));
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
      const [stack] = await this.api.all('cloudformation:DescribeStacks', { StackName: location.stackName }, signal);
      if (!stack) throw new IaasError('fatal', `its stack ${location.stackName} does not exist`);
      if (stack.StackStatus.endsWith('_IN_PROGRESS')) return `its stack is ${stack.StackStatus}`;
    }
    const refreshes = await this.api.ifServed(
      'autoscaling:DescribeInstanceRefreshes',
      { AutoScalingGroupName, MaxRecords: 10 },
      signal,
    );
    return refreshes?.items.some(({ Status }) => REFRESHING.includes(Status))
      ? 'an instance refresh is running'
      : undefined;
  }

  private async viewAt(location: Location, signal: AbortSignal): Promise<GroupView> {
    if (location.kind !== 'managed') {
      const scalingGroup = await this.scalingGroup(location.scalingGroupName, signal);
      if (!scalingGroup) throw this.unknown(`Auto Scaling group ${location.scalingGroupName}`);
      const { MinSize: min, MaxSize: max, DesiredCapacity: desired } = scalingGroup;
      return { location, scalingGroup, sizes: { min, max, desired } };
    }
    const name = location.eks;
    const reply = await this.api.retrying('eks:DescribeNodegroup', name, signal).catch(ignore(/^ResourceNotFound/));
    if (!reply) throw this.unknown(`node group ${name.nodegroupName} of cluster ${name.clusterName}`);
    const { nodegroup } = reply;
    const [own, ...others] = nodegroup.resources?.autoScalingGroups ?? [];
    if (others.length > 0) throw new IaasError('fatal', 'it has several Auto Scaling groups; name one of them instead');
    const scalingGroup = own && (await this.scalingGroup(own.name, signal));
    const { minSize: min, maxSize: max, desiredSize } = nodegroup.scalingConfig;
    // EKS learns only later of a member that was removed by its id.
    return {
      location,
      nodegroup,
      scalingGroup,
      sizes: { min, max, desired: scalingGroup?.DesiredCapacity ?? desiredSize },
    };
  }

  private async scalingGroup(name: string, signal: AbortSignal): Promise<ScalingGroup | undefined> {
    const [group, ...others] = await this.api.all(
      'autoscaling:DescribeAutoScalingGroups',
      { AutoScalingGroupNames: [name] },
      signal,
    );
    if (!group || (group.AutoScalingGroupName === name && others.length === 0)) return group;
    throw new IaasError('retry', `AWS was asked for the Auto Scaling group ${name}, and gave others`);
  }

  private unknown(what: string): IaasError {
    return new IaasError('fatal', `AWS has no ${what} in ${this.api.region}; check the name and the region`);
  }
}

/** AWS adds states from time to time, and one that is not known here counts toward the group's size. */
export function standingOf({ LifecycleState: state }: Member): Standing {
  if (/^(Warmed|Standby|EnteringStandby|Detach|Terminated)/.test(state)) return 'outside';
  if (state.startsWith('Terminating')) return 'leaving';
  return state.startsWith('Pending') ? 'starting' : 'serving';
}

/** EC2 may not show a member yet that its group has. */
function asInstance({ InstanceId, InstanceType, AvailabilityZone }: Member): Instance {
  return { InstanceId, InstanceType, Placement: { AvailabilityZone }, State: { Name: 'pending' }, Tags: {} };
}

export async function membersOf(view: GroupView, instances: Instances, signal: AbortSignal): Promise<CloudMachine[]> {
  const { scalingGroup, location } = view;
  if (!scalingGroup && location.kind !== 'plain') {
    // A missing Auto Scaling group does not prove that the node group has no instances.
    const tags = { 'eks:cluster-name': location.eks.clusterName, 'eks:nodegroup-name': location.eks.nodegroupName };
    return (await instances.tagged(tags, signal)).map(toMachine).filter(({ state }) => state !== 'stopped');
  }
  const members = scalingGroup?.Instances.filter((member) => standingOf(member) !== 'outside') ?? [];
  const ids = members.map(({ InstanceId }) => InstanceId);
  const known = new Map((await instances.withIds(ids, signal)).map((one) => [one.InstanceId, one]));
  return members.flatMap((member) => {
    const instance = known.get(member.InstanceId) ?? asInstance(member);
    const machine = { ...toMachine(instance), name: member.InstanceId, protected: member.ProtectedFromScaleIn };
    if (isTerminated(instance) || machine.state === 'stopped') return [];
    const standing = standingOf(member);
    if (standing === 'leaving') machine.state = 'deleting';
    if (standing === 'starting' && machine.state === 'running') machine.state = 'starting';
    return [machine];
  });
}
