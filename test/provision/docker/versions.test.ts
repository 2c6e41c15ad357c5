import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import type { Container } from '../../../src/provision/docker/container.js';
import { Engine } from '../../../src/provision/docker/engine/engine.js';
import { placeImage } from '../../../src/provision/docker/move/copy.js';

const signal = new AbortController().signal;

async function engineWith(answer: RequestListener) {
  const server = createServer(answer);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = { scheme: 'tcp', host: '127.0.0.1', port: (server.address() as AddressInfo).port } as const;
  const engine = new Engine({ label: 'host', address }, { insecure: true, timeoutMs: 60_000 });
  onTestFinished(() => void (engine.close(), server.close()));
  return engine;
}

test.each([
  ['1.40', 'v1.40', 'warning'],
  ['1.41', 'v1.41', undefined],
  ['1.53', 'v1.51', undefined],
])('an engine of API %s is asked once for its version, and then called as %s', async (version, agreed, status) => {
  const paths: unknown[] = [];
  const engine = await engineWith(
    ({ url }, reply) => (paths.push(url), reply.setHeader('Api-Version', version).end('{}')),
  );
  await engine.request('asking', {}, (docker) => docker.info());
  await engine.get('asking', '/info', signal);
  expect([paths, engine.tooOld?.status]).toEqual([['/_ping', `/${agreed}/info`, `/${agreed}/info`], status]);
});

test('an engine that refuses the version after a downgrade is asked again', async () => {
  let version = '1.51';
  const engine = await engineWith(({ url = '' }, reply) => {
    reply
      .writeHead(url === '/_ping' || url.startsWith(`/v${version}/`) ? 200 : 400, { 'Api-Version': version })
      .end('{}');
  });
  await engine.get('asking', '/info', signal);
  version = '1.44';
  await expect(engine.get('asking', '/info', signal)).rejects.toThrow('status 400');
  expect(await engine.get('asking', '/info', signal)).toEqual({});
});

test("an image built in containerd's store reaches a classic one, which gives it another id", async () => {
  const [built, loaded] = ['a', 'b'].map((digit) => `sha256:${digit.repeat(64)}`);
  const source = await engineWith(({ url }, reply) =>
    reply.end(url?.endsWith('/get') ? 'archive' : JSON.stringify({ Id: built, RepoDigests: [`shop@${built}`] })),
  );
  const posts: string[] = [];
  const target = await engineWith(({ method, url = '' }, reply) => {
    if (method === 'POST') posts.push(url.split('?')[0]);
    if (url.startsWith('/images/load')) reply.end(JSON.stringify({ stream: `Loaded image ID: ${loaded}\n` }));
    else if (url.includes(loaded)) reply.writeHead(method === 'POST' ? 201 : 200).end(JSON.stringify({ Id: loaded }));
    else reply.writeHead(404).end('{"message":"pull access denied"}');
  });
  const container = { Image: built, Config: { Image: 'shop:1' } } as Container;
  expect(await placeImage(container, { source, target, signal }, new Map())).toEqual({
    id: loaded,
    reference: 'shop:1',
  });
  expect(posts).toEqual(['/images/create', '/images/load', `/images/${loaded}/tag`]);
});

test('where an image can be neither pulled nor sent, the missing login is named', async () => {
  const id = `sha256:${'a'.repeat(64)}`;
  const source = await engineWith((_, reply) =>
    reply.end(JSON.stringify({ Id: id, RepoDigests: [`ghcr.io/shop@${id}`] })),
  );
  const target = await engineWith(({ method }, reply) =>
    reply.writeHead(method === 'GET' ? 404 : 500).end('{"message":"no"}'),
  );
  const container = { Image: id, Config: { Image: 'ghcr.io/shop:1' } } as Container;
  await expect(placeImage(container, { source, target, signal }, new Map())).rejects.toThrow(
    /registries has no entry for ghcr.io.*; then loading an image/,
  );
});
