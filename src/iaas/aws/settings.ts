import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { timeLimit } from '../../util/input/quantities.js';
import { fieldName, validate } from '../../util/input/validate.js';

const REGION_RULE = 'must be set to a region, such as eu-central-1';
const key = z
  .string()
  .trim()
  .regex(/^[\x21-\x7e]+$/, 'must be the value alone, without spaces or special characters');

export const sectionSchema = z
  .strictObject({
    region: z.string(REGION_RULE).regex(/^[a-z]+(-[a-z]+)+-\d+$/, REGION_RULE),
    endpoint: z.url({ protocol: /^https?$/, error: 'must be a URL such as http://127.0.0.1:5000' }).optional(),
    profile: z.string().min(1).optional(),
    accessKeyId: key.optional(),
    secretAccessKey: key.optional(),
    sessionToken: key.optional(),
    requestTimeout: timeLimit.prefault('30s'),
  })
  .superRefine((section, context) => {
    if (!(section.accessKeyId ?? section.secretAccessKey ?? section.sessionToken)) return;
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    for (const field of ['accessKeyId', 'secretAccessKey'] as const) {
      if (!section[field]) refuse(field, 'is missing; set both accessKeyId and secretAccessKey, or no key at all');
    }
    if (section.profile) refuse('profile', "can't be used with accessKeyId; remove one of them");
  });

export interface Settings {
  region: string;
  endpoint?: string;
  profile?: string;
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  requestTimeoutMs: number;
  /** Where the user sets each, for messages. */
  names: { credentials: string; region: string; endpoint: string };
}

export function readSettings(input: Record<string, unknown>, { origin, env }: PluginContext): Settings {
  const region = input.region ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined);
  const section = validate(sectionSchema, { ...input, region }, origin);
  const { endpoint, profile, accessKeyId, secretAccessKey, sessionToken } = section;
  const field = (name: string): string => fieldName([...origin.path, name]);
  const keys = `${field('accessKeyId')} and ${field('secretAccessKey')}`;
  const chain = `AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or the machine's role, or set ${field('profile')}, or ${keys}`;
  return {
    region: section.region,
    endpoint,
    profile,
    credentials: accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined,
    requestTimeoutMs: 1000 * section.requestTimeout,
    names: {
      credentials: accessKeyId ? keys : profile ? field('profile') : chain,
      region: field('region'),
      endpoint: field('endpoint'),
    },
  };
}
