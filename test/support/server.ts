import { afterEach } from 'vitest';
import { Daemon } from '../../src/scaler/daemon.js';
import { type Server, startServer } from '../../src/server/server.js';
import { useWorlds } from './world.js';

/** Gives the function that makes a world with an HTTP server. Its passes run only when a test asks for one. */
export function useServedWorlds(atEnd: Parameters<typeof useWorlds>[0] = afterEach) {
  const servers: Server[] = [];
  atEnd(() => Promise.all(servers.splice(0).map((server) => server.close())));
  const newWorld = useWorlds(atEnd);
  return async ({ token, ...options }: Parameters<typeof newWorld>[0] & { token?: string } = {}) => {
    const world = await newWorld(options);
    const daemon = new Daemon(world.app, { cron: '0 0 1 1 *' });
    const server = await startServer(world.app, daemon, { listen: { host: '127.0.0.1', port: 0 }, token, source: '' });
    servers.push(server);

    async function send(method: string, path: string, body?: unknown, headers: Record<string, string> = {}) {
      const response = await fetch(server.url + path, {
        method,
        body: typeof body === 'string' ? body : JSON.stringify(body),
        headers: { ...(body !== undefined && { 'content-type': 'application/json' }), ...headers },
      });
      const text = await response.text();
      const isJson = response.headers.get('content-type')?.startsWith('application/json');
      return { status: response.status, headers: response.headers, text, body: isJson ? JSON.parse(text) : undefined };
    }

    return {
      ...world,
      url: server.url,
      send,
      get: async (path: string) => (await send('GET', path)).body,
      /** One pass that acts, and one that sees the result. */
      async settle() {
        for (let round = 0; round < 2; round++)
          await Promise.all((await daemon.passNow()).flatMap(({ actions }) => actions));
      },
    };
  };
}
