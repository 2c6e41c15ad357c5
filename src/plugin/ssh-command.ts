import type { Readable } from 'node:stream';
import type { ConnectConfig } from 'ssh2';
import { unlessAborted } from '../util/deadline.js';

export interface SshCommand {
  command: string;
  input?: string | Readable;
  /** Of its output and its errors together. */
  mostBytes: number;
  signal: AbortSignal;
}

export interface SshResult {
  status: unknown;
  stdout: string;
  stderr: string;
}

/** Runs one command, in a login that lasts no longer than the signal. */
export async function runOverSsh(
  login: ConnectConfig,
  { command, input = '', mostBytes, signal }: SshCommand,
): Promise<SshResult> {
  const { default: ssh2 } = await import('ssh2');
  signal.throwIfAborted();
  const client = new ssh2.Client();
  const running = new Promise<SshResult>((resolve, reject) => {
    const lost = (): void => reject(new Error('the SSH connection closed'));
    client.on('error', reject).on('close', lost);
    client.on('ready', () =>
      client.exec(command, (error, channel) => {
        if (error) return reject(error);
        let bytes = 0;
        const [stdout, stderr] = [channel, channel.stderr].map((stream) => {
          const chunks: Buffer[] = [];
          stream.on('data', (chunk: Buffer) => {
            chunks.push(chunk);
            if ((bytes += chunk.length) > mostBytes) reject(new Error('it sent more than was asked for'));
          });
          return chunks;
        });
        const textOf = (chunks: Buffer[] = []): string => Buffer.concat(chunks).toString();
        channel.on('error', reject).on('close', (status: unknown) => {
          if (status === undefined) lost();
          else resolve({ status, stdout: textOf(stdout), stderr: textOf(stderr) });
        });
        if (typeof input === 'string') channel.end(input);
        else input.on('error', reject).pipe(channel);
      }),
    );
    client.connect({ readyTimeout: 0, ...login }).setNoDelay(true);
  });
  try {
    return await unlessAborted(running, signal);
  } finally {
    client.destroy();
    if (typeof input !== 'string') input.destroy();
  }
}
