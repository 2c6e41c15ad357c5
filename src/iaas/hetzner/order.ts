import { z } from 'zod';
import type { Labels } from '../../model/snapshot.js';
import { IaasError, ignore } from '../../plugin/errors.js';
import { defined } from '../../util/collections.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { formatSize, listSome } from '../../util/format.js';
import { ExpiringCache, OPTIONAL_READ_MS } from '../cache.js';
import type { CreateRequest, OfferFacts } from '../driver.js';
import { theOnly, usualLabels } from '../offers.js';
import type { Api, Query } from './api.js';
import type { HetznerTemplate } from './config.js';
import { named } from './replies.js';
import { checkLabels } from './servers.js';

/** Hetzner writes GB for it. */
const GIB = 1024 ** 3;
const CATALOGUE_LIFE_MS = 600_000;
const LIFE_MS = 300_000;
/** Hetzner's names for architectures, and the template's. */
const ARCHITECTURES: Record<string, 'amd64' | 'arm64'> = { x86: 'amd64', arm: 'arm64' };
/** Hetzner's cloud controller calls a node's zone by the data centre that its location once had, if it had one. */
const ZONES = new Map(
  ['nbg1-dc3', 'hel1-dc2', 'fsn1-dc14', 'ash-dc1', 'hil-dc1', 'sin-dc1'].map((zone) => [zone.split('-')[0], zone]),
);
const MOST_USER_DATA_BYTES = 32 * 1024;

const decimal = z
  .string()
  .regex(/^\d+(\.\d+)?$/)
  .transform(Number);

const serverType = named.extend({
  cores: z.number(),
  memory: z.number(),
  disk: z.number(),
  architecture: z.string(),
  prices: z.array(z.object({ location: z.string(), price_hourly: z.object({ net: decimal }) })),
  locations: z.array(
    named.extend({ available: z.boolean(), deprecation: z.object({ unavailable_after: z.string() }).nullish() }),
  ),
});

const image = z.object({ id: z.int(), architecture: z.string(), deprecated: z.string().nullish() });

const network = named.extend({ subnets: z.array(z.object({ ip_range: z.string().optional() })) });
const placementGroup = named.extend({ servers: z.array(z.int()) });
const pricingReply = z.object({ pricing: z.object({ currency: z.string().regex(/^[A-Z]{3}$/) }) });

type ServerType = z.output<typeof serverType>;

/** What the catalogue has for a template. */
export interface Match {
  type?: ServerType;
  /** The type's locations that the template may use. */
  places: ServerType['locations'];
  /** Why the type will never be had there, as opposed to being sold out. */
  never?: string;
  offer: OfferFacts;
}

interface Catalogue {
  types: ServerType[];
  currency?: string;
}

function isCalled({ id, name }: { id: number; name: string }, reference: string): boolean {
  return name === reference || String(id) === reference;
}

function nodeLabels({ name, architecture }: ServerType, location: string | undefined): Labels {
  const usual = usualLabels([name], [ARCHITECTURES[architecture]], ZONES.get(location) ?? location, location);
  return location ? { ...usual, 'csi.hetzner.cloud/location': location } : usual;
}

function matchIn({ types, currency }: Catalogue, { type: name, zone }: HetznerTemplate, now: number): Match {
  const type = types.find((one) => isCalled(one, name));
  if (!type) {
    const known = listSome(types.map(({ name }) => name).sort(), 30);
    const never = `Hetzner has no server type ${name}; set the template's type to one of ${known}`;
    return { places: [], never, offer: { billing: 'hour', unavailable: never } };
  }
  // Without a zone Hetzner picks the location, so all of the type's count.
  const places = type.locations.filter((place) => zone === undefined || isCalled(place, zone));
  const where = `${type.name} in ${zone ?? 'any location'}`;
  let never: string | undefined;
  if (places.length === 0) {
    const known = type.locations.map(({ name }) => name).join(', ');
    never = `Hetzner does not offer ${where}; set the template's zone to one of ${known}`;
  } else if (places.every(({ deprecation }) => deprecation && Date.parse(deprecation.unavailable_after) <= now)) {
    never = `Hetzner no longer offers ${where}; change the template's type`;
  }
  const prices = type.prices.filter(({ location }) => places.some(({ name }) => name === location));
  // A price does not prove that there is stock.
  const inStock = places.some(({ available }) => available);
  const offer = defined<OfferFacts>({
    cpu: type.cores,
    memory: Math.round(type.memory * GIB),
    resources: { 'ephemeral-storage': Math.round(type.disk * GIB) },
    labels: nodeLabels(type, theOnly(places)?.name),
    billing: 'hour',
    pricePerHour: prices.length > 0 ? Math.max(...prices.map((price) => price.price_hourly.net)) : undefined,
    currency,
    unavailable: never ?? (inStock ? undefined : `${type.name} is sold out in ${zone ?? 'every location'}`),
  });
  return { type, places, never, offer };
}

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
  private readonly types: ExpiringCache;

  constructor(private readonly api: Api) {
    this.found = new ExpiringCache(api, { lifeMs: LIFE_MS });
    this.types = new ExpiringCache(api, { lifeMs: CATALOGUE_LIFE_MS, keeps: 'the last list of server types' });
  }

  async match(template: HetznerTemplate, signal: AbortSignal): Promise<Match> {
    const catalogue = await this.types.get<Catalogue>('server types', signal, async (signal, last) => {
      const reading = this.api.all('/server_types', serverType, {}, signal);
      const [types, currency] = await Promise.all([reading, last?.currency ?? this.currency(signal)]);
      return { types, currency };
    });
    return matchIn(catalogue, template, this.api.clock.now());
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

  private currency(signal: AbortSignal): Promise<string | undefined> {
    const request = { method: 'GET', path: '/pricing', reply: pricingReply } as const;
    const limit = { what: 'GET /pricing', ms: OPTIONAL_READ_MS, signal };
    return withDeadline(limit, (signal) => this.api.once(request, signal)).then(
      ({ pricing }) => pricing.currency,
      (error: unknown) => void this.api.log.debug(`The currency is unknown: ${messageOf(error)}`),
    );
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
  const { type, never } = await lookups.match(template, signal);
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
