import { describe, expect, it, vi } from 'vitest';
import { pino } from 'pino';
import { type IaasRequest, onRequest } from '../../../src/iaas/metrics.js';
import { aws, failureOf, OURS, signal } from './setup.js';

describe('a request to AWS', () => {
  it('prints no warning about the version of Node', async () => {
    const emitWarning = vi.spyOn(process, 'emitWarning');
    await (await aws()).driver.list(OURS, signal);
    expect(emitWarning).not.toHaveBeenCalled();
  });

  it.each([
    ['InternalError', 'retry'],
    ['Unavailable', 'retry'],
    ['RequestLimitExceeded', 'retry'],
    ['IncorrectInstanceState', 'retry'],
    ['InsufficientHostCapacity', 'capacity'],
    ['InsufficientFreeAddressesInSubnet', 'capacity'],
    ['SpotMaxPriceTooLow', 'capacity'],
    ['InstanceLimitExceeded', 'quota'],
    ['MaxSpotInstanceCountExceeded', 'quota'],
    ['UnsupportedOperation', 'fatal'],
    ['NeverHeardOf', 'fatal'],
  ])("takes EC2's %s for %s", async (code, kind) => {
    const { cloud, create } = await aws();
    cloud.fail('RunInstances', code);
    expect(await failureOf(create())).toMatchObject({ kind, message: expect.stringContaining(code) });
  });

  it.each([
    ['Throttling', 'retry'],
    ['ResourceContention', 'retry'],
    ['ScalingActivityInProgress', 'retry'],
    ['LimitExceeded', 'quota'],
    ['ValidationError', 'fatal'],
  ])("takes Auto Scaling's %s for %s", async (code, kind) => {
    const { cloud, resize } = await aws();
    await cloud.addGroup('web');
    cloud.fail('UpdateAutoScalingGroup', code, Infinity);
    expect((await failureOf(resize('web', { desired: 1 }))).kind).toBe(kind);
  });

  it.each([
    [200, ''],
    [200, '<html><body>Sign in</body></html>'],
    [200, 'plain text'],
    [200, '<R><reservationSet><item><instancesSet><item/></instancesSet></item></reservationSet></R>'],
    [500, '<html>Oops</html>'],
    [502, '<html>Bad gateway</html>'],
    [502, 'Bad gateway'],
  ])('tries again after %i %j, and never takes it for an empty list', async (status, body) => {
    const { cloud, driver } = await aws();
    cloud.answer('DescribeInstances', { status, body }, Infinity);
    expect((await failureOf(driver.list(OURS, signal))).kind).toBe('retry');
    expect(cloud.requests).toHaveLength(5);
  });

  it('names the endpoint when something else answers', async () => {
    const { cloud, driver } = await aws();
    cloud.answer(/./, { status: 404, body: '<html>Not found</html>' });
    const message = expect.stringContaining('iaas.ec2.endpoint');
    expect(await failureOf(driver.list(OURS, signal))).toMatchObject({ kind: 'fatal', message });
  });

  it.each(['hang', 'drip', 'cut'] as const)('gives up on a reply that does this: %s', async (fault) => {
    const { cloud, driver } = await aws({ requestTimeout: '100ms' });
    if (fault === 'hang') cloud.hang(/./, Infinity);
    else cloud.breakBody(/./, fault, Infinity);
    expect((await failureOf(driver.list(OURS, signal))).kind).toBe('retry');
  });

  it("ends with the signal's reason in mid-request", async () => {
    const { cloud, driver } = await aws();
    const controller = new AbortController();
    const reason = new Error('stopping');
    cloud.before(/./, () => controller.abort(reason));
    await expect(driver.list(OURS, controller.signal)).rejects.toBe(reason);
  });

  it('waits as long as Retry-After asks, and reports each attempt', async () => {
    const { cloud, clock, driver } = await aws();
    const heard: IaasRequest[] = [];
    const stop = onRequest((request) => heard.push(request));
    cloud.answer(/./, { status: 429, body: '', headers: { 'Retry-After': '7' } });
    await driver.list(OURS, signal).finally(stop);
    expect(clock.sleeps[0]).toBeGreaterThanOrEqual(7000);
    expect(heard).toMatchObject(
      ['retry', 'ok'].map((outcome) => ({ iaas: 'ec2', action: 'ec2:DescribeInstances', outcome })),
    );
  });

  it('names the permission that is missing', async () => {
    const { cloud, create } = await aws();
    cloud.fail('RunInstances', 'UnauthorizedOperation');
    expect((await failureOf(create())).message).toContain('allow ec2:RunInstances');
  });

  it('keeps keys, the session token and user data out of logs and errors', async () => {
    let logged = '';
    const log = pino({ level: 'trace' }, { write: (line) => (logged += line) });
    const { cloud, create, driverWith } = await aws({}, { log });
    await create({}, { userData: 'join-key' });
    const stranger = driverWith({ secretAccessKey: 'wrong-key', sessionToken: 'session-token' });
    const { message } = await failureOf(stranger.groups.read('web', signal));
    expect(message).toContain('iaas.ec2.secretAccessKey');
    expect(logged).toContain('ec2:RunInstances');
    for (const secret of ['join-key', btoa('join-key'), 'wrong-key', 'session-token', cloud.section.secretAccessKey]) {
      expect(logged + message).not.toContain(secret);
    }
  });
});
