import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { labels, timeLimit } from '../../util/input/quantities.js';
import { validate } from '../../util/input/validate.js';
import { settingError } from '../setting.js';
import { registryName } from './container.js';
import { type Access, accessFields, loadAccess, missingAccess } from './engine/access.js';
import { engineAddress, parseHostKey } from './engine/address.js';

const hostKey = z
  .string()
  .refine(parseHostKey, { error: 'must be a public key, such as the line in /etc/ssh/ssh_host_ed25519_key.pub' })
  .transform(parseHostKey);

const fixedHost = z.strictObject({
  address: engineAddress,
  pool: z.string().min(1),
  hostKey: hostKey.optional(),
  labels: labels.default({}),
});

const login = z.strictObject({ username: z.string().min(1), password: z.string().min(1) });

/** The keys of a config section that say how to reach machines' engines. */
export const machineFields = {
  ...accessFields,
  port: z.union([z.number(), z.string()]).transform(Number).pipe(z.int().min(1).max(65_535)).optional(),
  connectBy: z.enum(['private', 'public']).optional(),
};

export const sectionSchema = z.strictObject({
  ...machineFields,
  registries: z.record(z.string(), login).default({}),
  nodes: z.array(fixedHost).default([]),
  /** How long a copy with no health check must stay running. */
  steadyFor: timeLimit.default(5),
});

export type FixedHost = z.output<typeof fixedHost>;
/** Credentials by `registryName`. */
export type Registries = Map<string, z.output<typeof login>>;

export interface MachineAccess {
  access: Access;
  scheme: 'tcp' | 'ssh';
  port?: number;
  connectBy?: 'private' | 'public';
}

export interface DockerConfig extends MachineAccess {
  nodes: FixedHost[];
  registries: Registries;
  steadyFor: number;
}

export function readMachineAccess(
  given: z.output<z.ZodObject<typeof machineFields>>,
  context: PluginContext,
): MachineAccess {
  const { port, connectBy } = given;
  const access = loadAccess(given, context);
  return { access, scheme: access.ssh && !access.tls?.authority ? 'ssh' : 'tcp', port, connectBy };
}

export function readConfig(section: Record<string, unknown>, context: PluginContext): DockerConfig {
  const given = validate(sectionSchema, section, context.origin);
  const { registries, nodes, steadyFor } = given;
  for (const { password } of Object.values(registries)) context.addSecret(password);
  const machines = readMachineAccess(given, context);
  nodes.forEach((node, index) => {
    const problem = problemWith(node, nodes.slice(0, index), machines.access);
    if (problem) throw settingError(context, `nodes[${index}]`, problem);
  });
  return {
    ...machines,
    nodes,
    steadyFor,
    registries: new Map(Object.entries(registries).map(([name, entry]) => [registryName(name), entry])),
  };
}

function problemWith({ address, hostKey }: FixedHost, earlier: FixedHost[], access: Access): string | undefined {
  if (earlier.some((other) => other.address.text === address.text)) return 'repeats an earlier address; remove it';
  if (address.scheme !== 'ssh' && hostKey) return 'has a hostKey, which only an ssh:// address uses; remove it';
  if (address.scheme === 'ssh' && access.ssh && !hostKey && !access.ssh.knownHosts) {
    return "can't be verified; give it a hostKey, or set ssh.knownHosts";
  }
  return missingAccess(address, access);
}
