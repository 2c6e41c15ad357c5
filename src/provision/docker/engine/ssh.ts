import { createHash, createHmac } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { connect, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import type { Client, ClientChannel, ConnectConfig, ServerHostKeyAlgorithm } from 'ssh2';
import { bootLogOverSsh } from '../../../plugin/boot-log.js';
import { truncate } from '../../../util/format.js';
import type { SshAccess } from './access.js';
import { type HostKey, parseHostKey, type Remote } from './address.js';

/** As `ssh-keygen -l` prints it. */
function fingerprint(key: Buffer): string {
  return `SHA256:${createHash('sha256').update(key).digest('base64').replace(/=+$/, '')}`;
}

/** The keys that a known_hosts file has for a host. Wildcards and certificate authorities match nothing. */
export function knownKeys(file: string, host: string, port: number): HostKey[] {
  const name = port === 22 ? host : `[${host}]:${port}`;
  const lines = file.split('\n').map((line) => line.trim().split(/\s+/));
  const revoked = new Set(lines.filter(([marker]) => marker === '@revoked').map((fields) => fields[3]));
  return lines
    .filter(([names = '']) => !names.startsWith('#') && names.split(',').some((entry) => isEntryFor(entry, name)))
    .flatMap(([, ...key]) => parseHostKey(key.join(' ')) ?? [])
    .filter((key) => !revoked.has(key.base64));
}

function isEntryFor(entry: string, name: string): boolean {
  if (!entry.startsWith('|1|')) return entry.toLowerCase() === name;
  const [salt = '', hash] = entry.slice(3).split('|');
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
}

/** sshd allows ten sessions on a connection by default. */
const TUNNELS_PER_CONNECTION = 8;

/** Opens streams to an engine as `docker` does. docker-modem makes a new SSH client, and logs in, for each request. */
export function sshDialer(target: Remote, access: SshAccess): () => Duplex {
  let connections: Connection[] = [];
  return () => {
    connections = connections.filter((connection) => !connection.closed);
    let connection = connections.find(({ tunnels }) => tunnels.size < TUNNELS_PER_CONNECTION);
    if (!connection) connections.push((connection = new Connection(target, access)));
    return new Tunnel(connection);
  };
}

/** One login. It lasts as long as it has a tunnel. */
class Connection {
  readonly tunnels = new Set<Tunnel>();
  readonly client: Promise<Client>;
  closed = false;
  private socket?: Socket;

  constructor(target: Remote, access: SshAccess) {
    this.client = this.logIn(target, access);
    this.client.catch((error: Error) => this.close(error));
  }

  /** Follows a change in the tunnels. Idle ones don't keep the process alive. */
  update(): void {
    if (this.tunnels.size === 0) this.close();
    else if ([...this.tunnels].some((tunnel) => tunnel.busy)) this.socket?.ref();
    else this.socket?.unref();
  }

  private close(error?: Error): void {
    this.closed = true;
    this.socket?.destroy();
    for (const tunnel of this.tunnels) tunnel.destroy(error);
  }

  private async logIn(target: Remote, access: SshAccess): Promise<Client> {
    const [{ default: ssh2 }, keys] = await Promise.all([import('ssh2'), trustedKeys(target, access)]);
    if (this.closed) throw new Error('the connection was given up');
    const client = new ssh2.Client();
    const sock = (this.socket = connect({ host: target.host, port: target.port, noDelay: true }));
    sock.on('error', (error) => this.close(error));
    sock.on('close', () => this.close(Object.assign(new Error('the SSH connection closed'), { code: 'ECONNRESET' })));
    client.on('error', (error) => this.close(error));
    return new Promise((resolve) => {
      client.once('ready', () => resolve(client));
      client.connect({
        sock,
        // Each request has its own time limit, and the connection ends with the last of them.
        readyTimeout: 0,
        ...loginFor(target, access, keys, (error) => this.close(error)),
      });
    });
  }
}

export function loginFor(
  target: Pick<Remote, 'user'>,
  access: SshAccess,
  keys: HostKey[],
  onStranger?: (error: Error) => void,
): ConnectConfig {
  return {
    username: target.user ?? access.user,
    privateKey: access.key,
    passphrase: access.passphrase,
    algorithms: { serverHostKey: algorithmsFor(keys) },
    hostVerifier: (key: Buffer) => {
      if (keys.some(({ base64 }) => key.equals(Buffer.from(base64, 'base64')))) return true;
      onStranger?.(new Error(`its SSH host key ${fingerprint(key)} is not one that is known for it`));
      return false;
    },
  };
}

export async function readBootLog(target: Remote, access: SshAccess, signal: AbortSignal): Promise<string> {
  const { host, port } = target;
  return bootLogOverSsh({ host, port, ...loginFor(target, access, await trustedKeys(target, access)) }, signal);
}

async function trustedKeys({ host, port, hostKeys = [], enrolled }: Remote, access: SshAccess): Promise<HostKey[]> {
  const file = !enrolled && access.knownHosts ? await readFile(access.knownHosts, 'utf8') : '';
  const keys = [...hostKeys, ...knownKeys(file, host, port)];
  if (keys.length === 0) throw new Error(`no SSH host key is known for ${host}; add it to the file ssh.knownHosts`);
  return keys;
}

/** A host has a key of each type, and must show one that can be checked. */
function algorithmsFor(keys: HostKey[]): ServerHostKeyAlgorithm[] {
  const names = keys.flatMap(({ type }) => (type === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : type));
  return [...new Set(names)] as ServerHostKeyAlgorithm[];
}

/** The engine's API on a remote command's input and output, with the parts of a socket that an HTTP agent uses. */
class Tunnel extends Duplex {
  busy = true;
  timeout = 0;
  private timer?: NodeJS.Timeout;
  private channel?: ClientChannel;
  private readonly opened: Promise<ClientChannel>;

  constructor(private readonly connection: Connection) {
    super({ allowHalfOpen: false });
    connection.tunnels.add(this);
    connection.update();
    this.opened = connection.client.then((client) => this.open(client));
    this.opened.catch((error: Error) => this.destroy(error));
  }

  private open(client: Client): Promise<ClientChannel> {
    return new Promise((resolve, reject) => {
      client.exec('docker system dial-stdio', (error, channel) => {
        if (error) return reject(error);
        let complaint = '';
        channel.stderr.on('data', (chunk: Buffer) => (complaint = truncate(complaint + chunk.toString(), 300)));
        channel.on('data', (chunk: Buffer) => this.destroyed || this.push(chunk) || channel.pause());
        channel.on('error', (failure: Error) => this.destroy(failure));
        channel.on('close', (status: unknown) => {
          if (status) this.destroy(new Error(`"docker system dial-stdio" failed there: ${complaint.trim()}`));
          else this.push(null);
        });
        this.channel = channel;
        if (this.destroyed) channel.destroy();
        resolve(channel);
      });
    });
  }

  override _read(): void {
    this.channel?.resume();
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: (error?: Error | null) => void): void {
    this.opened.then((channel) => channel.write(chunk, done), done);
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.timer);
    this.channel?.resume().destroy();
    this.connection.tunnels.delete(this);
    this.connection.update();
    done(error);
  }

  ref(): void {
    this.busy = true;
    this.setTimeout(0);
    this.connection.update();
  }

  unref(): void {
    this.busy = false;
    this.connection.update();
  }

  setTimeout(ms: number): void {
    clearTimeout(this.timer);
    this.timeout = ms;
    if (ms > 0) this.timer = setTimeout(() => this.emit('timeout'), ms).unref();
  }

  setKeepAlive(): void {}
}
