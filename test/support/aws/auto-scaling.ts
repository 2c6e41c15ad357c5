import { z } from 'zod';
import { type Activity, type Fleet, lifecycleOf, type StandInGroup } from './fleet.js';
import { action, flag, pageOf, Refusal, texts, whole } from './protocol.js';

const size = whole(0).optional();
const paging = { MaxRecords: whole(1, 100).default(50), NextToken: z.string().optional() };
const processes = { AutoScalingGroupName: z.string(), ScalingProcesses: texts };
const invalid = (message: string) => new Refusal('ValidationError', message);
const specOf = (template: StandInGroup['launchTemplate']) =>
  template && { LaunchTemplateId: template.id, LaunchTemplateName: 'any', Version: template.version };

function groupNamed(fleet: Fleet, name: string) {
  const group = fleet.groups.find((one) => one.name === name);
  if (!group) throw invalid(`AutoScalingGroup name not found - ${name}`);
  return group;
}

function launchSettings({ launchTemplate, overrides }: StandInGroup) {
  if (!overrides)
    return launchTemplate ? { LaunchTemplate: specOf(launchTemplate) } : { LaunchConfigurationName: 'old' };
  const Overrides = overrides.map((one) => ({
    InstanceType: one.type,
    WeightedCapacity: one.weight,
    LaunchTemplateSpecification: specOf(one.launchTemplate),
  }));
  return {
    MixedInstancesPolicy: { LaunchTemplate: { LaunchTemplateSpecification: specOf(launchTemplate), Overrides } },
  };
}

function toWire(group: StandInGroup) {
  return {
    AutoScalingGroupName: group.name,
    MinSize: group.min,
    MaxSize: group.max,
    DesiredCapacity: group.desired,
    AvailabilityZones: group.zones,
    ...launchSettings(group),
    SuspendedProcesses: group.suspended.map((ProcessName) => ({ ProcessName })),
    Tags: Object.entries(group.tags).map(([Key, Value]) => ({ Key, Value })),
    Instances: group.members
      .filter(({ instance }) => instance.state !== 'terminated')
      .map((member) => ({
        InstanceId: member.instance.id,
        InstanceType: member.instance.type,
        AvailabilityZone: member.instance.zone,
        LifecycleState: lifecycleOf(member),
        HealthStatus: 'Healthy',
        ProtectedFromScaleIn: member.protected ?? false,
        WeightedCapacity: group.overrides?.[0]?.weight,
      })),
  };
}

function activityToWire({ description, started, instance, failure }: Activity, index: number) {
  const changing = instance?.state === 'pending' || instance?.state === 'shutting-down';
  return {
    ActivityId: `activity-${index}`,
    Description: description,
    StartTime: started,
    StatusCode: failure ? 'Failed' : changing ? 'InProgress' : 'Successful',
    StatusMessage: failure,
  };
}

export const AUTO_SCALING_ACTIONS = {
  DescribeAutoScalingGroups: action({ AutoScalingGroupNames: texts.optional(), ...paging }, (fleet: Fleet, input) => {
    const found = fleet.groups.filter(({ name }) => input.AutoScalingGroupNames?.includes(name) ?? true);
    const [page, NextToken] = pageOf(found, input.NextToken, input.MaxRecords);
    return { AutoScalingGroups: page.map(toWire), NextToken };
  }),

  UpdateAutoScalingGroup: action(
    { AutoScalingGroupName: z.string(), MinSize: size, MaxSize: size, DesiredCapacity: size },
    (fleet: Fleet, input) => {
      const group = groupNamed(fleet, input.AutoScalingGroupName);
      const { MinSize: min = group.min, MaxSize: max = group.max } = input;
      const desired = input.DesiredCapacity ?? Math.min(max, Math.max(min, group.desired));
      if (desired < min || desired > max) {
        throw invalid(`Desired capacity:${desired} must be between min size:${min} and max size:${max}`);
      }
      fleet.reconcile(Object.assign(group, { min, max, desired }));
      return {};
    },
  ),

  SuspendProcesses: action(processes, (fleet: Fleet, input) => {
    const group = groupNamed(fleet, input.AutoScalingGroupName);
    group.suspended = [...new Set([...group.suspended, ...input.ScalingProcesses])];
    return {};
  }),

  ResumeProcesses: action(processes, (fleet: Fleet, input) => {
    const group = groupNamed(fleet, input.AutoScalingGroupName);
    group.suspended = group.suspended.filter((name) => !input.ScalingProcesses.includes(name));
    fleet.reconcile(group);
    return {};
  }),

  // It has no token: each call for a member lowers the size, even where that member is leaving already.
  TerminateInstanceInAutoScalingGroup: action(
    { InstanceId: z.string(), ShouldDecrementDesiredCapacity: flag },
    (fleet: Fleet, { InstanceId, ShouldDecrementDesiredCapacity }) => {
      const instance = fleet.account.instances.find(({ id, state }) => id === InstanceId && state !== 'terminated');
      const group = fleet.groups.find(({ members }) => members.some((member) => member.instance === instance));
      if (!instance || !group) throw invalid(`Instance Id not found - No managed instance found for ${InstanceId}`);
      if (ShouldDecrementDesiredCapacity) {
        if (group.desired <= group.min) throw invalid("Terminating without replacement violates the group's min size.");
        group.desired--;
      }
      fleet.removeFrom(group, instance);
      const Activity = group.activities.map(activityToWire).at(-1);
      fleet.reconcile(group);
      return { Activity };
    },
  ),

  DescribeScalingActivities: action({ AutoScalingGroupName: z.string(), ...paging }, (fleet: Fleet, input) => {
    const newestFirst = groupNamed(fleet, input.AutoScalingGroupName).activities.map(activityToWire).reverse();
    const running = newestFirst.filter(({ StatusCode }) => StatusCode === 'InProgress');
    const ordered = [...new Set([...running, ...newestFirst])];
    const pageSize = Math.min(input.MaxRecords, fleet.account.settings.pageSize);
    const [Activities, NextToken] = pageOf(ordered, input.NextToken, pageSize);
    return { Activities, NextToken };
  }),

  DescribeInstanceRefreshes: action({ AutoScalingGroupName: z.string(), ...paging }, (fleet: Fleet, input) => {
    const { refresh } = groupNamed(fleet, input.AutoScalingGroupName);
    return { InstanceRefreshes: refresh ? [{ InstanceRefreshId: 'refresh-1', Status: refresh }] : [] };
  }),
};
