import { createHash } from 'node:crypto';
import type { Labels } from '../../model/snapshot.js';
import { IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';
import type { CreateRequest } from '../driver.js';
import { templateFault } from '../template.js';
import type { Input } from './api.js';
import type { Catalogue } from './catalogue.js';
import { chargeTypeOf, type TencentTemplate, typeOf } from './config.js';

const MOST_TAGS = 50;
const TAG_TEXT = /^[\p{L}\p{N} +=._:/@-]{0,127}$/u;
const RESERVED = /^(qcs:|project|qcloud|tencent)/i;
const MOST_USER_DATA = 16 * 1024;
const HOST_NAME = /^(?=.{2,60}$)[a-z\d]+([.-][a-z\d]+)*$/i;

export function toTags(labels: Labels): { Key: string; Value: string }[] {
  const tags = Object.entries(labels).map(([Key, Value]) => ({ Key, Value }));
  if (tags.length > MOST_TAGS) {
    throw new IaasError(
      'fatal',
      `an instance holds ${MOST_TAGS} tags, not ${tags.length}; shorten the template's tags`,
    );
  }
  for (const { Key, Value } of tags) {
    const refusal = (rule: string): IaasError =>
      new IaasError('fatal', `Tencent can't hold the tag ${JSON.stringify(truncate(Key, 140))}: ${rule}`);
    if (RESERVED.test(Key)) throw refusal('keys that start with qcs:, project, qcloud or tencent are reserved');
    if (Key === '' || !TAG_TEXT.test(Key) || !TAG_TEXT.test(Value)) {
      throw refusal('a key or a value has at most 127 letters, digits, spaces and +-=._:/@');
    }
  }
  return tags;
}

export type Order = Input<'cvm:RunInstances'>;

function encodeUserData(userData: string | undefined): string | undefined {
  if (!userData) return undefined;
  const encoded = Buffer.from(userData).toString('base64');
  if (encoded.length <= MOST_USER_DATA) return encoded;
  throw templateFault(
    'userData',
    `is ${encoded.length} bytes in base64, above Tencent's ${MOST_USER_DATA}; shorten it`,
  );
}

function optionsOf(template: TencentTemplate): Order {
  const { launchTemplate, securityGroups, keyIds, publicBandwidth, disk, diskType, spotMaxPrice } = template;
  if (spotMaxPrice && !template.spot) throw templateFault('spotMaxPrice', 'needs spot: true; set that, or remove it');
  const order: Order = { CamRoleName: template.role };
  if (launchTemplate) {
    order.LaunchTemplate = { LaunchTemplateId: launchTemplate, LaunchTemplateVersion: template.launchTemplateVersion };
  }
  if (securityGroups.length > 0) order.SecurityGroupIds = securityGroups;
  if (keyIds.length > 0) order.LoginSettings = { KeyIds: keyIds };
  if (disk ?? diskType) order.SystemDisk = { DiskType: diskType, DiskSize: disk && Math.ceil(disk / 2 ** 30) };
  if (publicBandwidth !== undefined) {
    order.InternetAccessible = {
      InternetChargeType: 'TRAFFIC_POSTPAID_BY_HOUR',
      InternetMaxBandwidthOut: publicBandwidth,
      PublicIpAssigned: publicBandwidth > 0,
    };
  }
  if (spotMaxPrice) {
    const SpotOptions = { MaxPrice: String(spotMaxPrice), SpotInstanceType: 'one-time' };
    order.InstanceMarketOptions = { MarketType: 'spot', SpotOptions };
  }
  return order;
}

/** The input of `RunInstances` for one machine. */
export async function orderOf(
  { name, labels, userData }: Pick<CreateRequest, 'name' | 'labels' | 'userData'>,
  template: TencentTemplate,
  catalogue: Catalogue,
  signal: AbortSignal,
): Promise<Order> {
  if (template.group) throw templateFault('group', 'is set, and a group makes its own members; resize it instead');
  if (!template.image && !template.launchTemplate) {
    throw templateFault('image', 'is missing; set it to an id such as img-abcd1234, or set launchTemplate');
  }
  const order: Order = {
    ...optionsOf(template),
    InstanceType: typeOf(template),
    ImageId: template.image,
    InstanceChargeType: chargeTypeOf(template),
    InstanceCount: 1,
    InstanceName: name,
    HostName: HOST_NAME.test(name) ? name : undefined,
    ClientToken: /^[!-~]{1,64}$/.test(name) ? name : createHash('sha256').update(name).digest('hex'),
    UserData: encodeUserData(userData),
    TagSpecification: [{ ResourceType: 'instance', Tags: toTags({ ...template.tags, ...labels }) }],
  };
  const place = await catalogue.choosePlace(template, signal);
  if (place) order.Placement = { Zone: place.zone, ProjectId: template.projectId };
  else if (template.projectId !== undefined) throw templateFault('projectId', 'needs zone or subnets; set one of them');
  if (place?.subnet) order.VirtualPrivateCloud = { VpcId: place.subnet.VpcId, SubnetId: place.subnet.SubnetId };
  return order;
}
