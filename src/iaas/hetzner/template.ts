import { z } from 'zod';
import { type Template, templateFields } from '../../model/rule.js';
import { labels } from '../../util/input/quantities.js';
import { checkTemplate, oneOrMany } from '../template.js';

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
