import { get } from 'node:http';
import { expect, test } from 'vitest';
import { parseConfig } from '../../src/app/config/load.js';
import { useServedWorlds } from '../support/server.js';
import { intercept, WEB_RULE } from '../support/world.js';

const newWorld = useServedWorlds();
const httpOf = (http: object) => parseConfig({ http }, 'poolscale.yaml', {}).http;

/** fetch does not let a caller set Host. */
const statusWith = (url: string, headers: Record<string, string>) =>
  new Promise((resolve, reject) =>
    get(url, { headers }, (reply) => resolve(reply.resume().statusCode)).on('error', reject),
  );

test('an address is read in each of its forms', () => {
  expect([undefined, 9000, '[::1]:1', 'localhost:2'].map((listen) => httpOf({ listen })?.listen)).toEqual([
    { host: '127.0.0.1', port: 8420 },
    { host: '127.0.0.1', port: 9000 },
    { host: '::1', port: 1 },
    { host: 'localhost', port: 2 },
  ]);
  for (const listen of ['8420x', 'host', '127.0.0.1:70000', 'http://127.0.0.1:80'])
    expect(() => httpOf({ listen })).toThrow('poolscale.yaml: http.listen must be HOST:PORT');
});

test.each(['0.0.0.0:8420', ':8420', '[::]:8420', '127.example.com:8420'])('%s needs a token', (listen) => {
  expect(() => httpOf({ listen })).toThrow('poolscale.yaml: http.token is needed');
  expect(() => httpOf({ listen, token: '' })).toThrow('http.token must be');
  expect(httpOf({ listen, token: 'abc' })?.token).toBe('abc');
});

test('without a token, a foreign Host or Origin gets 403', async () => {
  const { url } = await newWorld();
  const { port } = new URL(url);
  const cases: [Record<string, string>, number][] = [
    [{}, 200],
    [{ host: 'localhost:9999', origin: 'http://localhost:9999' }, 200],
    [{ origin: `http://localhost:${port}` }, 200],
    [{ host: 'example.com' }, 403],
    [{ host: `127.0.0.1.example.com:${port}` }, 403],
    [{ origin: 'https://example.com' }, 403],
    [{ origin: 'http://127.0.0.1:1' }, 403],
    [{ origin: 'null' }, 403],
  ];
  for (const path of ['/', '/api/rules'])
    for (const [headers, status] of cases)
      expect([headers, await statusWith(url + path, headers)]).toEqual([headers, status]);
});

test('with a token, only the health check and the static files are open', async () => {
  const { url, send } = await newWorld({ token: 'right-token' });
  const bearer = { authorization: 'Bearer right-token' };
  for (const path of ['/healthz', '/', '/main.js', '/main.css', '/icon.svg'])
    expect([path, (await send('GET', path)).status]).toEqual([path, 200]);
  const { paths } = (await send('GET', '/api/openapi.json', undefined, bearer)).body;
  const routes = Object.entries<object>({
    ...paths,
    '/healthz': {},
    '/api/openapi.json': { get: 1 },
    '/none': { get: 1 },
  });
  for (const [path, methods] of routes) {
    for (const method of Object.keys(methods))
      for (const authorization of ['', 'Bearer right-toke', 'Bearer right-token2', 'right-token'])
        expect([path, (await send(method.toUpperCase(), path, undefined, { authorization })).status]).toEqual([
          path,
          401,
        ]);
  }
  expect(await statusWith(`${url}/metrics`, { ...bearer, host: 'example.com' })).toBe(200);
  expect((await send('GET', '/')).headers.get('content-security-policy')).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
});

test('a bad request gets a 4xx that names the field, and changes nothing', async () => {
  const world = await newWorld();
  await world.settle();
  const cases: [string, unknown, number, string][] = [
    ['PUT /api/rules/web', { ...WEB_RULE, maxNodes: -1 }, 400, 'body: maxNodes must be at least 0'],
    ['PUT /api/rules/web', { ...WEB_RULE, maxNode: 3 }, 400, 'did you mean "maxNodes"'],
    ['PUT /api/rules/web', { ...WEB_RULE, pool: { $ne: 1 } }, 400, 'body: pool must be text'],
    ['PUT /api/rules/db', WEB_RULE, 400, 'pool is web and the path has db'],
    ['PUT /api/rules/web', [], 400, 'must be a map'],
    ['PUT /api/rules/web', '{"maxNodes":', 400, 'body: is not valid JSON'],
    [
      'PUT /api/rules/web',
      `{"maxContainerCount":1,"templates":[{"iaas":"sim","x":${'['.repeat(9000)}${']'.repeat(9000)}}]}`,
      400,
      'nested',
    ],
    [
      'PUT /api/rules/web',
      { ...WEB_RULE, templates: [{ iaas: 'sim', userData: '[hidden 0123456789ab]' }] },
      400,
      'templates[0].userData',
    ],
    ['PUT /api/rules/web', { padding: 'x'.repeat(1_050_000) }, 413, 'over 1 MiB'],
    ['PUT /api/rules/a%00b', WEB_RULE, 400, 'path: pool'],
    ['POST /api/rules/web/preview', {}, 400, 'maxContainerCount or maxMemoryRatio is needed'],
    ['POST /api/run', { pool: { $ne: 1 } }, 400, 'body: pool must be text'],
    ['POST /api/run?pool=none', undefined, 404, 'pool none'],
    ['POST /api/pools/none/pause', undefined, 404, 'no pool none'],
    ['GET /api/events?limit=many', undefined, 400, 'query: limit'],
    ['GET /api/events?since=yesterday', undefined, 400, 'query: since'],
    ['GET /api/events?before=1', undefined, 400, 'query: before'],
    ['GET /api/events?pool[$ne]=1', undefined, 400, 'unknown key'],
    ['GET /api/events/none', undefined, 404, 'no event'],
    ['GET /api/pools/none', undefined, 404, 'no pool none'],
    ['GET /api/pools/%E0', undefined, 400, 'not a valid url'],
  ];
  for (const [request, body, status, error] of cases) {
    const [method, path] = request.split(' ');
    const reply = await world.send(method, path, body);
    expect([request, reply.status, reply.body.error]).toEqual([request, status, expect.stringContaining(error)]);
  }
  expect((await world.send('PUT', '/api/rules/web', 'a=1', { 'content-type': 'text/plain' })).status).toBe(415);
  expect(await world.app.rules.list()).toEqual([WEB_RULE]);
});

test('a name that looks like a query is only a name', async () => {
  const world = await newWorld();
  const name = '{"$ne":1}';
  expect(await world.get(`/api/events?pool=${encodeURIComponent(name)}`)).toEqual([]);
  expect((await world.send('DELETE', `/api/rules/${encodeURIComponent(name)}`)).status).toBe(404);
  await world.send('PUT', `/api/rules/${encodeURIComponent(name)}`, { maxContainerCount: 1 });
  expect(await world.get('/api/rules')).toMatchObject([{ pool: 'web' }, { pool: name }]);
});

test('the health check fails while the database does not answer', async () => {
  const world = await newWorld();
  const undo = intercept(world.app.database.db, 'command', () => Promise.reject(new Error('away')));
  expect((await world.send('GET', '/healthz')).status).toBe(503);
  undo();
  expect((await world.send('GET', '/healthz')).status).toBe(200);
});
