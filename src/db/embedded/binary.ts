import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { lock } from 'proper-lockfile';
import { InputError, messageOf } from '../../util/errors.js';
import { isProgram, onPath } from '../../util/find-program.js';
import { cacheFolder, type Env } from '../../util/folders.js';
import { truncate } from '../../util/format.js';

/** One series everywhere, because mongod refuses the data of a series that is too far from its own. */
const SERIES = '8.0';
const DOWNLOADED_VERSION = '8.0.15';

const WAYS_TO_GET_ONE = `Any one of these will do:
  - set mongodb.url in the config to a MongoDB that you run
  - install MongoDB, so that mongod is on the PATH: https://www.mongodb.com/docs/manual/installation/
  - set MONGOMS_SYSTEM_BINARY to the path of a mongod
  - install micromamba, with which poolscale fetches mongod from conda-forge
  - allow downloads from fastdl.mongodb.org`;

/** The path of a mongod: the one named, the PATH's, the cache's, or one fetched into the cache. */
export async function findMongod(env: Env, progress: (message: string) => void): Promise<string> {
  const named = env.MONGOMS_SYSTEM_BINARY;
  if (named) {
    if (isProgram(named)) return resolve(named);
    throw new InputError(`MONGOMS_SYSTEM_BINARY is ${named}, which is not a program. ${WAYS_TO_GET_ONE}`);
  }
  const cache = cacheFolder(env);
  return onPath('mongod', env) ?? cached(cache) ?? (await fetchInto(cache, env, progress));
}

async function fetchInto(cache: string, env: Env, progress: (message: string) => void): Promise<string> {
  await mkdir(cache, { recursive: true });
  const release = await lock(cache, {
    lockfilePath: join(cache, 'mongod.lock'),
    retries: { retries: 1200, factor: 1 },
  });
  const faults: string[] = [];
  try {
    const fetchedMeanwhile = cached(cache);
    if (fetchedMeanwhile) return fetchedMeanwhile;
    for (const way of [installWithMicromamba, download]) {
      try {
        return await way(cache, env, progress);
      } catch (error) {
        faults.push(truncate(messageOf(error).replace(/\s+/g, ' '), 200));
      }
    }
  } finally {
    await release();
  }
  throw new Error(`found no mongod for the embedded database (${faults.join('; ')}). ${WAYS_TO_GET_ONE}`);
}

async function installWithMicromamba(cache: string, env: Env, progress: (message: string) => void): Promise<string> {
  const micromamba = onPath('micromamba', env);
  if (!micromamba) throw new Error('micromamba is not installed');
  const prefix = join(cache, 'conda');
  progress(`installing MongoDB ${SERIES} from conda-forge into ${prefix}; this happens once`);
  await rm(prefix, { recursive: true, force: true });
  const args = ['create', '-y', '-q', '-p', prefix, '-c', 'conda-forge', '--override-channels', `mongodb=${SERIES}`];
  await promisify(execFile)(micromamba, args, { env, timeout: 900_000, maxBuffer: 1 << 24 });
  await writeFile(join(prefix, 'complete'), '');
  return join(prefix, 'bin', 'mongod');
}

async function download(cache: string, env: Env, progress: (message: string) => void): Promise<string> {
  if (/^(false|0|off|no)$/i.test(env.MONGOMS_RUNTIME_DOWNLOAD ?? ''))
    throw new Error('MONGOMS_RUNTIME_DOWNLOAD is off');
  progress(`downloading MongoDB ${DOWNLOADED_VERSION} into ${cache}; this happens once`);
  // In a process of its own, because the library reports progress on standard output.
  const script = `const [library, version, downloadDir, link] = process.argv.slice(1);
    require(library).MongoBinary.getPath({ version, downloadDir })
      .then((path) => { fs.rmSync(link, { force: true }); fs.symlinkSync(path, link); })
      .catch((error) => { console.error(error.message); process.exit(1); });`;
  const library = createRequire(import.meta.url).resolve('mongodb-memory-server-core');
  const link = join(cache, 'mongod');
  const args = ['-e', script, library, DOWNLOADED_VERSION, join(cache, 'download'), link];
  await promisify(execFile)(process.execPath, args, { env, timeout: 900_000, maxBuffer: 1 << 24 }).catch(
    (error: { stderr?: string }) => Promise.reject(new Error(`the download failed: ${error.stderr?.trim()}`)),
  );
  return link;
}

function cached(cache: string): string | undefined {
  if (existsSync(join(cache, 'conda', 'complete'))) return join(cache, 'conda', 'bin', 'mongod');
  return [join(cache, 'mongod')].find(isProgram);
}
