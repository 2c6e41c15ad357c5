import { IaasError } from '../plugin/errors.js';
import type { PluginContext } from '../plugin/plugin.js';
import { remember } from '../util/collections.js';
import { unlessAborted, withDeadline } from '../util/deadline.js';
import { messageOf } from '../util/errors.js';

const LEAST_EARLY_MS = 5000;
const MOST_EARLY_MS = 60_000;
const STALE_RETRY_MS = 60_000;
/** How long a pass waits for a read that it can do without. */
export const OPTIONAL_READ_MS = 5000;

export interface CacheOptions {
  /** A value expires 5 to 60 seconds sooner, at random, so that instances don't all refresh together. */
  lifeMs: number;
  /** If set, a failed or slow refresh gives the last value, with a warning that calls it this. */
  keeps?: string;
  /** With `keeps`, for a read that takes longer than a pass may wait: the last value serves while it runs. */
  isSlow?: boolean;
}

/** `last` is the expired value, if there is one. */
type Loader<T> = (signal: AbortSignal, last?: T) => Promise<T>;

interface Load {
  result: Promise<unknown>;
  controller: AbortController;
  callers: number;
}

/**
 * Values by key. Concurrent callers share one load, which is aborted only when the last of them has left. lru-cache's
 * `fetch` ties a shared load to its first caller's signal instead.
 */
export class ExpiringCache {
  private readonly entries = new Map<string, { value: unknown; expires: number }>();
  private readonly loads = new Map<string, Load>();

  constructor(
    private readonly context: Pick<PluginContext, 'clock' | 'log'>,
    private readonly options: CacheOptions,
  ) {}

  async get<T>(key: string, signal: AbortSignal, loader: Loader<T>): Promise<T> {
    signal.throwIfAborted();
    const entry = this.entries.get(key);
    if (entry && this.context.clock.now() < entry.expires) return entry.value as T;
    const loading = this.load(key, signal, loader);
    if (!entry || !this.options.isSlow) return loading;
    loading.catch(() => undefined);
    return entry.value as T;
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

  /** Forgets every value, and what running loads will bring: they may have read before the caller's change. */
  clear(): void {
    this.entries.clear();
    this.loads.clear();
  }

  private async load<T>(key: string, signal: AbortSignal, loader: Loader<T>): Promise<T> {
    const load = remember(this.loads, key, () => {
      const controller = new AbortController();
      return { controller, callers: 0, result: this.refresh(key, loader, controller) };
    });
    load.callers++;
    try {
      return (await unlessAborted(load.result, signal)) as T;
    } finally {
      if (--load.callers === 0) {
        if (this.loads.get(key) === load) this.loads.delete(key);
        load.controller.abort();
      }
    }
  }

  private async refresh<T>(key: string, loader: Loader<T>, controller: AbortController): Promise<unknown> {
    const { clock, log } = this.context;
    const { lifeMs, keeps, isSlow } = this.options;
    const last = keeps === undefined ? undefined : this.entries.get(key);
    const limit = { what: `the refresh of ${key}`, ms: OPTIONAL_READ_MS, signal: controller.signal };
    try {
      const value = await (last && !isSlow
        ? withDeadline(limit, (signal) => loader(signal, last.value as T))
        : loader(limit.signal));
      const early = LEAST_EARLY_MS + Math.random() * (MOST_EARLY_MS - LEAST_EARLY_MS);
      const wanted = this.loads.get(key)?.controller === controller;
      if (wanted) this.entries.set(key, { value, expires: clock.now() + lifeMs - early });
      return value;
    } catch (error) {
      if (!last) throw error;
      last.expires = clock.now() + STALE_RETRY_MS;
      if (!controller.signal.aborted) log.warn(`Keeping ${keeps}: ${messageOf(error)}`);
      return last.value;
    }
  }
}
