import type { KnownMachine } from '../../model/observation.js';
import { findingsOf } from '../../plugin/findings.js';
import {
  failed,
  type Finding,
  ok,
  type Plugin,
  type PluginFactory,
  type Verdict,
  warning,
} from '../../plugin/plugin.js';
import type { Clock } from '../../util/clock.js';
import type { Measurement, MeasureRequest, Provisioner } from '../provisioner.js';
import { isWorthSampling, sample, type Source } from '../sampling.js';
import { certificatesIn } from '../setting.js';
import { type DockerConfig, readConfig, sectionSchema } from './config.js';
import { missingAccess, type SshAccess } from './engine/access.js';
import { type Engine, withBody } from './engine/engine.js';
import { enrol } from './enrol.js';
import { Hosts, readPool } from './hosts.js';
import { readInfo } from './inventory.js';
import { Mover } from './move/mover.js';
import { ENGINES_AT_ONCE, measureContainers } from './stats.js';

const EXPIRY_WARNING_MS = 30 * 86_400_000;

/** Plain Docker engines. With no scheduler to place work, poolscale moves containers itself and nothing is cordoned. */
export const createDockerProvisioner: PluginFactory<Provisioner> = (section, context) => {
  const { clock } = context;
  const config = readConfig(section, context);
  const hosts = new Hosts(config);
  const mover = new Mover(hosts, clock);
  return {
    observe: (request) =>
      Promise.resolve({
        pools: [...new Set([...config.nodes, ...request.machines].map(({ pool }) => pool))],
        read: (pool) => readPool(pool, request, hosts, clock),
      }),
    measure: (request) => measure(request, hosts, clock),
    enrol: ({ name }) => enrol(name, config, clock.now()),
    readBootLog: hosts.bootLogReader(),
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

function measure({ nodes, machines, signal }: MeasureRequest, hosts: Hosts, clock: Clock): Promise<Measurement> {
  const byKey = new Map<string | undefined, KnownMachine>(machines.map((machine) => [machine.key, machine]));
  const sources = nodes.filter(isWorthSampling).flatMap(({ id, machine: key, units }): Source[] => {
    const machine = byKey.get(key);
    // Its machine has gone since it was observed.
    if (key !== undefined && !machine) return [];
    const ids = units?.map((unit) => unit.id) ?? [];
    const read: Source['read'] = (take, limit) =>
      measureContainers(hosts.ofNode({ id, machine }), ids, take, { clock, signal: limit });
    return [{ name: machine?.name ?? id, read }];
  });
  return sample(sources, ENGINES_AT_ONCE, signal);
}

async function check(config: DockerConfig, hosts: Hosts, now: number, signal: AbortSignal): Promise<Finding[]> {
  const { tls, ssh } = config.access;
  const engines = config.nodes.map((host) => hosts.ofFixed(host));
  const checkEngine = (engine: Engine): Promise<Finding[]> =>
    findingsOf(`node ${engine.label}`, signal, async () => {
      const { ServerVersion } = await readInfo(engine, signal);
      return engine.tooOld ?? ok(`runs Docker ${ServerVersion}`);
    });
  const reached = await Promise.all(engines.map(checkEngine));
  // Engines do the pulling, so one of them tries the credentials. It does not store them.
  const engine = engines.find((_, index) => reached[index]?.[0]?.status === 'ok');
  const logins = [...config.registries].map(async ([serveraddress, login]) => {
    if (!engine) return [];
    const credentials = withBody({ ...login, serveraddress });
    return findingsOf(`registry ${serveraddress}`, signal, async () => {
      await engine.request('logging in', { signal }, (docker) => docker.checkAuth(credentials));
      return ok(`accepts ${login.username}`);
    });
  });
  const registries = await Promise.all(logins);
  const sshKey = ssh ? await findingsOf('ssh.key', signal, () => judgeSshKey(ssh)) : [];
  signal.throwIfAborted();
  return [
    { subject: 'new machines', ...judgeEnrolment(config) },
    ...(tls ? (['ca', 'cert'] as const).map((key) => ({ subject: `tls.${key}`, ...judgeExpiry(tls[key], now) })) : []),
    ...sshKey,
    ...reached.flat(),
    ...registries.flat(),
  ];
}

function judgeEnrolment({ scheme, access }: DockerConfig): Verdict {
  const missing = missingAccess({ scheme }, access);
  if (missing) return warning(`reaching one ${missing}`);
  if (scheme === 'ssh') return ok('each gets an SSH host key of its own');
  if (access.tls?.authority) return ok('each gets a certificate for its name');
  if (access.tls) return warning('each must bring a certificate; set tls.caKey to have them issued');
  return warning('over plain TCP, whoever reaches the port controls the machine; set tls or ssh');
}

function judgeExpiry(pem: string, now: number): Verdict {
  const end = Math.min(...certificatesIn(pem).map(({ validTo }) => Date.parse(validTo)));
  const day = new Date(end).toISOString().slice(0, 10);
  if (end <= now) return failed(`expired on ${day}; renew it`);
  return end - now < EXPIRY_WARNING_MS ? warning(`expires on ${day}; renew it`) : ok(`is valid until ${day}`);
}

async function judgeSshKey({ key, passphrase }: SshAccess): Promise<Verdict> {
  const { default: ssh2 } = await import('ssh2');
  const parsed = ssh2.utils.parseKey(key, passphrase);
  return 'message' in parsed
    ? failed(`${parsed.message}; check the file and ssh.passphrase`)
    : ok(`is an ${parsed.type} key`);
}
