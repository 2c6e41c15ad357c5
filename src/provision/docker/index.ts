import type { Plugin, PluginFactory } from '../../plugin/plugin.js';
import type { Provisioner } from '../provisioner.js';
import { check } from './check.js';
import { readConfig, sectionSchema } from './config.js';
import { enrol } from './enrol.js';
import { Hosts } from './hosts.js';
import { InventoryReader } from './inventory.js';
import { Mover } from './move/mover.js';
import { readPool } from './observe.js';

/** Plain Docker engines. With no scheduler to place work, poolscale moves containers itself and nothing is cordoned. */
export const createDockerProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock } = context;
  const config = readConfig(section, context);
  const hosts = new Hosts(config, clock);
  const inventories = new InventoryReader(clock);
  const mover = new Mover({ config, hosts, inventories, clock });
  return {
    observe(request) {
      hosts.prune();
      return Promise.resolve({
        pools: [...new Set([...config.nodes, ...request.machines].map(({ pool }) => pool))],
        read: (pool) => readPool(pool, request, { fixed: config.nodes, hosts, inventories }),
      });
    },
    enrol: ({ name }) => enrol(name, config, clock.now()),
    drain: (_node, moves, action) => mover.moveAll(moves, action),
    move: (move, action) => mover.move(move, action),
    settleMove: (move, action) => mover.settle(move, action),
    // A drain closes nothing, and no cluster remembers a node.
    restore: () => Promise.resolve(),
    forget: () => Promise.resolve(),
    check: (signal) => check(config, hosts, clock.now(), signal),
    close: () => Promise.resolve(hosts.close()),
  };
};

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createDockerProvisioner };
