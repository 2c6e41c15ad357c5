import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Answer, serve } from '../support/http.js';
import { type Mongo, startMongo } from '../support/mongo.js';

// The faults that a real server won't show on demand. test/real/signals.test.ts has the real one.

let mongo: Mongo;
let cli: Workspace;
beforeAll(async () => void (mongo = await startMongo()));
afterAll(() => mongo.stop());
beforeEach(() => {
  cli = newWorkspace({ mongodb: { url: mongo.database().url } });
  cli.write('r.yaml', { maxContainerCount: 10 });
});
afterEach(() => cli.remove());

const matrix = (times: number[], value = '20', metric = {}) => ({
  body: {
    status: 'success',
    data: { resultType: 'matrix', result: [{ metric, values: times.map((time) => [time, value]) }] },
  },
});
const failure = (status: number, errorType: string, error: string) => ({
  status,
  body: { status: 'error', errorType, error },
});

async function prometheus(answer: (times: number[], piece: number) => Answer) {
  const { url, requests } = await serve(({ url: { searchParams } }) => {
    const [start, end, step] = ['start', 'end', 'step'].map((name) => Number(searchParams.get(name)));
    const times = Array.from({ length: (end - start) / step + 1 }, (_, index) => start + index * step);
    return answer(times, requests.length);
  });
  return { requests, flags: ['--prometheus', url, '--query', 'jobs'] };
}

test('pieces shrink until the server can bear them, and miss no value', async () => {
  const tooHeavy = failure(422, 'execution', 'query processing would load too many samples into memory');
  const { flags, requests } = await prometheus((times) => (times.length > 500 ? tooHeavy : matrix(times)));
  const period = ['--since', '2026-01-05', '--until', '2026-01-07', '--header', 'X-Scope-OrgID: shop'];
  const imported = await cli.json('history', 'import', '--pool', 'web', ...flags, ...period);
  expect(imported).toMatchObject({ samples: 2880, from: '2026-01-05T00:00:00.000Z', to: '2026-01-06T23:59:00.000Z' });
  expect(requests.map(({ headers }) => headers['x-scope-orgid'])).toEqual(Array(18).fill('shop'));
});

test.each<[string, (times: number[], piece: number) => Answer, number, RegExp]>([
  ['a later piece fails', (times, piece) => (piece < 2 ? matrix(times) : { status: 502 }), 1, /status 502/],
  ['the series changes', (times, piece) => matrix(times, '1', { pod: `p${piece}` }), 2, /2 series \(\{pod="p0"\}/],
  ['there are a great many series', () => ({ body: ' '.repeat(9 * 2 ** 20) }), 2, /great many series.*sum\(…\)/],
  ['every piece times out', () => failure(503, 'timeout', 'query timed out'), 1, /503: query timed out/],
  ['every value is NaN', (times) => matrix(times, 'NaN'), 2, /query jobs: has no value from/],
  ['a value is negative', (times) => matrix(times, '-1'), 2, /is negative at .*clamp_min/],
])('nothing is stored or written when %s', async (_, answer, status, message) => {
  for (const command of [
    ['history', 'import', '--pool', 'web'],
    ['backtest', '--rule', 'r.yaml', '--report', 'r.html'],
  ]) {
    const { flags } = await prometheus(answer);
    expect(await cli.run(...command, ...flags)).toEqual({ status, stdout: '', stderr: expect.stringMatching(message) });
  }
  expect(await cli.json('history', 'show', '--pool', 'web', '--since', '40d')).toEqual([]);
  expect(existsSync(join(cli.folder, 'r.html'))).toBe(false);
});

const SERVER = ['--prometheus', 'http://127.0.0.1:1', '--query', 'jobs'];
test.each([
  [[], 'give a CSV file, or --prometheus'],
  [['t.csv', '--query', 'jobs'], 'belong to --prometheus'],
  [SERVER.slice(0, 2), 'needs --query'],
  [['t.csv', ...SERVER], 'are both given'],
  [[...SERVER, '--column', 'a'], 'cannot be used with'],
  [SERVER.with(1, 'prom:9090'), 'must be an http'],
  [[...SERVER, '--header', 'Bearer secret'], 'must be NAME: VALUE'],
  [[...SERVER, '--since', '1d', '--until', '2d'], '--since must be before'],
  [[...SERVER, '--since', '900d', '--every', '1s'], 'raise --every'],
])('%j exits 2', async (flags, message) => {
  const ended = await cli.run('history', 'import', '--pool', 'web', ...flags);
  expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
