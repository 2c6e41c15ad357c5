import { z } from 'zod';
import { CLUSTER } from './catalogue.js';
import type { Fleet, StandInGroup } from './fleet.js';
import { action, ids, pageOf, PAGING, Refusal, select } from './protocol.js';

function groupsOf(fleet: Fleet, cluster: string) {
  if (cluster !== CLUSTER) throw new Refusal('InternalError.ClusterNotFound');
  return fleet.groups.filter(({ nodePool }) => nodePool);
}

const labelsOf = ({ nodePool }: StandInGroup) =>
  Object.entries(nodePool?.labels ?? {}).map(([Name, Value]) => ({ Name, Value }));

/** It succeeds whatever becomes of the instances, and gives null for an empty list. */
function deleteInstances(fleet: Fleet, { ClusterId, InstanceIds }: { ClusterId: string; InstanceIds: string[] }) {
  const groups = groupsOf(fleet, ClusterId);
  const outcomeOf = (id: string) => {
    for (const group of groups) {
      const member = fleet.counted(group).find(({ instance, unjoined }) => instance.id === id && !unjoined);
      if (!member) continue;
      if (fleet.isBusy(group) || group.desired <= group.min) return 'FailedInstanceIds';
      fleet.remove(group, [member]);
      return 'SuccInstanceIds';
    }
    return 'NotFoundInstanceIds';
  };
  const reply: Record<string, string[] | null> = {
    SuccInstanceIds: null,
    FailedInstanceIds: null,
    NotFoundInstanceIds: null,
  };
  for (const id of InstanceIds) (reply[outcomeOf(id)] ??= []).push(id);
  return reply;
}

export const TKE_ACTIONS = {
  DescribeClusterNodePools: action({ ClusterId: z.string() }, (fleet: Fleet, { ClusterId }) => ({
    NodePoolSet: groupsOf(fleet, ClusterId)
      .filter(({ nodePool }) => !nodePool?.legacy)
      .map((group) => ({
        AutoscalingGroupId: group.id,
        LifeState: group.nodePool?.state ?? 'normal',
        Labels: labelsOf(group),
        Taints: group.nodePool?.taints ?? null,
      })),
  })),
  DescribeClusterAsGroups: action(
    { ClusterId: z.string(), AutoScalingGroupIds: ids('asg').optional(), ...PAGING },
    (fleet: Fleet, input) => {
      const found = select(groupsOf(fleet, input.ClusterId), { wanted: input.AutoScalingGroupIds });
      const described = found.map((group) => ({ AutoScalingGroupId: group.id, Labels: labelsOf(group) }));
      return pageOf('ClusterAsGroupSet', described, input);
    },
  ),
  DescribeVpcCniPodLimits: action({ InstanceType: z.string() }, ({ account }: Fleet, { InstanceType }) => {
    const { podLimits: PodLimits, zones = [] } = account.catalogue.types[InstanceType] ?? {};
    return { PodLimitsInstanceSet: PodLimits ? zones.map((Zone) => ({ Zone, PodLimits })) : null };
  }),
  DeleteClusterInstances: action(
    {
      ClusterId: z.string(),
      InstanceIds: ids('ins').min(1),
      InstanceDeleteMode: z.literal('terminate'),
      ForceDelete: z.boolean().optional(),
    },
    deleteInstances,
  ),
};
