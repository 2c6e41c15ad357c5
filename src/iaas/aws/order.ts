import { createHash } from 'node:crypto';
import type { _InstanceType, RunInstancesRequest, Tag } from '@aws-sdk/client-ec2';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, ignore } from '../../plugin/errors.js';
import { defined } from '../../util/collections.js';
import { truncate } from '../../util/format.js';
import type { CreateRequest } from '../driver.js';
import { templateFault } from '../template.js';
import type { Api } from './api.js';
import { type AwsTemplate, launchSpecOf } from './config.js';
import type { Image, LaunchData, LaunchSpec, ScalingGroup } from './replies.js';
import { archOf, Types } from './types.js';

const MOST_TAGS = 50;
const MOST_USER_DATA_BYTES = 16 * 1024;
export const GIB = 1024 ** 3;

export function launchSpecName({ LaunchTemplateId, LaunchTemplateName, Version = '$Default' }: LaunchSpec): string {
  return `${LaunchTemplateId ?? LaunchTemplateName} version ${Version}`;
}

/** The group's own launch template, and then any that its policy has for single types. */
export function launchSpecsOf({ MixedInstancesPolicy: policy, LaunchTemplate }: ScalingGroup): LaunchSpec[] {
  // A group has a template or a policy, but an emulator may report an empty policy beside the template.
  if (LaunchTemplate && !policy?.LaunchTemplate) return [LaunchTemplate];
  if (!policy) return [];
  const { LaunchTemplateSpecification: main, Overrides = [] } = policy.LaunchTemplate ?? {};
  if (!main) throw new IaasError('fatal', 'its mixed instances policy has no launch template; give it one');
  const specs = [main, ...Overrides.flatMap((override) => override.LaunchTemplateSpecification ?? [])];
  return [...new Map(specs.map((spec) => [launchSpecName(spec), spec])).values()];
}

export function deprecationOf({ ImageId, DeprecationTime }: Image, now: number): string | undefined {
  if (!DeprecationTime || Date.parse(DeprecationTime) > now) return undefined;
  return `AMI ${ImageId} has been deprecated since ${DeprecationTime.slice(0, 10)}; it still launches, but move to a newer one`;
}

/** Reads what templates and groups refer to. Only instance types are cached. */
export class Lookups {
  readonly types: Types;

  constructor(private readonly api: Api) {
    this.types = new Types(api);
  }

  unknownType(name: string): string {
    return `AWS has no instance type ${name} in ${this.api.region}; change the template's type`;
  }

  /** The image that a template names, unless that is resolved only at a launch. */
  async templateImage(id: string, signal: AbortSignal): Promise<Image | undefined> {
    if (!id.startsWith('ami-')) return undefined;
    const image = await this.image(id, signal);
    if (image) return image;
    throw templateFault('image', `${id} is no AMI that this account can launch in ${this.api.region}; set it to one`);
  }

  /** A deregistered image is first missing from the reply, and later an error. A deprecated one is still found. */
  private async image(id: string, signal: AbortSignal): Promise<Image | undefined> {
    const images = await this.api
      .all('ec2:DescribeImages', { ImageIds: [id] }, signal)
      .catch(ignore(/^InvalidAMIID\./));
    return images?.find(({ ImageId, State = 'available' }) => ImageId === id && State === 'available');
  }

  async launchData(spec: LaunchSpec, signal: AbortSignal): Promise<LaunchData> {
    const { LaunchTemplateId, LaunchTemplateName, Version = '$Default' } = spec;
    // A group gives both the id and the name, and EC2 takes only one.
    const which = LaunchTemplateId ? { LaunchTemplateId } : { LaunchTemplateName };
    const [only, ...others] = await this.api.all(
      'ec2:DescribeLaunchTemplateVersions',
      { ...which, Versions: [Version], ResolveAlias: true },
      signal,
    );
    if (only && others.length === 0) return only.LaunchTemplateData;
    const found = only ? others.length + 1 : 0;
    throw new IaasError('fatal', `launch template ${launchSpecName(spec)} should be one version, but AWS has ${found}`);
  }

  /** In GiB, as the launch template sets it or else the image. */
  async rootVolumeSize(
    spec: LaunchSpec | undefined,
    imageId: string | undefined,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    const base = spec && (await this.launchData(spec, signal));
    const id = imageId ?? base?.ImageId;
    const image = id?.startsWith('ami-') ? await this.image(id, signal) : undefined;
    const volumes = [...(base?.BlockDeviceMappings ?? []), ...(image?.BlockDeviceMappings ?? [])];
    const root = image?.RootDeviceName ?? volumes[0]?.DeviceName;
    return volumes.find(({ DeviceName, Ebs }) => DeviceName === root && Ebs?.VolumeSize)?.Ebs?.VolumeSize;
  }

  /** The zone of each, by id. No id would mean every subnet. */
  async subnetZones(SubnetIds: string[], signal: AbortSignal): Promise<Map<string, string>> {
    const found = await this.api.all('ec2:DescribeSubnets', { SubnetIds }, signal);
    return new Map(found.map(({ SubnetId, AvailabilityZone }) => [SubnetId, AvailabilityZone]));
  }

  /** Refuses a group whose new members could not boot, and gives warnings where that can't be told. */
  async checkImages(group: ScalingGroup, signal: AbortSignal): Promise<string[]> {
    const specs = launchSpecsOf(group);
    if (specs.length === 0) return ['the group has no launch template, so its AMI was not checked'];
    const warnings: string[] = [];
    for (const spec of specs) {
      const { ImageId: id } = await this.launchData(spec, signal);
      const template = `launch template ${launchSpecName(spec)}`;
      if (!id?.startsWith('ami-')) {
        warnings.push(`${template} gives no AMI id, so none was checked`);
        continue;
      }
      const image = await this.image(id, signal);
      if (!image) {
        const fix = 'upgrade the node group, or give the launch template a current AMI, before it grows';
        throw new IaasError('fatal', `AMI ${id} of ${template} is deprecated or removed; ${fix}`);
      }
      const deprecation = deprecationOf(image, this.api.clock.now());
      if (deprecation) warnings.push(deprecation);
    }
    return warnings;
  }
}

type Part = Partial<RunInstancesRequest>;

function problemOf(key: string, value: string): string | undefined {
  if (/^aws:/i.test(key)) return 'the prefix aws: is reserved';
  if (key === '' || [...key].length > 127) return 'a key has 1 to 127 characters';
  return [...value].length > 256 ? 'a value has at most 256 characters' : undefined;
}

/** In the order of their keys, so that a repeated launch has the same parameters. */
export function toTags(labels: Labels): Tag[] {
  const keys = Object.keys(labels).sort();
  if (keys.length > MOST_TAGS) {
    throw new IaasError('fatal', `AWS holds ${MOST_TAGS} tags, not ${keys.length}; remove some of the template's tags`);
  }
  return keys.map((Key) => {
    const problem = problemOf(Key, labels[Key] ?? '');
    if (problem)
      throw new IaasError('fatal', `AWS can't hold the tag ${JSON.stringify(truncate(Key, 140))}: ${problem}`);
    return { Key, Value: labels[Key] };
  });
}

/** The image that the template itself names for its type. */
export async function imageOf(
  template: AwsTemplate,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { image, imagesForArch, type } = template;
  if (image !== undefined || !imagesForArch || type === undefined) return image;
  const arch = archOf((await lookups.types.named(type, signal)) ?? { architectures: [] });
  return arch && imagesForArch[arch];
}

/** The template's type and image, or else those of its launch template. */
export async function basicsOf(
  template: AwsTemplate,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<{ type: string; image: string; base?: LaunchData }> {
  const spec = launchSpecOf(template);
  if (!spec && template.launchTemplateVersion)
    throw templateFault('launchTemplateVersion', 'needs launchTemplate; set it');
  const base = spec && (await lookups.launchData(spec, signal));
  if (base?.InstanceMarketOptions?.SpotOptions?.SpotInstanceType === 'persistent' && !template.spot) {
    throw templateFault(
      'launchTemplate',
      'makes a persistent spot request, which would replace each instance that is terminated; set spot: true',
    );
  }
  const { type = base?.InstanceType } = template;
  if (!type) throw templateFault('type', 'is missing; set it to an instance type, such as m5.large');
  const image = (await imageOf({ ...template, type }, lookups, signal)) ?? base?.ImageId;
  if (!image) throw templateFault('image', 'is missing; set it to an AMI id, or use a launchTemplate that has one');
  return { type, image, base };
}

/** Those of the template's subnets that lie in its zone. */
async function usableSubnets({ subnets, zone }: AwsTemplate, lookups: Lookups, signal: AbortSignal): Promise<string[]> {
  if (zone === undefined || subnets.length === 0) return subnets;
  const zones = await lookups.subnetZones(subnets, signal);
  const usable = subnets.filter((id) => zones.get(id) === zone);
  if (usable.length === 0) throw templateFault('subnets', `has none in zone ${zone}; add one or change the zone`);
  return usable;
}

export function clientTokenOf(name: string): string {
  return /^[\w.-]{1,64}$/.test(name) ? name : createHash('sha256').update(name).digest('hex');
}

/** A client token holds only within a zone, so a name always gets the same subnet. */
function subnetFor(name: string, subnets: string[]): string | undefined {
  return subnets.toSorted()[createHash('sha256').update(name).digest().readUInt32BE() % subnets.length];
}

/** With any network interface, even the launch template's, the subnet and the groups must be inside the first. */
function network(
  { zone, securityGroups, publicIp }: AwsTemplate,
  SubnetId: string | undefined,
  base?: LaunchData,
): Part {
  const Placement = zone && !SubnetId ? { AvailabilityZone: zone } : undefined;
  const Groups = securityGroups.length > 0 ? securityGroups : undefined;
  const inherited = base?.NetworkInterfaces ?? [];
  if (publicIp === undefined && inherited.length === 0) return { Placement, SubnetId, SecurityGroupIds: Groups };
  const own = defined({ SubnetId, Groups, AssociatePublicIpAddress: publicIp });
  if (Object.keys(own).length === 0) return { Placement };
  const first = inherited.find(({ DeviceIndex }) => !DeviceIndex);
  const others = inherited.filter((each) => each !== first);
  return { Placement, NetworkInterfaces: [{ DeviceIndex: 0, DeleteOnTermination: true, ...first, ...own }, ...others] };
}

function market({ spot, spotMaxPrice }: AwsTemplate): Part {
  if (!spot && spotMaxPrice !== undefined)
    throw templateFault('spotMaxPrice', 'needs spot: true; set it, or remove the price');
  if (!spot) return {};
  // A persistent request would bring the instance back after it is terminated.
  const SpotOptions = {
    SpotInstanceType: 'one-time',
    InstanceInterruptionBehavior: 'terminate',
    MaxPrice: spotMaxPrice?.toString(),
  } as const;
  return { InstanceMarketOptions: { MarketType: 'spot', SpotOptions } };
}

/** The launch call for a machine. The same request always gives the same call. */
export async function orderOf(
  { name, labels, userData }: Pick<CreateRequest, 'name' | 'labels' | 'userData'>,
  template: AwsTemplate,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<RunInstancesRequest> {
  const { group, instanceProfile } = template;
  if (group) throw templateFault('group', `is set, and group ${group} launches its members itself; resize it instead`);
  const data = Buffer.from(userData ?? '');
  if (data.length > MOST_USER_DATA_BYTES) {
    throw templateFault('userData', `has ${data.length} bytes, and AWS takes ${MOST_USER_DATA_BYTES}; shorten it`);
  }
  const Tags = toTags({ ...template.tags, ...labels, Name: name });
  const { type, image, base } = await basicsOf(template, lookups, signal);
  // A type that was withdrawn looks like a mistyped one, and the pool's other templates may still do.
  if (!(await lookups.types.named(type, signal))) throw new IaasError('capacity', lookups.unknownType(type));
  return {
    MinCount: 1,
    MaxCount: 1,
    ClientToken: clientTokenOf(name),
    LaunchTemplate: launchSpecOf(template),
    ImageId: await imageOf({ ...template, type }, lookups, signal),
    InstanceType: type as _InstanceType,
    KeyName: template.keyName,
    IamInstanceProfile: instanceProfile
      ? { [instanceProfile.startsWith('arn:') ? 'Arn' : 'Name']: instanceProfile }
      : undefined,
    UserData: data.toString('base64') || undefined,
    TagSpecifications: (['instance', 'volume'] as const).map((ResourceType) => ({ ResourceType, Tags })),
    ...network(template, subnetFor(name, await usableSubnets(template, lookups, signal)), base),
    ...market(template),
    ...(await rootDisk(template, image, lookups, signal)),
  };
}

async function rootDisk(template: AwsTemplate, image: string, lookups: Lookups, signal: AbortSignal): Promise<Part> {
  const { disk, diskType, diskDevice } = template;
  if (disk === undefined && diskType === undefined) return {};
  const DeviceName = diskDevice ?? (await lookups.templateImage(image, signal))?.RootDeviceName;
  if (!DeviceName)
    throw templateFault('diskDevice', `is needed with image ${image}; set it to the root device, such as /dev/xvda`);
  const Ebs = { VolumeSize: disk && Math.ceil(disk / GIB), VolumeType: diskType, DeleteOnTermination: true };
  return { BlockDeviceMappings: [{ DeviceName, Ebs }] };
}
