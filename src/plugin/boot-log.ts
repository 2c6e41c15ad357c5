import type { ConnectConfig } from 'ssh2';
import { truncate } from '../util/format.js';
import { runOverSsh } from './ssh-command.js';

/** A log that comes at this length or more may begin in the middle of a line. */
export const BOOT_LOG_BYTES = 16_384;

/** The end of cloud-init's log, from a login that lasts no longer than the signal. */
export async function bootLogOverSsh(login: ConnectConfig, signal: AbortSignal): Promise<string> {
  const command = `tail -c ${BOOT_LOG_BYTES} /var/log/cloud-init-output.log 2>&1`;
  const { status, stdout } = await runOverSsh(login, { command, mostBytes: BOOT_LOG_BYTES, signal });
  if (status === 0) return stdout;
  throw new Error(truncate(stdout.trim(), 200) || 'tail failed there');
}
