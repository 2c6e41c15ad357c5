import type { PluginFactory } from '../plugin/plugin.js';
import type { IaasDriver } from './driver.js';

/** Each `type` of IaaS. Its code is loaded only if the config uses it. */
export const IAAS_TYPES: Record<string, () => Promise<PluginFactory<IaasDriver>>> = {
  aws: async () => (await import('./aws/index.js')).createAwsDriver,
  hetzner: async () => (await import('./hetzner/index.js')).createHetznerDriver,
  tencent: async () => (await import('./tencent/index.js')).createTencentDriver,
  exec: async () => (await import('./exec/index.js')).createExecDriver,
};
