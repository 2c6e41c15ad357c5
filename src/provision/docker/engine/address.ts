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
