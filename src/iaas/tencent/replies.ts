import { z } from 'zod';

export interface Page<T> {
  items: T[];
  /** Of the items that have one. */
  ids: string[];
  total: number;
}

/** Tencent sends null for much that is absent. */
const maybe = <T>(schema: z.ZodType<T>): z.ZodType<T | undefined> =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional()).optional();
const text = maybe(z.string());
const number = maybe(z.number());
const flag = maybe(z.boolean());
const id = z.string().min(1);
const count = z.int().min(0);
const time = maybe(z.coerce.date());
const many = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.preprocess((value) => value ?? [], z.array(item));

/** A list that must be there. */
function setOf<T>(key: string, item: z.ZodType<T>): z.ZodType<T[]> {
  return z.object({ [key]: z.array(item).nullable() }).transform((reply) => reply[key] ?? []);
}

function pageOf<T>(key: string, item: z.ZodType<T>, idKey: keyof T): z.ZodType<Page<T>> {
  return z.object({ TotalCount: count, [key]: z.array(item).nullable() }).transform((reply) => {
    const items = (reply[key] ?? []) as T[];
    const ids = items.flatMap((one) => (one[idKey] ? [String(one[idKey])] : []));
    return { items, ids, total: reply.TotalCount as number };
  });
}

const instance = z.object({
  InstanceId: id,
  InstanceState: id,
  InstanceName: text,
  InstanceType: text,
  InstanceChargeType: text,
  Placement: maybe(z.object({ Zone: text })),
  PrivateIpAddresses: many(z.string()),
  PublicIpAddresses: many(z.string()),
  Tags: many(z.object({ Key: z.string(), Value: text })),
  CreatedTime: time,
  DisableApiTermination: flag,
  LatestOperationErrorMsg: text,
});

const typeConfig = z.object({
  Zone: id,
  InstanceType: id,
  InstanceFamily: text,
  CPU: z.number().positive(),
  Memory: z.number().positive(),
  GPU: number,
});

const stock = z.object({
  Zone: id,
  InstanceType: id,
  InstanceChargeType: text,
  Status: id,
  CpuType: text,
  Price: maybe(z.object({ UnitPrice: number, UnitPriceDiscount: number, ChargeUnit: text })),
});

const subnet = z.object({ SubnetId: id, VpcId: id, Zone: id, AvailableIpAddressCount: number });

const group = z.object({
  AutoScalingGroupId: id,
  MinSize: count,
  MaxSize: count,
  DesiredCapacity: count,
  LaunchConfigurationId: text,
  SubnetIdSet: many(z.string()),
  ZoneSet: many(z.string()),
  EnabledStatus: text,
  InActivityStatus: text,
  AutoScalingGroupStatus: text,
  ServiceSettings: maybe(z.object({ ScalingMode: text, DesiredCapacitySyncWithMaxMinSize: flag })),
});

const launchConfiguration = z.object({
  InstanceType: text,
  InstanceTypes: many(id),
  InstanceChargeType: text,
  ImageId: text,
  SystemDisk: maybe(z.object({ DiskSize: maybe(count) })),
});

const member = z.object({
  /** Absent until the instance has been bought. */
  InstanceId: text,
  AutoScalingGroupId: id,
  LifeCycleState: id,
  ProtectedFromScaleIn: flag,
  CreationType: text,
  InstanceType: text,
  Zone: text,
  AddTime: time,
});

const activity = z.object({
  ActivityId: id,
  ActivityType: text,
  StatusCode: id,
  StatusMessage: text,
  StatusMessageSimplified: text,
  StartTime: time,
  DetailedStatusMessageSet: many(z.object({ Code: text })),
});

const nodeLabels = many(z.object({ Name: id, Value: text }));
const nodePool = z.object({
  // Only here is it spelt with a small s.
  AutoscalingGroupId: text,
  LifeState: text,
  Labels: nodeLabels,
  Taints: many(z.object({ Key: id, Value: text, Effect: text })),
});
const podLimits = z.object({ PodLimits: maybe(z.object({ TKERouteENINonStaticIP: number, TKEDirectENI: number })) });

const accepted = z.object({ RequestId: id });
const started = z.object({ ActivityId: id });
const tagged = accepted.extend({ FailedResources: many(z.object({ Code: z.string(), Message: z.string() })) });

/** Every action that the driver sends, by its name in a CAM policy, with the shape that its reply must have. */
export const REPLIES = {
  'cvm:RunInstances': z.object({ InstanceIdSet: z.tuple([id]) }),
  'cvm:DescribeInstances': pageOf('InstanceSet', instance, 'InstanceId'),
  'cvm:TerminateInstances': accepted,
  'cvm:DescribeInstanceTypeConfigs': setOf('InstanceTypeConfigSet', typeConfig),
  'cvm:DescribeZoneInstanceConfigInfos': setOf('InstanceTypeQuotaSet', stock),
  'cvm:DescribeZones': setOf('ZoneSet', z.object({ Zone: id, ZoneId: id })),
  'cvm:DescribeImages': setOf('ImageSet', z.object({ ImageState: text })),
  'cvm:DescribeKeyPairs': setOf('KeyPairSet', z.unknown()),
  'vpc:DescribeSubnets': setOf('SubnetSet', subnet),
  'vpc:DescribeSecurityGroups': setOf('SecurityGroupSet', z.unknown()),
  'as:DescribeAutoScalingGroups': setOf('AutoScalingGroupSet', group),
  'as:DescribeLaunchConfigurations': setOf('LaunchConfigurationSet', launchConfiguration),
  'as:DescribeAutoScalingInstances': pageOf('AutoScalingInstanceSet', member, 'InstanceId'),
  'as:DescribeAutoScalingActivities': pageOf('ActivitySet', activity, 'ActivityId'),
  'as:ModifyAutoScalingGroup': accepted,
  'as:DisableAutoScalingGroup': accepted,
  'as:EnableAutoScalingGroup': accepted,
  'as:RemoveInstances': started,
  'as:StopAutoScalingInstances': started,
  'tke:DescribeClusterNodePools': setOf('NodePoolSet', nodePool),
  'tke:DescribeClusterAsGroups': setOf('ClusterAsGroupSet', z.object({ Labels: nodeLabels })),
  'tke:DescribeVpcCniPodLimits': setOf('PodLimitsInstanceSet', podLimits),
  'tke:DeleteClusterInstances': z.object({
    SuccInstanceIds: many(id),
    FailedInstanceIds: many(id),
    NotFoundInstanceIds: many(id),
  }),
  'tag:TagResources': tagged,
  'tag:UnTagResources': tagged,
  'sts:GetCallerIdentity': z.object({ AccountId: id }),
};

export type Instance = z.output<typeof instance>;
export type TypeConfig = z.output<typeof typeConfig>;
export type Stock = z.output<typeof stock>;
export type Subnet = z.output<typeof subnet>;
export type ScalingGroup = z.output<typeof group>;
export type LaunchConfiguration = z.output<typeof launchConfiguration>;
export type Member = z.output<typeof member>;
export type Activity = z.output<typeof activity>;
export type NodePool = z.output<typeof nodePool>;

export const DRY_RUN_REPLY = z.object({ RequestId: z.string() });
