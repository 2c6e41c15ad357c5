import { describe, expect, it } from 'vitest';
import { VPC } from '../../support/tencent/index.js';
import { failureOf, OURS, signal, tencent, ZONE } from './setup.js';

describe('looking an instance up', () => {
  it.each(['', `/${ZONE}/`, `tencentcloud:///${ZONE}/`, 'qcloud:///900001/', 'qcloud:////'])(
    'takes its id after "%s", and gives its real type and addresses',
    async (prefix) => {
      const { cloud, driver } = await tencent();
      cloud.addInstance();
      const { id } = cloud.addInstance({ type: 'S5.LARGE8', privateIp: '127.1.0.1', publicIp: '127.2.0.1' });
      expect(await driver.get(prefix + id, signal)).toMatchObject({
        ...{ id, type: 'S5.LARGE8', zone: ZONE, providerId: `tencentcloud:///${ZONE}/${id}` },
        addresses: { private: '127.1.0.1', public: '127.2.0.1' },
      });
      expect(await driver.get(`${prefix}ins-missing1`, signal)).toBeUndefined();
    },
  );

  it.each([
    '',
    'web-1',
    'tencentcloud://zone/ins-1',
    'tencentcloud:///ins-1',
    'tencentcloud:///a/b/ins-1',
    'aws:///z/ins-1',
  ])('refuses "%s" without a request', async (text) => {
    const { cloud, driver } = await tencent();
    expect((await failureOf(driver.get(text, signal))).message).toContain("is not an instance's id");
    expect((await failureOf(driver.destroy(text, signal))).kind).toBe('fatal');
    expect(cloud.requests).toEqual([]);
  });

  it('matches a private address exactly', async () => {
    const { cloud, driver } = await tencent();
    cloud.addInstance({ privateIp: '127.1.0.10' });
    expect(await driver.get('127.1.0.1', signal)).toBeUndefined();
    const { id } = cloud.addInstance({ privateIp: '127.1.0.1' });
    expect(await driver.get('127.1.0.1', signal)).toMatchObject({ id });
  });

  it('needs vpcId for an address that two networks use', async () => {
    const { cloud, driver, newDriver } = await tencent();
    cloud.addInstance({ privateIp: '127.1.0.1', vpc: 'vpc-other001' });
    const { id } = cloud.addInstance({ privateIp: '127.1.0.1' });
    expect((await failureOf(driver.get('127.1.0.1', signal))).message).toContain('iaas.tc.vpcId');
    expect(await newDriver({ vpcId: VPC }).get('127.1.0.1', signal)).toMatchObject({ id });
  });

  it.each([
    ['PENDING', 'starting'],
    ['REBOOTING', 'running'],
    ['RESCUE_MODE', 'running'],
    ['STOPPED', 'stopped'],
    ['SHUTDOWN', 'deleting'],
    ['LAUNCH_FAILED', undefined],
  ])('reads the state %s as %s', async (state, expected) => {
    const { cloud, driver } = await tencent();
    const { id } = cloud.addInstance({ state, tags: OURS });
    expect((await driver.get(id, signal))?.state).toBe(expected);
    expect((await driver.list(OURS, signal))[0]?.state).toBe(expected);
  });
});

describe('a listing', () => {
  async function with150() {
    const world = await tencent();
    for (let i = 0; i < 150; i++) world.cloud.addInstance({ tags: OURS });
    const listed = async () => (await world.driver.list(OURS, signal)).map(({ id }) => id);
    return { ...world, listed };
  }

  it('starts again from the first page when the total changes', async () => {
    const { cloud, listed, sent } = await with150();
    cloud.before(
      ({ input }) => input.Offset === 100,
      () => cloud.instances.shift(),
    );
    expect(await listed()).toEqual(cloud.instances.map(({ id }) => id));
    expect(sent('DescribeInstances').map(({ Offset }) => Offset)).toEqual([0, 100, 0, 100]);
  });

  it('starts again when an instance comes twice under the same total', async () => {
    const { cloud, listed } = await with150();
    cloud.before(
      ({ input }) => input.Offset === 100,
      () => cloud.instances.unshift(cloud.instances.pop()!),
    );
    expect(await listed()).toEqual(cloud.instances.map(({ id }) => id));
  });

  it('fails where the pages end before the total', async () => {
    const { cloud, listed } = await with150();
    cloud.succeed(({ input }) => input.Offset === 100, { TotalCount: 150, InstanceSet: [] }, Infinity);
    expect((await failureOf(listed())).kind).toBe('retry');
  });

  it('applies more labels than a request has filters', async () => {
    const { cloud, driver } = await tencent();
    const tags = Object.fromEntries(Array.from({ length: 11 }, (_, i) => [`k${i}`, 'v']));
    cloud.addInstance({ tags: { ...tags, k10: 'other' } });
    const { id } = cloud.addInstance({ tags });
    expect(await driver.list(tags, signal)).toMatchObject([{ id }]);
  });
});

describe('destroying an instance', () => {
  it('survives a lost reply', async () => {
    const { cloud, driver } = await tencent();
    cloud.loseReply('TerminateInstances');
    await driver.destroy(cloud.addInstance().id, signal);
    expect(cloud.living()).toEqual([]);
  });

  it('leaves a prepaid one in the recycle bin, however often it is asked', async () => {
    const { cloud, driver, sent } = await tencent();
    const { id } = cloud.addInstance({ chargeType: 'PREPAID' });
    cloud.loseReply('TerminateInstances');
    expect((await failureOf(driver.destroy(id, signal))).kind).toBe('retry');
    await driver.destroy(id, signal);
    expect(sent('TerminateInstances')).toHaveLength(1);
    expect(cloud.instances).toMatchObject([{ state: 'SHUTDOWN' }]);
    expect(await driver.get(id, signal)).toBeUndefined();
  });

  it('respects termination protection', async () => {
    const { cloud, driver } = await tencent();
    const { id } = cloud.addInstance({ protected: true });
    expect(await driver.get(id, signal)).toMatchObject({ protected: true });
    expect((await failureOf(driver.destroy(id, signal))).message).toContain('termination protection');
    expect(cloud.living()).toHaveLength(1);
  });
});

describe('setting labels', () => {
  it('merges and removes tags, more than one call holds', async () => {
    const { cloud, driver } = await tencent();
    const instance = cloud.addInstance({ tags: { kept: 'yes', old: 'x', k0: 'before' } });
    const added = Object.fromEntries(Array.from({ length: 12 }, (_, i) => [`k${i}`, 'v']));
    await driver.setLabels!(instance.id, { ...added, old: null }, signal);
    expect(instance.tags).toEqual({ kept: 'yes', ...added });
  });

  it('fails where a successful reply lists the instance as failed', async () => {
    const { driver } = await tencent();
    expect((await failureOf(driver.setLabels!('ins-missing1', OURS, signal))).message).toContain('ResourceNotFound');
  });
});
