import { describe, expect, it } from 'vitest';
import { ARM_IMAGE, IMAGE } from '../../support/aws/index.js';
import { aws, signal, TEMPLATE } from './setup.js';

const FULL = {
  ...TEMPLATE,
  zone: 'eu-central-1a',
  subnets: 'subnet-0a',
  securityGroups: 'sg-01',
  keyName: 'ops',
  userData: 'x',
};

describe('check', () => {
  it('tries the credentials and each thing that a template names, and launches nothing', async () => {
    const { cloud, driver } = await aws();
    await cloud.addNodegroup('prod', 'web');
    const findings = [];
    for (const template of [undefined, FULL, { iaas: 'ec2', group: 'prod/web' }]) {
      findings.push(...(await driver.check(template, signal)));
    }
    expect(findings.map(({ status, subject }) => `${status} ${subject}`)).toEqual([
      'ok credentials',
      'ok type m5.large in zone eu-central-1a',
      `ok image ${IMAGE}`,
      'ok subnets subnet-0a',
      'ok securityGroups sg-01',
      'ok keyName ops',
      'ok launch',
      'ok template',
      'ok group prod/web',
      'ok image of group prod/web',
      'ok template',
    ]);
    expect(cloud.requestsTo(/^(?!Describe)/)).toMatchObject([{ action: 'RunInstances', input: { DryRun: 'true' } }]);
    expect(cloud.instances.filter(({ clientToken }) => clientToken === 'check')).toEqual([]);
  });

  it.each([
    ['UnauthorizedOperation', 'failed', 'allow ec2:RunInstances'],
    ['InsufficientInstanceCapacity', 'warning', 'InsufficientInstanceCapacity'],
  ])('sends the order with its tags, and takes %s as %s', async (code, status, text) => {
    const { cloud, driver } = await aws();
    cloud.fail('RunInstances', code);
    const findings = await driver.check(FULL, signal, { 'poolscale-installation': 'prod' });
    expect(findings).toContainEqual({ subject: 'launch', status, message: expect.stringContaining(text) });
    expect(JSON.stringify(cloud.requestsTo('RunInstances'))).toContain('poolscale-installation');
  });

  it.each([
    [{ type: 'm0.gone' }, 'type m0.gone', "change the template's type"],
    [{ type: 'g4dn.xlarge', zone: 'eu-central-1b' }, 'type g4dn.xlarge', 'one of eu-central-1a'],
    [{ image: 'ami-0404' }, 'image ami-0404', 'template.image'],
    [{ image: ARM_IMAGE }, 'image', "m5.large can't run"],
    [{ subnets: 'subnet-0404' }, 'subnets subnet-0404', "template's subnets"],
    [{ subnets: 'subnet-0b' }, 'template', 'has none in zone'],
    [{ securityGroups: 'sg-0404' }, 'securityGroups sg-0404', "template's securityGroups"],
    [{ keyName: 'nobody' }, 'keyName nobody', "template's keyName"],
    [{ instanceProfile: 'nobody' }, 'launch', "template's instanceProfile"],
    [{ launchTemplate: 'nothing' }, 'template', "template's launchTemplate"],
    [{ keyname: 'ops' }, 'template', 'did you mean "keyName"'],
  ])('fails %j with the fix', async (changes, subject, fix) => {
    const { driver } = await aws();
    const findings = await driver.check({ ...FULL, ...changes }, signal);
    expect(findings.find(({ status }) => status === 'failed')).toMatchObject({
      subject: expect.stringContaining(subject),
      message: expect.stringContaining(fix),
    });
  });

  it("warns of zone rebalancing until it is suspended, and fails a group's missing AMI", async () => {
    const { cloud, driver } = await aws();
    const group = await cloud.addGroup('web', { zones: cloud.catalogue.zones });
    const problems = async () =>
      (await driver.check({ iaas: 'ec2', group: 'web' }, signal)).filter(({ status }) => status !== 'ok');
    expect(await problems()).toMatchObject([{ status: 'warning', message: expect.stringContaining('AZRebalance') }]);
    group.suspended.push('AZRebalance');
    cloud.catalogue.images[IMAGE].removed = 'recently';
    expect(await problems()).toMatchObject([{ status: 'failed', message: expect.stringContaining(IMAGE) }]);
  });
});
