import { type HetznerOptions, type HetznerStandIn, startHetzner } from '../../support/hetzner/index.js';
import { addHost, type Host } from './hosts.js';

export interface Boot<Running> {
  /** Does what the server's user-data would, and gives what then runs on it. */
  boot(host: Host, userData: string, publicKeys: string[]): Promise<Running>;
  /** The server's address on a private network, where it has a real one. */
  privateIpOf?(running: Running): string;
  /** Runs as a server is deleted, while its host is still up. */
  beforeDelete?(running: Running): Promise<void>;
}

/** The Hetzner stand-in, with a host on the hub for each of its servers. */
export async function startCloud<Running>(
  { boot, beforeDelete, privateIpOf }: Boot<Running>,
  options?: HetznerOptions,
) {
  const hosts = new Map<string, Host>();
  /** By the server's name. */
  const booted = new Map<string, Running>();
  const hetzner: HetznerStandIn = await startHetzner({
    ...options,
    async onCreate({ name, sshKeys }, userData) {
      const host = await addHost(name);
      hosts.set(name, host);
      const keys: { id: number; public_key?: string }[] = hetzner.catalogue.ssh_keys;
      const publicKeys = keys.flatMap(({ id, public_key }) => (sshKeys.includes(id) && public_key) || []);
      const running = await boot(host, userData, publicKeys);
      booted.set(name, running);
      return { publicIp: host.address, privateIp: privateIpOf?.(running) };
    },
    async onDelete({ name }) {
      const running = booted.get(name);
      booted.delete(name);
      if (running) await beforeDelete?.(running);
      await hosts.get(name)?.remove();
    },
  });
  return { hetzner, booted };
}
