import type { KnownMachine } from '../../model/observation.js';
import type { Clock } from '../../util/clock.js';
import type { NodeRef } from '../provisioner.js';
import type { DockerConfig, FixedHost } from './config.js';
import { type Endpoint, Engine } from './engine/engine.js';
import { parseHostKey } from './engine/host-keys.js';

const UNUSED_ENGINE_MS = 3_600_000;

/** Finds the engine of a fixed host or a machine, and keeps its connections between passes. */
export class Hosts {
  private readonly engines = new Map<string, { engine: Engine; usedAt: number }>();

  constructor(
    private readonly config: DockerConfig,
    private readonly clock: Clock,
  ) {}

  addressOf({ addresses }: KnownMachine): string | undefined {
    const { connectBy } = this.config;
    return (connectBy ? addresses[connectBy] : addresses.private || addresses.public) || undefined;
  }

  /** Whether a fixed host's address is one of the machine's, with the port that machines listen on. */
  isListedAs({ addresses }: KnownMachine, { address }: FixedHost): boolean {
    if (address.scheme === 'unix' || ![addresses.private, addresses.public].includes(address.host)) return false;
    const { scheme, port, access } = this.config;
    const usual = scheme === 'ssh' ? 22 : access.tls ? 2376 : 2375;
    return address.scheme !== scheme || (address.port ?? usual) === (port ?? usual);
  }

  ofFixed({ address, hostKey }: FixedHost): Engine {
    return this.engineAt({ label: address.text, address, hostKeys: hostKey && [hostKey] });
  }

  ofMachine(machine: KnownMachine): Engine {
    const { scheme, port, nodes } = this.config;
    const { name, identities } = machine;
    const host = this.addressOf(machine);
    if (!host) throw new Error(`${name} has no address to connect to; check connectBy`);
    const enrolled = identities.length > 0;
    const hostKeys = enrolled
      ? identities.flatMap((identity) => parseHostKey(identity) ?? [])
      : nodes.flatMap((fixed) => (this.isListedAs(machine, fixed) && fixed.hostKey) || []);
    return this.engineAt({ label: name, address: { scheme, host, port }, name, hostKeys, enrolled });
  }

  ofNode({ id, machine }: NodeRef): Engine {
    if (machine) return this.ofMachine(machine);
    const fixed = this.config.nodes.find(({ address }) => address.text === id);
    if (!fixed) throw new Error(`${id} is neither a machine nor one of the provisioner's nodes`);
    return this.ofFixed(fixed);
  }

  /** Lets go of the engines of machines that are long gone. Their idle connections have closed by themselves. */
  prune(): void {
    for (const [key, { usedAt }] of this.engines) {
      if (this.clock.now() - usedAt > UNUSED_ENGINE_MS) this.engines.delete(key);
    }
  }

  close(): void {
    for (const { engine } of this.engines.values()) engine.close();
    this.engines.clear();
  }

  /** The whole endpoint is the key, so a connection that was verified for one machine never serves another. */
  private engineAt(endpoint: Endpoint): Engine {
    const key = JSON.stringify(endpoint);
    const engine = this.engines.get(key)?.engine ?? new Engine(endpoint, this.config.access);
    this.engines.set(key, { engine, usedAt: this.clock.now() });
    return engine;
  }
}
