import { findingsOf, warningAbout } from '../../plugin/findings.js';
import { type Finding, ok, type Plugin, type PluginFactory } from '../../plugin/plugin.js';
import { plural } from '../../util/format.js';
import { enrol } from '../docker/enrol.js';
import { hostNameWarnings } from '../match.js';
import type { Engine } from '../docker/engine/engine.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { swarmActions } from './actions.js';
import { readConfig, sectionSchema } from './config.js';
import { Manager, swarmSource } from './manager.js';
import { isManager, type SwarmNode } from './replies.js';
import { scaleService } from './services.js';
import { measureTasks } from './usage.js';
import { viewOf } from './view.js';

/** A Docker swarm, through one manager's engine. Swarm finishes an update by itself, so no move needs settling. */
export const createSwarmProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock } = context;
  const config = readConfig(section, context);
  const { engine, poolLabel, workers } = config;
  const manager = new Manager(engine);
  const cache = new ClusterCache(swarmSource(manager, clock), context);
  return {
    observe: async (request) => viewOf(await cache.read(request), { ...request, poolLabel, now: clock.now() }),
    watch: (wake, signal) => void cache.watch(wake, signal),
    ...(workers && { enrol: ({ name }) => enrol(name, workers.config, clock.now()) }),
    readBootLog: workers?.bootLogReader(),
    measure: async (request) =>
      measureTasks((await cache.read({ ...request, fresh: false })).state, request, config, clock),
    scale: (request, action) => scaleService(manager, request, action),
    ...swarmActions(manager, poolLabel, clock),
    check: (signal) => check(engine, manager, poolLabel, signal),
    close() {
      engine.close();
      return Promise.resolve(workers?.close());
    },
  };
};

function check(engine: Engine, manager: Manager, poolLabel: string, signal: AbortSignal): Promise<Finding[]> {
  const subject = `manager ${engine.label}`;
  return findingsOf(subject, signal, async () => {
    const { nodes, services } = await manager.state(signal);
    (await manager.events(signal)).on('error', () => undefined).destroy();
    const nameOf = ({ ID, Description }: SwarmNode): string => Description?.Hostname ?? ID;
    const away = nodes.filter(({ ManagerStatus }) => ManagerStatus?.Reachability === 'unreachable').map(nameOf);
    const workers = nodes.filter((node) => !isManager(node));
    const unlabelled = workers.filter(({ Spec }) => !Spec.Labels?.[poolLabel]).map(nameOf);
    const labelFix = `add it with "docker node update --label-add ${poolLabel}=POOL NODE"`;
    return [
      {
        subject,
        ...(engine.tooOld ?? ok(`has ${plural(nodes.length, 'node')} and ${plural(services.size, 'service')}`)),
      },
      ...warningAbout('quorum', away, "out of the other managers' reach; bring each back, or demote it"),
      ...warningAbout('poolLabel', unlabelled, `no ${poolLabel} label; for a worker to count in a pool, ${labelFix}`),
      ...hostNameWarnings(workers.map((node) => ({ name: nameOf(node) }))),
    ];
  });
}

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createSwarmProvisioner };
