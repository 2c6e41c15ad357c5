import { describe, expect, it } from 'vitest';
import { IMAGE, VPC } from '../../support/tencent/index.js';
import { failureOf, OTHER_ZONE, OURS, signal, tencent, ZONE } from './setup.js';

const SUBNETS = ['subnet-zone0001', 'subnet-zone0002'];

describe('the order for an instance', () => {
  it('has every setting of the template, its tags, and the name as its client token', async () => {
    const { cloud, create, sent } = await tencent();
    const userData = '#cloud-config\n# größe\n';
    const network = { subnets: SUBNETS, securityGroups: 'sg-nodes001', publicBandwidth: 10 };
    const access = {
      keyIds: 'skey-ops00001',
      role: 'node',
      projectId: 7,
      tags: { team: 'shop', 'poolscale-pool': 'db' },
    };
    const hardware = { disk: '60GiB', diskType: 'CLOUD_SSD', spot: true, spotMaxPrice: 0.2 };
    const machine = await create({ zone: OTHER_ZONE, ...network, ...access, ...hardware }, { userData });
    expect(sent('RunInstances')).toMatchObject([
      {
        ...{ ClientToken: 'web-1', InstanceName: 'web-1', HostName: 'web-1', ImageId: IMAGE, CamRoleName: 'node' },
        ...{ InstanceChargeType: 'SPOTPAID', InstanceMarketOptions: { SpotOptions: { MaxPrice: '0.2' } } },
        Placement: { Zone: OTHER_ZONE, ProjectId: 7 },
        VirtualPrivateCloud: { VpcId: VPC, SubnetId: SUBNETS[1] },
        SecurityGroupIds: ['sg-nodes001'],
        LoginSettings: { KeyIds: ['skey-ops00001'] },
        SystemDisk: { DiskType: 'CLOUD_SSD', DiskSize: 60 },
      },
    ]);
    expect(cloud.instances).toMatchObject([{ userData, tags: { ...OURS, team: 'shop' } }]);
    expect(machine.addresses).toEqual({ private: cloud.instances[0].privateIp, public: expect.stringMatching(/^127/) });
  });

  it('gives no public address without publicBandwidth', async () => {
    const { create } = await tencent();
    expect((await create()).addresses).toEqual({ private: expect.any(String), public: undefined });
  });

  it('leaves the zone and the image to a launch template', async () => {
    const { create } = await tencent();
    expect((await create({ zone: undefined, image: undefined, launchTemplate: 'lt-nodes001' })).zone).toBe(OTHER_ZONE);
  });

  it.each([[{}], [{ subnets: SUBNETS }]])('goes to a zone with stock where %j leaves a choice', async (keys) => {
    const { cloud, create } = await tencent();
    cloud.sellOut('*', ZONE);
    expect((await create({ zone: undefined, ...keys })).zone).toBe(OTHER_ZONE);
  });

  it('passes over a full subnet', async () => {
    const { cloud, create } = await tencent();
    cloud.catalogue.subnets[0].freeAddresses = 0;
    expect((await create({ zone: undefined, subnets: SUBNETS })).zone).toBe(OTHER_ZONE);
    expect((await failureOf(create({ subnets: SUBNETS }, { name: 'web-2' }))).kind).toBe('capacity');
  });

  it('fits a long name into a token, and sets no host name from it', async () => {
    const { create } = await tencent();
    expect((await create({}, { name: 'a'.repeat(70) })).name).toHaveLength(70);
  });

  it.each<[Record<string, unknown>, RegExp]>([
    [{ type: undefined }, /template\.type is missing/],
    [{ type: 'S0.NONE' }, /template's type/],
    [{ type: 'S0.NONE', zone: undefined }, /template\.type is S0\.NONE/],
    [{ image: undefined }, /template\.image is missing/],
    [{ image: 'debian-12' }, /template\.image must be an id/],
    [{ image: 'img-missing1' }, /template's image/],
    [{ zone: 'ap-tokyo-1' }, /template's zone/],
    [{ subnets: 'subnet-missing1' }, /template\.subnets has subnet-missing1/],
    [{ subnets: SUBNETS[1] }, /template\.subnets has none in zone/],
    [{ securityGroups: 'sg-missing1' }, /template's securityGroups/],
    [{ keyIds: 'skey-missing1' }, /template's keyIds/],
    [{ launchTemplate: 'lt-missing1' }, /template's launchTemplate/],
    [{ spotMaxPrice: 1 }, /spotMaxPrice needs spot/],
    [{ subnet: 'x' }, /did you mean "subnets"/],
    [{ group: 'asg-abcd1234' }, /template\.group/],
    [{ tags: { 'project-name': 'x' } }, /"project-name".*reserved/],
    [{ tags: { note: 'a,b' } }, /"note".*letters/],
    [{ tags: { note: 'a'.repeat(128) } }, /"note".*127/],
    [{ tags: Object.fromEntries(Array.from({ length: 49 }, (_, i) => [`k${i}`, 'v'])) }, /50 tags, not 51/],
  ])('is refused for %j, naming the setting', async (keys, message) => {
    const { cloud, create } = await tencent();
    expect(await failureOf(create(keys))).toMatchObject({ kind: 'fatal', message: expect.stringMatching(message) });
    expect(cloud.instances).toEqual([]);
  });

  it('holds user data up to 16 KiB once encoded', async () => {
    const { create } = await tencent();
    expect((await failureOf(create({}, { userData: 'x'.repeat(12_289) }))).message).toContain('template.userData');
    expect((await create({}, { userData: 'x'.repeat(12_288) })).state).toBe('running');
  });

  it('keeps encoded user data out of an error that quotes it', async () => {
    const { cloud, create } = await tencent();
    const encoded = Buffer.from('join with this key').toString('base64');
    cloud.refuse('RunInstances', 'InvalidParameterValue', `UserData ${encoded} is not valid`);
    expect((await failureOf(create({}, { userData: 'join with this key' }))).message).toContain('UserData … is');
  });
});

describe('a repeated create', () => {
  it('sends no second order for an instance that shows, even before its tags are indexed', async () => {
    const { cloud, create, newDriver, requestFor, sent } = await tencent();
    cloud.settings.visible = 'by-name';
    const { id } = await create({}, { userData: 'first' });
    const successor = newDriver();
    expect(await successor.list(OURS, signal)).toEqual([]);
    expect(await successor.find('web-1', OURS, signal)).toMatchObject([{ id }]);
    expect((await successor.create(requestFor({}, { userData: 'second' }), signal)).id).toBe(id);
    expect(sent('RunInstances')).toHaveLength(1);
  });

  it.each(['same-instance', 'refuse'] as const)(
    'with other user data gets the hidden first instance where a used token means %s',
    async (tokenMismatch) => {
      const { cloud, create } = await tencent();
      Object.assign(cloud.settings, { visible: false, tokenMismatch });
      cloud.loseReply('RunInstances');
      await failureOf(create({}, { userData: 'first' }));
      cloud.before('RunInstances', cloud.catchUp);
      const { id } = await create({}, { userData: 'second' });
      expect(cloud.instances).toMatchObject([{ id, userData: 'first' }]);
    },
  );

  it("does not return another installation's instance", async () => {
    const { create } = await tencent();
    await create({}, { labels: { ...OURS, 'poolscale-installation': 'other' } });
    expect((await failureOf(create())).message).toContain("is not this pool's");
  });
});

describe('a launch', () => {
  it('is found by its id while no filter shows it', async () => {
    const { cloud, create, driver } = await tencent();
    cloud.settings.visible = 'by-id';
    const { id } = await create();
    expect(await driver.find('web-1', OURS, signal)).toMatchObject([{ id }]);
  });

  it('is handed over, and not taken for gone, while it does not show at all', async () => {
    const { cloud, clock, create, driver } = await tencent();
    cloud.settings.visible = false;
    const { id, state } = await create();
    expect([id, state]).toEqual([cloud.instances[0].id, 'starting']);
    expect((await failureOf(driver.get(id, signal))).kind).toBe('retry');
    expect((await failureOf(driver.destroy(id, signal))).kind).toBe('retry');
    clock.advance(300_000);
    expect(await driver.get(id, signal)).toBeUndefined();
  });

  it('keeps its id when the reads after it fail', async () => {
    const { cloud, create } = await tencent();
    cloud.before('RunInstances', () => cloud.throttle(Infinity));
    expect((await create()).id).toBe(cloud.instances[0].id);
  });

  it.each([
    ['The host failed.', 'capacity'],
    ['The disk quota is spent.', 'quota'],
  ])('that fails with "%s" is deleted, and reported as %s', async (reason, kind) => {
    const { cloud, create, sent } = await tencent();
    cloud.doomLaunch(reason);
    expect(await failureOf(create())).toMatchObject({ kind, message: expect.stringContaining(reason) });
    expect(sent('TerminateInstances')).toHaveLength(1);
  });
});
