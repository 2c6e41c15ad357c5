import type { ConnectConfig } from 'ssh2';
import { unlessAborted } from '../util/deadline.js';
import { truncate } from '../util/format.js';

/** A log that comes at this length or more may begin in the middle of a line. */
export const BOOT_LOG_BYTES = 16_384;

/** The end of cloud-init's log, from a login that lasts no longer than the signal. */
export async function bootLogOverSsh(login: ConnectConfig, signal: AbortSignal): Promise<string> {
  const { default: ssh2 } = await import('ssh2');
  signal.throwIfAborted();
  const client = new ssh2.Client();
  const reading = new Promise<string>((resolve, reject) => {
    client.on('error', reject).on('close', () => reject(new Error('the SSH connection closed')));
    client.on('ready', () =>
      client.exec(`tail -c ${BOOT_LOG_BYTES} /var/log/cloud-init-output.log 2>&1`, (error, channel) => {
        if (error) return reject(error);
        let text = '';
        channel.stderr.resume();
        channel.setEncoding('latin1').on('data', (chunk: string) => {
          text += chunk;
          if (text.length > BOOT_LOG_BYTES) reject(new Error('it sent more than was asked for'));
        });
        channel.on('close', (status: unknown) => {
          const log = Buffer.from(text, 'latin1').toString();
          if (status === 0) resolve(log);
          else reject(new Error(truncate(log.trim(), 200) || 'tail failed there'));
        });
      }),
    );
    client.connect({ ...login, readyTimeout: 0 });
  });
  try {
    return await unlessAborted(reading, signal);
  } finally {
    client.destroy();
  }
}
