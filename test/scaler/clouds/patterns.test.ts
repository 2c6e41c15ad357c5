import { describe, expect, test } from 'vitest';
import { OTHER_ZONE, ZONE } from '../../iaas/tencent/setup.js';
import { ARM_IMAGE as ARM_AMI, IMAGE as AMI } from '../../support/aws/index.js';
import { ARM_IMAGE, IMAGE } from '../../support/tencent/index.js';
import { eventually, newGate } from '../../support/wait.js';
import { A, B, useCloudWorlds } from './world.js';

const { onAws, onHetzner, onTencent } = useCloudWorlds();

describe('a pattern rents the cheapest type in stock', () => {
  test('on Hetzner, in any zone of the list', async () => {
    const { cloud, growTo, rented } = await onHetzner([{ type: 'cx*', zone: ['fsn1', 'nbg1'], image: 'debian-12' }]);
    const [cx22, cx23] = cloud.catalogue.server_types;
    for (const place of [cx23.locations[0], cx23.locations[1], cx22.locations[0]]) place.available = false;
    expect((await growTo(2)).errors).toEqual([]);
    expect(rented()).toMatchObject(Array(2).fill({ type: 'cx22', zone: 'nbg1' }));
    expect(cloud.requestsTo('POST /servers')).toHaveLength(2);
  });

  test('on Hetzner, where only a refusal shows that the cheapest is sold out', async () => {
    const { cloud, growTo, rented } = await onHetzner([{ type: 'cx*', zone: 'fsn1', image: 'debian-12' }]);
    for (const type of ['cx22', 'cx23']) cloud.sellOut(type, 'fsn1');
    await growTo(1);
    expect(rented()).toMatchObject([{ type: 'cx32' }]);
  });

  test('on AWS, within the bounds and from every page of the lists', async () => {
    const { cloud, growTo, rented } = await onAws([{ type: '*', minMemory: '4GiB', image: AMI }]);
    cloud.settings.pageSize = 2;
    cloud.catalogue.types['m6a.large'] = { cpu: 2, memoryMiB: 8192, arch: 'x86_64', price: 0.1 };
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ type: 'm6a.large', spot: false }]);

    cloud.sellOut('m6a.large');
    await growTo(2);
    expect(rented()).toMatchObject([{ type: 'm6a.large' }, { type: 'm5.large' }]);
  });

  test('on AWS, in the zones that the subnets reach', async () => {
    const template = { type: '*.*large', zone: '*', subnets: 'subnet-0b', image: AMI };
    const { offers, growTo, rented } = await onAws([template]);
    expect((await offers()).map(({ type, zone }) => `${type} ${zone}`)).toEqual([`m5.large ${B}`, `c5.xlarge ${B}`]);
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ type: 'm5.large', zone: B }]);
  });

  test('on AWS, from a launch template, and never one without a price', async () => {
    const { cloud, growTo, rented, offers } = await onAws([{ type: '*', zone: A, launchTemplate: 'nodes' }]);
    delete cloud.catalogue.types['t3.small'].price;
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ type: 'm5.large' }]);
    expect((await offers()).at(-1)).toMatchObject({ type: 't3.small', why: expect.stringContaining('price') });
  });

  test('on Tencent, in the zone where it is cheapest', async () => {
    const { cloud, growTo, rented } = await onTencent([{ type: 'S5.*', zone: '*', image: IMAGE }]);
    cloud.sellOut('S5.MEDIUM4');
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ type: 'S5.LARGE8', zone: ZONE }]);
    expect(cloud.requestsTo('RunInstances')).toHaveLength(1);
  });

  test('on Tencent, in another zone where the first has none', async () => {
    const { cloud, growTo, rented } = await onTencent([{ type: 'S5.*', zone: '*', image: IMAGE }]);
    cloud.sellOut('S5.MEDIUM4', ZONE);
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ type: 'S5.MEDIUM4', zone: OTHER_ZONE }]);
  });
});

describe('another architecture is rented only where the template names it, and with its own image', () => {
  const arch = ['amd64', 'arm64'];

  test('on Hetzner', async () => {
    const template = { type: 'c*', zone: 'fsn1', image: 'debian-12' };
    const { cloud, growTo, rented, useTemplates } = await onHetzner([template]);
    for (const price of cloud.catalogue.server_types[4].prices)
      price.price_hourly.net = price.price_monthly.net = '0.001';
    await growTo(1);
    await useTemplates({ ...template, arch });
    await growTo(2);
    await useTemplates({ ...template, type: 'cax*' });
    expect((await growTo(3)).errors).toEqual([]);
    expect(rented().map(({ type, image }) => `${type} ${image}`)).toEqual(['cx23 11', 'cax11 12', 'cax11 12']);
  });

  test('on AWS', async () => {
    const template = { type: 'm*', imagesForArch: { amd64: AMI, arm64: ARM_AMI } };
    const { growTo, rented, useTemplates } = await onAws([template]);
    await growTo(1);
    await useTemplates({ ...template, arch });
    expect((await growTo(2)).errors).toEqual([]);
    expect(rented()).toMatchObject([
      { type: 'm5.large', image: AMI },
      { type: 'm7g.large', image: ARM_AMI },
    ]);
  });

  test('on AWS, where the only image rules the other out', async () => {
    const { offers, useTemplates } = await onAws([{ type: 'm*', arch, image: AMI }]);
    expect(await offers()).toMatchObject([{ type: 'm5.large', arch: 'amd64' }]);
    await useTemplates({ type: 'm*', image: ARM_AMI });
    expect(await offers()).toMatchObject([{ type: 'm7g.large', arch: 'arm64' }]);
  });

  test('on AWS, where a launch template has the image of the other', async () => {
    const template = { type: 'm*', arch, launchTemplate: 'nodes', imagesForArch: { arm64: ARM_AMI } };
    const { cloud, growTo, rented } = await onAws([template]);
    await growTo(1);
    cloud.sellOut('m7g.large');
    await growTo(2);
    expect(rented()).toMatchObject([
      { type: 'm7g.large', image: ARM_AMI },
      { type: 'm5.large', image: AMI },
    ]);
  });

  test('on Tencent', async () => {
    const template = { type: 'S*', zone: ZONE, imagesForArch: { amd64: IMAGE, arm64: ARM_IMAGE } };
    const { growTo, rented, useTemplates } = await onTencent([template]);
    await growTo(1);
    await useTemplates({ ...template, arch });
    expect((await growTo(2)).errors).toEqual([]);
    expect(rented()).toMatchObject([
      { type: 'S5.MEDIUM4', image: IMAGE },
      { type: 'SR1.MEDIUM4', image: ARM_IMAGE },
    ]);
  });

  test.each([
    ['Hetzner', () => onHetzner([{ type: 'c*', zone: 'fsn1', arch, imagesForArch: { arm64: 'debian-12' } }]), 'cax11'],
    ['AWS', () => onAws([{ type: '*', arch, imagesForArch: { arm64: ARM_AMI } }]), 'm7g.large'],
    [
      'Tencent',
      () => onTencent([{ type: 'S*', zone: ZONE, arch, imagesForArch: { arm64: ARM_IMAGE } }]),
      'SR1.MEDIUM4',
    ],
  ])('on %s an architecture that has no image is not offered', async (_, setUp, type) => {
    expect(await (await setUp()).offers()).toMatchObject([{ type }]);
  });
});

describe("a region's catalogue is read page by page, and not type by type", () => {
  test('on AWS', async () => {
    const { cloud, offers, growTo, rented } = await onAws([{ type: 'r*', zone: '*', image: AMI, spot: 'prefer' }]);
    for (let i = 0; i < 250; i++)
      cloud.catalogue.types[`r${i}.large`] = { cpu: 2, memoryMiB: 8192, arch: 'x86_64', price: 1 - i / 1000 };
    expect(await offers()).toHaveLength(1500);
    const pages = [/Types$/, /Offerings/, /GetProducts/, /SpotPrice/].map((action) => cloud.requestsTo(action).length);
    expect([pages, cloud.requests.length < 15]).toEqual([[3, 1, 3, 2], true]);
    expect((await growTo(1)).errors).toEqual([]);
    expect(rented()).toMatchObject([{ type: 'r249.large', zone: A, spot: true }]);
  });

  test('on Tencent', async () => {
    const subnets = ['subnet-zone0001', 'subnet-zone0002'];
    const { cloud, offers } = await onTencent([{ type: 'M*', zone: '*', subnets, image: IMAGE, spot: 'prefer' }]);
    for (let i = 0; i < 100; i++) cloud.catalogue.types[`M${i}.LARGE8`] = cloud.catalogue.types['S5.LARGE8'];
    expect(await offers()).toHaveLength(400);
    expect(cloud.requests.length).toBeLessThan(6);
  });
});

test("a pass does not wait for AWS's list of types to be read again, and a later one has the new list", async () => {
  const { cloud, clock, offers } = await onAws([{ type: 'm*', image: AMI }]);
  const types = async () => (await offers()).map(({ type }) => type).sort();
  await types();
  cloud.catalogue.types['m8i.large'] = { cpu: 2, memoryMiB: 8192, arch: 'x86_64' };
  const gate = newGate();
  cloud.before('DescribeInstanceTypes', gate.pass);
  clock.advance(3600_000);
  expect(await types()).toEqual(['m5.large']);
  gate.open();
  await eventually('the new type', async () => (await types()).includes('m8i.large'));
  expect(cloud.requestsTo('DescribeInstanceTypes')).toHaveLength(2);
});

test('a pattern that matches nothing is reported with the types and zones that exist', async () => {
  const { growTo, rented } = await onHetzner([{ type: 'zz*', zone: 'fsn1', image: 'debian-12' }]);
  expect((await growTo(1)).errors).toEqual([
    expect.stringMatching(/no type zz\* in zone fsn1.*cax11, cpx22, cx22.*in fsn1, hel1, nbg1/),
  ]);
  expect(rented()).toEqual([]);
});
