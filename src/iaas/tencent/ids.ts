import { isIPv4 } from 'node:net';
import { z } from 'zod';
import { IaasError } from '../../plugin/errors.js';
import { truncate } from '../../util/format.js';

/** An id, bare or after a zone. TKE's scheme has the zone's number, the cloud controller's its name. */
const INSTANCE = /^(?:(?:(?:qcloud|tencentcloud):\/\/)?\/[\w-]*\/)?(ins-[0-9a-z]+)$/;

export function idOf(prefix: string): z.ZodString {
  return z.string().regex(new RegExp(`^${prefix}-[0-9a-z]+$`), `must be an id that starts with ${prefix}-`);
}

export const tkeProviderId = (zoneNumber: string, id: string): string => `qcloud:///${zoneNumber}/${id}`;
export const controllerProviderId = (zone: string, id: string): string => `tencentcloud:///${zone}/${id}`;

/** The instance id in an id or a provider id. */
export function instanceIdOf(text: string): string {
  const id = INSTANCE.exec(text)?.[1];
  if (id) return id;
  const forms = 'ins-…, tencentcloud:///ZONE/ins-… or qcloud:///ZONE-ID/ins-…';
  const hint = isIPv4(text) ? 'look its id up first' : `write ${forms}`;
  throw new IaasError('fatal', `${JSON.stringify(truncate(text, 100))} is not an instance's id; ${hint}`);
}

export function instanceIdsIn(text: string): string[] {
  return text.match(/\bins-[0-9a-z]+/g) ?? [];
}
