import { z } from 'zod';

export interface Page<T> {
  items: T[];
  next?: string;
}

const id = z.string().min(1);
const text = z.string().optional();
const count = z.int().min(0);
const tags = z
  .array(z.object({ Key: z.string(), Value: z.string().default('') }))
  .default([])
  .transform((list) => Object.fromEntries(list.map(({ Key, Value }) => [Key, Value])));

function pageOf<T>(key: string, item: z.ZodType<T>): z.ZodType<Page<T>> {
  return z
    .object({ [key]: z.array(item), NextToken: text })
    .transform((reply) => ({ items: reply[key] as T[], next: reply.NextToken as string | undefined }));
}

const instance = z.object({
  InstanceId: id,
  State: z.object({ Name: id }),
  StateReason: z.object({ Code: text, Message: text }).optional(),
  InstanceType: text,
  Placement: z.object({ AvailabilityZone: text }).optional(),
  PrivateIpAddress: text,
  PublicIpAddress: text,
  LaunchTime: z.date().optional(),
  Tags: tags,
});
export type Instance = z.output<typeof instance>;

const instanceType = z.object({
  InstanceType: id,
  VCpuInfo: z.object({ DefaultVCpus: count }),
  MemoryInfo: z.object({ SizeInMiB: count }),
  SupportedUsageClasses: z.array(z.string()).optional(),
  ProcessorInfo: z.object({ SupportedArchitectures: z.array(z.string()).optional() }).optional(),
  GpuInfo: z.object({ Gpus: z.array(z.object({ Manufacturer: text, Count: count.default(0) })).optional() }).optional(),
});

export type InstanceType = z.output<typeof instanceType>;

const spotPrice = z.object({ InstanceType: id, AvailabilityZone: id, SpotPrice: id, Timestamp: z.date() });
const spotRequest = z.object({
  InstanceId: text,
  Status: z.object({ Code: text, UpdateTime: z.date().optional() }).default({}),
});
const instanceStatus = z.object({
  InstanceId: id,
  Events: z.array(z.object({ Code: text, Description: text, NotBefore: z.date().optional() })).default([]),
});

const volumes = z.array(z.object({ DeviceName: text, Ebs: z.object({ VolumeSize: count.optional() }).optional() }));

const image = z.object({
  ImageId: id,
  State: text,
  Architecture: text,
  DeprecationTime: text,
  RootDeviceName: text,
  BlockDeviceMappings: volumes.optional(),
});
export type Image = z.output<typeof image>;

const launchData = z.object({
  ImageId: text,
  InstanceType: text,
  BlockDeviceMappings: volumes.optional(),
  NetworkInterfaces: z.array(z.looseObject({ DeviceIndex: z.number().optional() })).optional(),
  InstanceMarketOptions: z.object({ SpotOptions: z.object({ SpotInstanceType: text }).optional() }).optional(),
});
export type LaunchData = z.output<typeof launchData>;

const launchSpec = z.object({ LaunchTemplateId: text, LaunchTemplateName: text, Version: text });
export type LaunchSpec = z.output<typeof launchSpec>;
const override = z.object({
  InstanceType: text,
  WeightedCapacity: text,
  LaunchTemplateSpecification: launchSpec.optional(),
});
const member = z.object({
  InstanceId: id,
  LifecycleState: id,
  InstanceType: text,
  AvailabilityZone: text,
  ProtectedFromScaleIn: z.boolean().default(false),
  WeightedCapacity: text,
});
const scalingGroup = z.object({
  AutoScalingGroupName: id,
  MinSize: count,
  MaxSize: count,
  DesiredCapacity: count,
  DesiredCapacityType: text,
  Status: text,
  AvailabilityZones: z.array(z.string()).default([]),
  LaunchTemplate: launchSpec.optional(),
  MixedInstancesPolicy: z
    .object({
      LaunchTemplate: z
        .object({ LaunchTemplateSpecification: launchSpec.optional(), Overrides: z.array(override).optional() })
        .optional(),
    })
    .optional(),
  SuspendedProcesses: z.array(z.object({ ProcessName: text })).default([]),
  Instances: z.array(member),
  Tags: tags,
});
export type Member = z.output<typeof member>;
export type ScalingGroup = z.output<typeof scalingGroup>;

const activity = z.object({
  StatusCode: id,
  StartTime: z.date(),
  Description: z.string().default(''),
  StatusMessage: text,
});
export type Activity = z.output<typeof activity>;

const stack = z.object({ StackName: id, StackStatus: id, Tags: tags });
const resource = z.object({ LogicalResourceId: id, PhysicalResourceId: text });
export type Stack = z.output<typeof stack>;

const nodegroup = z.object({
  status: id,
  scalingConfig: z.object({ minSize: count, maxSize: count, desiredSize: count }),
  capacityType: text,
  amiType: text,
  diskSize: count.optional(),
  instanceTypes: z.array(z.string()).default([]),
  labels: z.record(z.string(), z.string()).default({}),
  taints: z.array(z.object({ key: id, value: text, effect: id })).default([]),
  resources: z.object({ autoScalingGroups: z.array(z.object({ name: id })).optional() }).optional(),
  health: z.object({ issues: z.array(z.object({ code: text, message: text })).optional() }).optional(),
});
export type Nodegroup = z.output<typeof nodegroup>;

const update = z.object({
  id,
  status: id,
  errors: z.array(z.object({ errorCode: text, errorMessage: text })).default([]),
});
export type Update = z.output<typeof update>;

/** Every action that the driver sends, by its name in an IAM policy, with the shape that its reply must have. */
export const REPLIES = {
  'ec2:RunInstances': z.object({ Instances: z.tuple([instance]) }),
  'ec2:DescribeInstances': pageOf('Reservations', z.object({ Instances: z.array(instance) })).transform(
    ({ items, next }) => ({ items: items.flatMap(({ Instances }) => Instances), next }),
  ),
  'ec2:TerminateInstances': z.object({ TerminatingInstances: z.array(z.unknown()) }),
  'ec2:DescribeInstanceAttribute': z.object({ DisableApiTermination: z.object({ Value: z.boolean().optional() }) }),
  'ec2:GetConsoleOutput': z.object({ Output: z.string().default('') }),
  'ec2:CreateTags': z.unknown(),
  'ec2:DeleteTags': z.unknown(),
  'ec2:DescribeInstanceTypes': pageOf('InstanceTypes', instanceType),
  'ec2:DescribeInstanceTypeOfferings': pageOf('InstanceTypeOfferings', z.object({ InstanceType: text, Location: id })),
  'ec2:DescribeSpotPriceHistory': pageOf('SpotPriceHistory', spotPrice),
  'ec2:DescribeSpotInstanceRequests': pageOf('SpotInstanceRequests', spotRequest),
  'ec2:DescribeInstanceStatus': pageOf('InstanceStatuses', instanceStatus),
  // The SDK wraps each entry's JSON text in an object.
  'pricing:GetProducts': pageOf('PriceList', z.coerce.string()),
  'sqs:ReceiveMessage': z.object({ Messages: z.array(z.object({ ReceiptHandle: id, Body: z.string() })).default([]) }),
  'sqs:DeleteMessage': z.unknown(),
  'ec2:DescribeSubnets': pageOf('Subnets', z.object({ SubnetId: id, AvailabilityZone: id })),
  'ec2:DescribeImages': pageOf('Images', image),
  'ec2:DescribeSecurityGroups': pageOf('SecurityGroups', z.unknown()),
  'ec2:DescribeKeyPairs': pageOf('KeyPairs', z.unknown()),
  'ec2:DescribeLaunchTemplateVersions': pageOf(
    'LaunchTemplateVersions',
    z.object({ LaunchTemplateData: launchData.default({}) }),
  ),
  'autoscaling:DescribeAutoScalingGroups': pageOf('AutoScalingGroups', scalingGroup),
  'autoscaling:DescribeScalingActivities': pageOf('Activities', activity),
  'autoscaling:DescribeInstanceRefreshes': pageOf('InstanceRefreshes', z.object({ Status: id })),
  'autoscaling:UpdateAutoScalingGroup': z.unknown(),
  'autoscaling:SuspendProcesses': z.unknown(),
  'autoscaling:ResumeProcesses': z.unknown(),
  'autoscaling:TerminateInstanceInAutoScalingGroup': z.object({ Activity: z.object({}) }),
  'cloudformation:DescribeStacks': pageOf('Stacks', stack),
  'cloudformation:DescribeStackResources': pageOf('StackResources', resource),
  'eks:DescribeNodegroup': z.object({ nodegroup }),
  'eks:UpdateNodegroupConfig': z.object({ update }),
  'eks:DescribeUpdate': z.object({ update }),
};
