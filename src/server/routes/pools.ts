import { z } from 'zod';
import { DEFAULT_POOL } from '../../model/rule.js';
import type { Daemon } from '../../scaler/daemon.js';
import { pause, resume } from '../../scaler/operator/pause.js';
import { pauseResultSchema } from '../../scaler/reports.js';
import { lastDecisionOf } from '../../scaler/status.js';
import { InputError } from '../../util/errors.js';
import { requireUnblanked } from '../../util/input/storable.js';
import { contentsOf, type LatestPool, type LatestPools, type PoolSummary } from '../latest-pools.js';
import { loadReply, poolDetailReply, poolReply } from '../replies.js';
import { type AddRoute, HttpError, moment, poolParams, refuseWith, type Served, wholeNumber } from '../route.js';

const DAY_MS = 86_400_000;

export function addPoolRoutes(route: AddRoute, app: Served, daemon: Daemon, latest: LatestPools): void {
  const entryOf = async (pool: string): Promise<LatestPool> => {
    await latest.filled;
    const entry = latest.get(pool);
    if (!entry) throw new HttpError(404, `the latest pass found no pool ${pool}; /api/pools lists the pools`);
    return entry;
  };

  /** Pauses and events are read anew: they are cheap, and must show at once. */
  const upToDate = async (entries: LatestPool[]): Promise<PoolSummary[]> => {
    const paused = new Set((await app.pools.list()).filter((state) => state.paused).map(({ _id }) => _id));
    return Promise.all(
      entries.map(async ({ summary }) => ({
        ...summary,
        paused: paused.has(summary.pool) || paused.has(DEFAULT_POOL),
        lastDecision: await lastDecisionOf(app.history, summary.pool),
      })),
    );
  };

  route({
    method: 'GET',
    url: '/api/pools',
    operationId: 'listPools',
    summary: 'Each pool as the latest pass saw it',
    returns: z.array(poolReply),
    async handle() {
      await latest.filled;
      return upToDate(latest.list());
    },
  });
  route({
    method: 'GET',
    url: '/api/pools/:pool',
    operationId: 'getPool',
    summary: 'A pool with its nodes and waiting units',
    params: poolParams,
    returns: poolDetailReply,
    async handle({ params }) {
      const entry = await entryOf(params.pool);
      const [summary = entry.summary] = await upToDate([entry]);
      return { ...summary, ...contentsOf(entry.reading) };
    },
  });
  route({
    method: 'GET',
    url: '/api/pools/:pool/load',
    operationId: 'getLoad',
    summary: "A pool's load and capacity, oldest first; by default of the last day",
    params: poolParams,
    query: z.strictObject({ since: moment.optional(), until: moment.optional(), points: wholeNumber(2000, 300) }),
    returns: loadReply,
    async handle({ params: { pool }, query }) {
      const { summary } = await entryOf(pool);
      const { until = new Date(app.clock.now()), since = new Date(until.getTime() - DAY_MS), points } = query;
      if (since > until) throw new InputError('query: since is later than until; swap them');
      const figure = summary.limits?.maxContainerCount ? 'units' : 'memory';
      return app.loads.readThinned(pool, { since, until }, points, figure);
    },
  });
  for (const [verb, change] of Object.entries({ pause, resume }))
    route({
      method: 'POST',
      url: `/api/pools/:pool/${verb}`,
      operationId: `${verb}Pool`,
      summary: `${verb === 'pause' ? 'Stop starting' : 'Restart'} actions in a pool, or with * in all`,
      params: poolParams,
      returns: pauseResultSchema,
      async handle({ params: { pool }, operator }) {
        if (change === pause) requireUnblanked(pool, { path: ['the pool'] });
        const result = await change(operator, pool).catch(refuseWith(latest.get(pool) ? 409 : 404));
        daemon.wake();
        return result;
      },
    });
}
