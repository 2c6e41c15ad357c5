import type { AddressInfo } from 'node:net';
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply } from 'fastify';
import { BusyError, type Daemon } from '../scaler/daemon.js';
import { codeOf, InputError, messageOf } from '../util/errors.js';
import { formatSize } from '../util/format.js';
import { parseDocuments, parseJson } from '../util/input/documents.js';
import { validate } from '../util/input/validate.js';
import { addAssets } from './assets.js';
import { Board } from './board.js';
import type { HttpSettings } from './config.js';
import { admit, SAFETY_HEADERS } from './guard.js';
import { addHealth } from './health.js';
import { addMetrics } from './metrics.js';
import { addOpenApi } from './openapi.js';
import { HttpError, type Route, type Served } from './route.js';
import { daemonRoutes } from './routes/daemon.js';
import { eventRoutes } from './routes/events.js';
import { poolRoutes } from './routes/pools.js';
import { ruleRoutes } from './routes/rules.js';

const MOST_BODY_BYTES = 1024 * 1024;
const SHORT_TOKEN = 16;
const BODY_PROBLEMS: Record<string, string> = {
  FST_ERR_CTP_BODY_TOO_LARGE: `the body is over ${formatSize(MOST_BODY_BYTES)}; send a smaller one`,
  FST_ERR_CTP_INVALID_MEDIA_TYPE: 'Content-Type must be application/json or application/yaml',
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

export interface ServerOptions extends HttpSettings {
  /** Where the address was set, for an error. */
  source: string;
  simulated?: boolean;
}

/** Serves the API, the metrics and the dashboard. Start it before the daemon runs, so that it hears the first pass. */
export async function startServer(app: Served, daemon: Daemon, options: ServerOptions): Promise<Server> {
  const { listen, token, simulated = false } = options;
  const refuse = (error: unknown, reply: FastifyReply): void => void reply.send(errorBody(app, error, reply));
  const server = Fastify({
    bodyLimit: MOST_BODY_BYTES,
    requestTimeout: 60_000,
    forceCloseConnections: true,
    // A pool's name may have 253 characters, each written as up to nine.
    routerOptions: { maxParamLength: 2500 },
    frameworkErrors: (error, _request, reply) => refuse(error, reply),
  });
  server.addHook('onRequest', async (request, reply) => {
    reply.headers(SAFETY_HEADERS);
    admit(request, token);
  });
  server.setErrorHandler((error, _request, reply) => refuse(error, reply));
  server.setNotFoundHandler(({ method }) => {
    throw new HttpError(404, `there is no such ${method} route; /api/openapi.json lists the routes`);
  });
  addParsers(server);

  const board = new Board(app);
  const services = { app, daemon, board, simulated };
  await addOpenApi(server);
  await addAssets(server);
  addHealth(server, app);
  addMetrics(server, services);
  for (const routes of [poolRoutes, eventRoutes, ruleRoutes, daemonRoutes])
    for (const route of routes(services)) addRoute(server, app, route);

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
  if (app.config.cron !== undefined) void board.fill();
  return { url: `http://${host}:${(server.server.address() as AddressInfo).port}`, close: () => server.close() };
}

function addParsers(server: FastifyInstance): void {
  const parsers = {
    'application/json': (text: string): unknown => parseJson(text, 'body'),
    'application/yaml'(text: string): unknown {
      const documents = parseDocuments(text, 'body');
      return documents.length > 1 ? documents : documents[0];
    },
  };
  server.removeAllContentTypeParsers();
  for (const [type, parse] of Object.entries(parsers)) {
    server.addContentTypeParser(type, { parseAs: 'string' }, (_request: unknown, text: string) =>
      Promise.resolve().then(() => (text.trim() === '' ? undefined : parse(text))),
    );
  }
}

function addRoute(server: FastifyInstance, app: Served, route: Route): void {
  server.route({
    method: route.method,
    url: route.url,
    config: { route },
    async handler(request, reply) {
      const result = await route.handle({
        params: route.params && validate(route.params, { ...(request.params as object) }, { source: 'path' }),
        query: route.query && validate(route.query, { ...(request.query as object) }, { source: 'query' }),
        body: route.body && validate(route.body, request.body ?? {}, { source: 'body' }),
        written: request.body,
        request,
        reply,
        operator: { ...app, owner: `api@${request.ip}` },
      });
      return result === undefined ? reply : app.redactor.redactAll(result);
    },
  });
}

function errorBody({ log, redactor }: Served, error: unknown, reply: FastifyReply): { error: string } {
  const { statusCode = error instanceof BusyError ? 503 : 500 } = error as Partial<FastifyError>;
  const status = error instanceof InputError ? 400 : statusCode;
  const message = BODY_PROBLEMS[codeOf(error) ?? ''] ?? messageOf(error);
  if (status >= 500) log.error(`${reply.request.method} ${reply.request.routeOptions.url} failed: ${message}`);
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  reply.code(status);
  return { error: redactor.redact(message) };
}
