import { IaasError } from '../../plugin/errors.js';
import type { Api } from './api.js';
import { resourcePage, type Stack, stackPage } from './replies.js';

const NAME_TAGS = [
  'alpha.eksctl.io/nodegroup-name',
  'eksctl.io/v1alpha2/nodegroup-name',
  'eksctl.cluster.k8s.io/v1alpha1/nodegroup-id',
];
const CLUSTER_TAG = 'alpha.eksctl.io/cluster-name';
const TYPE_TAG = 'alpha.eksctl.io/nodegroup-type';

export interface NodegroupName {
  clusterName: string;
  nodegroupName: string;
}

/** What a group's name stands for. */
export type Location =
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
export async function locate({ cloudFormation }: Api, group: string, signal: AbortSignal): Promise<Location> {
  if (/^[^/]+$/.test(group)) return { kind: 'plain', scalingGroupName: group };
  const [, clusterName, nodegroupName] = /^(\w[\w-]*)\/(\w[\w.-]*)$/.exec(group) ?? [];
  if (!clusterName || !nodegroupName) {
    throw new IaasError('fatal', "that is neither an Auto Scaling group's name nor CLUSTER/NODEGROUP");
  }
  const eks = { clusterName, nodegroupName };
  const stacks = await cloudFormation.all(['DescribeStacks', {}, stackPage], signal);
  const stack = stacks.find((one) => isStackOf(eks, one));
  if (!stack || stack.Tags[TYPE_TAG] === 'managed') return { kind: 'managed', eks };

  const { StackName } = stack;
  // Unfiltered, the reply ends after 100 resources.
  const { items } = await cloudFormation.retrying(
    ['DescribeStackResources', { StackName, LogicalResourceId: 'NodeGroup' }, resourcePage],
    signal,
  );
  const scalingGroupName = items.find(({ LogicalResourceId }) => LogicalResourceId === 'NodeGroup')?.PhysicalResourceId;
  if (!scalingGroupName) throw new IaasError('fatal', `its stack ${StackName} has no resource NodeGroup`);
  return { kind: 'unmanaged', scalingGroupName, stackName: StackName, eks };
}

export async function stackStatus(api: Api, StackName: string, signal: AbortSignal): Promise<string> {
  const [stack] = await api.cloudFormation.all(['DescribeStacks', { StackName }, stackPage], signal);
  if (!stack) throw new IaasError('fatal', `its stack ${StackName} does not exist`);
  return stack.StackStatus;
}
