import type { Collection, Db } from 'mongodb';
import type { Logger } from 'pino';
import { ON_DEMAND, SPOT } from '../model/choice.js';
import type { Template } from '../model/rule.js';
import type { Price } from '../model/snapshot.js';
import type { Clock } from '../util/clock.js';
import { best, groupBy, remember } from '../util/collections.js';
import { unlessSlow, withDeadline } from '../util/deadline.js';
import { messageOf } from '../util/errors.js';
import type { IaasDriver, Quote } from './driver.js';

const LIFE_MS: Record<string, number> = { [SPOT]: 15 * 60_000, [ON_DEMAND]: 12 * 3600_000 };
const RETRY_MS = 5 * 60_000;
/** How long a pass waits for prices that have never been read. */
const FIRST_WAIT_MS = 20_000;
/** A region's list has many large pages. */
const LONGEST_READ_MS = 90_000;

/** A document of the `prices` collection: one market of one region. */
interface PriceList {
  _id: string;
  readAt?: Date;
  quotes: Quote[];
  /** Of the last try, if that failed. */
  failure?: { at: Date; error: string };
}

interface Known extends PriceList {
  byType: Map<string, Quote[]>;
}

interface Scope {
  db: Db;
  clock: Clock;
  log: Logger;
  signal: AbortSignal;
  readOnly?: boolean;
}

/** A cloud's prices, kept in the database. The last that were read serve until newer ones can be. */
export class PriceBook {
  private readonly lists: Collection<PriceList>;
  private readonly known = new Map<string, Known>();
  /** Thousands of offers ask at once. */
  private readonly firstLoads = new Map<string, Promise<unknown>>();
  private readonly refreshes = new Map<string, Record<'done' | 'awaited', Promise<unknown>>>();

  constructor(
    private readonly source: NonNullable<IaasDriver['prices']>,
    private readonly scope: Scope,
  ) {
    this.lists = scope.db.collection('prices');
  }

  /** Without a zone it is the highest, so that a cap holds wherever the machine lands. Spot costs at most on-demand. */
  async priceOf({ type = '', zone, spot }: Template): Promise<Price | undefined> {
    for (const market of spot === true ? [SPOT, ON_DEMAND] : [ON_DEMAND]) {
      const quotes = (await this.listOf(market))?.byType.get(type) ?? [];
      const own = quotes.filter((quote) => (zone ?? quote.zone) === (quote.zone ?? zone));
      const highest = best(own, (a, b) => b.pricePerHour - a.pricePerHour);
      if (highest) return { pricePerHour: highest.pricePerHour, currency: highest.currency };
    }
    return undefined;
  }

  /** Why a price may be missing. */
  get problem(): string | undefined {
    const error = [...this.known.values()].find(({ failure }) => failure)?.failure?.error;
    return error ?? (this.refreshes.size > 0 ? 'the price list is still being read' : undefined);
  }

  /** Lets a refresh that is under way end, so that a command that is soon over still stores it. */
  async close(): Promise<void> {
    if (!this.scope.readOnly) await Promise.all(Array.from(this.refreshes.values(), ({ done }) => done));
  }

  private async listOf(market: string): Promise<Known | undefined> {
    if (!this.known.has(market))
      await remember(this.firstLoads, market, () => this.load(market).finally(() => this.firstLoads.delete(market)));
    if (this.isFresh(this.known.get(market), market)) return this.known.get(market);
    const { awaited } = remember(this.refreshes, market, () => {
      const done = this.refresh(market)
        .catch((error: unknown) => this.scope.log.warn(`could not keep the ${market} prices: ${messageOf(error)}`))
        .finally(() => this.refreshes.delete(market));
      return { done, awaited: unlessSlow(done, FIRST_WAIT_MS) };
    });
    if (!this.known.get(market)?.readAt) await awaited;
    return this.known.get(market);
  }

  private isFresh(list: PriceList | undefined, market: string): boolean {
    const ageOf = (time: Date | undefined): number => Math.abs(this.scope.clock.now() - Number(time));
    return ageOf(list?.readAt) < (LIFE_MS[market] ?? 0) || ageOf(list?.failure?.at) < RETRY_MS;
  }

  private async load(market: string): Promise<PriceList> {
    const _id = `${this.source.key} ${market}`;
    return this.keep(market, (await this.lists.findOne({ _id })) ?? this.known.get(market) ?? { _id, quotes: [] });
  }

  private keep(market: string, list: PriceList): PriceList {
    this.known.set(market, { ...list, byType: groupBy(list.quotes, ({ type }) => type) });
    return list;
  }

  private async refresh(market: string): Promise<void> {
    const { clock, log, signal, readOnly } = this.scope;
    // Another process may have read them meanwhile.
    const { _id, ...last } = await this.load(market);
    if (this.isFresh({ _id, ...last }, market)) return;
    let list: PriceList;
    try {
      const quotes = await withDeadline({ what: 'the read', ms: LONGEST_READ_MS, signal }, (signal) =>
        this.source.read(market, signal),
      );
      if (quotes.length === 0 && last.quotes.length > 0) throw new Error('the answer has none');
      list = { _id, quotes, readAt: new Date(clock.now()) };
    } catch (error) {
      if (signal.aborted) return;
      const { readAt, quotes } = last;
      const effect = readAt ? `those of ${readAt.toISOString()} are kept` : 'they are unknown';
      log.warn(`The ${market} prices could not be read, so ${effect}: ${messageOf(error)}`);
      list = { _id, readAt, quotes, failure: { at: new Date(clock.now()), error: messageOf(error) } };
    }
    this.keep(market, list);
    if (!readOnly) await this.lists.replaceOne({ _id }, list, { upsert: true });
  }
}
