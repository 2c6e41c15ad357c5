import { z } from 'zod';
import { type Template, templateFields } from '../../model/rule.js';
import { IaasError } from '../../plugin/errors.js';
import { labels, size } from '../../util/input/quantities.js';
import { checkTemplate, oneOrMany } from '../template.js';
import { idOf } from './ids.js';

const DISK_TYPES = ['CLOUD_PREMIUM', 'CLOUD_SSD', 'CLOUD_BSSD', 'CLOUD_HSSD', 'CLOUD_TSSD', 'CLOUD_BASIC'] as const;

export const templateSchema = z.strictObject({
  ...templateFields,
  image: idOf('img').optional(),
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
  spot: z.boolean().default(false),
  spotMaxPrice: z.number().positive().optional(),
  tags: labels.default({}),
});

export type TencentTemplate = z.output<typeof templateSchema>;

export const parseTemplate = (template: Template): TencentTemplate => checkTemplate(templateSchema, template);
export const chargeTypeOf = ({ spot }: TencentTemplate): string => (spot ? 'SPOTPAID' : 'POSTPAID_BY_HOUR');

export function templateFault(key: keyof TencentTemplate, problem: string): IaasError {
  return new IaasError('fatal', `template.${key} ${problem}`);
}

export function typeOf({ type }: TencentTemplate): string {
  if (!type) throw templateFault('type', 'is missing; set it to an instance type such as S5.MEDIUM4, or set group');
  return type;
}
