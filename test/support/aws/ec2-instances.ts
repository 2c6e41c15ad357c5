import { z } from 'zod';
import type { StandInInstance } from './account.js';
import type { Fleet } from './fleet.js';
import { action, flag, pageOf, Refusal, type Tags, texts, whole } from './protocol.js';

const STATE_CODES = { pending: 0, running: 16, 'shutting-down': 32, terminated: 48, stopping: 64, stopped: 80 };
const text = z.string().optional();
const tagKey = z.string().regex(/^(?!aws:).{1,127}$/);
const tagList = z.array(z.strictObject({ Key: tagKey, Value: z.string().max(256) })).max(50);
export const filters = z.array(z.strictObject({ Name: z.string(), Value: texts.min(1).max(200) })).default([]);

const toTags = (list: z.output<typeof tagList>): Tags => Object.fromEntries(list.map(({ Key, Value }) => [Key, Value]));
const stateOf = ({ state }: StandInInstance) => ({ code: STATE_CODES[state], name: state });

/** `*` and `?` are wildcards unless a backslash comes first. */
function matchesPattern(pattern: string, value: string | undefined) {
  const source = pattern.replace(/\\?./gs, (part) => {
    return (
      { '*': '.*', '?': '.' }[part] ??
      `\\u${part
        .charCodeAt(part.length - 1)
        .toString(16)
        .padStart(4, '0')}`
    );
  });
  return value !== undefined && new RegExp(`^${source}$`, 's').test(value);
}

/** The items that pass every filter. `fields` has the filters that the action knows. */
export function filtered<Item>(
  items: Item[],
  given: z.output<typeof filters>,
  fields: (name: string) => ((item: Item) => string | string[] | undefined) | undefined,
) {
  return given.reduce((left, { Name, Value }) => {
    const field = fields(Name);
    if (!field) throw new Refusal('InvalidParameterValue', `The filter '${Name}' is invalid`);
    return left.filter((item) =>
      Value.some((pattern) => [field(item)].flat().some((one) => matchesPattern(pattern, one))),
    );
  }, items);
}

export const paging = (most: number) => ({ MaxResults: whole(5, most).optional(), NextToken: text });

/** One page under `key`, no longer than the request or the account's settings allow. */
export function paged<Item>(
  { account }: Fleet,
  key: string,
  items: Item[],
  { MaxResults = Infinity, NextToken }: { MaxResults?: number; NextToken?: string },
) {
  const [page, nextToken] = pageOf(items, NextToken, Math.min(MaxResults, account.settings.pageSize));
  return { [key]: page, nextToken };
}

function instanceField(name: string) {
  if (name.startsWith('tag:'))
    return (one: StandInInstance) => (one.visible === true ? one.tags[name.slice(4)] : undefined);
  const key = ({ 'instance-id': 'id', 'instance-state-name': 'state', 'client-token': 'clientToken' } as const)[name];
  return key && ((one: StandInInstance) => one[key]);
}

function toWire(instance: StandInInstance) {
  const { id, state, stateReason } = instance;
  return {
    instanceId: id,
    imageId: instance.image,
    instanceState: stateOf(instance),
    stateReason: stateReason && { code: stateReason, message: `${stateReason}: the instance ended` },
    instanceType: instance.type,
    instanceLifecycle: instance.spot && 'spot',
    launchTime: instance.launched,
    placement: { availabilityZone: instance.zone },
    privateIpAddress: state === 'terminated' ? undefined : instance.privateIp,
    ipAddress: state === 'running' ? instance.publicIp : undefined,
    clientToken: instance.clientToken,
    tagSet: Object.entries(instance.tags).map(([key, value]) => ({ key, value })),
  };
}

/** One bad id fails the whole call. */
function byIds({ account }: Fleet, ids: string[]) {
  return ids.map((id) => {
    if (!/^i-[\da-f]{8,17}$/.test(id)) throw new Refusal('InvalidInstanceID.Malformed', `Invalid id: "${id}"`);
    const instance = account.instances.find((one) => one.id === id && one.visible);
    if (!instance) throw new Refusal('InvalidInstanceID.NotFound', `The instance ID '${id}' does not exist`);
    return instance;
  });
}

const launchShape = {
  DryRun: flag.optional(),
  MinCount: z.literal('1'),
  MaxCount: z.literal('1'),
  ClientToken: z.string().regex(/^[ -~]{1,64}$/),
  ImageId: text,
  InstanceType: text,
  LaunchTemplate: z.strictObject({ LaunchTemplateId: text, LaunchTemplateName: text, Version: text }).optional(),
  Placement: z.strictObject({ AvailabilityZone: z.string() }).optional(),
  SubnetId: text,
  SecurityGroupId: texts.optional(),
  NetworkInterface: z
    .tuple([
      z.strictObject({
        DeviceIndex: z.literal('0'),
        AssociatePublicIpAddress: flag.optional(),
        DeleteOnTermination: flag.optional(),
        SubnetId: text,
        SecurityGroupId: texts.optional(),
      }),
    ])
    .optional(),
  KeyName: text,
  IamInstanceProfile: z.strictObject({ Name: text, Arn: text }).optional(),
  UserData: z
    .base64()
    .transform((data) => Buffer.from(data, 'base64'))
    .refine((data) => data.length <= 16_384, 'User data is limited to 16384 bytes')
    .optional(),
  BlockDeviceMapping: z
    .array(
      z.strictObject({
        DeviceName: z.string(),
        Ebs: z.strictObject({ VolumeSize: whole(1).optional(), VolumeType: text, DeleteOnTermination: flag }),
      }),
    )
    .optional(),
  InstanceMarketOptions: z
    .strictObject({
      MarketType: z.literal('spot'),
      SpotOptions: z.strictObject({ MaxPrice: text, SpotInstanceType: text, InstanceInterruptionBehavior: text }),
    })
    .optional(),
  TagSpecification: z.array(z.strictObject({ ResourceType: z.enum(['instance', 'volume']), Tag: tagList })).default([]),
};

/** Checks what a launch refers to, and gives the zone that it asks for, if any. */
function zoneOf({ account: { catalogue } }: Fleet, input: z.output<z.ZodObject<typeof launchShape>>) {
  const need = (known: string[], name: string | undefined, code: string, what: string) => {
    if (name !== undefined && !known.includes(name)) throw new Refusal(code, `${what} '${name}' does not exist`);
  };
  if (input.NetworkInterface && (input.SubnetId || input.SecurityGroupId)) {
    throw new Refusal('InvalidParameterCombination', 'With network interfaces, these belong to the interface.');
  }
  const { SubnetId, SecurityGroupId = [] } = input.NetworkInterface?.[0] ?? input;
  const { Name, Arn } = input.IamInstanceProfile ?? {};
  need(Object.keys(catalogue.subnets), SubnetId, 'InvalidSubnetID.NotFound', 'The subnet ID');
  for (const id of SecurityGroupId) need(catalogue.securityGroups, id, 'InvalidGroup.NotFound', 'The security group');
  need(catalogue.keys, input.KeyName, 'InvalidKeyPair.NotFound', 'The key pair');
  need(catalogue.instanceProfiles, Name ?? Arn?.split('/').at(-1), 'InvalidParameterValue', 'iamInstanceProfile.name');
  const zones = new Set([input.Placement?.AvailabilityZone, SubnetId && catalogue.subnets[SubnetId]].filter(Boolean));
  if (zones.size > 1) throw new Refusal('InvalidParameterValue', 'The subnet is in another availability zone.');
  return [...zones][0];
}

export const INSTANCE_ACTIONS = {
  RunInstances: action(launchShape, (fleet: Fleet, input) => {
    const { account } = fleet;
    const zone = zoneOf(fleet, input);
    const scope = `${zone ?? account.region}/${input.ClientToken}`;
    const parameters = JSON.stringify(input);
    if (!account.launches.has(scope)) {
      const base = input.LaunchTemplate && account.launchTemplate(input.LaunchTemplate, input.LaunchTemplate.Version);
      if (base?.network && (input.SubnetId || input.SecurityGroupId))
        throw new Refusal('InvalidParameterCombination', 'With network interfaces, these belong to the interface.');
      const image = input.ImageId ?? base?.image;
      if (!image) throw new Refusal('MissingParameter', 'The request must contain the parameter ImageId');
      const launch = {
        image,
        type: input.InstanceType ?? base?.type ?? 'm1.small',
        zone: zone ?? account.catalogue.zones[0],
        tags: toTags(input.TagSpecification.find(({ ResourceType }) => ResourceType === 'instance')?.Tag ?? []),
        userData: input.UserData?.toString() ?? base?.userData,
        clientToken: input.ClientToken,
        spot: input.InstanceMarketOptions && { code: 'fulfilled', updated: new Date(account.now()) },
      } as const;
      account.checkLaunch(launch);
      if (input.DryRun) throw new Refusal('DryRunOperation', 'The request would have succeeded.');
      account.launches.set(scope, { parameters, instance: account.launch(launch) });
    }
    const first = account.launches.get(scope)!;
    if (first.parameters !== parameters) throw new Refusal('IdempotentParameterMismatch');
    return { reservationId: 'r-1', instancesSet: [toWire(first.instance)] };
  }),

  DescribeInstances: action(
    { InstanceId: texts.optional(), Filter: filters, MaxResults: whole(5, 1000).optional(), NextToken: text },
    (fleet: Fleet, { InstanceId, Filter, MaxResults, NextToken }) => {
      const { instances, settings } = fleet.account;
      if (InstanceId && MaxResults) throw new Refusal('InvalidParameterCombination');
      const all = InstanceId ? byIds(fleet, InstanceId) : instances.filter(({ visible }) => visible);
      const size = Math.min(MaxResults ?? Infinity, settings.pageSize);
      const [page, nextToken] = pageOf(filtered(all, Filter, instanceField), NextToken, size);
      const reservations = [page.slice(0, 2), page.slice(2)].filter((some) => some.length > 0);
      return { reservationSet: reservations.map((some) => ({ instancesSet: some.map(toWire) })), nextToken };
    },
  ),

  DescribeSpotInstanceRequests: action({ Filter: filters, ...paging(1000) }, (fleet: Fleet, input) => {
    const spot = fleet.account.instances.filter((one) => one.spot && one.visible);
    const found = filtered(spot, input.Filter, (name) => (name === 'instance-id' ? ({ id }) => id : undefined));
    const requests = found.map(({ id, spot }) => ({
      spotInstanceRequestId: id.replace('i-', 'sir-'),
      instanceId: id,
      status: { code: spot!.code, updateTime: spot!.updated },
    }));
    return paged(fleet, 'spotInstanceRequestSet', requests, input);
  }),

  DescribeInstanceStatus: action({ Filter: filters, ...paging(1000) }, (fleet: Fleet, input) => {
    const running = fleet.account.instances.filter(({ state, visible }) => state === 'running' && visible);
    const codes = ({ events = [] }: StandInInstance) => events.map(({ code }) => code);
    const found = filtered(running, input.Filter, (name) => (name === 'event.code' ? codes : undefined));
    const statuses = found.map(({ id, events }) => ({ instanceId: id, eventsSet: events }));
    return paged(fleet, 'instanceStatusSet', statuses, input);
  }),

  DescribeInstanceAttribute: action(
    { InstanceId: z.string(), Attribute: z.literal('disableApiTermination') },
    (fleet: Fleet, { InstanceId }) => ({
      instanceId: InstanceId,
      disableApiTermination: { value: byIds(fleet, [InstanceId])[0].protected },
    }),
  ),

  GetConsoleOutput: action(
    { InstanceId: z.string(), Latest: z.string().optional() },
    (fleet: Fleet, { InstanceId }) => ({
      instanceId: byIds(fleet, [InstanceId])[0].id,
      output: Buffer.from(fleet.account.settings.console).toString('base64'),
    }),
  ),

  TerminateInstances: action({ InstanceId: texts }, (fleet: Fleet, { InstanceId }) => {
    const instances = byIds(fleet, InstanceId);
    if (instances.some((one) => one.protected)) {
      throw new Refusal('OperationNotPermitted', "Modify its 'disableApiTermination' attribute and try again.");
    }
    const instancesSet = instances.map((instance) => {
      const previousState = stateOf(instance);
      void fleet.terminate(instance);
      return { instanceId: instance.id, previousState, currentState: stateOf(instance) };
    });
    return { instancesSet };
  }),

  CreateTags: action({ ResourceId: texts, Tag: tagList }, (fleet: Fleet, { ResourceId, Tag }) => {
    for (const { tags } of byIds(fleet, ResourceId)) Object.assign(tags, toTags(Tag));
    return { return: true };
  }),

  DeleteTags: action(
    { ResourceId: texts, Tag: z.array(z.strictObject({ Key: tagKey })).optional() },
    (fleet: Fleet, { ResourceId, Tag }) => {
      for (const { tags } of byIds(fleet, ResourceId)) {
        // Without a list, every tag goes.
        for (const key of Tag?.map(({ Key }) => Key) ?? Object.keys(tags)) delete tags[key];
      }
      return { return: true };
    },
  ),
};
