import { X509Certificate } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Agent, type ClientRequest, get } from 'node:http';
import { connect, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import tls from 'node:tls';
import { inspect } from 'node:util';
import type Docker from 'dockerode';
import { type Verdict, warning } from '../../../plugin/plugin.js';
import { DeadlineError, unlessAborted, withDeadline } from '../../../util/deadline.js';
import { attempt, codeOf, messageOf } from '../../../util/errors.js';
import { formatDuration, truncate } from '../../../util/format.js';
import { HttpError } from '../../http.js';
import { type Access, missingAccess, type TlsAccess } from './access.js';
import type { Endpoint, Remote } from './address.js';
import { sshDialer } from './ssh.js';

/** For URLs. The agent dials, so it is never looked up. */
const HOST = 'docker.invalid';
const IDLE_CONNECTION_MS = 60_000;
/** A reset is not among them: that is also how a live host turns away a certificate or a login. */
const NOBODY_THERE = ['ECONNREFUSED', 'EHOSTUNREACH', 'EHOSTDOWN', 'ETIMEDOUT'];
/** What the Docker client says at the far end of SSH. */
const NO_DAEMON = /connect: (connection refused|no such file)|Is the docker daemon running/;

/** Docker 28.3's. Later versions drop fields, and an engine serves every version from its floor to its own. */
const NEWEST_API = 1.51;
const OLDEST_API = 1.41;

/** The engine is silent or broken. Any other failure may be poolscale's own, such as an expired certificate. */
export class EngineDownError extends HttpError {}

/** Without `_query`, dockerode repeats the body, and so any secret in it, in the URL. */
export function withBody<Options extends object>(body: object, query: object = {}): Options {
  return { _query: query, _body: body } as Options;
}

/** A client of one Docker engine. It connects on first use. */
export class Engine {
  readonly label: string;
  /** Its own newest, once it has been asked. */
  apiVersion?: number;
  private readonly agent: Agent;
  /** The newest that both sides know, such as `v1.41`. Empty where the engine names none. */
  private agreed?: string;

  constructor(
    endpoint: Endpoint,
    private readonly access: Access,
  ) {
    this.label = endpoint.label;
    this.agent = agentFor(dialerFor(endpoint, access));
  }

  /** Runs `work`, streams included, within the usual time limit plus `extraMs`. `what` is such as "listing containers". */
  async request<T>(
    what: string,
    { signal, extraMs = 0 }: { signal?: AbortSignal; extraMs?: number },
    work: (docker: Docker) => Promise<T>,
  ): Promise<T> {
    const { default: Dockerode } = await import('dockerode');
    if (signal) setMaxListeners(0, signal);
    try {
      return await withDeadline({ what: 'it', ms: this.access.timeoutMs + extraMs, signal }, async (limit) => {
        const version = this.agreed ?? (await this.agree(limit));
        return unlessAborted(work(clientFor(Dockerode, this.agent, version, limit)), limit);
      });
    } catch (error) {
      signal?.throwIfAborted();
      throw this.failure(what, error);
    }
  }

  /** A GET within the usual time limit. It takes a fraction of dockerode's CPU time, for calls that come in thousands. */
  async get(what: string, path: string, signal: AbortSignal): Promise<unknown> {
    try {
      const version = this.agreed ?? (await this.agree(signal));
      const { statusCode, body } = await getText(
        this.agent,
        `${version && `/${version}`}${path}`,
        this.access.timeoutMs,
        signal,
      );
      const json = attempt((): unknown => JSON.parse(body));
      if (statusCode !== 200) throw Object.assign(new Error(`status ${statusCode}`), { statusCode, json });
      // Docker 20.10 sends nothing about a container that stops while the request waits.
      if (json === undefined && body !== '') throw new Error('what answers there is no Docker engine');
      return json;
    } catch (error) {
      signal.throwIfAborted();
      throw this.failure(what, error);
    }
  }

  /** For `check`, once the engine has answered. */
  get tooOld(): Verdict | undefined {
    if ((this.apiVersion ?? Infinity) >= OLDEST_API) return undefined;
    return warning(
      `has API ${this.apiVersion?.toFixed(2)}, and poolscale needs ${OLDEST_API}; upgrade it to Docker 20.10 or later`,
    );
  }

  private async agree(signal: AbortSignal): Promise<string> {
    const { apiVersion } = await getText(this.agent, '/_ping', this.access.timeoutMs, signal);
    this.apiVersion = Number(apiVersion) || undefined;
    return (this.agreed = this.apiVersion ? `v${Math.min(this.apiVersion, NEWEST_API).toFixed(2)}` : '');
  }

  private failure(what: string, error: unknown): HttpError {
    if (error instanceof HttpError) return error;
    const { statusCode, json } = error as { statusCode?: number; json?: { message?: string } };
    // It may have been upgraded or downgraded.
    if (statusCode === undefined || statusCode === 400) this.agreed = undefined;
    const cause = truncate((json?.message ?? messageOf(error)).trim(), 500);
    const isSilent = error instanceof DeadlineError || NOBODY_THERE.includes(codeOf(error) ?? '');
    const isDown = isSilent || NO_DAEMON.test(cause) || (statusCode ?? 0) >= 500;
    return new (isDown ? EngineDownError : HttpError)(`${what} on ${this.label} failed: ${cause}`, statusCode);
  }

  close(): void {
    this.agent.destroy();
  }
}

interface TextReply {
  statusCode?: number;
  apiVersion?: unknown;
  body: string;
}

/** A timer and a listener stand in for `withDeadline`, whose signal would cost as much as the request. */
function getText(agent: Agent, path: string, ms: number, signal: AbortSignal): Promise<TextReply> {
  signal.throwIfAborted();
  let end = (): void => undefined;
  return new Promise<TextReply>((resolve, reject) => {
    const request = get({ host: HOST, path, agent }, (reply) => {
      let body = '';
      reply.setEncoding('utf8').on('data', (chunk: string) => (body += chunk));
      reply
        .on('end', () => resolve({ statusCode: reply.statusCode, apiVersion: reply.headers['api-version'], body }))
        .on('error', reject);
    });
    const giveUp = (cause: Error): void => {
      reject(cause);
      request.destroy(cause);
    };
    const abort = (): void => giveUp(signal.reason as Error);
    const timer = setTimeout(() => giveUp(new DeadlineError(`it took over ${formatDuration(ms / 1000)}`)), ms);
    signal.addEventListener('abort', abort);
    end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    };
    request.on('error', (error) => {
      if (request.reusedSocket && diedIdle(error) && !signal.aborted) resolve(getText(agent, path, ms, signal));
      else reject(error);
    });
  }).finally(() => end());
}

/** A connection that was kept may have died while it was idle. */
function diedIdle(error: unknown): boolean {
  return ['ECONNRESET', 'EPIPE'].includes(codeOf(error) ?? '');
}

function dialerFor(endpoint: Endpoint, access: Access): () => Duplex {
  const { label, address } = endpoint;
  if (address.scheme === 'unix') return () => connect({ path: address.path });
  const { scheme, host, port, user } = address;
  if (scheme === 'ssh' && access.ssh) return sshDialer({ ...endpoint, host, port: port ?? 22, user }, access.ssh);
  if (scheme === 'tcp' && access.tls) return tlsDialer({ ...endpoint, host, port: port ?? 2376 }, access.tls);
  if (scheme === 'tcp' && access.insecure) return () => connect({ host, port: port ?? 2375 });
  throw new Error(`${label} ${missingAccess(address, access)}`);
}

/** Every request goes through `dial`, whatever its URL says. */
function agentFor(dial: () => Duplex): Agent {
  const agent = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  const internals = agent as unknown as { addRequest(request: ClientRequest, options: unknown): void };
  const addRequest = internals.addRequest.bind(agent);
  return Object.assign(agent, {
    createConnection: dial,
    // dockerode formats each request's options in full depth for a debug line, which takes seconds with open sockets.
    [inspect.custom]: () => 'Agent',
    addRequest(request: ClientRequest, options: unknown) {
      // dockerode would follow a redirect, to any host and past this agent.
      request.prependListener('response', (response) => delete response.headers.location);
      addRequest(request, options);
    },
  });
}

/** A client whose every call aborts with `abortSignal`; several of dockerode's methods take none of their own. */
function clientFor(Dockerode: typeof Docker, agent: Agent, version: string, abortSignal: AbortSignal): Docker {
  const docker = withoutDockerHost(
    () => new Dockerode({ protocol: 'http', host: HOST, agent, version } as Docker.DockerOptions),
  );
  const dial = docker.modem.dial.bind(docker.modem);
  docker.modem.dial = (options, done) => {
    const send = (callback: typeof done): void => dial({ ...options, abortSignal }, callback);
    send((error, result) => {
      if (options.method === 'GET' && diedIdle(error)) send(done);
      else done?.(error, result);
    });
  };
  return docker;
}

/** dockerode's constructor mixes DOCKER_HOST and its companions into the options, and throws if they are bad. */
function withoutDockerHost<T>(construct: () => T): T {
  const { DOCKER_HOST } = process.env;
  if (DOCKER_HOST === undefined) return construct();
  delete process.env.DOCKER_HOST;
  try {
    return construct();
  } finally {
    process.env.DOCKER_HOST = DOCKER_HOST;
  }
}

function tlsDialer({ host, port, name, enrolled }: Remote, { ca, cert, key }: TlsAccess): () => Duplex {
  const secureContext = tls.createSecureContext({ ca, cert, key });
  const checkServerIdentity = (_: string, peer: tls.PeerCertificate): Error | undefined => {
    if (name && new X509Certificate(peer.raw).checkHost(name, { subject: 'never', wildcards: false })) return undefined;
    if (!enrolled && !tls.checkServerIdentity(host, peer)) return undefined;
    const wanted = [name, !enrolled && host].filter(Boolean).join(' or ');
    return new Error(`its certificate is for ${peer.subjectaltname ?? 'no name'}, not for ${wanted}`);
  };
  const servername = isIP(host) ? undefined : host;
  // Verifying is stated, so that NODE_TLS_REJECT_UNAUTHORIZED can't turn it off.
  return () => tls.connect({ host, port, servername, secureContext, rejectUnauthorized: true, checkServerIdentity });
}
