import { z } from 'zod';
import type { Account, StandInInstance } from './account.js';
import { ACCOUNT } from './catalogue.js';
import type { Fleet } from './fleet.js';
import { action, filters, ids, pageOf, PAGING, Refusal, select, timeOf } from './protocol.js';

const tagText = z.string().regex(/^[\p{L}\p{N} +=._:/@-]{0,127}$/u);
const tagKey = tagText.min(1).refine((key) => !/^(qcs:|project|qcloud|tencent)/.test(key));
const tags = z.array(z.strictObject({ Key: tagKey, Value: tagText }));
const toMap = (list: z.output<typeof tags>) => Object.fromEntries(list.map(({ Key, Value }) => [Key, Value]));
const part = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).optional();

const ORDER = {
  Placement: part({ Zone: z.string(), ProjectId: z.int().optional() }),
  LaunchTemplate: part({ LaunchTemplateId: z.string(), LaunchTemplateVersion: z.int().optional() }),
  ImageId: z.string().optional(),
  InstanceType: z.string(),
  InstanceChargeType: z.enum(['POSTPAID_BY_HOUR', 'SPOTPAID']).default('POSTPAID_BY_HOUR'),
  InstanceCount: z.literal(1).optional(),
  InstanceName: z.string().max(128).default('Unnamed'),
  HostName: z
    .string()
    .regex(/^(?=.{2,60}$)[a-z\d]+([.-][a-z\d]+)*$/i)
    .optional(),
  ClientToken: z
    .string()
    .regex(/^[ -~]{1,64}$/)
    .optional(),
  UserData: z.base64().max(16_384).optional(),
  VirtualPrivateCloud: part({ VpcId: z.string(), SubnetId: z.string() }),
  SecurityGroupIds: ids('sg').optional(),
  LoginSettings: part({ KeyIds: ids('skey') }),
  DryRun: z.boolean().optional(),
  CamRoleName: z.string().optional(),
  SystemDisk: part({ DiskType: z.string().optional(), DiskSize: z.int().min(20).optional() }),
  InternetAccessible: part({
    InternetChargeType: z.string().optional(),
    InternetMaxBandwidthOut: z.int().min(0),
    PublicIpAssigned: z.boolean().optional(),
  }),
  InstanceMarketOptions: part({
    MarketType: z.literal('spot'),
    SpotOptions: z.strictObject({ MaxPrice: z.string(), SpotInstanceType: z.literal('one-time') }),
  }),
  TagSpecification: z.array(z.strictObject({ ResourceType: z.literal('instance'), Tags: tags.max(50) })).default([]),
};

type Order = z.output<z.ZodObject<typeof ORDER>>;

/** Where and from what the order launches, once everything that it names has been found. */
function resolve({ catalogue }: Account, order: Order) {
  const template = order.LaunchTemplate && catalogue.launchTemplates[order.LaunchTemplate.LaunchTemplateId];
  if (order.LaunchTemplate && !template) throw new Refusal('InvalidParameterValue.LaunchTemplateNotFound');
  const zone = order.Placement?.Zone ?? template?.zone;
  const image = order.ImageId ?? template?.image;
  if (!zone || !image) throw new Refusal('MissingParameter', 'Placement and ImageId are needed.');
  if (order.SecurityGroupIds?.some((id) => !catalogue.securityGroups.includes(id))) {
    throw new Refusal('InvalidSecurityGroupId.NotFound');
  }
  if (order.LoginSettings?.KeyIds.some((id) => !catalogue.keyIds.includes(id))) {
    throw new Refusal('InvalidParameterValue.KeyPairNotFound');
  }
  if (!order.VirtualPrivateCloud) return { zone, image };
  const { SubnetId, VpcId } = order.VirtualPrivateCloud;
  const subnet = catalogue.subnets.find(({ id, vpc }) => id === SubnetId && vpc === VpcId);
  if (!subnet) throw new Refusal('InvalidParameterValue.SubnetNotExist');
  if (subnet.zone !== zone) throw new Refusal('InvalidParameterValue.VpcIdZoneIdNotMatch');
  if (subnet.freeAddresses === 0) throw new Refusal('FailedOperation.NoAvailableIpAddressCountInSubnet');
  return { zone, image, vpc: VpcId };
}

function runInstances({ account }: Fleet, order: Order) {
  const parameters = JSON.stringify(order);
  const earlier = account.tokens.get(order.ClientToken ?? '');
  if (earlier && earlier.parameters !== parameters && account.settings.tokenMismatch === 'refuse') {
    throw new Refusal('IdempotentParameterMismatch');
  }
  if (earlier) return { InstanceIdSet: [earlier.id] };
  const fields = {
    ...resolve(account, order),
    name: order.InstanceName,
    type: order.InstanceType,
    chargeType: order.InstanceChargeType,
    userData: order.UserData && Buffer.from(order.UserData, 'base64').toString(),
    tags: toMap(order.TagSpecification.flatMap(({ Tags }) => Tags)),
  };
  if (order.DryRun) return (account.checkLaunch(fields), {});
  const { id } = account.launch(fields, Boolean(order.InternetAccessible?.InternetMaxBandwidthOut)).instance;
  if (order.ClientToken) account.tokens.set(order.ClientToken, { id, parameters });
  return { InstanceIdSet: [id] };
}

function fieldsOf({ id, name, state, zone, vpc, privateIp, tags, visible }: StandInInstance) {
  const tagFields = Object.entries(visible === true ? tags : {}).map(([key, value]) => [`tag:${key}`, value]);
  return {
    ...{ 'instance-id': id, 'instance-name': name, 'instance-state': state, zone, 'vpc-id': vpc },
    ...{ 'private-ip-address': privateIp, ...Object.fromEntries(tagFields) },
  };
}

function describe(instance: StandInInstance) {
  const addressed = (address?: string) => (address && instance.state !== 'PENDING' ? [address] : null);
  return {
    InstanceId: instance.id,
    InstanceName: instance.name,
    InstanceState: instance.state,
    InstanceType: instance.type,
    InstanceChargeType: instance.chargeType,
    ImageId: instance.image,
    Placement: { Zone: instance.zone },
    PrivateIpAddresses: addressed(instance.privateIp),
    PublicIpAddresses: addressed(instance.publicIp),
    Tags: Object.entries(instance.tags).map(([Key, Value]) => ({ Key, Value })),
    CreatedTime: timeOf(instance.created),
    DisableApiTermination: instance.protected,
    LatestOperationErrorMsg: instance.state === 'LAUNCH_FAILED' ? instance.failure : null,
  };
}

/** One unknown or busy instance fails the whole batch. */
function terminateInstances(fleet: Fleet, { InstanceIds }: { InstanceIds: string[] }) {
  const doomed = InstanceIds.map((wanted) => {
    const instance = fleet.account.instances.find(({ id, visible }) => id === wanted && visible);
    if (!instance) throw new Refusal('InvalidInstanceId.NotFound', `There is no ${wanted}.`);
    if (instance.protected) throw new Refusal('UnsupportedOperation.InstancesProtected');
    if (instance.state === 'PENDING') throw new Refusal('UnsupportedOperation.InstanceStatePending');
    if (instance.state === 'TERMINATING') throw new Refusal('UnsupportedOperation.InstanceStateTerminating');
    return instance;
  });
  for (const instance of doomed) void fleet.terminate(instance);
  return {};
}

export const INSTANCE_ACTIONS = {
  RunInstances: action(ORDER, runInstances),
  TerminateInstances: action({ InstanceIds: ids('ins').min(1) }, terminateInstances),
  DescribeInstances: action(
    { InstanceIds: ids('ins').optional(), Filters: filters(), ...PAGING },
    ({ account }: Fleet, { InstanceIds: wanted, Filters, ...paging }) => {
      const shown = account.instances.filter(({ visible }) => (visible === 'by-id' ? wanted : visible));
      return pageOf('InstanceSet', select(shown, { wanted, Filters }, fieldsOf).map(describe), paging);
    },
  ),
};

/** The call succeeds even for a resource that it could not change. */
function retag({ account }: Fleet, resources: string[], change: (instance: StandInInstance) => void) {
  const FailedResources = resources.flatMap((Resource) => {
    const instance = account.instances.find(
      ({ id }) => Resource === `qcs::cvm:${account.region}:uin/${ACCOUNT}:instance/${id}`,
    );
    if (instance) change(instance);
    return instance ? [] : [{ Resource, Code: 'ResourceNotFound', Message: 'There is no such resource.' }];
  });
  return { FailedResources };
}

const ResourceList = z.array(z.string()).min(1).max(10);
const changedTags = z
  .array(z.strictObject({ TagKey: tagKey, TagValue: tagText }))
  .min(1)
  .max(10);

export const TAG_ACTIONS = {
  GetCallerIdentity: action({}, () => ({ AccountId: ACCOUNT })),
  TagResources: action({ ResourceList, Tags: changedTags }, (fleet: Fleet, input) =>
    retag(fleet, input.ResourceList, ({ tags }) => input.Tags.forEach((tag) => (tags[tag.TagKey] = tag.TagValue))),
  ),
  UnTagResources: action({ ResourceList, TagKeys: z.array(tagKey).min(1).max(10) }, (fleet: Fleet, input) =>
    retag(fleet, input.ResourceList, (instance) => input.TagKeys.forEach((key) => delete instance.tags[key])),
  ),
};
