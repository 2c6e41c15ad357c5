import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import type { Reply } from '../faults.js';

export type Service = 'ec2' | 'autoscaling' | 'cloudformation' | 'eks' | 'pricing' | 'sqs';
export type Tags = Record<string, string>;

export interface StandInRequest {
  service: Service;
  action: string;
  /** The form as nested objects and lists of text; for EKS the path's parts, the query and the JSON body; or the JSON. */
  input: Record<string, unknown>;
  headers: IncomingHttpHeaders;
}

/** Every other code comes with 400. */
const STATUSES: Record<string, number> = {
  AuthFailure: 401,
  DryRunOperation: 412,
  AccessDenied: 403,
  AccessDeniedException: 403,
  InvalidClientTokenId: 403,
  InvalidSignatureException: 403,
  SignatureDoesNotMatch: 403,
  UnauthorizedOperation: 403,
  UnrecognizedClientException: 403,
  ResourceNotFoundException: 404,
  ResourceInUseException: 409,
  TooManyRequestsException: 429,
  InsufficientInstanceCapacity: 500,
  InternalError: 500,
  ResourceContention: 500,
  RequestLimitExceeded: 503,
  Unavailable: 503,
};

/** What differs between the services. */
export const DIALECTS = {
  ec2: { version: '2016-11-15', throttled: 'RequestLimitExceeded', invalid: 'InvalidParameterValue' },
  autoscaling: { version: '2011-01-01', throttled: 'Throttling', invalid: 'ValidationError' },
  cloudformation: { version: '2010-05-15', throttled: 'Throttling', invalid: 'ValidationError' },
  eks: { version: undefined, throttled: 'TooManyRequestsException', invalid: 'InvalidParameterException' },
  pricing: { version: 'AWSPriceListService', throttled: 'ThrottlingException', invalid: 'InvalidParameterException' },
  sqs: { version: 'AmazonSQS', throttled: 'RequestThrottled', invalid: 'InvalidParameterValue' },
};

/** The services that take and give JSON. Their `version` begins the header that names the action. */
export const JSON_TYPES: Partial<Record<Service, string>> = {
  pricing: 'application/x-amz-json-1.1',
  sqs: 'application/x-amz-json-1.0',
};

/** Thrown by an action to answer with an API error. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    message = `the stand-in says ${code}`,
  ) {
    super(message);
  }

  replyFor(service: Service): Reply {
    const { code: Code, message: Message } = this;
    const status = STATUSES[Code] ?? 400;
    if (service === 'eks') return { status, headers: { 'x-amzn-errortype': Code }, body: { message: Message } };
    const type = JSON_TYPES[service];
    if (type) return { status, headers: { 'Content-Type': type }, body: { __type: Code, message: Message } };
    if (service === 'ec2') return xmlReply(status, { Response: { Errors: { Error: { Code, Message } } } }, 'item');
    return xmlReply(status, { ErrorResponse: { Error: { Type: 'Sender', Code, Message } } }, 'member');
  }
}

function toXml(value: unknown, item: string): string {
  const element = (name: string, content: unknown) => `<${name}>${toXml(content, item)}</${name}>`;
  if (Array.isArray(value)) return value.map((one) => element(item, one)).join('');
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== 'object' || value === null) {
    return String(value).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  }
  return Object.entries(value)
    .map(([name, content]) => (content === undefined ? '' : element(name, content)))
    .join('');
}

function xmlReply(status: number, document: object, item: string): Reply {
  return { status, headers: { 'Content-Type': 'text/xml' }, body: toXml(document, item) };
}

export function successOf({ service, action }: StandInRequest, result: object): Reply {
  if (service === 'eks') return { status: 200, body: result };
  const type = JSON_TYPES[service];
  if (type) return { status: 200, headers: { 'Content-Type': type }, body: result };
  if (service === 'ec2') return xmlReply(200, { [`${action}Response`]: { requestId: 'r', ...result } }, 'item');
  return xmlReply(200, { [`${action}Response`]: { [`${action}Result`]: result } }, 'member');
}

/** `Filter.1.Value.1=a` becomes `{ Filter: [{ Value: ['a'] }] }`. */
export function parseForm(body: string): Record<string, unknown> {
  const root: Record<string, unknown> = {};
  for (const [name, value] of new URLSearchParams(body)) {
    const parts = name.split('.').filter((part) => part !== 'member');
    const keys = parts.map((part) => (/^\d+$/.test(part) ? Number(part) - 1 : part));
    let holder = root;
    for (const [i, key] of keys.slice(0, -1).entries()) {
      holder = (holder[key] ??= typeof keys[i + 1] === 'number' ? [] : {}) as typeof root;
    }
    holder[keys.at(-1)!] = value;
  }
  return root;
}

export const texts = z.array(z.string());
export const flag = z.stringbool();
export const whole = (least: number, most = 100_000) => z.coerce.number().int().min(least).max(most);

export type Action<State> = (state: State, request: StandInRequest) => object;

/** An action that refuses parameters outside its shape. */
export function action<State, Shape extends z.ZodRawShape>(
  shape: Shape,
  run: (state: State, input: z.output<z.ZodObject<Shape>>) => object,
): Action<State> {
  const schema = z.strictObject(shape);
  return (state, { service, input }) => {
    const result = schema.safeParse(input);
    if (result.success) return run(state, result.data);
    const [{ path, message }] = result.error.issues;
    throw new Refusal(DIALECTS[service].invalid, `${path.join('.')}: ${message}`);
  };
}

/** One page, and the token of the next if there is one. */
export function pageOf<Item>(items: Item[], token: string | undefined, size: number): [Item[], string | undefined] {
  if (token !== undefined && !/^from-\d+$/.test(token)) throw new Refusal('InvalidNextToken');
  const start = Number(token?.slice(5) ?? 0);
  return [items.slice(start, start + size), start + size < items.length ? `from-${start + size}` : undefined];
}
