import { z } from 'zod';
import type { History } from '../../events/history.js';
import { OUTCOMES } from '../../events/outcome.js';
import type { EventDocument } from '../../events/types.js';
import { cancelEvent } from '../../scaler/operator/cancel.js';
import { InputError } from '../../util/errors.js';
import { eventDetailReply, eventReply } from '../replies.js';
import { type AddRoute, flag, moment, poolName, refuseWith, wholeNumber } from '../route.js';

const idParams = z.object({ id: z.string() });
const cursor = z
  .string()
  .regex(/^\d{1,15}-[0-9a-f]{24}$/, "must be the cursor in a reply's Link header")
  .transform((text) => ({ time: new Date(parseInt(text)), id: text.slice(-24) }));

const listQuery = z.strictObject({
  pool: poolName.optional(),
  action: z.string().max(100).optional(),
  since: moment.optional(),
  until: moment.optional(),
  running: flag.optional(),
  failed: flag.optional().describe('It has an error, and was not cancelled'),
  outcome: z.enum(OUTCOMES).optional(),
  limit: wholeNumber(500, 50),
  before: cursor.optional().describe('Where the previous page ended'),
});

export function addEventRoutes(route: AddRoute, history: History): void {
  const find = (id: string): Promise<EventDocument> =>
    history.get(id).catch(refuseWith(404, 'no event has this id; /api/events lists them'));

  route({
    method: 'GET',
    url: '/api/events',
    operationId: 'listEvents',
    summary: 'Events, newest first; the Link header leads to the next page',
    query: listQuery,
    returns: z.array(eventReply),
    async handle({ query, request, reply }) {
      if (query.since && query.until && query.since > query.until)
        throw new InputError('query: since is later than until; swap them');
      const { events, hasMore } = await history.page(query, query.before);
      const last = events.at(-1);
      if (hasMore && last) {
        const before = `${last.startTime.getTime()}-${last._id.toHexString()}`;
        const next = new URLSearchParams({ ...(request.query as Record<string, string>), before });
        reply.header('link', `</api/events?${next.toString()}>; rel="next"`);
      }
      return events.map(shown);
    },
  });
  route({
    method: 'GET',
    url: '/api/events/:id',
    operationId: 'getEvent',
    summary: 'An event with its rule, plan and steps',
    params: idParams,
    returns: eventDetailReply,
    handle: async ({ params }) => shown(await find(params.id)),
  });
  route({
    method: 'POST',
    url: '/api/events/:id/cancel',
    operationId: 'cancelEvent',
    summary: 'Ask a running event to stop and undo what it has not finished',
    params: idParams,
    returns: eventDetailReply,
    async handle({ params: { id }, operator }) {
      await find(id);
      return shown(await cancelEvent(operator, id).catch(refuseWith(409)));
    },
  });
}

/** Without what only the scaler needs. */
function shown(event: EventDocument): z.output<typeof eventDetailReply> {
  const { _id, locks, leaseUntil, decision, openMoves, unfinished, ...rest } = event;
  return { id: _id.toHexString(), ...rest };
}
