import type { CreateRequest } from '../../../src/iaas/driver.js';
import { createTencentDriver } from '../../../src/iaas/tencent/index.js';
import type { PluginContext } from '../../../src/plugin/plugin.js';
import { afterTest } from '../../support/cleanup.js';
import { pluginContext } from '../../support/plugin.js';
import { IMAGE, type StandInGroup, startTencent, type TencentOptions } from '../../support/tencent/index.js';
import { OURS, quickClock, signal } from '../contract.js';

export { failureOf, OURS, signal } from '../contract.js';

export const ZONE = 'ap-singapore-1';
export const OTHER_ZONE = 'ap-singapore-2';
export const TEMPLATE = { iaas: 'tc', type: 'S5.MEDIUM4', zone: ZONE, image: IMAGE };
export const GIB = 2 ** 30;

type Keys = Record<string, unknown>;

/** A driver on a stand-in of its own, which is closed after the test. */
export async function tencent(section: Keys = {}, context: Partial<PluginContext> = {}, options: TencentOptions = {}) {
  const clock = quickClock();
  const cloud = await startTencent({ now: clock.now, ...options });
  afterTest.push(() => cloud.close());
  const origin = { source: 'poolscale.yaml', path: ['iaas', 'tc'] };
  const newDriver = (keys: Keys = section, env = context.env ?? {}) =>
    createTencentDriver({ ...cloud.section, ...keys }, pluginContext({ name: 'tc', origin, clock, ...context, env }));
  const driver = newDriver();
  const requestFor = (keys: Keys = {}, rest: Partial<CreateRequest> = {}): CreateRequest => ({
    ...{ name: 'web-1', pool: 'web', labels: OURS, template: { ...TEMPLATE, ...keys } },
    ...rest,
  });
  return {
    ...{ cloud, clock, driver, newDriver, requestFor, groups: driver.groups! },
    create: (keys?: Keys, rest?: Partial<CreateRequest>) => driver.create(requestFor(keys, rest), signal),
    sent: (action: string) => cloud.requestsTo(action).map((request) => request.input),
  };
}

/** The same with a group of three, and its first member. */
export async function tencentGroup(fields: Partial<StandInGroup> = {}, ...rest: Parameters<typeof tencent>) {
  const world = await tencent(...rest);
  const group = await world.cloud.addGroup({ desired: 3, ...fields });
  const [member] = group.members;
  return {
    ...{ ...world, group, member },
    read: () => world.groups.read(group.id, signal),
    remove: (id = member.instance.id) => world.groups.remove(group.id, id, signal),
  };
}
