import { afterAll, beforeAll, expect, test } from 'vitest';
import { createSource, signalSchema } from '../../src/demand/source/source.js';
import { type Prometheus, startPrometheus } from './support/prometheus.js';

const login = { user: 'reader', password: 'p@ss/word: 100%' };
let prometheus: Prometheus;
let url: string;

const read = (query: string, base = url) =>
  createSource(signalSchema.parse({ prometheus: base, query }), '.', {}).read(new AbortController().signal);

beforeAll(async () => {
  prometheus = await startPrometheus({ prefix: '/prom', login });
  url = prometheus.url.replace('//', `//${login.user}:${encodeURIComponent(login.password)}@`);
  await Promise.all([prometheus.set('rps{path="/a&b=c+d#"}', 1.5), prometheus.set('rps{path="/"}', 2e21)]);
});

afterAll(() => prometheus?.stop());

test.each([
  ['rps{path="/a&b=c+d#"}', 1.5],
  ['max(rps)', 2e21],
  ['scalar(min(rps)) + 1', 2.5],
  ['-0', 0],
])('%s reads as %d, under a path prefix and with a login', async (query, value) => {
  expect(await read(query)).toBe(value);
});

test.each([
  ['rps', /returns 2 series \(rps\{.*path=.*sum\(…\)/],
  ['sum(rsp)', /matches no series/],
  ['sum(rps', /status 400: .*parse error/],
  ['rps + on() rps', /status 422: .*duplicate series/],
  ['rps[1m]', /range of values/],
  ['"text"', /gives text/],
  ['0 / 0', /gives NaN/],
  ['1 / 0', /gives \+Inf/],
  ['-min(rps)', /gives -1.5/],
])('%s is refused with the cause', async (query, cause) => {
  await expect(read(query)).rejects.toThrow(cause);
});

test('a wrong login and a missing prefix each name their fix', async () => {
  await expect(read('1', prometheus.url)).rejects.toThrow(/status 401; check the login/);
  await expect(read('1', url.replace(/\/prom$/, ''))).rejects.toThrow(/status 404 .* path prefix/);
  expect(await read('1', `${url}/api/v1/`)).toBe(1);
});

test('a series that has ended, and a server that has stopped, are unknown', async () => {
  await prometheus.set('jobs', 3);
  expect(await read('jobs')).toBe(3);
  await prometheus.set('jobs', undefined);
  await expect(read('jobs')).rejects.toThrow(/matches no series/);
  await prometheus.stop();
  await expect(read('1')).rejects.toThrow(/Prometheus could not be fetched: .*(ECONNREFUSED|closed)/);
  await prometheus.start();
  expect(await read('1')).toBe(1);
});
