// Bundles the dashboard into dist/dashboard, with the licences of the libraries that go into it.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const root = join(import.meta.dirname, '../../..');
const outdir = join(root, 'dist/dashboard');

rmSync(join(outdir, 'chunks'), { recursive: true, force: true });
const { metafile } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: ['main.tsx', 'index.html', 'icon.svg'],
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
  metafile: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox120', 'safari17.5'],
  outdir,
  logLevel: 'warning',
});

const libraries = Object.keys(metafile.inputs).flatMap(
  (file) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file)?.[1] ?? [],
);
const licenceOf = (name) => `${name}\n\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}`;
writeFileSync(join(outdir, 'LICENSES.txt'), [...new Set(libraries)].sort().map(licenceOf).join('\n\n'));
