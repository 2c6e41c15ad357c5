import type { Logger } from 'pino';
import type { z } from 'zod';
import { CodedError, IaasError, kindOf } from '../plugin/errors.js';
import type { PluginContext } from '../plugin/plugin.js';
import { type RetryOptions, withRetry } from '../plugin/retry.js';
import type { Clock } from '../util/clock.js';
import { unlessAborted, withDeadline } from '../util/deadline.js';
import { fieldName } from '../util/input/validate.js';
import { type IaasRequest, reportRequest } from './metrics.js';

interface Exchange<T> {
  /** Its name in messages and metrics. */
  action: string;
  send: (signal: AbortSignal) => Promise<unknown>;
  /** Explains what `send` threw, or that it ran out of time. */
  errorOf: (error: unknown) => IaasError;
  /** SDKs check no reply: an empty or foreign body resolves with every field undefined. */
  reply: z.ZodType<T>;
}

/** What the clouds' clients share: each request has a time limit, is counted, and fails with an `IaasError`. */
export abstract class CloudApi<Settings extends { requestTimeout: number }> {
  /** The cloud's name in messages. */
  protected abstract readonly cloud: string;
  readonly clock: Clock;
  readonly log: Logger;

  constructor(
    readonly settings: Settings,
    private readonly context: PluginContext,
  ) {
    this.clock = context.clock;
    this.log = context.log;
  }

  retry<T>(attempt: () => Promise<T>, signal: AbortSignal, options?: Omit<RetryOptions, 'clock'>): Promise<T> {
    return withRetry(attempt, { clock: this.clock, signal, ...options });
  }

  protected async exchange<T>({ action, send, errorOf, reply }: Exchange<T>, signal: AbortSignal): Promise<T> {
    const started = performance.now();
    const request: IaasRequest = { iaas: this.context.name, action, outcome: 'ok', seconds: 0 };
    // An SDK's own time limit does not stop a slowly dripping body, and its signal may not reach all that it waits for.
    const limit = { what: 'it', ms: this.settings.requestTimeout * 1000, signal };
    const explain = (error: unknown): never => {
      signal.throwIfAborted();
      throw errorOf(error);
    };
    try {
      const body = await withDeadline(limit, (signal) => unlessAborted(send(signal), signal)).catch(explain);
      const { data, error } = reply.safeParse(body);
      if (!error) return data;
      const field = fieldName(error.issues[0]?.path ?? []) || 'its body';
      throw new IaasError('retry', `${this.cloud}'s reply to ${action} has the wrong shape, in ${field}`);
    } catch (error) {
      request.outcome = kindOf(error) ?? 'aborted';
      if (error instanceof CodedError) request.code = error.code;
      throw error;
    } finally {
      this.report({ ...request, seconds: (performance.now() - started) / 1000 });
    }
  }

  protected report(request: IaasRequest): void {
    this.log.debug(request, `${this.cloud} request`);
    reportRequest(request);
  }
}

export const isPassingStatus = (status: number): boolean => status >= 500 || status === 429 || status === 408;

export function inChunks<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}
