import type { PluginFactory } from '../../config/plugin.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { NomadApi } from './api.js';
import { check } from './check.js';
import { readConfig } from './config.js';
import { drain } from './drain.js';
import { nomadSource } from './follow.js';
import { Nodes } from './nodes.js';
import { Reader } from './reader.js';
import { viewOf } from './view.js';

/** One region of a Nomad cluster. A client names its own pool and meta, so none needs admitting. */
export const createNomadProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock, env } = context;
  const config = readConfig(section, context);
  const api = new NomadApi(config);
  const reader = new Reader(api);
  const cache = new ClusterCache(nomadSource(api, reader, clock), context);
  const nodes = new Nodes(api, reader, clock);
  const settings = { mhzPerCore: config.mhzPerCore, ownAllocation: env.NOMAD_ALLOC_ID };
  return {
    observe: async (request) => viewOf(await cache.read(request), request.machines, settings),
    watch: (wake, signal) => cache.watch(wake, signal),
    cordon: ({ id }, action) => nodes.cordon(id, action),
    drain: ({ id }, _moves, action) => drain(id, action, { reader, nodes, clock }),
    restore: (node, action) => nodes.restore(node, action),
    forget: ({ id }, action) => nodes.forget(id, action),
    check: (signal) => check({ api, reader, config, clock }, signal),
    close: () => Promise.resolve(api.close()),
  };
};
