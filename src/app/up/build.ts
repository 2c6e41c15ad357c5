import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { pack } from 'tar-stream';
import { lazy } from '../../util/collections.js';
import { VERSION } from '../../util/version.js';

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const OWN_FILES = ['package.json', 'dist', 'deploy/systemd'];
const PART_BYTES = 512 * 1024;
/** Types, source maps and manuals, which are most of the bytes, and add-ons that were compiled for this machine. */
const NOT_NEEDED = /\.([cm]?ts|map|md|node)$|^\./;

interface Manifest {
  version: string;
  dependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
}

const manifestOf = (folder: string): Manifest =>
  JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Manifest;

/** The first of `folder` and those above it, in which `has` finds a package. */
function upwards(folder: string, name: string, has: (place: string) => boolean): string | undefined {
  const place = join(folder, 'node_modules', name);
  if (has(place)) return place;
  return dirname(folder) === folder ? undefined : upwards(dirname(folder), name, has);
}

/**
 * The folder of each package that the program needs, by its place in the archive. They are found as Node.js finds them,
 * since an install may have put them beside poolscale, beneath it, or behind links.
 */
function packagesOf(root: string): Map<string, string> {
  const places = new Map([['.', root]]);
  for (const [place, folder] of places) {
    const { dependencies = {}, peerDependencies = {} } = manifestOf(folder);
    for (const name of Object.keys({ ...dependencies, ...peerDependencies })) {
      const found = upwards(folder, name, (one) => existsSync(join(one, 'package.json')));
      if (!found && name in dependencies)
        throw new Error(`${folder} lacks its package ${name}; install poolscale again`);
      if (!found) continue;
      const visible = upwards(place, name, (one) => places.has(one));
      if (visible && places.get(visible) === realpathSync(found)) continue;
      places.set(join(visible ? place : '.', 'node_modules', name), realpathSync(found));
    }
  }
  places.delete('.');
  return places;
}

function* filesIn(folder: string, path: string): Generator<string> {
  if (!statSync(join(folder, path)).isDirectory()) {
    yield path;
    return;
  }
  for (const entry of readdirSync(join(folder, path), { withFileTypes: true }).sort((a, b) =>
    a.name < b.name ? -1 : 1,
  )) {
    const inner = posix.join(path, entry.name);
    if (entry.isDirectory() && entry.name !== 'node_modules') yield* filesIn(folder, inner);
    else if (entry.isFile() && !NOT_NEEDED.test(entry.name)) yield inner;
  }
}

/** A .tar.gz of files, each with its name there. It is compressed in large parts, which is faster than file by file. */
async function* archiveOf(files: Iterable<[name: string, file: string]>): AsyncGenerator<Buffer> {
  const tar = pack();
  const fill = async (): Promise<void> => {
    for (const [name, file] of files) {
      const header = { name, mode: 0o644, mtime: new Date(0) };
      await new Promise<void>((resolve, reject) => {
        tar.entry(header, readFileSync(file), (error) => (error ? reject(error) : resolve()));
      });
    }
    tar.finalize();
  };
  fill().catch((error: Error) => tar.destroy(error));
  const chunks: Buffer[] = [];
  const part = (): Buffer => gzipSync(Buffer.concat(chunks.splice(0)), { level: 3 });
  let bytes = 0;
  for await (const chunk of tar as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    if ((bytes += chunk.length) < PART_BYTES) continue;
    bytes = 0;
    yield part();
  }
  yield part();
}

/** The running program, with all that it needs but Node.js. */
interface Build {
  /** The same for the same code and packages. */
  id: string;
  archive(): Readable;
}

export const thisBuild = lazy((): Build => {
  const packages = packagesOf(realpathSync(ROOT));
  const own = OWN_FILES.flatMap((path) => [...filesIn(ROOT, path)]);
  const hash = createHash('sha256');
  for (const path of own) hash.update(`${path}\0`).update(readFileSync(join(ROOT, path)));
  for (const [place, folder] of packages) hash.update(`${place}@${manifestOf(folder).version}\0`);
  function* files(): Generator<[string, string]> {
    for (const path of own) yield [path, join(ROOT, path)];
    for (const [place, folder] of packages)
      for (const path of filesIn(folder, '.')) yield [posix.join(place, path), join(folder, path)];
  }
  return {
    id: `${VERSION}-${hash.digest('hex').slice(0, 12)}`,
    archive: () => Readable.from(archiveOf(files()), { objectMode: false }),
  };
});
