import type { Plugin } from '../plugin/plugin.js';
import type { IaasDriver } from './driver.js';

/** Each `type` of IaaS. Its code is loaded only if the config uses it. */
export const IAAS_TYPES: Record<string, () => Promise<{ plugin: Plugin<IaasDriver> }>> = {
  aws: () => import('./aws/index.js'),
  hetzner: () => import('./hetzner/index.js'),
  tencent: () => import('./tencent/index.js'),
  exec: () => import('./exec/index.js'),
};
