// What the manager that `poolscale up` makes downloads, from the programs that this machine has.
import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { NODE_NAME, NODE_URL } from '../../../src/app/up/manager-scripts.js';
import { startCloud } from './cloud.js';
import { HUB_ADDRESS, run, scratchFolder } from './hosts.js';
import { startMachines } from './machines.js';

const MONGODB_URL = 'https://fastdl.mongodb.org/linux/mongodb-linux-x86_64-debian12-8.0.15.tgz';
const C_LIBRARY = /\/(libc|libm|libdl|librt|libpthread|libresolv)\.so/;

/** A .tar.gz that holds one program, which starts `program` from a layer of the machine. */
async function archiveOf(layer: string, program: string, path: string) {
  const home = `/opt/stand-in-${basename(path)}`;
  const libraries = (await run('ldd', program)).match(/(?<==> )\/\S+/g) ?? [];
  mkdirSync(join(layer, home), { recursive: true });
  for (const file of libraries.filter((one) => !C_LIBRARY.test(one)))
    copyFileSync(file, join(layer, home, basename(file)));
  copyFileSync(program, join(layer, home, basename(path)));

  const folder = scratchFolder(`archive-${basename(path)}`);
  mkdirSync(join(folder, path, '..'), { recursive: true });
  writeFileSync(join(folder, path), `#!/bin/sh\nLD_LIBRARY_PATH=${home} exec ${home}/${basename(path)} "$@"\n`, {
    mode: 0o755,
  });
  await run('tar', '-czf', join(folder, 'archive'), '-C', folder, path);
  return readFileSync(join(folder, 'archive'));
}

/** The Hetzner stand-in where machines reach it, with real boots, and with nodejs.org and MongoDB's download host. */
export async function startCloudForUp() {
  const layer = scratchFolder('programs');
  const node = await archiveOf(layer, process.execPath, `${NODE_NAME}/bin/node`);
  const mongodb = await archiveOf(layer, process.env.MONGOMS_SYSTEM_BINARY!, 'mongodb/bin/mongod');
  const sumOf = (kind: string, content: Buffer, url: string) =>
    `${createHash(kind).update(content).digest('hex')}  ${basename(url)}\n`;
  const downloads = {
    [`${NODE_URL}/${NODE_NAME}.tar.gz`]: node,
    [`${NODE_URL}/SHASUMS256.txt`]: sumOf('sha256', node, `${NODE_NAME}.tar.gz`),
    [MONGODB_URL]: mongodb,
    [`${MONGODB_URL}.md5`]: sumOf('md5', mongodb, MONGODB_URL),
  };
  // Node.js has authorities of its own, and must be told of the stand-in's.
  const files = { '/etc/poolscale/env': 'NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt\n' };
  const machines = await startMachines({ withDocker: true, layers: [layer], files, downloads });
  const { hetzner, booted } = await startCloud(machines, { host: HUB_ADDRESS });
  return { hetzner, booted, downloads, env: { HCLOUD_TOKEN: hetzner.token, HCLOUD_ENDPOINT: hetzner.url } };
}
