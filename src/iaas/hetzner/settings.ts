import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { InputError } from '../../util/errors.js';
import { timeLimit } from '../../util/input/quantities.js';
import { fieldName, validate } from '../../util/input/validate.js';
import type { SettingNames } from './errors.js';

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
  creationTimeoutMs: number;
  requestTimeoutMs: number;
  /** Where the user set each, for messages. */
  names: SettingNames;
}

/** Whole minutes. As in cluster-autoscaler, 0 and anything else mean the default. */
function creationSeconds(minutes = ''): number {
  return (/^\d+$/.test(minutes) && Number(minutes) * 60) || CREATION_TIMEOUT_SECONDS;
}

/** The config's section, with the environment beneath it. */
export function readSettings(input: Record<string, unknown>, { origin, env }: PluginContext): Settings {
  const section = validate(sectionSchema, input, origin);
  const setting = (
    key: keyof SettingNames,
    variable: string,
    schema: z.ZodType<string>,
  ): [string | undefined, string] =>
    section[key] || !env[variable]
      ? [section[key], fieldName([...origin.path, key])]
      : [validate(schema, env[variable], { path: [variable] }), variable];
  const [tokenValue, tokenName] = setting('token', 'HCLOUD_TOKEN', token);
  const [endpointValue = ENDPOINT, endpointName] = setting('endpoint', 'HCLOUD_ENDPOINT', endpoint);
  if (!tokenValue) {
    const field = fieldName([...origin.path, 'token']);
    throw new InputError(`${origin.source}: ${field} is missing; set it, or HCLOUD_TOKEN, to the project's API token`);
  }
  return {
    token: tokenValue,
    endpoint: endpointValue,
    creationTimeoutMs: 1000 * (section.creationTimeout ?? creationSeconds(env.HCLOUD_SERVER_CREATION_TIMEOUT)),
    requestTimeoutMs: 1000 * section.requestTimeout,
    names: { token: tokenName, endpoint: endpointName },
  };
}
