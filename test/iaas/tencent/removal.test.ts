import { describe, expect, it } from 'vitest';
import { CLUSTER, type StandInGroup } from '../../support/tencent/index.js';
import { failureOf, signal, tencentGroup } from './setup.js';

const REMOVALS = /^(Remove|StopAutoScaling|DeleteCluster|Terminate)Instances$|^Modify/;
const ACTIVITIES = 'DescribeAutoScalingActivities';
const STOP = 'StopAutoScalingInstances';
const TKE = { clusterId: CLUSTER };
const waking = () => tencentGroup({ mode: 'WAKE_UP_STOPPED_SCALING', nodePool: {} }, TKE);

describe('removing a member', () => {
  it.each<[string, Partial<StandInGroup>, Record<string, unknown>]>([
    ['RemoveInstances', {}, {}],
    ['DeleteClusterInstances', { nodePool: {} }, TKE],
    [STOP, { nodePool: {}, mode: 'WAKE_UP_STOPPED_SCALING' }, TKE],
  ])('sends %s alone, and takes turns with other removals', async (action, fields, section) => {
    const { cloud, group, remove } = await tencentGroup({ ...fields, desired: 5 }, section);
    const [kept, ...others] = cloud.membersOf(group);
    await Promise.all(others.map(({ id }) => remove(id)));
    expect([group.desired, cloud.membersOf(group)]).toEqual([1, [kept]]);
    expect(new Set(cloud.requestsTo(REMOVALS).map((request) => request.action))).toEqual(new Set([action]));
  });

  it.each([
    ['protected from scale-in', { protected: true }, {}],
    ['attached by hand', { attachedByHand: true }, {}],
    ['termination protection', {}, { protected: true }],
    ['prepaid', {}, { chargeType: 'PREPAID' }],
  ])('is refused with "%s", and the member is marked beforehand', async (reason, ofMember, ofInstance) => {
    const { cloud, member, read, remove } = await tencentGroup();
    Object.assign(Object.assign(member, ofMember).instance, ofInstance);
    expect((await read()).members.map((one) => one.protected)).toEqual([true, false, false]);
    expect(await failureOf(remove())).toMatchObject({ kind: 'fatal', message: expect.stringContaining(reason) });
    expect(cloud.requestsTo(REMOVALS)).toEqual([]);
  });

  it("leaves alone another group's member", async () => {
    const { cloud, remove } = await tencentGroup({ nodePool: {} }, TKE);
    const other = await cloud.addGroup({ desired: 1, nodePool: {} });
    await remove(other.members[0].instance.id);
    expect(cloud.requestsTo(REMOVALS)).toEqual([]);
  });

  it('sends nothing while the group is busy or disabled', async () => {
    const { cloud, group, remove } = await tencentGroup();
    group.busy = true;
    expect(await failureOf(remove())).toMatchObject({ kind: 'retry', message: expect.stringContaining('activity') });
    group.enabled = false;
    expect((await failureOf(remove())).message).toContain('disabled');
    expect(cloud.requestsTo(REMOVALS)).toEqual([]);
  });

  it.each([[{}], [{ ActivityId: '' }]])('fails on the reply %j, which names no activity', async (reply) => {
    const { cloud, remove } = await tencentGroup();
    cloud.succeed('RemoveInstances', reply, Infinity);
    expect((await failureOf(remove())).message).toContain('ActivityId');
  });
});

describe("the wait for a removal's activity", () => {
  it('goes on through errors, empty replies and INIT', async () => {
    const { cloud, remove, sent } = await tencentGroup();
    cloud.before('RemoveInstances', () => {
      cloud.fail(ACTIVITIES, 'InternalError', 6);
      cloud.fail(ACTIVITIES, 'UnauthorizedOperation');
      cloud.succeed(ACTIVITIES, { TotalCount: 0, ActivitySet: [] });
    });
    const release = cloud.holdActivities();
    const isPoll = (n: number) => () => sent(ACTIVITIES).length === n;
    cloud.before(isPoll(9), () => (cloud.activities.at(-1)!.status = 'INIT'));
    cloud.before(isPoll(10), release);
    await remove();
    expect(sent(ACTIVITIES).length).toBeGreaterThanOrEqual(10);
    expect(cloud.activities.at(-1)?.status).toBe('SUCCESSFUL');
  });

  it.each(['FAILED', 'CANCELLED', 'PARTIALLY_SUCCESSFUL'])('fails on %s, with the reason', async (status) => {
    const { cloud, remove } = await tencentGroup();
    cloud.doomActivity(status, 'A hook timed out.');
    expect((await failureOf(remove())).message).toContain(`is ${status}: A hook timed out.`);
  });

  it('polls every 2 seconds for 20 minutes', async () => {
    const { cloud, clock, remove } = await tencentGroup();
    cloud.holdActivities();
    cloud.before(ACTIVITIES, () => clock.advance(100_000), Infinity);
    expect((await failureOf(remove())).message).toContain('has not ended after 20m');
    expect(new Set(clock.sleeps)).toEqual(new Set([2000]));
  });
});

describe('removal through TKE', () => {
  it('fails where a successful reply lists the instance as failed', async () => {
    const { cloud, member, remove } = await tencentGroup({ nodePool: {} }, TKE);
    cloud.succeed('DeleteClusterInstances', { FailedInstanceIds: [member.instance.id] }, Infinity);
    expect((await failureOf(remove())).message).toContain('TKE failed to delete');
  });

  it('does not pass for done while the group keeps the member', async () => {
    const { cloud, clock, remove } = await tencentGroup({ nodePool: {} }, TKE);
    cloud.succeed('DeleteClusterInstances', {});
    cloud.before('DescribeAutoScalingInstances', () => clock.advance(300_000), Infinity);
    expect((await failureOf(remove())).message).toContain("TKE's deletion");
  });

  it.each([true, undefined])('is forced only for a member that was never seen to join: %s', async (neverJoined) => {
    const { cloud, driver, group, member } = await tencentGroup({ nodePool: {} }, TKE);
    await driver.groups!.remove(group.id, member.instance.id, new AbortController().signal, undefined, neverJoined);
    expect(cloud.requestsTo('DeleteClusterInstances').map(({ input }) => input.ForceDelete)).toEqual([neverJoined]);
  });

  it('leaves to Auto Scaling a member that never joined the cluster', async () => {
    const { cloud, group, member, remove } = await tencentGroup({ nodePool: {} }, TKE);
    member.unjoined = true;
    await remove();
    expect([group.desired, cloud.instances.includes(member.instance)]).toEqual([2, false]);
  });
});

describe('stopping a member', () => {
  const modesOf = (inputs: Record<string, unknown>[]) => inputs.map(({ StoppedMode }) => StoppedMode);

  it('ends its charges, and growth starts it again under its id', async () => {
    const { group, groups, member, read, remove } = await waking();
    await remove();
    expect(member.instance).toMatchObject({ state: 'STOPPED', stoppedMode: 'STOP_CHARGING' });
    expect((await read()).members).toHaveLength(2);
    await (await groups.resize(group.id, { desired: 3 }, signal)).wait(() => {}, signal);
    expect((await read()).members[0]).toMatchObject({ id: member.instance.id, state: 'running' });
  });

  it('keeps the charges of an instance that the refusal names', async () => {
    const { member, remove, sent } = await waking();
    member.instance.alwaysCharged = true;
    await remove();
    expect([member.state, modesOf(sent(STOP))]).toEqual(['STOPPED', ['STOP_CHARGING', 'KEEP_CHARGING']]);
  });

  it.each([
    ['no instance', 'The modes differ.', 1, ['STOP_CHARGING', 'KEEP_CHARGING']],
    ['another instance', 'ins-other001 differs.', 1, ['STOP_CHARGING', 'STOP_CHARGING']],
    ['another instance twice', 'ins-other001 differs.', 2, ['STOP_CHARGING', 'STOP_CHARGING', 'KEEP_CHARGING']],
  ])('still stops it when the refusal names %s', async (_, message, times, modes) => {
    const { cloud, member, remove, sent } = await waking();
    cloud.refuse(STOP, 'ResourceUnavailable.StoppedInstanceWithInconsistentChargingMode', message, times);
    await remove();
    expect([member.state, modesOf(sent(STOP))]).toEqual(['STOPPED', modes]);
  });

  it('succeeds on a fifth try, with 5 seconds or more between tries', async () => {
    const { cloud, clock, member, remove } = await waking();
    cloud.fail(STOP, 'InternalError', 4);
    await remove();
    expect([member.state, clock.sleeps.filter((ms) => ms >= 5000).length]).toEqual(['STOPPED', 4]);
  });

  it('gives up after five tries, and never falls back for another kind of error', async () => {
    const { cloud, remove, sent } = await waking();
    cloud.fail(STOP, 'InternalError', Infinity);
    expect((await failureOf(remove())).kind).toBe('retry');
    expect(modesOf(sent(STOP))).toEqual(Array(5).fill('STOP_CHARGING'));
  });
});
