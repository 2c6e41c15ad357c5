import { IaasError, ignore } from '../../plugin/errors.js';
import { inChunks } from '../api.js';
import { LastingCache } from '../cache.js';
import { templateFault } from '../template.js';
import { type Api, filter, PAGE_SIZE } from './api.js';
import { chargeTypeOf, type TencentTemplate, typeOf } from './config.js';
import { UNSERVED } from './errors.js';
import type { Stock, Subnet } from './replies.js';

const LIFE_MS = 300_000;

export interface TypeInfo {
  name: string;
  family?: string;
  cpu: number;
  memory: number;
  gpus: number;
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
  readonly cache: LastingCache;
  private zoneNumbers = new Map<string, string>();

  constructor(private readonly api: Api) {
    this.cache = new LastingCache(api, LIFE_MS, 'what Tencent said last');
  }

  type(name: string, signal: AbortSignal): Promise<TypeInfo | undefined> {
    return this.cache.getOrRefusal(`type ${name}`, signal, async (signal) => {
      const found = await this.api
        .retrying('cvm:DescribeInstanceTypeConfigs', { Filters: [filter('instance-type', name)] }, signal)
        .catch(ignore(/^Invalid.*InstanceType/, []));
      const configs = found.filter(({ InstanceType }) => InstanceType === name);
      if (!configs[0]) return undefined;
      const { InstanceFamily: family, CPU: cpu, Memory, GPU: gpus = 0 } = configs[0];
      return { name, family, cpu, memory: Memory * 2 ** 30, gpus, zones: configs.map(({ Zone }) => Zone).sort() };
    });
  }

  /** A type's price and stock in each zone. Empty where the key may not read them. */
  stock(type: string, chargeType: string, signal: AbortSignal): Promise<Stock[]> {
    const Filters = [filter('instance-type', type), filter('instance-charge-type', chargeType)];
    return this.cache.getOrRefusal(`stock of ${type} ${chargeType}`, signal, async (signal) => {
      const found = await this.api
        .retrying('cvm:DescribeZoneInstanceConfigInfos', { Filters }, signal)
        .catch(ignore(UNSERVED, []));
      return found.filter((one) => one.InstanceType === type && (one.InstanceChargeType ?? chargeType) === chargeType);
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

  /** The first place that has stock and a free address, or else the first, so that Tencent says what is wrong. */
  async choosePlace(template: TencentTemplate, signal: AbortSignal): Promise<Place | undefined> {
    const named = await this.places(template, signal);
    if (named.length === 1 || (named.length === 0 && template.launchTemplate)) return named[0];
    const name = typeOf(template);
    const type = await this.type(name, signal);
    if (!type) throw templateFault('type', `is ${name}, which the region lacks; change it`);
    const places: Place[] = named.length > 0 ? named : type.zones.map((zone) => ({ zone }));
    const stock = await this.stock(name, chargeTypeOf(template), signal);
    const isOpen = ({ zone, subnet }: Place): boolean =>
      type.zones.includes(zone) &&
      subnet?.AvailableIpAddressCount !== 0 &&
      !stock.some(({ Zone, Status }) => Zone === zone && Status === 'SOLD_OUT');
    return places.find(isOpen) ?? places[0];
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
