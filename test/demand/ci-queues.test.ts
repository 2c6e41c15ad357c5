import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseConfig } from '../../src/app/config/load.js';
import { addKnownSecrets } from '../../src/app/config/schema.js';
import { createQueue, demandSchema } from '../../src/demand/queue.js';
import { isNamedAfter } from '../../src/demand/runners.js';
import { Redactor } from '../../src/util/redactor.js';
import { type Service, SERVICES, startCi } from '../support/ci/index.js';
import { codeBlocks } from '../support/docs.js';

const { signal } = new AbortController();

/** The service's clock is an hour behind poolscale's. */
async function open(service: Service, settings = {}) {
  let now = Date.UTC(2027, 0, 4);
  const ci = await startCi(service, settings, () => now - 3600_000);
  const clock = { now: () => now, sleep: () => Promise.resolve() };
  const queue = createQueue('ci', demandSchema.parse(ci.demand), { folder: '.', clock, shutdown: signal });
  const lengthAfter = async (seconds = 10) => {
    now += seconds * 1000;
    return (await queue.read(signal)).waiting.length;
  };
  return { ...ci, queue, lengthAfter };
}

describe.each(SERVICES)('%s', (service) => {
  test('counts the jobs that wait for its labels, over every page and project', async () => {
    const { site, lengthAfter } = await open(service);
    expect(await lengthAfter()).toBe(0);
    site.addJobs(230, ['pool']);
    site.addJobs(3, ['pool'], { project: 'acme/docs' });
    site.addJobs(5, ['pool', 'gpu']);
    site.addJobs(7, ['pool'], { state: 'blocked' });
    site.addJobs(11, ['pool'], { state: 'done' });
    site.start(site.addRunner('a'));
    expect(await lengthAfter(60)).toBe(233);
  });

  test('lists every runner, and what runs on each', async () => {
    const { site, queue } = await open(service);
    const runners = Array.from({ length: 120 }, (_, index) => site.addRunner(`r${index}`));
    site.start(runners[119]);
    const fleet = await queue.fleet!(signal);
    expect([fleet.runners.length, fleet.running]).toEqual([120, [{ runner: 'r119', fits: true }]]);
  });

  test('a wrong token names the fix', async () => {
    const { lengthAfter } = await open(service, { token: 'wrong' });
    await expect(lengthAfter()).rejects.toThrow(/answered GET \S+ with status 401 \(.+\); check token$/);
  });

  test.each([
    [{ body: '<html>Sign in</html>' }, /is not what its API gives/],
    [{ body: {} }, /is not what its API gives/],
    [{ status: 502, body: '<html>Bad gateway</html>' }, /with status 502$/],
    [{ status: 301, headers: { location: '/elsewhere' } }, /has moved/],
    [{ status: 500, body: { message: 'no ci-test-token' } }, /\(no \[redacted\]\)/],
  ])('the answer %j is not an empty queue', async (answer, cause) => {
    const { site, lengthAfter } = await open(service);
    expect(await lengthAfter()).toBe(0);
    site.before = () => answer;
    await expect(lengthAfter(60)).rejects.toThrow(cause);
  });

  test('sends nothing until Retry-After has passed', async () => {
    const { site, requests, queue, lengthAfter } = await open(
      service,
      service === 'github' ? { repos: ['acme/shop'] } : service === 'gitlab' ? { projects: ['acme/shop'] } : {},
    );
    site.before = () => ({ status: 429, headers: { 'retry-after': '90' } });
    await expect(lengthAfter()).rejects.toThrow(/rate limit allows the next request in 1m30s/);
    site.before = undefined;
    await expect(lengthAfter(80)).rejects.toThrow(/in 10s/);
    await expect(queue.fleet!(signal)).rejects.toThrow(/in 10s/);
    expect(requests).toHaveLength(1);
    expect(await lengthAfter(10)).toBe(0);
  });

  test('its token is blanked everywhere', async () => {
    const redactor = new Redactor();
    addKnownSecrets(parseConfig({ demand: { ci: (await startCi(service)).demand } }, 'file', {}), redactor);
    expect(redactor.redact('a ci-test-token')).toBe('a [redacted]');
  });
});

test.each<[Service, object, string[], number]>([
  ['github', {}, ['Self-Hosted', 'POOL'], 1],
  ['github', {}, ['self-hosted'], 1],
  ['github', {}, ['ubuntu-latest'], 0],
  ['github', {}, [], 0],
  ['gitlab', {}, ['POOL'], 0],
  ['gitlab', {}, [], 0],
  ['gitlab', { runUntagged: true }, [], 1],
  ['gitlab', { tags: [] }, [], 1],
  ['woodpecker', {}, [], 1],
  ['woodpecker', {}, ['platform=linux/amd64', 'gpu='], 1],
  ['woodpecker', {}, ['platform=linux/arm64'], 0],
  ['woodpecker', { labels: { pool: '*' } }, ['pool=any'], 1],
  ['woodpecker', { labels: { repo: 'acme/docs' } }, [], 0],
  ['woodpecker', { labels: { '!pool': 'yes' } }, [], 0],
  ['woodpecker', { labels: { '!pool': 'yes' } }, ['pool=yes'], 1],
  ['gitea', {}, ['POOL'], 0],
  ['gitea', { labels: ['pool:docker://node:22'] }, ['pool'], 1],
])('%s with %j counts a job for %j as %d', async (service, settings, labels, length) => {
  const { site, lengthAfter } = await open(service, settings);
  site.addJobs(1, labels);
  expect(await lengthAfter()).toBe(length);
});

test("Woodpecker's tasks count only as far as their group's limit lets them start", async () => {
  const { site, lengthAfter } = await open('woodpecker');
  const more = { concurrency_group: 'deploy', concurrency_limit: 3 };
  site.addJobs(10, [], { more });
  site.start(site.addRunner('a'), { more });
  site.addJobs(4, []);
  expect(await lengthAfter()).toBe(6);
});

test('GitHub is asked on condition of a change, which costs nothing while there is none', async () => {
  const { site, requests, lengthAfter } = await open('github');
  site.addJobs(2, ['pool']);
  await lengthAfter();
  requests.length = 0;
  expect([await lengthAfter(), await lengthAfter()]).toEqual([2, 2]);
  expect(requests.map(({ status }) => status)).toEqual(Array(16).fill(304));
});

test.each([
  ['github', { requests: 100, seconds: 600 }],
  ['gitlab', { requests: 20, seconds: 60 }],
] as const)('a queue at %s that changes at each pass stays known and within %j', async (service, limit) => {
  const { site, lengthAfter } = await open(service);
  site.limit = limit;
  let lag = 0;
  for (let pass = 1; pass <= 140; pass++) {
    site.addJobs(1, ['pool']);
    lag = Math.max(lag, pass - (await lengthAfter(5)));
  }
  expect(site.refused).toBe(0);
  expect(lag * 5).toBeGreaterThan(0);
  expect(lag * 5).toBeLessThanOrEqual(60);
});

test('near the limit the length becomes unknown, and what is left is kept for the runners', async () => {
  const { site, queue, lengthAfter } = await open('github');
  site.limit = { requests: 100, seconds: 3600 };
  for (let others = 0; others < 85; others++) site.charge('');
  expect([await lengthAfter(), await lengthAfter(60)]).toEqual([0, 0]);
  await expect(lengthAfter(90)).rejects.toThrow(/rate limit allows the next request in 57m20s/);
  site.addRunner('a');
  expect((await queue.fleet!(signal)).runners).toHaveLength(1);
  expect([await lengthAfter(3600), site.refused]).toEqual([0, 0]);
});

test("a limit that the token's other users have used up is waited out", async () => {
  const { site, lengthAfter } = await open('github', { repos: ['acme/shop'] });
  site.limit = { requests: 1, seconds: 600 };
  site.charge('');
  await expect(lengthAfter()).rejects.toThrow(/rate limit allows the next request in 9m50s/);
  await expect(lengthAfter(500)).rejects.toThrow(/in 1m30s/);
  expect(site.refused).toBe(1);
});

test('a runner that a change of order hides between two pages is found', async () => {
  const { site, queue } = await open('gitea');
  for (let index = 0; index < 50; index++) site.addRunner(`r${index}`);
  site.before = ({ url }) => {
    if (url.searchParams.get('page') !== '2') return;
    site.runners.unshift(site.runners.pop()!);
    site.before = undefined;
  };
  expect((await queue.fleet!(signal)).runners).toHaveLength(50);
});

test('the manual has a valid recipe for each service', () => {
  const env = { GITHUB_TOKEN: 't', GITLAB_TOKEN: 't', WOODPECKER_TOKEN: 't', GITEA_TOKEN: 't' };
  const entries = codeBlocks('docs/start/ci-runners.md', 'yaml').map((block) => parseConfig(parse(block), 'docs', env));
  expect(entries.map(({ demand }) => SERVICES.find((service) => demand.runners[service]))).toEqual(SERVICES);
});

test('those that ask together share a poll', async () => {
  const { queue, requests } = await open('woodpecker');
  await Promise.all(Array.from({ length: 8 }, () => queue.fleet!(signal)));
  expect(requests).toHaveLength(2);
});

test.each([
  ['ci-1', true],
  ['CI-1-2', true],
  ['ci-1.example.com', true],
  ['ci-10', false],
  ['ci-1-gpu', false],
  ['', false],
])('whether runner "%s" is named after ci-1: %s', (runner, is) => {
  expect(isNamedAfter(runner, [undefined, '', 'ci-1'])).toBe(is);
});

test.each([
  [{ github: { token: 't', repos: ['shop'], labels: ['a'] } }, /github.repos\[0\] must be OWNER\/NAME/],
  [{ github: { token: 't', repos: ['../admin'], labels: ['a'] } }, /must be OWNER\/NAME/],
  [{ github: { token: 't', repos: ['a/b'] } }, /github.labels is missing/],
  [{ gitlab: { token: 't', projects: ['a/b?x'] } }, /gitlab.projects\[0\] must be a project's id/],
  [{ gitlab: { token: 't', projects: [7], runUntagged: false } }, /no job would count/],
  [{ gitea: { url: 'http://g', token: 't', labels: ['a'], org: 'a', repo: 'a/b' } }, /both org and repo/],
  [{ woodpecker: { url: 'http://w', token: 't' }, command: ['x'] }, /has both command and woodpecker/],
  [{ githib: {} }, /did you mean "github"/],
])('the config refuses %j', (ci, message) => {
  expect(() => parseConfig({ demand: { ci } }, 'poolscale.yaml', {})).toThrow(message);
});
