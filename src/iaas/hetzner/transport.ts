import type { Http, HttpReply } from 'hcloud-js';
import type { z } from 'zod';
import { hasCode, IaasError, kindOf } from '../../plugin/errors.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import { isRecord } from '../../util/input/documents.js';
import { fieldName } from '../../util/input/validate.js';
import { Redactor } from '../../util/redactor.js';
import { VERSION } from '../../util/version.js';
import { type IaasRequest, reportRequest } from '../metrics.js';
import { errorOfReply } from './errors.js';
import type { Settings } from './settings.js';

const LARGEST_REPLY_BYTES = 32 * 1024 ** 2;
const SECRET_FIELDS = ['user_data', 'root_password'];

export type Query = Record<string, string | number | boolean | number[] | undefined>;

export interface Request<T> {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  query?: Query;
  body?: Record<string, unknown>;
  reply: z.ZodType<T>;
}

/** Text that is no JSON may hold anything, such as half a create reply with its password. */
function redacted(body: unknown): unknown {
  if (typeof body === 'string') return `[${body.length} characters]`;
  if (typeof body !== 'object' || body === null) return body;
  const entries = Object.entries(body as Record<string, unknown>);
  return Object.fromEntries(
    entries.map(([key, value]) => [key, value && SECRET_FIELDS.includes(key) ? '[secret]' : value]),
  );
}

/** Sends single requests, and turns whatever goes wrong into an `IaasError`. */
export class Transport {
  private http?: Promise<Http>;

  constructor(
    private readonly settings: Settings,
    private readonly context: PluginContext,
  ) {}

  async send<T>(request: Request<T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    const http = await (this.http ??= this.connect());
    const started = performance.now();
    let outcome: IaasRequest['outcome'] = 'ok';
    try {
      return this.read(request, await this.exchange(http, request, signal));
    } catch (error) {
      outcome = hasCode(error, 'not_found') ? 'gone' : (kindOf(error) ?? 'aborted');
      throw error;
    } finally {
      const action = `${request.method} ${request.path.replace(/\/\d+/, '/{id}')}`;
      reportRequest({ iaas: this.context.name, action, outcome, seconds: (performance.now() - started) / 1000 });
    }
  }

  private async connect(): Promise<Http> {
    const { Client } = (await import('hcloud-js')).default;
    // Its timeout does not stop a slowly dripping body, so each request has a deadline instead.
    const { axios } = new Client({ token: this.settings.token, baseURL: this.settings.endpoint, timeout: 0 });
    // The built-in interceptor drops an error's status and headers, and throws on a body that is no JSON.
    axios.interceptors.response.clear();
    return axios;
  }

  private async exchange(http: Http, request: Request<unknown>, signal: AbortSignal): Promise<HttpReply> {
    const { method, path, query, body } = request;
    const { log } = this.context;
    log.debug({ method, path, query, body: redacted(body) }, 'Hetzner request');
    try {
      const reply = await withDeadline({ what: 'it', ms: this.settings.requestTimeoutMs, signal }, (deadline) =>
        http.request({
          method,
          url: path,
          params: query,
          data: body,
          headers: { 'User-Agent': `poolscale/${VERSION}` },
          paramsSerializer: { indexes: null },
          validateStatus: () => true,
          maxRedirects: 0,
          maxContentLength: LARGEST_REPLY_BYTES,
          signal: deadline,
        }),
      );
      // A refusal may quote the request. It is logged here, and again where it is retried.
      if (reply.status >= 300 && isRecord(body) && typeof body.user_data === 'string')
        reply.data = Redactor.of([body.user_data]).redactAll(reply.data);
      const remaining = reply.headers['ratelimit-remaining'];
      log.debug({ method, path, status: reply.status, remaining, body: redacted(reply.data) }, 'Hetzner reply');
      return reply;
    } catch (error) {
      signal.throwIfAborted();
      // The error itself holds the token, so only its message is kept.
      throw new IaasError('retry', `Hetzner gave no answer to ${method} ${path}: ${messageOf(error)}`);
    }
  }

  private read<T>({ method, path, reply: schema }: Request<T>, reply: HttpReply): T {
    const { names, token } = this.settings;
    if (reply.status >= 300) throw errorOfReply(`${method} ${path}`, reply, names, token);
    const parsed = schema.safeParse(reply.data);
    if (parsed.success) return parsed.data;
    const field = fieldName(parsed.error.issues[0]?.path ?? []) || 'its body';
    throw new IaasError('retry', `Hetzner's reply to ${method} ${path} has the wrong shape, in ${field}`);
  }
}
