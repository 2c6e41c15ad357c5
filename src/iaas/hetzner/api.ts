import { z } from 'zod';
import { IaasError } from '../../plugin/errors.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import type { Confirm } from '../driver.js';
import { pageMeta } from './replies.js';
import type { Settings } from './settings.js';
import { type Query, type Request, Transport } from './transport.js';

const PAGE_SIZE = 50;
const MOST_LISTINGS = 3;

interface Page<T> {
  items: T[];
  next: number | null;
  total?: number | null;
}

function pageSchema<T>(key: string, item: z.ZodType<T>): z.ZodType<Page<T>> {
  return z.object({ [key]: z.array(item), meta: pageMeta }).transform((reply) => {
    const { pagination } = reply.meta as z.output<typeof pageMeta>;
    return { items: reply[key] as T[], next: pagination.next_page, total: pagination.total_entries };
  });
}

/** Requests with retries, and collections page by page. */
export class Api {
  private readonly transport: Transport;

  constructor(
    settings: Settings,
    private readonly context: PluginContext,
  ) {
    this.transport = new Transport(settings, context);
  }

  once<T>(request: Request<T>, signal: AbortSignal): Promise<T> {
    return this.transport.send(request, signal);
  }

  retrying<T>(request: Request<T>, signal: AbortSignal, confirm?: Confirm): Promise<T> {
    const { clock, log } = this.context;
    const onRetry = (error: IaasError, waitMs: number): void => log.debug({ waitMs }, `${error.message}; trying again`);
    return withRetry(() => this.once(request, signal), { clock, signal, onRetry, confirm });
  }

  page<T>(path: string, item: z.ZodType<T>, query: Query, signal: AbortSignal): Promise<Page<T>> {
    const reply = pageSchema(path.slice(path.lastIndexOf('/') + 1), item);
    return this.retrying({ method: 'GET', path, query: { per_page: PAGE_SIZE, ...query }, reply }, signal);
  }

  /** Every item, once. A deletion between two pages shifts an item out of sight, so the listing then starts over. */
  async all<T extends { id: number }>(
    path: string,
    item: z.ZodType<T>,
    query: Query,
    signal: AbortSignal,
  ): Promise<T[]> {
    for (let listing = 0; listing < MOST_LISTINGS; listing++) {
      const items = await this.allUnlessShifted(path, item, query, signal);
      if (items) return [...new Map(items.map((one) => [one.id, one])).values()];
    }
    throw new IaasError('retry', `Hetzner's ${path} kept shrinking while its pages were read`);
  }

  private async allUnlessShifted<T>(
    path: string,
    item: z.ZodType<T>,
    query: Query,
    signal: AbortSignal,
  ): Promise<T[] | undefined> {
    const items: T[] = [];
    let lastTotal = 0;
    for (let page = 1; ; page++) {
      const reply = await this.page(path, item, { ...query, page }, signal);
      if ((reply.total ?? lastTotal) < lastTotal) return undefined;
      lastTotal = reply.total ?? lastTotal;
      items.push(...reply.items);
      if (reply.next === null) return items;
      if (reply.next !== page + 1 || reply.items.length === 0) {
        throw new IaasError('retry', `Hetzner's reply to GET ${path} has the wrong shape, in meta.pagination`);
      }
    }
  }
}
