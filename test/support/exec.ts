import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterFile } from './cleanup.js';
import { pluginContext } from './plugin.js';

export const EXAMPLE = fileURLToPath(new URL('../../examples/exec/', import.meta.url));

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'poolscale-exec-'));
  afterFile.push(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** A context whose programs run in this folder and find `node`. */
export const contextIn = (folder: string, more = {}) =>
  pluginContext({ folder, env: { PATH: process.env.PATH }, ...more });

/** Writes a shell script, and gives the command that runs it. */
export function shellScript(folder: string, body: string, name = 'script.sh') {
  writeFileSync(join(folder, name), body);
  return ['sh', name];
}

/** Copies the example's programs and files into a folder, and works its cluster there. */
export function exampleIn(folder: string) {
  for (const name of ['cloud.mjs', 'cluster.mjs', 'poolscale.yaml', 'rule.yaml'])
    cpSync(join(EXAMPLE, name), join(folder, name));
  const run = async (...args: string[]) =>
    void (await promisify(execFile)(process.execPath, ['cluster.mjs', ...args], { cwd: folder }));
  const stateFile = join(folder, 'state/cluster.json');
  return {
    stateFile,
    load: (pool: string, count: number) => run('load', pool, String(count)),
    join: (pool: string, id: string | number) => run('join', pool, String(id)),
    state: (): { nodes: { id: string }[]; units: { id: string; app: string; node?: string }[] } =>
      JSON.parse(readFileSync(stateFile, 'utf8')),
  };
}
