import { z } from 'zod';
import { isTokenOf } from '../../machines/notice-token.js';
import type { Daemon } from '../../scaler/daemon.js';
import { requirePool } from '../../scaler/named-pool.js';
import { recordNotice } from '../../scaler/notices.js';
import { listOffers } from '../../scaler/offers.js';
import { cordon, drain, uncordon } from '../../scaler/operator/cordon.js';
import { machineNamed, RefusedError, type Started } from '../../scaler/operator/operate.js';
import { orderRelease } from '../../scaler/operator/ownership.js';
import { orderRemoval } from '../../scaler/operator/remove.js';
import { orderReplacement, orderRollout } from '../../scaler/operator/replace.js';
import { offerSchema, rollResultSchema, spendingSchema } from '../../scaler/reports.js';
import { readSpending } from '../../scaler/spending.js';
import { duration } from '../../util/input/quantities.js';
import { bearerOf, requireToken } from '../guard.js';
import { type AddRoute, flag, moment, poolName, poolParams, refuseWith, type Served } from '../route.js';

const HOUR_MS = 3600_000;
const MONTH_MS = 30 * 24 * HOUR_MS;
const YOUNG_MS = 600_000;
const MOST_EARLY_NOTICES = 5;
const machineParams = z.object({ id: z.string().min(1).max(300).describe("Its name, or the cloud's id") });

const orderReply = z.object({ machine: z.string(), event: z.string() });

const ORDERS = {
  cordon: [cordon, 'Close a node to new work'],
  uncordon: [uncordon, 'Open a node again'],
  drain: [drain, 'Close and empty a node, and keep its machine. The event goes on after the reply'],
  replace: [orderReplacement, 'Have the next passes rent a new machine, then drain and destroy this one'],
  release: [orderRelease, 'Give a machine up, unharmed'],
} as const;

export function addFleetRoutes(route: AddRoute, app: Served, daemon: Daemon, token: string | undefined): void {
  const give = async (
    id: string,
    order: (machine: string) => Promise<Started>,
    isLong: boolean,
  ): Promise<z.output<typeof orderReply>> => {
    const { _id: machine, pool } = await machineNamed(app, id).catch(refuseWith(404));
    const { id: event, result } = await order(machine);
    daemon.adopt(result.finally(() => daemon.hurry(pool)));
    const { error } = isLong ? {} : await result;
    if (error !== undefined) throw new Error(error);
    return { machine, event };
  };
  // A faulty script would have each new machine replaced as soon as it boots.
  const early = new Map<string, number[]>();
  for (const [verb, [order, summary]] of Object.entries(ORDERS))
    route({
      method: 'POST',
      url: `/api/machines/:id/${verb}`,
      operationId: `${verb}Machine`,
      summary,
      params: machineParams,
      returns: orderReply,
      handle: ({ params, operator }) => give(params.id, (machine) => order(operator, machine), verb === 'drain'),
    });
  route({
    method: 'DELETE',
    url: '/api/machines/:id',
    operationId: 'removeMachine',
    summary: 'Drain and destroy a machine. The event goes on after the reply',
    params: machineParams,
    query: z.strictObject({ force: flag.optional().describe('Without a drain, along with whatever it holds') }),
    returns: orderReply,
    handle: ({ params, query, operator }) =>
      give(params.id, (machine) => orderRemoval(operator, machine, query.force === true), true),
  });
  route({
    method: 'POST',
    url: '/api/machines/:id/interruption',
    operationId: 'giveNotice',
    summary: "Give notice that a machine's cloud will end it. The machine's own noticeToken will do as the token",
    open: true,
    params: machineParams,
    body: z.strictObject({
      endsIn: duration.refine((seconds) => seconds <= 90 * 86_400, 'must be at most 90d').prefault('2m'),
    }),
    returns: z.object({ machine: z.string(), changed: z.boolean() }),
    async handle({ params: { id }, body, request, operator }) {
      if (token !== undefined && !isTokenOf(await app.ledger.get(id), bearerOf(request))) requireToken(request, token);
      const { _id: machine, pool, createdAt, replace } = await machineNamed(app, id).catch(refuseWith(404));
      const now = app.clock.now();
      if (!replace && now - +createdAt < YOUNG_MS) {
        const recent = (early.get(pool) ?? []).filter((time) => now - time < HOUR_MS);
        if (recent.length >= MOST_EARLY_NOTICES)
          throw new RefusedError(
            `${recent.length} new machines of pool ${pool} gave notice within an hour, so this is taken for false; check the script that sends it`,
          );
        early.set(pool, [...recent, now]);
      }
      const endsAt = new Date(now + body.endsIn * 1000);
      const changed = await recordNotice(operator, machine, { because: 'is being ended by its cloud', endsAt });
      if (changed) daemon.hurry(pool);
      return { machine, changed };
    },
  });
  for (const cancel of [false, true])
    route({
      method: cancel ? 'DELETE' : 'POST',
      url: '/api/pools/:pool/roll',
      operationId: cancel ? 'cancelRollout' : 'rollPool',
      summary: cancel ? 'Stop a rollout after the steps that are under way' : 'Have the outdated machines replaced',
      params: poolParams,
      returns: rollResultSchema,
      async handle({ params: { pool }, operator }) {
        await requirePool(app, pool).catch(refuseWith(404));
        const result = await orderRollout(operator, pool, { cancel });
        daemon.hurry(pool);
        return result;
      },
    });
  route({
    method: 'GET',
    url: '/api/pools/:pool/offers',
    operationId: 'listOffers',
    summary: "What a pool's rule may rent, the cheapest first",
    params: poolParams,
    returns: z.array(offerSchema),
    handle: async ({ params }) => (await listOffers(app, params.pool).catch(refuseWith(404))).offers,
  });
  route({
    method: 'GET',
    url: '/api/cost',
    operationId: 'getCost',
    summary: 'What each pool has cost; by default in the last 30 days',
    query: z
      .strictObject({
        pool: poolName,
        since: moment,
        until: moment,
        by: z.enum(['day', 'month']),
        brief: flag.describe('Leave idleShare out, which is slow to read'),
      })
      .partial(),
    returns: z.array(spendingSchema),
    handle: ({ query: { brief, ...query } }) =>
      readSpending(app, { since: new Date(app.clock.now() - MONTH_MS), ...query, isBrief: brief }),
  });
}
