import { describe, expect, it } from 'vitest';
import { ARM_IMAGE, type AwsStandIn, IMAGE, IMAGE_ALIAS } from '../../support/aws/index.js';
import { aws, failureOf } from './setup.js';

const refusalOf = (image: string) => ({ kind: 'fatal', message: expect.stringMatching(`AMI ${image} .*upgrade`) });

describe('the AMI check', () => {
  it.each<[string, string, (cloud: AwsStandIn) => Promise<unknown>]>([
    ['a plain group', 'web', (cloud) => cloud.addGroup('web', { desired: 2 })],
    [
      'a mixed instances policy',
      'web',
      (cloud) => cloud.addGroup('web', { desired: 2, overrides: [{ type: 'm5.large' }] }),
    ],
    ['a parameter that names the AMI', 'web', (cloud) => cloud.addGroup('web', { desired: 2, image: IMAGE_ALIAS })],
    ['a managed node group', 'prod/web', (cloud) => cloud.addNodegroup('prod', 'web', { desired: 2 })],
    ['an unmanaged node group', 'prod/web', (cloud) => cloud.addUnmanagedNodegroup('prod', 'web', { desired: 2 })],
  ])('refuses every raise of %s whose AMI is gone, and lets it shrink', async (_, name, add) => {
    const { cloud, resize } = await aws();
    await add(cloud);
    for (const removed of ['recently', 'long ago'] as const) {
      cloud.catalogue.images[IMAGE].removed = removed;
      for (const sizes of [{ desired: 3 }, { min: 1 }, { max: 11 }]) {
        expect(await failureOf(resize(name, sizes))).toMatchObject(refusalOf(IMAGE));
      }
    }
    expect(cloud.requestsTo(/^Update/)).toEqual([]);
    await resize(name, { desired: 1 });
    expect(cloud.requestsTo(/^Update/)).toHaveLength(1);
  });

  it("covers the launch template of a policy's single type", async () => {
    const { cloud, resize } = await aws();
    const { launchTemplate } = await cloud.addGroup('other', { image: ARM_IMAGE });
    await cloud.addGroup('web', { overrides: [{ type: 'm5.large' }, { type: 'm7g.large', launchTemplate }] });
    cloud.catalogue.images[ARM_IMAGE].removed = 'recently';
    expect(await failureOf(resize('web', { desired: 1 }))).toMatchObject(refusalOf(ARM_IMAGE));
  });

  it.each([
    [{ launchTemplate: undefined }, 'has no launch template'],
    [{ launchTemplate: { id: 'lt-bare', version: '$Latest' } }, 'gives no AMI id'],
    [{}, `${IMAGE} has been deprecated since 2020-01-01`],
  ])('warns and goes on with %j', async (fields, words) => {
    const { cloud, resize } = await aws();
    cloud.catalogue.launchTemplates['lt-bare'] = { name: 'bare', versions: [{ type: 'm5.large' }] };
    cloud.catalogue.images[IMAGE].deprecationTime = '2020-01-01T00:00:00.000Z';
    const group = await cloud.addGroup('web', fields);
    expect((await resize('web', { desired: 1 })).warnings).toEqual([expect.stringContaining(words)]);
    expect(group.desired).toBe(1);
  });

  it.each([
    [{ launchTemplate: undefined, overrides: [] }, 'policy has no launch template'],
    [{ launchTemplate: { id: 'lt-0aaaaaaaaaaaaaaa1', version: '9' } }, 'VersionNotFound'],
  ])('refuses %j', async (fields, words) => {
    const { cloud, resize } = await aws();
    await cloud.addGroup('web', fields);
    const message = expect.stringContaining(words);
    expect(await failureOf(resize('web', { desired: 1 }))).toMatchObject({ kind: 'fatal', message });
  });

  const version = '<item><launchTemplateData/></item>';
  const other = `<member><AutoScalingGroupName>web</AutoScalingGroupName><MinSize>0</MinSize><MaxSize>1</MaxSize>
    <DesiredCapacity>0</DesiredCapacity><Instances/></member>`;
  const groups = `<AutoScalingGroups>${other}${other}</AutoScalingGroups>`;

  it.each([
    ['DescribeLaunchTemplateVersions', '<launchTemplateVersionSet/>', 'AWS has 0'],
    [
      'DescribeLaunchTemplateVersions',
      `<launchTemplateVersionSet>${version}${version}</launchTemplateVersionSet>`,
      'AWS has 2',
    ],
    [
      'DescribeAutoScalingGroups',
      `<DescribeAutoScalingGroupsResult>${groups}</DescribeAutoScalingGroupsResult>`,
      'gave others',
    ],
    ['DescribeImages', '', 'wrong shape'],
  ])('resizes nothing after an odd reply to %s (%#)', async (action, content, words) => {
    const { cloud, resize } = await aws();
    const group = await cloud.addGroup('web');
    cloud.answer(action, { status: 200, body: `<${action}Response>${content}</${action}Response>` }, Infinity);
    expect((await failureOf(resize('web', { desired: 1 }))).message).toContain(words);
    expect(group.desired).toBe(0);
  });
});
