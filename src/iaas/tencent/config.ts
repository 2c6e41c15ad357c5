import { z } from 'zod';
import { type Template, templateFields } from '../../model/rule.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { labels, size, timeLimit } from '../../util/input/quantities.js';
import { fieldName, validate } from '../../util/input/validate.js';
import { checkTemplate, imagesForArch, oneOrMany, spotField, templateFault } from '../template.js';
import { idOf } from './ids.js';

const REGION = /^[a-z]{2}(-[a-z]+)+(-\d+)?$/;
const REGION_RULE = 'must be a region, such as ap-singapore; set it, or TENCENTCLOUD_REGION';
const ENDPOINT_RULE = 'must be a URL without a path, such as https://cvm.intl.tencentcloudapi.com';

const credential = (missing: string): z.ZodString =>
  z
    .string(missing)
    .trim()
    .regex(/^[!-~]+$/, 'must be the value alone, without spaces or special characters');

export const sectionSchema = z.strictObject({
  region: z.string(REGION_RULE).regex(REGION, REGION_RULE),
  secretId: credential("must be an API key's SecretId; set it, or TENCENTCLOUD_SECRET_ID"),
  secretKey: credential("must be an API key's SecretKey; set it, or TENCENTCLOUD_SECRET_KEY"),
  sessionToken: credential('must be text').optional(),
  endpoint: z
    .url({ protocol: /^https?$/, error: ENDPOINT_RULE, abort: true })
    .regex(/^\w+:\/\/[^/?#@]+\/?$/, ENDPOINT_RULE)
    .optional(),
  clusterId: idOf('cls').optional(),
  vpcId: idOf('vpc').optional(),
  dryRun: z.boolean().default(false),
  requestTimeout: timeLimit.prefault('30s'),
});

type Section = z.output<typeof sectionSchema>;

export interface Settings extends Section {
  /** Where the user sets a setting, for messages: its variable if it came from one, else its field. */
  nameOf(key: keyof Section): string;
}

type Variable = [key: keyof Section, name: string, shape?: RegExp];

/** A variable with a common name may be another program's, so it counts only where its value has the right shape. */
const VARIABLES: Variable[] = [
  ['region', 'TENCENTCLOUD_REGION'],
  ['region', 'REGION_NAME', REGION],
  ['region', 'REGION', REGION],
  ['clusterId', 'CLUSTER_ID', /^cls-/],
  ['dryRun', 'DRY_RUN', /^true$/],
  ['secretId', 'TENCENTCLOUD_SECRET_ID'],
  ['secretId', 'SECRET_ID'],
  ['secretKey', 'TENCENTCLOUD_SECRET_KEY'],
  ['secretKey', 'SECRET_KEY'],
];

export function readSettings(input: Record<string, unknown>, { origin, env }: PluginContext): Settings {
  const values = { ...input };
  const sources = new Map<string, string>();
  // A session token belongs to the key that it came with.
  const token: Variable[] = input.secretId === undefined ? [['sessionToken', 'TENCENTCLOUD_SESSION_TOKEN']] : [];
  for (const [key, name, shape = /./] of [...VARIABLES, ...token]) {
    if (values[key] !== undefined || !shape.test(env[name] ?? '')) continue;
    values[key] = key === 'dryRun' ? true : env[name];
    sources.set(key, name);
  }
  return {
    ...validate(sectionSchema, values, origin),
    nameOf: (key) => sources.get(key) ?? fieldName([...origin.path, key]),
  };
}

const DISK_TYPES = ['CLOUD_PREMIUM', 'CLOUD_SSD', 'CLOUD_BSSD', 'CLOUD_HSSD', 'CLOUD_TSSD', 'CLOUD_BASIC'] as const;

export const templateSchema = z.strictObject({
  ...templateFields,
  image: idOf('img').optional(),
  imagesForArch: imagesForArch(idOf('img')),
  launchTemplate: idOf('lt').optional(),
  launchTemplateVersion: z.int().positive().optional(),
  subnets: oneOrMany(idOf('subnet')).default([]),
  securityGroups: oneOrMany(idOf('sg')).default([]),
  keyIds: oneOrMany(idOf('skey')).default([]),
  publicBandwidth: z.int().min(0).optional(),
  role: z.string().min(1).max(128).optional(),
  projectId: z.int().min(0).optional(),
  disk: size.refine((bytes) => bytes >= 1e9, 'must be a size such as 50GiB').optional(),
  diskType: z.enum([...DISK_TYPES, 'LOCAL_BASIC', 'LOCAL_SSD']).optional(),
  spot: spotField,
  spotMaxPrice: z.number().positive().optional(),
  tags: labels.default({}),
});

export type TencentTemplate = z.output<typeof templateSchema>;

export const parseTemplate = (template: Template): TencentTemplate => checkTemplate(templateSchema, template);
export const chargeTypeOf = ({ spot }: TencentTemplate): string => (spot ? 'SPOTPAID' : 'POSTPAID_BY_HOUR');

export function typeOf({ type }: TencentTemplate): string {
  if (!type) throw templateFault('type', 'is missing; set it to an instance type such as S5.MEDIUM4, or set group');
  return type;
}
