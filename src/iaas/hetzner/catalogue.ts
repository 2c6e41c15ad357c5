import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { listSome } from '../../util/format.js';
import { LastingCache, OPTIONAL_READ_MS } from '../cache.js';
import type { Offer } from '../driver.js';
import type { Api } from './api.js';
import type { HetznerTemplate } from './config.js';
import { pricingReply, serverType, type ServerType } from './replies.js';

/** Hetzner writes GB for it. */
const GIB = 1024 ** 3;
const LIFE_MS = 600_000;

type Place = ServerType['locations'][number];

export interface Catalogue {
  types: ServerType[];
  currency?: string;
}

function isCalled({ id, name }: { id: number; name: string }, reference: string): boolean {
  return name === reference || String(id) === reference;
}

export function typeOf({ types }: Catalogue, template: HetznerTemplate): ServerType | undefined {
  return types.find((type) => isCalled(type, template.type));
}

/** Without a zone Hetzner picks the location, so all of the type's count. */
export function placesOf(type: ServerType, { zone }: HetznerTemplate): Place[] {
  return type.locations.filter((place) => zone === undefined || isCalled(place, zone));
}

export function unknownType({ types }: Catalogue, { type }: HetznerTemplate): string {
  const known = listSome(types.map(({ name }) => name).sort(), 30);
  return `Hetzner has no server type ${type}; set the template's type to one of ${known}`;
}

/** Why the type will never be had there, as opposed to being sold out. */
export function whyNotOffered(type: ServerType, template: HetznerTemplate, now: number): string | undefined {
  const places = placesOf(type, template);
  const where = template.zone ?? 'any location';
  if (places.length === 0) {
    const known = type.locations.map(({ name }) => name).join(', ');
    return `Hetzner does not offer ${type.name} in ${where}; set the template's zone to one of ${known}`;
  }
  const withdrawn = places.every(({ deprecation }) => deprecation && Date.parse(deprecation.unavailable_after) <= now);
  return withdrawn ? `Hetzner no longer offers ${type.name} in ${where}; change the template's type` : undefined;
}

export function offerOf(catalogue: Catalogue, template: HetznerTemplate, now: number): Offer {
  const type = typeOf(catalogue, template);
  if (!type) return { billing: 'hour', unavailable: unknownType(catalogue, template) };
  const places = placesOf(type, template);
  const prices = type.prices.filter(({ location }) => places.some(({ name }) => name === location));
  // A price does not prove that there is stock.
  const soldOut = places.some(({ available }) => available)
    ? undefined
    : `${type.name} is sold out in ${template.zone ?? 'every location'}`;
  const unavailable = whyNotOffered(type, template, now) ?? soldOut;
  return {
    cpu: type.cores,
    memory: Math.round(type.memory * GIB),
    resources: { 'ephemeral-storage': Math.round(type.disk * GIB) },
    billing: 'hour',
    ...(prices.length > 0 && { pricePerHour: Math.max(...prices.map((price) => price.price_hourly.net)) }),
    ...(catalogue.currency && { currency: catalogue.currency }),
    ...(unavailable && { unavailable }),
  };
}

/** Reads server types and the currency, through a cache that outlasts a failed refresh. */
export function catalogueReader(api: Api): (signal: AbortSignal) => Promise<Catalogue> {
  const cache = new LastingCache(api, LIFE_MS, 'the last list of server types');

  async function readCurrency(signal: AbortSignal): Promise<string | undefined> {
    try {
      const { pricing } = await withDeadline({ what: 'GET /pricing', ms: OPTIONAL_READ_MS, signal }, (deadline) =>
        api.once({ method: 'GET', path: '/pricing', reply: pricingReply }, deadline),
      );
      return pricing.currency;
    } catch (error) {
      api.log.debug(`The currency is unknown: ${messageOf(error)}`);
      return undefined;
    }
  }

  async function load(signal: AbortSignal, last?: Catalogue): Promise<Catalogue> {
    const [types, currency] = await Promise.all([
      api.all('/server_types', serverType, {}, signal),
      last?.currency ?? readCurrency(signal),
    ]);
    return { types, currency };
  }

  return (signal) => cache.get('server types', signal, load);
}
