import { describe, expect, it } from 'vitest';
import { aws, failureOf, signal } from './setup.js';

const NAME_TAG = 'alpha.eksctl.io/nodegroup-name';

describe("the look-up of a node group's stack", () => {
  /** One name has a managed and an unmanaged group, so the request shows which was chosen. */
  async function both() {
    const setup = await aws();
    await setup.cloud.addNodegroup('my_prod', 'web');
    await setup.cloud.addUnmanagedNodegroup('my_prod', 'web-2');
    const { stack } = await setup.cloud.addUnmanagedNodegroup('my_prod', 'web');
    setup.cloud.settings.pageSize = 1;
    return { ...setup, stack, grow: () => setup.resize('my_prod/web', { desired: 1 }) };
  }
  const manyResources = Object.fromEntries(Array.from({ length: 100 }, (_, i) => [`Rule${i}`, 'rule']));

  it.each<[string, Record<string, unknown>, boolean]>([
    ['that says unmanaged', {}, false],
    ['without a type', { tags: { [NAME_TAG]: 'web' } }, false],
    [
      'with an older name tag',
      { name: 'eksctl-my-prod-nodegroup-0', tags: { 'eksctl.io/v1alpha2/nodegroup-name': 'web' } },
      false,
    ],
    [
      'with the oldest name tag',
      { name: 'eksctl-my-prod-nodegroup-0', tags: { 'eksctl.cluster.k8s.io/v1alpha1/nodegroup-id': 'web' } },
      false,
    ],
    ['that says managed', { tags: { [NAME_TAG]: 'web', 'alpha.eksctl.io/nodegroup-type': 'managed' } }, true],
    ['that is deleted', { status: 'DELETE_COMPLETE' }, true],
    ['that failed to be deleted', { status: 'DELETE_FAILED' }, true],
    ['of another cluster', { tags: { [NAME_TAG]: 'web', 'alpha.eksctl.io/cluster-name': 'my-prod' } }, true],
    ["that is not eksctl's", { name: 'other' }, true],
  ])('reads a stack %s', async (_, changes, managed) => {
    const { cloud, stack, grow } = await both();
    Object.assign(stack, changes, { resources: { ...manyResources, ...stack.resources } });
    await grow();
    expect(cloud.requestsTo(/^Update/)).toMatchObject([
      managed ? { action: 'UpdateNodegroupConfig' } : { input: { AutoScalingGroupName: stack.resources.NodeGroup } },
    ]);
  });

  it.each([
    ['AccessDenied', 'fatal'],
    ['Throttling', 'retry'],
  ])('does not take %s for no stack', async (code, kind) => {
    const { cloud, grow } = await both();
    cloud.fail('DescribeStacks', code, Infinity);
    expect(await failureOf(grow())).toMatchObject({ kind, message: expect.stringContaining('my_prod/web') });
    expect(cloud.requestsTo(/^Update/)).toEqual([]);
  });

  it('fails on a stack without its Auto Scaling group', async () => {
    const { stack, grow } = await both();
    delete stack.resources.NodeGroup;
    expect(await failureOf(grow())).toMatchObject({
      kind: 'fatal',
      message: expect.stringContaining('no resource NodeGroup'),
    });
  });

  it('follows a node group that was made anew', async () => {
    const { cloud, groups } = await aws();
    await cloud.addUnmanagedNodegroup('prod', 'web');
    await groups.read('prod/web', signal);
    cloud.groups.length = cloud.stacks.length = 0;
    await cloud.addNodegroup('prod', 'web', { desired: 1 });
    expect(await groups.read('prod/web', signal)).toMatchObject({ desired: 1 });
  });

  it.each(['', 'prod/', '/web', 'a/b/c', '../web'])('sends nothing for the name %j', async (name) => {
    const { cloud, groups } = await aws();
    expect((await failureOf(groups.read(name, signal))).message).toContain('CLUSTER/NODEGROUP');
    expect(cloud.requests).toEqual([]);
  });
});

describe('a managed node group', () => {
  async function managed() {
    const setup = await aws();
    const nodegroup = await setup.cloud.addNodegroup('prod', 'web', { desired: 2 });
    const grow = async (progress: (message: string) => void = () => {}) =>
      (await setup.resize('prod/web', { desired: 3 })).wait(progress, signal);
    return { ...setup, nodegroup, grow };
  }

  it('is waited for by its update, then its status, then its members', async () => {
    const { cloud, nodegroup, grow } = await managed();
    const releaseLaunches = cloud.holdLaunches();
    const steps = [
      () => cloud.before('DescribeNodegroup', () => (nodegroup.status = 'UPDATING')),
      () => (nodegroup.status = 'ACTIVE'),
      releaseLaunches,
    ];
    let releaseUpdate = () => {};
    nodegroup.hold = new Promise((resolve) => (releaseUpdate = resolve));
    const progress: string[] = [];
    await grow((message) => {
      steps[progress.push(message) - 1]?.();
      releaseUpdate();
    });
    expect(progress).toEqual([
      'update update-0 is in progress',
      'the node group is UPDATING',
      '2 of 3 in service, 1 starting',
      '3 of 3 in service',
    ]);
  });

  it('gets one update when a reply is lost, and a new one for each resize', async () => {
    const { cloud, nodegroup, grow } = await managed();
    cloud.loseReply('UpdateNodegroupConfig', 2);
    await grow();
    expect(nodegroup.updates).toHaveLength(1);
    await grow();
    expect(nodegroup.updates).toHaveLength(2);
  });

  it('is resized once another update has ended', async () => {
    const { cloud, nodegroup, grow } = await managed();
    nodegroup.status = 'UPDATING';
    const isNinthTry = () => cloud.requestsTo('UpdateNodegroupConfig').length === 9;
    cloud.before(isNinthTry, () => (nodegroup.status = 'ACTIVE'));
    await grow();
    expect(nodegroup.desired).toBe(3);
  });

  it('ends the wait with the reason of a failed update or a degraded group', async () => {
    const { nodegroup, grow } = await managed();
    nodegroup.doom = { errorCode: 'NodeCreationFailure', errorMessage: 'No node joined' };
    const message = 'group prod/web: update update-0 is Failed: NodeCreationFailure: No node joined';
    expect(await failureOf(grow())).toMatchObject({ kind: 'fatal', message });
    Object.assign(nodegroup, { status: 'DEGRADED', issues: [{ code: 'InstanceLimitExceeded', message: 'Too many' }] });
    expect(await failureOf(grow())).toMatchObject({ kind: 'quota', message: expect.stringContaining('Too many') });
  });

  it('ends the wait when it is deleted', async () => {
    const { cloud, grow } = await managed();
    cloud.before('DescribeUpdate', () => cloud.nodegroups.pop());
    expect((await failureOf(grow())).kind).toBe('fatal');
  });

  it("shrinks while degraded, and reads its new size although EKS's own record lags", async () => {
    const { groups, nodegroup } = await managed();
    nodegroup.status = 'DEGRADED';
    await groups.remove('prod/web', nodegroup.group.members[0].instance.id, signal);
    expect(nodegroup.desired).toBe(2);
    expect(await groups.read('prod/web', signal)).toMatchObject({ desired: 1 });
  });

  it('keeps its members, and gives none up, when its Auto Scaling group is missing', async () => {
    const { cloud, groups } = await managed();
    cloud.groups.length = 0;
    const { members, updating } = await groups.read('prod/web', signal);
    expect([members.length, updating]).toEqual([2, 'its Auto Scaling group does not exist']);
    await failureOf(groups.remove('prod/web', members[0].id, signal));
    expect(cloud.living()).toHaveLength(2);
  });
});
