import { createHash, createHmac } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { Refusal, type Service } from './protocol.js';

const AUTHORIZATION = /^AWS4-HMAC-SHA256 Credential=([^/]+)\/([^,]+), SignedHeaders=([^,]+), Signature=(\w+)$/;
/** The codes for an unknown key and for a wrong signature. */
const CODES: Record<Service, [string, string]> = {
  ec2: ['AuthFailure', 'AuthFailure'],
  autoscaling: ['InvalidClientTokenId', 'SignatureDoesNotMatch'],
  cloudformation: ['InvalidClientTokenId', 'SignatureDoesNotMatch'],
  eks: ['UnrecognizedClientException', 'InvalidSignatureException'],
  pricing: ['UnrecognizedClientException', 'InvalidSignatureException'],
  sqs: ['InvalidClientTokenId', 'SignatureDoesNotMatch'],
};

const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');
const hmac = (key: string | Buffer, text: string) => createHmac('sha256', key).update(text).digest();
const encode = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (one) => `%${one.charCodeAt(0).toString(16).toUpperCase()}`);

/** The service in the credential scope, which lets one port serve them all. */
export function serviceOf({ headers }: IncomingMessage): Service {
  const service = AUTHORIZATION.exec(headers.authorization ?? '')?.[2].split('/')[2] ?? '';
  return service in CODES ? (service as Service) : 'ec2';
}

function canonicalRequest({ method, url = '/', headers }: IncomingMessage, signedHeaders: string, body: string) {
  const [path, query] = url.split('?');
  const pairs = [...new URLSearchParams(query)].map((pair) => pair.map(encode).join('='));
  const lines = signedHeaders.split(';').map((name) => `${name}:${String(headers[name]).replace(/\s+/g, ' ')}\n`);
  const canonicalPath = path.split('/').map(encode).join('/');
  return [method, canonicalPath, pairs.sort().join('&'), lines.join(''), signedHeaders, sha256(body)].join('\n');
}

/** Checks Signature Version 4. */
export function verifySignature(
  message: IncomingMessage,
  body: string,
  account: { region: string; accessKeyId: string; secretAccessKey: string },
) {
  const service = serviceOf(message);
  const [unknownKey, wrongSignature] = CODES[service];
  const [, keyId, , signedHeaders, signature] = AUTHORIZATION.exec(message.headers.authorization ?? '') ?? [];
  if (keyId !== account.accessKeyId) throw new Refusal(unknownKey, 'The access key is not known.');

  const time = String(message.headers['x-amz-date']);
  const scope = [time.slice(0, 8), service === 'pricing' ? 'us-east-1' : account.region, service, 'aws4_request'];
  const canonical = canonicalRequest(message, signedHeaders, body);
  const key = scope.reduce<string | Buffer>(hmac, `AWS4${account.secretAccessKey}`);
  const expected = hmac(key, ['AWS4-HMAC-SHA256', time, scope.join('/'), sha256(canonical)].join('\n'));
  // As in AWS, the complaint quotes the request, session token included.
  if (signature !== expected.toString('hex')) throw new Refusal(wrongSignature, `Expected to sign: ${canonical}`);
}
