import { describe, expect, it } from 'vitest';
import { pino } from 'pino';
import type { GroupSizes } from '../../../src/model/machine.js';
import { failureOf, signal, tencentGroup } from './setup.js';

async function resizable(...setup: Parameters<typeof tencentGroup>) {
  const world = await tencentGroup(...setup);
  const resize = (sizes: Partial<GroupSizes>) => world.groups.resize(world.group.id, sizes, signal);
  const resizeAndWait = async (sizes: Partial<GroupSizes>) => (await resize(sizes)).wait(() => {}, signal);
  return { ...world, resize, resizeAndWait };
}

describe('reading a group', () => {
  it("gives each of 230 members its address and a provider id with its zone's number", async () => {
    const { cloud, clock, read, sent } = await tencentGroup({ desired: 230, max: 300 });
    expect((await read()).members.map(({ providerId, addresses }) => [providerId, addresses.private])).toEqual(
      cloud.instances.map(({ id, privateIp }) => [`qcloud:///900001/${id}`, privateIp]),
    );
    clock.advance(86_400_000);
    await read();
    expect(sent('DescribeZones')).toHaveLength(1);
  });

  it('asks CVM for nothing when it has no members', async () => {
    const { cloud, read, sent } = await tencentGroup({ desired: 0 });
    cloud.addInstance();
    expect([(await read()).members, sent('DescribeInstances')]).toEqual([[], []]);
  });

  it('counts a member that has no zone and that CVM does not show yet', async () => {
    const { member, read } = await tencentGroup({ desired: 1 });
    member.instance.visible = false;
    expect((await read()).members).toMatchObject([
      { id: member.instance.id, state: 'starting', providerId: undefined },
    ]);
  });

  it.each([
    ['CREATING', 'PENDING', 'starting'],
    ['STARTING', 'STOPPED', 'starting'],
    ['IN_LAUNCHING_HOOK', 'RUNNING', 'starting'],
    ['TERMINATION_FAILED', 'RUNNING', 'running'],
    ['IN_TERMINATING_HOOK', 'RUNNING', 'deleting'],
    ['STOPPING', 'STOPPING', 'deleting'],
    ['STOPPED', 'STOPPED', undefined],
    ['IN_SERVICE', 'STOPPED', undefined],
    ['CREATING', 'LAUNCH_FAILED', undefined],
    ['CREATION_FAILED', 'PENDING', undefined],
  ])('takes a member that is %s, with an instance that is %s, for %s', async (state, instanceState, expected) => {
    const { member, read } = await tencentGroup({ desired: 1 });
    member.state = state;
    member.instance.state = instanceState;
    expect((await read()).members[0]?.state).toBe(expected);
  });

  it('fails on a zone that the region does not list', async () => {
    const { member, read } = await tencentGroup();
    member.instance.zone = 'ap-nowhere-1';
    expect((await failureOf(read())).message).toContain('zone "ap-nowhere-1" is not in ap-singapore');
  });

  it('accepts only the one group that it asked for', async () => {
    const { cloud, groups, read } = await tencentGroup();
    const other = { AutoScalingGroupId: 'asg-other001', MinSize: 0, MaxSize: 1, DesiredCapacity: 0 };
    cloud.succeed('DescribeAutoScalingGroups', { AutoScalingGroupSet: [other] }, Infinity);
    expect((await failureOf(read())).message).toContain('other groups');
    expect((await failureOf(groups.read('web', signal))).message).toContain(
      "group web is not an Auto Scaling group's id",
    );
  });
});

describe('resizing a group', () => {
  it('logs the request id', async () => {
    const lines: string[] = [];
    const { resize } = await resizable({}, {}, { log: pino({}, { write: (line) => void lines.push(line) }) });
    await resize({ desired: 4 });
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([{ desired: 4, requestId: expect.any(String) }]);
  });

  it('waits out an activity for longer than the usual five tries', async () => {
    const { cloud, group, resizeAndWait } = await resizable();
    cloud.fail('ModifyAutoScalingGroup', 'ResourceUnavailable.AutoScalingGroupInActivity', 12);
    await resizeAndWait({ desired: 4 });
    expect(cloud.membersOf(group)).toHaveLength(4);
  });

  it('warns that a lower size lets the group pick its victims', async () => {
    const { resize } = await resizable();
    expect((await resize({ desired: 2 })).warnings).toEqual([expect.stringContaining('picks the members')]);
  });

  it('asks for desired where new bounds exclude it, unless the group follows them', async () => {
    const { group, resize, resizeAndWait } = await resizable();
    expect((await failureOf(resize({ min: 4 }))).message).toContain('give desired too');
    group.syncsDesired = true;
    await resizeAndWait({ min: 4 });
    expect(group.members).toHaveLength(4);
  });

  it('refuses a max above 2000', async () => {
    const { resize } = await resizable();
    expect((await failureOf(resize({ max: 2001 }))).message).toContain('max 2001');
  });

  it('reports a launch that a quota cut short', async () => {
    const { cloud, group, resizeAndWait } = await resizable();
    cloud.settings.instanceLimit = 5;
    expect((await failureOf(resizeAndWait({ desired: 8 }))).kind).toBe('quota');
    expect(group.members).toHaveLength(5);
  });

  it('is not failed by the activity of an earlier resize', async () => {
    const { cloud, group, resize, resizeAndWait } = await resizable();
    cloud.doomActivity();
    await failureOf(resizeAndWait({ desired: 4 }));
    const release = cloud.holdLaunches();
    const accepted = await resize({ desired: 5 });
    const progress: string[] = [];
    await accepted.wait((message) => void (progress.push(message), release()), signal);
    expect([progress[0], group.members.length]).toEqual(['3 of 5 in service, 2 starting', 5]);
  });

  it('waits through failed reads, and gives up when something else sets the size', async () => {
    const { cloud, group, resize } = await resizable();
    const accepted = await resize({ desired: 4 });
    cloud.throttle(7);
    group.desired = 2;
    expect((await failureOf(accepted.wait(() => {}, signal))).message).toContain('something else has resized');
  });

  it('says that a disabled group will not follow', async () => {
    const { group, groups, read, resize } = await resizable();
    group.enabled = false;
    const accepted = await resize({ desired: 4 });
    const told = [
      accepted.warnings[0],
      (await failureOf(accepted.wait(() => {}, signal))).message,
      (await groups.launchFailure(group.id, new Date(), signal))?.message,
      (await read()).updating,
    ];
    expect(told).toEqual(Array(4).fill(expect.stringContaining('is disabled')));
  });
});
