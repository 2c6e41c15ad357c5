import { Readable } from 'node:stream';
import { z } from 'zod';
import { DEFAULT_POOL } from '../../model/rule.js';
import { RuleBook } from '../../rules/book.js';
import type { Daemon } from '../../scaler/daemon.js';
import { requirePool } from '../../scaler/named-pool.js';
import type { Topics } from '../../scaler/news.js';
import type { Visit } from '../../scaler/visit.js';
import { messageOf } from '../../util/errors.js';
import { validate } from '../../util/input/validate.js';
import { VERSION } from '../../util/version.js';
import type { LatestPools } from '../latest-pools.js';
import { configReply, runReply } from '../replies.js';
import { type AddRoute, flag, HttpError, poolName, refuseWith, type Served } from '../route.js';

const POLL_MS = 250;
/** Proxies drop a connection that is silent for long. */
const KEEP_ALIVE_MS = 15_000;

type Started = Topics['started'];

const onePool = { pool: poolName.optional().describe('Only this pool') };

export function addDaemonRoutes(
  route: AddRoute,
  app: Served,
  daemon: Daemon,
  latest: LatestPools,
  simulated: boolean,
): void {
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
        lastPass: latest.passedAt === undefined ? undefined : new Date(latest.passedAt),
      };
    },
  });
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
    async handle({ query, request, reply }) {
      // A pool that is named in a body must not be overlooked, or every pool would run.
      const body = validate(z.strictObject(onePool), request.body ?? {}, { source: 'body' });
      const pool = query.pool ?? body.pool;
      if (pool !== undefined) {
        const { rule, error } = new RuleBook(await app.rules.list()).lookUp(pool);
        if (pool === DEFAULT_POOL || (!rule && !error))
          throw new HttpError(404, `no rule serves a pool ${pool}; /api/pools lists the pools`);
        await requirePool(app, pool).catch(refuseWith(404));
      }
      const started: Started[] = [];
      const stopListening = app.news.on('started', (event) => {
        if ((pool ?? event.pool) === event.pool) started.push(event);
      });
      // The pass goes on if the client leaves.
      const result = daemon
        .passNow(pool)
        .finally(stopListening)
        .then((visits) => Promise.all(visits.map((visit) => resultOf(visit, started, query.stream || query.wait))));
      if (!query.stream) return result;
      const last = result.then(
        (visits) => ({ result: visits }),
        (error: unknown) => ({ error: messageOf(error) }),
      );
      await reply.type('application/x-ndjson').send(Readable.from(linesOf(app, started, last)));
      return undefined;
    },
  });
}

async function resultOf(
  { pool, reasons, errors, actions }: Visit,
  started: Started[],
  wait = false,
): Promise<z.output<typeof runReply>[number]> {
  const failures = wait ? (await Promise.all(actions)).flatMap(({ error }) => error ?? []) : [];
  const events = started.filter((event) => event.pool === pool).map(({ id }) => id);
  return { pool, reasons, events, error: [...errors, ...failures].join('; ') || undefined };
}

/** The steps of the started events as they come, and then the last line. */
async function* linesOf(
  { clock, history, redactor }: Served,
  started: Started[],
  lastLine: Promise<object>,
): AsyncGenerator<string> {
  const line = (data: object): string => `${JSON.stringify(redactor.redactAll(data))}\n`;
  let last: object | undefined;
  void lastLine.then((data) => (last = data));
  const sent = new Set<string>();
  for (let wroteAt = 0; ; await clock.sleep(POLL_MS)) {
    // Read before the steps, so that none comes after the result.
    const ending = last;
    for (const { pool, id } of started) {
      const { steps = [] } = (await history.get(id).catch(() => undefined)) ?? {};
      for (const text of steps.map((step) => line({ pool, event: id, ...step }))) {
        if (sent.has(text)) continue;
        sent.add(text);
        wroteAt = clock.now();
        yield text;
      }
    }
    if (ending) {
      yield line(ending);
      return;
    }
    if (clock.now() - wroteAt < KEEP_ALIVE_MS) continue;
    wroteAt = clock.now();
    yield line({});
  }
}
