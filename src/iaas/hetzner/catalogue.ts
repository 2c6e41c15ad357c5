import { z } from 'zod';
import type { Listed } from '../../model/choice.js';
import { sum } from '../../model/numbers.js';
import type { Labels, Price } from '../../model/snapshot.js';
import { best, defined } from '../../util/collections.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { listSome } from '../../util/format.js';
import { ExpiringCache, OPTIONAL_READ_MS } from '../cache.js';
import type { OfferFacts } from '../driver.js';
import { theOnly, usualLabels } from '../offers.js';
import { hasImageFor } from '../template.js';
import type { Api } from './api.js';
import type { HetznerTemplate } from './config.js';
import { named } from './replies.js';

/** Hetzner writes GB for it. */
const GIB = 1024 ** 3;
const LIFE_MS = 600_000;
const DEDICATED_CORES = 'dedicated cores';
const groupLimit = (name: string): string => `placement group ${name}`;
/** Hetzner's names for architectures, and the template's. */
export const ARCHITECTURES: Record<string, 'amd64' | 'arm64'> = { x86: 'amd64', arm: 'arm64' };
/** Hetzner's cloud controller calls a node's zone by the data centre that its location once had, if it had one. */
const ZONES = new Map(
  ['nbg1-dc3', 'hel1-dc2', 'fsn1-dc14', 'ash-dc1', 'hil-dc1', 'sin-dc1'].map((zone) => [zone.split('-')[0], zone]),
);

const net = z.object({ net: z.string().regex(/^\d+(\.\d+)?$/) }).transform((price) => Number(price.net));
const prices = z.array(z.object({ location: z.string(), price_hourly: net, price_monthly: net.optional() }));

const serverType = named.extend({
  cores: z.number(),
  cpu_type: z.string().optional(),
  memory: z.number(),
  disk: z.number(),
  architecture: z.string(),
  prices,
  locations: z.array(
    named.extend({ available: z.boolean(), deprecation: z.object({ unavailable_after: z.string() }).nullish() }),
  ),
});

const pricing = z.object({
  currency: z.string().regex(/^[A-Z]{3}$/),
  primary_ips: z.array(z.object({ type: z.string(), prices })).catch([]),
});

export type ServerType = z.output<typeof serverType>;
type Place = ServerType['locations'][number];

/** What the catalogue has for a template. */
export interface Match {
  type?: ServerType;
  /** The type's locations that the template may use. */
  places: Place[];
  /** Why the type will never be had there, as opposed to being sold out. */
  never?: string;
  offer: OfferFacts;
}

interface Contents {
  types: ServerType[];
  pricing?: z.output<typeof pricing>;
}

/** The words of each refusal that concerns only some servers, with the limit that it stands for. */
export function limitsOf({ placementGroup }: HetznerTemplate): [RegExp, string | undefined][] {
  return [
    [/dedicated_core_limit/, DEDICATED_CORES],
    [/placement_group_member_limit_reached/, placementGroup && groupLimit(placementGroup)],
  ];
}

/** Server types with their stock and prices. */
export class Catalogue {
  private readonly cache: ExpiringCache;

  constructor(private readonly api: Api) {
    this.cache = new ExpiringCache(api, { lifeMs: LIFE_MS, keeps: 'the last list of server types' });
  }

  async match(template: HetznerTemplate, signal: AbortSignal): Promise<Match> {
    return matchIn(await this.read(signal), template, this.api.clock.now());
  }

  async list(template: HetznerTemplate, signal: AbortSignal): Promise<Listed[]> {
    const { types } = await this.read(signal);
    return types
      .filter(({ architecture }) => hasImageFor(template, ARCHITECTURES[architecture]))
      .flatMap(({ name: type, locations }) =>
        locations.flatMap((place) => (isWithdrawn(place, this.api.clock.now()) ? [] : { type, zone: place.name })),
      );
  }

  private read(signal: AbortSignal): Promise<Contents> {
    return this.cache.get<Contents>('server types', signal, async (signal, last) => {
      const reading = this.api.all('/server_types', serverType, {}, signal);
      const [types, pricing] = await Promise.all([reading, last?.pricing ?? this.pricing(signal)]);
      return { types, pricing };
    });
  }

  private pricing(signal: AbortSignal): Promise<Contents['pricing']> {
    const request = { method: 'GET', path: '/pricing', reply: z.object({ pricing }) } as const;
    const limit = { what: 'GET /pricing', ms: OPTIONAL_READ_MS, signal };
    return withDeadline(limit, (signal) => this.api.once(request, signal)).then(
      (reply) => reply.pricing,
      (error: unknown) =>
        void this.api.log.debug(`The currency and an address's price are unknown: ${messageOf(error)}`),
    );
  }
}

function isCalled({ id, name }: { id: number; name: string }, reference: string): boolean {
  return name === reference || String(id) === reference;
}

function isWithdrawn({ deprecation }: Place, now: number): boolean {
  return Date.parse(deprecation?.unavailable_after ?? '') <= now;
}

function nodeLabels({ name, architecture }: ServerType, location: string | undefined): Labels {
  const usual = usualLabels([name], [ARCHITECTURES[architecture]], ZONES.get(location) ?? location, location);
  return location ? { ...usual, 'csi.hetzner.cloud/location': location } : usual;
}

/** Of the server and its address, in the dearest of the places. */
function priceIn(places: Place[], type: ServerType, addresses: ServerType['prices']): Price | undefined {
  const all = type.prices
    .filter(({ location }) => places.some(({ name }) => name === location))
    .map((server) => {
      const parts = [server, ...addresses.filter(({ location }) => location === server.location)];
      const total = (key: 'price_hourly' | 'price_monthly'): number =>
        Number(sum(parts, (part) => part[key] ?? NaN).toFixed(9));
      return { pricePerHour: total('price_hourly'), maxPricePerMonth: total('price_monthly') || undefined };
    });
  return best(all, (a, b) => b.pricePerHour - a.pricePerHour);
}

function matchIn({ types, pricing }: Contents, template: HetznerTemplate, now: number): Match {
  const { type: name, zone, publicIPv4, placementGroup } = template;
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
  } else if (places.every((place) => isWithdrawn(place, now))) {
    never = `Hetzner no longer offers ${where}; change the template's type`;
  }
  // A price does not prove that there is stock.
  const inStock = places.some(({ available }) => available);
  const addresses = publicIPv4 ? pricing?.primary_ips.find((each) => each.type === 'ipv4')?.prices : [];
  const limits = [
    ...(type.cpu_type === 'dedicated' ? [DEDICATED_CORES] : []),
    ...(placementGroup ? [groupLimit(placementGroup)] : []),
  ];
  const offer = defined<OfferFacts>({
    cpu: type.cores,
    memory: Math.round(type.memory * GIB),
    resources: { 'ephemeral-storage': Math.round(type.disk * GIB) },
    labels: nodeLabels(type, theOnly(places)?.name),
    billing: 'hour',
    // A price that the template states has no cap but the template's.
    ...(template.pricePerHour === undefined && priceIn(places, type, addresses ?? [])),
    currency: pricing?.currency,
    limits: limits.length > 0 ? limits : undefined,
    unavailable: never ?? (inStock ? undefined : `${type.name} is sold out in ${zone ?? 'every location'}`),
  });
  return { type, places, never, offer };
}
