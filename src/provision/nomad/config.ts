import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { timeLimit } from '../../util/input/quantities.js';
import { validate } from '../../util/input/validate.js';
import { Setting, settingError } from '../setting.js';

const text = z.string().min(1).optional();
export const sectionSchema = z.strictObject({
  address: text,
  region: text,
  token: z
    .union([z.string().min(1), z.strictObject({ file: z.string().min(1) })], {
      error: "must be a token's secret ID, or { file: PATH }",
    })
    .optional(),
  tls: z.strictObject({ ca: text, cert: text, key: text, serverName: text }).default({}),
  mhzPerCore: z.number().min(100).max(100_000).optional(),
  timeout: timeLimit.default(30),
});

type Section = z.output<typeof sectionSchema>;

export interface NomadConfig {
  address: URL;
  region?: string;
  /** A file is read at each call, so that a renewed token takes effect at once. */
  token(): string | undefined;
  tls: { ca?: string; cert?: string; key?: string; servername?: string };
  mhzPerCore?: number;
  timeoutMs: number;
}

export function readConfig(section: Record<string, unknown>, context: PluginContext): NomadConfig {
  const given = validate(sectionSchema, section, context.origin);
  const address = addressOf(given, context);
  if (address.protocol === 'http:' && Object.keys(given.tls).length > 0) {
    throw settingError(context, 'tls', 'needs an https:// address; change the address, or remove tls');
  }
  return {
    address,
    region: given.region ?? (context.env.NOMAD_REGION || undefined),
    token: tokenSource(given, context),
    tls: address.protocol === 'https:' ? tlsOf(given, context) : {},
    mhzPerCore: given.mhzPerCore,
    timeoutMs: given.timeout * 1000,
  };
}

/** A value from the config, or else from the environment, where a relative path starts from the working folder. */
function setting(context: PluginContext, field: string, variable: string, given?: string): Setting | undefined {
  if (given !== undefined) return new Setting(context, field, given);
  const value = context.env[variable];
  return value ? new Setting({ ...context, folder: '.' }, `${field} (from ${variable})`, value) : undefined;
}

function addressOf(given: Section, context: PluginContext): URL {
  const example = 'such as https://127.0.0.1:4646';
  const address = setting(context, 'address', 'NOMAD_ADDR', given.address);
  if (!address)
    throw settingError(context, 'address', `is missing; set it, or NOMAD_ADDR, to an agent's URL, ${example}`);
  const url = URL.canParse(address.value) ? new URL(address.value) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol)) throw address.error(`must be a URL, ${example}`);
  if (url.username || url.password || url.search || url.hash) {
    throw address.error('must have no login, query or fragment; put an ACL token under token');
  }
  url.pathname = url.pathname.replace(/(\/v1)?\/*$/, '/');
  return url;
}

function tokenSource({ token }: Section, context: PluginContext): NomadConfig['token'] {
  const inFile = typeof token === 'object';
  const source = inFile
    ? new Setting(context, 'token.file', token.file)
    : setting(context, 'token', 'NOMAD_TOKEN', token);
  if (!source) return () => undefined;
  const read = (): string => {
    const secret = (inFile ? source.readText() : source.value).trim();
    if (!/^[!-~]+$/.test(secret)) throw source.error("must hold a token's secret ID and nothing else");
    context.addSecret(secret);
    return secret;
  };
  const first = read();
  return inFile ? read : () => first;
}

function tlsOf({ tls }: Section, context: PluginContext): NomadConfig['tls'] {
  const ca = setting(context, 'tls.ca', 'NOMAD_CACERT', tls.ca);
  const cert = setting(context, 'tls.cert', 'NOMAD_CLIENT_CERT', tls.cert);
  const key = setting(context, 'tls.key', 'NOMAD_CLIENT_KEY', tls.key);
  if (cert && !key) throw cert.error('needs its key; set tls.key or NOMAD_CLIENT_KEY');
  if (key && !cert) throw key.error('needs its certificate; set tls.cert or NOMAD_CLIENT_CERT');
  ca?.readCertificates();
  if (cert && key) {
    const privateKey = key.readKey();
    if (!cert.readCertificates()[0]?.checkPrivateKey(privateKey)) {
      throw key.error('is not the key of the client certificate; name the two files of one pair');
    }
  }
  const servername = tls.serverName ?? (context.env.NOMAD_TLS_SERVER_NAME || undefined);
  return { ca: ca?.readText(), cert: cert?.readText(), key: key?.readText(), servername };
}
