import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import type { z } from 'zod';
import { CodedError, firstMatch, IaasError, type IaasErrorKind } from '../../plugin/errors.js';
import { remember } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { CloudApi, isPassingStatus } from '../api.js';
import type { Settings } from './config.js';
import { DRY_RUN_REPLY, type Page, REPLIES } from './replies.js';

/** The most items in a page and ids in a request. Without a `Limit` there are 20, even for a list of ids. */
export const PAGE_SIZE = 100;
/** Tencent limits each action by the second. A little is left to the account's other tools, and to jitter. */
const PER_SECOND: Record<string, number> = { 'cvm:DescribeInstances': 32 };
const USUAL_PER_SECOND = 8;

export const BUSY =
  /^(ResourceUnavailable\.(AutoScalingGroupInActivity|InstanceInOperation)|ResourceInUse\.ActivityInProgress|MutexOperation|OperationDenied\.InstanceOperationInProgress|UnsupportedOperation\.InstanceState(Pending|Starting|Stopping|Rebooting))/;
const DENIED = /^(AuthFailure\.)?UnauthorizedOperation/;
/** The policy forbids the action, or the endpoint lacks it. */
export const UNSERVED = /^((AuthFailure\.)?UnauthorizedOperation|InvalidAction$)/;

/** The first match holds. A prefix alone misleads: `ResourceInsufficient` covers stock and a group's bounds alike. */
const KINDS: [RegExp, IaasErrorKind][] = [
  [/ClusterNotFound$|^ResourceInsufficient\.\w*(Max|Min)Size$/, 'fatal'],
  [/^(RequestLimitExceeded|InternalError|InternalServerError|ServiceUnavailable)/, 'retry'],
  [BUSY, 'retry'],
  [/^(ResourcesSoldOut|ResourceInsufficient|ResourceUnavailable\.InstanceType$)/, 'capacity'],
  [/\.(InsufficientOffering|InsufficientPrice|NoAvailableIpAddressCountInSubnet)$/, 'capacity'],
  [/^(InstancesQuotaLimitExceeded|LimitExceeded\.\w*Quota|InvalidAccount\.InsufficientBalance)/, 'quota'],
  [/^(InvalidInstanceId\.NotFound|ResourceNotFound\.InstancesNotFound)$/, 'gone'],
  [/^UnsupportedOperation\.InstanceStateTerminat(ing|ed)$/, 'gone'],
];

/** The template key that a code is about. */
const TEMPLATE_KEYS: [RegExp, string][] = [
  [/LaunchTemplate/, 'launchTemplate'],
  [/Image/, 'image'],
  [/InstanceType/, 'type'],
  [/Subnet|Vpc/, 'subnets'],
  [/Zone/, 'zone'],
  [/SecurityGroup/, 'securityGroups'],
  [/KeyPair/, 'keyIds'],
  [/Disk/, 'disk and diskType'],
  [/CamRole/, 'role'],
  [/Tag/, 'tags'],
];

/** For `catch`: names the template key that a refusal is about. */
export function blameTemplate(error: unknown): never {
  if (!(error instanceof CodedError) || error.kind !== 'fatal') throw error;
  const key = firstMatch(TEMPLATE_KEYS, error.code);
  throw key ? new CodedError(error.code, 'fatal', `${error.message}; check the template's ${key}`) : error;
}

/** A failed activity or launch may have a code, and otherwise explains itself in prose. */
export function kindOfFailure(codes: string[], text: string): 'capacity' | 'quota' | 'fatal' {
  const kinds = [...codes, ...text.split(/[^\w.]+/)].map(kindOfCode);
  if (kinds.includes('quota') || /quota|balance|配额|余额/i.test(text)) return 'quota';
  const soldOut = /sold ?out|out of stock|insufficient|售罄|库存/i.test([...codes, text].join(' '));
  return kinds.includes('capacity') || soldOut ? 'capacity' : 'fatal';
}

const kindOfCode = (code: string): IaasErrorKind => firstMatch(KINDS, code) ?? 'fatal';

/** Where a policy must use another name than the request's. */
const CAM_NAMES: Record<string, string> = {
  'vpc:DescribeSubnets': 'vpc:DescribeSubnetEx',
  'vpc:DescribeSecurityGroups': 'cvm:DescribeSecurityGroups',
};

function adviceOn(code: string, action: string, settings: Settings): string | undefined {
  if (DENIED.test(code))
    return `allow ${[action, CAM_NAMES[action] ?? []].flat().join(' and ')} in the key's CAM policy`;
  if (code === 'AuthFailure.SignatureExpire') return "set this host's clock right";
  if (code === 'AuthFailure.TokenFailure') return `renew ${settings.nameOf('sessionToken')}`;
  if (code.startsWith('AuthFailure')) return `check ${settings.nameOf('secretId')} and ${settings.nameOf('secretKey')}`;
  if (/^(UnsupportedRegion|InvalidRegion)/.test(code)) return `check ${settings.nameOf('region')}`;
  if (code.endsWith('ClusterNotFound')) return `check ${settings.nameOf('clusterId')}`;
  return kindOfCode(code) === 'quota' ? "raise the account's quota or balance" : undefined;
}

interface SdkError {
  code?: string;
  httpCode?: number;
  requestId?: string;
}

/** `action` is the request's name in a CAM policy, such as `cvm:RunInstances`. `userData` is kept out of the message. */
function errorOfSdk(action: string, error: unknown, settings: Settings, userData?: string): IaasError {
  const { code, httpCode, requestId } = error as SdkError;
  // Only the SDK's own errors have a request id. A parser's complaint may quote the body.
  const ownError = requestId !== undefined;
  if (httpCode !== undefined) {
    const passing = isPassingStatus(httpCode);
    const advice = passing ? '' : `; check ${settings.nameOf('endpoint')}`;
    return new IaasError(passing ? 'retry' : 'fatal', `Tencent answered ${action} with HTTP ${httpCode}${advice}`);
  }
  if (!ownError && (error as Error).name !== 'DeadlineError') {
    return new IaasError('retry', `Tencent gave an unreadable reply to ${action}`);
  }
  if (!code) return new IaasError('retry', `Tencent gave no answer to ${action}: ${messageOf(error)}`);

  const secrets = [userData, settings.secretKey, settings.sessionToken].filter((secret) => secret !== undefined);
  const said = secrets.reduce((text, secret) => text.replaceAll(secret, '…'), messageOf(error));
  const details = `${truncate(said, 400).replace(/\.$/, '')}${requestId ? `; request ${requestId}` : ''}`;
  const advice = adviceOn(code, action, settings);
  const message = `Tencent refused ${action}: ${code} (${details})${advice ? `; ${advice}` : ''}`;
  return new CodedError(code, kindOfCode(code), message);
}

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

type Client = Pick<ClientOf<ServiceName>, 'request'>;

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
    const { UserData, DryRun } = input as { UserData?: string; DryRun?: boolean };
    const errorOf = (error: unknown): IaasError => errorOfSdk(action, error, this.settings, UserData);
    const reply = DryRun ? DRY_RUN_REPLY : REPLIES[action];
    return this.exchange<unknown>({ action, send, errorOf, reply }, signal) as Promise<Reply<A>>;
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
