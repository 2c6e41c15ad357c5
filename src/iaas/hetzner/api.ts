import type { Http, HttpReply } from 'hcloud-js';
import { z } from 'zod';
import { CodedError, firstMatch, IaasError, type IaasErrorKind } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { isRecord } from '../../util/input/documents.js';
import { Redactor } from '../../util/redactor.js';
import { VERSION } from '../../util/version.js';
import { CloudApi, isPassingStatus } from '../api.js';
import type { Confirm } from '../driver.js';
import { type IaasRequest, reportRequest } from '../metrics.js';
import type { Settings } from './config.js';
import { type Action, errorReply, pageMeta } from './replies.js';

const LARGEST_REPLY_BYTES = 32 * 1024 ** 2;
const SECRET_FIELDS = ['user_data', 'root_password'];
const PAGE_SIZE = 50;
const MOST_LISTINGS = 3;

/** By code, because one status covers several kinds. */
const KINDS: [RegExp, IaasErrorKind][] = [
  [/^(rate_limit_exceeded|conflict|locked)$/, 'retry'],
  [/^(unavailable|maintenance|server_error|bad_gateway|timeout|service_error)$/, 'retry'],
  [/^(resource_unavailable|placement_error|placement_group_member_limit_reached|invalid_server_type)$/, 'capacity'],
  [/^(resource_limit_exceeded|no_subnet_available)$/, 'quota'],
];
/** The allowance refills by one request a second. `RateLimit-Reset` tells when it is full, which can take an hour. */
const THROTTLED_WAIT_MS = 2000;
const MAINTENANCE_WAIT_MS = 15_000;

function waitAskedFor(code: string, { status, headers }: HttpReply): number | undefined {
  const seconds = Number(headers['retry-after']);
  if (seconds > 0) return seconds * 1000;
  if (status === 429) return THROTTLED_WAIT_MS;
  return code === 'maintenance' ? MAINTENANCE_WAIT_MS : undefined;
}

function advice(code: string, status: number, settings: Settings['names']): string {
  if (code === 'token_readonly') return `; set ${settings.token} to a token with Read & Write permission`;
  if (status === 401) return `; set ${settings.token} to a valid API token of the project`;
  if (code === 'resource_limit_exceeded') return '; ask Hetzner for a higher limit';
  if (code === 'placement_group_member_limit_reached') return '; add a template with another placementGroup';
  if (code === 'protected') return '; turn its delete protection off first';
  const wrongPlace = status === 404 || status < 400;
  return wrongPlace ? `; check that ${settings.endpoint} is the API's base URL, with its /v1` : '';
}

function errorOfReply(request: string, reply: HttpReply, { names, token }: Settings): CodedError {
  const { status } = reply;
  const error = errorReply.safeParse(reply.data).data?.error;
  const code = error?.code ?? `HTTP ${status}`;
  const details = [
    error?.message,
    ...(error?.details.fields ?? []).map(({ name, messages }) => `${name} ${messages.join(', ')}`.trim()),
    ...(error?.details.limits ?? []).map(({ name }) => `limit ${name}`),
  ].filter(Boolean);
  const said = details.length > 0 ? `${code} (${details.join('; ')})` : code;
  // A proxy's complaint may quote the request's headers.
  const shown = truncate(said.replaceAll(token, '[secret]'), 400);
  const kind = firstMatch(KINDS, code) ?? (isPassingStatus(status) ? 'retry' : 'fatal');
  const message = `Hetzner refused ${request}: ${shown}${advice(code, status, names)}`;
  return new CodedError(code, kind, message, waitAskedFor(code, reply));
}

export function errorOfAction({ command, error }: Action): CodedError {
  const { code, message } = error ?? { code: 'action_failed', message: 'no reason given' };
  const text = `Hetzner's action ${command} failed: ${code} (${truncate(message, 400)})`;
  return new CodedError(code, firstMatch(KINDS, code) ?? 'fatal', text);
}

export type Query = Record<string, string | number | boolean | number[] | undefined>;

interface Request<T> {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  query?: Query;
  body?: Record<string, unknown>;
  reply: z.ZodType<T>;
}

/** Text that is no JSON may hold anything, such as half a create reply with its password. */
function redacted(body: unknown): unknown {
  if (typeof body === 'string') return `[${body.length} characters]`;
  if (!isRecord(body)) return body;
  const secrets = SECRET_FIELDS.filter((key) => body[key]);
  return { ...body, ...Object.fromEntries(secrets.map((key) => [key, '[secret]'])) };
}

interface Page<T> {
  items: T[];
  next: number | null;
  total?: number | null;
}

/** Single requests, requests with retries, and collections page by page. */
export class Api extends CloudApi<Settings> {
  protected readonly cloud = 'Hetzner';
  private http?: Promise<Http>;

  async once<T>(request: Request<T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    const http = await (this.http ??= this.connect());
    const action = `${request.method} ${request.path}`;
    // axios's error holds the token, so only its message is kept.
    const errorOf = (error: unknown): IaasError =>
      error instanceof IaasError
        ? error
        : new IaasError('retry', `Hetzner gave no answer to ${action}: ${messageOf(error)}`);
    const send = (signal: AbortSignal): Promise<unknown> => this.send(http, request, signal);
    return this.exchange({ action, send, errorOf, reply: request.reply }, signal);
  }

  retrying<T>(request: Request<T>, signal: AbortSignal, confirm?: Confirm): Promise<T> {
    const onRetry = ({ message }: IaasError, waitMs: number): void =>
      this.log.debug({ waitMs }, `${message}; trying again`);
    return this.retry(() => this.once(request, signal), signal, { onRetry, confirm });
  }

  async page<T>(path: string, item: z.ZodType<T>, query: Query, signal: AbortSignal): Promise<Page<T>> {
    const key = path.slice(path.lastIndexOf('/') + 1);
    const reply = z.object({ [key]: z.array(item), meta: pageMeta });
    const page = await this.retrying({ method: 'GET', path, query: { per_page: PAGE_SIZE, ...query }, reply }, signal);
    const { pagination } = page.meta as z.output<typeof pageMeta>;
    return { items: page[key] as T[], next: pagination.next_page, total: pagination.total_entries };
  }

  /** Every item, once. A deletion between two pages shifts an item out of sight, so the listing then starts over. */
  async all<T extends { id: number }>(
    path: string,
    item: z.ZodType<T>,
    query: Query,
    signal: AbortSignal,
  ): Promise<T[]> {
    for (let listing = 0; listing < MOST_LISTINGS; listing++) {
      const items = new Map<number, T>();
      for (let page = 1, lastTotal = 0; ; page++) {
        const reply = await this.page(path, item, { ...query, page }, signal);
        if ((reply.total ?? lastTotal) < lastTotal) break;
        lastTotal = reply.total ?? lastTotal;
        for (const one of reply.items) items.set(one.id, one);
        if (reply.next === null) return [...items.values()];
        if (reply.next !== page + 1 || reply.items.length === 0) {
          throw new IaasError('retry', `Hetzner's reply to GET ${path} has the wrong shape, in meta.pagination`);
        }
      }
    }
    throw new IaasError('retry', `Hetzner's ${path} kept shrinking while its pages were read`);
  }

  protected override report(request: IaasRequest): void {
    const outcome = request.code === 'not_found' ? 'gone' : request.outcome;
    reportRequest({ ...request, action: request.action.replace(/\/\d+/, '/{id}'), outcome });
  }

  private async connect(): Promise<Http> {
    const { Client } = (await import('hcloud-js')).default;
    const { axios } = new Client({ token: this.settings.token, baseURL: this.settings.endpoint, timeout: 0 });
    // The built-in interceptor drops an error's status and headers, and throws on a body that is no JSON.
    axios.interceptors.response.clear();
    return axios;
  }

  private async send(
    http: Http,
    { method, path, query, body }: Request<unknown>,
    signal: AbortSignal,
  ): Promise<unknown> {
    this.log.debug({ method, path, query, body: redacted(body) }, 'Hetzner request');
    const reply = await http.request({
      method,
      url: path,
      params: query,
      data: body,
      headers: { 'User-Agent': `poolscale/${VERSION}` },
      paramsSerializer: { indexes: null },
      validateStatus: () => true,
      maxRedirects: 0,
      maxContentLength: LARGEST_REPLY_BYTES,
      signal,
    });
    // A refusal may quote the request. It is logged here, and again where it is retried.
    if (reply.status >= 300 && isRecord(body) && typeof body.user_data === 'string')
      reply.data = Redactor.of([body.user_data]).redactAll(reply.data);
    const remaining = reply.headers['ratelimit-remaining'];
    this.log.debug({ method, path, status: reply.status, remaining, body: redacted(reply.data) }, 'Hetzner reply');
    if (reply.status >= 300) throw errorOfReply(`${method} ${path}`, reply, this.settings);
    return reply.data;
  }
}
