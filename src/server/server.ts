import type { AddressInfo } from 'node:net';
import swagger from '@fastify/swagger';
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import type { Db } from 'mongodb';
import { RuleChangedError } from '../rules/store.js';
import { BusyError, type Daemon } from '../scaler/daemon.js';
import { RefusedError } from '../scaler/operator/operate.js';
import { unlessSlow } from '../util/deadline.js';
import { codeOf, InputError, messageOf } from '../util/errors.js';
import { formatSize } from '../util/format.js';
import { parseDocuments, parseJson } from '../util/input/documents.js';
import { VERSION } from '../util/version.js';
import { addAssets } from './assets.js';
import type { HttpSettings } from './config.js';
import { admit, SAFETY_HEADERS } from './guard.js';
import { LatestPools } from './latest-pools.js';
import { addMetrics } from './metrics.js';
import { HttpError, routeAdder, type Served } from './route.js';
import { addDaemonRoutes } from './routes/daemon.js';
import { addEventRoutes } from './routes/events.js';
import { addFleetRoutes } from './routes/fleet.js';
import { addPoolRoutes } from './routes/pools.js';
import { addRuleRoutes } from './routes/rules.js';

const MOST_BODY_BYTES = 1024 * 1024;
const SHORT_TOKEN = 16;
const BODY_PROBLEMS: Record<string, string> = {
  FST_ERR_CTP_BODY_TOO_LARGE: `the body is over ${formatSize(MOST_BODY_BYTES)}; send a smaller one`,
  FST_ERR_CTP_INVALID_MEDIA_TYPE: 'Content-Type must be application/json or application/yaml',
};
const PARSERS = {
  'application/json': (text: string): unknown => parseJson(text, 'body'),
  'application/yaml'(text: string): unknown {
    const documents = parseDocuments(text, 'body');
    return documents.length > 1 ? documents : documents[0];
  },
};
const LISTEN_FIXES: Record<string, string> = {
  EADDRINUSE: 'is already in use; stop what listens there, or choose another port',
  EACCES: 'may not be opened by this user; choose a port above 1023',
  EADDRNOTAVAIL: 'is not an address of this machine; choose one that is',
};

export interface Server {
  url: string;
  close(): Promise<void>;
}

interface ServerOptions extends HttpSettings {
  /** Where the address was set, for an error. */
  source: string;
  simulated?: boolean;
}

/** Serves the API, the metrics and the dashboard. Start it before the daemon runs, so that it hears the first pass. */
export async function startServer(app: Served, daemon: Daemon, options: ServerOptions): Promise<Server> {
  const { listen, token, simulated = false } = options;
  const refuse = (error: Error, { method, routeOptions }: FastifyRequest, reply: FastifyReply): void => {
    const { statusCode = error instanceof BusyError ? 503 : error instanceof RuleChangedError ? 412 : 500 } =
      error as Partial<FastifyError>;
    const status = error instanceof InputError ? 400 : error instanceof RefusedError ? 409 : statusCode;
    const message = BODY_PROBLEMS[codeOf(error) ?? ''] ?? messageOf(error);
    if (status >= 500) app.log.error(`${method} ${routeOptions.url} failed: ${message}`);
    if (status === 401) reply.header('www-authenticate', 'Bearer');
    reply.code(status).send({ error: app.redactor.redact(message) });
  };
  const server = Fastify({
    bodyLimit: MOST_BODY_BYTES,
    requestTimeout: 60_000,
    forceCloseConnections: true,
    // A pool's name may have 253 characters, each written as up to nine.
    routerOptions: { maxParamLength: 2500 },
    frameworkErrors: refuse,
  });
  server.addHook('onRequest', async (request, reply) => {
    reply.headers(SAFETY_HEADERS);
    admit(request, token);
  });
  server.setErrorHandler(refuse);
  server.setNotFoundHandler(({ method }) => {
    throw new HttpError(404, `there is no such ${method} route; /api/openapi.json lists the routes`);
  });
  server.removeAllContentTypeParsers();
  for (const [type, parse] of Object.entries(PARSERS)) {
    server.addContentTypeParser(type, { parseAs: 'string' }, (_request: unknown, text: string) =>
      Promise.resolve().then(() => (text.trim() === '' ? undefined : parse(text))),
    );
  }

  const latest = new LatestPools(app);
  // It describes the routes that are added after it.
  await server.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'poolscale', version: VERSION },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }, {}],
    },
  });
  server.get('/api/openapi.json', { schema: { hide: true } }, () => server.swagger());
  await addAssets(server);
  addHealth(server, app.database.db);
  addMetrics(server, app, latest);
  const route = routeAdder(server, app);
  addPoolRoutes(route, app, daemon, latest);
  addFleetRoutes(route, app, daemon, token);
  addEventRoutes(route, app.history);
  addRuleRoutes(route, app, daemon);
  addDaemonRoutes(route, app, daemon, latest, simulated);

  const host = listen.host.includes(':') ? `[${listen.host}]` : listen.host;
  try {
    await server.listen(listen);
  } catch (error) {
    await server.close();
    const problem = LISTEN_FIXES[codeOf(error) ?? ''] ?? `can't be listened on (${messageOf(error)}); correct it`;
    throw new InputError(`${options.source} ${host}:${listen.port} ${problem}`);
  }
  if (token !== undefined && token.length < SHORT_TOKEN && !simulated)
    app.log.warn(`http.token has fewer than ${SHORT_TOKEN} characters; "openssl rand -hex 24" makes a good one`);
  // A schedule's first pass may be hours away.
  if (app.config.cron !== undefined) void latest.fill();
  return { url: `http://${host}:${(server.server.address() as AddressInfo).port}`, close: () => server.close() };
}

const LONGEST_PING_MS = 3000;

/** Healthy means that the database answers. A cloud or cluster that is away is no cause to restart poolscale. */
function addHealth(server: FastifyInstance, db: Db): void {
  let ping: Promise<unknown> | undefined;
  const schema = { operationId: 'health', summary: '200 while the database answers, else 503', security: [] };
  server.get('/healthz', { config: { open: true }, schema }, async (_request, reply) => {
    // Anyone may ask, so requests that overlap share one ping.
    const answer = (ping ??= db.command({ ping: 1 }).finally(() => (ping = undefined)));
    if (await unlessSlow(answer, LONGEST_PING_MS).catch(() => undefined)) return { status: 'ok' };
    return reply.code(503).send({ status: 'failing', error: 'the database does not answer' });
  });
}
