import { type KeyObject, X509Certificate } from 'node:crypto';
import { resolve } from 'node:path';
import { z } from 'zod';
import type { PluginContext } from '../../../plugin/plugin.js';
import { timeLimit } from '../../../util/input/quantities.js';
import { Setting, settingError } from '../../setting.js';
import type { EngineAddress } from './address.js';

const file = z.string().min(1);
/** The curves that a CA's key may be on, by OpenSSL's names. */
export const CURVES: Record<string, string> = { prime256v1: 'P-256', secp384r1: 'P-384', secp521r1: 'P-521' };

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

/** `key` is the key itself. `knownHosts` is read at each connection, so that a host can be added while the daemon runs. */
export type SshAccess = NonNullable<AccessSection['ssh']>;

export interface Access {
  tls?: TlsAccess;
  ssh?: SshAccess;
  insecure: boolean;
  /** The time limit of an ordinary request. */
  timeoutMs: number;
}

/** Reads and checks the files that a section names. */
export function loadAccess({ tls, ssh, insecure, timeout }: AccessSection, context: PluginContext): Access {
  if (tls && insecure) throw settingError(context, 'insecure', "can't be combined with tls; remove one of them");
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

function loadTls(files: NonNullable<AccessSection['tls']>, context: PluginContext): TlsAccess {
  const ca = new Setting(context, 'tls.ca', files.ca).readCertificates();
  const cert = new Setting(context, 'tls.cert', files.cert).readCertificates();
  const key = new Setting(context, 'tls.key', files.key).readKey();
  if (!cert[0]?.checkPrivateKey(key)) {
    throw settingError(context, 'tls.key', 'is not the key of tls.cert; name the two files of one pair');
  }
  return {
    ca: ca.join(''),
    cert: cert.join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    authority: files.caKey ? loadAuthority(new Setting(context, 'tls.caKey', files.caKey), ca) : undefined,
  };
}

function loadAuthority(keyFile: Setting, ca: X509Certificate[]): Authority {
  const key = keyFile.readKey();
  const certificate = ca.find((candidate) => candidate.ca && candidate.checkPrivateKey(key));
  if (!certificate) throw keyFile.error("is not the key of a CA in tls.ca; name that CA's own key");
  if (key.asymmetricKeyType !== 'rsa' && !CURVES[key.asymmetricKeyDetails?.namedCurve ?? '']) {
    throw keyFile.error('must be an RSA key, or an EC key on P-256, P-384 or P-521');
  }
  return { certificate, key };
}

function loadSsh(ssh: SshAccess, context: PluginContext): SshAccess {
  const key = new Setting(context, 'ssh.key', ssh.key).readText();
  if (!key.includes('PRIVATE KEY-----')) {
    throw settingError(context, 'ssh.key', 'must name a private key in OpenSSH or PEM form, not its .pub file');
  }
  if (ssh.passphrase) context.addSecret(ssh.passphrase);
  if (ssh.knownHosts) new Setting(context, 'ssh.knownHosts', ssh.knownHosts).readText();
  return { ...ssh, key, knownHosts: ssh.knownHosts && resolve(context.folder, ssh.knownHosts) };
}
