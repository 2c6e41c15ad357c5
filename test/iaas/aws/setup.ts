import { createAwsDriver } from '../../../src/iaas/aws/index.js';
import type { CreateRequest, IaasDriver } from '../../../src/iaas/driver.js';
import type { GroupSizes } from '../../../src/model/machine.js';
import type { PluginContext } from '../../../src/plugin/plugin.js';
import { IMAGE, startAws } from '../../support/aws/index.js';
import { afterTest } from '../../support/cleanup.js';
import { pluginContext } from '../../support/plugin.js';
import { OURS, quickClock, signal } from '../contract.js';

export { failureOf, OURS, signal } from '../contract.js';

export const TEMPLATE = { iaas: 'ec2', type: 'm5.large', image: IMAGE };
export const ORIGIN = { source: 'poolscale.yaml', path: ['iaas', 'ec2'] };

/** A driver on a stand-in of its own, which is closed after the test. */
export async function aws(section: Record<string, unknown> = {}, context: Partial<PluginContext> = {}) {
  const clock = quickClock();
  const cloud = await startAws({ now: clock.now });
  afterTest.push(() => cloud.close());
  const driverWith = (changes: Record<string, unknown>) =>
    createAwsDriver(
      { ...cloud.section, ...changes },
      pluginContext({ name: 'ec2', origin: ORIGIN, clock, ...context }),
    ) as Required<IaasDriver>;
  const driver = driverWith(section);
  const create = (template: Record<string, unknown> = {}, request: Partial<CreateRequest> = {}) =>
    driver.create(
      { name: 'web-1', pool: 'web', labels: OURS, template: { ...TEMPLATE, ...template }, ...request },
      signal,
    );
  const resize = (group: string, sizes: Partial<GroupSizes>) => driver.groups.resize(group, sizes, signal);
  const inputsOf = (action: string) => cloud.requestsTo(action).map(({ input }) => input);
  return { cloud, clock, driver, groups: driver.groups, driverWith, create, resize, inputsOf };
}
