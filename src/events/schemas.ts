// The parts of an event that the API sends as they are stored.
// The dashboard reads their types, so nothing of Node's is imported.
import { z } from 'zod';

/** A date in the program, and text in the API's replies. */
export const time = z.codec(z.iso.datetime(), z.date(), {
  decode: (text) => new Date(text),
  encode: (date) => date.toISOString(),
});

export const reasonSchema = z.object({
  code: z.string(),
  message: z.string(),
  fix: z.string().optional().describe('The end of the message, where that says what to do'),
  detail: z.string().optional().describe('The arithmetic behind it'),
});
export const stepSchema = z.object({ time, message: z.string(), machine: z.string().optional() });

/** A machine that an event acted on, and where that ended. */
export const eventNodeSchema = z.object({
  /** The machine's key in the ledger. */
  id: z.string(),
  name: z.string(),
  iaas: z.string(),
  cloudId: z.string().optional(),
  node: z.string().optional(),
  address: z.string().optional(),
  state: z.string(),
  error: z.string().optional(),
});

/** What a list of events has of each, besides its id, kind and target. */
export const eventSummarySchema = z.object({
  /** The process or person that acted. */
  owner: z.string(),
  action: z.string(),
  running: z.boolean(),
  startTime: time,
  endTime: time.optional(),
  /** Absent on success. */
  error: z.string().optional(),
  /** Its holder stopped or died before the end. */
  interrupted: z.boolean().optional(),
  /** It failed for some of its machines and not for others. */
  partial: z.boolean().optional(),
  cancelledBy: z.string().optional(),
  /** How often the same failure came just before, each folded into this event, and when it first did. */
  repeats: z.object({ count: z.int().min(0), since: time }).optional(),
  reasons: z.array(reasonSchema),
  nodes: z.array(eventNodeSchema),
});
