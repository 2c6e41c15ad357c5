import type { App } from '../../src/app/open.js';
import type { IaasDriver } from '../../src/iaas/driver.js';
import { scaleGroup } from '../../src/scaler/operator/scale-group.js';
import { aws } from '../iaas/aws/setup.js';
import { tencent } from '../iaas/tencent/setup.js';
import { intercept, useWorlds } from '../support/world.js';

export type Sizes = { min?: number; max?: number; desired?: number };

export async function awsGroup(sizes: Sizes) {
  const { cloud, driver } = await aws();
  const group = await cloud.addGroup('web', sizes);
  return {
    ...{ standIn: cloud, driver: driver as IaasDriver, group, name: 'web' },
    ...{ raises: 'UpdateAutoScalingGroup', removes: 'TerminateInstanceInAutoScalingGroup' },
    ...{ pauses: 'SuspendProcesses', resumes: 'ResumeProcesses', denied: 'AccessDenied' },
    isPaused: () => group.suspended.includes('Launch'),
    memberIds: () => cloud.membersOf(group).map(({ id }) => id),
    setUpdating: (on: boolean) => void (group.refresh = on ? 'InProgress' : undefined),
  };
}

export async function tencentGroup(sizes: Sizes) {
  const { cloud, driver } = await tencent();
  const group = await cloud.addGroup(sizes);
  return {
    ...{ standIn: cloud, driver, group, name: group.id },
    ...{ raises: 'ModifyAutoScalingGroup', removes: 'RemoveInstances' },
    ...{ pauses: 'DisableAutoScalingGroup', resumes: 'EnableAutoScalingGroup', denied: 'UnauthorizedOperation' },
    isPaused: () => !group.enabled,
    memberIds: () => cloud.membersOf(group).map(({ id }) => id),
    setUpdating: (on: boolean) => void (group.busy = on),
  };
}

type GroupCloud = Awaited<ReturnType<typeof awsGroup | typeof tencentGroup>>;

/** Pool web on a group whose members join the simulated cluster. */
async function worldOn<Cloud extends GroupCloud>(newWorld: ReturnType<typeof useWorlds>, cloud: Cloud, rule = {}) {
  const world = await newWorld({
    rule: { minNodes: 0, keepPaidHour: false, templates: [{ iaas: 'cloud', group: cloud.name }], ...rule },
    config: { lockLease: 3600 },
    iaas: () => ({ cloud: cloud.driver }),
  });
  const mute = new Set<string>();
  const withMembers = (proceed: () => unknown) => {
    world.cloud.machines.clear();
    for (const id of cloud.memberIds().filter((one) => !mute.has(one))) {
      const labels = { 'poolscale-pool': 'web' };
      world.cloud.machines.set(id, { id, name: id, state: 'running', addresses: {}, labels });
    }
    return proceed();
  };
  for (const verb of ['observe', 'forget'] as const) intercept(world.cluster, verb, withMembers);
  const scale = (sizes: Sizes, wait = false, app: App = world.app) =>
    scaleGroup(app, { iaas: 'cloud', group: cloud.name, sizes, wait, timeoutMs: 100_000 });
  async function passAt(load: number) {
    world.cluster.setLoad('web', load);
    return world.pass();
  }
  const sizes = async () => [cloud.group.desired, cloud.memberIds().length, (await world.machines()).length];
  /** As if the signature of every request so far had expired, and a pass had seen that. */
  async function outliveCalls() {
    const { lateSeconds } = cloud.driver.groups!;
    Object.assign(cloud.driver.groups!, { lateSeconds: 0 });
    await world.pools.updateOne({ _id: 'web' }, { $set: { paused: { by: 'test', at: new Date() } } }, { upsert: true });
    for (let round = 0; round < 2; round++) await world.pass();
    await world.pools.updateOne({ _id: 'web' }, { $unset: { paused: '' } });
    Object.assign(cloud.driver.groups!, { lateSeconds });
    await world.endBackoffs();
  }
  return { ...cloud, world, mute, scale, passAt, sizes, outliveCalls };
}

export function useGroupWorlds() {
  const newWorld = useWorlds();
  return <Cloud extends GroupCloud>(cloud: Cloud, rule = {}) => worldOn(newWorld, cloud, rule);
}
