import { formatDuration } from './format.js';

export class DeadlineError extends Error {
  override name = 'DeadlineError';
}

const deadlines = new WeakMap<AbortSignal, number>();

/** How long until a signal of `withDeadline` aborts at the latest, by its own limit or one around it. */
export function msLeft(signal: AbortSignal | undefined): number {
  return ((signal && deadlines.get(signal)) ?? Infinity) - performance.now();
}

/** Settles as `work` does, or rejects with the signal's reason as soon as it aborts. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort, { once: true });
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Settles as `work` does, or resolves to `undefined` after `ms`. The work goes on. */
export function unlessSlow<T>(work: Promise<T>, ms: number): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Runs `work` with a signal that aborts with `parent` or after `ms`, and waits for it to wind down.
 * `AbortSignal.any` is avoided: on Node 20 it leaks on a long-lived parent and can drop a timeout.
 */
export async function withDeadline<T>(
  { what, ms, signal: parent }: { what: string; ms: number; signal?: AbortSignal },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent?.throwIfAborted();
  const controller = new AbortController();
  deadlines.set(controller.signal, performance.now() + Math.min(ms, msLeft(parent)));
  const follow = (): void => controller.abort(parent?.reason);
  const expire = (): void => controller.abort(new DeadlineError(`${what} took over ${formatDuration(ms / 1000)}`));
  const timer = setTimeout(expire, ms);
  parent?.addEventListener('abort', follow, { once: true });
  try {
    return await work(controller.signal);
  } catch (error) {
    controller.signal.throwIfAborted();
    throw error;
  } finally {
    clearTimeout(timer);
    parent?.removeEventListener('abort', follow);
  }
}

/** One time limit for many waits at once, since a timer and a listener for each of a thousand pools add up. */
export class SharedDeadline {
  private waits = 0;
  private running?: { expired: Promise<unknown>; end: () => void };

  constructor(private readonly bound: Parameters<typeof withDeadline>[0]) {}

  /** Settles as `work` does, unless the signal aborts or the time runs out. That starts when a wait finds no other. */
  async on<T>(work: Promise<T>): Promise<T> {
    const { expired, end } = (this.running ??= this.start());
    this.waits++;
    try {
      return await Promise.race([work, expired as Promise<never>]);
    } finally {
      if (--this.waits === 0) {
        this.running = undefined;
        end();
      }
    }
  }

  private start(): NonNullable<SharedDeadline['running']> {
    let end = (): void => undefined;
    const ended = new Promise<void>((resolve) => (end = resolve));
    return { expired: withDeadline(this.bound, (signal) => unlessAborted(ended, signal)), end };
  }
}
