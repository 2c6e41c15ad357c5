import { z } from 'zod';
import { findingsOf, warningAbout } from '../../plugin/findings.js';
import { type Finding, ok, type Plugin, type PluginContext, type PluginFactory } from '../../plugin/plugin.js';
import { plural } from '../../util/format.js';
import { validate } from '../../util/input/validate.js';
import { accessFields, loadAccess, missingAccess } from '../docker/engine/access.js';
import { engineAddress, parseHostKey } from '../docker/engine/address.js';
import { Engine } from '../docker/engine/engine.js';
import { hostNameWarnings } from '../match.js';
import type { Provisioner } from '../provisioner.js';
import { ClusterCache } from '../scheduler/cache.js';
import { settingError } from '../setting.js';
import { swarmActions } from './actions.js';
import { Manager, swarmSource } from './manager.js';
import { isAttribute } from './placement.js';
import { isManager, type SwarmNode } from './replies.js';
import { viewOf } from './view.js';

const sectionSchema = z.strictObject({
  ...accessFields,
  address: engineAddress,
  hostKey: z.string().optional(),
  poolLabel: z
    .string()
    .regex(/^[\w.-]+$/, "must be a node label's key, of letters, digits, dots, dashes and underscores")
    .refine((key) => !isAttribute(key), "must be a node label's own key, such as pool for node.labels.pool")
    .default('pool'),
});

export function readConfig(
  section: Record<string, unknown>,
  context: PluginContext,
): { engine: Engine; poolLabel: string } {
  const { address, hostKey, poolLabel, ...rest } = validate(sectionSchema, section, context.origin);
  const access = loadAccess(rest, context);
  const missing = missingAccess(address, access);
  if (missing) throw settingError(context, 'address', missing);
  const key = hostKey === undefined ? undefined : parseHostKey(hostKey);
  if (hostKey !== undefined && address.scheme !== 'ssh')
    throw settingError(context, 'hostKey', 'needs an ssh:// address; remove it');
  if (hostKey !== undefined && !key)
    throw settingError(context, 'hostKey', "must be the line in the manager's ssh_host_*_key.pub");
  if (address.scheme === 'ssh' && !key && !access.ssh?.knownHosts) {
    throw settingError(context, 'address', "can't be verified; set hostKey or ssh.knownHosts");
  }
  return { engine: new Engine({ label: address.text, address, hostKeys: key && [key] }, access), poolLabel };
}

/** A Docker swarm, through one manager's engine. Swarm finishes an update by itself, so no move needs settling. */
export const createSwarmProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock } = context;
  const { engine, poolLabel } = readConfig(section, context);
  const manager = new Manager(engine);
  const cache = new ClusterCache(swarmSource(manager, clock), context);
  return {
    observe: async (request) =>
      viewOf(await cache.read(request), { poolLabel, machines: request.machines, now: clock.now() }),
    watch: (wake, signal) => void cache.watch(wake, signal),
    ...swarmActions(manager, poolLabel, clock),
    check: (signal) => check(`manager ${engine.label}`, manager, poolLabel, signal),
    close: () => Promise.resolve(engine.close()),
  };
};

function check(subject: string, manager: Manager, poolLabel: string, signal: AbortSignal): Promise<Finding[]> {
  return findingsOf(subject, signal, async () => {
    const { nodes, services } = await manager.state(signal);
    (await manager.events(signal)).on('error', () => undefined).destroy();
    const nameOf = ({ ID, Description }: SwarmNode): string => Description?.Hostname ?? ID;
    const away = nodes.filter(({ ManagerStatus }) => ManagerStatus?.Reachability === 'unreachable').map(nameOf);
    const workers = nodes.filter((node) => !isManager(node));
    const unlabelled = workers.filter(({ Spec }) => !Spec.Labels?.[poolLabel]).map(nameOf);
    const labelFix = `add it with "docker node update --label-add ${poolLabel}=POOL NODE"`;
    return [
      { subject, ...ok(`has ${plural(nodes.length, 'node')} and ${plural(services.size, 'service')}`) },
      ...warningAbout('quorum', away, "out of the other managers' reach; bring each back, or demote it"),
      ...warningAbout('poolLabel', unlabelled, `no ${poolLabel} label; for a worker to count in a pool, ${labelFix}`),
      ...hostNameWarnings(workers.map((node) => ({ name: nameOf(node) }))),
    ];
  });
}

export const plugin: Plugin<Provisioner> = { sectionSchema, create: createSwarmProvisioner };
