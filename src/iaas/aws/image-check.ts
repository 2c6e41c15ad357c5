import { IaasError } from '../../plugin/errors.js';
import { launchSpecName, type Lookups } from './lookups.js';
import type { Image, LaunchSpec, ScalingGroup } from './replies.js';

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

/** Refuses a group whose new members could not boot, and gives warnings where that can't be told. */
export async function checkImages(
  group: ScalingGroup,
  lookups: Lookups,
  now: number,
  signal: AbortSignal,
): Promise<string[]> {
  const specs = launchSpecsOf(group);
  if (specs.length === 0) return ['the group has no launch template, so its AMI was not checked'];
  const warnings: string[] = [];
  for (const spec of specs) {
    const { ImageId: id } = await lookups.launchData(spec, signal);
    const template = `launch template ${launchSpecName(spec)}`;
    if (!id?.startsWith('ami-')) {
      warnings.push(`${template} gives no AMI id, so none was checked`);
      continue;
    }
    const image = await lookups.image(id, signal);
    if (!image) {
      const fix = 'upgrade the node group, or give the launch template a current AMI, before it grows';
      throw new IaasError('fatal', `AMI ${id} of ${template} is deprecated or removed; ${fix}`);
    }
    const deprecation = deprecationOf(image, now);
    if (deprecation) warnings.push(deprecation);
  }
  return warnings;
}
