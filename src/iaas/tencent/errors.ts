import { CodedError, IaasError, type IaasErrorKind } from '../../plugin/errors.js';
import { messageOf } from '../../util/errors.js';
import { truncate } from '../../util/format.js';
import { firstMatch, isPassingStatus } from '../api.js';
import type { Settings } from './config.js';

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

function adviceOn(code: string, action: string, settings: Settings): string | undefined {
  if (DENIED.test(code)) return `allow ${action} in the key's CAM policy`;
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
export function errorOfSdk(action: string, error: unknown, settings: Settings, userData?: string): IaasError {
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
