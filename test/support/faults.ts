import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface Reply {
  status: number;
  /** Text is sent as it is, anything else as JSON. */
  body: unknown;
  headers?: Record<string, string>;
}

/** A request's line, such as `'POST /servers'` or `'RunInstances'`, a pattern for it, or a test of the whole request. */
export type Match<Request> = string | RegExp | ((request: Request) => boolean);

/** `carryOut` does what the request asks and gives the reply that it would have had. */
type Handler<Request> = (response: ServerResponse, carryOut: () => Reply, request: Request) => unknown;

const textOf = (body: unknown) => (typeof body === 'string' ? body : JSON.stringify(body));

export function send(response: ServerResponse, { status, body, headers }: Reply) {
  response.writeHead(status, { 'Content-Type': 'application/json', ...headers });
  response.end(textOf(body));
}

/** An HTTP server on loopback. What `handle` throws is answered with `crashed`. */
export async function serve(
  handle: (message: IncomingMessage, response: ServerResponse) => Promise<void>,
  crashed: (error: unknown) => Reply,
  host = '127.0.0.1',
) {
  const server = createServer((message, response) => {
    handle(message, response).catch((error) => send(response, crashed(error)));
  });
  await once(server.listen(0, host), 'listening');
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

const BREAKAGES = {
  'bad-json': (response: ServerResponse, text: string) => response.end(text.slice(0, -1)),
  cut: (response: ServerResponse, text: string) => response.write(text.slice(0, 5), () => response.destroy()),
  drip: (response: ServerResponse) => {
    const timer = setInterval(() => response.write(' '), 10);
    response.on('close', () => clearInterval(timer));
  },
};

/** Each fault takes the next `times` matching requests (`Infinity` for all), in the order in which they were set. */
export function newFaults<Request, Code>(api: {
  lineOf(request: Request): string;
  refusal(code: Code, request: Request): Reply;
}) {
  let faults: { match: Match<Request>; times: number; handler: Handler<Request> }[] = [];
  const add = (match: Match<Request>, times: number, handler: Handler<Request>) =>
    void faults.push({ match, times, handler });

  function matches(match: Match<Request>, request: Request): boolean {
    if (typeof match === 'function') return match(request);
    return typeof match === 'string' ? api.lineOf(request) === match : match.test(api.lineOf(request));
  }

  /** Answers the request as the first fault that takes it says, or else as usual. */
  async function respond(request: Request, response: ServerResponse, carryOut: () => Reply) {
    const fault = faults.find(({ match, times }) => times > 0 && matches(match, request));
    if (!fault) return send(response, carryOut());
    fault.times--;
    await fault.handler(response, carryOut, request);
  }

  const controls = {
    /** Refuses the request with an API error. */
    fail: (match: Match<Request>, code: Code, times = 1) =>
      add(match, times, (response, _, request) => send(response, api.refusal(code, request))),
    /** Answers with this instead of carrying the request out. */
    answer: (match: Match<Request>, reply: Reply, times = 1) => add(match, times, (response) => send(response, reply)),
    /** Carries the request out, then drops the connection. */
    loseReply: (match: Match<Request>, times = 1) =>
      add(match, times, (response, carryOut) => {
        carryOut();
        response.destroy();
      }),
    /** Neither carries the request out nor answers. */
    hang: (match: Match<Request>, times = 1) => add(match, times, () => {}),
    /** Carries the request out, then sends a body that can't be parsed, ends early or never ends. */
    breakBody: (match: Match<Request>, how: keyof typeof BREAKAGES, times = 1) =>
      add(match, times, (response, carryOut) => {
        const { status, body, headers } = carryOut();
        response.writeHead(status, { 'Content-Type': 'application/json', ...headers });
        BREAKAGES[how](response, textOf(body));
      }),
    /** Awaits `work`, then handles the request as usual. */
    before: (match: Match<Request>, work: () => unknown, times = 1) =>
      add(match, times, async (response, carryOut) => {
        await work();
        send(response, carryOut());
      }),
    clearFaults: () => void (faults = []),
  };
  return { matches, respond, controls };
}
