import type { _InstanceType } from '@aws-sdk/client-ec2';
import type { Resources } from '../../model/snapshot.js';
import { IaasError, ignore } from '../../plugin/errors.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { ExpiringCache } from '../cache.js';
import type { Api } from './api.js';
import {
  type Image,
  imagePage,
  type LaunchData,
  type LaunchSpec,
  subnetPage,
  typePage,
  versionPage,
} from './replies.js';

const TYPE_LIFE_MS = 3_600_000;
const STALE_RETRY_MS = 60_000;
/** How long a pass waits for a refresh that it can do without. */
const REFRESH_MS = 5000;
const GPU_RESOURCES: Record<string, string> = { NVIDIA: 'nvidia.com/gpu', AMD: 'amd.com/gpu' };

export interface InstanceType {
  name: string;
  cpu: number;
  memory: number;
  resources: Resources;
  /** In EC2's words, such as `x86_64`. */
  architectures: string[];
}

export type Cached<T> = (key: string, signal: AbortSignal, load: (signal: AbortSignal) => Promise<T>) => Promise<T>;

/** A cache that outlasts a failed or slow refresh. */
export function lastingCache<T>({ clock, log }: PluginContext, lifeMs: number): Cached<T> {
  const onStale = (error: unknown): void => log.warn(`Keeping what AWS said last: ${messageOf(error)}`);
  const cache = new ExpiringCache<{ value: T }>({ clock, lifeMs, staleRetryMs: STALE_RETRY_MS, onStale });
  return async (key, signal, load) => {
    const entry = await cache.get(key, signal, async (signal, last) => ({
      value: await (last ? withDeadline({ what: 'the refresh', ms: REFRESH_MS, signal }, load) : load(signal)),
    }));
    return entry.value;
  };
}

export function launchSpecName({ LaunchTemplateId, LaunchTemplateName, Version = '$Default' }: LaunchSpec): string {
  return `${LaunchTemplateId ?? LaunchTemplateName} version ${Version}`;
}

/** Reads what templates and groups refer to. Only instance types are cached. */
export class Lookups {
  private readonly types: Cached<InstanceType | undefined>;

  constructor(
    private readonly api: Api,
    context: PluginContext,
  ) {
    this.types = lastingCache(context, TYPE_LIFE_MS);
  }

  type(name: string, signal: AbortSignal): Promise<InstanceType | undefined> {
    return this.types(name, signal, (signal) => this.readType(name, signal));
  }

  /** A deregistered image is first missing from the reply, and later an error. A deprecated one is still found. */
  async image(id: string, signal: AbortSignal): Promise<Image | undefined> {
    const images = await this.api.ec2
      .all(['DescribeImages', { ImageIds: [id] }, imagePage], signal)
      .catch(ignore(/^InvalidAMIID\./));
    return images?.find(({ ImageId, State = 'available' }) => ImageId === id && State === 'available');
  }

  async launchData(spec: LaunchSpec, signal: AbortSignal): Promise<LaunchData> {
    const { LaunchTemplateId, LaunchTemplateName, Version = '$Default' } = spec;
    // A group gives both the id and the name, and EC2 takes only one.
    const which = LaunchTemplateId ? { LaunchTemplateId } : { LaunchTemplateName };
    const [only, ...others] = await this.api.ec2.all(
      ['DescribeLaunchTemplateVersions', { ...which, Versions: [Version], ResolveAlias: true }, versionPage],
      signal,
    );
    if (only && others.length === 0) return only.LaunchTemplateData;
    const found = only ? others.length + 1 : 0;
    throw new IaasError('fatal', `launch template ${launchSpecName(spec)} should be one version, but AWS has ${found}`);
  }

  /** The zone of each, by id. */
  async subnetZones(SubnetIds: string[], signal: AbortSignal): Promise<Map<string, string>> {
    const found =
      SubnetIds.length > 0 ? await this.api.ec2.all(['DescribeSubnets', { SubnetIds }, subnetPage], signal) : [];
    return new Map(found.map(({ SubnetId, AvailabilityZone }) => [SubnetId, AvailabilityZone]));
  }

  private async readType(name: string, signal: AbortSignal): Promise<InstanceType | undefined> {
    const found = await this.api.ec2
      .all(['DescribeInstanceTypes', { InstanceTypes: [name as _InstanceType] }, typePage], signal)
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
