import { describe, expect, it } from 'vitest';
import { ARM_IMAGE, IMAGE, IMAGE_ALIAS } from '../../support/aws/index.js';
import { aws, failureOf, OURS, signal } from './setup.js';

describe('a launch', () => {
  it("puts the subnet into its launch template's network interface, and keeps the rest of that", async () => {
    const { cloud, create, inputsOf } = await aws();
    const [version] = cloud.catalogue.launchTemplates['lt-0aaaaaaaaaaaaaaa1'].versions;
    version.network = { publicIp: false, groups: ['sg-01'] };
    expect(await create({ launchTemplate: 'nodes', subnets: 'subnet-0b' })).toMatchObject({ zone: 'eu-central-1b' });
    expect(inputsOf('RunInstances')).toMatchObject([
      { NetworkInterface: [{ SubnetId: 'subnet-0b', AssociatePublicIpAddress: 'false', SecurityGroupId: ['sg-01'] }] },
    ]);
  });

  it('sends every setting, the tags and the token in one call', async () => {
    const { cloud, create, inputsOf } = await aws();
    const userData = '#cloud-config\n# é & <ü>\n';
    const machine = await create(
      {
        ...{ subnets: 'subnet-0b', securityGroups: ['sg-01', 'sg-02'], keyName: 'ops', instanceProfile: 'node' },
        ...{ disk: '40G', diskType: 'gp3', spot: true, spotMaxPrice: 0.05 },
        tags: { team: 'shop', Name: 'ignored', 'poolscale-pool': 'ignored' },
      },
      { userData },
    );
    const [{ id, privateIp, publicIp }] = cloud.instances;
    expect(machine).toMatchObject({
      ...{ id, name: 'web-1', state: 'running', type: 'm5.large', zone: 'eu-central-1b' },
      providerId: `aws:///eu-central-1b/${id}`,
      addresses: { private: privateIp, public: publicIp },
      labels: { ...OURS, team: 'shop', Name: 'web-1' },
    });
    expect(cloud.instances[0].userData).toBe(userData);
    expect(inputsOf('RunInstances')).toMatchObject([
      {
        ClientToken: 'web-1',
        SecurityGroupId: ['sg-01', 'sg-02'],
        KeyName: 'ops',
        IamInstanceProfile: { Name: 'node' },
        BlockDeviceMapping: [{ DeviceName: '/dev/xvda', Ebs: { VolumeSize: '38', VolumeType: 'gp3' } }],
        InstanceMarketOptions: { MarketType: 'spot', SpotOptions: { MaxPrice: '0.05', SpotInstanceType: 'one-time' } },
        TagSpecification: [{ ResourceType: 'instance' }, { ResourceType: 'volume' }],
      },
    ]);
    expect(cloud.requestsTo('CreateTags')).toEqual([]);
  });

  it.each([
    [{ launchTemplate: 'nodes' }, 'm5.large'],
    [{ launchTemplate: 'lt-0aaaaaaaaaaaaaaa1', launchTemplateVersion: 2 }, 'c5.xlarge'],
    [{ launchTemplate: 'nodes', launchTemplateVersion: '$Latest', type: 't3.small' }, 't3.small'],
  ])('takes what it lacks from the launch template in %j', async (template, type) => {
    const { create } = await aws();
    expect(await create({ type: undefined, image: undefined, ...template })).toMatchObject({ type });
  });

  it('makes no persistent spot request, which would outlive its instance', async () => {
    const { cloud, create, inputsOf } = await aws();
    cloud.catalogue.launchTemplates['lt-spot'] = { name: 'lasting', versions: [{ spotInstanceType: 'persistent' }] };
    const refusal = await failureOf(create({ launchTemplate: 'lasting' }));
    expect(refusal).toMatchObject({ kind: 'fatal', message: expect.stringContaining('set spot: true') });
    expect(cloud.instances).toEqual([]);

    await create({ launchTemplate: 'lasting', spot: true });
    expect(inputsOf('RunInstances')[0].InstanceMarketOptions.SpotOptions.SpotInstanceType).toBe('one-time');
  });

  it('puts the subnet and groups on the interface when it sets publicIp', async () => {
    const { create, inputsOf } = await aws();
    await create({ publicIp: false, subnets: ['subnet-0a'], securityGroups: 'sg-01' });
    expect(inputsOf('RunInstances')[0].NetworkInterface).toMatchObject([
      { AssociatePublicIpAddress: 'false', SubnetId: 'subnet-0a', SecurityGroupId: ['sg-01'] },
    ]);
  });

  it("uses the subnet in the template's zone, and without a zone spreads over all", async () => {
    const { create } = await aws();
    const subnets = ['subnet-0a', 'subnet-0b'];
    const zones = async (prefix: string, zone?: string) => {
      const made = await Promise.all([...'123456'].map((i) => create({ subnets, zone }, { name: prefix + i })));
      return [...new Set(made.map((machine) => machine.zone))].sort();
    };
    expect(await zones('fixed-', 'eu-central-1b')).toEqual(['eu-central-1b']);
    expect(await zones('spread-')).toEqual(['eu-central-1a', 'eu-central-1b']);
  });

  it.each<[Record<string, unknown>, string]>([
    [{ image: 'ami-0404' }, "template's image"],
    [{ image: 'ami-0404', disk: '20G' }, 'template.image ami-0404'],
    [{ image: 'debian-12' }, 'template.image must be an AMI id'],
    [{ image: undefined }, 'template.image is missing'],
    [{ type: undefined }, 'template.type is missing'],
    [{ image: ARM_IMAGE }, "template's type and image"],
    [{ zone: 'eu-central-1z' }, "template's zone"],
    [{ subnets: 'subnet-0404' }, "template's subnets"],
    [{ subnets: 'subnet-0a', zone: 'eu-central-1c' }, 'template.subnets has none in zone'],
    [{ securityGroups: 'sg-0404' }, "template's securityGroups"],
    [{ keyName: 'nobody' }, "template's keyName"],
    [{ instanceProfile: 'nobody' }, "template's instanceProfile"],
    [{ launchTemplate: 'nothing' }, "template's launchTemplate"],
    [{ launchTemplate: 'nodes', launchTemplateVersion: 9 }, "template's launchTemplateVersion"],
    [{ launchTemplateVersion: 1 }, 'needs launchTemplate'],
    [{ image: IMAGE_ALIAS, disk: '20G' }, 'template.diskDevice'],
    [{ disk: 40 }, 'template.disk must be'],
    [{ spotMaxPrice: 0.1 }, 'template.spotMaxPrice needs spot'],
    [{ subnet: 'subnet-0a' }, 'did you mean "subnets"'],
    [{ tags: { 'aws:mine': 'x' } }, 'aws: is reserved'],
    [{ tags: { long: 'x'.repeat(257) } }, 'at most 256'],
    [{ group: 'web' }, 'template.group'],
  ])('refuses %j and names the setting', async (template, words) => {
    const { cloud, create } = await aws();
    expect(await failureOf(create(template))).toMatchObject({ kind: 'fatal', message: expect.stringContaining(words) });
    expect(cloud.instances).toEqual([]);
  });

  it('refuses user data over 16 KiB, counted in bytes', async () => {
    const { create } = await aws();
    expect((await failureOf(create({}, { userData: 'é'.repeat(8193) }))).message).toContain('16386 bytes');
    expect(await create({}, { userData: 'é'.repeat(8192) })).toMatchObject({ state: 'running' });
  });

  it.each([{ type: 'm0.gone' }, { type: 'g4dn.xlarge', zone: 'eu-central-1b' }])(
    'leaves other templates their turn after %j',
    async (template) => {
      const { create } = await aws();
      const message = expect.stringContaining(template.type);
      expect(await failureOf(create(template))).toMatchObject({ kind: 'capacity', message });
    },
  );

  it('is sent once, although a stock-out comes as a server error', async () => {
    const { cloud, create } = await aws();
    cloud.sellOut();
    expect((await failureOf(create())).kind).toBe('capacity');
    expect(cloud.requestsTo('RunInstances')).toHaveLength(1);
  });

  it('keeps what the quota grants, and can still shrink', async () => {
    const { cloud, create, driver } = await aws();
    cloud.settings.instanceLimit = 2;
    const outcomes = [...'12345'].map((i) =>
      create({}, { name: `web-${i}` }).then(
        ({ state }) => state,
        ({ kind }) => kind,
      ),
    );
    expect((await Promise.all(outcomes)).sort()).toEqual(['quota', 'quota', 'quota', 'running', 'running']);
    await driver.destroy(cloud.instances[0].id, signal);
    expect(cloud.living()).toHaveLength(1);
  });

  it.each([
    ['Server.InsufficientInstanceCapacity', 'capacity'],
    ['Server.SpotInstanceTermination', 'capacity'],
    ['Client.VolumeLimitExceeded', 'quota'],
    ['Client.InternalError', 'fatal'],
  ])('reports an instance that dies of %s as %s, now and when repeated', async (reason, kind) => {
    const { cloud, create, driver } = await aws();
    cloud.doomLaunch(reason);
    expect(await failureOf(create())).toMatchObject({ kind, message: expect.stringContaining(reason) });
    expect(await driver.find('web-1', OURS, signal)).toEqual([]);
    expect((await failureOf(create())).kind).toBe(kind);
    expect(cloud.instances).toHaveLength(1);
  });

  it('hands over an instance that is slow to start, or whose start cannot be read', async () => {
    const { cloud, create } = await aws();
    cloud.holdLaunches();
    expect(await create()).toMatchObject({ state: 'starting' });
    cloud.before('RunInstances', () => cloud.throttle(Infinity));
    expect(await create({}, { name: 'web-2' })).toMatchObject({ id: cloud.instances[1].id, state: 'starting' });
  });
});

describe('a launch whose reply was lost', () => {
  async function lost(visible: boolean | 'by-token', template = {}, name = 'web-1') {
    const setup = await aws();
    setup.cloud.settings.visible = visible;
    setup.cloud.loseReply('RunInstances');
    expect((await failureOf(setup.create(template, { name, userData: 'first' }))).kind).toBe('retry');
    return { ...setup, id: setup.cloud.instances[0].id };
  }

  it.each(['web-1', 'w'.repeat(100)])('is repeated under the same token while nothing shows %s', async (name) => {
    const template = { subnets: ['subnet-0a', 'subnet-0b'] };
    const { cloud, create, id } = await lost(false, template, name);
    expect(await create(template, { name, userData: 'first' })).toMatchObject({ id, name });
    expect(cloud.instances).toHaveLength(1);
  });

  it('is found by its token before its tags can be searched', async () => {
    const { driver, id } = await lost('by-token');
    expect(await driver.list(OURS, signal)).toEqual([]);
    expect(await driver.find('web-1', OURS, signal)).toMatchObject([{ id }]);
  });

  it('is not made again in another zone', async () => {
    const { cloud, create, id } = await lost('by-token', { zone: 'eu-central-1a' });
    expect(await create({ zone: 'eu-central-1b' })).toMatchObject({ id, zone: 'eu-central-1a' });
    expect(cloud.instances).toHaveLength(1);
  });

  it('is neither refused nor made again when the user data has changed', async () => {
    const { cloud, create, id } = await lost(false);
    expect((await failureOf(create({}, { userData: 'second' }))).kind).toBe('retry');
    cloud.before('RunInstances', () => cloud.catchUp());
    expect(await create({}, { userData: 'second' })).toMatchObject({ id });
    expect(cloud.instances).toMatchObject([{ userData: 'first', image: IMAGE }]);
  });

  it('is not handed to another installation', async () => {
    const { create } = await lost(true);
    const labels = { ...OURS, 'poolscale-installation': 'other' };
    expect((await failureOf(create({}, { labels }))).kind).toBe('fatal');
  });
});
