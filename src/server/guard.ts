import { createHash, timingSafeEqual } from 'node:crypto';
import type { FastifyRequest } from 'fastify';
import { isLoopback } from './config.js';
import { HttpError } from './route.js';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** Needs no token. */
    open?: boolean;
  }
}

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
];

export const SAFETY_HEADERS = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** Throws for a request that may not be served. */
export function admit(request: FastifyRequest, token: string | undefined): void {
  if (token === undefined) return requireLocal(request.headers);
  if (!request.routeOptions.config.open) requireToken(request, token);
}

export function bearerOf({ headers }: FastifyRequest): string {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
}

export function requireToken(request: FastifyRequest, token: string): void {
  const given = bearerOf(request);
  // Digests have one length, so the comparison tells nothing of the token's.
  if (!timingSafeEqual(digest(given), digest(token)))
    throw new HttpError(
      401,
      `the token is ${given ? 'wrong' : 'missing'}; send http.token as "Authorization: Bearer …"`,
    );
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

/** Any page in the operator's browser can send requests to loopback. These two headers give it away. */
function requireLocal({ host = '', origin }: FastifyRequest['headers']): void {
  const [, name = '', port = ''] = /^(.*?)(:\d+)?$/.exec(host) ?? [];
  if (!isLoopback(name)) throw new HttpError(403, 'Host is not a loopback name; set http.token to serve other names');
  if (origin === undefined) return;
  const [, originName = '', originPort = ''] = /^https?:\/\/(.*?)(:\d+)?$/.exec(origin) ?? [];
  if (!isLoopback(originName) || originPort !== port)
    throw new HttpError(403, "Origin is not this server's; set http.token to take requests from elsewhere");
}
