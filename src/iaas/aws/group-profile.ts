import { type Taint, taintSchema } from '../../model/rule.js';
import type { Labels, Resources } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { defined } from '../../util/collections.js';
import { parseSize } from '../../util/input/quantities.js';
import type { GroupView } from './group-reader.js';
import { launchSpecsOf } from './image-check.js';
import type { Lookups } from './lookups.js';
import type { ScalingGroup } from './replies.js';

const NODE_TEMPLATE = 'k8s.io/cluster-autoscaler/node-template/';
const EKS_EFFECTS: Record<string, string> = {
  NO_SCHEDULE: 'NoSchedule',
  NO_EXECUTE: 'NoExecute',
  PREFER_NO_SCHEDULE: 'PreferNoSchedule',
};

/** What is known of a machine before it is launched. */
export interface Profile {
  /** It will be one of these. */
  types: string[];
  zone?: string;
  labels?: Labels;
  taints?: Taint[];
  resources?: Resources;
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

async function typesOf(
  { nodegroup, scalingGroup }: GroupView,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<string[]> {
  if (nodegroup?.instanceTypes.length) return nodegroup.instanceTypes;
  if (!scalingGroup) return [];
  const overrides = scalingGroup.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  const [spec] = launchSpecsOf(scalingGroup);
  const sources = overrides.length > 0 || !spec ? overrides : [await lookups.launchData(spec, signal)];
  const named = sources.flatMap(({ InstanceType }) => InstanceType ?? []);
  // With a launch configuration, or with requirements in place of types, only the members tell.
  return named.length > 0 ? named : scalingGroup.Instances.flatMap(({ InstanceType }) => InstanceType ?? []);
}

/** A pool adds and removes one machine for each step of the group's size. */
function requireUnweighted(group: ScalingGroup | undefined): void {
  const overrides = group?.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  const weighted = overrides.some(({ WeightedCapacity = 1 }) => Number(WeightedCapacity) !== 1);
  if (!weighted && (group?.DesiredCapacityType ?? 'units') === 'units') return;
  throw new IaasError('fatal', 'its size does not count instances; use a group without instance weights');
}

export async function profileOf(view: GroupView, lookups: Lookups, signal: AbortSignal): Promise<Profile> {
  requireUnweighted(view.scalingGroup);
  const zones = view.scalingGroup?.AvailabilityZones ?? [];
  return {
    types: [...new Set(await typesOf(view, lookups, signal))],
    zone: zones.length === 1 ? zones[0] : undefined,
    labels: labelsOf(view),
    taints: taintsOf(view),
    resources: resourcesOf(view.scalingGroup),
  };
}
