import { describe, expect, it } from 'vitest';
import { CLUSTER } from '../../support/tencent/index.js';
import { failureOf, GIB, OTHER_ZONE, signal, TEMPLATE, tencent, tencentGroup, ZONE } from './setup.js';

async function plain() {
  const world = await tencent();
  return { ...world, offer: (keys = {}) => world.driver.describe({ ...TEMPLATE, ...keys }, signal) };
}

async function grouped(...setup: Parameters<typeof tencentGroup>) {
  const world = await tencentGroup({ desired: 0, ...setup[0] }, setup[1]);
  return {
    ...world,
    offer: (keys = {}) => world.driver.describe({ iaas: 'tc', group: world.group.id, ...keys }, signal),
  };
}

describe('the offer of a type', () => {
  it('has its size, its price and the usual labels', async () => {
    expect(await (await plain()).offer()).toEqual({
      ...{ cpu: 2, memory: 4 * GIB, pricePerHour: 0.5, billing: 'second' },
      resources: { 'ephemeral-storage': 42.5 * GIB },
      labels: {
        'topology.com.tencent.cloud.csi.cbs/zone': ZONE,
        ...{ 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' },
        ...{ 'node.kubernetes.io/instance-type': 'S5.MEDIUM4', 'topology.kubernetes.io/zone': ZONE },
      },
    });
  });

  it.each([
    [{ zone: undefined }, { pricePerHour: 0.55 }],
    [{ disk: '100GiB' }, { resources: { 'ephemeral-storage': 85 * GIB } }],
    [{ spot: true }, { pricePerHour: 0.1 }],
    [{ zone: undefined, subnets: 'subnet-zone0001' }, { pricePerHour: 0.5 }],
    [{ type: 'SR1.MEDIUM4' }, { labels: { 'kubernetes.io/arch': 'arm64' } }],
    [{ type: 'GN7.2XLARGE32', zone: OTHER_ZONE }, { resources: { 'nvidia.com/gpu': 1 } }],
    [{ type: 'S0.NONE' }, { unavailable: expect.stringContaining('type S0.NONE does not exist') }],
    [{ type: 'GN7.2XLARGE32' }, { cpu: 8, unavailable: expect.stringContaining(`it is in ${OTHER_ZONE}`) }],
  ])('follows %j', async (keys, expected) => {
    expect(await (await plain()).offer(keys)).toMatchObject(expected);
  });

  it('is sold out only where every zone that it may use is', async () => {
    const { cloud, offer } = await plain();
    cloud.sellOut('S5.MEDIUM4', ZONE);
    expect(await offer()).toMatchObject({ cpu: 2, unavailable: `type S5.MEDIUM4 is sold out in zone ${ZONE}` });
    expect((await offer({ zone: undefined })).unavailable).toBeUndefined();
  });

  it('outlasts a failed refresh, and then notices a withdrawn type', async () => {
    const { cloud, clock, offer } = await plain();
    const first = await offer();
    delete cloud.catalogue.types['S5.MEDIUM4'];
    cloud.throttle(Infinity);
    clock.advance(600_000);
    expect(await offer()).toEqual(first);
    cloud.clearFaults();
    clock.advance(600_000);
    expect((await offer()).unavailable).toContain('does not exist');
  });

  it('does without a price that the key may not read', async () => {
    const { cloud, offer } = await plain();
    cloud.fail('DescribeZoneInstanceConfigInfos', 'UnauthorizedOperation');
    const { cpu, pricePerHour, unavailable } = await offer();
    expect([cpu, pricePerHour, unavailable]).toEqual([2, undefined, undefined]);
  });

  it('takes a reply of the wrong shape for an error, not for a missing type', async () => {
    const { cloud, offer } = await plain();
    cloud.succeed('DescribeInstanceTypeConfigs', {}, Infinity);
    expect((await failureOf(offer())).message).toContain('wrong shape, in InstanceTypeConfigSet');
  });
});

describe('the offer of a group', () => {
  const TKE = { clusterId: CLUSTER };
  const labels = { role: 'batch' };

  it("has the node pool's labels, taints and pod limits while it has no member", async () => {
    const taints = [{ Key: 'batch', Value: 'only', Effect: 'NoExecute' }];
    const { offer } = await grouped({ nodePool: { labels, taints } }, TKE);
    expect(await offer()).toMatchObject({
      ...{ cpu: 2, memory: 4 * GIB, pricePerHour: 0.5 },
      labels: { ...labels, 'topology.kubernetes.io/zone': '900001', 'topology.com.tencent.cloud.csi.cbs/zone': ZONE },
      taints: [{ key: 'batch', value: 'only', effect: 'NoExecute' }],
      resources: { 'tke.cloud.tencent.com/eni-ip': 27, 'tke.cloud.tencent.com/direct-eni': 4 },
    });
  });

  it('has the labels of a group from before node pools, and no pod limits where the type has none', async () => {
    const offer = await (await grouped({ types: ['S5.LARGE8'], nodePool: { labels, legacy: true } }, TKE)).offer();
    expect([offer.labels?.role, offer.taints, offer.resources]).toEqual([
      'batch',
      undefined,
      { 'ephemeral-storage': 42.5 * GIB },
    ]);
  });

  it("counts on the smallest type and the highest price, and on a member's own type", async () => {
    const { offer } = await grouped({ types: ['S5.LARGE8', 'S5.MEDIUM4'] });
    expect(await offer()).toMatchObject({ cpu: 2, pricePerHour: 1 });
    expect(await offer({ type: 'S5.LARGE8' })).toMatchObject({ cpu: 4, memory: 8 * GIB });
  });

  it.each([
    ['CLASSIC_SCALING', expect.stringContaining('sold out')],
    ['WAKE_UP_STOPPED_SCALING', undefined],
  ] as const)('in %s mode says of a stock-out: %s', async (mode, unavailable) => {
    const { cloud, offer } = await grouped({ mode });
    cloud.sellOut();
    expect((await offer()).unavailable).toEqual(unavailable);
  });

  it.each([[CLUSTER], ['cls-missing1']])('names clusterId where the group is not in %s', async (clusterId) => {
    const { offer } = await grouped({}, { clusterId });
    expect(await failureOf(offer())).toMatchObject({
      kind: 'fatal',
      message: expect.stringContaining('iaas.tc.clusterId'),
    });
  });

  it('fails without its one launch configuration', async () => {
    const { cloud, offer } = await grouped({});
    cloud.succeed('DescribeLaunchConfigurations', { LaunchConfigurationSet: [] });
    expect((await failureOf(offer())).message).toContain('has 0 launch configurations');
  });

  it('costs no request while it is fresh, and nor does an unknown group or type', async () => {
    const { cloud, clock, offer } = await grouped({ nodePool: {} }, TKE);
    const pass = () => Promise.allSettled([offer(), offer({ group: 'asg-missing1' }), offer({ type: 'S0.NONE' })]);
    const first = await pass();
    cloud.requests.length = 0;
    clock.advance(120_000);
    expect(await pass()).toEqual(first);
    expect(cloud.requests).toEqual([]);
  });
});
