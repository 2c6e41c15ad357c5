import { describe, expect, it } from 'vitest';
import { type IaasRequest, onRequest } from '../../../src/iaas/metrics.js';
import { urlOf } from '../../../src/iaas/tencent/api.js';
import { newGate } from '../../support/wait.js';
import { failureOf, OURS, signal, tencent } from './setup.js';

describe('a request to Tencent', () => {
  it.each([
    ['RequestLimitExceeded.UinLimitExceeded', 'retry'],
    ['InternalError.TradeUnknownError', 'retry'],
    ['ServiceUnavailable', 'retry'],
    ['MutexOperation.TaskRunning', 'retry'],
    ['InternalError.ClusterNotFound', 'fatal'],
    ['ResourcesSoldOut.AvailableZone', 'capacity'],
    ['ResourceInsufficient.CloudDiskSoldOut', 'capacity'],
    ['ResourceUnavailable.InstanceType', 'capacity'],
    ['InvalidParameterValue.InsufficientOffering', 'capacity'],
    ['ResourceInsufficient.AutoScalingGroupAboveMaxSize', 'fatal'],
    ['ResourceInsufficient.InServiceInstanceBelowMinSize', 'fatal'],
    ['InstancesQuotaLimitExceeded', 'quota'],
    ['LimitExceeded.SpotQuota', 'quota'],
    ['InvalidAccount.InsufficientBalance', 'quota'],
    ['InvalidInstanceId.NotFound', 'gone'],
    ['InvalidInstanceId.Malformed', 'fatal'],
    ['SomethingNew', 'fatal'],
  ])('that is refused with %s fails as %s', async (code, kind) => {
    const { cloud, create } = await tencent();
    cloud.fail('RunInstances', code);
    expect(await failureOf(create())).toMatchObject({ kind, message: expect.stringContaining(code) });
  });

  it.each([
    [{ status: 502, body: 'gateway' }, 'retry', 'HTTP 502'],
    [{ status: 404, body: '' }, 'fatal', 'iaas.tc.endpoint'],
    [{ status: 200, body: '<html>' }, 'retry', 'unreadable'],
    [{ status: 200, body: {} }, 'retry', 'unreadable'],
    [{ status: 200, body: { Response: { InstanceIdSet: [] } } }, 'retry', 'InstanceIdSet'],
  ])('that is answered with %j fails as %s', async (reply, kind, message) => {
    const { cloud, create } = await tencent();
    cloud.answer('RunInstances', reply);
    expect(await failureOf(create())).toMatchObject({ kind, message: expect.stringContaining(message) });
  });

  it.each(['hang', 'drip', 'cut', 'bad-json'] as const)('is tried again after a reply that is a %s', async (fault) => {
    const { cloud, driver } = await tencent({ requestTimeout: 0.5 });
    cloud.addInstance({ tags: OURS });
    if (fault === 'hang') cloud.hang(/./);
    else cloud.breakBody(/./, fault);
    expect(await driver.list(OURS, signal)).toHaveLength(1);
  });

  it('ends with the reason of an abort in flight', async () => {
    const { cloud, driver } = await tencent();
    const [controller, gate, reason] = [new AbortController(), newGate(), new Error('stopping')];
    cloud.before(/./, gate.pass);
    void gate.reached.then(() => controller.abort(reason));
    await expect(driver.list(OURS, controller.signal)).rejects.toBe(reason);
  });

  it('names the clock, the region or the permission that is at fault', async () => {
    const { cloud, driver, newDriver } = await tencent();
    const complaint = async (from = driver) => (await failureOf(from.list(OURS, signal))).message;
    expect(await complaint(newDriver({ region: 'ap-tokyo' }))).toContain('iaas.tc.region');
    cloud.fail(/./, 'AuthFailure.UnauthorizedOperation');
    expect(await complaint()).toContain('allow cvm:DescribeInstances');
    cloud.settings.clockAheadMs = 600_000;
    expect(await complaint()).toContain('clock');
  });

  it('is counted by service and action, and an error by its code', async () => {
    const { cloud, driver } = await tencent();
    const heard: IaasRequest[] = [];
    const stop = onRequest((request) => heard.push(request));
    cloud.throttle(1);
    await driver.list(OURS, signal).finally(stop);
    const common = { iaas: 'tc', action: 'cvm:DescribeInstances' };
    expect(heard).toMatchObject([
      { ...common, outcome: 'retry', code: 'RequestLimitExceeded' },
      { ...common, outcome: 'ok' },
    ]);
  });

  it('waits its turn in a burst, so that none of 25 creates is throttled', async () => {
    let now = Date.now();
    const sleep = async (ms: number) => void (now += ms);
    const { cloud, create } = await tencent({}, { clock: { now: () => now, sleep } }, { now: () => now });
    cloud.succeed('DescribeInstances', { TotalCount: 0, InstanceSet: [] }, Infinity);
    cloud.sellOut();
    for (let i = 0; i < 25; i++) expect((await failureOf(create({}, { name: `web-${i}` }))).kind).toBe('capacity');
    expect(cloud.overRate).toEqual([]);
  });

  it('does not follow http_proxy', async () => {
    const [{ driver }, proxy] = [await tencent(), await tencent()];
    const before = process.env.http_proxy;
    process.env.http_proxy = proxy.cloud.url;
    try {
      expect(await driver.list(OURS, signal)).toEqual([]);
    } finally {
      if (before === undefined) delete process.env.http_proxy;
      else process.env.http_proxy = before;
    }
  });
});

describe("a service's address", () => {
  it.each([
    [undefined, 'https://as.tencentcloudapi.com/'],
    ['https://cvm.intl.tencentcloudapi.com', 'https://as.intl.tencentcloudapi.com/'],
    ['https://internal.tencentcloudapi.com', 'https://as.internal.tencentcloudapi.com/'],
    ['http://127.0.0.1:4020', 'http://127.0.0.1:4020/'],
  ])('for the endpoint %s is %s', (endpoint, expected) => {
    expect(urlOf('as', endpoint).href).toBe(expected);
  });
});
