import { isIPv4, isIPv6 } from 'node:net';
import { z } from 'zod';

const ADDRESS = /^(?:(?:\[([^\]]+)\]|([\w.-]*)):)?(\d{1,5})$/;
const BAD_ADDRESS = 'must be HOST:PORT, such as "127.0.0.1:8420", "0.0.0.0:8420" or "[::1]:8420"';

export function isLoopback(host: string): boolean {
  return ['localhost', '::1', '[::1]'].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith('127.'));
}

/** A bare port is on loopback, and `:PORT` is on every interface. */
const address = z.union([z.string(), z.int()], { error: BAD_ADDRESS }).transform((input, context) => {
  const [, v6, name = '127.0.0.1', port] = ADDRESS.exec(String(input)) ?? [];
  if (Number(port) <= 65_535 && (v6 === undefined || isIPv6(v6)))
    return { host: v6 ?? (name || '0.0.0.0'), port: Number(port) };
  context.issues.push({ code: 'custom', message: BAD_ADDRESS, input });
  return z.NEVER;
});

export const tokenSchema = z.string().regex(/^[!-~]+$/, 'must be printable ASCII without spaces, and not empty');

/** The config's `http`. */
export const httpSchema = z
  .strictObject({ listen: address.prefault('127.0.0.1:8420'), token: tokenSchema.optional() })
  .refine(({ listen, token }) => token !== undefined || isLoopback(listen.host), {
    path: ['token'],
    error: 'is needed, since http.listen is not a loopback address; set it, or listen on 127.0.0.1',
    when: ({ issues }) => issues.length === 0,
  });

export type HttpSettings = z.output<typeof httpSchema>;
