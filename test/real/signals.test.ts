import { afterAll, beforeAll, expect, test } from 'vitest';
import { createSource, signalSchema } from '../../src/demand/source/source.js';
import { newWorkspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';
import { type Prometheus, startPrometheus } from './support/prometheus.js';

const login = { user: 'reader', password: 'p@ss/word: 100%' };
/** Ten days at a sample a minute, which is more than one request may ask for. An hour of it is NaN. */
const DAY = 86_400;
const HISTORY_START = (Math.floor(Date.now() / 1000 / DAY) - 12) * DAY;
const isGap = (minute: number) => minute >= 600 && minute < 660;
const MINUTES = Array.from({ length: 10 * 1440 }, (_, minute) => minute);
const history = MINUTES.map((minute) => `load ${isGap(minute) ? NaN : minute % 50} ${HISTORY_START + minute * 60}`);
let prometheus: Prometheus;
let url: string;

const read = (query: string, base = url) =>
  createSource(signalSchema.parse({ prometheus: base, query }), '.', {}).read(new AbortController().signal);

beforeAll(async () => {
  prometheus = await startPrometheus({ prefix: '/prom', login, history: history.join('\n') });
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

test('a history is imported and backtested whole, from several pieces', async () => {
  const mongo = await startMongo();
  const cli = newWorkspace({ mongodb: { url: mongo.database().url } });
  try {
    const until = new Date((HISTORY_START + 10 * DAY) * 1000).toISOString();
    const flags = ['--prometheus', url, '--query', 'load', '--until', until];
    await cli.json('history', 'import', '--pool', 'web', ...flags);
    const stored: { time: string; units: number }[] = await cli.json(
      'history',
      'show',
      '--pool',
      'web',
      '--since',
      '30d',
    );
    const known = MINUTES.filter((minute) => !isGap(minute));
    expect(stored.map(({ time, units }) => [(Date.parse(time) / 1000 - HISTORY_START) / 60, units])).toEqual(
      known.map((minute) => [minute, minute % 50]),
    );
    cli.write('r.yaml', { maxContainerCount: 10 });
    expect(await cli.json('backtest', '--rule', 'r.yaml', ...flags)).toMatchObject({ fixedMachineHours: 5 * 240 });
    const several = await cli.run(
      'backtest',
      '--rule',
      'r.yaml',
      ...flags.with(3, 'load or vector(1) or label_replace(load, "a", "b", "", "")'),
    );
    expect(several).toMatchObject({ status: 2, stderr: expect.stringMatching(/returns \d series/) });
  } finally {
    await Promise.all([cli.remove(), mongo.stop()]);
  }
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
