import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { defined } from '../../util/collections.js';
import type { Offer } from '../driver.js';
import { blameTemplate } from './errors.js';
import { type Profile, profileOf } from './group-profile.js';
import { aboutGroup, type GroupReader } from './group-reader.js';
import { type Cached, type InstanceType, lastingCache, launchSpecName, type Lookups } from './lookups.js';
import { unknownType } from './order.js';
import { type AwsTemplate, badTemplate, launchSpecOf } from './template.js';

const PROFILE_LIFE_MS = 300_000;

function archOf({ architectures }: InstanceType): string | undefined {
  if (architectures.some((name) => name.startsWith('arm64'))) return 'arm64';
  return architectures.some((name) => name.startsWith('x86_64')) ? 'amd64' : undefined;
}

/** Where any of several types may come, only what all of them have can be counted on. */
function leastOf(types: InstanceType[]): Offer {
  const least = (amount: (type: InstanceType) => number): number => Math.min(...types.map(amount));
  const names = types.flatMap(({ resources }) => Object.keys(resources));
  return {
    cpu: least(({ cpu }) => cpu),
    memory: least(({ memory }) => memory),
    resources: Object.fromEntries(names.map((name) => [name, least(({ resources }) => resources[name] ?? 0)])),
  };
}

function wellKnownLabels(types: InstanceType[], region: string, zone: string | undefined): Labels {
  const shared = (values: (string | undefined)[]): string | undefined =>
    new Set(values).size === 1 ? values[0] : undefined;
  return defined({
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': shared(types.map(archOf)),
    'node.kubernetes.io/instance-type': shared(types.map(({ name }) => name)),
    'topology.kubernetes.io/region': region,
    'topology.kubernetes.io/zone': zone,
  }) as Labels;
}

/** What templates rent, at no request while the caches are fresh. */
export class Offers {
  /** A refusal is kept like an answer, so that a deleted group neither lives on here nor is asked for in every pass. */
  private readonly profiles: Cached<Profile | IaasError>;

  constructor(
    private readonly reader: GroupReader,
    private readonly lookups: Lookups,
    private readonly region: string,
    context: PluginContext,
  ) {
    this.profiles = lastingCache(context, PROFILE_LIFE_MS);
  }

  async describe(template: AwsTemplate, signal: AbortSignal): Promise<Offer> {
    const profile = await this.profile(template, signal);
    // A group's member is described by the group's template with its own type and zone.
    const names = template.type ? [template.type] : profile.types;
    const found = await Promise.all(names.map((name) => this.lookups.type(name, signal)));
    const types = found.filter((type) => type !== undefined);
    const size = types.length > 0 ? leastOf(types) : {};
    const resources = { ...size.resources, ...profile.resources };
    return defined<Offer>({
      ...size,
      resources: Object.keys(resources).length > 0 ? resources : undefined,
      labels: { ...wellKnownLabels(types, this.region, template.zone ?? profile.zone), ...profile.labels },
      taints: profile.taints?.length ? profile.taints : undefined,
      billing: 'second',
      unavailable: names.length > 0 && types.length === 0 ? unknownType(names.join(' or '), this.region) : undefined,
    });
  }

  private async profile(template: AwsTemplate, signal: AbortSignal): Promise<Profile> {
    const { reader, lookups } = this;
    const { group, type } = template;
    if (group) {
      return this.cached(`group ${group}`, signal, (signal) =>
        aboutGroup(group, async () => profileOf(await reader.view(group, signal), lookups, signal)),
      );
    }
    if (type) return { types: [type] };
    const spec = launchSpecOf(template);
    if (!spec) throw badTemplate('type is missing; set it to an instance type such as m5.large, or set group');
    return this.cached(`launch template ${launchSpecName(spec)}`, signal, async (signal) => {
      const { InstanceType } = await lookups.launchData(spec, signal).catch(blameTemplate);
      if (!InstanceType) throw badTemplate('type is missing, and its launchTemplate has none; set it');
      return { types: [InstanceType] };
    });
  }

  private async cached(
    key: string,
    signal: AbortSignal,
    load: (signal: AbortSignal) => Promise<Profile>,
  ): Promise<Profile> {
    const answer = await this.profiles(key, signal, (signal) =>
      load(signal).catch((error: unknown) => {
        if (error instanceof IaasError && error.kind === 'fatal') return error;
        throw error;
      }),
    );
    if (answer instanceof IaasError) throw answer;
    return answer;
  }
}
