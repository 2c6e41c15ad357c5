import type { PluginFactory } from '../plugin/plugin.js';
import type { Provisioner } from './provisioner.js';

/** Each `type` of provisioner. Its code is loaded only if the config uses it. */
export const PROVISIONER_TYPES: Record<string, () => Promise<PluginFactory<Provisioner>>> = {
  docker: async () => (await import('./docker/index.js')).createDockerProvisioner,
  swarm: async () => (await import('./swarm/index.js')).createSwarmProvisioner,
  kubernetes: async () => (await import('./kubernetes/index.js')).createKubernetesProvisioner,
  nomad: async () => (await import('./nomad/index.js')).createNomadProvisioner,
  exec: async () => (await import('./exec/index.js')).createExecProvisioner,
};
