import { z } from 'zod';
import { isRecord } from '../util/input/documents.js';
import { duration, labels, size, timeLimit } from '../util/input/quantities.js';
import { requireStorableKeys } from '../util/input/storable.js';
import { type Origin, validate } from '../util/input/validate.js';
import { INSTALLATION_LABEL, POOL_LABEL } from './labels.js';

/** The `pool` of the rule that serves each pool that has none of its own. */
export const DEFAULT_POOL = '*';
export const DAYS = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'] as const;

/** What an absent field means, spelt as a user would write it. */
export const RULE_DEFAULTS = {
  enabled: true,
  scaleDownRatio: 1.333,
  preventRebalance: false,
  minNodes: 1,
  maxNodes: 20,
  scaleDownAfter: '10m',
  maxRemoveAtOnce: '20%',
  drainTimeout: '10m',
  headroom: 0,
  keepPaidHour: true,
  repairAfter: '15m',
  consolidate: false,
  forecast: false,
  usageWindow: '5m',
} as const;

/** What is measured of a unit. */
export const DIMENSIONS = ['cpu', 'memory'] as const;
export type Dimension = (typeof DIMENSIONS)[number];

export function isDimension(key: string): key is Dimension {
  return key === 'cpu' || key === 'memory';
}

const name = z.string().min(1).max(253);
const nodeCount = z.int().min(0).max(100_000);
const wallTime = z
  .string()
  .regex(/^(([01]?\d|2[0-3]):[0-5]\d|24:00)$/, 'must be a time of day in quotes, such as "08:00"');
/** Clouds have numeric ids, which YAML reads as numbers. */
const nameOrId = z
  .union([z.string().min(1).max(2048), z.int()], { error: 'must be a name or an id' })
  .transform(String);
/** A name or a pattern. A list is read as the pattern that has `|` between its items. */
const namesOrIds = z.union(
  [
    nameOrId,
    z
      .array(nameOrId)
      .min(1)
      .max(200)
      .transform((names) => names.join('|')),
  ],
  { error: 'must be a name or an id, a pattern such as "cx*", or a list of them' },
);
const positiveSize = size.refine((bytes) => bytes > 0, 'must be a size above 0');
const durationOrOff = z.union(
  [z.literal(['off', false]).transform(() => 'off' as const), duration.refine((s) => s > 0)],
  {
    error: 'must be off, or a duration above 0 such as 15m or 30d',
  },
);

function countOrShare(least: number, mostPercent: number): z.ZodType<number | string, number | string> {
  const error = `must be a whole number from ${least}, or a share up to ${mostPercent}% such as "20%"`;
  const isShare = (text: string): boolean => SHARE.test(text) && parseFloat(text) <= mostPercent;
  return z
    .union([z.number(), z.string()], { error })
    .refine((value) => (typeof value === 'number' ? Number.isInteger(value) && value >= least : isShare(value)), {
      error,
    });
}

const SHARE = /^\d+(\.\d+)?%$/;

/** `70%` or 0.7, as 0.7. */
const usageTarget = z
  .union([z.number(), z.string()], { error: 'must be a share such as "70%"' })
  .transform((share) => (typeof share === 'number' ? share : SHARE.test(share) ? parseFloat(share) / 100 : 0))
  .refine((share) => share >= 0.01 && share <= 1, 'must be a share from 1% to 100%, such as "70%"');

const targetUsageSchema = z
  .strictObject({ cpu: usageTarget.optional(), memory: usageTarget.optional() })
  .refine(({ cpu, memory }) => cpu ?? memory, 'needs cpu or memory, such as { cpu: 70% }');

const replicaCount = z.int().min(0).max(10_000);

const serviceRuleSchema = z
  .strictObject({
    name,
    minReplicas: replicaCount.default(1),
    maxReplicas: replicaCount.min(1),
    /** What one replica should carry. The planner reads the amounts, so that a bad one stops only its service. */
    target: z
      .record(name, z.union([z.number(), z.string().max(64)], { error: 'must be an amount such as 0.5, 60% or 512Mi' }))
      .refine((target) => Object.keys(target).length > 0, 'needs cpu, memory or a signal, such as { cpu: 0.5 }'),
    scaleDownAfter: duration.prefault('5m'),
  })
  .refine(({ minReplicas, maxReplicas }) => minReplicas <= maxReplicas, {
    path: ['minReplicas'],
    error: "is above the service's maxReplicas; lower it or raise maxReplicas",
  })
  .refine(({ minReplicas, target }) => minReplicas > 0 || Object.keys(target).some((key) => !isDimension(key)), {
    path: ['minReplicas'],
    error:
      'is 0, and no replica would be left to measure; set it to 1, or add a signal to target that wakes the service',
  });

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}

const currency = z.string().regex(/^[A-Z]{3}$/, 'must be a currency code such as EUR');

/** What one unit of each other currency is worth in `currency`. */
export const exchangeSchema = z.strictObject({
  currency,
  rates: z.record(currency, z.number().positive()).default({}),
});

export const taintSchema = z.strictObject({
  key: name,
  value: z.string().optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).default('NoSchedule'),
});

/** The fields that every IaaS shares. Any other key is a setting of the driver, which checks it. */
export const templateFields = {
  /** Text or a number is its identity. An `exec` IaaS gets the key as it is written, and may give it any value. */
  name: z.unknown().optional(),
  iaas: name,
  type: namesOrIds.optional(),
  zone: namesOrIds.optional(),
  minMemory: positiveSize.optional(),
  maxMemory: positiveSize.optional(),
  minCpu: z.number().positive().optional(),
  maxCpu: z.number().positive().optional(),
  arch: z.union([name, z.array(name).min(1)], { error: 'must be amd64 or arm64, or a list of both' }).optional(),
  image: nameOrId.optional(),
  userData: z.string().max(65_536).optional(),
  group: name.optional(),
  memory: positiveSize.optional(),
  cpu: z.number().positive().optional(),
  resources: z.record(z.string(), z.number().min(0)).optional(),
  maxUnits: z.int().positive().optional(),
  pricePerHour: z.number().min(0).optional(),
  maxPricePerMonth: z.number().min(0).optional(),
  currency: currency.optional(),
  billing: z.enum(['hour', 'second']).optional(),
  labels: labels.optional(),
  taints: z.array(taintSchema).optional(),
  trafficLabels: labels
    .refine(
      (given) => !(INSTALLATION_LABEL in given || POOL_LABEL in given),
      `must not have ${INSTALLATION_LABEL} or ${POOL_LABEL}, which mark who owns a machine; choose another key`,
    )
    .optional(),
  trafficGrace: duration.optional(),
};
export const templateSchema = z.looseObject(templateFields);

const windowSchema = z.strictObject({
  days: z.array(z.enum(DAYS)).min(1).optional(),
  from: wallTime,
  to: wallTime,
  timezone: z.string().refine(isTimeZone, 'must be an IANA time zone such as Europe/Berlin').default('UTC'),
});

const scheduleSchema = windowSchema
  .extend({ minNodes: nodeCount.optional(), maxNodes: nodeCount.optional() })
  .refine(({ minNodes = 0, maxNodes = Infinity }) => minNodes <= maxNodes, {
    path: ['minNodes'],
    error: "is above the schedule's maxNodes; lower it or raise maxNodes",
  });

export const ruleFields = {
  pool: name.regex(/^\P{Cc}*$/u, 'must hold no control characters').optional(),
  provisioner: name.optional(),
  enabled: z.boolean().default(RULE_DEFAULTS.enabled),
  maxContainerCount: z.int().positive().optional(),
  maxMemoryRatio: z.number().positive().max(10).optional(),
  targetUsage: targetUsageSchema.optional(),
  usageWindow: duration.refine((s) => s >= 1 && s <= 3600, 'must be a duration from 1s to 1h').optional(),
  services: z.array(serviceRuleSchema).max(200).optional(),
  spareMemory: size.optional(),
  defaultUnitMemory: size.optional(),
  scaleDownRatio: z.number().gt(1).default(RULE_DEFAULTS.scaleDownRatio),
  preventRebalance: z.boolean().default(RULE_DEFAULTS.preventRebalance),
  minNodes: nodeCount.default(RULE_DEFAULTS.minNodes),
  maxNodes: nodeCount.default(RULE_DEFAULTS.maxNodes),
  scaleDownAfter: duration.prefault(RULE_DEFAULTS.scaleDownAfter),
  maxRemoveAtOnce: countOrShare(1, 100).default(RULE_DEFAULTS.maxRemoveAtOnce),
  drainTimeout: timeLimit.prefault(RULE_DEFAULTS.drainTimeout),
  waitNewNode: timeLimit.optional(),
  templates: z.array(templateSchema).max(5000).optional(),
  minOnDemand: countOrShare(0, 100).optional(),
  maxPerSpotOffer: countOrShare(1, 100).optional(),
  headroom: countOrShare(0, 1000).default(RULE_DEFAULTS.headroom),
  maxWaiting: z
    .string({ error: 'must be a share such as "0.1%"' })
    .refine(
      (share) => SHARE.test(share) && parseFloat(share) > 0 && parseFloat(share) <= 50,
      'must be a share above 0% and up to 50%, such as "0.1%"',
    )
    .optional(),
  schedules: z.array(scheduleSchema).max(100).optional(),
  maintenance: z.array(windowSchema).min(1).max(100).optional(),
  replaceOutdated: z.boolean().optional(),
  maxHourlyCost: z.number().min(0).optional(),
  keepPaidHour: z.boolean().default(RULE_DEFAULTS.keepPaidHour),
  maxNodeAge: durationOrOff.optional(),
  repairAfter: durationOrOff.prefault(RULE_DEFAULTS.repairAfter),
  consolidate: z
    .union([z.boolean(), z.string().regex(/^\d\d?(\.\d+)?%$/)], {
      error: 'must be true, false, or the least saving as a share below 100% such as "20%"',
    })
    .default(RULE_DEFAULTS.consolidate),
  evictEmptyDir: z.boolean().optional(),
  allowDowntime: z.boolean().optional(),
  forecast: z.boolean().default(RULE_DEFAULTS.forecast),
};

export const ruleSchema = z.strictObject(ruleFields).superRefine((rule, context) => {
  if (rule.enabled && !(rule.maxContainerCount ?? rule.maxMemoryRatio ?? rule.targetUsage)) {
    const message =
      'or maxMemoryRatio is needed, or targetUsage; set the units a node may hold, the share of its memory that they may reserve, or the share that they may use';
    context.addIssue({ code: 'custom', path: ['maxContainerCount'], message });
  }
  rule.services?.forEach(({ name }, index, services) => {
    if (services.findIndex((other) => other.name === name) === index) return;
    const message = `names ${name} a second time; give each service one entry`;
    context.addIssue({ code: 'custom', path: ['services', index, 'name'], message });
  });
  if (rule.pool === DEFAULT_POOL && rule.services?.length) {
    const message = "can't be in the default rule, where every pool would claim them; move them to their pool's rule";
    context.addIssue({ code: 'custom', path: ['services'], message });
  }
  if (rule.minNodes > rule.maxNodes) {
    const message = `is ${rule.minNodes}, above maxNodes ${rule.maxNodes}; lower it or raise maxNodes`;
    context.addIssue({ code: 'custom', path: ['minNodes'], message });
  }
});

/** A rule as a user writes it. */
export type RuleInput = z.input<typeof ruleSchema>;
/** A rule with its defaults filled in, durations in seconds and sizes in bytes. It is a valid `RuleInput` too. */
export type Rule = z.output<typeof ruleSchema>;
export type Template = z.output<typeof templateSchema>;
export type TimeWindow = z.output<typeof windowSchema>;
export type Schedule = z.output<typeof scheduleSchema>;
export type ServiceRule = z.output<typeof serviceRuleSchema>;
export type Taint = z.output<typeof taintSchema>;

/** Whether what its units really use decides anything. */
export function goesByUse({ targetUsage, services = [] }: Rule): boolean {
  return targetUsage !== undefined || services.some(({ target }) => Object.keys(target).some(isDimension));
}

export function parseRule(input: unknown, origin?: Origin): Rule {
  const rule = validate(ruleSchema, input, origin);
  requireStorableKeys(input, origin);
  return rule;
}

/** A rule as events and snapshots show it: without user-data, where people do paste join keys. */
export function recordable<T extends { templates?: unknown; pool?: string }>(rule: T): T {
  if (!Array.isArray(rule.templates)) return rule;
  const templates = rule.templates.map((template: unknown) => {
    if (!isRecord(template)) return template;
    const { userData, ...rest } = template;
    return rest;
  });
  return { ...rule, templates };
}
