import type { Logger } from 'pino';
import type { z } from 'zod';
import { CodedError, IaasError, kindOf } from '../plugin/errors.js';
import type { PluginContext } from '../plugin/plugin.js';
import { type RetryOptions, withRetry } from '../plugin/retry.js';
import type { Clock } from '../util/clock.js';
import { unlessAborted, withDeadline } from '../util/deadline.js';
import { fieldName } from '../util/input/validate.js';
import { type IaasRequest, reportRequest } from './metrics.js';

export interface Exchange<T> {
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
  private readonly iaas: string;

  constructor(
    readonly settings: Settings,
    { name, clock, log }: PluginContext,
  ) {
    this.iaas = name;
    this.clock = clock;
    this.log = log;
  }

  retry<T>(
    attempt: () => Promise<T>,
    signal: AbortSignal,
    options?: Pick<RetryOptions, 'confirm' | 'except'>,
  ): Promise<T> {
    return withRetry(attempt, { clock: this.clock, signal, ...options });
  }

  protected async exchange<T>({ action, send, errorOf, reply }: Exchange<T>, signal: AbortSignal): Promise<T> {
    const started = performance.now();
    const report = (outcome: IaasRequest['outcome'], code?: string): void =>
      this.report({ iaas: this.iaas, action, outcome, seconds: (performance.now() - started) / 1000 }, code);
    try {
      // An SDK's own time limit does not stop a slowly dripping body, and its signal may not reach all that it waits for.
      const limit = { what: 'it', ms: this.settings.requestTimeout * 1000, signal };
      const body = await withDeadline(limit, (signal) => unlessAborted(send(signal), signal)).catch(
        (error: unknown) => {
          signal.throwIfAborted();
          throw errorOf(error);
        },
      );
      const { data, error } = reply.safeParse(body);
      if (error) {
        const field = fieldName(error.issues[0]?.path ?? []) || 'its body';
        throw new IaasError('retry', `${this.cloud}'s reply to ${action} has the wrong shape, in ${field}`);
      }
      report('ok');
      return data;
    } catch (error) {
      report(kindOf(error) ?? 'aborted', error instanceof CodedError ? error.code : undefined);
      throw error;
    }
  }

  /** `code` is the cloud's own, if it refused. */
  protected report(request: IaasRequest, code: string | undefined): void {
    const coded = code === undefined ? request : { ...request, code };
    this.log.debug(coded, `${this.cloud} request`);
    reportRequest(coded);
  }
}

export const isPassingStatus = (status: number): boolean => status >= 500 || status === 429 || status === 408;

export function inChunks<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

/** What the first pattern that matches stands for. */
export function firstMatch<T>(table: [RegExp, T][], text: string): T | undefined {
  return table.find(([pattern]) => pattern.test(text))?.[1];
}
