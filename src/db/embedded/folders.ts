import { createHash } from 'node:crypto';
import { chmodSync, existsSync, lstatSync, mkdirSync, readFileSync, realpathSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join, relative, resolve } from 'node:path';
import writeFileAtomic from 'write-file-atomic';

/** A Unix socket's path is limited to about 104 bytes. */
const LONGEST_SOCKET_FOLDER = 85;

/** The files of an embedded database. */
export interface Layout {
  root: string;
  data: string;
  log: string;
  mongodSocket: string;
  keeperSocket: string;
}

/** Makes the folders, each open to its owner alone. mongod has no TCP port, so they are its only access control. */
export function prepareLayout(dataDir: string): Layout {
  const root = realpathSync(privateFolder(join(dataDir, 'mongodb')));
  const digest = createHash('sha256').update(root).digest('hex').slice(0, 16);
  // MongoDB's tools lower-case a socket's path, as they do a host name.
  const usable = root.length <= LONGEST_SOCKET_FOLDER && /^[a-z0-9/_.-]+$/.test(root);
  const sockets = usable ? root : privateFolder(`/tmp/poolscale-${process.getuid?.()}-${digest}`);
  return {
    root,
    data: privateFolder(join(root, 'data')),
    log: join(root, 'mongod.log'),
    mongodSocket: join(sockets, 'mongod.sock'),
    keeperSocket: join(sockets, 'keeper.sock'),
  };
}

function privateFolder(path: string): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  if (lstatSync(path).uid !== process.getuid?.()) {
    throw new Error(`${path} belongs to another user; run poolscale as that user, or set dataDir`);
  }
  chmodSync(path, 0o700);
  return path;
}

/** A connection to the socket, if something listens on it. */
export function dial(path: string): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect(path, () => resolve(socket));
    socket.on('error', () => resolve(undefined));
  });
}

/** In an installation's folder: the path of the database that it took over in a rename. */
const POINTER = 'database-path';

/** The default `dataDir` serves the first installation that uses it. Each later one has this folder within it. */
export function ownFolder(dataDir: string, installation: string): string {
  return join(dataDir, 'installations', installation);
}

/** Where under the default `dataDir` to look for the installation's database. */
export function folderOf(dataDir: string, installation: string): string {
  const own = ownFolder(dataDir, installation);
  if (existsSync(join(own, POINTER))) return resolve(own, readFileSync(join(own, POINTER), 'utf8').trim());
  return existsSync(own) ? own : dataDir;
}

/** Makes `folder` the installation's. It can't be moved instead, since its mongod may be running. */
export function assignFolder(dataDir: string, installation: string, folder: string): void {
  if (folderOf(dataDir, installation) === folder) return;
  const own = ownFolder(dataDir, installation);
  mkdirSync(own, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(join(own, POINTER), `${relative(own, folder)}\n`);
}
