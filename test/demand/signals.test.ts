import { expect, test } from 'vitest';
import { parseConfig } from '../../src/app/config/load.js';
import { type Answer, serve } from '../support/http.js';
import { useWorlds } from '../support/world.js';

const newWorld = useWorlds();
const vector = (value: string, age = 0, more = {}) => ({
  body: {
    status: 'success',
    data: { resultType: 'vector', result: [{ metric: {}, value: [Date.now() / 1000 - age, value] }] },
    ...more,
  },
});

async function open(rps: object) {
  const { app } = await newWorld({ config: { signals: { rps } } });
  return { app, read: () => app.signals.get('rps')!.read(app.shutdown) };
}

test('a command gets the name, and a fraction is kept', async () => {
  const { read } = await open({ command: ['sh', '-c', `grep -q '"signal":"rps"' && echo .25`] });
  expect(await read()).toBe(0.25);
});

test('a url is read at its field, with its login', async () => {
  const { url, requests } = await serve(() => ({ body: { rates: [{ now: '1.5e3' }] } }));
  const { read } = await open({ url: url.replace('//', '//me:a%40b@'), field: 'rates.0.now' });
  expect([await read(), requests[0].headers.authorization]).toEqual([1500, `Basic ${btoa('me:a@b')}`]);
});

test.each(['', 'NaN', 'null', '-2', '1e999', 'Infinity'])('the reply "%s" is no reading', async (body) => {
  const { read } = await open({ url: (await serve(() => ({ body }))).url });
  await expect(read()).rejects.toThrow(/must be a number from 0/);
});

test.each<[string, Answer, RegExp]>([
  ['an old value', vector('5', 600), /its value is 10m\w* old/],
  ['a partial answer', vector('5', 0, { warnings: ['store 2 is down'] }), /may be incomplete: store 2 is down/],
  ['an empty value', vector(''), /finite number/],
  ['a web page', { body: '<html>' }, /status 200 and no result; give the server's base URL/],
  ['a redirect', { status: 302, headers: { location: '/login' } }, /status 302/],
])('from Prometheus, %s is no reading', async (_, answer, cause) => {
  const { read } = await open({ prometheus: (await serve(() => answer)).url, query: 'up' });
  await expect(read()).rejects.toThrow(cause);
});

test("a remark on the query's style does not spoil a reading", async () => {
  const { url } = await serve(() => vector('5', 0, { warnings: ['PromQL info: metric might not be a counter'] }));
  expect(await (await open({ prometheus: url, query: 'rate(x[1m])' })).read()).toBe(5);
});

test('a server that does not answer is given up after timeout', async () => {
  const { url } = await serve(() => new Promise(() => {}));
  const { read } = await open({ prometheus: url, query: 'up', timeout: '50ms' });
  await expect(read()).rejects.toThrow('Prometheus took over 0.05s');
});

test('a login and headers that the server quotes are blanked', async () => {
  const { url } = await serve(({ headers }) => ({
    status: 500,
    body: { error: `${headers.authorization} ${headers['x-api-key']}` },
  }));
  const prometheus = url.replace('//', '//me:first-secret@');
  const { app, read } = await open({ prometheus, query: 'up', headers: { 'x-api-key': 'second-secret' } });
  await expect(read()).rejects.toThrow(/: Basic \[redacted\] \[redacted\]$/);
  expect(app.redactor.redact('first-secret second-secret')).toBe('[redacted] [redacted]');
});

test('demand takes a query too, and rounds it up', async () => {
  const { url, requests } = await serve(() => vector('2.1'));
  const { app } = await newWorld({ config: { demand: { web: { prometheus: `${url}/p?org=1`, query: 'a+b' } } } });
  expect((await app.queues.get('web')!.read(app.shutdown)).waiting).toHaveLength(3);
  expect(requests[0].url.href).toBe(`${url}/p/api/v1/query?org=1&query=a%2Bb`);
});

test.each([
  [{ cpu: { command: ['x'] } }, /signals.cpu is what .* another name/],
  [{ memory: { command: ['x'] } }, /signals.memory is what/],
  [{ a: {} }, /signals.a needs one of: command, url, prometheus;/],
  [{ a: { url: 'http://a', prometheus: 'http://b' } }, /signals.a has both url and prometheus/],
  [{ a: { prometheus: 'http://b' } }, /signals.a.query is missing/],
  [{ a: { url: 'http://b', query: 'up' } }, /signals.a.query belongs to prometheus/],
  [{ a: { prometheus: 'http://b', query: 'up', field: 'x' } }, /signals.a.field belongs to url and command/],
  [{ a: { prometheus: 'me:secret@prom:9090', query: 'up' } }, /signals.a.prometheus must be an http.* URL$/],
  [{ a: { promethues: 'http://b', query: 'up' } }, /did you mean "prometheus"/],
])('the config refuses %j', (signals, message) => {
  expect(() => parseConfig({ signals }, 'poolscale.yaml', {})).toThrow(message);
});
