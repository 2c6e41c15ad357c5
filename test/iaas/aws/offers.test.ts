import { describe, expect, it } from 'vitest';
import { IMAGE } from '../../support/aws/catalogue.js';
import { aws, failureOf, signal } from './setup.js';

const GIB = 1024 ** 3;
const NODE_TEMPLATE = 'k8s.io/cluster-autoscaler/node-template';

async function offers() {
  const setup = await aws();
  return { ...setup, offer: (template: object) => setup.driver.describe({ iaas: 'ec2', ...template }, signal) };
}

describe('the offer of a template', () => {
  it("has its type's size and the well-known labels, and no price", async () => {
    const { offer } = await offers();
    expect(await offer({ type: 'g4dn.xlarge', zone: 'eu-central-1a' })).toEqual({
      ...{ cpu: 4, memory: 16 * GIB, resources: { 'nvidia.com/gpu': 1 }, billing: 'second' },
      limits: ['on-demand vCPUs of the g and vt families'],
      labels: {
        'kubernetes.io/os': 'linux',
        'kubernetes.io/arch': 'amd64',
        'node.kubernetes.io/instance-type': 'g4dn.xlarge',
        'topology.kubernetes.io/region': 'eu-central-1',
        'topology.kubernetes.io/zone': 'eu-central-1a',
        'topology.ebs.csi.aws.com/zone': 'eu-central-1a',
      },
    });
    expect((await offer({ type: 'm7g.large' })).labels).toMatchObject({ 'kubernetes.io/arch': 'arm64' });
    expect(await offer({ launchTemplate: 'nodes', launchTemplateVersion: 2 })).toMatchObject({ cpu: 4 });
  });

  it('has most of its root volume, sized by disk, else by its launch template, else by its image', async () => {
    const { cloud, offer } = await offers();
    const [nodes] = Object.values(cloud.catalogue.launchTemplates);
    nodes.versions[1].volumes = { '/dev/sdb': 500, '/dev/xvda': 20 };
    const diskOf = async (template: object) =>
      (await offer({ type: 'm5.large', ...template })).resources?.['ephemeral-storage'];

    expect(await diskOf({ image: IMAGE, disk: '100GiB' })).toBe(85 * GIB);
    expect(await diskOf({ launchTemplate: 'nodes', launchTemplateVersion: 2 })).toBe(17 * GIB);
    expect(await diskOf({ launchTemplate: 'nodes' })).toBeCloseTo(6.8 * GIB, -1);
    expect(await diskOf({ image: IMAGE })).toBeCloseTo(6.8 * GIB, -1);
    expect(await diskOf({ image: 'ami-0404' })).toBeUndefined();
    expect(await diskOf({ launchTemplate: 'gone' })).toBeUndefined();
  });

  it('is unavailable once its type is withdrawn, which leaves the other types alone', async () => {
    const { cloud, clock, offer } = await offers();
    await offer({ type: 't3.small' });
    delete cloud.catalogue.types['t3.small'];
    clock.advance(3_600_000);
    expect((await offer({ type: 't3.small' })).unavailable).toContain('no instance type t3.small');
    expect((await offer({ type: 'm5.large' })).unavailable).toBeUndefined();
  });

  it('costs no request while it is fresh, even where it is a refusal', async () => {
    const { cloud, offer } = await offers();
    await cloud.addUnmanagedNodegroup('prod', 'web');
    const templates = [
      { type: 'm5.large' },
      { type: 'x' },
      { launchTemplate: 'nodes' },
      { group: 'prod/web' },
      { group: 'x' },
    ];
    const pass = () => Promise.allSettled(templates.map(offer));
    await pass();
    const { length } = cloud.requests;
    await pass();
    expect(cloud.requests).toHaveLength(length);
  });

  it('outlasts an outage, but not the group', async () => {
    const { cloud, clock, offer } = await offers();
    await cloud.addGroup('web');
    const first = await offer({ group: 'web' });
    clock.advance(3_600_000);
    cloud.throttle(Infinity);
    expect(await offer({ group: 'web' })).toEqual(first);
    cloud.clearFaults();
    cloud.groups.pop();
    clock.advance(3_600_000);
    expect((await failureOf(offer({ group: 'web' }))).kind).toBe('fatal');
  });
});

describe('the offer of a group', () => {
  it("takes labels, taints and resources from Cluster Autoscaler's tags", async () => {
    const { cloud, offer } = await offers();
    const tags = {
      [`${NODE_TEMPLATE}/label/example.com/role`]: 'batch',
      [`${NODE_TEMPLATE}/taint/dedicated`]: 'batch:NoExecute',
      [`${NODE_TEMPLATE}/taint/no-effect`]: 'batch',
      [`${NODE_TEMPLATE}/resources/ephemeral-storage`]: '100Gi',
    };
    await cloud.addGroup('web', { type: 'c5.xlarge', tags });
    expect(await offer({ group: 'web' })).toMatchObject({
      cpu: 4,
      labels: { 'example.com/role': 'batch', 'topology.kubernetes.io/zone': 'eu-central-1a' },
      taints: [{ key: 'dedicated', value: 'batch', effect: 'NoExecute' }],
      resources: { 'ephemeral-storage': 100 * GIB },
    });
  });

  it("takes a managed node group's own types, labels and taints", async () => {
    const { cloud, offer } = await offers();
    const taints = [{ key: 'gpu', effect: 'NO_SCHEDULE' }];
    await cloud.addNodegroup('prod', 'web', { instanceTypes: ['t3.small'], labels: { pool: 'web' }, taints });
    expect(await offer({ group: 'prod/web' })).toMatchObject({
      memory: 2 * GIB,
      labels: { pool: 'web', 'eks.amazonaws.com/nodegroup': 'web', 'eks.amazonaws.com/capacityType': 'ON_DEMAND' },
      taints: [{ key: 'gpu', effect: 'NoSchedule' }],
    });
  });

  it("counts on the least of several types, and on a member's own type", async () => {
    const { cloud, offer } = await offers();
    const overrides = [{ type: 'g4dn.xlarge' }, { type: 'm5.large' }, { type: 'm0.gone' }];
    await cloud.addGroup('web', { overrides, zones: cloud.catalogue.zones });
    const { labels, ...size } = await offer({ group: 'web' });
    const resources = { 'nvidia.com/gpu': 0, 'ephemeral-storage': Math.floor(6.8 * GIB) };
    expect(size).toEqual({ cpu: 2, memory: 8 * GIB, resources, billing: 'second' });
    expect(Object.keys(labels!)).toEqual(['kubernetes.io/os', 'kubernetes.io/arch', 'topology.kubernetes.io/region']);
    expect(await offer({ group: 'web', type: 'g4dn.xlarge' })).toMatchObject({ cpu: 4 });
  });

  it('has the size of its members where nothing else names a type', async () => {
    const { cloud, offer } = await offers();
    await cloud.addGroup('web', { launchTemplate: undefined, desired: 1 });
    expect(await offer({ group: 'web' })).toMatchObject({ memory: 8 * GIB });
  });

  it('is refused where the size does not count instances', async () => {
    const { cloud, offer } = await offers();
    await cloud.addGroup('web', { overrides: [{ type: 'm5.large', weight: 2 }] });
    expect(await failureOf(offer({ group: 'web' }))).toMatchObject({
      kind: 'fatal',
      message: expect.stringContaining('weights'),
    });
  });
});
