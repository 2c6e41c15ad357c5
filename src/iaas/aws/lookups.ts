import type { _InstanceType } from '@aws-sdk/client-ec2';
import type { Resources } from '../../model/snapshot.js';
import { IaasError, ignore } from '../../plugin/errors.js';
import { LastingCache } from '../cache.js';
import { templateFault } from '../template.js';
import type { Api } from './api.js';
import type { Image, LaunchData, LaunchSpec, ScalingGroup } from './replies.js';

const TYPE_LIFE_MS = 3_600_000;
const GPU_RESOURCES: Record<string, string> = { NVIDIA: 'nvidia.com/gpu', AMD: 'amd.com/gpu' };

export interface TypeInfo {
  name: string;
  cpu: number;
  memory: number;
  resources: Resources;
  /** In EC2's words, such as `x86_64`. */
  architectures: string[];
}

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
  private readonly types: LastingCache;

  constructor(private readonly api: Api) {
    this.types = new LastingCache(api, TYPE_LIFE_MS, 'what AWS said last');
  }

  type(name: string, signal: AbortSignal): Promise<TypeInfo | undefined> {
    return this.types.get(name, signal, (signal) => this.readType(name, signal));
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

  private async readType(name: string, signal: AbortSignal): Promise<TypeInfo | undefined> {
    const found = await this.api
      .all('ec2:DescribeInstanceTypes', { InstanceTypes: [name as _InstanceType] }, signal)
      .catch(ignore(/^(InvalidInstanceType|InvalidParameterValue)/));
    const type = found?.find(({ InstanceType }) => InstanceType === name);
    if (!type) return undefined;
    const resources: Resources = {};
    for (const { Manufacturer = '', Count } of type.GpuInfo?.Gpus ?? []) {
      const resource = GPU_RESOURCES[Manufacturer];
      if (resource) resources[resource] = (resources[resource] ?? 0) + Count;
    }
    const architectures = type.ProcessorInfo?.SupportedArchitectures ?? [];
    return {
      name,
      cpu: type.VCpuInfo.DefaultVCpus,
      memory: type.MemoryInfo.SizeInMiB * 1024 ** 2,
      resources,
      architectures,
    };
  }
}
