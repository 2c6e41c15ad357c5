import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { validate } from '../../util/input/validate.js';
import { machineFields, readMachineAccess } from '../docker/config.js';
import { accessFields, loadAccess, missingAccess } from '../docker/engine/access.js';
import { engineAddress, parseHostKey } from '../docker/engine/address.js';
import { Engine } from '../docker/engine/engine.js';
import { Hosts } from '../docker/hosts.js';
import { settingError } from '../setting.js';
import { isAttribute } from './placement.js';
import type { UsageSources } from './usage.js';

export const sectionSchema = z.strictObject({
  ...accessFields,
  address: engineAddress,
  hostKey: z.string().optional(),
  poolLabel: z
    .string()
    .regex(/^[\w.-]+$/, "must be a node label's key, of letters, digits, dots, dashes and underscores")
    .refine((key) => !isAttribute(key), "must be a node label's own key, such as pool for node.labels.pool")
    .default('pool'),
  /** How to reach the other nodes' engines, which is done only to measure their tasks. */
  workers: z.strictObject(machineFields).optional(),
  prometheus: z.string().optional(),
});

type Section = z.output<typeof sectionSchema>;

export interface SwarmConfig extends UsageSources {
  poolLabel: string;
}

export function readConfig(section: Record<string, unknown>, context: PluginContext): SwarmConfig {
  const given = validate(sectionSchema, section, context.origin);
  if (given.workers && given.prometheus !== undefined)
    throw settingError(context, 'prometheus', "can't be combined with workers; remove one of them");
  return {
    engine: managerEngine(given, context),
    poolLabel: given.poolLabel,
    workers: given.workers && workerHosts(given.workers, context),
    prometheus: given.prometheus === undefined ? undefined : prometheusUrl(given.prometheus, context),
    timeoutMs: given.timeout * 1000,
  };
}

function managerEngine({ address, hostKey, ...rest }: Section, context: PluginContext): Engine {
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
  return new Engine({ label: address.text, address, hostKeys: key && [key] }, access);
}

function workerHosts(workers: NonNullable<Section['workers']>, context: PluginContext): Hosts {
  const origin = { ...context.origin, path: [...context.origin.path, 'workers'] };
  const config = readMachineAccess(workers, { ...context, origin });
  if (missingAccess(config, config.access))
    throw settingError(context, 'workers', 'needs tls or ssh, or insecure: true for plain TCP');
  return new Hosts({ ...config, nodes: [] });
}

/** The text is not quoted back, since it may hold a password. */
function prometheusUrl(text: string, context: PluginContext): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol))
    throw settingError(context, 'prometheus', 'must be a URL, such as http://127.0.0.1:9090');
  if (url.password) context.addSecret(url.password);
  return url;
}
