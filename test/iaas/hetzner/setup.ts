import type { CreateRequest, IaasDriver } from '../../../src/iaas/driver.js';
import { createHetznerDriver } from '../../../src/iaas/hetzner/index.js';
import type { PluginContext } from '../../../src/plugin/plugin.js';
import { afterTest } from '../../support/cleanup.js';
import { startHetzner } from '../../support/hetzner/index.js';
import { pluginContext } from '../../support/plugin.js';
import { OURS, quickClock, signal } from '../contract.js';

export { failureOf, OURS, signal } from '../contract.js';

export const TEMPLATE = { iaas: 'hz', type: 'cx32', zone: 'fsn1', image: 'debian-12' };
export const ORIGIN = { source: 'poolscale.yaml', path: ['iaas', 'hz'] };

/** A driver on a stand-in of its own, which is closed after the test. */
export async function hetzner(section: Record<string, unknown> = {}, context: Partial<PluginContext> = {}) {
  const clock = quickClock();
  const cloud = await startHetzner({ now: clock.now });
  afterTest.push(() => cloud.close());
  const driverWith = (changes: Record<string, unknown>) =>
    createHetznerDriver(
      { token: cloud.token, endpoint: cloud.url, ...changes },
      pluginContext({ name: 'hz', origin: ORIGIN, clock, ...context }),
    ) as Required<IaasDriver>;
  const driver = driverWith(section);
  const create = (template: Record<string, unknown> = {}, request: Partial<CreateRequest> = {}, abort = signal) =>
    driver.create(
      { name: 'web-1', pool: 'web', labels: OURS, template: { ...TEMPLATE, ...template }, ...request },
      abort,
    );
  return { cloud, clock, driver, driverWith, create };
}

export async function until(condition: () => unknown) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 2));
}
