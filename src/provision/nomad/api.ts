import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { z } from 'zod';
import { firstMatch } from '../../plugin/errors.js';
import { withDeadline } from '../../util/deadline.js';
import { attempt, messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { HttpError, sendRequest } from '../http.js';
import type { NomadConfig } from './config.js';

const NO_SUCH_THING = /^(rpc error: )*(node|job|alloc) not found/i;
const FIXES: [cause: RegExp, fix: string][] = [
  [/HTTP request to an HTTPS server/i, 'use an https:// address'],
  [/wrong version number|packet length too long/i, 'the agent has no TLS, so use an http:// address'],
  [/certificate required|bad certificate|unknown ca/i, "set tls.cert and tls.key to a pair from the cluster's CA"],
  [/altnames/i, 'set tls.serverName to a name in its certificate, such as server.global.nomad'],
  [/unable to (verify|get)|self.signed/i, "set tls.ca to the cluster's CA certificate"],
  [/No cluster leader/i, 'bring more than half of the servers back'],
  [/No path to region/i, 'correct region'],
];

/** Nomad itself said that the thing is not there. A proxy's 404 says nothing of the kind. */
class AbsentError extends HttpError {}

export function unlessAbsent(error: unknown): undefined {
  if (!(error instanceof AbsentError)) throw error;
}

export interface Call {
  /** Below `/v1/`. */
  path: string;
  query?: Record<string, string>;
  /** Makes it a POST. */
  body?: object;
  /** The rule of an ACL policy that allows it. */
  needs?: string;
  /** How long Nomad may hold the reply back, beyond the usual time limit. */
  waitMs?: number;
}

/** A list, and its index when it was read. */
export type ListIndex = { call: Call; index: string };

interface Reply {
  status: number;
  headers: http.IncomingHttpHeaders;
  body: string;
}

/** Nomad's HTTP API. Reads go to the leader, so none shows an earlier state than the one before it. */
export class NomadApi {
  private readonly agent: http.Agent;

  constructor(readonly config: NomadConfig) {
    const { Agent } = config.address.protocol === 'https:' ? https : http;
    // Verifying is stated, so that NODE_TLS_REJECT_UNAUTHORIZED can't turn it off.
    this.agent = new Agent({ keepAlive: true, timeout: 5000, rejectUnauthorized: true, ...config.tls });
  }

  async read<T>(call: Call, shape: z.ZodType<T>, signal: AbortSignal): Promise<T> {
    return this.parse(call, await this.send(call, signal), shape);
  }

  /**
   * A whole list and its index. It asks for no pages: Nomad compares their tokens as text, which repeats some items and
   * hides others. Pages that come all the same are followed.
   */
  async list<T>(call: Call, item: z.ZodType<T>, signal: AbortSignal): Promise<ListIndex & { items: T[] }> {
    const pages: T[][] = [];
    const tokens = new Set<string>();
    let index: string | undefined;
    for (let next = ''; !tokens.has(next);) {
      tokens.add(next);
      const query = { ...call.query, ...(next && { next_token: next }) };
      const reply = await this.send({ ...call, query }, signal);
      pages.push(this.parse(call, reply, z.array(item)));
      index ??= this.indexIn(call, reply);
      next = String(reply.headers['x-nomad-nexttoken'] ?? '');
      if (!next) return { items: pages.flat(), call, index };
    }
    throw new HttpError(`${this.describe(call)} gave the same page twice; check for a proxy that drops the query`);
  }

  /** A blocking query. True once the list's index has moved on, and false if it has not after `waitMs`. */
  async changes({ call, index }: ListIndex, waitMs: number, signal: AbortSignal): Promise<boolean> {
    // Nomad does not block on an index of 0.
    const query = { ...call.query, per_page: '1', index: index === '0' ? '1' : index, wait: `${waitMs}ms` };
    return this.indexIn(call, await this.send({ ...call, query, waitMs }, signal)) !== index;
  }

  async send(call: Call, signal: AbortSignal): Promise<Reply> {
    const reply = await this.exchange(call, signal);
    const { status, body } = reply;
    if (status === 200) return reply;
    const words = truncate(body.trim().replace(/\s+/g, ' '), 200);
    const fix = status === 403 ? await this.fixForRefusal(call, signal) : firstMatch(FIXES, words);
    const message = `${this.describe(call)} gave ${status} ${words}${fix ? `; ${fix}` : ''}`;
    throw new (NO_SUCH_THING.test(words) ? AbsentError : HttpError)(message, status);
  }

  close(): void {
    this.agent.destroy();
  }

  /** Nomad has the same words for a bad token as for a missing right, but any good token may read itself. */
  private async fixForRefusal({ needs }: Call, signal: AbortSignal): Promise<string> {
    if (this.config.token() === undefined) return 'set token or NOMAD_TOKEN';
    const self = await this.exchange({ path: 'acl/token/self' }, signal).catch(() => undefined);
    if (self?.body.includes('ACL token expired')) return 'the token has expired, so set token to a new one';
    if (self?.status === 403) return 'the token is unknown or has expired, so set token to a new one';
    return `give the token a policy with ${needs ?? 'the right to this call'}`;
  }

  private async exchange(call: Call, signal: AbortSignal): Promise<Reply> {
    const token = this.config.token();
    const bound = { what: 'it', ms: this.config.timeoutMs + (call.waitMs ?? 0), signal };
    const { address, region } = this.config;
    const url = new URL(`v1/${call.path}`, address);
    url.search = new URLSearchParams({ ...call.query, ...(region && { region }) }).toString();
    const headers = { 'accept-encoding': 'gzip', ...(token && { 'x-nomad-token': token }) };
    try {
      return await withDeadline(bound, async (signal) => {
        const options = { method: methodOf(call), agent: this.agent, headers, signal };
        const response = await sendRequest(url, options, call.body && JSON.stringify(call.body));
        const bytes = await buffer(response);
        const body = response.headers['content-encoding'] === 'gzip' ? await promisify(gunzip)(bytes) : bytes;
        return { status: response.statusCode ?? 0, headers: response.headers, body: body.toString() };
      });
    } catch (error) {
      signal.throwIfAborted();
      const cause = messageOf(error).trim();
      const fix = firstMatch(FIXES, cause) ?? 'check that the agent runs, and that address and tls are right';
      throw new HttpError(`${this.describe(call)} failed: ${cause}; ${fix}`);
    }
  }

  private parse<T>(call: Call, { body }: Reply, shape: z.ZodType<T>): T {
    const json = attempt((): unknown => JSON.parse(body));
    if (json === undefined) throw this.misshapen(call, 'is not JSON');
    const { data, error } = shape.safeParse(json);
    if (error) throw this.misshapen(call, `is wrong at ${error.issues[0]?.path.join('.') || 'its top'}`);
    return data;
  }

  private indexIn(call: Call, { headers }: Reply): string {
    const index = headers['x-nomad-index'];
    // Whatever drops this header may drop the one that leads to the next page.
    if (typeof index !== 'string') throw this.misshapen(call, 'has no X-Nomad-Index header');
    return index;
  }

  private misshapen(call: Call, problem: string): HttpError {
    const fix = 'check that address is an agent of Nomad 1.6 or later';
    return new HttpError(`${this.describe(call)} gave a reply that ${problem}; ${fix}`);
  }

  private describe(call: Call): string {
    return `${methodOf(call)} ${this.config.address.href}v1/${call.path}`;
  }
}

function methodOf({ body }: Call): string {
  return body ? 'POST' : 'GET';
}
