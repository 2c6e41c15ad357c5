import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import type { PluginContext } from '../../../plugin/plugin.js';
import { codeOf, InputError } from '../../../util/errors.js';
import { timeLimit } from '../../../util/input/quantities.js';
import { fieldName } from '../../../util/input/validate.js';
import type { EngineAddress } from './address.js';

const file = z.string().min(1);
const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The keys of a config section that say how to get into engines. */
export const accessFields = {
  tls: z.strictObject({ ca: file, caKey: file.optional(), cert: file, key: file }).optional(),
  ssh: z
    .strictObject({
      user: z.string().min(1).default('root'),
      key: file,
      passphrase: z.string().optional(),
      knownHosts: file.optional(),
    })
    .optional(),
  insecure: z.boolean().default(false),
  timeout: timeLimit.default(10),
};

type AccessSection = z.output<z.ZodObject<typeof accessFields>>;

export interface Authority {
  certificate: X509Certificate;
  key: KeyObject;
}

export interface TlsAccess {
  ca: string;
  cert: string;
  key: string;
  /** Signs new machines' certificates. */
  authority?: Authority;
}

export interface SshAccess {
  user: string;
  key: string;
  passphrase?: string;
  /** A path. The file is read at each connection, so that a host can be added while the daemon runs. */
  knownHosts?: string;
}

export interface Access {
  tls?: TlsAccess;
  ssh?: SshAccess;
  insecure: boolean;
  /** The time limit of an ordinary request. */
  timeoutMs: number;
}

export function settingError({ origin }: PluginContext, path: PropertyKey[], problem: string): InputError {
  return new InputError(`${origin.source}: ${fieldName([...origin.path, ...path])} ${problem}`);
}

/** Reads and checks the files that a section names. */
export function loadAccess({ tls, ssh, insecure, timeout }: AccessSection, context: PluginContext): Access {
  if (tls && insecure) throw settingError(context, ['insecure'], "can't be combined with tls; remove one of them");
  return { tls: tls && loadTls(tls, context), ssh: ssh && loadSsh(ssh, context), insecure, timeoutMs: timeout * 1000 };
}

/** What the config lacks to reach an address, as a phrase. */
export function missingAccess({ scheme }: Pick<EngineAddress, 'scheme'>, access: Access): string | undefined {
  if (scheme === 'ssh' && !access.ssh) return 'needs the ssh setting, with a key to log in with';
  if (scheme === 'tcp' && !access.tls && !access.insecure) {
    return 'needs the tls setting, or insecure: true for plain TCP';
  }
  return undefined;
}

export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(PEM_CERTIFICATE) ?? []).map((block) => new X509Certificate(block));
}

function loadTls(files: NonNullable<AccessSection['tls']>, context: PluginContext): TlsAccess {
  const ca = readCertificates(files.ca, ['tls', 'ca'], context);
  const cert = readCertificates(files.cert, ['tls', 'cert'], context);
  const key = readKey(files.key, ['tls', 'key'], context);
  if (!cert[0]?.checkPrivateKey(key)) {
    throw settingError(context, ['tls', 'key'], 'is not the key of tls.cert; name the two files of one pair');
  }
  return {
    ca: ca.join(''),
    cert: cert.join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    authority: files.caKey === undefined ? undefined : loadAuthority(files.caKey, ca, context),
  };
}

function loadAuthority(name: string, ca: X509Certificate[], context: PluginContext): Authority {
  const path = ['tls', 'caKey'];
  const key = readKey(name, path, context);
  const certificate = ca.find((candidate) => candidate.ca && candidate.checkPrivateKey(key));
  if (!certificate) throw settingError(context, path, "is not the key of a CA in tls.ca; name that CA's own key");
  const curve = key.asymmetricKeyDetails?.namedCurve ?? '';
  if (key.asymmetricKeyType !== 'rsa' && !['prime256v1', 'secp384r1', 'secp521r1'].includes(curve)) {
    throw settingError(context, path, 'must be an RSA key, or an EC key on P-256, P-384 or P-521');
  }
  return { certificate, key };
}

function loadSsh(ssh: NonNullable<AccessSection['ssh']>, context: PluginContext): SshAccess {
  const key = readText(ssh.key, ['ssh', 'key'], context);
  if (!key.includes('PRIVATE KEY-----')) {
    throw settingError(context, ['ssh', 'key'], 'must name a private key in OpenSSH or PEM form, not its .pub file');
  }
  if (ssh.passphrase) context.addSecret(ssh.passphrase);
  if (ssh.knownHosts) readText(ssh.knownHosts, ['ssh', 'knownHosts'], context);
  return { ...ssh, key, knownHosts: ssh.knownHosts && resolve(context.folder, ssh.knownHosts) };
}

function readCertificates(name: string, path: string[], context: PluginContext): X509Certificate[] {
  const text = readText(name, path, context);
  try {
    const certificates = certificatesIn(text);
    if (certificates.length > 0) return certificates;
  } catch {
    // A damaged certificate has the same fix as a missing one.
  }
  throw settingError(context, path, `must name a certificate in PEM form, and ${name} is none`);
}

function readKey(name: string, path: string[], context: PluginContext): KeyObject {
  const key = readText(name, path, context);
  try {
    // Without a passphrase OpenSSL would ask for one on the terminal.
    return createPrivateKey({ key, passphrase: '' });
  } catch {
    throw settingError(context, path, `must name a private key in PEM form with no passphrase, and ${name} is none`);
  }
}

function readText(name: string, path: string[], context: PluginContext): string {
  if (/-----BEGIN|\n/.test(name)) throw settingError(context, path, "must be a file's path, not its contents");
  const location = resolve(context.folder, name);
  try {
    return readFileSync(location, 'utf8');
  } catch (error) {
    throw settingError(context, path, `names ${location}, which can't be read (${codeOf(error)}); correct the path`);
  }
}
