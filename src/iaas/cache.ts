import { IaasError } from '../plugin/errors.js';
import type { PluginContext } from '../plugin/plugin.js';
import type { Clock } from '../util/clock.js';
import { unlessAborted, withDeadline } from '../util/deadline.js';
import { messageOf } from '../util/errors.js';

const LEAST_EARLY_MS = 5000;
const MOST_EARLY_MS = 60_000;
const STALE_RETRY_MS = 60_000;
/** How long a pass waits for a read that it can do without. */
export const OPTIONAL_READ_MS = 5000;

export interface CacheOptions {
  clock: Clock;
  /** A value expires 5 to 60 seconds sooner, at random, so that instances don't all refresh together. */
  lifeMs: number;
  /** If set, a failed refresh gives the last value, and the next is tried this much later. */
  staleRetryMs?: number;
  onStale?: (error: unknown) => void;
}

/** `last` is the expired value, if there is one. */
type Loader<T> = (signal: AbortSignal, last: T | undefined) => Promise<T>;

interface Load<T> {
  result: Promise<T>;
  controller: AbortController;
  callers: number;
}

/**
 * Values by key. Concurrent callers share one load, which is aborted only when the last of them has left. lru-cache's
 * `fetch` ties a shared load to its first caller's signal instead.
 */
export class ExpiringCache<T> {
  private readonly entries = new Map<string, { value: T; expires: number }>();
  private readonly loads = new Map<string, Load<T>>();

  constructor(private readonly options: CacheOptions) {}

  async get(key: string, signal: AbortSignal, loader: Loader<T>): Promise<T> {
    signal.throwIfAborted();
    const entry = this.entries.get(key);
    if (entry && this.options.clock.now() < entry.expires) return entry.value;

    const load = this.loads.get(key) ?? this.start(key, loader);
    load.callers++;
    try {
      return await unlessAborted(load.result, signal);
    } finally {
      if (--load.callers === 0) {
        if (this.loads.get(key) === load) this.loads.delete(key);
        load.controller.abort();
      }
    }
  }

  /** Forgets every value, and what running loads will bring: they may have read before the caller's change. */
  clear(): void {
    this.entries.clear();
    this.loads.clear();
  }

  private start(key: string, loader: Loader<T>): Load<T> {
    const controller = new AbortController();
    const load = { controller, callers: 0, result: this.refresh(key, loader, controller) };
    this.loads.set(key, load);
    return load;
  }

  private async refresh(key: string, loader: Loader<T>, controller: AbortController): Promise<T> {
    const { clock, lifeMs, staleRetryMs, onStale } = this.options;
    const last = this.entries.get(key);
    try {
      const value = await loader(controller.signal, last?.value);
      const early = LEAST_EARLY_MS + Math.random() * (MOST_EARLY_MS - LEAST_EARLY_MS);
      const wanted = this.loads.get(key)?.controller === controller;
      if (wanted) this.entries.set(key, { value, expires: clock.now() + lifeMs - early });
      return value;
    } catch (error) {
      if (!last || staleRetryMs === undefined) throw error;
      last.expires = clock.now() + staleRetryMs;
      if (!controller.signal.aborted) onStale?.(error);
      return last.value;
    }
  }
}

/** A cache whose values outlast a failed or slow refresh. `what` names them in the warning. */
export class LastingCache {
  private readonly cache: ExpiringCache<unknown>;

  constructor({ clock, log }: Pick<PluginContext, 'clock' | 'log'>, lifeMs: number, what: string) {
    const onStale = (error: unknown): void => log.warn(`Keeping ${what}: ${messageOf(error)}`);
    this.cache = new ExpiringCache({ clock, lifeMs, staleRetryMs: STALE_RETRY_MS, onStale });
  }

  async get<T>(key: string, signal: AbortSignal, load: Loader<T>): Promise<T> {
    // Wrapped, as `undefined` is an answer too.
    const entry = await (this.cache as ExpiringCache<{ value: T }>).get(key, signal, async (signal, last) => {
      if (!last) return { value: await load(signal, undefined) };
      const limit = { what: `the refresh of ${key}`, ms: OPTIONAL_READ_MS, signal };
      return { value: await withDeadline(limit, (signal) => load(signal, last.value)) };
    });
    return entry.value;
  }

  /** Keeps a refusal like an answer, so that a deleted group neither lives on here nor is asked for in every pass. */
  async getOrRefusal<T>(key: string, signal: AbortSignal, load: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const answer = await this.get<T | IaasError>(key, signal, (signal) =>
      load(signal).catch((error: unknown) => {
        if (error instanceof IaasError && error.kind === 'fatal') return error;
        throw error;
      }),
    );
    if (answer instanceof IaasError) throw answer;
    return answer;
  }
}
