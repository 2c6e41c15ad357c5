import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { codeOf } from '../util/errors.js';

/** A request that failed. It has a status if the server answered. */
export class HttpError extends Error {
  override name = 'HttpError';

  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

/** For `catch`: turns the answers with these statuses into `undefined`. */
export function tolerate(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof HttpError && statuses.includes(error.status ?? 0))) throw error;
  };
}

/**
 * Sends a request that is safe to repeat. Loading got, axios, undici or node-fetch would cost 13 to 19 MB of resident
 * memory, for which a daemon that watches a large cluster has no room.
 */
export function sendRequest(url: URL, options: RequestOptions, body?: string): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    let answered = false;
    const request = (url.protocol === 'https:' ? https : http).request(url, options, (reply) => {
      answered = true;
      resolve(reply);
    });
    request.on('error', (error) => {
      // The server may close an idle connection just as it is used again.
      if (!answered && request.reusedSocket && codeOf(error) === 'ECONNRESET') resolve(sendRequest(url, options, body));
      else reject(error);
    });
    request.end(body);
  });
}
