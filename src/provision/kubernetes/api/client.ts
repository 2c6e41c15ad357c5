import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import type { V1Status } from '@kubernetes/client-node';
import type { PluginContext } from '../../../plugin/plugin.js';
import { unlessAborted, withDeadline } from '../../../util/deadline.js';
import { attempt, codeOf, messageOf } from '../../../util/errors.js';
import { truncate } from '../../../util/format.js';
import { VERSION } from '../../../util/version.js';
import { HttpError, sendRequest, tolerate } from '../../http.js';
import { type Access, type Credentials, loadCredentials } from './credentials.js';

const REQUEST_LIMIT_MS = 30_000;
const CREDENTIALS_KEPT_MS = 60_000;
const MOST_THROTTLED_TRIES = 4;

export interface ApiRequest {
  method?: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  /** For a PATCH, a JSON merge patch. */
  body?: object;
}

/**
 * Plain JSON over the kubeconfig's connection. The SDK's own calls take no signal, open a connection each, and build a
 * second copy of every object that they read.
 */
export class ApiClient {
  private readonly agent = new https.Agent({ keepAlive: true });
  private loaded?: { credentials: Promise<Credentials>; at: number };

  constructor(
    private readonly access: Access,
    private readonly context: Pick<PluginContext, 'clock' | 'addSecret'>,
  ) {}

  async request<Reply>(request: ApiRequest, signal: AbortSignal): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.exchange(request, REQUEST_LIMIT_MS, signal, async (reply) => parse(await text(reply)));
      } catch (error) {
        const isThrottled = error instanceof ApiError && error.status === 429 && error.budget === undefined;
        if (!isThrottled || tries === MOST_THROTTLED_TRIES) throw error;
        await this.context.clock.sleep(1000 * tries, signal);
      }
    }
  }

  /** As `request`, but gives nothing where there is no such object. */
  find<Reply>(request: ApiRequest, signal: AbortSignal): Promise<Reply | undefined> {
    return this.request<Reply>(request, signal).catch(tolerate(404));
  }

  /** Hands over each line of a reply as it arrives, and resolves when the server ends it. */
  stream<Line>(request: ApiRequest, limitMs: number, signal: AbortSignal, take: (line: Line) => void): Promise<void> {
    return this.exchange(request, limitMs, signal, async (reply) => {
      let rest = '';
      for await (const chunk of reply.setEncoding('utf8') as AsyncIterable<string>) {
        const lines = (rest + chunk).split('\n');
        rest = lines.pop() ?? '';
        for (const line of lines) take(parse(line));
      }
    });
  }

  close(): void {
    this.agent.destroy();
  }

  private exchange<T>(
    request: ApiRequest,
    ms: number,
    parent: AbortSignal,
    read: (reply: IncomingMessage) => Promise<T>,
  ): Promise<T> {
    return withDeadline(
      { what: `the Kubernetes API's answer on ${request.path}`, ms, signal: parent },
      async (signal) => {
        const credentials = await unlessAborted(this.credentials(), signal);
        try {
          const reply = await this.send(request, credentials, signal);
          const status = reply.statusCode ?? 0;
          if (status >= 200 && status < 300) return await read(reply);
          if (status === 401) this.loaded = undefined;
          const body = await text(reply);
          throw attempt(() => new ApiError(status, JSON.parse(body) as V1Status)) ?? new ApiError(status, {});
        } catch (error) {
          if (!codeOf(error)) throw error;
          const fix = 'check its address, its certificate and the network';
          const problem = `the Kubernetes API at ${new URL(credentials.server).host} can't be reached`;
          throw new Error(`${problem} (${messageOf(error)}); ${fix}`, { cause: error });
        }
      },
    );
  }

  private send(request: ApiRequest, credentials: Credentials, signal: AbortSignal): Promise<IncomingMessage> {
    const { method = 'GET', path, query = {}, body } = request;
    const { server, options } = credentials;
    const url = new URL(server.replace(/\/+$/, '') + path);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    const payload = body ? JSON.stringify(body) : '';
    const headers = {
      ...options.headers,
      Accept: 'application/json',
      'User-Agent': `poolscale/${VERSION}`,
      'Content-Type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'Content-Length': Buffer.byteLength(payload),
    };
    const agent = options.agent ?? (url.protocol === 'https:' && this.agent);
    return sendRequest(url, { ...options, method, headers, agent, signal }, payload);
  }

  private credentials(): Promise<Credentials> {
    const now = this.context.clock.now();
    if (this.loaded && now - this.loaded.at < CREDENTIALS_KEPT_MS) return this.loaded.credentials;
    const credentials = loadCredentials(this.access).then((loaded) => {
      if (!URL.canParse(loaded.server)) throw new Error("the kubeconfig's server is no URL; write https://HOST:PORT");
      const token = loaded.options.headers.Authorization?.replace(/^Bearer /, '');
      if (token) this.context.addSecret(token);
      return loaded;
    });
    credentials.catch(() => (this.loaded = undefined));
    this.loaded = { credentials, at: now };
    return credentials;
  }
}

function parse<Reply>(json: string): Reply {
  const reply = attempt(() => JSON.parse(json) as Reply);
  if (reply === undefined) throw new Error('the reply is not JSON; check that the address is that of a Kubernetes API');
  return reply;
}

export const GRANT_RIGHTS = 'grant the rights in deploy/kubernetes/rbac.yaml';

/** A refusal by the API server. */
export class ApiError extends HttpError {
  /** What a disruption budget says, where one forbids an eviction. */
  readonly budget?: string;

  constructor(status: number, { message = `status ${status}`, details }: V1Status) {
    super(explain(status, truncate(message, 400)), status);
    this.budget = details?.causes?.find(({ reason }) => reason === 'DisruptionBudget')?.message;
  }
}

function explain(status: number, message: string): string {
  if (status === 401) return 'the Kubernetes API rejects the token or certificate; it may have expired, so renew it';
  return status === 403 ? `${message}; ${GRANT_RIGHTS}` : `the Kubernetes API says: ${message}`;
}
