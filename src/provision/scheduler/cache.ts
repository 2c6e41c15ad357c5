import type { PluginContext } from '../../plugin/plugin.js';
import { unlessAborted, withDeadline } from '../../util/deadline.js';
import { messageOf } from '../../util/errors.js';
import type { ObserveRequest } from '../provisioner.js';

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 30_000;
/** A watch that lasted this long was healthy, so its break starts the back-off afresh. */
const HEALTHY_AFTER_MS = 30_000;
/** Work tends to arrive in bursts, and one wake-up serves a whole burst. */
const GATHER_MS = 50;
const LONGEST_SYNC_MS = 300_000;

/** Offers the cache a state that shows all that happened before the time `asOf`. It may be the same object each time. */
export type Publish<State> = (state: State, asOf: number) => void;

/** How one kind of scheduler is read. */
export interface ClusterSource<State> {
  /** Reads the cluster in full, or rejects. */
  list(request: ObserveRequest): Promise<State>;
  /**
   * Reads the cluster, publishes it, and publishes again at each change and each sign that nothing has changed. It
   * settles when the watch breaks or the signal aborts, and is then called anew.
   */
  follow(publish: Publish<State>, signal: AbortSignal): Promise<void>;
  /** The ids of the units that wait for a node. */
  waiting(state: State): Iterable<string>;
  /** A watch that is further behind than this is out of date: it is not served, and is started again. */
  maxLagMs: number;
}

export interface ClusterReading<State> {
  state: State;
  /** Only where it comes from the cache. */
  lagMs?: number;
}

/** Serves a cluster's state from a watch while that is alive and current, and by listing at any other time. */
export class ClusterCache<State> {
  private current?: { state: State; asOf: number };
  private waiting = new Set<string>();
  private gathering = false;

  constructor(
    private readonly source: ClusterSource<State>,
    private readonly context: Pick<PluginContext, 'name' | 'clock' | 'log'>,
  ) {}

  /** The watch may go on changing a cached state, so take what is needed from it at once. */
  async read(request: ObserveRequest): Promise<ClusterReading<State>> {
    const lagMs = this.lagMs();
    if (this.current && !request.fresh && lagMs <= this.source.maxLagMs) return { state: this.current.state, lagMs };
    return { state: await this.source.list(request) };
  }

  private lagMs(): number {
    return this.current ? Math.max(0, this.context.clock.now() - this.current.asOf) : Infinity;
  }

  /** Follows the cluster until the signal aborts. It never rejects. */
  async watch(wake: () => void, signal: AbortSignal): Promise<void> {
    const { name, clock, log } = this.context;
    for (let breaks = 0; !signal.aborted; breaks++) {
      const startedAt = clock.now();
      const cause = await this.followOnce(wake, signal).then(() => 'it ended', messageOf);
      if (signal.aborted) return;
      if (clock.now() - startedAt >= HEALTHY_AFTER_MS) breaks = 0;
      log[breaks === 0 ? 'warn' : 'debug'](`provisioner ${name} lists until its watch is back: ${cause}`);
      await clock.sleep(Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** breaks), signal).catch(() => undefined);
    }
  }

  private async followOnce(wake: () => void, signal: AbortSignal): Promise<void> {
    const session = new AbortController();
    const end = (): void => {
      this.current = undefined;
      session.abort();
    };
    let synchronised = (): void => undefined;
    const firstState = new Promise<void>((resolve) => (synchronised = resolve));
    const publish: Publish<State> = (state, asOf) => {
      if (session.signal.aborted) return;
      this.current = { state, asOf };
      synchronised();
      void this.wakeForNewWork(wake);
    };
    signal.addEventListener('abort', end);
    try {
      await Promise.race([this.source.follow(publish, session.signal), this.untilSilent(firstState, session.signal)]);
    } finally {
      signal.removeEventListener('abort', end);
      end();
    }
  }

  /** A connection can die with no sign of it, so silence counts as a break. */
  private async untilSilent(firstState: Promise<void>, signal: AbortSignal): Promise<void> {
    const { maxLagMs } = this.source;
    await withDeadline({ what: 'the first reading', ms: LONGEST_SYNC_MS, signal }, (bounded) =>
      unlessAborted(firstState, bounded),
    );
    // A slow first reading is old when it arrives, and its watch needs time to catch up.
    do await this.context.clock.sleep(maxLagMs, signal);
    while (this.lagMs() <= maxLagMs);
    throw new Error('it has gone silent');
  }

  private async wakeForNewWork(wake: () => void): Promise<void> {
    if (this.gathering) return;
    this.gathering = true;
    await this.context.clock.sleep(GATHER_MS);
    this.gathering = false;
    if (!this.current) return;
    const known = this.waiting;
    this.waiting = new Set(this.source.waiting(this.current.state));
    if ([...this.waiting].some((id) => !known.has(id))) wake();
  }
}
