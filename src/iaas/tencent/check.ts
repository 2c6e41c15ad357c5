import type { Template } from '../../model/rule.js';
import { hasCode, ignore } from '../../plugin/errors.js';
import { failed, ok, type Verdict, warning } from '../../plugin/plugin.js';
import { formatSize } from '../../util/format.js';
import { Checker, DRY_RUN } from '../checker.js';
import { type Api, blameTemplate, UNSERVED } from './api.js';
import { parseTemplate, type TencentTemplate, typeOf } from './config.js';
import { GroupReader, isDisabled, stopsMembers } from './group-reader.js';
import { Instances } from './instances.js';
import { offerReader } from './offers.js';
import { Catalogue, ordersOf } from './order.js';

const UNKNOWN_ID = /NotFound|NotExist|Malformed/;

export class TencentChecker extends Checker<Api> {
  private readonly catalogue = new Catalogue(this.api);
  private readonly reader = new GroupReader(this.api, this.catalogue, new Instances(this.api, this.catalogue));
  private readonly offerOf = offerReader(this.api, this.catalogue, this.reader);

  protected async account(): Promise<void> {
    const { api, signal } = this;
    const { region, clusterId, dryRun } = api.settings;
    await this.note('credentials', async () => {
      await api.retrying('cvm:DescribeInstances', { Limit: 1 }, signal);
      return dryRun
        ? warning(`can list instances, but nothing will change while ${api.settings.nameOf('dryRun')} is true`)
        : ok(`can list the instances of ${region}`);
    });
    if (clusterId && !this.hasFailure) {
      await this.note(`clusterId ${clusterId}`, async () => {
        const pools = await api.retrying('tke:DescribeClusterNodePools', { ClusterId: clusterId }, signal);
        return ok(`has the node pools [${pools.flatMap((pool) => pool.AutoscalingGroupId ?? []).join(', ')}]`);
      });
    }
  }

  protected async template(given: Template): Promise<Verdict> {
    const template = parseTemplate(given);
    await (template.group ? this.group(template, template.group) : this.instance(template));
    if (this.hasFailure) return failed("can't be used as it is");
    if (template.group) return ok('is valid');
    const { userData, launchTemplate, publicBandwidth } = template;
    const { api, catalogue, labels, signal } = this;
    const [order] = await ordersOf({ name: 'check', labels, userData }, template, catalogue, signal);
    if (order && !api.settings.dryRun)
      await this.dryRun(() => api.once('cvm:RunInstances', { ...order, ...DRY_RUN }, signal).catch(blameTemplate));
    if (this.hasFailure) return failed("can't be used as it is");
    if (launchTemplate) return ok('is valid');
    if (!userData) return warning('has no userData; set it, unless the image joins by itself');
    if (publicBandwidth !== undefined) return ok('is valid');
    return warning('gives no public address; set publicBandwidth, to 0 if the subnet has a NAT gateway');
  }

  private async instance(template: TencentTemplate): Promise<void> {
    const { api, catalogue, signal } = this;
    const { zone, image, subnets } = template;
    if (zone) await this.note(`zone ${zone}`, async () => ok(`has the id ${await catalogue.zoneNumber(zone, signal)}`));
    if (subnets.length > 0) {
      await this.note(`subnets ${subnets.join(', ')}`, async () => {
        const places = await catalogue.places(template, signal);
        return ok(`can launch in ${places.map((place) => place.zone).join(', ')}`);
      });
    }
    await this.note(`type ${typeOf(template)}`, () => this.size({ ...template, subnets: zone ? [] : subnets }));
    if (image) await this.note(`image ${image}`, () => this.image(image));
    await this.noteEach('securityGroups', template.securityGroups, (id) =>
      this.lookFor(api.retrying('vpc:DescribeSecurityGroups', { SecurityGroupIds: [id] }, signal)),
    );
    await this.noteEach('keyIds', template.keyIds, (id) =>
      this.lookFor(api.retrying('cvm:DescribeKeyPairs', { KeyIds: [id] }, signal)),
    );
  }

  private async group(template: TencentTemplate, id: string): Promise<void> {
    const { reader } = this;
    const group = await reader.group(id, this.signal);
    const { MinSize, MaxSize, DesiredCapacity, AutoScalingGroupStatus: status = 'NORMAL' } = group;
    await this.note(`group ${id}`, async () => {
      await reader.members(id, this.signal);
      if (isDisabled(group)) return failed('is disabled; enable it');
      if (status !== 'NORMAL') return failed(`is ${status}; mend that in the Auto Scaling console`);
      const fate = stopsMembers(group) ? 'stopped' : 'destroyed';
      return ok(`has min ${MinSize}, max ${MaxSize} and desired ${DesiredCapacity}; removed members are ${fate}`);
    });
    await this.note(`type of group ${id}`, () => this.size(template));
    await this.note(`image of group ${id}`, async () => {
      const { ImageId } = await reader.launchConfiguration(group, this.signal);
      return ImageId ? this.image(ImageId) : ok("is chosen by the launch configuration's image family");
    });
  }

  private async size(template: TencentTemplate): Promise<Verdict> {
    const { offer, isSoldOut } = await this.offerOf(template, this.signal);
    const { unavailable, cpu, memory = 0, pricePerHour } = offer;
    if (unavailable) return isSoldOut ? warning(unavailable) : failed(unavailable);
    const family = template.type && (await this.catalogue.type(template.type, this.signal))?.family;
    const price = pricePerHour === undefined ? 'price unknown' : `${pricePerHour} an hour`;
    return ok(`${family ? `family ${family}, ` : ''}${cpu} CPU, ${formatSize(memory)}, ${price}`);
  }

  private image(id: string): Promise<Verdict> {
    return this.lookFor(
      this.api.retrying('cvm:DescribeImages', { ImageIds: [id] }, this.signal),
      ({ ImageState = 'NORMAL' }) => (/^(NORMAL|USING|SYNCING)$/.test(ImageState) ? undefined : ImageState),
    );
  }

  /** Scaling does not need these reads, so a policy that forbids them is no failure. */
  private async lookFor<T>(read: Promise<T[]>, badState?: (item: T) => string | undefined): Promise<Verdict> {
    try {
      const [found] = await read.catch(ignore<T[]>(UNKNOWN_ID, []));
      if (found === undefined) return failed(`does not exist in ${this.api.settings.region}; change it`);
      const state = badState?.(found);
      return state ? failed(`is ${state}; wait for it, or change it`) : ok('exists');
    } catch (error) {
      if (hasCode(error, UNSERVED)) return warning(`was not checked: ${error.message}`);
      throw error;
    }
  }
}
