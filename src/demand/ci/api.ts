import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Clock } from '../../util/clock.js';
import { attempt } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { Redactor } from '../../util/redactor.js';
import { partsOfRequest } from '../../util/secret-parts.js';
import { VERSION } from '../../util/version.js';
import { loginSecretsOf, type Reply, send, urlUnder } from '../source/http.js';
import { Allowance } from './allowance.js';

const REQUESTS_AT_ONCE = 4;
const MOST_PAGES = 200;
const MOST_ROUNDS = 3;
const MOST_REMEMBERED_REPLIES = 5000;

export interface ApiSettings {
  /** As messages name it. */
  service: string;
  /** What each path is under. */
  url: string;
  headers: Record<string, string>;
  /** The parameter that sets a page's size, and the largest that the service allows. */
  page: [parameter: string, size: number];
  /** What a token needs, as a phrase. */
  needs: string;
  /** Where it has a limit that no header tells of. */
  leastMsPerRequest?: number;
}

/** Of the whole `demand` entry. */
export interface Connection {
  headers: Record<string, string>;
  timeout: number;
  clock: Clock;
}

export interface Page<Item> {
  items: Item[];
  total?: number;
}

/** For a page that is a bare list. */
export function pageOf<Item>(item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z.array(item).transform((items) => ({ items }));
}

/** For a page that has its list under `key`, beside `total_count`. */
export function countedPageOf<Item>(key: string, item: z.ZodType<Item>): z.ZodType<Page<Item>> {
  return z
    .object({ total_count: z.number(), [key]: z.array(item).nullable() })
    .transform((page) => ({ items: (page[key] ?? []) as Item[], total: page.total_count as number }));
}

const errorSchema = z.object({ message: z.unknown().optional(), error: z.unknown().optional() });

/** A CI service's REST API, within its rate limit. A reply of the wrong shape is an error, never an empty list. */
export class CiApi {
  readonly allowance: Allowance;
  /** Requests so far, and those of them that may have changed something. */
  requests = 0;
  writes = 0;
  private readonly limit = pLimit(REQUESTS_AT_ONCE);
  private readonly remembered = new LRUCache<string, { etag: string; value: unknown }>({
    max: MOST_REMEMBERED_REPLIES,
  });

  constructor(
    readonly settings: ApiSettings,
    private readonly connection: Connection,
  ) {
    this.allowance = new Allowance(settings.service, connection.clock);
  }

  /** It asks on condition that the last reply has changed, which some services don't count. */
  async get<T>(path: string, query: Record<string, string>, schema: z.ZodType<T>, signal: AbortSignal): Promise<T> {
    const url = urlUnder(this.settings.url, path, query);
    const known = this.remembered.get(url.href);
    const reply = await this.send({ method: 'GET', url, etag: known?.etag }, signal);
    if (known && reply.status === 304) return known.value as T;
    if (!reply.ok) throw this.failure('GET', path, reply);
    const parsed = schema.safeParse(attempt((): unknown => JSON.parse(reply.text)));
    if (!parsed.success)
      throw new Error(`${this.settings.service}'s reply to GET ${path} is not what its API gives; check url`);
    const etag = reply.headers.get('etag');
    if (etag) this.remembered.set(url.href, { etag, value: parsed.data });
    return parsed.data;
  }

  /** Every page. An item that moves from one to the next is listed once. */
  async list<Item extends { id: number }>(
    path: string,
    query: Record<string, string>,
    schema: z.ZodType<Page<Item>>,
    signal: AbortSignal,
  ): Promise<Item[]> {
    const [parameter, size] = this.settings.page;
    const all = new Map<number, Item>();
    for (let page = 1, rounds = 1; page <= MOST_PAGES; page++) {
      const before = all.size;
      const { items, total } = await this.get(
        path,
        { ...query, [parameter]: `${size}`, page: `${page}` },
        schema,
        signal,
      );
      for (const item of items) all.set(item.id, item);
      // An old server may give its whole list as every page.
      const isWhole = total === undefined ? items.length < size || all.size === before : all.size >= total;
      if (isWhole || (items.length === 0 && rounds++ === MOST_ROUNDS)) return [...all.values()];
      // The order has changed between two pages, and hidden an item.
      if (items.length === 0) page = 0;
    }
    throw new Error(`${this.settings.service} has over ${MOST_PAGES} pages of ${path}, which is too many to read`);
  }

  async change(method: string, path: string, body: object | undefined, signal: AbortSignal): Promise<void> {
    const url = urlUnder(this.settings.url, path);
    const reply = await this.send({ method, url, body }, signal).finally(() => this.writes++);
    if (!reply.ok) throw this.failure(method, path, reply);
  }

  private send(
    { etag, ...request }: { method: string; url: URL; body?: object; etag?: string },
    signal: AbortSignal,
  ): Promise<Reply> {
    const headers = { 'user-agent': `poolscale/${VERSION}`, ...this.headers, ...(etag && { 'if-none-match': etag }) };
    return this.limit(async () => {
      this.allowance.require();
      this.requests++;
      const { timeout } = this.connection;
      const reply = await send({ ...request, what: this.settings.service, headers, timeout }, signal);
      this.allowance.note(reply);
      return reply;
    });
  }

  private get headers(): Record<string, string> {
    const own = Object.entries(this.connection.headers).map(([name, value]) => [name.toLowerCase(), value] as const);
    return { ...this.settings.headers, ...Object.fromEntries(own) };
  }

  private failure(method: string, path: string, { status, text }: Reply): Error {
    const { service, url, needs } = this.settings;
    const { data } = errorSchema.safeParse(attempt((): unknown => JSON.parse(text)));
    const said = data?.message ?? data?.error ?? (text.trimStart().startsWith('<') ? '' : text);
    const request = Redactor.of([...partsOfRequest('', this.headers), ...loginSecretsOf(url)]);
    const words = truncate(request.redact(typeof said === 'string' ? said.trim() : JSON.stringify(said)), 200);
    const fixes: Record<number, string> = {
      401: 'check token',
      403: `the token needs ${needs}`,
      404: `check url and the names, and that the token has ${needs}`,
    };
    const fix = status < 400 ? 'it has moved, so correct url or the name' : fixes[status];
    const problem = `${service} answered ${method} ${path} with status ${status}${words && ` (${words})`}`;
    return new Error(fix ? `${problem}; ${fix}` : problem);
  }
}
