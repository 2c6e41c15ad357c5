import { describe, expect, test } from 'vitest';
import { OTHER_ZONE, ZONE } from '../../iaas/tencent/setup.js';
import { IMAGE as AMI } from '../../support/aws/index.js';
import { serverType } from '../../support/hetzner/catalogue.js';
import { IMAGE } from '../../support/tencent/index.js';
import { A, B, useCloudWorlds } from './world.js';

const { onAws, onHetzner, onTencent } = useCloudWorlds();

const ruledOut = (offers: { type?: string; zone?: string; market: string; available: boolean }[]) =>
  offers.flatMap(({ type, zone, market, available }) => (available ? [] : [type, zone, market].join(' '))).sort();

describe('when spot runs out', () => {
  const preferring = { type: 'm5.large', zone: [A, B], image: AMI, spot: 'prefer' };

  test('on AWS another zone is tried, and then on-demand takes over in the same pass', async () => {
    const { cloud, growTo, rented, offers } = await onAws([{ ...preferring, spotMaxPrice: 0.1 }]);
    await growTo(1);
    cloud.sellOut('*', A, 'spot');
    await growTo(2);
    expect(ruledOut(await offers())).toEqual([`m5.large ${A} spot`]);
    cloud.sellOut('*', B, 'spot');
    await growTo(4);
    expect(rented()).toMatchObject([
      { zone: A, spot: true },
      { zone: B, spot: true },
      { spot: false },
      { spot: false },
    ]);
  });

  test('in a whole region, on-demand takes over without a try of each offer', async () => {
    const { cloud, growTo, rented } = await onAws([{ ...preferring, type: 'm*', zone: '*' }]);
    for (let i = 0; i < 30; i++)
      cloud.catalogue.types[`m${10 + i}.large`] = { cpu: 2, memoryMiB: 8192, arch: 'x86_64', price: 0.12 + i / 1000 };
    cloud.sellOut('*', '*', 'spot');
    await growTo(1);
    expect(rented()).toMatchObject([{ type: 'm5.large', spot: false }]);
    expect(cloud.requestsTo('RunInstances').length).toBeLessThanOrEqual(5);
  });

  test('the on-demand twin of a spot template is rented', async () => {
    const twin = { type: 'm5.large', zone: A, image: AMI };
    const { cloud, growTo, rented } = await onAws([{ ...twin, spot: true }, twin]);
    cloud.sellOut('*', '*', 'spot');
    await growTo(2);
    expect(rented()).toMatchObject(Array(2).fill({ type: 'm5.large', zone: A, spot: false }));
  });

  test('a template that insists on spot rents nothing else', async () => {
    const { cloud, growTo, rented, offers } = await onAws([{ ...preferring, spot: true }]);
    cloud.sellOut('*', '*', 'spot');
    await growTo(1);
    expect([rented(), ruledOut(await offers())]).toEqual([[], [`m5.large ${A} spot`, `m5.large ${B} spot`]]);
  });

  test('a type that is not sold as spot is rented on demand at the first try', async () => {
    const { cloud, growTo, rented } = await onAws([preferring]);
    cloud.catalogue.types['m5.large'].spot = false;
    expect((await growTo(1)).errors).toEqual([]);
    expect([rented(), cloud.requestsTo('RunInstances').length]).toMatchObject([[{ spot: false }], 1]);
  });

  test('on Tencent on-demand takes over in the same pass, whether a refusal or the stock list shows it', async () => {
    const template = { type: 'S5.MEDIUM4', zone: [ZONE, OTHER_ZONE], image: IMAGE, spot: 'prefer' };
    const { cloud, growTo, rented } = await onTencent([template]);
    cloud.sellOut('*', ZONE, 'SPOTPAID');
    expect((await growTo(1)).errors).toEqual([]);
    cloud.sellOut('*', OTHER_ZONE, 'SPOTPAID');
    await growTo(2);
    expect(rented()).toMatchObject([
      { zone: OTHER_ZONE, spot: true },
      { zone: ZONE, spot: false },
    ]);
  });
});

describe('a refusal rules out just what it covers', () => {
  const families = { type: ['m5.large', 'c5.xlarge', 'g4dn.xlarge'], zone: A, image: AMI };

  test("AWS's spot quota: that market in that group of families", async () => {
    const { cloud, growTo, rented, offers } = await onAws([{ ...families, spot: 'prefer' }]);
    cloud.fail('RunInstances', 'MaxSpotInstanceCountExceeded');
    await growTo(1);
    expect(ruledOut(await offers())).toEqual([`c5.xlarge ${A} spot`, `m5.large ${A} spot`]);
    expect([rented().length, cloud.requestsTo('RunInstances').length]).toEqual([1, 2]);
  });

  test("AWS's vCPU quota: that group of families, in every template", async () => {
    const { cloud, growTo, rented, offers } = await onAws([families, { type: 't3.small', zone: B, image: AMI }]);
    cloud.fail('RunInstances', 'VcpuLimitExceeded');
    await growTo(1);
    expect(rented()).toMatchObject([{ type: 'g4dn.xlarge' }]);
    expect((await offers()).filter(({ available }) => available)).toMatchObject([{ type: 'g4dn.xlarge' }]);
  });

  test("AWS's vCPU quota: also the dearer families, where the template names none", async () => {
    const { cloud, growTo, rented } = await onAws([{ minMemory: '4Gi', zone: A, image: AMI }]);
    cloud.fail('RunInstances', 'VcpuLimitExceeded');
    await growTo(1);
    expect([rented(), cloud.requestsTo('RunInstances').length]).toEqual([[], 1]);
  });

  test("AWS's unfulfillable capacity: that type in that zone", async () => {
    const { cloud, growTo, rented, offers } = await onAws([{ type: 'm5.large', zone: [A, B], image: AMI }]);
    cloud.fail('RunInstances', 'UnfulfillableCapacity');
    await growTo(1);
    expect([rented(), ruledOut(await offers())]).toMatchObject([[{ zone: B }], [`m5.large ${A} on-demand`]]);
  });

  test("Hetzner's full placement group: the templates that name it", async () => {
    const base = { type: 'cx23', zone: 'fsn1', image: 'debian-12' };
    const { cloud, growTo, offers, world } = await onHetzner([
      { ...base, type: ['cx23', 'cx22'], placementGroup: 'spread' },
      { ...base, placementGroup: 'second' },
    ]);
    const groups = cloud.catalogue.placement_groups;
    groups[0].servers = Array.from({ length: 10 }, (_, i) => i);
    groups.push({ id: 52, name: 'second', type: 'spread', servers: [] });
    await growTo(1);
    expect([groups[1].servers.length, cloud.requestsTo('POST /servers').length]).toEqual([1, 2]);
    expect((await offers()).filter(({ available }) => available)).toMatchObject([{ template: 1 }]);
    expect(JSON.stringify(await world.history())).toContain('add a template with another placementGroup');
  });

  test("Hetzner's limit on dedicated cores: the dedicated types", async () => {
    const { cloud, growTo, rented, offers } = await onHetzner([
      { minMemory: '16GiB', zone: 'fsn1', image: 'debian-12' },
    ]);
    cloud.catalogue.server_types.push(
      serverType(6, 'ccx23', 4, 16, 160, 0.02),
      serverType(7, 'ccx33', 8, 32, 240, 0.025),
    );
    cloud.settings.dedicatedCoreLimit = 4;
    await growTo(1);
    await growTo(2);
    expect(rented().map(({ type }) => type)).toEqual(['ccx23', 'cx42']);
    expect(ruledOut(await offers())).toEqual(['ccx23 fsn1 on-demand', 'ccx33 fsn1 on-demand']);
  });

  test("Tencent's spot quota: that market", async () => {
    const { cloud, growTo, rented, offers } = await onTencent([
      { type: 'S5.*', zone: ZONE, image: IMAGE, spot: 'prefer' },
    ]);
    cloud.fail('RunInstances', 'LimitExceeded.SpotQuota');
    await growTo(1);
    expect(rented()).toMatchObject([{ type: 'S5.MEDIUM4', spot: false }]);
    expect(ruledOut(await offers())).toEqual([`S5.LARGE8 ${ZONE} spot`, `S5.MEDIUM4 ${ZONE} spot`]);
  });
});

describe('a Tencent template without a zone', () => {
  const template = { type: 'S5.MEDIUM4', image: IMAGE };

  test('goes first to a zone that is known to sell its type', async () => {
    const { cloud, growTo, rented } = await onTencent([template]);
    cloud.catalogue.types['S5.MEDIUM4'].unlisted = [ZONE];
    expect((await growTo(1)).errors).toEqual([]);
    expect([rented(), cloud.requestsTo('RunInstances').length]).toMatchObject([[{ zone: OTHER_ZONE }], 1]);
  });

  test('tries the next zone after a refusal for capacity, and a lost reply there makes no second machine', async () => {
    const { cloud, growTo, rented } = await onTencent([template]);
    cloud.fail(
      ({ action, input }) => action === 'RunInstances' && JSON.stringify(input).includes(ZONE),
      'ResourceInsufficient.SpecifiedInstanceType',
    );
    cloud.loseReply('RunInstances');
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ zone: OTHER_ZONE }]);
  });
});
