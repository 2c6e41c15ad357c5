import { getStreamAsBuffer, MaxBufferError } from 'get-stream';
import { z } from 'zod';
import { withDeadline } from '../../util/deadline.js';
import { attempt, messageOf } from '../../util/errors.js';
import { formatSize } from '../../util/format.js';
import { decoded } from '../../util/secret-parts.js';

export const MOST_BYTES = 8 * 1024 * 1024;

export const httpUrl = z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' });

export class TooLongError extends Error {}

export interface Request {
  /** How messages name the server. The URL may hold a token, so none repeats it. */
  what: string;
  url: string | URL;
  headers: Record<string, string>;
  /** In seconds. */
  timeout: number;
  method?: string;
  /** Sent as JSON. */
  body?: object;
}

export interface Reply extends Pick<Response, 'ok' | 'status' | 'headers'> {
  text: string;
}

/** The whole reply, of any status. A user and password in the URL are sent as basic authentication. */
export function send(request: Request, signal: AbortSignal): Promise<Reply> {
  const { what, method, timeout } = request;
  return withDeadline({ what, ms: timeout * 1000, signal }, async (bounded) => {
    const url = new URL(request.url);
    // Its error would quote the value.
    const headers = attempt(() => new Headers(request.headers));
    if (!headers) throw new Error('a header has a character that HTTP does not allow, such as a line break; remove it');
    if ((url.username || url.password) && !headers.has('authorization'))
      headers.set('authorization', `Basic ${basicLogin(url)}`);
    url.username = url.password = '';
    if (request.body) headers.set('content-type', 'application/json');
    const body = request.body && JSON.stringify(request.body);
    // A redirect could take the headers to another host.
    const options = { method, headers, body, redirect: 'manual', signal: bounded } as const;
    const response = await fetch(url, options).catch((error: unknown) => {
      throw new Error(`${what} could not be fetched: ${messageOf((error instanceof Error && error.cause) || error)}`);
    });
    const reading = response.body && getStreamAsBuffer(response.body, { maxBuffer: MOST_BYTES });
    const bytes = await reading?.catch((error: unknown) => {
      if (error instanceof MaxBufferError) throw new TooLongError(`${what} sent over ${formatSize(MOST_BYTES)}`);
      throw new Error(`${what} broke off its reply: ${messageOf(error)}`);
    });
    return { ok: response.ok, status: response.status, headers: response.headers, text: bytes?.toString() ?? '' };
  });
}

function basicLogin({ username, password }: URL): string {
  return Buffer.from(`${decoded(username)}:${decoded(password)}`).toString('base64');
}

/** The secrets of a URL's login, in each form that a server might quote. A user without a password is a token. */
export function loginSecretsOf(address: string): string[] {
  const url = attempt(() => new URL(address));
  const secret = url?.password || url?.username;
  return secret ? [secret, decoded(secret), basicLogin(url)] : [];
}

/** `path` and `parameters` added to a base URL, which keeps its own path, login and parameters. */
export function urlUnder(base: string, path: string, parameters: Record<string, string> = {}): URL {
  const url = new URL(base);
  url.pathname = `${url.pathname.replace(/\/$/, '')}/${path}`;
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  return url;
}
