import type { Clock } from '../util/clock.js';
import { IaasError } from './errors.js';

const MOST_ATTEMPTS = 5;
const FIRST_WAIT_MS = 500;
/** A longer wait is left to a later pass, so that a pool does not hang on it. */
const LONGEST_WAIT_MS = 60_000;

export interface RetryOptions {
  clock: Clock;
  signal?: AbortSignal;
  onRetry?: (error: IaasError, waitMs: number) => void;
  /** Errors that the caller deals with itself. */
  except?: (error: IaasError) => boolean;
  /** Awaited before each try, as part of it. */
  confirm?: () => Promise<void>;
}

/**
 * The one retry policy: errors of the kind `retry` only, doubling with jitter, never sooner than the cloud asks.
 * p-retry sleeps on its own timer, and drops the result of a call that succeeds as its signal aborts.
 */
export async function withRetry<T>(
  call: () => Promise<T>,
  { clock, signal, onRetry, except, confirm }: RetryOptions,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    signal?.throwIfAborted();
    try {
      if (confirm) await confirm();
      return await call();
    } catch (error) {
      if (!(error instanceof IaasError) || error.kind !== 'retry' || attempt === MOST_ATTEMPTS || except?.(error))
        throw error;
      const ceiling = FIRST_WAIT_MS * 2 ** (attempt - 1);
      const waitMs = Math.max(error.retryAfterMs ?? 0, ceiling / 2) + (Math.random() * ceiling) / 2;
      if (waitMs > LONGEST_WAIT_MS + ceiling) throw error;
      onRetry?.(error, waitMs);
      await clock.sleep(waitMs, signal);
    }
  }
}
