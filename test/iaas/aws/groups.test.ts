import { describe, expect, it } from 'vitest';
import { aws, failureOf, signal } from './setup.js';

const TERMINATE = 'TerminateInstanceInAutoScalingGroup';

async function withGroup(fields = {}) {
  const setup = await aws();
  const group = await setup.cloud.addGroup('web', { desired: 2, ...fields });
  const read = () => setup.groups.read('web', signal);
  const remove = (id: string) => setup.groups.remove('web', id, signal);
  const wait = async (desired: number, progress: (message: string) => void = () => {}) =>
    (await setup.resize('web', { desired })).wait(progress, signal);
  return { ...setup, group, read, remove, wait, id: group.members[0]?.instance.id };
}

describe("an Auto Scaling group's members", () => {
  it.each([
    ['Pending:Wait', 'starting'],
    ['InService', 'running'],
    ['SomethingNew', 'running'],
    ['Terminating:Wait', 'deleting'],
    ['Standby', undefined],
    ['EnteringStandby', undefined],
    ['Detaching', undefined],
    ['Warmed:Running', undefined],
  ])('count as follows: %s is %s', async (lifecycle, state) => {
    const { group, read, id } = await withGroup();
    group.members[0].lifecycle = lifecycle;
    expect((await read()).members.find((member) => member.id === id)?.state).toBe(state);
  });

  it('leave out a stopped one, and include one that EC2 does not show yet', async () => {
    const { group, read } = await withGroup();
    const [stopped, hidden] = group.members.map(({ instance }) => instance);
    stopped.state = 'stopped';
    hidden.visible = false;
    const providerId = `aws:///eu-central-1a/${hidden.id}`;
    expect((await read()).members).toMatchObject([{ id: hidden.id, state: 'starting', providerId }]);
  });

  it("are not the region's instances when there are none", async () => {
    const { cloud, read } = await withGroup({ desired: 0 });
    cloud.addInstance();
    expect((await read()).members).toEqual([]);
    expect(cloud.requestsTo('DescribeInstances')).toEqual([]);
  });

  it('are all read when they are more than one filter takes', async () => {
    const { read } = await withGroup({ max: 300, desired: 201 });
    expect((await read()).members.filter(({ state }) => state === 'running')).toHaveLength(201);
  });
});

describe('removing a member', () => {
  it('goes through the group, so that nothing replaces it', async () => {
    const { cloud, remove, id, inputsOf } = await withGroup();
    await remove(id);
    expect(inputsOf(TERMINATE)).toEqual([{ InstanceId: id, ShouldDecrementDesiredCapacity: 'true' }]);
    expect([cloud.instances.length, cloud.living().length]).toEqual([2, 1]);
  });

  it('is not repeated while reads still show the member in service', async () => {
    const { cloud, group, remove, id } = await withGroup();
    cloud.holdTerminations();
    await remove(id);
    group.members[0].instance.state = 'running';
    await remove(id);
    expect(group.desired).toBe(1);
  });

  it('is tried again when the group was busy', async () => {
    const { cloud, group, remove, id } = await withGroup();
    cloud.fail(TERMINATE, 'ScalingActivityInProgress', 2);
    await remove(id);
    expect(group.desired).toBe(1);
  });

  it('tells a member that has just gone from a bound that has just moved', async () => {
    const { cloud, group, remove, id } = await withGroup();
    cloud.before(TERMINATE, () => (group.min = 2));
    expect(await failureOf(remove(id))).toMatchObject({ kind: 'fatal', message: expect.stringContaining('min size') });
    group.min = 0;
    cloud.before(TERMINATE, () => cloud.terminate(id));
    await remove(id);
    expect(group.desired).toBe(2);
  });

  it('spares one that is protected from scale-in, and any during an instance refresh', async () => {
    const { cloud, group, read, remove, id } = await withGroup();
    group.members[0].protected = true;
    expect((await read()).members.map((member) => member.protected)).toEqual([true, false]);
    expect((await failureOf(remove(id))).kind).toBe('fatal');
    group.refresh = 'InProgress';
    expect((await failureOf(remove(group.members[1].instance.id))).kind).toBe('retry');
    expect(cloud.requestsTo(TERMINATE)).toEqual([]);
  });
});

describe('resizing an Auto Scaling group', () => {
  it('waits out a busy group for longer than retries last', async () => {
    const { cloud, group, wait } = await withGroup();
    cloud.fail('UpdateAutoScalingGroup', 'ScalingActivityInProgress', 12);
    await wait(3);
    expect(group.desired).toBe(3);
  });

  it('waits until the desired number is in service, through reads that fail', async () => {
    const { cloud, wait } = await withGroup({ min: 1 });
    const release = cloud.holdLaunches();
    const progress: string[] = [];
    await wait(4, (message) => {
      if (progress.push(message) === 1) cloud.throttle(5);
      else release();
    });
    expect(progress[0]).toBe('2 of 4 in service, 2 starting');
    expect(progress[1]).toContain("can't be read");
    expect(progress.at(-1)).toBe('4 of 4 in service');
  });

  it('waits for the members that a higher min brings', async () => {
    const { resize } = await withGroup();
    const progress: string[] = [];
    await (await resize('web', { min: 3 })).wait((message) => progress.push(message), signal);
    expect(progress.at(-1)).toBe('3 of 3 in service');
  });

  it('counts weights while it waits', async () => {
    const { cloud, group, wait } = await withGroup({ overrides: [{ type: 'm5.large', weight: 2 }] });
    await wait(5);
    expect(cloud.membersOf(group)).toHaveLength(3);
  });

  it('warns that a lower size lets the group pick its victims', async () => {
    const { resize } = await withGroup();
    expect((await resize('web', { desired: 3 })).warnings).toEqual([]);
    expect((await resize('web', { desired: 1 })).warnings).toEqual([expect.stringContaining('picks the members')]);
  });

  it('stops waiting when launches are suspended, or something else resizes the group', async () => {
    const { group, resize, wait } = await withGroup();
    group.suspended.push('Launch');
    expect((await failureOf(wait(3))).message).toContain('Launch process is suspended');
    const accepted = await resize('web', { desired: 2 });
    group.desired = 5;
    expect((await failureOf(accepted.wait(() => {}, signal))).message).toContain('set its size to 5');
  });

  it('finds a failed launch behind pages of other activities, and takes a limit for quota', async () => {
    const { cloud, clock, groups, resize } = await withGroup();
    cloud.holdLaunches();
    await resize('web', { desired: 4 });
    clock.advance(60_000);
    const since = new Date(clock.now());
    Object.assign(cloud.settings, { instanceLimit: 4, pageSize: 1 });
    await resize('web', { desired: 5 });
    const failure = { kind: 'quota', message: expect.stringContaining('vCPU limit') };
    expect(await groups.launchFailure('web', since, signal)).toEqual(failure);
    expect(cloud.requestsTo('DescribeScalingActivities')).toHaveLength(4);
  });
});
