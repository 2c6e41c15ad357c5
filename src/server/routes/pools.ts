import { z } from 'zod';
import { DEFAULT_POOL } from '../../model/rule.js';
import type { Daemon } from '../../scaler/daemon.js';
import { asLastRead, explain } from '../../scaler/explain/index.js';
import { pause, resume } from '../../scaler/operator/pause.js';
import { type Explanation, explanationSchema, type PauseResult, pauseResultSchema } from '../../scaler/reports.js';
import { lastDecisionOf } from '../../scaler/status.js';
import { InputError } from '../../util/errors.js';
import { requireUnblanked } from '../../util/input/storable.js';
import type { LatestPool, LatestPools, PoolSummary } from '../latest-pools.js';
import { contentsOf } from '../pool-contents.js';
import { loadReply, poolDetailReply, poolReply } from '../replies.js';
import {
  type AddRoute,
  flag,
  HttpError,
  moment,
  poolName,
  poolParams,
  refuseWith,
  type Served,
  wholeNumber,
} from '../route.js';

const DAY_MS = 86_400_000;
const MOST_NODES = 1000;
/** An older reading does not pass for the present. */
const FRESH_SECONDS = 60;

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
      entries.map(async (entry) => {
        const { pool } = entry.summary;
        const lastDecision = await lastDecisionOf(app.history, pool);
        return latest.summaryOf(entry, { paused: paused.has(pool) || paused.has(DEFAULT_POOL), lastDecision });
      }),
    );
  };

  /** An answer may be what a machine is destroyed on, so it must not hide its age. */
  const dated = (answer: Explanation): Explanation => {
    const entry = latest.get(answer.pool);
    if (!entry?.reading?.nodes) return answer;
    const { cause, fix, readAt } = latest.summaryOf(entry).health;
    const seconds = (app.clock.now() - Number(readAt)) / 1000;
    if (cause?.code === 'stale') return asLastRead(answer, seconds, { ...cause, message: `${cause.message} ${fix}` });
    return seconds > FRESH_SECONDS ? asLastRead(answer, seconds) : answer;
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
    summary: 'A pool with its nodes, waiting units and services',
    params: poolParams,
    query: z.object({
      search: z
        .string()
        .max(300)
        .optional()
        .describe("Only nodes with this in their name, state, kind or units' names"),
      offset: z.coerce.number().int().min(0).default(0),
      limit: wholeNumber(MOST_NODES, MOST_NODES),
    }),
    returns: poolDetailReply,
    async handle({ params, query }) {
      const entry = await entryOf(params.pool);
      const [summary] = await upToDate([entry]);
      return summary && { ...summary, ...contentsOf(entry.reading, query) };
    },
  });
  route({
    method: 'GET',
    url: '/api/explain/:name',
    operationId: 'explain',
    summary: 'Why each node, machine, unit, service or pool of this name is here, why it waits, and when it will go',
    params: z.object({ name: z.string().min(1).max(300) }),
    query: z.strictObject({ pool: poolName.optional() }),
    returns: z.array(explanationSchema),
    async handle({ params, query: { pool } }) {
      await latest.filled;
      const entries = pool === undefined ? latest.list() : [await entryOf(pool)];
      const readings = entries.flatMap(({ reading }) => reading ?? []);
      return (await explain(app.history, readings, params.name).catch(refuseWith(404))).map(dated);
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
  const changed = async (pool: string, change: Promise<PauseResult>): Promise<PauseResult> => {
    const result = await change.catch(refuseWith(latest.get(pool) ? 409 : 404));
    daemon.wake();
    return result;
  };
  route({
    method: 'POST',
    url: '/api/pools/:pool/pause',
    operationId: 'pausePool',
    summary: 'Stop starting actions in a pool, or with * in all',
    params: poolParams,
    returns: pauseResultSchema,
    async handle({ params: { pool }, operator }) {
      requireUnblanked(pool, { path: ['the pool'] });
      return changed(pool, pause(operator, pool));
    },
  });
  route({
    method: 'POST',
    url: '/api/pools/:pool/resume',
    operationId: 'resumePool',
    summary: 'Restart actions and close the breakers in a pool, or with * in all',
    params: poolParams,
    query: z.object({ keepOwn: flag.optional().describe("With *: leave each pool's own pause and breakers") }),
    returns: pauseResultSchema,
    handle: ({ params: { pool }, query, operator }) => changed(pool, resume(operator, pool, query.keepOwn)),
  });
}
