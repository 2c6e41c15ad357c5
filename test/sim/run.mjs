// Runs a TypeScript program in plain Node: run.mjs FILE [ARGUMENT…]. The simulation replaces Node's own timers and
// randomness, which it can't do from inside a test runner.
import { fileURLToPath } from 'node:url';
import { build, stop } from 'esbuild';

const [entry] = process.argv.splice(2, 1);
const bundle = new URL(`../../node_modules/.cache/poolscale-${process.pid}.mjs`, import.meta.url);
await build({
  entryPoints: [entry],
  outfile: fileURLToPath(bundle),
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  // It deletes itself once it is loaded, so that a run that is killed leaves nothing behind.
  banner: { js: "(await import('node:fs')).rmSync(new URL(import.meta.url));" },
});
await stop();
await import(bundle.href);
