import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { type Match, newFaults, send, serve } from '../faults.js';
import { byIdOrName } from './catalogue.js';
import { Project, type ProjectOptions, type StandInServer } from './project.js';
import { type ErrorCode, Refusal, type Reply } from './protocol.js';
import { route, type StandInRequest } from './routes.js';

export type { StandInRequest, StandInServer };
export type HetznerStandIn = Awaited<ReturnType<typeof startHetzner>>;

export interface HetznerOptions extends ProjectOptions {
  token?: string;
  /** The hourly allowance of requests, which refills evenly. Default: 3600. */
  rateLimit?: number;
  /** Where it listens, for machines in a test's own namespaces. Default: loopback. */
  host?: string;
}

const MALFORMED = Symbol('malformed JSON');

async function readRequest(message: IncomingMessage): Promise<StandInRequest> {
  const url = new URL(message.url ?? '/', 'http://127.0.0.1');
  const raw = await text(message);
  let body: unknown;
  try {
    if (raw !== '') body = message.headers['content-type']?.includes('json') ? JSON.parse(raw) : MALFORMED;
  } catch {
    body = MALFORMED;
  }
  const path = url.pathname.startsWith('/v1/') ? url.pathname.slice(3) : `/outside-v1${url.pathname}`;
  return { method: message.method ?? 'GET', path, query: url.searchParams, headers: message.headers, body };
}

function newAllowance(limit: number, now: () => number) {
  const perMs = limit / 3_600_000;
  let left = limit;
  let counted = now();
  return {
    set(requests: number) {
      left = requests;
      counted = now();
    },
    spend(response: ServerResponse): boolean {
      this.set(Math.min(limit, left + (now() - counted) * perMs));
      const allowed = left >= 1;
      if (allowed) left--;
      response.setHeader('RateLimit-Limit', limit);
      response.setHeader('RateLimit-Remaining', Math.floor(left));
      response.setHeader('RateLimit-Reset', Math.round((now() + (limit - left) / perMs) / 1000));
      return allowed;
    },
  };
}

function projectControls(project: Project) {
  return {
    servers: project.servers,
    actions: project.actions,
    catalogue: project.catalogue,
    settings: project.settings,
    hookErrors: project.hookErrors,
    /** A running server that no client made. `onCreate` is not called. */
    addServer: (fields?: Partial<StandInServer>) => project.addServer(fields),
    /** Deletes a server as the console would. */
    async deleteServer(idOrName: string | number) {
      const server = byIdOrName(project.servers, idOrName);
      if (!server) throw new Error(`the stand-in has no server ${idOrName}`);
      await project.deleteServer(server);
    },
    /** Refuses creates while the catalogue still shows stock. Returns the function that restocks. */
    sellOut(type: string, location: string) {
      project.soldOut.add(`${type}/${location}`);
      return () => void project.soldOut.delete(`${type}/${location}`);
    },
    /** The next action with this command, such as `create_server` or `start_server`, ends in an error. */
    failAction: (command: string, code = 'action_failed') => void project.doomedActions.push({ command, code }),
    /** Actions with this command keep running until the returned function is called. */
    holdActions(command: string) {
      let release = () => {};
      project.heldActions.set(command, new Promise((resolve) => (release = resolve)));
      return release;
    },
    /** Ends `settings.lagLists`. */
    catchUp() {
      project.settings.lagLists = false;
      for (const server of project.servers) server.listed = true;
    },
  };
}

/** A stand-in for the Hetzner Cloud API on loopback. `catalogue.ts` has its types, images, key, network and firewalls. */
export async function startHetzner(options: HetznerOptions = {}) {
  const { token = 'stand-in-hetzner-token', rateLimit = 3600 } = options;
  const project = new Project(options);
  const allowance = newAllowance(rateLimit, project.now);
  const faults = newFaults({
    lineOf: ({ method, path }: StandInRequest) => `${method} ${path}`,
    refusal: (code: ErrorCode) => new Refusal(code).reply,
  });
  const requests: StandInRequest[] = [];

  function carryOut(request: StandInRequest): Reply {
    try {
      if (request.body === MALFORMED) throw new Refusal('json_error');
      return route(project, request);
    } catch (error) {
      if (error instanceof Refusal) return error.reply;
      throw error;
    }
  }

  async function handle(message: IncomingMessage, response: ServerResponse) {
    const request = await readRequest(message);
    requests.push(request);
    if (request.headers.authorization !== `Bearer ${token}`) return send(response, new Refusal('unauthorized').reply);
    if (!allowance.spend(response)) return send(response, new Refusal('rate_limit_exceeded').reply);
    await faults.respond(request, response, () => carryOut(request));
  }

  const server = await serve(handle, (error) => new Refusal('server_error', String(error)).reply, options.host);

  return {
    url: `${server.url}/v1`,
    token,
    requests,
    requestsTo: (match: Match<StandInRequest>) => requests.filter((request) => faults.matches(match, request)),
    /** Sets how many requests are left of the hourly allowance. */
    setAllowance: (left: number) => allowance.set(left),
    ...projectControls(project),
    ...faults.controls,
    async close() {
      await server.close();
      await Promise.all([...project.servers].map((one) => project.deleteServer(one)));
    },
  };
}
