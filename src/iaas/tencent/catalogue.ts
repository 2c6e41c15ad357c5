import { IaasError, kindOf } from '../../plugin/errors.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { ExpiringCache } from '../cache.js';
import { type Api, filter, inChunks } from './api.js';
import { orElse, UNSERVED } from './errors.js';
import type { Stock, Subnet } from './replies.js';

const LIFE_MS = 300_000;
const AFTER_FAILURE_MS = 60_000;
/** A pass waits no longer for a refresh than this. */
const REFRESH_MS = 5000;

export interface InstanceType {
  name: string;
  family?: string;
  cpu: number;
  memory: number;
  gpus: number;
  /** Where it exists, in stock or not. */
  zones: string[];
}

/** What changes slowly in a region. An answer outlasts a failed refresh, and a refusal is kept like an answer. */
export class Catalogue {
  private readonly cache: ExpiringCache<{ answer: unknown } | { refusal: unknown }>;
  private zoneNumbers = new Map<string, string>();

  constructor(private readonly api: Api) {
    const { clock, log } = api.context;
    const onStale = (error: unknown): void => log.warn(`Keeping what Tencent said last: ${messageOf(error)}`);
    this.cache = new ExpiringCache({ clock, lifeMs: LIFE_MS, staleRetryMs: AFTER_FAILURE_MS, onStale });
  }

  async cached<T>(key: string, signal: AbortSignal, load: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const entry = await this.cache.get(key, signal, async (signal, last) => {
      try {
        return { answer: await (last ? withDeadline({ what: key, ms: REFRESH_MS, signal }, load) : load(signal)) };
      } catch (error) {
        if (kindOf(error) === 'fatal') return { refusal: error };
        throw error;
      }
    });
    if ('refusal' in entry) throw entry.refusal;
    return entry.answer as T;
  }

  type(name: string, signal: AbortSignal): Promise<InstanceType | undefined> {
    return this.cached(`type ${name}`, signal, async (signal) => {
      const found = await this.api
        .retrying('cvm:DescribeInstanceTypeConfigs', { Filters: [filter('instance-type', name)] }, signal)
        .catch(orElse(/^Invalid.*InstanceType/, []));
      const configs = found.filter(({ InstanceType }) => InstanceType === name);
      if (!configs[0]) return undefined;
      const { InstanceFamily: family, CPU: cpu, Memory, GPU: gpus = 0 } = configs[0];
      return { name, family, cpu, memory: Memory * 2 ** 30, gpus, zones: configs.map(({ Zone }) => Zone).sort() };
    });
  }

  /** A type's price and stock in each zone. Empty where the key may not read them. */
  stock(type: string, chargeType: string, signal: AbortSignal): Promise<Stock[]> {
    const Filters = [filter('instance-type', type), filter('instance-charge-type', chargeType)];
    return this.cached(`stock of ${type} ${chargeType}`, signal, async (signal) => {
      const found = await this.api
        .retrying('cvm:DescribeZoneInstanceConfigInfos', { Filters }, signal)
        .catch(orElse(UNSERVED, []));
      return found.filter((one) => one.InstanceType === type && (one.InstanceChargeType ?? chargeType) === chargeType);
    });
  }

  /** Those that exist, in the order given. */
  subnets(ids: string[], signal: AbortSignal): Promise<Subnet[]> {
    return this.cached(`subnets ${ids.join()}`, signal, async (signal) => {
      const found: Subnet[] = [];
      for (const SubnetIds of inChunks(ids)) {
        const reply = this.api.retrying('vpc:DescribeSubnets', { SubnetIds, Limit: '100' }, signal);
        found.push(...(await reply.catch(orElse(/^ResourceNotFound/, []))));
      }
      return ids.flatMap((id) => found.find(({ SubnetId }) => SubnetId === id) ?? []);
    });
  }

  /** A zone keeps its number, so the zones are read again only for a name that is new. */
  async zoneNumber(zone: string, signal: AbortSignal): Promise<string> {
    if (!this.zoneNumbers.has(zone)) {
      const zones = await this.cached('zones', signal, (signal) => this.api.retrying('cvm:DescribeZones', {}, signal));
      this.zoneNumbers = new Map(zones.map(({ Zone, ZoneId }) => [Zone, ZoneId]));
    }
    const number = this.zoneNumbers.get(zone);
    if (number) return number;
    const known = [...this.zoneNumbers.keys()].join(', ');
    throw new IaasError('fatal', `zone "${zone}" is not in ${this.api.settings.region}, which has ${known}`);
  }
}
