import type { Template } from '../../model/rule.js';
import { failed, ok, type Verdict, warning } from '../../plugin/plugin.js';
import { formatSize } from '../../util/format.js';
import { Checker, DRY_RUN } from '../checker.js';
import { type Api, blameTemplate } from './api.js';
import { parseTemplate } from './config.js';
import { GroupReader, type GroupView, isSuspended, nameGroup } from './group-reader.js';
import { ailmentOf } from './groups.js';
import { filter } from './instances.js';
import { offerReader } from './offers.js';
import { basicsOf, deprecationOf, Lookups, orderOf } from './order.js';

const existence = (found: unknown[]): Verdict =>
  found.length > 0 ? ok('exists') : failed('does not exist; change it');

function healthOf({ sizes, scalingGroup, nodegroup }: GroupView): Verdict {
  const ailment = nodegroup && ailmentOf(nodegroup);
  if (ailment) return warning(ailment.message);
  if (isSuspended(scalingGroup, 'Launch')) return failed('its Launch process is suspended; resume it');
  if ((scalingGroup?.AvailabilityZones.length ?? 0) > 1 && !isSuspended(scalingGroup, 'AZRebalance')) {
    return warning('may end undrained members to even out its zones; suspend its AZRebalance process');
  }
  return ok(`has min ${sizes.min}, max ${sizes.max} and desired ${sizes.desired}`);
}

export class AwsChecker extends Checker<Api> {
  private readonly lookups = new Lookups(this.api);

  protected account(): Promise<void> {
    const { api, signal } = this;
    return this.note('credentials', async () => {
      await api.retrying('ec2:DescribeInstances', { MaxResults: 5 }, signal);
      return ok(`can list the instances of ${api.region}`);
    });
  }

  protected override note(subject: string, judge: () => Promise<Verdict>): Promise<void> {
    return super.note(subject, () => judge().catch(blameTemplate));
  }

  protected async template(input: Template): Promise<Verdict> {
    const template = parseTemplate(input);
    if (template.group) return this.group(input, template.group);
    const { api, lookups, signal } = this;
    const { zone, subnets, securityGroups, keyName, userData } = template;
    const { type, image } = await basicsOf(template, lookups, signal);
    await this.note(`type ${type}${zone ? ` in zone ${zone}` : ''}`, () => this.type(type, zone));
    await this.note(`image ${image}`, () => this.image(image, type));
    await this.noteEach('subnets', subnets, async (id) =>
      ok(`is in ${(await lookups.subnetZones([id], signal)).get(id)}`),
    );
    await this.noteEach('securityGroups', securityGroups, (id) =>
      api.all('ec2:DescribeSecurityGroups', { GroupIds: [id] }, signal).then(existence),
    );
    await this.noteEach('keyName', keyName ? [keyName] : [], (name) =>
      api.all('ec2:DescribeKeyPairs', { KeyNames: [name] }, signal).then(existence),
    );
    if (this.hasFailure) return failed("can't be launched until the above is mended");
    const order = await orderOf({ name: 'check', labels: this.labels, userData }, template, lookups, signal);
    await this.dryRun(() => api.once('ec2:RunInstances', { ...order, ...DRY_RUN }, signal));
    if (this.hasFailure) return failed("can't be launched until the above is mended");
    return userData || template.launchTemplate
      ? ok('is valid')
      : warning('has no userData; set it, unless the image joins by itself');
  }

  private async type(name: string, zone: string | undefined): Promise<Verdict> {
    const type = await this.lookups.types.named(name, this.signal);
    if (!type) return failed(this.lookups.unknownType(name));
    if (zone) {
      const input = { LocationType: 'availability-zone' as const, Filters: [filter('instance-type', name)] };
      const offerings = await this.api.all('ec2:DescribeInstanceTypeOfferings', input, this.signal);
      const zones = offerings.map(({ Location }) => Location).sort();
      if (!zones.includes(zone))
        return failed(`is not offered there; set the template's zone to one of ${zones.join(', ')}`);
    }
    return ok(`${type.cpu} CPU, ${formatSize(type.memory)}`);
  }

  private async image(id: string, typeName: string): Promise<Verdict> {
    const image = await this.lookups.templateImage(id, this.signal);
    if (!image) return warning('is resolved only at a launch, so it was not checked');
    const { architectures = [] } = (await this.lookups.types.named(typeName, this.signal)) ?? {};
    if (image.Architecture && architectures.length > 0 && !architectures.includes(image.Architecture)) {
      return failed(`is for ${image.Architecture}, which ${typeName} can't run; change the template's image or type`);
    }
    const deprecation = deprecationOf(image, this.api.clock.now());
    return deprecation ? warning(deprecation) : ok('is available');
  }

  private async group(template: Template, group: string): Promise<Verdict> {
    const { api, lookups, signal } = this;
    const reader = new GroupReader(api);
    const view = await reader.view(group, signal).catch(nameGroup(group));
    const { scalingGroup } = view;
    this.findings.push({ subject: `group ${group}`, ...healthOf(view) });
    await this.note(`image of group ${group}`, async () => {
      if (!scalingGroup) return failed("can't be checked, because the node group has no Auto Scaling group");
      const warnings = await lookups.checkImages(scalingGroup, signal).catch(nameGroup(group));
      return warnings.length > 0 ? warning(warnings.join('; ')) : ok('is available');
    });
    const { unavailable, cpu, memory } = await offerReader(api, reader, lookups).describe(template, signal);
    if (unavailable) return failed(unavailable);
    if (memory) return ok(`${cpu} CPU, ${formatSize(memory)}`);
    return template.memory ? ok('is valid') : warning("the group tells no instance type; set the template's type");
  }
}
