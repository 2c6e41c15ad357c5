import { validate as validateCron } from 'node-cron';
import { z } from 'zod';
import { presetIn } from '../../demand/ci/presets.js';
import { demandSchema } from '../../demand/queue.js';
import { loginSecretsOf } from '../../demand/source/http.js';
import { signalSchema } from '../../demand/source/source.js';
import { bootLogSchema } from '../../iaas/boot-log.js';
import { IAAS_TYPES } from '../../iaas/registry.js';
import { LABEL_VALUE } from '../../model/labels.js';
import { DIMENSIONS, exchangeSchema, templateSchema } from '../../model/rule.js';
import { commandSchema } from '../../plugin/script.js';
import { PROVISIONER_TYPES } from '../../provision/registry.js';
import { httpSchema } from '../../server/config.js';
import { webhookSchema } from '../../server/notify/notice.js';
import { duration, timeLimit } from '../../util/input/quantities.js';
import type { Redactor } from '../../util/redactor.js';
import { decoded, isSecretName, withoutScheme } from '../../util/secret-parts.js';
import { logSchema } from './log.js';

const text = z.string().min(1);
const hook = commandSchema.optional();
const hooks = { afterJoin: hook, beforeDrain: hook, afterMove: hook, afterRestore: hook, beforeDestroy: hook };
/** A pool's own hook takes the place of the common one, and `false` takes that away. */
const poolHooks = z.partialRecord(z.enum(Object.keys(hooks)), z.union([z.literal(false), commandSchema]));
const retention = (least: number, message: string): typeof duration =>
  duration.refine((seconds) => seconds >= least && seconds < 2 ** 31, message);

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

/** The config once the environment is laid over the file. */
export const configSchema = z.strictObject({
  installation: z
    .string()
    .regex(LABEL_VALUE, 'must be up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end')
    .optional(),
  mongodb: z
    .strictObject({
      url: z
        .string()
        .regex(/^mongodb(\+srv)?:\/\/./, 'must start with mongodb:// or mongodb+srv://')
        .optional(),
    })
    .prefault({}),
  dataDir: text.optional(),
  interval: timeLimit.prefault('10s'),
  cron: z.string().refine(isCron, 'must be a cron expression such as "*/5 * * * *"').optional(),
  waitNewNode: timeLimit.prefault('5m'),
  lockLease: timeLimit.refine((seconds) => seconds >= 1, 'must be at least 1s').prefault('30s'),
  concurrency: z.int().positive().max(1000).default(10),
  eventRetention: retention(60, 'must be from 1m to 24000d').prefault('90d'),
  loadRetention: retention(31 * 86_400, 'must be from 31d, which a forecast reads, to 24000d').prefault('45d'),
  log: logSchema.prefault({}),
  provisioners: section(z.looseObject({ type: z.enum(Object.keys(PROVISIONER_TYPES)) })),
  iaas: section(
    z.looseObject({
      type: z.enum(Object.keys(IAAS_TYPES)),
      defaults: templateSchema.omit({ iaas: true }).default({}),
      bootLog: bootLogSchema.optional(),
    }),
  ),
  secrets: section(z.union([text, z.strictObject({ file: text })], { error: 'must be text, or { file: PATH }' })),
  demand: section(demandSchema),
  signals: section(signalSchema).superRefine((signals, context) => {
    const message = "is what a service's target calls its measured use; give the signal another name";
    for (const name of DIMENSIONS) if (name in signals) context.addIssue({ code: 'custom', path: [name], message });
  }),
  exchange: exchangeSchema.optional(),
  hooks: z.strictObject({ ...hooks, pools: section(poolHooks), timeout: timeLimit.prefault('5m') }).prefault({}),
  http: httpSchema.optional(),
  webhooks: section(webhookSchema),
});

export type Settings = z.output<typeof configSchema>;

/** Has the config's own secrets blanked. Plugins add those of their sections. */
export function addKnownSecrets({ mongodb, http, webhooks, demand, signals }: Settings, redactor: Redactor): void {
  const { url = '' } = mongodb;
  const password = /^[^/]*\/\/[^:/]*:(.*)@/.exec(url)?.[1] ?? '';
  const options = [...url.matchAll(/[?&](?:\w*Password|authMechanismProperties)=([^&]*)/gi)].map(
    ([, value = '']) => value,
  );
  const sources = [...Object.values(demand), ...Object.values(signals)];
  const requests = [...Object.values(webhooks), ...sources];
  const secrets = [
    ...[password, ...options].flatMap((secret) => [secret, decoded(secret)]),
    http?.token,
    ...requests.map((request) => request.url),
    ...sources.flatMap((source) => loginSecretsOf(source.url ?? source.prometheus ?? '')),
    ...Object.values(demand).flatMap((entry) => {
      const preset = presetIn(entry);
      return preset ? [preset.token, ...loginSecretsOf(preset.url)] : [];
    }),
    ...requests.flatMap(({ headers }) =>
      Object.entries(headers).flatMap(([name, value]) => (isSecretName(name) ? withoutScheme(value) : [])),
    ),
  ];
  for (const secret of secrets) if (secret) redactor.add(secret);
}
