import { z } from 'zod';

export type EngineAddress =
  { scheme: 'unix'; path: string } | { scheme: 'tcp' | 'ssh'; host: string; port?: number; user?: string };

/** Reads an address as `docker -H` takes it, except that nothing is left to a default host or socket. */
export function parseAddress(text: string): EngineAddress | undefined {
  if (/^unix:\/\/\/./.test(text)) return { scheme: 'unix', path: text.slice('unix://'.length) };
  if (!URL.canParse(text)) return undefined;
  const url = new URL(text);
  const scheme = url.protocol.slice(0, -1);
  if (scheme !== 'tcp' && scheme !== 'ssh') return undefined;
  const surplus = url.password || url.search || url.hash || url.pathname.length > 1;
  if (!url.hostname || url.port === '0' || surplus || (scheme === 'tcp' && url.username)) return undefined;
  return {
    scheme,
    host: url.hostname.replace(/^\[|\]$/g, '').toLowerCase(),
    port: url.port ? Number(url.port) : undefined,
    user: url.username || undefined,
  };
}

/** An address with the text that it was read from. */
export const engineAddress = z.string().transform((text, context) => {
  const address = parseAddress(text);
  if (address) return { ...address, text };
  const message = 'must be unix:///PATH, tcp://HOST[:PORT] or ssh://[USER@]HOST[:PORT]';
  // Text with an @ may hold a password, so it is not quoted back.
  context.issues.push({ code: 'custom', message, input: text.includes('@') ? null : text });
  return z.NEVER;
});

/** An SSH host's public key. */
export interface HostKey {
  type: string;
  base64: string;
}

/** Reads `ssh-ed25519 AAAA… comment`, as in a .pub file. */
export function parseHostKey(text: string): HostKey | undefined {
  const [type = '', base64 = ''] = text.trim().split(/\s+/);
  if (!/^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp(256|384|521))$/.test(type)) return undefined;
  // A key begins with its own type, after four bytes of length.
  return Buffer.from(base64, 'base64').toString('latin1').startsWith(type, 4) ? { type, base64 } : undefined;
}

/** Where an engine listens, and how it proves who it is. */
export interface Endpoint {
  /** What messages call it. */
  label: string;
  address: EngineAddress;
  /** A name that its certificate may be for. */
  name?: string;
  hostKeys?: HostKey[];
  /** Refuses a certificate or known-hosts entry that is only for the address, since addresses are reused. */
  enrolled?: boolean;
}

/** One that is reached over the network, with its port filled in. */
export type Remote = Endpoint & { host: string; port: number; user?: string };
