import { z } from 'zod';
import { IaasError, ignore } from '../../plugin/errors.js';
import { formatSize } from '../../util/format.js';
import { ExpiringCache } from '../cache.js';
import type { CreateRequest } from '../driver.js';
import type { Api, Query } from './api.js';
import { ARCHITECTURES, Catalogue, type ServerType } from './catalogue.js';
import type { HetznerTemplate } from './config.js';
import { named } from './replies.js';
import { checkLabels } from './servers.js';

const LIFE_MS = 300_000;
const MOST_USER_DATA_BYTES = 32 * 1024;

const image = z.object({ id: z.int(), architecture: z.string(), deprecated: z.string().nullish() });

const network = named.extend({ subnets: z.array(z.object({ ip_range: z.string().optional() })) });
const placementGroup = named.extend({ servers: z.array(z.int()) });

const SETTINGS = {
  sshKeys: { key: 'ssh_key', noun: 'SSH key', schema: named },
  networks: { key: 'network', noun: 'network', schema: network },
  firewalls: { key: 'firewall', noun: 'firewall', schema: named },
  image: { key: 'image', noun: 'image', schema: image },
  placementGroup: { key: 'placement_group', noun: 'placement group', schema: placementGroup },
};
type Setting = keyof typeof SETTINGS;
type Found<S extends Setting> = z.output<(typeof SETTINGS)[S]['schema']>;

/** Finds what a template names. Finding nothing is an error: a server must not start without its firewall. */
export class Lookups {
  /** What was found by name or id. */
  readonly found: ExpiringCache;
  readonly catalogue: Catalogue;

  constructor(private readonly api: Api) {
    this.found = new ExpiringCache(api, { lifeMs: LIFE_MS });
    this.catalogue = new Catalogue(api);
  }

  find<S extends Setting>(setting: S, reference: string, signal: AbortSignal): Promise<Found<S>> {
    const { key, noun } = SETTINGS[setting];
    return this.found.get(`${key} ${reference}`, signal, async (shared) => {
      const found = await this.byIdOrName(setting, reference, {}, shared);
      if (found) return found;
      throw new IaasError(
        'fatal',
        `the Hetzner project has no ${noun} "${reference}"; correct the template's ${setting}`,
      );
    });
  }

  /** By id, by name, or else the newest snapshot that matches it as a label selector. */
  async image(template: HetznerTemplate, type: ServerType, signal: AbortSignal): Promise<Found<'image'>> {
    const { architecture } = type;
    const arch = ARCHITECTURES[architecture];
    const reference = template.image ?? (arch && template.imagesForArch?.[arch]);
    const forType = `for ${type.name} (${arch ?? architecture})`;
    if (!reference) {
      throw new IaasError('fatal', `there is no image ${forType}; set the template's image, such as debian-12`);
    }
    return this.found.get(`image ${architecture} ${reference}`, signal, async (shared) => {
      const snapshots = {
        architecture,
        type: 'snapshot',
        status: 'available',
        sort: 'created:desc',
        label_selector: reference,
      };
      const found =
        (await this.byIdOrName('image', reference, { architecture, include_deprecated: true }, shared)) ??
        // A mistyped name need not be a well-formed selector.
        (await this.api.page('/images', image, snapshots, shared).catch(ignore('invalid_input')))?.items[0];
      if (found?.architecture === architecture) return found;
      const fix = `set the template's image to a name, an id or a snapshot's label selector`;
      throw new IaasError('fatal', `the Hetzner project has no image "${reference}" ${forType}; ${fix}`);
    });
  }

  private async byIdOrName<S extends Setting>(
    setting: S,
    name: string,
    query: Query,
    signal: AbortSignal,
  ): Promise<Found<S> | undefined> {
    const { key, schema } = SETTINGS[setting] as { key: string; schema: z.ZodType };
    if (/^\d{1,16}$/.test(name)) {
      const request = { method: 'GET', path: `/${key}s/${name}`, reply: z.object({ [key]: schema }) } as const;
      const reply = await this.api.retrying(request, signal).catch(ignore('not_found'));
      if (reply) return reply[key] as Found<S>;
    }
    return (await this.api.page(`/${key}s`, schema, { ...query, name }, signal)).items[0] as Found<S> | undefined;
  }
}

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

export function subnetIn(networks: Found<'networks'>[], range: string): Subnet {
  const network = networks.find(({ subnets }) => subnets.some(({ ip_range }) => ip_range === range));
  if (network) return { network: network.id, ip_range: range };
  const known = networks.flatMap(({ subnets }) => subnets.flatMap(({ ip_range }) => ip_range ?? []));
  const fix = `add it, or set subnetIPRange to one of theirs (${known.join(', ') || 'they have none'})`;
  throw new IaasError('fatal', `the template's networks have no subnet ${range}; ${fix}`);
}

const idsOf = (items: { id: number }[]): number[] => [...new Set(items.map(({ id }) => id))];

export async function orderOf(
  request: CreateRequest,
  template: HetznerTemplate,
  lookups: Lookups,
  signal: AbortSignal,
): Promise<Order> {
  const { type, never } = await lookups.catalogue.match(template, signal);
  // A type that was withdrawn looks like a mistyped one, and the pool's other templates may still do.
  if (!type || never) throw new IaasError('capacity', String(never));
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
