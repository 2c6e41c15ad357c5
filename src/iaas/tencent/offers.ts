import type { Taint } from '../../model/rule.js';
import type { Labels, Resources } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { defined } from '../../util/collections.js';
import type { Offer } from '../driver.js';
import { theOnly, usualLabels } from '../template.js';
import type { Catalogue, TypeInfo } from './catalogue.js';
import { chargeTypeOf, type TencentTemplate, typeOf } from './config.js';
import { type GroupReader, stopsMembers } from './group-reader.js';
import type { Stock } from './replies.js';

/** What is known of a machine before it is launched. It will have one of the types, in one of the zones. */
interface Profile {
  types: string[];
  /** Empty for any. */
  zones: string[];
  chargeType: string;
  /** The group may have a stopped member to start, whatever the stock. */
  wakes?: boolean;
  labels?: Labels;
  taints?: Taint[];
}

const ARCHITECTURES: [string, RegExp][] = [
  ['arm64', /ampere|kunpeng|\barm/i],
  ['amd64', /intel|amd|hygon/i],
];

/** The highest, so that a cap on cost holds wherever the machine lands. */
function priceOf(stock: Stock[]): number | undefined {
  const prices = stock.flatMap(({ Price: { ChargeUnit = 'HOUR', UnitPriceDiscount, UnitPrice } = {} }) =>
    ChargeUnit === 'HOUR' ? (UnitPriceDiscount ?? UnitPrice ?? []) : [],
  );
  return prices.length > 0 ? Math.max(...prices) : undefined;
}

/** The least of each resource that all of them have. */
function commonTo([first = {}, ...others]: Resources[]): Resources | undefined {
  const common = Object.entries(first)
    .map(([name, amount]): [string, number] => [name, Math.min(amount, ...others.map((other) => other[name] ?? 0))])
    .filter(([, amount]) => amount > 0);
  return common.length > 0 ? Object.fromEntries(common) : undefined;
}

/** What templates rent. While the catalogue is fresh this costs no request. */
export class Offers {
  constructor(
    private readonly catalogue: Catalogue,
    private readonly reader: GroupReader,
    private readonly region: string,
  ) {}

  async describe(template: TencentTemplate, signal: AbortSignal): Promise<Offer> {
    const { catalogue } = this;
    const profile = await this.profileOf(template, signal);
    const { zones, chargeType, taints } = profile;
    const wanted = (zone: string): boolean => zones.length === 0 || zones.includes(zone);
    const names = `type ${profile.types.join(' or ')}`;
    const where = zones.length > 0 ? `zone ${zones.join(' or ')}` : this.region;
    const known = await Promise.all(profile.types.map((name) => catalogue.type(name, signal)));
    const types = known.filter((type) => type !== undefined);
    if (types.length === 0) return { unavailable: `${names} does not exist in ${this.region}; choose another` };

    const everywhere = (await Promise.all(types.map(({ name }) => catalogue.stock(name, chargeType, signal)))).flat();
    const stock = everywhere.filter(({ Zone }) => wanted(Zone));
    const soldOut = stock.length > 0 && stock.every(({ Status }) => Status === 'SOLD_OUT') && !profile.wakes;
    const offeredIn = [...new Set(types.flatMap((type) => type.zones))];
    const elsewhere = `${names} is not offered in ${where}; it is in ${offeredIn.join(', ')}`;
    return defined<Offer>({
      cpu: Math.min(...types.map(({ cpu }) => cpu)),
      memory: Math.min(...types.map(({ memory }) => memory)),
      resources: commonTo(await Promise.all(types.map((type) => this.resourcesOf(type, template, signal)))),
      labels: { ...(await this.labelsOf(profile, everywhere, signal)), ...profile.labels },
      taints: taints?.length ? taints : undefined,
      pricePerHour: priceOf(stock),
      billing: 'second',
      unavailable: !offeredIn.some(wanted) ? elsewhere : soldOut ? `${names} is sold out in ${where}` : undefined,
    });
  }

  private async profileOf(template: TencentTemplate, signal: AbortSignal): Promise<Profile> {
    const { group, type, zone } = template;
    if (!group) {
      const zones = (await this.catalogue.places(template, signal)).map((place) => place.zone);
      return { types: [typeOf(template)], zones: [...new Set(zones)], chargeType: chargeTypeOf(template) };
    }
    const profile = await this.catalogue.cache.getOrRefusal(`group ${group}`, signal, (signal) =>
      this.ofGroup(group, signal),
    );
    // A member is described by its group's template with its own type and zone.
    return { ...profile, ...(type && { types: [type] }), ...(zone && { zones: [zone] }) };
  }

  private async ofGroup(id: string, signal: AbortSignal): Promise<Profile> {
    const { reader, catalogue } = this;
    const group = await reader.group(id, signal);
    const { InstanceTypes, InstanceType, InstanceChargeType } = await reader.launchConfiguration(group, signal);
    const types = InstanceTypes.length > 0 || !InstanceType ? InstanceTypes : [InstanceType];
    if (types.length === 0)
      throw new IaasError('fatal', `the launch configuration of group ${id} has no instance type`);
    const subnetZones = (await catalogue.subnets(group.SubnetIdSet, signal)).map(({ Zone }) => Zone);
    return {
      types,
      zones: [...new Set(subnetZones.length > 0 ? subnetZones : group.ZoneSet)],
      chargeType: InstanceChargeType ?? 'POSTPAID_BY_HOUR',
      wakes: stopsMembers(group),
      ...(await reader.cluster?.marks(id, signal)),
    };
  }

  private async resourcesOf(type: TypeInfo, { group }: TencentTemplate, signal: AbortSignal): Promise<Resources> {
    const { cluster } = this.reader;
    const gpus = { 'nvidia.com/gpu': type.gpus };
    if (!group || !cluster) return gpus;
    const load = (signal: AbortSignal): Promise<Resources> => cluster.podLimits(type.name, signal);
    return { ...gpus, ...(await this.catalogue.cache.getOrRefusal(`pod limits of ${type.name}`, signal, load)) };
  }

  private async labelsOf({ types, zones, labels }: Profile, stock: Stock[], signal: AbortSignal): Promise<Labels> {
    const zone = theOnly(zones);
    const architectures = stock.map(({ CpuType = '' }) => ARCHITECTURES.find(([, cpus]) => cpus.test(CpuType))?.[0]);
    // Only TKE's nodes have labels of their group, and it names a zone by its number.
    return usualLabels(types, architectures, zone && labels ? await this.catalogue.zoneNumber(zone, signal) : zone);
  }
}
