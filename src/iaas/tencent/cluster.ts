import { type Taint, taintSchema } from '../../model/rule.js';
import type { Labels, Resources } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import type { Api } from './api.js';
import type { NodePool } from './replies.js';

const toLabels = (labels: NodePool['Labels']): Labels =>
  Object.fromEntries(labels.map(({ Name, Value = '' }) => [Name, Value]));

/** The TKE cluster whose node pools the groups are. */
export class Cluster {
  constructor(
    private readonly api: Api,
    private readonly ClusterId: string,
  ) {}

  async nodePool(group: string, signal: AbortSignal): Promise<NodePool | undefined> {
    const pools = await this.api.retrying('tke:DescribeClusterNodePools', { ClusterId: this.ClusterId }, signal);
    return pools.find(({ AutoscalingGroupId }) => AutoscalingGroupId === group);
  }

  /** What TKE puts on the group's nodes. A group from before node pools has labels only. */
  async marks(group: string, signal: AbortSignal): Promise<{ labels: Labels; taints?: Taint[] }> {
    const { ClusterId, api } = this;
    const pool = await this.nodePool(group, signal);
    if (pool) {
      const taints = pool.Taints.map(({ Key, Value, Effect }) => ({ key: Key, value: Value, effect: Effect }));
      return {
        labels: toLabels(pool.Labels),
        taints: taints.flatMap((taint) => taintSchema.safeParse(taint).data ?? []),
      };
    }
    const old = await api.retrying('tke:DescribeClusterAsGroups', { ClusterId, AutoScalingGroupIds: [group] }, signal);
    if (old[0] && old.length === 1) return { labels: toLabels(old[0].Labels) };
    const fix = `check ${api.settings.nameOf('clusterId')}, or give the group an IaaS without one`;
    throw new IaasError('fatal', `group ${group} is not a node pool of the cluster ${ClusterId}; ${fix}`);
  }

  /** How many pods with a VPC address a node of this type holds. */
  async podLimits(InstanceType: string, signal: AbortSignal): Promise<Resources> {
    const [first] = await this.api.retrying('tke:DescribeVpcCniPodLimits', { InstanceType }, signal);
    const { TKERouteENINonStaticIP: shared, TKEDirectENI: direct } = first?.PodLimits ?? {};
    return {
      ...(shared ? { 'tke.cloud.tencent.com/eni-ip': shared } : {}),
      ...(direct ? { 'tke.cloud.tencent.com/direct-eni': direct } : {}),
    };
  }

  /** `false` if the instance is no node of the cluster. The call succeeds even where the deletion does not. */
  async deleteNode(id: string, signal: AbortSignal): Promise<boolean> {
    const input = { ClusterId: this.ClusterId, InstanceIds: [id], InstanceDeleteMode: 'terminate' };
    const reply = await this.api.once('tke:DeleteClusterInstances', input, signal);
    if (reply.FailedInstanceIds.includes(id)) {
      throw new IaasError('retry', `TKE failed to delete ${id} from the cluster ${this.ClusterId}`);
    }
    return !reply.NotFoundInstanceIds.includes(id);
  }
}
