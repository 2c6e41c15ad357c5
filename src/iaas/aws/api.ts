import type { z } from 'zod';
import { CodedError, firstMatch, hasCode, IaasError, type IaasErrorKind } from '../../plugin/errors.js';
import { remember } from '../../util/collections.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { CloudApi, isPassingStatus } from '../api.js';
import type { Settings } from './config.js';
import { type Page, REPLIES } from './replies.js';

/** The SDK appends `Fault` to some of Auto Scaling's codes. */
export const BUSY = /^(ScalingActivityInProgress|InstanceRefreshInProgress|ResourceInUse)/;
export const THROTTLED = /^(RequestLimitExceeded|Throttling|TooManyRequests|ResourceContention)/;
export const DENIED = /^(UnauthorizedOperation|AccessDenied)/;
/** How an emulator says that it lacks an action or a filter. AWS's own errors always have a code. */
export const UNSERVED = /^(InvalidAction|HTTP 50[01])$/;

const BAD_CREDENTIALS =
  /^(AuthFailure|InvalidClientTokenId|UnrecognizedClient|SignatureDoesNotMatch|InvalidSignature|IncompleteSignature|ExpiredToken)/;

/** By code before status, because a stock-out comes as a 500. The first match holds. */
const KINDS: [RegExp, IaasErrorKind][] = [
  [THROTTLED, 'retry'],
  [/^(RequestExpired|RequestTimeout)/, 'retry'],
  [/^(Internal(Error|Failure)|(Service)?Unavailable|ServerException|IncorrectInstanceState)/, 'retry'],
  [BUSY, 'retry'],
  [
    /^(Insufficient\w*Capacity|InsufficientFreeAddresses|UnfulfillableCapacity|Unsupported$|SpotMaxPriceTooLow|SpotInstanceTermination)/,
    'capacity',
  ],
  [/^(\w*LimitExceeded|MaxSpotInstanceCountExceeded)/, 'quota'],
  [/^InvalidInstanceID\.NotFound/, 'gone'],
];

/** The template key that an error is about, by its code and message. */
const TEMPLATE_KEYS: [RegExp, string][] = [
  [/^InvalidAMIID/, 'image'],
  [/^InvalidSubnet/, 'subnets'],
  [/^Invalid(Security)?Group/, 'securityGroups'],
  [/^InvalidKeyPair/, 'keyName'],
  [/^InvalidLaunchTemplate\S*Version/, 'launchTemplateVersion'],
  [/^InvalidLaunchTemplate/, 'launchTemplate'],
  [/^InvalidBlockDeviceMapping/, 'disk'],
  [/^InvalidParameter.*iamInstanceProfile/i, 'instanceProfile'],
  [/^InvalidParameter.*architecture/i, 'type and image'],
  [/^InvalidParameter.*instance ?type/i, 'type'],
  [/^InvalidParameter.*availability ?zone/i, 'zone'],
];

/** For `catch`: adds the template key that AWS's refusal is about. */
export function blameTemplate(error: unknown): never {
  if (!(error instanceof CodedError)) throw error;
  const key = firstMatch(TEMPLATE_KEYS, `${error.code} ${error.message}`);
  throw key ? new CodedError(error.code, error.kind, `${error.message}; check the template's ${key}`) : error;
}

export const kindOfCode = (code: string): IaasErrorKind | undefined => firstMatch(KINDS, code);

/** A scaling activity, an update or a health issue explains itself in prose. */
export function kindOfReason(text: string): IaasErrorKind {
  if (/limit ?(exceeded|reached)|(vCPU|instance) limit|quota|spot ?instance ?count ?exceeded/i.test(text))
    return 'quota';
  const soldOut = /sufficient|(no|not enough) .*(capacity|addresses)|unfulfillable|not supported in|price.*low/i;
  return soldOut.test(text) ? 'capacity' : 'fatal';
}

interface SdkError {
  name?: string;
  $fault?: string;
  $metadata?: { httpStatusCode?: number; clockSkewCorrected?: boolean };
  $response?: { statusCode?: number; headers?: Record<string, string> };
}

/** `permission` is the request's name in an IAM policy, such as `ec2:RunInstances`. */
function errorOfSdk(permission: string, error: unknown, { names }: Settings): CodedError {
  const { name = '', $fault, $metadata, $response } = error as SdkError;
  const status = $metadata?.httpStatusCode ?? $response?.statusCode;
  const said = truncate(messageOf(error), 400).replace(/\.$/, '');
  if (/^(Credentials|Token)ProviderError$/.test(name)) {
    return new CodedError(name, 'fatal', `There are no AWS credentials (${said}); check ${names.credentials}`);
  }
  if (status === undefined || status < 300) {
    // A parser's complaint may quote the body, which may hold user data.
    const what = status === undefined ? `no answer to ${permission}: ${said}` : `an unreadable reply to ${permission}`;
    return new CodedError(name, 'retry', `AWS gave ${what}`);
  }

  // The SDK makes these names up for a reply without a code.
  const fromAws = $fault !== undefined && !/^(Unknown|NotFound)$/.test(name);
  const code = fromAws ? name : `HTTP ${status}`;
  const transient = isPassingStatus(status) || $metadata?.clockSkewCorrected;
  const kind = kindOfCode(code) ?? (transient ? 'retry' : 'fatal');
  const retryAfterMs = Number($response?.headers?.['retry-after']) * 1000 || undefined;
  const refusal = (details: string): CodedError =>
    new CodedError(code, kind, `AWS refused ${permission}: ${code}${details}`, retryAfterMs);
  if (!fromAws) return refusal(kind === 'fatal' ? `; check ${names.endpoint}` : '');
  // A complaint about a signature quotes the request, session token included.
  if (BAD_CREDENTIALS.test(code))
    return refusal(`; check ${names.credentials}; and that the account may use ${names.region}`);
  if (DENIED.test(code)) return refusal(` (${said}); allow ${permission} in the IAM policy`);
  return refusal(` (${said})${kind === 'quota' ? '; ask for a higher limit in Service Quotas' : ''}`);
}

/** By their prefix in IAM policies. Each SDK is imported when its service is first called. */
const SERVICES = {
  ec2: async () => (await import('@aws-sdk/client-ec2')).EC2,
  autoscaling: async () => (await import('@aws-sdk/client-auto-scaling')).AutoScaling,
  cloudformation: async () => (await import('@aws-sdk/client-cloudformation')).CloudFormation,
  eks: async () => (await import('@aws-sdk/client-eks')).EKS,
  pricing: async () => (await import('@aws-sdk/client-pricing')).Pricing,
  sqs: async () => (await import('@aws-sdk/client-sqs')).SQS,
};

type Service = keyof typeof SERVICES;
type ClientOf<S extends Service> = InstanceType<Awaited<ReturnType<(typeof SERVICES)[S]>>>;
type Method = (input: unknown, options: { abortSignal: AbortSignal }) => Promise<unknown>;
type Action = keyof typeof REPLIES;
type Input<A extends Action> = A extends `${infer S extends Service}:${infer Name}`
  ? ClientOf<S>[Uncapitalize<Name> & keyof ClientOf<S>] extends (input: infer Request, ...rest: never[]) => unknown
    ? Request
    : never
  : never;
type Reply<A extends Action> = z.output<(typeof REPLIES)[A]>;
type Item<A extends Action> = Reply<A> extends Page<infer T> ? T : never;

/**
 * AWS's services. The SDK's retries would bypass the clock and the metrics. Its paginators call the client themselves,
 * past the time limit and the check of replies, and go on for ever if the pages go round in a circle.
 */
export class Api extends CloudApi<Settings> {
  protected readonly cloud = 'AWS';
  readonly region = this.settings.region;
  private readonly clients = new Map<Service, Promise<object>>();
  private readonly doneWithout = new Set<Action>();

  async once<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A>> {
    signal.throwIfAborted();
    const [service, name] = action.split(':') as [Service, string];
    const client = await remember(this.clients, service, () => this.connect(service));
    const method = Reflect.get(client, name.charAt(0).toLowerCase() + name.slice(1)) as Method;
    const send = (abortSignal: AbortSignal): Promise<unknown> => method.call(client, input, { abortSignal });
    const errorOf = (error: unknown): IaasError => errorOfSdk(action, error, this.settings);
    return this.exchange<unknown>({ action, send, errorOf, reply: REPLIES[action] }, signal) as Promise<Reply<A>>;
  }

  retrying<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A>> {
    return this.retry(() => this.once(action, input, signal), signal);
  }

  /** For a read that only adds a safeguard: `undefined` where the policy forbids it or the endpoint lacks it. */
  ifServed<A extends Action>(action: A, input: Input<A>, signal: AbortSignal): Promise<Reply<A> | undefined> {
    const doWithout = (error: unknown): undefined => {
      if (!hasCode(error, DENIED) && !hasCode(error, UNSERVED)) throw error;
      if (!this.doneWithout.has(action)) this.log.warn(`Going on without an answer: ${error.message}`);
      this.doneWithout.add(action);
    };
    return this.retry(() => this.once(action, input, signal).catch(doWithout), signal);
  }

  /** The items of every page, however short, or of those up to the first that has an item that `isLast`. */
  async all<A extends Action>(
    action: A,
    input: Input<A>,
    signal: AbortSignal,
    isLast?: (item: Item<A>) => boolean,
  ): Promise<Item<A>[]> {
    const items: Item<A>[] = [];
    const tokens = new Set<string>();
    for (let NextToken: string | undefined; ;) {
      const page = (await this.retrying(action, Object.assign({}, input, { NextToken }), signal)) as Page<Item<A>>;
      items.push(...page.items);
      if (!page.next || (isLast && page.items.some(isLast))) return items;
      if (tokens.has(page.next)) throw new IaasError('retry', `AWS's pages of ${action} go round in a circle`);
      tokens.add((NextToken = page.next));
    }
  }

  private async connect(service: Service): Promise<object> {
    // The warning is about later releases than the pinned ones.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    const { endpoint, profile, accessKeyId, secretAccessKey, sessionToken } = this.settings;
    // The price list of every region is served from a few.
    const pricingRegion = this.region.startsWith('cn-') ? 'cn-northwest-1' : 'us-east-1';
    const region = service === 'pricing' ? pricingRegion : this.region;
    const credentials = accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined;
    return new (await SERVICES[service]())({ region, endpoint, profile, credentials, maxAttempts: 1 });
  }
}
