// Bundles the dashboard into dist/dashboard, with the licences of the libraries that go into it.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

const root = join(import.meta.dirname, '../../..');
const outdir = join(root, 'dist/dashboard');

await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: ['main.tsx', 'index.html', 'icon.svg'],
  loader: { '.html': 'copy', '.svg': 'copy' },
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox120', 'safari17.5'],
  outdir,
  logLevel: 'warning',
});

const licenceOf = (name) => `${name}\n\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}`;
writeFileSync(join(outdir, 'LICENSES.txt'), ['preact', 'uplot', 'yaml'].map(licenceOf).join('\n\n'));
