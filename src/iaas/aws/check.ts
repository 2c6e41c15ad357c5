import { z } from 'zod';
import type { Template } from '../../model/rule.js';
import { failed, type Finding, findingOf, ok, type PluginContext, type Verdict, warning } from '../../plugin/plugin.js';
import { formatSize } from '../../util/format.js';
import type { Api } from './api.js';
import { blameTemplate } from './errors.js';
import { aboutGroup, GroupReader, type GroupView, isSuspended } from './group-reader.js';
import { checkImages, deprecationOf } from './image-check.js';
import { Lookups } from './lookups.js';
import { Offers } from './offers.js';
import { basicsOf, Orders, unknownImage, unknownType } from './order.js';
import { instancePage, offeringPage, pageOf } from './replies.js';
import { ailmentOf } from './resize-watch.js';
import { filter } from './tags.js';
import { type AwsTemplate, parseTemplate } from './template.js';

const securityGroupPage = pageOf('SecurityGroups', z.unknown());
const keyPage = pageOf('KeyPairs', z.unknown());

function healthOf({ sizes, scalingGroup, nodegroup }: GroupView): Verdict {
  const ailment = nodegroup && ailmentOf(nodegroup);
  if (ailment) return warning(ailment.message);
  if (isSuspended(scalingGroup, 'Launch')) return failed('its Launch process is suspended; resume it');
  if ((scalingGroup?.AvailabilityZones.length ?? 0) > 1 && !isSuspended(scalingGroup, 'AZRebalance')) {
    return warning('may end undrained members to even out its zones; suspend its AZRebalance process');
  }
  return ok(`has min ${sizes.min}, max ${sizes.max} and desired ${sizes.desired}`);
}

/** One run of checks. It has caches of its own, so that it sees the account as it is now. */
export class Checker {
  private readonly findings: Finding[] = [];
  private readonly lookups: Lookups;

  constructor(
    private readonly api: Api,
    private readonly region: string,
    private readonly context: PluginContext,
    private readonly signal: AbortSignal,
  ) {
    this.lookups = new Lookups(api, context);
  }

  async credentials(): Promise<Finding[]> {
    await this.attempt('credentials', async () => {
      await this.api.ec2.retrying(['DescribeInstances', { MaxResults: 5 }, instancePage], this.signal);
      return ok(`can list the instances of ${this.region}; whether they may launch one shows only at the first create`);
    });
    return this.findings;
  }

  async template(input: Template): Promise<Finding[]> {
    await this.attempt('template', async () => {
      const template = parseTemplate(input);
      return template.group ? this.group(template, template.group) : this.instance(template);
    });
    return this.findings;
  }

  private async instance(template: AwsTemplate): Promise<Verdict> {
    const { api, lookups, signal } = this;
    const { zone, keyName, userData } = template;
    const { type, image } = await basicsOf(template, lookups, signal);
    await this.attempt(`type ${type}${zone ? ` in zone ${zone}` : ''}`, () => this.type(type, zone));
    await this.attempt(`image ${image}`, () => this.image(image, type));
    for (const id of template.subnets) {
      await this.attempt(`subnets ${id}`, async () => ok(`is in ${(await lookups.subnetZones([id], signal)).get(id)}`));
    }
    for (const id of template.securityGroups) {
      await this.exists(
        `securityGroups ${id}`,
        api.ec2.all(['DescribeSecurityGroups', { GroupIds: [id] }, securityGroupPage], signal),
      );
    }
    if (keyName)
      await this.exists(
        `keyName ${keyName}`,
        api.ec2.all(['DescribeKeyPairs', { KeyNames: [keyName] }, keyPage], signal),
      );
    if (this.findings.some(({ status }) => status === 'failed'))
      return failed("can't be launched until the above is mended");
    await new Orders(lookups, this.region).resolve({ name: 'check', labels: {}, userData }, template, signal);
    return userData || template.launchTemplate
      ? ok('is valid')
      : warning('has no userData; set it, unless the image joins by itself');
  }

  private async type(name: string, zone: string | undefined): Promise<Verdict> {
    const type = await this.lookups.type(name, this.signal);
    if (!type) return failed(unknownType(name, this.region));
    if (zone) {
      const input = { LocationType: 'availability-zone' as const, Filters: [filter('instance-type', name)] };
      const offerings = await this.api.ec2.all(['DescribeInstanceTypeOfferings', input, offeringPage], this.signal);
      const zones = offerings.map(({ Location }) => Location).sort();
      if (!zones.includes(zone))
        return failed(`is not offered there; set the template's zone to one of ${zones.join(', ')}`);
    }
    return ok(`${type.cpu} CPU, ${formatSize(type.memory)}`);
  }

  private async image(id: string, typeName: string): Promise<Verdict> {
    if (!id.startsWith('ami-')) return warning('is resolved only at a launch, so it was not checked');
    const image = await this.lookups.image(id, this.signal);
    if (!image) throw unknownImage(id, this.region);
    const { architectures = [] } = (await this.lookups.type(typeName, this.signal)) ?? {};
    if (image.Architecture && architectures.length > 0 && !architectures.includes(image.Architecture)) {
      return failed(`is for ${image.Architecture}, which ${typeName} can't run; change the template's image or type`);
    }
    const deprecation = deprecationOf(image, this.context.clock.now());
    return deprecation ? warning(deprecation) : ok('is available');
  }

  private async group(template: AwsTemplate, group: string): Promise<Verdict> {
    const { api, region, context, lookups, signal } = this;
    const reader = new GroupReader(api, region, context.clock);
    const view = await aboutGroup(group, () => reader.view(group, signal));
    const { scalingGroup } = view;
    this.findings.push({ subject: `group ${group}`, ...healthOf(view) });
    await this.attempt(`image of group ${group}`, async () => {
      if (!scalingGroup) return failed("can't be checked, because the node group has no Auto Scaling group");
      const warnings = await aboutGroup(group, () => checkImages(scalingGroup, lookups, context.clock.now(), signal));
      return warnings.length > 0 ? warning(warnings.join('; ')) : ok('is available');
    });
    const { unavailable, cpu, memory } = await new Offers(reader, lookups, region, context).describe(template, signal);
    if (unavailable) return failed(unavailable);
    if (memory) return ok(`${cpu} CPU, ${formatSize(memory)}`);
    return template.memory ? ok('is valid') : warning("the group tells no instance type; set the template's type");
  }

  private exists(subject: string, found: Promise<unknown[]>): Promise<void> {
    return this.attempt(subject, async () =>
      (await found).length > 0 ? ok('exists') : failed('does not exist; change it'),
    );
  }

  private async attempt(subject: string, judge: () => Promise<Verdict>): Promise<void> {
    const finding = await findingOf(subject, () => judge().catch(blameTemplate));
    this.findings.push(finding);
  }
}
