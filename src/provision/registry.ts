import type { Plugin } from '../plugin/plugin.js';
import type { Provisioner } from './provisioner.js';

/** Each `type` of provisioner. Its code is loaded only if the config uses it. */
export const PROVISIONER_TYPES: Record<string, () => Promise<{ plugin: Plugin<Provisioner> }>> = {
  docker: () => import('./docker/index.js'),
  swarm: () => import('./swarm/index.js'),
  kubernetes: () => import('./kubernetes/index.js'),
  nomad: () => import('./nomad/index.js'),
  exec: () => import('./exec/index.js'),
};
