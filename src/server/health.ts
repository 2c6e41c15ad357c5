import type { FastifyInstance } from 'fastify';
import { unlessAborted, withDeadline } from '../util/deadline.js';
import type { Served } from './route.js';

const LONGEST_PING_MS = 3000;

/** Healthy means that the database answers. A cloud or cluster that is away is no cause to restart poolscale. */
export function addHealth(server: FastifyInstance, { database }: Served): void {
  let ping: Promise<unknown> | undefined;
  const schema = { operationId: 'health', summary: '200 while the database answers, else 503', security: [] };
  server.get('/healthz', { config: { open: true }, schema }, async (_request, reply) => {
    // Anyone may ask, so requests that overlap share one ping.
    const answer = (ping ??= database.db.command({ ping: 1 }).finally(() => (ping = undefined)));
    try {
      await withDeadline({ what: 'the ping', ms: LONGEST_PING_MS }, (signal) => unlessAborted(answer, signal));
      return { status: 'ok' };
    } catch {
      return reply.code(503).send({ status: 'failing', error: 'the database does not answer' });
    }
  });
}
