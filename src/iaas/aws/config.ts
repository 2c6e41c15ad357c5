import { z } from 'zod';
import { type Template, templateFields } from '../../model/rule.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { labels, size, timeLimit } from '../../util/input/quantities.js';
import { fieldName, validate } from '../../util/input/validate.js';
import { checkTemplate, imagesForArch, oneOrMany, spotField } from '../template.js';
import type { LaunchSpec } from './replies.js';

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
    interruptionQueue: z.url({ protocol: /^https?$/, error: "must be an SQS queue's URL" }).optional(),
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

export interface Settings extends z.output<typeof sectionSchema> {
  /** Where the user sets each, for messages. */
  names: { credentials: string; region: string; endpoint: string };
}

export function readSettings(input: Record<string, unknown>, { origin, env }: PluginContext): Settings {
  const region = input.region ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined);
  const section = validate(sectionSchema, { ...input, region }, origin);
  const field = (name: string): string => fieldName([...origin.path, name]);
  const keys = `${field('accessKeyId')} and ${field('secretAccessKey')}`;
  const chain = `AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or the machine's role, or set ${field('profile')}, or ${keys}`;
  const credentials = section.accessKeyId ? keys : section.profile ? field('profile') : chain;
  return { ...section, names: { credentials, region: field('region'), endpoint: field('endpoint') } };
}

const name = z.string().min(1).max(2048);
const idOf = (prefix: string): z.ZodString =>
  z.string().regex(new RegExp(`^${prefix}-\\w+$`), `must be an id that starts with ${prefix}-`);

const image = z
  .string()
  .regex(/^(ami-[\w-]+|resolve:ssm:\S+)$/, 'must be an AMI id, or resolve:ssm: and the name of a parameter');

export const templateSchema = z.strictObject({
  ...templateFields,
  image: image.optional(),
  imagesForArch: imagesForArch(image),
  launchTemplate: name.optional(),
  launchTemplateVersion: z
    .union([z.int(), z.string()])
    .transform(String)
    .refine((version) => /^([1-9]\d*|\$Latest|\$Default)$/.test(version), 'must be a number, $Latest or $Default')
    .optional(),
  subnets: oneOrMany(idOf('subnet')).default([]),
  securityGroups: oneOrMany(idOf('sg')).default([]),
  publicIp: z.boolean().optional(),
  keyName: name.optional(),
  instanceProfile: name.optional(),
  disk: size.refine((bytes) => bytes >= 1e9, 'must be a size of at least 1G, such as 40GiB').optional(),
  diskType: z.enum(['gp3', 'gp2', 'standard']).optional(),
  diskDevice: name.optional(),
  spot: spotField,
  spotMaxPrice: z.number().min(0.001).optional(),
  tags: labels.default({}),
});

export type AwsTemplate = z.output<typeof templateSchema>;

export function parseTemplate(template: Template): AwsTemplate {
  return checkTemplate(templateSchema, template);
}

export function launchSpecOf({ launchTemplate, launchTemplateVersion: Version }: AwsTemplate): LaunchSpec | undefined {
  if (launchTemplate === undefined) return undefined;
  return /^lt-[\da-f]{8,}$/.test(launchTemplate)
    ? { LaunchTemplateId: launchTemplate, Version }
    : { LaunchTemplateName: launchTemplate, Version };
}
