import { z } from 'zod';
import { DEFAULT_POOL } from '../../model/rule.js';
import { RuleBook } from '../../rules/book.js';
import { requirePool } from '../../scaler/named-pool.js';
import { InputError } from '../../util/errors.js';
import { validate } from '../../util/input/validate.js';
import { VERSION } from '../../util/version.js';
import { configReply, runReply } from '../replies.js';
import { flag, HttpError, poolName, type Route, route, type Services } from '../route.js';
import { Run } from '../run.js';

const onePool = { pool: poolName.optional().describe('Only this pool') };

export function daemonRoutes(services: Services): Route[] {
  const { app, board, simulated } = services;
  return [
    route({
      method: 'GET',
      url: '/api/config',
      operationId: 'getConfig',
      summary: 'How the daemon is set up, without its secrets',
      returns: configReply,
      async handle() {
        const { interval, cron, waitNewNode } = app.config;
        const [everyPool] = await app.pools.list(DEFAULT_POOL);
        return {
          version: VERSION,
          installation: app.installation,
          simulated,
          ...(cron === undefined ? { interval } : { cron }),
          waitNewNode,
          provisioners: [...app.provisioners.keys()],
          iaas: [...app.clouds.keys()],
          paused: everyPool?.paused !== undefined,
          now: new Date(app.clock.now()),
          lastPass: board.passedAt === undefined ? undefined : new Date(board.passedAt),
        };
      },
    }),
    route({
      method: 'POST',
      url: '/api/run',
      operationId: 'runPass',
      summary: 'Run a pass now',
      query: z.strictObject({
        ...onePool,
        wait: flag.optional().describe('Answer once the actions have ended, not once they have started'),
        stream: flag.optional().describe('Send the steps as JSON lines, and then the result'),
      }),
      returns: runReply,
      async handle({ query, written, reply }) {
        // A pool that is named in a body must not be overlooked, or every pool would run.
        const body = validate(z.strictObject(onePool), written ?? {}, { source: 'body' });
        const pool = query.pool ?? body.pool;
        if (pool !== undefined) {
          const { rule, error } = new RuleBook(await app.rules.list()).lookUp(pool);
          if (pool === DEFAULT_POOL || (!rule && !error))
            throw new HttpError(404, `no rule serves a pool ${pool}; /api/pools lists the pools`);
          await requirePool(app, pool).catch((cause: unknown) => {
            throw cause instanceof InputError ? new HttpError(404, cause.message) : cause;
          });
        }
        const run = new Run(services, pool);
        if (!query.stream) return query.wait ? run.ended() : run.decided;
        await reply.type('application/x-ndjson').send(run.stream());
        return undefined;
      },
    }),
  ];
}
