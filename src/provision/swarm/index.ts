import type { Finding, Plugin, PluginFactory } from '../../plugin/plugin.js';
import { messageOf } from '../../util/errors.js';
import { listSome, plural } from '../../util/format.js';
import { hostNameWarnings } from '../match.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { readConfig, sectionSchema, type SwarmConfig } from './config.js';
import { drain } from './drain.js';
import { swarmSource } from './follow.js';
import { isManager } from './keep.js';
import { Manager } from './manager.js';
import { Nodes } from './nodes.js';
import { Rebalancer } from './rebalance.js';
import type { SwarmNode } from './replies.js';
import { viewOf } from './view.js';

/** A Docker swarm, through one manager's engine. Swarm finishes an update by itself, so no move needs settling. */
export const createSwarmProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock } = context;
  const config = readConfig(section, context);
  const { poolLabel } = config;
  const manager = new Manager(config);
  const cache = new ClusterCache(swarmSource(manager, clock), context);
  const nodes = new Nodes(manager, poolLabel, clock);
  const rebalancer = new Rebalancer(manager, poolLabel, clock);
  return {
    observe: async (request) =>
      viewOf(await cache.read(request), { poolLabel, machines: request.machines, now: clock.now() }),
    watch: (wake, signal) => cache.watch(wake, signal),
    admit: (node, action) => nodes.admit(node, action),
    cordon: ({ id }, action) => nodes.close(id, 'pause', action),
    drain: ({ id }, _moves, action) => drain(id, action, { manager, nodes, clock }),
    restore: ({ id }, action) => nodes.open(id, action),
    forget: ({ id }, action) => nodes.forget(id, action),
    move: ({ unit }, action) => rebalancer.move(unit, action),
    check: (signal) => check(manager, config, signal),
    close: () => Promise.resolve(manager.close()),
  };
};

export async function check(manager: Manager, config: SwarmConfig, signal: AbortSignal): Promise<Finding[]> {
  const subject = `manager ${config.manager.label}`;
  try {
    const { nodes, services } = await manager.state(signal);
    (await manager.events(signal)).on('error', () => undefined).destroy();
    const message = `has ${plural(nodes.length, 'node')} and ${plural(services.size, 'service')}`;
    return [{ subject, status: 'ok', message }, ...warningsAbout(nodes, config.poolLabel)];
  } catch (error) {
    signal.throwIfAborted();
    return [{ subject, status: 'failed', message: messageOf(error) }];
  }
}

function warningsAbout(nodes: SwarmNode[], poolLabel: string): Finding[] {
  const warning = (subject: string, about: SwarmNode[], problem: string): Finding[] => {
    const names = listSome(about.map(({ ID, Description }) => Description?.Hostname ?? ID));
    return names ? [{ subject, status: 'warning', message: `${names}: ${problem}` }] : [];
  };
  const away = nodes.filter(({ ManagerStatus }) => ManagerStatus?.Reachability === 'unreachable');
  const unlabelled = nodes.filter((node) => !isManager(node) && !node.Spec.Labels?.[poolLabel]);
  const labelFix = `add it with "docker node update --label-add ${poolLabel}=POOL NODE"`;
  return [
    ...warning('quorum', away, "out of the other managers' reach; bring each back, or demote it"),
    ...warning('poolLabel', unlabelled, `no ${poolLabel} label; for a worker to count in a pool, ${labelFix}`),
    ...hostNameWarnings(
      nodes.filter((node) => !isManager(node)).map((node) => ({ name: node.Description?.Hostname ?? '' })),
    ),
  ];
}

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createSwarmProvisioner };
