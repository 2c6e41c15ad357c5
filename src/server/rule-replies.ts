import { z } from 'zod';
import { time } from '../events/schemas.js';
import { projectionSchema } from '../scaler/reports.js';
import { planReply, ruleReply } from './replies.js';

const texts = z.array(z.string());
const series = z.array(z.number()).describe('The highest in each of equal stretches, in units');

export const listedRuleReply = ruleReply.extend({
  faults: texts.optional().describe("Why the rule, though valid, can't work with this config"),
  warnings: texts.optional(),
});

export const checkReply = z.array(
  z.object({
    severity: z.enum(['error', 'warning']).describe('A save is refused for an error'),
    path: z.array(z.union([z.string(), z.int()])).describe('Keys and indexes down to the field'),
    message: z.string(),
  }),
);

export const previewReply = planReply.extend({
  warnings: texts.describe('Those that a save would give'),
  nodes: z.int().optional().describe('How many the pool has now'),
  settles: projectionSchema.optional().describe('Under this rule, if the load stays as it is'),
  settlesAsSaved: projectionSchema.optional().describe('The same without the change'),
});

const side = z.object({
  machineHours: z.number(),
  cost: z.number().optional(),
  currency: z.string().optional(),
  waitingShare: z.number(),
  longestWaitSeconds: z.number(),
  adds: z.int(),
  removes: z.int(),
  capacity: series,
});

export const replayReply = z.object({
  replayed: z
    .object({ from: time, to: time, peak: z.number(), load: series, saved: side.optional(), draft: side })
    .optional()
    .describe('Absent where nothing could be replayed, and notes says why'),
  notes: texts,
});

export const removalReply = z.object({
  machines: z.int().describe('How many go on running'),
  names: texts.describe('The first 20'),
  costPerMonth: z.record(z.string(), z.number()).describe('By currency'),
  unpriced: z.int(),
  fallsToDefault: z.boolean().describe('The default rule would serve them'),
});
