import type { z } from 'zod';
import { hasCode, IaasError, kindOf } from '../../plugin/errors.js';
import type { PluginContext } from '../../plugin/plugin.js';
import { withRetry } from '../../plugin/retry.js';
import { unlessAborted, withDeadline } from '../../util/deadline.js';
import { fieldName } from '../../util/input/validate.js';
import { type IaasRequest, reportRequest } from '../metrics.js';
import { DENIED, errorOfSdk, UNSERVED } from './errors.js';
import type { Page } from './replies.js';
import type { Settings } from './settings.js';

type ActionOf<Sdk> = { [Key in keyof Sdk]: Key extends `${infer Action}Command` ? Action : never }[keyof Sdk];
type InputOf<Sdk, Action extends string> = Sdk[`${Action}Command` & keyof Sdk] extends {
  prototype: { input: infer Input };
}
  ? Input
  : never;

/** An action of the SDK, its input, and the shape that its reply must have. */
type Call<Sdk, Action extends string, T> = [action: Action, input: InputOf<Sdk, Action>, reply: z.ZodType<T>];

export interface Connection<Sdk> {
  sdk: Sdk;
  client: { send(command: never, options: { abortSignal: AbortSignal }): Promise<unknown> };
}

/** One AWS service. It connects on first use, and turns whatever goes wrong into an `IaasError`. */
export class Service<Sdk> {
  private connection?: Promise<Connection<Sdk>>;
  private readonly doneWithout = new Set<string>();

  constructor(
    /** Its prefix in IAM policies. */
    private readonly prefix: string,
    private readonly connect: () => Promise<Connection<Sdk>>,
    private readonly settings: Settings,
    private readonly context: PluginContext,
  ) {}

  async once<Action extends ActionOf<Sdk>, T>(call: Call<Sdk, Action, T>, signal: AbortSignal): Promise<T> {
    signal.throwIfAborted();
    const [name, input, schema] = call;
    const { sdk, client } = await (this.connection ??= this.connect());
    const Command = sdk[`${name}Command` as keyof Sdk] as new (input: unknown) => never;
    const action = `${this.prefix}:${name}`;
    const started = performance.now();
    let outcome: IaasRequest['outcome'] = 'ok';
    try {
      const parsed = schema.safeParse(await this.exchange(action, client, new Command(input), signal));
      if (parsed.success) return parsed.data;
      const field = fieldName(parsed.error.issues[0]?.path ?? []) || 'its body';
      throw new IaasError('retry', `AWS's reply to ${action} has the wrong shape, in ${field}`);
    } catch (error) {
      outcome = kindOf(error) ?? 'aborted';
      throw error;
    } finally {
      const request = { iaas: this.context.name, action, outcome, seconds: (performance.now() - started) / 1000 };
      this.context.log.debug(request, 'AWS request');
      reportRequest(request);
    }
  }

  retrying<Action extends ActionOf<Sdk>, T>(call: Call<Sdk, Action, T>, signal: AbortSignal): Promise<T> {
    return withRetry(() => this.once(call, signal), { clock: this.context.clock, signal });
  }

  /** For a read that only adds a safeguard: `undefined` where the policy forbids it or the endpoint lacks it. */
  ifServed<Action extends ActionOf<Sdk>, T>(call: Call<Sdk, Action, T>, signal: AbortSignal): Promise<T | undefined> {
    const doWithout = (error: unknown): undefined => {
      if (!hasCode(error, DENIED) && !hasCode(error, UNSERVED)) throw error;
      if (!this.doneWithout.has(call[0])) this.context.log.warn(`Going on without an answer: ${error.message}`);
      this.doneWithout.add(call[0]);
      return undefined;
    };
    return withRetry(() => this.once(call, signal).catch(doWithout), { clock: this.context.clock, signal });
  }

  /** The items of every page, however short, or of those up to the first that is `enough`. */
  async all<Action extends ActionOf<Sdk>, T>(
    [action, input, reply]: Call<Sdk, Action, Page<T>>,
    signal: AbortSignal,
    enough: (page: T[]) => boolean = () => false,
  ): Promise<T[]> {
    const items: T[] = [];
    const tokens = new Set<string>();
    for (let NextToken: string | undefined; ;) {
      const page: Page<T> = await this.retrying([action, Object.assign({}, input, { NextToken }), reply], signal);
      items.push(...page.items);
      if (!page.next || enough(page.items)) return items;
      if (tokens.has(page.next)) throw new IaasError('retry', `AWS's pages of ${action} go round in a circle`);
      tokens.add((NextToken = page.next));
    }
  }

  private async exchange(
    action: string,
    client: Connection<Sdk>['client'],
    command: never,
    signal: AbortSignal,
  ): Promise<unknown> {
    try {
      // The SDK's own time limit ends with the headers, and its signal does not reach the search for credentials.
      return await withDeadline({ what: 'it', ms: this.settings.requestTimeoutMs, signal }, (abortSignal) =>
        unlessAborted(client.send(command, { abortSignal }), abortSignal),
      );
    } catch (error) {
      signal.throwIfAborted();
      throw errorOfSdk(action, error, this.settings);
    }
  }
}
