import { join } from 'node:path';
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { CloudFormation } from '@aws-sdk/client-cloudformation';
import { EC2 } from '@aws-sdk/client-ec2';
import { EKS } from '@aws-sdk/client-eks';
import { SQS } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createAwsDriver } from '../../src/iaas/aws/index.js';
import type { Notice } from '../../src/iaas/driver.js';
import type { GroupSizes } from '../../src/model/machine.js';
import { failureOf, OURS, signal } from '../iaas/contract.js';
import { AWS_ISOLATION } from '../support/aws/index.js';
import { pluginContext } from '../support/plugin.js';
import { type Daemon, isListening, scratchFolder, startDaemon } from './support/hosts.js';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const PORT = 5000;
const ZONE = 'us-east-1a';
const place = { region: 'us-east-1', endpoint: `http://127.0.0.1:${PORT}` };
const credentials = { accessKeyId: 'test', secretAccessKey: 'test' };
// The SDK writes into the credentials that it is given.
const options = { ...place, credentials: { ...credentials } };
const ec2 = new EC2(options);
const driver = createAwsDriver({ ...place, ...credentials, requestTimeout: '2m' }, pluginContext());
const groups = driver.groups!;

let moto: Daemon;
let image: string;
let subnet: string;

beforeAll(async () => {
  // Python's SDK, which moto calls itself, takes an empty variable for a setting. With keys it looks for no others.
  const unset = Object.entries(AWS_ISOLATION).flatMap(([name, value]) => (value === '' ? `--unset=${name}` : []));
  const keys = ['AWS_ACCESS_KEY_ID=test', 'AWS_SECRET_ACCESS_KEY=test'];
  const command = ['env', ...unset, ...keys, 'moto_server', '-H', '127.0.0.1', '-p', String(PORT)];
  moto = await startDaemon(command, join(scratchFolder('moto'), 'moto.log'), () => isListening('127.0.0.1', PORT));
  const { Images } = await ec2.describeImages({ Filters: [{ Name: 'architecture', Values: ['x86_64'] }] });
  image = Images![0].ImageId!;
  subnet = (await ec2.describeSubnets({})).Subnets!.find((one) => one.AvailabilityZone === ZONE)!.SubnetId!;
});
afterAll(() => moto?.stop());

async function addLaunchTemplate(LaunchTemplateName: string, ImageId = image) {
  const LaunchTemplateData = { ImageId, InstanceType: 'm5.large' } as const;
  const { LaunchTemplate } = await ec2.createLaunchTemplate({ LaunchTemplateName, LaunchTemplateData });
  return { LaunchTemplateId: LaunchTemplate!.LaunchTemplateId, Version: '1' };
}

async function addGroup(name: string, ImageId?: string) {
  await new AutoScaling(options).createAutoScalingGroup({
    ...{ AutoScalingGroupName: name, MinSize: 0, MaxSize: 4, DesiredCapacity: 1, VPCZoneIdentifier: subnet },
    LaunchTemplate: await addLaunchTemplate(name, ImageId),
    Tags: [{ Key: 'k8s.io/cluster-autoscaler/node-template/label/role', Value: 'batch' }],
  });
}

async function resize(group: string, sizes: Partial<GroupSizes>) {
  await (await groups.resize(group, sizes, signal)).wait(() => {}, signal);
  return groups.read(group, signal);
}

describe('instances on moto', () => {
  const create = (name: string, template: object) =>
    driver.create({ name, pool: 'web', labels: OURS, userData: 'é', template: { iaas: 'ec2', ...template } }, signal);

  it('are created once, listed, tagged and destroyed', async () => {
    await ec2.createKeyPair({ KeyName: 'ops' });
    const { GroupId } = await ec2.createSecurityGroup({ GroupName: 'nodes', Description: 'nodes' });
    const template = {
      ...{ iaas: 'ec2', type: 't3.small', image, zone: ZONE, subnets: subnet, securityGroups: GroupId },
      ...{ keyName: 'ops', disk: '30GiB', userData: 'x' },
    };
    const findings = [...(await driver.check(undefined, signal)), ...(await driver.check(template, signal))];
    expect(findings.filter(({ status }) => status === 'failed')).toEqual([]);

    const other = await create('web-0', template);
    const { id, ...machine } = await create('web-1', template);
    expect(machine).toMatchObject({ state: 'running', labels: OURS, providerId: `aws:///${ZONE}/${id}` });
    expect(machine.addresses.private).toMatch(/^\d+\./);
    const { UserData } = await ec2.describeInstanceAttribute({ InstanceId: id, Attribute: 'userData' });
    expect(Buffer.from(UserData!.Value!, 'base64').toString()).toBe('é');
    expect(await create('web-1', template)).toMatchObject({ id });
    expect(await driver.find('web-1', OURS, signal)).toMatchObject([{ id }]);

    await driver.setLabels!(id, { team: 'shop', 'poolscale-pool': null }, signal);
    expect(await driver.list({ team: 'shop' }, signal)).toMatchObject([{ id }]);
    expect(await driver.list(OURS, signal)).toMatchObject([{ id: other.id }]);

    for (const victim of [id, id, 'i-00000000000000404']) await driver.destroy(victim, signal);
    expect(await driver.get(id, signal)).toBeUndefined();
    expect(await driver.list({ team: 'shop' }, signal)).toEqual([]);
    expect(await driver.get(other.id, signal)).toMatchObject({ state: 'running', protected: false });
  });

  it('come from a launch template, on the spot market, and keep their protection', async () => {
    await addLaunchTemplate('nodes');
    const { id, type } = await create('web-2', { launchTemplate: 'nodes', spot: true });
    expect(type).toBe('m5.large');
    await ec2.modifyInstanceAttribute({ InstanceId: id, DisableApiTermination: { Value: true } });
    expect(await driver.get(id, signal)).toMatchObject({ protected: true });
    expect((await failureOf(driver.destroy(id, signal))).kind).toBe('fatal');
  });

  it('have the sizes of the real catalogue', async () => {
    const offer = (type: string) => driver.describe({ iaas: 'ec2', type }, signal);
    expect(await offer('g4dn.12xlarge')).toMatchObject({
      cpu: 48,
      memory: 192 * 1024 ** 3,
      resources: { 'nvidia.com/gpu': 4 },
    });
    expect((await offer('m6g.large')).labels).toMatchObject({ 'kubernetes.io/arch': 'arm64' });
    expect((await offer('m0.gone')).unavailable).toContain('m0.gone');
  });
});

describe('the catalogue and notices on moto', () => {
  it("lists the types of the image's architecture, in the zone of the subnet", async () => {
    const listed = await driver.catalogue!({ iaas: 'ec2', type: 'm*', image, subnets: subnet }, signal);
    const types = listed.map(({ type }) => type);
    expect(new Set(listed.map(({ zone }) => zone))).toEqual(new Set([ZONE]));
    expect([types.includes('m5.large'), types.includes('m6g.large'), types.length > 100]).toEqual([true, false, true]);
  });

  it('reads a spot price for each type', async () => {
    const quotes = await driver.prices!.read('spot', signal);
    expect(quotes.find(({ type }) => type === 'm5.large')).toMatchObject({ zone: ZONE, currency: 'USD' });
  });

  it('takes a warning from the queue and deletes it, and finds no other for a sound instance', async () => {
    const sqs = new SQS(options);
    const { QueueUrl } = await sqs.createQueue({ QueueName: 'interruptions', Attributes: { VisibilityTimeout: '0' } });
    const reader = createAwsDriver({ ...place, ...credentials, interruptionQueue: QueueUrl }, pluginContext());
    const template = { iaas: 'ec2', type: 't3.small', image, spot: true };
    const { id } = await reader.create({ name: 'spot-1', pool: 'spot', labels: {}, template }, signal);
    const event = { 'detail-type': 'EC2 Spot Instance Interruption Warning', time: '2027-01-04T10:00:00Z' };
    await sqs.sendMessage({ QueueUrl, MessageBody: JSON.stringify({ ...event, detail: { 'instance-id': id } }) });
    const notices: Notice[] = [];
    await reader.readNotices!([id], async (some) => void notices.push(...some), signal);
    expect(notices).toMatchObject([{ id, endsAt: new Date('2027-01-04T10:02:00Z') }]);
    expect((await sqs.receiveMessage({ QueueUrl })).Messages ?? []).toEqual([]);
  });
});

describe('groups on moto', () => {
  async function growAndRemoveOne(group: string) {
    const { members } = await resize(group, { desired: 3 });
    expect(members.map(({ state }) => state)).toEqual(['running', 'running', 'running']);
    for (let i = 0; i < 2; i++) await groups.remove(group, members[1].id, signal);
    expect(await groups.read(group, signal)).toMatchObject({ desired: 2, members: [members[0], members[2]] });
  }

  it('grow, lose the chosen member, and keep within their bounds', async () => {
    await addGroup('web');
    expect(await driver.describe({ iaas: 'ec2', group: 'web' }, signal)).toMatchObject({
      cpu: 2,
      labels: { role: 'batch' },
    });
    await growAndRemoveOne('web');
    expect((await failureOf(resize('web', { desired: 5 }))).message).toContain('above max 4');
    expect(await resize('web', { desired: 0 })).toEqual({ min: 0, max: 4, desired: 0, members: [] });
    expect((await failureOf(groups.read('nothing', signal))).kind).toBe('fatal');
  });

  it('do not grow once their AMI is deregistered', async () => {
    const { ImageId } = await ec2.registerImage({ Name: 'old' });
    await addGroup('old', ImageId);
    await ec2.deregisterImage({ ImageId });
    expect((await failureOf(resize('old', { desired: 2 }))).message).toContain(`AMI ${ImageId}`);
    expect(await groups.read('old', signal)).toMatchObject({ desired: 1 });
  });

  it("are found through eksctl's stack", async () => {
    const Properties = {
      ...{ MinSize: '0', MaxSize: '4', DesiredCapacity: '1', VPCZoneIdentifier: [subnet] },
      LaunchTemplate: await addLaunchTemplate('stack'),
    };
    await new CloudFormation(options).createStack({
      StackName: 'eksctl-prod-nodegroup-own',
      Tags: [{ Key: 'alpha.eksctl.io/nodegroup-name', Value: 'own' }],
      TemplateBody: JSON.stringify({
        Resources: { NodeGroup: { Type: 'AWS::AutoScaling::AutoScalingGroup', Properties } },
      }),
    });
    await growAndRemoveOne('prod/own');
  });

  // moto makes no Auto Scaling group for a managed node group, so it has no members.
  it('are resized through EKS when they are managed', async () => {
    const eks = new EKS(options);
    const role = 'arn:aws:iam::123456789012:role/eks';
    await eks.createCluster({ name: 'prod', roleArn: role, resourcesVpcConfig: { subnetIds: [subnet] } });
    await eks.createNodegroup({
      ...{ clusterName: 'prod', nodegroupName: 'managed', nodeRole: role, subnets: [subnet] },
      ...{ instanceTypes: ['c5.xlarge'], labels: { role: 'web' }, taints: [{ key: 'web', effect: 'NO_SCHEDULE' }] },
      scalingConfig: { minSize: 0, maxSize: 4, desiredSize: 1 },
    });
    expect(await driver.describe({ iaas: 'ec2', group: 'prod/managed' }, signal)).toMatchObject({
      cpu: 4,
      labels: { role: 'web' },
      taints: [{ key: 'web', effect: 'NoSchedule' }],
    });
    expect(await resize('prod/managed', { min: 1, max: 5, desired: 3 })).toMatchObject({ min: 1, max: 5, desired: 3 });
    expect(await resize('prod/managed', { desired: 2 })).toMatchObject({ desired: 2 });
    expect((await failureOf(groups.read('prod/nothing', signal))).message).toContain(
      'node group nothing of cluster prod',
    );
  });
});
