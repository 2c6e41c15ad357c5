import { z } from 'zod';
import { type Template, templateFields } from '../../model/rule.js';
import { IaasError } from '../../plugin/errors.js';
import { labels, size } from '../../util/input/quantities.js';
import { checkTemplate, oneOrMany } from '../template.js';
import type { LaunchSpec } from './replies.js';

const name = z.string().min(1).max(2048);
const idOf = (prefix: string): z.ZodString =>
  z.string().regex(new RegExp(`^${prefix}-\\w+$`), `must be an id that starts with ${prefix}-`);

export const templateSchema = z.strictObject({
  ...templateFields,
  image: z
    .string()
    .regex(/^(ami-[\w-]+|resolve:ssm:\S+)$/, 'must be an AMI id, or resolve:ssm: and the name of a parameter')
    .optional(),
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
  spot: z.boolean().default(false),
  spotMaxPrice: z.number().min(0.001).optional(),
  tags: labels.default({}),
});

export type AwsTemplate = z.output<typeof templateSchema>;

export function parseTemplate(template: Template): AwsTemplate {
  return checkTemplate(templateSchema, template);
}

export function badTemplate(problem: string): IaasError {
  return new IaasError('fatal', `template.${problem}`);
}

export function launchSpecOf({ launchTemplate, launchTemplateVersion: Version }: AwsTemplate): LaunchSpec | undefined {
  if (launchTemplate === undefined) return undefined;
  return /^lt-[\da-f]{8,}$/.test(launchTemplate)
    ? { LaunchTemplateId: launchTemplate, Version }
    : { LaunchTemplateName: launchTemplate, Version };
}
