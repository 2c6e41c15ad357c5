import type { z } from 'zod';
import { CodedError, IaasError, kindOf } from '../../plugin/errors.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import type { Clock } from '../../util/clock.js';
import { remember } from '../../util/collections.js';
import { unlessAborted, withDeadline } from '../../util/deadline.js';
import { fieldName } from '../../util/input/validate.js';
import { type IaasRequest, reportRequest } from '../metrics.js';
import { type Client, type ClientOf, connect, type ServiceName } from './clients.js';
import { errorOfSdk } from './errors.js';
import { type Page, REPLIES } from './replies.js';
import type { Settings } from './settings.js';

/** The most items in a page and ids in a request. Without a `Limit` there are 20, even for a list of ids. */
const PAGE_SIZE = 100;

export type Action = keyof typeof REPLIES;
export type Reply<A extends Action> = z.output<(typeof REPLIES)[A]>;
export type Input<A extends Action> = A extends `${infer Service extends ServiceName}:${infer Name}`
  ? ClientOf<Service>[Name & keyof ClientOf<Service>] extends (input: infer Request) => unknown
    ? [NonNullable<Request>] extends [never]
      ? object
      : NonNullable<Request>
    : never
  : never;
type PagedAction = { [A in Action]: Reply<A> extends Page<unknown> ? A : never }[Action];
type Item<A extends Action> = Reply<A> extends Page<infer T> ? T : never;

export const filter = (Name: string, value: string): { Name: string; Values: string[] } => ({ Name, Values: [value] });

export function inChunks<T>(items: T[], size = PAGE_SIZE): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) => items.slice(i * size, (i + 1) * size));
}

/** Tencent's services, each connected on first use. Whatever goes wrong becomes an `IaasError`. */
export class Api {
  private readonly clients = new Map<ServiceName, Promise<Client>>();
  private readonly pacer: Pacer;

  constructor(
    readonly settings: Settings,
    readonly context: PluginContext,
  ) {
    this.pacer = new Pacer(context.clock);
  }

  async once<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A>> {
    signal.throwIfAborted();
    const [service, name] = action.split(':') as [ServiceName, string];
    if (this.settings.dryRun && !/^(Describe|Get)/.test(name)) {
      throw new IaasError('fatal', `${action} was not sent, because ${this.settings.nameOf('dryRun')} is true`);
    }
    const client = await remember(this.clients, service, () => connect(service, this.settings));
    await this.pacer.turn(action, signal);
    return this.counted(action, async () => {
      const ms = this.settings.requestTimeout * 1000;
      const body = await withDeadline({ what: 'it', ms, signal }, (signal) =>
        unlessAborted(client.request(name, input, { signal }), signal),
      ).catch((error: unknown) => {
        signal.throwIfAborted();
        throw errorOfSdk(action, error, this.settings, (input as { UserData?: string }).UserData);
      });
      const { data, error } = REPLIES[action].safeParse(body);
      if (!error) return data as Reply<A>;
      const field = fieldName(error.issues[0]?.path ?? []) || 'its body';
      throw new IaasError('retry', `Tencent's reply to ${action} has the wrong shape, in ${field}`);
    });
  }

  retrying<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A>> {
    return this.retry(() => this.once(action, input, signal), signal);
  }

  retry<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
    return withRetry(attempt, { clock: this.context.clock, signal });
  }

  /** Every page. Pages go by offset, so a list that changes between two of them is read again from its start. */
  all<A extends PagedAction>(action: A, input: Input<A>, signal: AbortSignal): Promise<Item<A>[]> {
    return this.retry(async () => {
      const items: Item<A>[] = [];
      const ids: string[] = [];
      for (let total: number | undefined; total === undefined || items.length < total;) {
        const paged = { ...input, Offset: items.length, Limit: PAGE_SIZE } as Input<A>;
        const page = (await this.once(action, paged, signal)) as Page<Item<A>>;
        items.push(...page.items);
        ids.push(...page.ids);
        total ??= page.total;
        const stalled = page.items.length === 0 && items.length < total;
        if (page.total !== total || stalled || new Set(ids).size < ids.length) {
          throw new IaasError('retry', `Tencent's pages of ${action} do not add up to its total`);
        }
      }
      return items;
    }, signal);
  }

  private async counted<T>(action: Action, send: () => Promise<T>): Promise<T> {
    const since = performance.now();
    const request: IaasRequest & { code?: string } = { iaas: this.context.name, action, outcome: 'ok', seconds: 0 };
    try {
      return await send();
    } catch (error) {
      request.outcome = kindOf(error) ?? 'aborted';
      if (error instanceof CodedError) request.code = error.code;
      throw error;
    } finally {
      request.seconds = (performance.now() - since) / 1000;
      this.context.log.debug(request, 'Tencent request');
      reportRequest(request);
    }
  }
}

/** Tencent limits each action by the second. A little is left to the account's other tools, and to jitter. */
const PER_SECOND: Record<string, number> = { 'cvm:DescribeInstances': 32 };
const USUAL_PER_SECOND = 8;

/** Spreads a burst of requests so that it is not throttled. */
export class Pacer {
  /** When each action's latest requests start. */
  private readonly starts = new Map<string, number[]>();

  constructor(private readonly clock: Clock) {}

  async turn(action: string, signal: AbortSignal): Promise<void> {
    const starts = remember(this.starts, action, () => []);
    const now = this.clock.now();
    const full = starts.length >= (PER_SECOND[action] ?? USUAL_PER_SECOND);
    const start = full ? Math.max(now, (starts.shift() ?? 0) + 1000) : now;
    starts.push(start);
    if (start > now) await this.clock.sleep(start - now, signal);
  }
}
