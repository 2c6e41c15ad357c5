import { z } from 'zod';
import { eventSummarySchema, reasonSchema, stepSchema, time } from '../events/schemas.js';
import { costSchema, nodeStateSchema, poolStatusSchema, scalingSchema } from '../scaler/reports.js';

// A schema's output is what a route returns, with dates, and its input is what is sent.
const count = z.int().min(0);
const names = z.array(z.string());
const labels = z.record(z.string(), z.string());
const document = z.record(z.string(), z.unknown());
const reasons = z.array(reasonSchema);

export const errorReply = z.object({ error: z.string().describe('What is wrong, and the fix') });

const actions = {
  add: z.array(z.object({ metadata: labels })),
  remove: names,
  restore: names,
  moves: z.array(z.object({ unit: z.string(), from: z.string(), to: z.string() })),
  unplaceable: names,
  scale: z.array(scalingSchema).optional(),
};

export const planReply = z.object({
  pool: z.string(),
  ...actions,
  reasons,
  cost: costSchema.optional(),
  error: z.string().optional(),
});

export const poolReply = poolStatusSchema.extend({
  observedAt: time.describe('When the daemon last read the pool'),
  limits: z
    .object({
      minNodes: count,
      maxNodes: count,
      maxContainerCount: count.optional(),
      maxMemoryRatio: z.number().optional(),
      targetUsage: z.object({ cpu: z.number().optional(), memory: z.number().optional() }).optional(),
    })
    .optional()
    .describe("The rule's own, before any schedule"),
});

const waitingUnit = z.object({
  id: z.string(),
  name: z.string().optional(),
  app: z.string().optional(),
  memory: z.number().optional(),
  cpu: z.number().optional(),
  blockedBy: reasonSchema,
});

export const poolContentsReply = z.object({
  nodeList: z
    .array(
      z.object({
        id: z.string(),
        name: z.string().optional().describe('Its host name, where the id is opaque'),
        machine: z.string().optional().describe('Its key in the ledger'),
        state: nodeStateSchema,
        metadata: labels.optional(),
        createdAt: z.string().optional(),
        units: count.optional().describe('Daemons aside; absent where they could not be read'),
        pinned: count,
        reservedMemory: z.number(),
        reservedCpu: z.number(),
        usedMemory: z.number().optional().describe('Absent, like usedCpu, where none of its units is measured'),
        usedCpu: z.number().optional(),
        cpu: z.number().optional(),
        memory: z.number().optional(),
        pricePerHour: z.number().optional(),
        currency: z.string().optional(),
        outdated: z.boolean().optional(),
        note: z.string().optional(),
        next: reasonSchema.describe('What holds it, or when it goes'),
      }),
    )
    .describe('A page of those that match the search; the ready ones come last'),
  nodeCount: count.describe('All that match'),
  waiting: z.array(waitingUnit).describe('The first 200'),
  waitingGroups: z
    .array(waitingUnit.extend({ count, names }))
    .describe('Like units that wait for one cause, each group as its first; the 50 largest'),
  serviceList: z.array(
    z.object({
      name: z.string(),
      replicas: count.optional().describe('Absent where the cluster has no such service'),
      placed: count,
      minReplicas: count,
      maxReplicas: count,
      signals: z.array(
        z.object({
          name: z.string().describe('cpu, memory, or a signal of the config'),
          target: z.union([z.number(), z.string()]).describe('For one replica, as in the rule'),
          value: z.number().nullable().describe('For all replicas; null where it is unknown'),
        }),
      ),
      next: reasonSchema.optional(),
    }),
  ),
});

export const poolDetailReply = poolReply.extend(poolContentsReply.shape);

export const loadReply = z.array(
  z.object({
    time,
    units: z.number().describe('Running and pending, daemons aside'),
    pending: z.number(),
    memory: z.number(),
    cpu: z.number(),
    nodes: z.number(),
    capacity: z.number().describe('Slots under the count scaler, else usable bytes'),
  }),
);

export const eventReply = z.object({
  id: z.string(),
  kind: z.string(),
  target: z.object({ type: z.string(), value: z.string() }),
  ...eventSummarySchema.shape,
});

export const eventDetailReply = eventReply.extend({
  rule: document.optional(),
  previousRule: document.optional(),
  plan: z.object(actions).optional(),
  names: labels.optional().describe("By id: what people call the plan's nodes and units"),
  steps: z.array(stepSchema),
  evidence: z
    .array(
      z.object({
        machine: z.string(),
        ground: z.string(),
        at: time,
        node: z.string(),
        cloud: z.string().optional(),
        watched: z.object({ seconds: z.number(), needed: z.number() }).optional(),
        lastSeen: z.object({ at: time, units: count.optional() }).optional(),
      }),
    )
    .optional()
    .describe('What let each machine be destroyed or forgotten'),
});

export const ruleReply = z.looseObject({ pool: z.string(), error: z.string().optional() });

export const savedReply = z.object({
  pool: z.string(),
  result: z.enum(['created', 'updated', 'unchanged', 'removed']),
  warnings: names,
});

export const runReply = z.array(
  z.object({
    pool: z.string(),
    reasons,
    events: names.describe('The ids of the events that the pass started'),
    error: z.string().optional(),
  }),
);

export const configReply = z.object({
  version: z.string(),
  installation: z.string(),
  simulated: z.boolean(),
  interval: z.number().optional().describe('Seconds; absent under cron'),
  cron: z.string().optional(),
  waitNewNode: z.number(),
  provisioners: names,
  iaas: names,
  paused: z.boolean().describe('Every pool is paused'),
  now: time,
  lastPass: time.optional().describe('When a pass last ran to its end'),
});
