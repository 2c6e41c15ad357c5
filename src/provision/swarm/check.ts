import type { Finding } from '../../config/plugin.js';
import { messageOf } from '../../util/errors.js';
import { listSome, plural } from '../../util/format.js';
import { hostNameWarnings } from '../match.js';
import type { SwarmConfig } from './config.js';
import { isManager } from './keep.js';
import type { Manager } from './manager.js';
import type { SwarmNode } from './replies.js';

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
