import type { FastifyInstance, FastifyReply, FastifyRequest, FastifySchema } from 'fastify';
import { z } from 'zod';
import type { Database } from '../db/database.js';
import type { History } from '../events/history.js';
import { type Rule, ruleFields } from '../model/rule.js';
import type { ScalerContext } from '../scaler/context.js';
import { InputError } from '../util/errors.js';
import { validate } from '../util/input/validate.js';
import type { Notifier } from './notify/notifier.js';
import { errorReply } from './replies.js';
import type { replayReply } from './rule-replies.js';

/** The running poolscale, as far as the server needs it. */
export interface Served extends ScalerContext {
  config: { interval: number; cron?: string; waitNewNode: number; iaas: Record<string, { type: string }> };
  database: Database;
  history: History;
  notifier: Notifier;
  replayRecentDays(pool: string, draft: Rule): Promise<z.output<typeof replayReply>>;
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
  /** With its defaults. `request.body` is as it was sent. */
  body: Body;
  request: FastifyRequest;
  reply: FastifyReply;
  /** For changes, so that their events say who asked. */
  operator: Served;
}

/** Its schemas both validate it and describe it. */
interface Route<Params, Query, Body, Reply> {
  method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  url: string;
  operationId: string;
  summary: string;
  /** Its handler checks the credential itself. */
  open?: boolean;
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  returns: z.ZodType<Reply>;
  /** Gives nothing where it has written the reply itself. */
  handle: (call: Call<Params, Query, Body>) => Promise<NoInfer<Reply> | undefined>;
}

export type AddRoute = <Params, Query, Body, Reply>(route: Route<Params, Query, Body, Reply>) => void;

/** fastify-type-provider-zod would strip replies to their schemas, and describe them as closed to new keys. */
export function routeAdder(server: FastifyInstance, app: Served): AddRoute {
  return ({ method, url, operationId, summary, open, params, query, body, returns, handle }) => {
    const describe = (): FastifySchema => ({
      operationId,
      summary,
      ...(params && { params: jsonSchema(params) }),
      ...(query && { querystring: jsonSchema(query) }),
      ...(body && { body: jsonSchema(body), consumes: ['application/json', 'application/yaml'] }),
      response: {
        200: { description: 'Done', ...jsonSchema(returns) },
        default: { description: 'Refused, or failed', ...jsonSchema(errorReply) },
      },
    });
    server.route({
      method,
      url,
      config: { open, swaggerTransform: () => ({ url, schema: describe() }) },
      async handler(request, reply) {
        const result = await handle({
          params: checked(params, { ...(request.params as object) }, 'path'),
          query: checked(query, { ...(request.query as object) }, 'query'),
          body: checked(body, request.body ?? {}, 'body'),
          request,
          reply,
          operator: { ...app, owner: `api@${request.ip}` },
        });
        return result === undefined ? reply : app.redactor.redactAll(result);
      },
    });
  };
}

function checked<Value>(schema: z.ZodType<Value> | undefined, value: unknown, source: string): Value {
  return (schema && validate(schema, value, { source })) as Value;
}

function jsonSchema(schema: z.ZodType): object {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  return rest;
}

/** A handler for `catch` that gives an InputError another status than 400, and perhaps other words. */
export function refuseWith(status: number, message?: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof InputError ? new HttpError(status, message ?? error.message) : error;
  };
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
