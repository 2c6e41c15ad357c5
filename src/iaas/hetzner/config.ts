import { z } from 'zod';
import { type Template, templateFields } from '../../model/rule.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { InputError } from '../../util/errors.js';
import { labels, timeLimit } from '../../util/input/quantities.js';
import { fieldName, validate } from '../../util/input/validate.js';
import { checkTemplate, oneOrMany } from '../template.js';

const ENDPOINT = 'https://api.hetzner.cloud/v1';
const CREATION_TIMEOUT_SECONDS = 300;

const token = z
  .string()
  .trim()
  .regex(/^[\x21-\x7e]*$/, 'must be the API token alone, without spaces or special characters');
const endpoint = z.url({ protocol: /^https?$/, error: `must be a base URL such as ${ENDPOINT}` });

export const sectionSchema = z.strictObject({
  token: token.optional(),
  endpoint: endpoint.optional(),
  creationTimeout: timeLimit.optional(),
  requestTimeout: timeLimit.prefault('30s'),
});

export interface Settings {
  token: string;
  endpoint: string;
  /** In seconds, as is `requestTimeout`. */
  creationTimeout: number;
  requestTimeout: number;
  /** Where the user set each, for messages. */
  names: { token: string; endpoint: string };
}

/** Whole minutes. As in cluster-autoscaler, 0 and anything else mean the default. */
function creationSeconds(minutes = ''): number {
  return (/^\d+$/.test(minutes) && Number(minutes) * 60) || CREATION_TIMEOUT_SECONDS;
}

/** The config's section, with the environment beneath it. */
export function readSettings(input: Record<string, unknown>, { origin, env }: PluginContext): Settings {
  const section = validate(sectionSchema, input, origin);
  const field = (key: string): string => fieldName([...origin.path, key]);
  const names = { token: field('token'), endpoint: field('endpoint') };
  for (const key of ['token', 'endpoint'] as const) {
    const variable = `HCLOUD_${key.toUpperCase()}`;
    if (section[key] || !env[variable]) continue;
    section[key] = validate(sectionSchema.shape[key], env[variable], { path: [variable] });
    names[key] = variable;
  }
  const { token, endpoint = ENDPOINT, creationTimeout = creationSeconds(env.HCLOUD_SERVER_CREATION_TIMEOUT) } = section;
  if (token) return { ...section, token, endpoint, creationTimeout, names };
  throw new InputError(
    `${origin.source}: ${field('token')} is missing; set it, or HCLOUD_TOKEN, to the project's API token`,
  );
}

export const reference = templateFields.image.unwrap();
export const subnetRange = z.cidrv4('must be an IPv4 range such as 10.0.1.0/24');
export const imageFields = { amd64: reference.optional(), arm64: reference.optional() };
const references = oneOrMany(reference);

export const templateSchema = z.strictObject({
  ...templateFields,
  type: z
    .union([z.string().min(1), z.int()], { error: 'must be set to a server type, such as cx23' })
    .transform(String),
  group: z.never('is not supported: Hetzner has no node groups; remove it and set type').optional(),
  imagesForArch: z.strictObject(imageFields).optional(),
  sshKeys: references.default([]),
  networks: references.default([]),
  firewalls: references.default([]),
  placementGroup: reference.optional(),
  subnetIPRange: subnetRange.optional(),
  publicIPv4: z.boolean().default(true),
  publicIPv6: z.boolean().default(true),
  serverLabels: labels.default({}),
});

export type HetznerTemplate = z.output<typeof templateSchema>;

export function parseTemplate(template: Template): HetznerTemplate {
  const parsed = checkTemplate(templateSchema, template);
  return { ...parsed, type: parsed.type.toLowerCase(), zone: parsed.zone?.toLowerCase() };
}
