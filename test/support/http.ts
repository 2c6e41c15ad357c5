import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export interface Asked {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
  body: string;
}

export interface Answer {
  status?: number;
  headers?: Record<string, string>;
  /** JSON, unless it is text. */
  body?: unknown;
}

/** A server on loopback until the test ends. `requests` has what it was asked, with the status of each answer. */
export async function serve(answer: (asked: Asked) => Answer | Promise<Answer>) {
  const requests: (Asked & { status: number })[] = [];
  const server = createServer(async (request, response) => {
    const { method = '', headers } = request;
    const asked = { method, headers, url: new URL(request.url ?? '', url), body: await text(request) };
    const { status = 200, body = '', headers: own } = await answer(asked);
    requests.push({ ...asked, status });
    response.writeHead(status, own).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url, requests };
}
