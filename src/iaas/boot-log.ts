import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { z } from 'zod';
import type { CloudMachine } from '../model/machine.js';
import { bootLogOverSsh } from '../plugin/boot-log.js';
import { withDeadline } from '../util/deadline.js';
import { codeOf, messageOf } from '../util/errors.js';

const LOGIN_MS = 10_000;

export const bootLogSchema = z.strictObject({
  sshKey: z
    .string()
    .min(1)
    .refine((path) => !/-----BEGIN|\n/.test(path), "must be a file's path, not its contents"),
  user: z.string().min(1).default('root'),
  port: z.union([z.number(), z.string()]).transform(Number).pipe(z.int().min(1).max(65_535)).default(22),
});

/** An IaaS's `bootLog`: the way into its machines, for their logs alone. */
export class BootLogLogin {
  constructor(
    private readonly settings: z.output<typeof bootLogSchema>,
    private readonly folder: string,
  ) {}

  /** Read at each use, so that a command that rents nothing runs without it. */
  async readKey(): Promise<Buffer> {
    const { sshKey } = this.settings;
    const key = await readFile(resolve(this.folder, sshKey)).catch((error: unknown) => {
      throw new Error(`can't read ${sshKey} (${codeOf(error)}); correct bootLog.sshKey`);
    });
    const { default: ssh2 } = await import('ssh2');
    const parsed = ssh2.utils.parseKey(key);
    if ('message' in parsed || !parsed.isPrivateKey())
      throw new Error(`${sshKey} is no private SSH key without a passphrase; correct bootLog.sshKey`);
    return key;
  }

  /**
   * The public address is the fallback, as the private network may be just what failed. A new machine's host key is
   * unknown, and any is accepted: the login sends no secret, and what comes back is only shown.
   */
  async read(addresses: CloudMachine['addresses'], signal: AbortSignal): Promise<string> {
    const { user: username, port } = this.settings;
    const privateKey = await this.readKey();
    const failures: string[] = [];
    for (const host of new Set([addresses.private, addresses.public].filter(Boolean))) {
      try {
        return await withDeadline({ what: 'it', ms: LOGIN_MS, signal }, (limit) =>
          bootLogOverSsh({ host, port, username, privateKey }, limit),
        );
      } catch (error) {
        signal.throwIfAborted();
        failures.push(`SSH to ${username}@${host}: ${messageOf(error)}`);
      }
    }
    throw new Error(failures.join('; ') || 'it has no address');
  }
}
