import { ON_DEMAND, SPOT } from '../../model/choice.js';
import { type Taint, taintSchema } from '../../model/rule.js';
import type { Labels, Resources } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { defined } from '../../util/collections.js';
import { parseSize } from '../../util/input/quantities.js';
import { ExpiringCache } from '../cache.js';
import type { IaasDriver, OfferFacts } from '../driver.js';
import { diskResources, leastOf, theOnly, usualLabels } from '../offers.js';
import { templateFault } from '../template.js';
import { type Api, blameTemplate } from './api.js';
import { type AwsTemplate, launchSpecOf, parseTemplate } from './config.js';
import type { GroupReader, GroupView } from './group-reader.js';
import { GIB, imageOf, launchSpecName, launchSpecsOf, type Lookups } from './order.js';
import type { LaunchSpec, ScalingGroup } from './replies.js';
import { archOf, quotaOf } from './types.js';

const NODE_TEMPLATE = 'k8s.io/cluster-autoscaler/node-template/';
const PROFILE_LIFE_MS = 300_000;

const EKS_EFFECTS: Record<string, string> = {
  NO_SCHEDULE: 'NoSchedule',
  NO_EXECUTE: 'NoExecute',
  PREFER_NO_SCHEDULE: 'PreferNoSchedule',
};

/** What is known of a machine before it is launched. */
interface Profile {
  /** It will be one of these. */
  types: string[];
  zone?: string;
  labels?: Labels;
  taints?: Taint[];
  resources?: Resources;
  /** A group's launch template, and the GiB of its root volume where EKS tells them. */
  launchSpec?: LaunchSpec;
  diskSize?: number;
}

function nodeTemplate(group: ScalingGroup | undefined, part: string): [string, string][] {
  const prefix = `${NODE_TEMPLATE}${part}/`;
  return Object.entries(group?.Tags ?? {})
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, value]) => [key.slice(prefix.length), value]);
}

function labelsOf({ location, nodegroup, scalingGroup }: GroupView): Labels {
  const tagged = Object.fromEntries(nodeTemplate(scalingGroup, 'label'));
  if (location.kind === 'plain') return tagged;
  const { clusterName, nodegroupName } = location.eks;
  if (!nodegroup) {
    return { 'alpha.eksctl.io/cluster-name': clusterName, 'alpha.eksctl.io/nodegroup-name': nodegroupName, ...tagged };
  }
  const own = {
    'eks.amazonaws.com/nodegroup': nodegroupName,
    'eks.amazonaws.com/capacityType': nodegroup.capacityType,
    'kubernetes.io/os': nodegroup.amiType?.startsWith('WINDOWS') ? 'windows' : undefined,
  };
  return { ...tagged, ...(defined(own) as Labels), ...nodegroup.labels };
}

function taintsOf({ nodegroup, scalingGroup }: GroupView): Taint[] {
  const tagged = nodeTemplate(scalingGroup, 'taint').map(([key, text]) => {
    const [value, effect] = text.split(':');
    return { key, value, effect: effect ?? 'missing' };
  });
  const own = (nodegroup?.taints ?? []).map((taint) => ({ ...taint, effect: EKS_EFFECTS[taint.effect] }));
  const taints = [...tagged, ...own].flatMap((taint) => taintSchema.safeParse(taint).data ?? []);
  return [...new Map(taints.map((taint) => [`${taint.key}:${taint.effect}`, taint])).values()];
}

function resourcesOf(group: ScalingGroup | undefined): Resources {
  const named = nodeTemplate(group, 'resources').filter(([name]) => name !== 'cpu' && name !== 'memory');
  return defined(Object.fromEntries(named.map(([name, amount]) => [name, parseSize(amount)]))) as Resources;
}

async function groupProfile(view: GroupView, lookups: Lookups, signal: AbortSignal): Promise<Profile> {
  const { nodegroup, scalingGroup: group } = view;
  const overrides = group?.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  // A pool adds and removes one machine for each step of the group's size.
  const weighted = overrides.some(({ WeightedCapacity = 1 }) => Number(WeightedCapacity) !== 1);
  if (weighted || (group?.DesiredCapacityType ?? 'units') !== 'units') {
    throw new IaasError('fatal', 'its size does not count instances; use a group without instance weights');
  }
  let types = nodegroup?.instanceTypes ?? [];
  const [spec] = group ? launchSpecsOf(group) : [];
  if (types.length === 0 && group) {
    const sources = overrides.length > 0 || !spec ? overrides : [await lookups.launchData(spec, signal)];
    const named = sources.flatMap(({ InstanceType }) => InstanceType ?? []);
    // With a launch configuration, or with requirements in place of types, only the members tell.
    types = named.length > 0 ? named : group.Instances.flatMap(({ InstanceType }) => InstanceType ?? []);
  }
  return {
    types: [...new Set(types)],
    zone: theOnly(group?.AvailabilityZones ?? []),
    labels: labelsOf(view),
    taints: taintsOf(view),
    resources: resourcesOf(group),
    launchSpec: spec,
    diskSize: nodegroup?.diskSize,
  };
}

/** What templates rent, at no request while the caches are fresh. */
export function offerReader(
  api: Api,
  reader: GroupReader,
  lookups: Lookups,
): Required<Pick<IaasDriver, 'describe' | 'catalogue'>> {
  const profiles = new ExpiringCache(api, { lifeMs: PROFILE_LIFE_MS, keeps: 'what AWS said last' });

  async function templateProfile(template: AwsTemplate, signal: AbortSignal): Promise<Profile> {
    const { group, type } = template;
    if (group) {
      return profiles.getOrRefusal(`group ${group}`, signal, (signal) =>
        reader.about(group, signal, (view) => groupProfile(view, lookups, signal)),
      );
    }
    if (type) return { types: [type] };
    const spec = launchSpecOf(template);
    if (!spec) throw templateFault('type', 'is missing; set it to an instance type such as m5.large, or set group');
    return profiles.getOrRefusal(`launch template ${launchSpecName(spec)}`, signal, async (signal) => {
      const { InstanceType } = await lookups.launchData(spec, signal).catch(blameTemplate);
      if (!InstanceType) throw templateFault('type', 'is missing, and its launchTemplate has none; set it');
      return { types: [InstanceType] };
    });
  }

  /** Only pods that ask for disk depend on it, so a refusal stops nothing. */
  async function diskOf(template: AwsTemplate, profile: Profile, signal: AbortSignal): Promise<number | undefined> {
    const spec = profile.launchSpec ?? launchSpecOf(template);
    const image = await imageOf(template, lookups, signal);
    const key = `disk of ${spec && launchSpecName(spec)} ${image}`;
    const read = (signal: AbortSignal): Promise<number | undefined> => lookups.rootVolumeSize(spec, image, signal);
    const size = profile.diskSize ?? (await profiles.getOrRefusal(key, signal, read).catch(() => undefined));
    return size && size * GIB;
  }

  /** The architectures that the template has an image for. Of one that is named by a parameter, that can't be told. */
  async function bootable(template: AwsTemplate, signal: AbortSignal): Promise<(string | undefined)[] | undefined> {
    const spec = launchSpecOf(template);
    const named = template.image === undefined ? Object.keys(template.imagesForArch ?? {}) : [];
    if (named.length > 0 && !spec) return named;
    const id = template.image ?? (spec && (await lookups.launchData(spec, signal)).ImageId) ?? '';
    const architecture = (await lookups.templateImage(id, signal))?.Architecture;
    return architecture === undefined ? undefined : [...named, archOf({ architectures: [architecture] })];
  }

  const catalogue: IaasDriver['catalogue'] = async (given, signal) => {
    const template = parseTemplate(given);
    const { subnets, image, imagesForArch, launchTemplate, launchTemplateVersion } = template;
    const key = `reach of ${JSON.stringify([subnets, image, imagesForArch, launchTemplate, launchTemplateVersion])}`;
    const [architectures, zones] = await profiles.getOrRefusal(key, signal, (signal) =>
      Promise.all([
        bootable(template, signal),
        subnets.length > 0 ? lookups.subnetZones(subnets, signal).then((found) => [...found.values()]) : undefined,
      ]).catch(blameTemplate),
    );
    return (await lookups.types.list(signal)).filter(
      ({ zone = '', info }) => (zones?.includes(zone) ?? true) && (architectures?.includes(archOf(info)) ?? true),
    );
  };

  const describe: IaasDriver['describe'] = async (given, signal) => {
    const template = parseTemplate(given);
    const profile = await templateProfile(template, signal);
    // A group's member is described by the group's template with its own type and zone.
    const zone = template.zone ?? profile.zone;
    const names = template.type ? [template.type] : profile.types;
    const found = await Promise.all(names.map((name) => lookups.types.named(name, signal)));
    const types = found.filter((type) => type !== undefined);
    const size: OfferFacts = types.length > 0 ? leastOf(types) : {};
    const disk = template.disk ?? (await diskOf(template, profile, signal));
    const resources = { ...size.resources, ...diskResources(disk), ...profile.resources };
    const known = types.map(({ name }) => name);
    const market = template.spot ? SPOT : ON_DEMAND;
    const alone = template.group ? undefined : types[0];
    const unsold = alone?.markets?.includes(market) === false ? `${alone.name} is not sold as ${market}` : undefined;
    return defined<OfferFacts>({
      ...size,
      resources: Object.keys(resources).length > 0 ? resources : undefined,
      labels: {
        ...usualLabels(known, types.map(archOf), zone, api.region),
        ...(zone && { 'topology.ebs.csi.aws.com/zone': zone }),
        ...profile.labels,
      },
      taints: profile.taints?.length ? profile.taints : undefined,
      billing: 'second',
      unavailable: names.length > 0 && types.length === 0 ? lookups.unknownType(names.join(' or ')) : unsold,
      limits: alone && [quotaOf(alone.name, template.spot)],
    });
  };
  return { describe, catalogue };
}
