import { CodedError, type IaasErrorKind } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import type { Settings } from './settings.js';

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
    /^(Insufficient\w*Capacity|InsufficientFreeAddresses|Unsupported$|SpotMaxPriceTooLow|SpotInstanceTermination)/,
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
  const key = TEMPLATE_KEYS.find(([pattern]) => pattern.test(`${error.code} ${error.message}`))?.[1];
  throw key ? new CodedError(error.code, error.kind, `${error.message}; check the template's ${key}`) : error;
}

export function kindOfCode(code: string): IaasErrorKind | undefined {
  return KINDS.find(([pattern]) => pattern.test(code))?.[1];
}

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
export function errorOfSdk(permission: string, error: unknown, { names }: Settings): CodedError {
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
  const transient = status >= 500 || status === 429 || status === 408 || $metadata?.clockSkewCorrected;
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
