import { validate as validateCron } from 'node-cron';
import { z } from 'zod';
import { demandSchema } from '../../demand/queue.js';
import { IAAS_TYPES } from '../../iaas/registry.js';
import { LABEL_VALUE } from '../../model/labels.js';
import { exchangeSchema, templateSchema } from '../../model/rule.js';
import { commandSchema } from '../../plugin/script.js';
import { PROVISIONER_TYPES } from '../../provision/registry.js';
import { httpSchema } from '../../server/config.js';
import { webhookSchema } from '../../server/notify/notice.js';
import { duration, timeLimit } from '../../util/input/quantities.js';
import { LOG_FORMATS, LOG_LEVELS } from './log.js';

const text = z.string().min(1);
const hook = commandSchema.optional();

/** node-cron writes each range out before it checks it, which a long number or a step of 0 would never end. */
function isCron(expression: string): boolean {
  return (
    expression.length <= 1000 &&
    !/\d{4}|\*[\w*]|\w\*|[a-z]\d|\d[a-z]{2}|\/0+\b/i.test(expression) &&
    validateCron(expression)
  );
}

function section<Item extends z.ZodType>(item: Item): z.ZodDefault<z.ZodRecord<z.ZodString, Item>> {
  return z.record(text, item).default({});
}

/** The config once the file and the environment are merged and the defaults are in. */
export const configSchema = z.strictObject({
  installation: z
    .string()
    .regex(LABEL_VALUE, 'must be up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end')
    .optional(),
  mongodb: z.strictObject({
    url: z
      .string()
      .regex(/^mongodb(\+srv)?:\/\/./, 'must start with mongodb:// or mongodb+srv://')
      .optional(),
  }),
  dataDir: text,
  interval: timeLimit,
  cron: z.string().refine(isCron, 'must be a cron expression such as "*/5 * * * *"').optional(),
  waitNewNode: timeLimit,
  lockLease: timeLimit.refine((seconds) => seconds >= 1, 'must be at least 1s'),
  concurrency: z.int().positive().max(1000),
  eventRetention: duration.refine((seconds) => seconds >= 60 && seconds < 2 ** 31, 'must be from 1m to 24000d'),
  loadRetention: duration.refine(
    (seconds) => seconds >= 31 * 86_400 && seconds < 2 ** 31,
    'must be from 31d, which a forecast reads, to 24000d',
  ),
  log: z.strictObject({ level: z.enum(LOG_LEVELS), format: z.enum(LOG_FORMATS) }),
  provisioners: section(z.looseObject({ type: z.enum(Object.keys(PROVISIONER_TYPES)) })),
  iaas: section(
    z.looseObject({ type: z.enum(Object.keys(IAAS_TYPES)), defaults: templateSchema.omit({ iaas: true }).default({}) }),
  ),
  secrets: section(z.union([text, z.strictObject({ file: text })], { error: 'must be text, or { file: PATH }' })),
  demand: section(demandSchema),
  exchange: exchangeSchema.optional(),
  hooks: z
    .strictObject({
      afterJoin: hook,
      beforeDrain: hook,
      afterMove: hook,
      afterRestore: hook,
      beforeDestroy: hook,
      timeout: timeLimit.prefault('5m'),
    })
    .prefault({}),
  http: httpSchema.optional(),
  webhooks: section(webhookSchema),
});

export type Settings = z.output<typeof configSchema>;
