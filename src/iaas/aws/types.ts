import type { _InstanceType } from '@aws-sdk/client-ec2';
import type { Listed } from '../../model/choice.js';
import type { Resources } from '../../model/snapshot.js';
import { ignore } from '../../plugin/errors.js';
import { ExpiringCache } from '../cache.js';
import type { TypeSize } from '../offers.js';
import type { Api } from './api.js';
import type { InstanceType } from './replies.js';

const LIFE_MS = 3_600_000;
const GPU_RESOURCES: Record<string, string> = { NVIDIA: 'nvidia.com/gpu', AMD: 'amd.com/gpu' };
/** The families that have vCPU quotas of their own, by how their names begin. All others are Standard. */
const QUOTA_GROUP = /^(dl|f|g|hpc|inf|p|trn|u|vt|x)(?=[\d-]|r\d)/;

export interface TypeInfo extends TypeSize {
  /** In EC2's words, such as `x86_64`. */
  architectures: string[];
  /** `spot` and `on-demand`, where EC2 tells. */
  markets?: string[];
}

export function archOf({ architectures }: Pick<TypeInfo, 'architectures'>): 'amd64' | 'arm64' | undefined {
  if (architectures.some((name) => name.startsWith('arm64'))) return 'arm64';
  return architectures.some((name) => name.startsWith('x86_64')) ? 'amd64' : undefined;
}

/** Spot and on-demand each have a quota for each group of families. */
export function quotaOf(type: string, spot: unknown): string {
  const group = QUOTA_GROUP.exec(type)?.[1]?.replace(/^(g|vt)$/, 'g and vt') ?? 'standard';
  return `${spot ? 'spot' : 'on-demand'} vCPUs of the ${group} families`;
}

/** A region's instance types. They are read one by one until a pattern needs them all. */
export class Types {
  private readonly cache: ExpiringCache;
  private readonly lists: ExpiringCache;
  private all?: Map<string, TypeInfo>;

  constructor(private readonly api: Api) {
    this.cache = new ExpiringCache(api, { lifeMs: LIFE_MS, keeps: 'what AWS said last' });
    this.lists = new ExpiringCache(api, { lifeMs: LIFE_MS, keeps: 'the last list of instance types', isSlow: true });
  }

  async named(name: string, signal: AbortSignal): Promise<TypeInfo | undefined> {
    const read = async (signal: AbortSignal): Promise<TypeInfo | undefined> => {
      const found = await this.api
        .all('ec2:DescribeInstanceTypes', { InstanceTypes: [name as _InstanceType] }, signal)
        .catch(ignore(/^(InvalidInstanceType|InvalidParameterValue)/));
      return found?.filter(({ InstanceType }) => InstanceType === name).map(infoOf)[0];
    };
    return this.all?.get(name) ?? this.cache.get(name, signal, read);
  }

  /** Each type in each zone that offers it. Macs need a dedicated host, and are left out. */
  async list(signal: AbortSignal): Promise<(Listed & { info: TypeInfo })[]> {
    const { api } = this;
    const [types, offerings] = await this.lists.get('all types', signal, async (signal) => {
      const [found, offered] = await Promise.all([
        api.all('ec2:DescribeInstanceTypes', { MaxResults: 100 }, signal),
        api.all('ec2:DescribeInstanceTypeOfferings', { LocationType: 'availability-zone', MaxResults: 1000 }, signal),
      ]);
      return [new Map(found.map((type) => [type.InstanceType, infoOf(type)])), offered] as const;
    });
    this.all = types;
    return offerings.flatMap(({ InstanceType: type = '', Location: zone }) => {
      const info = types.get(type);
      return info && !type.startsWith('mac') ? { type, zone, info } : [];
    });
  }
}

function infoOf(type: InstanceType): TypeInfo {
  const resources: Resources = {};
  for (const { Manufacturer = '', Count } of type.GpuInfo?.Gpus ?? []) {
    const resource = GPU_RESOURCES[Manufacturer];
    if (resource) resources[resource] = (resources[resource] ?? 0) + Count;
  }
  return {
    name: type.InstanceType,
    cpu: type.VCpuInfo.DefaultVCpus,
    memory: type.MemoryInfo.SizeInMiB * 1024 ** 2,
    resources,
    architectures: type.ProcessorInfo?.SupportedArchitectures ?? [],
    markets: type.SupportedUsageClasses,
  };
}
