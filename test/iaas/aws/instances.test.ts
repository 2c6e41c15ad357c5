import { describe, expect, it } from 'vitest';
import { aws, failureOf, OURS, signal } from './setup.js';

describe('reading instances', () => {
  it.each([
    ['pending', 'starting'],
    ['running', 'running'],
    ['stopping', 'stopped'],
    ['stopped', 'stopped'],
    ['shutting-down', 'deleting'],
    ['terminated', undefined],
  ] as const)('reports a %s instance as %s', async (state, expected) => {
    const { cloud, driver } = await aws();
    const { id } = cloud.addInstance({ state, tags: OURS });
    expect((await driver.get(id, signal))?.state).toBe(expected);
    expect((await driver.list(OURS, signal)).map((machine) => machine.state)).toEqual(expected ? [expected] : []);
  });

  it('lists 200 instances in one request', async () => {
    const { cloud, driver } = await aws();
    for (let i = 0; i < 200; i++) cloud.addInstance({ tags: OURS });
    expect(await driver.list(OURS, signal)).toHaveLength(200);
    expect(cloud.requests).toHaveLength(1);
  });

  it('goes on after an empty page, and fails as a whole when a later one does', async () => {
    const { cloud, driver } = await aws();
    for (let i = 0; i < 3; i++) cloud.addInstance({ tags: OURS });
    cloud.settings.pageSize = 2;
    const body =
      '<DescribeInstancesResponse><reservationSet/><nextToken>from-0</nextToken></DescribeInstancesResponse>';
    cloud.answer('DescribeInstances', { status: 200, body });
    expect(await driver.list(OURS, signal)).toHaveLength(3);
    cloud.fail(({ input }) => 'NextToken' in input, 'InternalError', Infinity);
    expect((await failureOf(driver.list(OURS, signal))).kind).toBe('retry');
  });

  it('takes wildcards in a label or an id for plain text', async () => {
    const { cloud, driver, inputsOf } = await aws();
    cloud.addInstance({ tags: { role: 'web' } });
    const { id } = cloud.addInstance({ tags: { role: 'w*?\\' } });
    expect(await driver.list({ role: 'w*?\\' }, signal)).toMatchObject([{ id }]);
    expect(await driver.list({ role: 'w*' }, signal)).toEqual([]);
    expect(inputsOf('DescribeInstances')[1].Filter).toContainEqual({ Name: 'tag:role', Value: ['w\\*'] });
    expect(await driver.get('i-*', signal)).toBeUndefined();
  });

  it('does not take an instance that it has just launched for gone', async () => {
    const { cloud, clock, create, driver } = await aws();
    cloud.settings.visible = false;
    const { id } = await create();
    expect((await failureOf(driver.get(id, signal))).kind).toBe('retry');
    expect((await failureOf(driver.destroy(id, signal))).kind).toBe('retry');
    clock.advance(600_000);
    expect(await driver.get(id, signal)).toBeUndefined();
  });

  it('does without the protection flag where the policy forbids reading it, but not when throttled', async () => {
    const { cloud, driver } = await aws();
    const { id } = cloud.addInstance();
    cloud.fail('DescribeInstanceAttribute', 'UnauthorizedOperation');
    expect(await driver.get(id, signal)).toMatchObject({ id, protected: undefined });
    cloud.throttle(Infinity, 'DescribeInstanceAttribute');
    expect((await failureOf(driver.get(id, signal))).kind).toBe('retry');
  });
});

describe('changing instances', () => {
  it('reports termination protection and leaves it on', async () => {
    const { cloud, driver } = await aws();
    const { id } = cloud.addInstance({ protected: true });
    expect(await driver.get(id, signal)).toMatchObject({ protected: true });
    expect(await driver.get(cloud.addInstance().id, signal)).toMatchObject({ protected: false });
    const message = expect.stringContaining('termination protection');
    expect(await failureOf(driver.destroy(id, signal))).toMatchObject({ kind: 'fatal', message });
    expect(cloud.living()).toHaveLength(2);
  });

  it('terminates one id a call, so that an unknown one spares no other', async () => {
    const { cloud, driver } = await aws();
    const [{ id }, other] = [cloud.addInstance(), cloud.addInstance()];
    cloud.loseReply('TerminateInstances', 3);
    await Promise.all([driver.destroy('i-00000000000000404', signal), driver.destroy(id, signal)]);
    expect(cloud.living()).toEqual([other]);
  });

  it('merges and removes tags, and never removes them all', async () => {
    const { cloud, driver } = await aws();
    const { id, tags } = cloud.addInstance({ tags: { keep: '1', drop: '2' } });
    await driver.setLabels(id, { added: '' }, signal);
    await driver.setLabels(id, { drop: null }, signal);
    expect(tags).toEqual({ keep: '1', added: '' });
    expect((await failureOf(driver.setLabels('i-00000000000000404', { a: 'b' }, signal))).kind).toBe('gone');
  });
});
