import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { pino } from 'pino';
import { type IaasRequest, onRequest } from '../../../src/iaas/metrics.js';
import { VERSION } from '../../../src/util/version.js';
import { ROOT_PASSWORD } from '../../support/hetzner/servers.js';
import { failureOf, hetzner, OURS, signal } from './setup.js';

describe('a request to Hetzner', () => {
  it('names the application and its version', async () => {
    const { cloud, driver } = await hetzner();
    await driver.list(OURS, signal);
    expect(cloud.requests[0].headers['user-agent']).toBe(`poolscale/${VERSION}`);
  });

  const KINDS = {
    retry: ['rate_limit_exceeded', 'conflict', 'locked', 'unavailable', 'maintenance', 'server_error', 'service_error'],
    capacity: [
      'resource_unavailable',
      'placement_error',
      'placement_group_member_limit_reached',
      'invalid_server_type',
    ],
    quota: ['resource_limit_exceeded', 'no_subnet_available'],
    fatal: ['token_readonly', 'forbidden', 'invalid_input', 'resource_locked', 'deprecated_api_endpoint', 'not_found'],
  } as const;
  it.each(Object.entries(KINDS).flatMap(([kind, codes]) => codes.map((code) => [code, kind] as const)))(
    'to create that is refused with %s is sent once and fails as %s',
    async (code, kind) => {
      const { cloud, create } = await hetzner();
      cloud.fail('POST /servers', code);
      expect(await failureOf(create())).toMatchObject({ kind, message: expect.stringContaining(code) });
      expect(cloud.requestsTo('POST /servers')).toHaveLength(1);
    },
  );

  it('is repeated after a page of HTML, broken JSON, a cut body and a lost reply', async () => {
    const { cloud, driver } = await hetzner();
    cloud.addServer({ labels: OURS });
    cloud.answer('GET /servers', { status: 502, body: '<html>Bad Gateway</html>' });
    cloud.breakBody('GET /servers', 'bad-json');
    cloud.breakBody('GET /servers', 'cut');
    cloud.loseReply('GET /servers');
    expect(await driver.list(OURS, signal)).toHaveLength(1);
    expect(cloud.requests).toHaveLength(5);
  });

  it.each(['hangs', 'drips'])('that %s ends at its time limit', async (fault) => {
    const { cloud, driver } = await hetzner({ requestTimeout: '50ms' });
    if (fault === 'hangs') cloud.hang('GET /servers', Infinity);
    else cloud.breakBody('GET /servers', 'drip', Infinity);
    await expect(driver.list(OURS, signal)).rejects.toThrow('no answer to GET /servers: it took over 0.05s');
  });

  it('waits seconds when the allowance is spent, not the hour until it is full', async () => {
    const { cloud, clock, driver } = await hetzner();
    await driver.list(OURS, signal);
    cloud.setAllowance(-1);
    await driver.list(OURS, signal);
    expect(clock.sleeps.map((ms) => Math.floor(ms / 1000))).toEqual([2]);
  });

  it('waits as long as Retry-After asks', async () => {
    const { cloud, clock, driver } = await hetzner();
    cloud.answer('GET /servers', { status: 429, body: '', headers: { 'Retry-After': '20' } });
    await driver.list(OURS, signal);
    expect(clock.sleeps.map((ms) => Math.floor(ms / 1000))).toEqual([20]);
  });

  it('points at the endpoint when that lacks its /v1 or redirects', async () => {
    const { cloud, driver, driverWith } = await hetzner();
    const advice = "check that iaas.hz.endpoint is the API's base URL";
    await expect(driverWith({ endpoint: cloud.url.replace('/v1', '') }).list(OURS, signal)).rejects.toThrow(advice);
    cloud.answer('GET /servers', { status: 302, body: '', headers: { Location: `${cloud.url}/servers` } });
    await expect(driver.list(OURS, signal)).rejects.toThrow(advice);
  });

  it('leaves the token out of its errors', async () => {
    const { cloud, driver } = await hetzner();
    cloud.loseReply('GET /servers', 5);
    cloud.answer('GET /servers', {
      status: 403,
      body: { error: { code: 'forbidden', message: `bad ${cloud.token}` } },
    });
    const errors = [await failureOf(driver.list(OURS, signal)), await failureOf(driver.list(OURS, signal))];
    expect(errors.map(({ kind }) => kind)).toEqual(['retry', 'fatal']);
    expect(inspect(errors, { depth: null, showHidden: true })).not.toContain(cloud.token);
  });

  it('is logged at debug level with its reply, without secrets', async () => {
    const lines: string[] = [];
    const log = pino({ level: 'debug' }, { write: (line) => void lines.push(line) });
    const { cloud, create } = await hetzner({}, { log });
    await create({}, { userData: 'join-secret' });
    cloud.breakBody('POST /servers', 'bad-json');
    await failureOf(create({}, { name: 'web-2', userData: 'join-secret' }));
    const posts = lines.map((line) => JSON.parse(line)).filter(({ method }) => method === 'POST');
    expect(posts.slice(0, 2)).toMatchObject([
      { level: 20, path: '/servers', body: { name: 'web-1', user_data: '[secret]' } },
      { level: 20, status: 201, remaining: expect.any(String), body: { root_password: '[secret]' } },
    ]);
    for (const secret of ['join-secret', ROOT_PASSWORD, cloud.token]) expect(lines.join()).not.toContain(secret);
  });

  it('is counted by action and outcome', async () => {
    const { cloud, driver } = await hetzner();
    const counted: IaasRequest[] = [];
    const stop = onRequest((request) => counted.push(request));
    cloud.fail('GET /servers', 'rate_limit_exceeded');
    await driver.list(OURS, signal);
    await driver.get('7', signal);
    stop();
    await driver.get('7', signal);
    expect(counted).toMatchObject([
      { iaas: 'hz', action: 'GET /servers', outcome: 'retry', seconds: expect.any(Number) },
      { iaas: 'hz', action: 'GET /servers', outcome: 'ok' },
      { iaas: 'hz', action: 'GET /servers/{id}', outcome: 'gone' },
    ]);
  });
});
