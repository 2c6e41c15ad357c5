import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { ApiClient } from './api/client.js';
import { check } from './check.js';
import { Cluster } from './cluster.js';
import { readConfig, sectionSchema } from './config.js';
import { drain } from './drain.js';
import { Nodes } from './nodes.js';
import { viewOf } from './observe.js';

/** There is no `move`: an eviction can neither choose where a pod goes nor be taken back. */
export const createKubernetesProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock, env } = context;
  const { access, poolLabel } = readConfig(section, context);
  const api = new ApiClient(access, context);
  const cluster = new Cluster(api, clock);
  const cache = new ClusterCache(cluster, context);
  const nodes = new Nodes(api, clock, poolLabel);
  return {
    observe: async (request) =>
      viewOf(await cache.read(request), { poolLabel, machines: request.machines, env, now: clock.now() }),
    watch: (wake, signal) => cache.watch(wake, signal),
    admit: (node, action) => nodes.admit(node, action),
    cordon: (node, action) => nodes.cordon(node, action),
    shutOut: (node, action) => nodes.shutOut(node, action),
    drain: (node, moves, action) => drain({ api, cluster, nodes, clock }, node, moves, action),
    restore: (node, action) => nodes.restore(node, action),
    forget: (node, action) => nodes.forget(node, action),
    check: (signal) => check(api, cluster, signal),
    close: () => Promise.resolve(api.close()),
  };
};

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createKubernetesProvisioner };
