import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Database } from '../db/database.js';
import type { History } from '../events/history.js';
import { ruleFields } from '../model/rule.js';
import type { ScalerContext } from '../scaler/context.js';
import type { Daemon } from '../scaler/daemon.js';
import type { Board } from './board.js';
import type { Notifier } from './notify/notifier.js';

/** The running poolscale, as far as the server needs it. */
export interface Served extends ScalerContext {
  config: { interval: number; cron?: string; waitNewNode: number; iaas: Record<string, { type: string }> };
  database: Database;
  history: History;
  notifier: Notifier;
}

/** What the routes work with. */
export interface Services {
  app: Served;
  daemon: Daemon;
  board: Board;
  /** The cloud and the cluster are those of the demo. */
  simulated: boolean;
}

/** A refusal with a status of its own. An InputError is a 400. */
export class HttpError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

export interface Call<Params, Query, Body> {
  params: Params;
  query: Query;
  body: Body;
  /** The body as it was sent, without defaults. */
  written: unknown;
  request: FastifyRequest;
  reply: FastifyReply;
  /** For changes, so that their events say who asked. */
  operator: Served;
}

/** Its schemas both validate it and describe it. */
export interface Route<Params = unknown, Query = unknown, Body = unknown, Reply = unknown> {
  method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  url: string;
  operationId: string;
  summary: string;
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  returns: z.ZodType<Reply>;
  /** Gives nothing where it has written the reply itself. */
  handle(call: Call<Params, Query, Body>): Promise<NoInfer<Reply> | undefined>;
}

export function route<Params, Query, Body, Reply>(spec: Route<Params, Query, Body, Reply>): Route {
  return spec;
}

export const poolName = ruleFields.pool.unwrap();
export const poolParams = z.object({ pool: poolName });
export const flag = z.enum(['true', 'false']).transform((text) => text === 'true');
export const moment = z
  .union([z.iso.datetime({ offset: true }), z.iso.date()], { error: 'must be a time such as 2027-01-04T09:00:00Z' })
  .transform((text) => new Date(text));

export function wholeNumber(most: number, byDefault: number): z.ZodType<number> {
  return z.coerce.number().int().min(1).max(most).default(byDefault);
}
