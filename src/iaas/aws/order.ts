import { createHash } from 'node:crypto';
import type { _InstanceType, RunInstancesRequest } from '@aws-sdk/client-ec2';
import { IaasError } from '../../plugin/errors.js';
import type { CreateRequest } from '../driver.js';
import { clientTokenOf } from './instances.js';
import type { Lookups } from './lookups.js';
import { toTags } from './tags.js';
import { type AwsTemplate, badTemplate, launchSpecOf } from './template.js';

const MOST_USER_DATA_BYTES = 16 * 1024;
const GIB = 1024 ** 3;

type Part = Partial<RunInstancesRequest>;

export function unknownType(type: string, region: string): string {
  return `AWS has no instance type ${type} in ${region}; change the template's type`;
}

export function unknownImage(image: string, region: string): IaasError {
  return badTemplate(`image ${image} is no AMI that this account can launch in ${region}; set it to one`);
}

/** The template's type and image, or else those of its launch template. */
export async function basicsOf(
  template: AwsTemplate,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<{ type: string; image: string }> {
  const spec = launchSpecOf(template);
  if (!spec && template.launchTemplateVersion) throw badTemplate('launchTemplateVersion needs launchTemplate; set it');
  const base = spec && (await lookups.launchData(spec, signal));
  if (base?.InstanceMarketOptions?.SpotOptions?.SpotInstanceType === 'persistent' && !template.spot) {
    throw badTemplate(
      'launchTemplate makes a persistent spot request, which would replace each instance that is terminated; set spot: true',
    );
  }
  const { type = base?.InstanceType, image = base?.ImageId } = template;
  if (!type) throw badTemplate('type is missing; set it to an instance type, such as m5.large');
  if (!image) throw badTemplate('image is missing; set it to an AMI id, or use a launchTemplate that has one');
  return { type, image };
}

/** Those of the template's subnets that lie in its zone. */
async function usableSubnets({ subnets, zone }: AwsTemplate, lookups: Lookups, signal: AbortSignal): Promise<string[]> {
  if (zone === undefined || subnets.length === 0) return subnets;
  const zones = await lookups.subnetZones(subnets, signal);
  const usable = subnets.filter((id) => zones.get(id) === zone);
  if (usable.length === 0) throw badTemplate(`subnets has none in zone ${zone}; add one or change the zone`);
  return usable;
}

/** A client token holds only within a zone, so a name always gets the same subnet. */
function subnetFor(name: string, subnets: string[]): string | undefined {
  return subnets.toSorted()[createHash('sha256').update(name).digest().readUInt32BE() % subnets.length];
}

function network({ zone, securityGroups, publicIp }: AwsTemplate, SubnetId: string | undefined): Part {
  const Placement = zone && !SubnetId ? { AvailabilityZone: zone } : undefined;
  const Groups = securityGroups.length > 0 ? securityGroups : undefined;
  if (publicIp === undefined) return { Placement, SubnetId, SecurityGroupIds: Groups };
  const first = { DeviceIndex: 0, SubnetId, Groups, AssociatePublicIpAddress: publicIp, DeleteOnTermination: true };
  return { Placement, NetworkInterfaces: [first] };
}

function market({ spot, spotMaxPrice }: AwsTemplate): Part {
  if (!spot && spotMaxPrice !== undefined)
    throw badTemplate('spotMaxPrice needs spot: true; set it, or remove the price');
  if (!spot) return {};
  // A persistent request would bring the instance back after it is terminated.
  const SpotOptions = {
    SpotInstanceType: 'one-time',
    InstanceInterruptionBehavior: 'terminate',
    MaxPrice: spotMaxPrice?.toString(),
  } as const;
  return { InstanceMarketOptions: { MarketType: 'spot', SpotOptions } };
}

export class Orders {
  constructor(
    private readonly lookups: Lookups,
    private readonly region: string,
  ) {}

  /** The launch call for a machine. The same request always gives the same call. */
  async resolve(
    { name, labels, userData }: Pick<CreateRequest, 'name' | 'labels' | 'userData'>,
    template: AwsTemplate,
    signal: AbortSignal,
  ): Promise<RunInstancesRequest> {
    const { group, instanceProfile } = template;
    if (group) throw badTemplate(`group is set, and group ${group} launches its members itself; resize it instead`);
    const data = Buffer.from(userData ?? '');
    if (data.length > MOST_USER_DATA_BYTES) {
      throw badTemplate(`userData has ${data.length} bytes, and AWS takes ${MOST_USER_DATA_BYTES}; shorten it`);
    }
    const Tags = toTags({ ...template.tags, ...labels, Name: name });
    const { type, image } = await basicsOf(template, this.lookups, signal);
    // A type that was withdrawn looks like a mistyped one, and the pool's other templates may still do.
    if (!(await this.lookups.type(type, signal))) throw new IaasError('capacity', unknownType(type, this.region));
    return {
      MinCount: 1,
      MaxCount: 1,
      ClientToken: clientTokenOf(name),
      LaunchTemplate: launchSpecOf(template),
      ImageId: template.image,
      InstanceType: type as _InstanceType,
      KeyName: template.keyName,
      IamInstanceProfile: instanceProfile
        ? { [instanceProfile.startsWith('arn:') ? 'Arn' : 'Name']: instanceProfile }
        : undefined,
      UserData: data.toString('base64') || undefined,
      TagSpecifications: (['instance', 'volume'] as const).map((ResourceType) => ({ ResourceType, Tags })),
      ...network(template, subnetFor(name, await usableSubnets(template, this.lookups, signal))),
      ...market(template),
      ...(await this.rootDisk(template, image, signal)),
    };
  }

  private async rootDisk(
    { disk, diskType, diskDevice }: AwsTemplate,
    image: string,
    signal: AbortSignal,
  ): Promise<Part> {
    if (disk === undefined && diskType === undefined) return {};
    const DeviceName = diskDevice ?? (await this.rootDevice(image, signal));
    if (!DeviceName)
      throw badTemplate(`diskDevice is needed with image ${image}; set it to the root device, such as /dev/xvda`);
    const Ebs = { VolumeSize: disk && Math.ceil(disk / GIB), VolumeType: diskType, DeleteOnTermination: true };
    return { BlockDeviceMappings: [{ DeviceName, Ebs }] };
  }

  private async rootDevice(id: string, signal: AbortSignal): Promise<string | undefined> {
    if (!id.startsWith('ami-')) return undefined;
    const image = await this.lookups.image(id, signal);
    if (!image) throw unknownImage(id, this.region);
    return image.RootDeviceName;
  }
}
