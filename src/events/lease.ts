import { setMaxListeners } from 'node:events';
import type { ObjectId } from 'mongodb';
import type { Clock } from '../util/clock.js';
import type { EventStore } from './store.js';

/** Often enough for a cancel to be noticed soon. */
const LONGEST_REFRESH_MS = 1000;

/** The holder must stop at once and leave its work as it stands, for the next holder. */
export class InterruptedError extends Error {
  override name = 'InterruptedError';
}

export class LeaseLostError extends InterruptedError {
  override name = 'LeaseLostError';

  constructor() {
    super('interrupted: this process lost the lease');
  }
}

/** The holder must undo what it has not finished. */
export class CancelledError extends Error {
  override name = 'CancelledError';
}

export interface LeaseOptions {
  events: EventStore;
  clock: Clock;
  leaseMs: number;
  shutdown: AbortSignal;
}

/** Keeps an event's lease alive, and tells its holder when to stop. */
export class Lease {
  private readonly working = new AbortController();
  private readonly holding = new AbortController();
  private readonly ended = new AbortController();
  /** Aborts on a cancel, a shutdown or a lost lease. */
  readonly signal: AbortSignal = this.working.signal;
  /** For what a cancel must not stop, such as an undo or a destroy: aborts only on a shutdown or a lost lease. */
  readonly heldSignal: AbortSignal = this.holding.signal;

  constructor(
    private readonly id: ObjectId,
    private readonly options: LeaseOptions,
  ) {
    setMaxListeners(0, this.signal, this.heldSignal);
    const stop = (): void => this.interrupt(new InterruptedError('interrupted: poolscale was stopped'));
    if (options.shutdown.aborted) stop();
    options.shutdown.addEventListener('abort', stop);
    void this.keepAlive().finally(() => options.shutdown.removeEventListener('abort', stop));
  }

  /** Rejects unless the lease holds, and will for its whole length. */
  async fence(): Promise<void> {
    this.heldSignal.throwIfAborted();
    await this.refresh();
    this.heldSignal.throwIfAborted();
  }

  get lost(): boolean {
    return this.heldSignal.reason instanceof LeaseLostError;
  }

  lose(): LeaseLostError {
    const error = new LeaseLostError();
    this.interrupt(error);
    return error;
  }

  end(): void {
    this.ended.abort();
  }

  private interrupt(reason: InterruptedError): void {
    this.holding.abort(reason);
    this.working.abort(reason);
  }

  private async refresh(): Promise<void> {
    const event = await this.options.events.refresh(this.id, this.options.leaseMs);
    if (!event) this.lose();
    else if (event.cancelledBy) this.working.abort(new CancelledError(`cancelled by ${event.cancelledBy}`));
  }

  private async keepAlive(): Promise<void> {
    const { clock, leaseMs } = this.options;
    let refreshedAt = clock.now();
    let refreshing = false;
    while (!this.lost) {
      await clock.sleep(Math.min(LONGEST_REFRESH_MS, leaseMs / 4), this.ended.signal).catch(() => undefined);
      if (this.ended.signal.aborted) return;
      const now = clock.now();
      // With the database away nothing says that the lease is lost, but by now it is.
      if (now - refreshedAt > leaseMs) this.lose();
      if (refreshing) continue;
      refreshing = true;
      this.refresh()
        .then(() => (refreshedAt = now))
        .catch(() => undefined)
        .finally(() => (refreshing = false));
    }
  }
}
