import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import type { PluginContext } from '../../plugin/plugin.js';
import { codeOf, InputError } from '../../util/errors.js';
import { timeLimit } from '../../util/input/quantities.js';
import { fieldName, validate } from '../../util/input/validate.js';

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

/** A value from the config or else the environment, which knows where it came from. */
interface Setting {
  value: string;
  /** What a relative path starts from. */
  folder: string;
  fault(problem: string): InputError;
}

export function readConfig(section: Record<string, unknown>, context: PluginContext): NomadConfig {
  const given = validate(sectionSchema, section, context.origin);
  const address = addressOf(given, context);
  if (address.protocol === 'http:' && Object.keys(given.tls).length > 0) {
    throw faultIn(context, 'tls', 'needs an https:// address; change the address, or remove tls');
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

function faultIn({ origin }: PluginContext, field: string, problem: string): InputError {
  return new InputError(`${origin.source}: ${fieldName([...origin.path, field])} ${problem}`);
}

function own(context: PluginContext, field: string, value: string): Setting {
  return { value, folder: context.folder, fault: (problem) => faultIn(context, field, problem) };
}

function setting(context: PluginContext, field: string, variable: string, given?: string): Setting | undefined {
  if (given !== undefined) return own(context, field, given);
  const value = context.env[variable];
  return value ? { ...own(context, `${field} (from ${variable})`, value), folder: '.' } : undefined;
}

function addressOf(given: Section, context: PluginContext): URL {
  const example = 'such as https://127.0.0.1:4646';
  const address = setting(context, 'address', 'NOMAD_ADDR', given.address);
  if (!address) throw faultIn(context, 'address', `is missing; set it, or NOMAD_ADDR, to an agent's URL, ${example}`);
  const url = URL.canParse(address.value) ? new URL(address.value) : undefined;
  if (!url || !['http:', 'https:'].includes(url.protocol)) throw address.fault(`must be a URL, ${example}`);
  if (url.username || url.password || url.search || url.hash) {
    throw address.fault('must have no login, query or fragment; put an ACL token under token');
  }
  url.pathname = url.pathname.replace(/(\/v1)?\/*$/, '/');
  return url;
}

function tokenSource({ token }: Section, context: PluginContext): NomadConfig['token'] {
  const inFile = typeof token === 'object';
  const source = inFile ? own(context, 'token.file', token.file) : setting(context, 'token', 'NOMAD_TOKEN', token);
  if (!source) return () => undefined;
  const read = (): string => {
    const secret = (inFile ? contentsOf(source) : source.value).trim();
    if (!/^[!-~]+$/.test(secret)) throw source.fault("must hold a token's secret ID and nothing else");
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
  if (cert && !key) throw cert.fault('needs its key; set tls.key or NOMAD_CLIENT_KEY');
  if (key && !cert) throw key.fault('needs its certificate; set tls.cert or NOMAD_CLIENT_CERT');
  const certificateIn = (file: Setting): X509Certificate =>
    parsed(file, 'a certificate in PEM form', (pem) => new X509Certificate(pem));
  if (ca) certificateIn(ca);
  if (cert && key) {
    // Without a passphrase OpenSSL would ask for one on the terminal.
    const form = 'a private key in PEM form with no passphrase';
    const privateKey = parsed(key, form, (pem) => createPrivateKey({ key: pem, passphrase: '' }));
    if (!certificateIn(cert).checkPrivateKey(privateKey)) {
      throw key.fault('is not the key of the client certificate; name the two files of one pair');
    }
  }
  return {
    ca: ca && contentsOf(ca),
    cert: cert && contentsOf(cert),
    key: key && contentsOf(key),
    servername: tls.serverName ?? (context.env.NOMAD_TLS_SERVER_NAME || undefined),
  };
}

function parsed<T>(file: Setting, form: string, parse: (pem: string) => T): T {
  const pem = contentsOf(file);
  try {
    return parse(pem);
  } catch {
    throw file.fault(`must name ${form}, and ${file.value} is none`);
  }
}

function contentsOf(file: Setting): string {
  if (/-----BEGIN|\n/.test(file.value)) throw file.fault("must be a file's path, not its contents");
  const path = resolve(file.folder, file.value);
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw file.fault(`names ${path}, which can't be read (${codeOf(error)}); correct the path`);
  }
}
