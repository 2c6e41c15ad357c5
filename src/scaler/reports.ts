// What the scaler tells an operator. The API describes its replies by these schemas.
// The dashboard reads their types, so nothing of Node's is imported.
import { z } from 'zod';
import { eventSummarySchema, reasonSchema, time } from '../events/schemas.js';

const count = z.int().min(0);
const names = z.array(z.string());
const money = z.record(z.string(), z.number()).describe('By currency');
export const nodeStateSchema = z.enum(['ready', 'booting', 'draining', 'cordoned', 'unready']);

export const costSchema = z.object({
  currency: z.string().optional(),
  perHour: z.number(),
  perMonth: z.number(),
  changePerHour: z.number(),
  changePerMonth: z.number(),
  unpriced: count,
});

export const projectionSchema = z.object({
  nodes: z.int().describe('Outside its schedules, once every delay has passed'),
  waiting: z.int().describe('The units that then still have no place'),
  maxNodes: z.int(),
  scaleDownAfter: z.number().describe('Seconds'),
  windows: z
    .array(z.object({ window: z.string(), hoursAWeek: z.number(), nodes: z.int() }))
    .describe('Its size while each schedule is open'),
  cost: z
    .object({ currency: z.string().optional(), perWeek: z.number(), perMonth: z.number(), unpriced: z.int() })
    .optional(),
});
export type Projection = z.output<typeof projectionSchema>;

const heldMachineSchema = z.object({
  /** Its key in the ledger. */
  machine: z.string(),
  /** A phrase that follows its name. */
  why: z.string(),
  problem: z.string().optional().describe('Why its node is unready'),
  pricePerHour: z.number().optional(),
  currency: z.string().optional(),
  command: z.string(),
  settledBy: z.enum(['release', 'remove', 'force']).describe('What that command does'),
});
/** A machine that is paid for, may be of no use, and that only an operator can settle. */
export type HeldMachine = z.output<typeof heldMachineSchema>;

const openBreakerSchema = z.object({
  /** Its index in the rule. */
  template: count.optional(),
  metadata: z.record(z.string(), z.string()),
  /** In a row. */
  misses: count,
  cause: z.string(),
  nextTrialAt: time,
});
/** A template that rents only trials, one at a time. */
export type OpenBreaker = z.output<typeof openBreakerSchema>;

const useSchema = z.object({
  used: z.number().optional().describe('By the measured units; absent where none is'),
  reserved: z.number(),
  capacity: z.number().describe('Of the ready nodes'),
});

export const scalingSchema = z.object({ service: z.string(), from: count, to: count });

const goalSchema = z.object({
  maxWaiting: z.number().describe('As a share, like achieved'),
  state: z.enum(['learning', 'met', 'missed', 'out-of-reach']),
  achieved: z.number().optional().describe('Over the last week; absent where no work was watched'),
  extraNodes: z.number().optional().describe("What the margin adds to the week's mean size"),
  costPerMonth: z.number().optional().describe('Of those nodes, at the mean price of the present ones'),
  currency: z.string().optional(),
});

const rolloutSchema = z.object({
  state: z.enum(['current', 'outdated', 'rolling', 'stopped']),
  outdated: names.describe('The machines whose template has changed'),
});
export const rollResultSchema = rolloutSchema.extend({ pool: z.string() });
export type RollResult = z.output<typeof rollResultSchema>;

export const offerSchema = z.object({
  pool: z.string(),
  template: count.describe('Its index in the rule'),
  iaas: z.string(),
  type: z.string().optional(),
  zone: z.string().optional(),
  group: z.string().optional(),
  market: z.string(),
  arch: z.string().optional(),
  cpu: z.number().optional(),
  memory: z.number().optional(),
  pricePerHour: z.number().optional(),
  pricePerMonth: z.number().optional(),
  currency: z.string().optional(),
  available: z.boolean(),
  why: z.string().optional().describe("It can't be rented at present"),
});
export type OfferRow = z.output<typeof offerSchema>;

export const spendingSchema = z.object({
  pool: z.string(),
  period: z.string().optional().describe('The day or month, in UTC'),
  currency: z.string().nullable(),
  spent: z.number(),
  machineHours: z.number(),
  unpricedHours: z.number().describe('Those of them that spent leaves out'),
  idleShare: z.number().nullable().describe("Of the ready nodes' capacity; null without load history"),
  fixedCost: z.number().describe("Of the pool held at the period's peak"),
  since: time,
  until: time,
  completeSince: time.describe('Before this, machines may be missing'),
});
export type Spending = z.output<typeof spendingSchema>;

export const healthSchema = z.object({
  state: z.enum([
    ...['unknown', 'stale', 'error', 'stuck', 'held', 'no-rule', 'paused', 'disabled', 'backing-off', 'degraded'],
    ...['growing', 'shrinking', 'rebalancing', 'working', 'steady'],
  ] as const),
  attention: z.boolean().describe('It needs an operator'),
  cause: z.object({ code: z.string(), message: z.string() }).optional().describe('The one that matters most'),
  fix: z.string().optional().describe('What to do'),
  readAt: time.optional().describe('When its cluster last answered this process'),
});
/** The one account of how a pool is. */
export type Health = z.output<typeof healthSchema>;

export const explanationSchema = z.object({
  pool: z.string(),
  kind: z.enum(['pool', 'node', 'unit', 'service']),
  name: z.string(),
  machine: z.string().optional().describe("A node's key in the ledger"),
  state: nodeStateSchema.optional().describe("A node's"),
  summary: z.string(),
  origin: z.string().optional().describe('Why it is here'),
  event: z.string().optional().describe('The id of the event that brought it'),
  work: z.string().optional().describe('What a node runs'),
  losses: names.optional().describe('What would be lost with a node that was destroyed as it is'),
  next: z.array(reasonSchema).describe('Why it stays or waits, and when that ends'),
});
export type Explanation = z.output<typeof explanationSchema>;

export const poolStatusSchema = z.object({
  pool: z.string(),
  health: healthSchema,
  /** All of its nodes, or where they could not be read its machines. */
  size: count,
  nodes: z.record(nodeStateSchema, count).optional().describe('Absent, like load, where the pool could not be read'),
  load: z
    .object({ units: count, pending: count, slots: count.optional(), reservedMemory: z.number(), memory: z.number() })
    .optional(),
  usage: z
    .object({ cpu: useSchema, memory: useSchema, unmeasured: count.describe('Units, daemons included') })
    .optional()
    .describe('Cores and bytes; absent where nothing was measured'),
  services: z
    .array(z.object({ name: z.string(), replicas: count, placed: count.describe("Those on the pool's nodes") }))
    .optional(),
  goal: goalSchema.optional().describe('Under a rule with maxWaiting'),
  rollout: rolloutSchema.extend({ machines: count }).optional().describe('Where some machine is outdated'),
  /** `unknown` holds prices that have no currency. */
  costPerHour: money,
  /** At that price for 730 hours, or at a machine's monthly cap. */
  costPerMonth: money,
  /** Machines whose price is unknown. */
  unpriced: count,
  stale: z.boolean(),
  paused: z.boolean(),
  /** What a pass would do now. */
  next: z
    .object({
      add: count,
      remove: count,
      restore: count,
      moves: count,
      scale: z.array(scalingSchema).optional(),
      cost: costSchema.optional(),
    })
    .optional(),
  reasons: z.array(reasonSchema),
  stuck: z.array(reasonSchema).describe('Those of the reasons that need an operator, the weightiest first'),
  backoff: reasonSchema.optional().describe('An action has failed, and its next try waits'),
  lastDecision: eventSummarySchema
    .omit({ owner: true, endTime: true, nodes: true })
    .extend({ id: z.string() })
    .optional(),
  unready: names.describe('The nodes that are'),
  /** Machines that are paid for and are no node. */
  orphans: names,
  held: z.array(heldMachineSchema).describe('Machines that are paid for and wait for an operator'),
  breakers: z.array(openBreakerSchema).describe('The open ones'),
  warnings: names,
  error: z.string().optional(),
});
export type PoolStatus = z.output<typeof poolStatusSchema>;
/** All that a pool's health is worked out from. */
export type PoolFacts = Omit<PoolStatus, 'health'>;

export const pauseResultSchema = z.object({
  /** `*` for every pool. */
  pool: z.string(),
  paused: z.boolean(),
  changed: z.boolean(),
  /** Breakers were closed, and units that had stopped renting may rent again. */
  clearedMisses: z.boolean().optional(),
  alsoResumed: names.optional().describe('Pools whose own pause has ended with that of every pool'),
  stillPaused: names.optional().describe('Pools whose own pause goes on'),
  /** Set where the name may be misspelt. */
  warning: z.string().optional(),
});
export type PauseResult = z.output<typeof pauseResultSchema>;
