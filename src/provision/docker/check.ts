import type { Finding } from '../../plugin/plugin.js';
import { messageOf } from '../../util/errors.js';
import type { DockerConfig } from './config.js';
import { certificatesIn, missingAccess, type SshAccess } from './engine/access.js';
import type { Engine } from './engine/engine.js';
import type { Hosts } from './hosts.js';
import { readInfo } from './inventory.js';

const EXPIRY_WARNING_MS = 30 * 86_400_000;

export async function check(config: DockerConfig, hosts: Hosts, now: number, signal: AbortSignal): Promise<Finding[]> {
  const { tls, ssh } = config.access;
  const engines = config.nodes.map((host) => hosts.ofFixed(host));
  const reached = await Promise.all(engines.map((engine) => checkEngine(engine, signal)));
  const engine = engines.find((_, index) => reached[index]?.status === 'ok');
  const findings = [
    checkEnrolment(config),
    ...(tls ? [checkExpiry('tls.ca', tls.ca, now), checkExpiry('tls.cert', tls.cert, now)] : []),
    ...(ssh ? [await checkSshKey(ssh)] : []),
    ...reached,
    ...(engine ? await checkRegistries(engine, config, signal) : []),
  ];
  signal.throwIfAborted();
  return findings;
}

function checkEnrolment({ scheme, access }: DockerConfig): Finding {
  const finding = (status: Finding['status'], message: string): Finding => ({
    subject: 'new machines',
    status,
    message,
  });
  const missing = missingAccess({ scheme }, access);
  if (missing) return finding('warning', `reaching one ${missing}`);
  if (scheme === 'ssh') return finding('ok', 'each gets an SSH host key of its own');
  if (access.tls?.authority) return finding('ok', 'each gets a certificate for its name');
  if (access.tls) return finding('warning', 'each must bring a certificate; set tls.caKey to have them issued');
  return finding('warning', 'over plain TCP, whoever reaches the port controls the machine; set tls or ssh');
}

function checkExpiry(subject: string, pem: string, now: number): Finding {
  const end = Math.min(...certificatesIn(pem).map(({ validTo }) => Date.parse(validTo)));
  const day = new Date(end).toISOString().slice(0, 10);
  if (end <= now) return { subject, status: 'failed', message: `expired on ${day}; renew it` };
  if (end - now < EXPIRY_WARNING_MS) return { subject, status: 'warning', message: `expires on ${day}; renew it` };
  return { subject, status: 'ok', message: `is valid until ${day}` };
}

function checkSshKey({ key, passphrase }: SshAccess): Promise<Finding> {
  return attempt('ssh.key', async () => {
    const { default: ssh2 } = await import('ssh2');
    const parsed = ssh2.utils.parseKey(key, passphrase);
    if ('message' in parsed) throw new Error(`${parsed.message}; check the file and ssh.passphrase`);
    return `is an ${parsed.type} key`;
  });
}

function checkEngine(engine: Engine, signal: AbortSignal): Promise<Finding> {
  return attempt(`node ${engine.label}`, async () => `runs Docker ${(await readInfo(engine, signal)).ServerVersion}`);
}

/** Engines do the pulling, so one of them tries the credentials. It does not store them. */
function checkRegistries(engine: Engine, { registries }: DockerConfig, signal: AbortSignal): Promise<Finding[]> {
  return Promise.all(
    [...registries].map(([serveraddress, login]) =>
      attempt(`registry ${serveraddress}`, async () => {
        // Without `_query`, dockerode repeats the body in the URL.
        const options = { _query: {}, _body: { ...login, serveraddress } };
        await engine.request('logging in', { signal }, (docker) => docker.checkAuth(options));
        return `accepts ${login.username}`;
      }),
    ),
  );
}

async function attempt(subject: string, work: () => Promise<string>): Promise<Finding> {
  try {
    return { subject, status: 'ok', message: await work() };
  } catch (error) {
    return { subject, status: 'failed', message: messageOf(error) };
  }
}
