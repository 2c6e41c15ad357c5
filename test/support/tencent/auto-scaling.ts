import { z } from 'zod';
import type { Fleet, StandInActivity, StandInGroup, StandInMember } from './fleet.js';
import { action, filters, ids, pageOf, PAGING, Refusal, select, timeOf } from './protocol.js';

const size = z.int().min(0).max(2000).optional();
const CHOSEN = { AutoScalingGroupId: z.string(), InstanceIds: ids('ins').min(1) };
const configurationOf = ({ id }: StandInGroup) => id.replace('asg-', 'asc-');

function groupOf(fleet: Fleet, id: string) {
  const group = fleet.groups.find((one) => one.id === id);
  if (!group) throw new Refusal('ResourceNotFound.AutoScalingGroupNotFound');
  return group;
}

const enabling = (enabled: boolean) =>
  action({ AutoScalingGroupId: z.string() }, (fleet: Fleet, input) => {
    void fleet.reconcile(Object.assign(groupOf(fleet, input.AutoScalingGroupId), { enabled }));
    return {};
  });

function idleGroup(fleet: Fleet, id: string) {
  const group = groupOf(fleet, id);
  if (fleet.isBusy(group)) throw new Refusal('ResourceUnavailable.AutoScalingGroupInActivity');
  return group;
}

/** Protection from scale-in does not count here. */
function chosen(fleet: Fleet, input: { AutoScalingGroupId: string; InstanceIds: string[] }) {
  const group = idleGroup(fleet, input.AutoScalingGroupId);
  const members = group.members.filter(({ instance }) => input.InstanceIds.includes(instance.id));
  if (members.length < input.InstanceIds.length) throw new Refusal('ResourceNotFound.InstancesNotInAutoScalingGroup');
  if (group.enabled && group.desired - members.length < group.min) {
    throw new Refusal('ResourceInsufficient.InServiceInstanceBelowMinSize');
  }
  return { group, members };
}

function describeGroup(fleet: Fleet, group: StandInGroup) {
  return {
    AutoScalingGroupId: group.id,
    MinSize: group.min,
    MaxSize: group.max,
    DesiredCapacity: group.desired,
    LaunchConfigurationId: configurationOf(group),
    SubnetIdSet: group.subnets,
    ZoneSet: [],
    EnabledStatus: group.enabled ? 'ENABLED' : 'DISABLED',
    InActivityStatus: fleet.isBusy(group) ? 'IN_ACTIVITY' : 'NOT_IN_ACTIVITY',
    AutoScalingGroupStatus: group.status,
    ServiceSettings: { ScalingMode: group.mode, DesiredCapacitySyncWithMaxMinSize: group.syncsDesired },
  };
}

function describeMember({ group, member }: { group: StandInGroup; member: StandInMember }) {
  return {
    InstanceId: member.instance.id,
    AutoScalingGroupId: group.id,
    LifeCycleState: member.state,
    HealthStatus: 'HEALTHY',
    ProtectedFromScaleIn: member.protected ?? false,
    CreationType: member.attachedByHand ? 'MANUAL_ATTACHING' : 'AUTO_CREATION',
    InstanceType: member.instance.type,
    Zone: member.instance.visible ? member.instance.zone : '',
    AddTime: timeOf(member.instance.created),
  };
}

function describeActivity({ id, group, type, status, started, reason }: StandInActivity) {
  return {
    ...{ ActivityId: id, AutoScalingGroupId: group.id, ActivityType: type, StatusCode: status },
    StartTime: timeOf(started),
    StatusMessageSimplified: reason?.message ?? '',
    DetailedStatusMessageSet: reason ? [{ Code: reason.code }] : [],
  };
}

export const AUTO_SCALING_ACTIONS = {
  DescribeAutoScalingGroups: action({ AutoScalingGroupIds: ids('asg'), ...PAGING }, (fleet: Fleet, input) => {
    const groups = select(fleet.groups, { wanted: input.AutoScalingGroupIds });
    return pageOf(
      'AutoScalingGroupSet',
      groups.map((group) => describeGroup(fleet, group)),
      input,
    );
  }),
  DescribeLaunchConfigurations: action({ LaunchConfigurationIds: ids('asc'), ...PAGING }, (fleet: Fleet, input) => {
    const found = fleet.groups
      .filter((group) => input.LaunchConfigurationIds.includes(configurationOf(group)))
      .map(({ types, image, chargeType }) => ({
        ...{ InstanceType: types[0], InstanceTypes: types, ImageId: image, InstanceChargeType: chargeType },
      }));
    return pageOf('LaunchConfigurationSet', found, input);
  }),
  DescribeAutoScalingInstances: action(
    { InstanceIds: ids('ins').optional(), Filters: filters(), ...PAGING },
    (fleet: Fleet, { InstanceIds: wanted, Filters, ...paging }) => {
      const all = fleet.groups.flatMap((group) =>
        group.members.map((member) => ({ id: member.instance.id, group, member })),
      );
      const found = select(all, { wanted, Filters }, ({ group }) => ({ 'auto-scaling-group-id': group.id }));
      return pageOf('AutoScalingInstanceSet', found.map(describeMember), paging);
    },
  ),
  DescribeAutoScalingActivities: action(
    {
      ActivityIds: ids('asa').optional(),
      Filters: filters(),
      StartTime: z.iso.datetime({ precision: 0 }).optional(),
      ...PAGING,
    },
    (fleet: Fleet, { ActivityIds: wanted, Filters, StartTime = '', ...paging }) => {
      const recent = fleet.activities.filter(({ started }) => timeOf(started) >= StartTime).reverse();
      const found = select(recent, { wanted, Filters }, ({ group }) => ({ 'auto-scaling-group-id': group.id }));
      return pageOf('ActivitySet', found.map(describeActivity), paging);
    },
  ),
  ModifyAutoScalingGroup: action(
    { AutoScalingGroupId: z.string(), MinSize: size, MaxSize: size, DesiredCapacity: size },
    (fleet: Fleet, input) => {
      const group = idleGroup(fleet, input.AutoScalingGroupId);
      const { MinSize: min = group.min, MaxSize: max = group.max } = input;
      const kept = group.syncsDesired ? Math.min(max, Math.max(min, group.desired)) : group.desired;
      const desired = input.DesiredCapacity ?? kept;
      if (desired < min || desired > max) throw new Refusal('InvalidParameterValue.Size');
      void fleet.reconcile(Object.assign(group, { min, max, desired }));
      return {};
    },
  ),
  EnableAutoScalingGroup: enabling(true),
  DisableAutoScalingGroup: enabling(false),
  RemoveInstances: action(CHOSEN, (fleet: Fleet, input) => {
    const { group, members } = chosen(fleet, input);
    return { ActivityId: fleet.remove(group, members).id };
  }),
  StopAutoScalingInstances: action(
    { ...CHOSEN, StoppedMode: z.enum(['KEEP_CHARGING', 'STOP_CHARGING']).default('KEEP_CHARGING') },
    (fleet: Fleet, input) => {
      const { group, members } = chosen(fleet, input);
      const charged = members.filter(({ instance }) => instance.alwaysCharged).map(({ instance }) => instance.id);
      if (input.StoppedMode === 'STOP_CHARGING' && charged.length > 0) {
        const message = `Charging can't be stopped for [${charged.join(', ')}].`;
        throw new Refusal('ResourceUnavailable.InstanceNotSupportStopCharging', message);
      }
      return { ActivityId: fleet.remove(group, members, input.StoppedMode).id };
    },
  ),
};
