import { SPOT } from '../../model/choice.js';
import { type Taint, taintSchema } from '../../model/rule.js';
import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { defined } from '../../util/collections.js';
import type { OfferFacts } from '../driver.js';
import { diskResources, leastOf, theOnly, usualLabels } from '../offers.js';
import type { Api } from './api.js';
import { chargeTypeOf, type TencentTemplate, typeOf } from './config.js';
import { type GroupReader, nodePoolOf, stopsMembers } from './group-reader.js';
import { archOf, type Catalogue, type TypeInfo } from './order.js';
import type { NodePool, Stock } from './replies.js';

/** What is known of a machine before it is launched. It will have one of the types, in one of the zones. */
interface Profile {
  types: string[];
  /** Empty for any. */
  zones: string[];
  chargeType: string;
  /** The system disk's size in bytes. */
  disk?: number;
  /** The group may have a stopped member to start, whatever the stock. */
  wakes?: boolean;
  labels?: Labels;
  taints?: Taint[];
}

const GIB = 2 ** 30;
const DEFAULT_DISK = 50 * GIB;

/** The highest, so that a cap on cost holds wherever the machine lands. */
function priceOf(stock: Stock[]): number | undefined {
  const prices = stock.flatMap(({ Price: { ChargeUnit = 'HOUR', UnitPriceDiscount, UnitPrice } = {} }) =>
    ChargeUnit === 'HOUR' ? (UnitPriceDiscount ?? UnitPrice ?? []) : [],
  );
  return prices.length > 0 ? Math.max(...prices) : undefined;
}

const toLabels = (labels: NodePool['Labels']): Labels =>
  Object.fromEntries(labels.map(({ Name, Value = '' }) => [Name, Value]));

/** What TKE puts on the group's nodes. A group from before node pools has labels only. */
async function marksOf(api: Api, group: string, signal: AbortSignal): Promise<Pick<Profile, 'labels' | 'taints'>> {
  const { clusterId: ClusterId } = api.settings;
  if (!ClusterId) return {};
  const pool = await nodePoolOf(api, group, signal);
  if (pool) {
    const given = pool.Taints.map(({ Key, Value, Effect }) => ({ key: Key, value: Value, effect: Effect }));
    return { labels: toLabels(pool.Labels), taints: given.flatMap((one) => taintSchema.safeParse(one).data ?? []) };
  }
  const old = await api.retrying('tke:DescribeClusterAsGroups', { ClusterId, AutoScalingGroupIds: [group] }, signal);
  if (old[0] && old.length === 1) return { labels: toLabels(old[0].Labels) };
  const fix = `check ${api.settings.nameOf('clusterId')}, or give the group an IaaS without one`;
  throw new IaasError('fatal', `group ${group} is not a node pool of the cluster ${ClusterId}; ${fix}`);
}

/** `isSoldOut` says that `unavailable` will pass by itself. */
type Describe = (template: TencentTemplate, signal: AbortSignal) => Promise<{ offer: OfferFacts; isSoldOut?: boolean }>;

/** What templates rent. While the catalogue is fresh this costs no request. */
export function offerReader(api: Api, catalogue: Catalogue, reader: GroupReader): Describe {
  const { region, clusterId } = api.settings;

  async function profileOf(template: TencentTemplate, signal: AbortSignal): Promise<Profile> {
    const { group, type, zone } = template;
    if (!group) {
      const zones = (await catalogue.places(template, signal)).map((place) => place.zone);
      const disk = template.disk ?? (template.launchTemplate ? undefined : DEFAULT_DISK);
      return { types: [typeOf(template)], zones: [...new Set(zones)], chargeType: chargeTypeOf(template), disk };
    }
    const profile = await catalogue.cache.getOrRefusal(`group ${group}`, signal, (signal) => ofGroup(group, signal));
    // A member is described by its group's template with its own type and zone.
    return { ...profile, ...(type && { types: [type] }), ...(zone && { zones: [zone] }) };
  }

  async function ofGroup(id: string, signal: AbortSignal): Promise<Profile> {
    const group = await reader.group(id, signal);
    const { InstanceTypes, InstanceType, InstanceChargeType, SystemDisk } = await reader.launchConfiguration(
      group,
      signal,
    );
    const types = InstanceTypes.length > 0 || !InstanceType ? InstanceTypes : [InstanceType];
    if (types.length === 0)
      throw new IaasError('fatal', `the launch configuration of group ${id} has no instance type`);
    const subnetZones = (await catalogue.subnets(group.SubnetIdSet, signal)).map(({ Zone }) => Zone);
    return {
      types,
      zones: [...new Set(subnetZones.length > 0 ? subnetZones : group.ZoneSet)],
      chargeType: InstanceChargeType ?? 'POSTPAID_BY_HOUR',
      disk: SystemDisk?.DiskSize ? SystemDisk.DiskSize * GIB : DEFAULT_DISK,
      wakes: stopsMembers(group),
      ...(await marksOf(api, id, signal)),
    };
  }

  /** Adds how many pods with a VPC address a TKE node of this type holds. */
  async function withPodLimits(type: TypeInfo, signal: AbortSignal): Promise<TypeInfo> {
    const [first] = await catalogue.cache.getOrRefusal(`pod limits of ${type.name}`, signal, (signal) =>
      api.retrying('tke:DescribeVpcCniPodLimits', { InstanceType: type.name }, signal),
    );
    const { TKERouteENINonStaticIP: shared = 0, TKEDirectENI: direct = 0 } = first?.PodLimits ?? {};
    const limits = { 'tke.cloud.tencent.com/eni-ip': shared, 'tke.cloud.tencent.com/direct-eni': direct };
    return { ...type, resources: { ...type.resources, ...limits } };
  }

  async function labelsOf({ types, zones, labels }: Profile, stock: Stock[], signal: AbortSignal): Promise<Labels> {
    const zone = theOnly(zones);
    const architectures = stock.map(archOf);
    // Only TKE's nodes have labels of their group, and it names a zone by its number.
    const usual = usualLabels(types, architectures, zone && labels ? await catalogue.zoneNumber(zone, signal) : zone);
    return zone ? { ...usual, 'topology.com.tencent.cloud.csi.cbs/zone': zone } : usual;
  }

  return async (template, signal) => {
    const profile = await profileOf(template, signal);
    const { zones, chargeType, taints } = profile;
    const wanted = (zone: string): boolean => zones.length === 0 || zones.includes(zone);
    const names = `type ${profile.types.join(' or ')}`;
    const where = zones.length > 0 ? `zone ${zones.join(' or ')}` : region;
    const known = await Promise.all(profile.types.map((name) => catalogue.type(name, signal)));
    const types = known.filter((type) => type !== undefined);
    if (types.length === 0) return { offer: { unavailable: `${names} does not exist in ${region}; choose another` } };

    const everywhere = (await Promise.all(types.map(({ name }) => catalogue.stock(name, chargeType, signal)))).flat();
    const stock = everywhere.filter(({ Zone }) => wanted(Zone));
    const soldOut = stock.length > 0 && stock.every(({ Status }) => Status === 'SOLD_OUT') && !profile.wakes;
    const offeredIn = [...new Set(types.flatMap((type) => type.zones))];
    const elsewhere = `${names} is not offered in ${where}; it is in ${offeredIn.join(', ')}`;
    const inTke = template.group && clusterId;
    const size = leastOf(inTke ? await Promise.all(types.map((type) => withPodLimits(type, signal))) : types);
    const resources = Object.entries({ ...size.resources, ...diskResources(profile.disk) }).filter(
      ([, amount]) => amount > 0,
    );
    const isOffered = offeredIn.some(wanted);
    const offer = defined<OfferFacts>({
      ...size,
      resources: resources.length > 0 ? Object.fromEntries(resources) : undefined,
      labels: { ...(await labelsOf(profile, everywhere, signal)), ...profile.labels },
      taints: taints?.length ? taints : undefined,
      pricePerHour: priceOf(stock),
      billing: 'second',
      limits: chargeType === 'SPOTPAID' ? [SPOT] : undefined,
      unavailable: !isOffered ? elsewhere : soldOut ? `${names} is sold out in ${where}` : undefined,
    });
    return { offer, isSoldOut: isOffered && soldOut };
  };
}
