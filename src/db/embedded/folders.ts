import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';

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
  const draft = join(own, `${POINTER}.${process.pid}.tmp`);
  mkdirSync(own, { recursive: true, mode: 0o700 });
  writeFileSync(draft, `${relative(own, folder)}\n`);
  renameSync(draft, join(own, POINTER));
}
