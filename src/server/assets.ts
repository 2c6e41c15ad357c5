import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';
import { HttpError } from './route.js';

/** The same folder from src/server and from dist/server. */
const DASHBOARD = new URL('../../dist/dashboard/', import.meta.url);
const ASSETS = [
  ['/', 'index.html', 'text/html'],
  ['/main.js', 'main.js', 'text/javascript'],
  ['/main.css', 'main.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
  ['/rule-schema.json', '../schemas/rule.json', 'application/json'],
] as const;

/** Serves the dashboard's files. They are read once, so an upgrade under a running daemon does not mix versions. */
export async function addAssets(server: FastifyInstance): Promise<void> {
  const names = await readdir(new URL('chunks/', DASHBOARD)).catch(() => []);
  const chunks = names.map((name) => [`/chunks/${name}`, `chunks/${name}`, 'text/javascript'] as const);
  for (const [url, file, type] of [...ASSETS, ...chunks]) {
    const content = await readFile(new URL(file, DASHBOARD)).catch(() => undefined);
    const etag = content && `"${createHash('sha256').update(content).digest('base64url')}"`;
    server.get(url, { config: { open: true }, schema: { hide: true } }, (request, reply) => {
      if (!content) throw new HttpError(404, 'the dashboard is not built; run "npm run build"');
      reply.headers({ etag, 'cache-control': 'no-cache' });
      if (request.headers['if-none-match'] === etag) return reply.code(304).send();
      return reply.type(`${type}; charset=utf-8`).send(content);
    });
  }
}
