import { createHash } from 'node:crypto';
import type { Listed } from '../../model/choice.js';
import type { Labels } from '../../model/snapshot.js';
import { firstMatch, IaasError, ignore } from '../../plugin/errors.js';
import { groupBy } from '../../util/collections.js';
import { truncate } from '../../util/format.js';
import { inChunks } from '../api.js';
import { ExpiringCache } from '../cache.js';
import type { CreateRequest } from '../driver.js';
import type { TypeSize } from '../offers.js';
import { hasImageFor, templateFault } from '../template.js';
import { type Api, filter, type Input, PAGE_SIZE, UNSERVED } from './api.js';
import { chargeTypeOf, type TencentTemplate, typeOf } from './config.js';
import type { Stock, Subnet, TypeConfig } from './replies.js';

const LIFE_MS = 300_000;
const MOST_TAGS = 50;
const TAG_TEXT = /^[\p{L}\p{N} +=._:/@-]{0,127}$/u;
const RESERVED = /^(qcs:|project|qcloud|tencent)/i;
const MOST_USER_DATA = 16 * 1024;
const HOST_NAME = /^(?=.{2,60}$)[a-z\d]+([.-][a-z\d]+)*$/i;

const ARCHITECTURES: [RegExp, 'amd64' | 'arm64'][] = [
  [/ampere|kunpeng|\barm/i, 'arm64'],
  [/intel|amd|hygon/i, 'amd64'],
];

export const archOf = ({ CpuType = '' }: Stock): 'amd64' | 'arm64' | undefined => firstMatch(ARCHITECTURES, CpuType);

export interface TypeInfo extends TypeSize {
  family?: string;
  /** Where it exists, in stock or not. */
  zones: string[];
}

/** A zone in which a template may launch, and its subnet there. */
interface Place {
  zone: string;
  subnet?: Subnet;
}

/** What changes slowly in a region. */
export class Catalogue {
  readonly cache: ExpiringCache;
  private zoneNumbers = new Map<string, string>();
  /** Once a pattern has needed the whole region, that is read in place of each type. */
  private readsAll = false;

  constructor(private readonly api: Api) {
    this.cache = new ExpiringCache(api, { lifeMs: LIFE_MS, keeps: 'what Tencent said last' });
  }

  async type(name: string, signal: AbortSignal): Promise<TypeInfo | undefined> {
    const configs = (await this.configs(this.readsAll ? undefined : name, signal)).get(name);
    if (!configs?.[0]) return undefined;
    const { InstanceFamily: family, CPU: cpu, Memory, GPU: gpus = 0 } = configs[0];
    const zones = configs.map(({ Zone }) => Zone).sort();
    return { name, family, cpu, memory: Memory * 2 ** 30, resources: { 'nvidia.com/gpu': gpus }, zones };
  }

  /** Each type that the template has an image for, in each zone that its subnets reach. */
  async list(template: TencentTemplate, signal: AbortSignal): Promise<Listed[]> {
    this.readsAll = true;
    const reached = (await this.places({ ...template, zone: undefined }, signal)).map(({ zone }) => zone);
    const bootable: TypeConfig[] = [];
    for (const [type, configs] of await this.configs(undefined, signal))
      if (hasImageFor(template, await this.arch(type, signal))) bootable.push(...configs);
    return bootable
      .filter(({ Zone }) => reached.length === 0 || reached.includes(Zone))
      .map(({ InstanceType: type, Zone: zone }) => ({ type, zone }));
  }

  /** A type's price and stock in each zone. Empty where the key may not read them. */
  async stock(type: string, chargeType: string, signal: AbortSignal): Promise<Stock[]> {
    const only = this.readsAll ? [] : [type];
    const Filters = [...only.map((name) => filter('instance-type', name)), filter('instance-charge-type', chargeType)];
    const byType = await this.cache.getOrRefusal(
      `stock of ${only[0] ?? 'all'} ${chargeType}`,
      signal,
      async (signal) => {
        const found = await this.api
          .retrying('cvm:DescribeZoneInstanceConfigInfos', { Filters }, signal)
          .catch(ignore(UNSERVED, []));
        const own = found.filter((one) => (one.InstanceChargeType ?? chargeType) === chargeType);
        return groupBy(own, ({ InstanceType }) => InstanceType);
      },
    );
    return byType.get(type) ?? [];
  }

  /** Only the stock list tells it, and not every type is in that of spot. */
  async arch(type: string, signal: AbortSignal): Promise<'amd64' | 'arm64' | undefined> {
    return (await this.stock(type, 'POSTPAID_BY_HOUR', signal)).map(archOf)[0];
  }

  private configs(name: string | undefined, signal: AbortSignal): Promise<Map<string, TypeConfig[]>> {
    const input = name === undefined ? {} : { Filters: [filter('instance-type', name)] };
    return this.cache.getOrRefusal(name === undefined ? 'all types' : `type ${name}`, signal, async (signal) => {
      const found = await this.api
        .retrying('cvm:DescribeInstanceTypeConfigs', input, signal)
        .catch(ignore(/^Invalid.*InstanceType/, []));
      return groupBy(found, ({ InstanceType }) => InstanceType);
    });
  }

  /** Those that exist, in the order given. */
  subnets(ids: string[], signal: AbortSignal): Promise<Subnet[]> {
    return this.cache.getOrRefusal(`subnets ${ids.join()}`, signal, async (signal) => {
      const found: Subnet[] = [];
      for (const SubnetIds of inChunks(ids, PAGE_SIZE)) {
        const reply = this.api.retrying('vpc:DescribeSubnets', { SubnetIds, Limit: '100' }, signal);
        found.push(...(await reply.catch(ignore(/^ResourceNotFound/, []))));
      }
      return ids.flatMap((id) => found.find(({ SubnetId }) => SubnetId === id) ?? []);
    });
  }

  /** Empty where the template leaves the zone open. */
  async places(template: TencentTemplate, signal: AbortSignal): Promise<Place[]> {
    const { zone, subnets: ids } = template;
    if (ids.length === 0) return zone ? [{ zone }] : [];
    const subnets = await this.subnets(ids, signal);
    const missing = ids.filter((id) => !subnets.some(({ SubnetId }) => SubnetId === id));
    if (missing.length > 0)
      throw templateFault('subnets', `has ${missing.join(', ')}, which the region lacks; change it`);
    const places = subnets.map((subnet) => ({ zone: subnet.Zone, subnet })).filter((one) => !zone || one.zone === zone);
    if (places.length === 0) throw templateFault('subnets', `has none in zone ${zone}; add one, or change the zone`);
    return places;
  }

  /** The places that may have stock and a free address, those on sale first. Or else one, so that Tencent says what is wrong. */
  async placesToTry(template: TencentTemplate, signal: AbortSignal): Promise<(Place | undefined)[]> {
    const named = await this.places(template, signal);
    if (named.length === 1 || (named.length === 0 && template.launchTemplate)) return [named[0]];
    const name = typeOf(template);
    const type = await this.type(name, signal);
    if (!type) throw templateFault('type', `is ${name}, which the region lacks; change it`);
    const places: Place[] = named.length > 0 ? named : type.zones.map((zone) => ({ zone }));
    const stock = await this.stock(name, chargeTypeOf(template), signal);
    const isOpen = ({ zone, subnet }: Place): boolean =>
      type.zones.includes(zone) &&
      subnet?.AvailableIpAddressCount !== 0 &&
      !stock.some(({ Zone, Status }) => Zone === zone && Status === 'SOLD_OUT');
    const sells = ({ zone }: Place): number =>
      Number(stock.some(({ Zone, Status }) => Zone === zone && Status === 'SELL'));
    const open = places.filter(isOpen).sort((a, b) => sells(b) - sells(a));
    return open.length > 0 ? open : [places[0]];
  }

  /** A zone keeps its number, so the zones are read again only for a name that is new. */
  async zoneNumber(zone: string, signal: AbortSignal): Promise<string> {
    if (!this.zoneNumbers.has(zone)) {
      const zones = await this.cache.getOrRefusal('zones', signal, (signal) =>
        this.api.retrying('cvm:DescribeZones', {}, signal),
      );
      this.zoneNumbers = new Map(zones.map(({ Zone, ZoneId }) => [Zone, ZoneId]));
    }
    const number = this.zoneNumbers.get(zone);
    if (number) return number;
    const known = [...this.zoneNumbers.keys()].join(', ');
    throw new IaasError('fatal', `zone "${zone}" is not in ${this.api.settings.region}, which has ${known}`);
  }
}

export function toTags(labels: Labels): { Key: string; Value: string }[] {
  const tags = Object.entries(labels).map(([Key, Value]) => ({ Key, Value }));
  if (tags.length > MOST_TAGS) {
    throw new IaasError(
      'fatal',
      `an instance holds ${MOST_TAGS} tags, not ${tags.length}; shorten the template's tags`,
    );
  }
  for (const { Key, Value } of tags) {
    const refusal = (rule: string): IaasError =>
      new IaasError('fatal', `Tencent can't hold the tag ${JSON.stringify(truncate(Key, 140))}: ${rule}`);
    if (RESERVED.test(Key)) throw refusal('keys that start with qcs:, project, qcloud or tencent are reserved');
    if (Key === '' || !TAG_TEXT.test(Key) || !TAG_TEXT.test(Value)) {
      throw refusal('a key or a value has at most 127 letters, digits, spaces and +-=._:/@');
    }
  }
  return tags;
}

export type Order = Input<'cvm:RunInstances'>;

function optionsOf(template: TencentTemplate): Order {
  const { launchTemplate, securityGroups, keyIds, publicBandwidth, disk, diskType, spotMaxPrice } = template;
  if (spotMaxPrice && !template.spot) throw templateFault('spotMaxPrice', 'needs spot: true; set that, or remove it');
  const order: Order = { CamRoleName: template.role };
  if (launchTemplate) {
    order.LaunchTemplate = { LaunchTemplateId: launchTemplate, LaunchTemplateVersion: template.launchTemplateVersion };
  }
  if (securityGroups.length > 0) order.SecurityGroupIds = securityGroups;
  if (keyIds.length > 0) order.LoginSettings = { KeyIds: keyIds };
  if (disk ?? diskType) order.SystemDisk = { DiskType: diskType, DiskSize: disk && Math.ceil(disk / 2 ** 30) };
  if (publicBandwidth !== undefined) {
    order.InternetAccessible = {
      InternetChargeType: 'TRAFFIC_POSTPAID_BY_HOUR',
      InternetMaxBandwidthOut: publicBandwidth,
      PublicIpAssigned: publicBandwidth > 0,
    };
  }
  if (spotMaxPrice) {
    const SpotOptions = { MaxPrice: String(spotMaxPrice), SpotInstanceType: 'one-time' };
    order.InstanceMarketOptions = { MarketType: 'spot', SpotOptions };
  }
  return order;
}

async function imageOf(
  template: TencentTemplate,
  catalogue: Catalogue,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { image, imagesForArch } = template;
  if (image !== undefined || !imagesForArch) return image;
  return imagesForArch[(await catalogue.arch(typeOf(template), signal)) ?? 'amd64'];
}

/** The input of `RunInstances` for one machine, for each place that is worth a try. */
export async function ordersOf(
  { name, labels, userData }: Pick<CreateRequest, 'name' | 'labels' | 'userData'>,
  template: TencentTemplate,
  catalogue: Catalogue,
  signal: AbortSignal,
): Promise<Order[]> {
  if (template.group) throw templateFault('group', 'is set, and a group makes its own members; resize it instead');
  const image = await imageOf(template, catalogue, signal);
  if (!image && !template.launchTemplate) {
    throw templateFault('image', 'is missing; set it to an id such as img-abcd1234, or set launchTemplate');
  }
  const UserData = Buffer.from(userData ?? '').toString('base64');
  if (UserData.length > MOST_USER_DATA) {
    const problem = `is ${UserData.length} bytes in base64, above Tencent's ${MOST_USER_DATA}; shorten it`;
    throw templateFault('userData', problem);
  }
  const order: Order = {
    ...optionsOf(template),
    InstanceType: typeOf(template),
    ImageId: image,
    InstanceChargeType: chargeTypeOf(template),
    InstanceCount: 1,
    InstanceName: name,
    HostName: HOST_NAME.test(name) ? name : undefined,
    ClientToken: /^[!-~]{1,64}$/.test(name) ? name : createHash('sha256').update(name).digest('hex'),
    UserData: UserData || undefined,
    TagSpecification: [{ ResourceType: 'instance', Tags: toTags({ ...template.tags, ...labels }) }],
  };
  return (await catalogue.placesToTry(template, signal)).map((place) => {
    if (!place && template.projectId !== undefined)
      throw templateFault('projectId', 'needs zone or subnets; set one of them');
    return {
      ...order,
      ...(place && { Placement: { Zone: place.zone, ProjectId: template.projectId } }),
      ...(place?.subnet && { VirtualPrivateCloud: { VpcId: place.subnet.VpcId, SubnetId: place.subnet.SubnetId } }),
    };
  });
}
