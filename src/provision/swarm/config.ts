import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { validate } from '../../util/input/validate.js';
import { type Access, accessFields, loadAccess, missingAccess, settingError } from '../docker/engine/access.js';
import { engineAddress } from '../docker/engine/address.js';
import type { Endpoint } from '../docker/engine/engine.js';
import { parseHostKey } from '../docker/engine/host-keys.js';
import { isAttribute } from './labels.js';

export const sectionSchema = z.strictObject({
  ...accessFields,
  address: engineAddress,
  hostKey: z.string().optional(),
  poolLabel: z
    .string()
    .regex(/^[\w.-]+$/, "must be a node label's key, of letters, digits, dots, dashes and underscores")
    .refine((key) => !isAttribute(key), "must be a node label's own key, such as pool for node.labels.pool")
    .default('pool'),
});

export interface SwarmConfig {
  manager: Endpoint;
  access: Access;
  poolLabel: string;
}

export function readConfig(section: Record<string, unknown>, context: PluginContext): SwarmConfig {
  const { address, hostKey, poolLabel, ...rest } = validate(sectionSchema, section, context.origin);
  const access = loadAccess(rest, context);
  const refuse = (field: string, problem: string): Error => settingError(context, [field], problem);
  const missing = missingAccess(address, access);
  if (missing) throw refuse('address', missing);
  const key = hostKey === undefined ? undefined : parseHostKey(hostKey);
  if (hostKey !== undefined && address.scheme !== 'ssh') throw refuse('hostKey', 'needs an ssh:// address; remove it');
  if (hostKey !== undefined && !key) throw refuse('hostKey', "must be the line in the manager's ssh_host_*_key.pub");
  if (address.scheme === 'ssh' && !key && !access.ssh?.knownHosts) {
    throw refuse('address', "can't be verified; set hostKey or ssh.knownHosts");
  }
  return { manager: { label: address.text, address, hostKeys: key && [key] }, access, poolLabel };
}
