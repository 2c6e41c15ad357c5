import { IaasError } from '../../plugin/errors.js';
import { formatSize } from '../../util/format.js';
import type { CreateRequest } from '../driver.js';
import { checkLabels } from './labels.js';
import type { Lookups } from './lookups.js';
import type { Network, ServerType } from './replies.js';
import type { HetznerTemplate } from './template.js';

const MOST_USER_DATA_BYTES = 32 * 1024;

export interface Subnet {
  network: number;
  ip_range: string;
}

/** A create, with every name resolved. */
export interface Order {
  body: Record<string, unknown>;
  /** The create call can't choose a subnet, so the server is made stopped and attached before it starts. */
  subnet?: Subnet;
}

/** What can be found wrong without asking the cloud. */
export function checkSettings(template: HetznerTemplate, userData = ''): void {
  const { networks, publicIPv4, publicIPv6, subnetIPRange } = template;
  checkLabels(template.serverLabels);
  if (networks.length === 0 && !publicIPv4 && !publicIPv6) {
    throw new IaasError(
      'fatal',
      "a server can't start with publicIPv4 and publicIPv6 off; turn one on or set networks",
    );
  }
  if (networks.length === 0 && subnetIPRange) {
    throw new IaasError('fatal', "the template's subnetIPRange needs a network; set networks");
  }
  const bytes = Buffer.byteLength(userData);
  if (bytes > MOST_USER_DATA_BYTES) {
    const limit = formatSize(MOST_USER_DATA_BYTES);
    throw new IaasError('fatal', `userData has ${bytes} bytes and Hetzner takes at most ${limit}; shorten it`);
  }
}

export function subnetIn(networks: Network[], range: string): Subnet {
  const network = networks.find(({ subnets }) => subnets.some(({ ip_range }) => ip_range === range));
  if (network) return { network: network.id, ip_range: range };
  const known = networks.flatMap(({ subnets }) => subnets.flatMap(({ ip_range }) => ip_range ?? []));
  const fix = `add it, or set subnetIPRange to one of theirs (${known.join(', ') || 'they have none'})`;
  throw new IaasError('fatal', `the template's networks have no subnet ${range}; ${fix}`);
}

function idsOf(items: { id: number }[]): number[] {
  return [...new Set(items.map(({ id }) => id))];
}

export async function resolveOrder(
  request: CreateRequest & { template: HetznerTemplate },
  type: ServerType,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<Order> {
  const { template } = request;
  const [image, sshKeys, networks, firewalls, group] = await Promise.all([
    lookups.image(template, type, signal),
    Promise.all(template.sshKeys.map((key) => lookups.find('sshKeys', key, signal))),
    Promise.all(template.networks.map((network) => lookups.find('networks', network, signal))),
    Promise.all(template.firewalls.map((firewall) => lookups.find('firewalls', firewall, signal))),
    template.placementGroup ? lookups.find('placementGroup', template.placementGroup, signal) : undefined,
  ]);
  const subnet = template.subnetIPRange ? subnetIn(networks, template.subnetIPRange) : undefined;
  const body = {
    name: request.name,
    server_type: type.name,
    image: String(image.id),
    location: template.zone,
    user_data: request.userData,
    labels: { ...template.serverLabels, ...request.labels },
    ssh_keys: [...new Set(sshKeys.map(({ name }) => name))],
    networks: idsOf(networks).filter((id) => id !== subnet?.network),
    firewalls: idsOf(firewalls).map((firewall) => ({ firewall })),
    placement_group: group?.id,
    public_net: { enable_ipv4: template.publicIPv4, enable_ipv6: template.publicIPv6 },
    start_after_create: !subnet,
  };
  return { body, subnet };
}
