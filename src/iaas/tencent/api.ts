import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { z } from 'zod';
import { IaasError } from '../../plugin/errors.js';
import { remember } from '../../util/collections.js';
import { CloudApi } from '../api.js';
import type { Settings } from './config.js';
import { errorOfSdk } from './errors.js';
import { type Page, REPLIES } from './replies.js';

/** The most items in a page and ids in a request. Without a `Limit` there are 20, even for a list of ids. */
export const PAGE_SIZE = 100;
/** Tencent limits each action by the second. A little is left to the account's other tools, and to jitter. */
const PER_SECOND: Record<string, number> = { 'cvm:DescribeInstances': 32 };
const USUAL_PER_SECOND = 8;

/** The package's root would load some 260 services. */
const MODULES = {
  cvm: () => import('tencentcloud-sdk-nodejs/tencentcloud/services/cvm/v20170312/cvm_client.js'),
  as: () => import('tencentcloud-sdk-nodejs/tencentcloud/services/as/v20180419/as_client.js'),
  tke: () => import('tencentcloud-sdk-nodejs/tencentcloud/services/tke/v20180525/tke_client.js'),
  vpc: () => import('tencentcloud-sdk-nodejs/tencentcloud/services/vpc/v20170312/vpc_client.js'),
  tag: () => import('tencentcloud-sdk-nodejs/tencentcloud/services/tag/v20180813/tag_client.js'),
  sts: () => import('tencentcloud-sdk-nodejs/tencentcloud/services/sts/v20180813/sts_client.js'),
};
const IDLE_SOCKET_MS = 5000;

type ServiceName = keyof typeof MODULES;
type ClientOf<Name extends ServiceName> = InstanceType<Awaited<ReturnType<(typeof MODULES)[Name]>>['Client']>;

interface Client {
  request(action: string, input: object, options: { signal: AbortSignal }): Promise<unknown>;
}

/** The SDK signs for the service that the host's first label names, so on Tencent's own domain that label must be it. */
export function urlOf(service: ServiceName, endpoint = 'https://tencentcloudapi.com'): URL {
  const url = new URL(endpoint);
  const [first = '', ...rest] = url.hostname.split('.');
  if (Object.hasOwn(MODULES, first) && rest.length > 0) url.hostname = [service, ...rest].join('.');
  else if (/(^|\.)tencentcloudapi\.com$/.test(url.hostname)) url.hostname = `${service}.${url.hostname}`;
  return url;
}

export async function connect(service: ServiceName, settings: Settings): Promise<Client> {
  const { region, secretId, secretKey, sessionToken: token, requestTimeout } = settings;
  const { protocol, host } = urlOf(service, settings.endpoint);
  // Without an agent of its own the SDK follows http_proxy, whatever no_proxy says.
  const agent = new (protocol === 'http:' ? HttpAgent : HttpsAgent)({ keepAlive: true, timeout: IDLE_SOCKET_MS });
  const httpProfile = { protocol: `${protocol}//`, endpoint: host, reqTimeout: requestTimeout + 1, agent };
  const { Client } = await MODULES[service]();
  return new Client({
    credential: { secretId, secretKey, token },
    region,
    profile: { language: 'en-US', httpProfile },
  });
}

type Action = keyof typeof REPLIES;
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

/** Tencent's services, each connected on first use. */
export class Api extends CloudApi<Settings> {
  protected readonly cloud = 'Tencent';
  private readonly clients = new Map<ServiceName, Promise<Client>>();
  /** When each action's latest requests start. */
  private readonly starts = new Map<Action, number[]>();

  async once<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A>> {
    signal.throwIfAborted();
    const [service, name] = action.split(':') as [ServiceName, string];
    if (this.settings.dryRun && !/^(Describe|Get)/.test(name)) {
      throw new IaasError('fatal', `${action} was not sent, because ${this.settings.nameOf('dryRun')} is true`);
    }
    const client = await remember(this.clients, service, () => connect(service, this.settings));
    await this.pace(action, signal);
    const send = (signal: AbortSignal): Promise<unknown> => client.request(name, input, { signal });
    const { UserData } = input as { UserData?: string };
    const errorOf = (error: unknown): IaasError => errorOfSdk(action, error, this.settings, UserData);
    return this.exchange<unknown>({ action, send, errorOf, reply: REPLIES[action] }, signal) as Promise<Reply<A>>;
  }

  retrying<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A>> {
    return this.retry(() => this.once(action, input, signal), signal);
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

  /** Spreads a burst so that it is not throttled. A library's rate limiter would not run on the injected clock. */
  private async pace(action: Action, signal: AbortSignal): Promise<void> {
    const starts = remember(this.starts, action, () => []);
    const now = this.clock.now();
    const full = starts.length >= (PER_SECOND[action] ?? USUAL_PER_SECOND);
    const start = full ? Math.max(now, (starts.shift() ?? 0) + 1000) : now;
    starts.push(start);
    if (start > now) await this.clock.sleep(start - now, signal);
  }
}
