import { execFile, spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { BIN } from '../support/cli.js';
import { type CloudName, useSites } from '../support/clouds.js';
import { codeBlocks } from '../support/docs.js';
import { scratchFolder } from '../support/exec.js';

const newSite = useSites();
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const SDKS = { hetzner: 'hcloud-js', aws: '@aws-sdk', tencent: 'tencentcloud-sdk-nodejs' };

/** The SDKs are CommonJS, so its cache has them. */
const RECORDER = `
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
process.on('exit', () => writeFileSync('loaded', Object.keys(createRequire(import.meta.url).cache).join('\\n')));
`;

test.each<[CloudName[], string, CloudName[]]>([
  [['hetzner'], 'check', ['hetzner']],
  [['aws'], 'check', ['aws']],
  [['tencent'], 'check', ['tencent']],
  [['hetzner', 'aws', 'tencent'], 'machine list', []],
])('with %j in the config, %s loads the SDKs of %j', async (configured, command, expected) => {
  const { cli } = await newSite(...configured);
  Object.assign(cli.env, { NODE_OPTIONS: `--import ${pathToFileURL(cli.write('recorder.mjs', RECORDER))}` });
  await cli.json(...command.split(' '));
  const loaded = readFileSync(join(cli.folder, 'loaded'), 'utf8');
  expect(Object.values(SDKS).filter((name) => loaded.includes(`node_modules/${name}/`))).toEqual(
    expected.map((name) => SDKS[name]),
  );
});

test("another package compiles against the exports' types, and runs the planner", async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/poolscale'));
  symlinkSync(join(ROOT, 'node_modules/@types'), join(folder, 'node_modules/@types'));
  const typed = `
    import { type GroupDriver, IaasError, type IaasDriver, type Provisioner } from 'poolscale';
    export const destroy: IaasDriver['destroy'] = (id) => Promise.reject(new IaasError('gone', id));
    declare const released: Pick<GroupDriver, 'read' | 'resize' | 'launchFailure' | 'remove'>;
    export const groups = (): IaasDriver['groups'] => released;
    declare module 'poolscale' { interface Unit { mine?: string } }
    // @ts-expect-error A view has pools.
    export const observe: Provisioner['observe'] = () => Promise.resolve({});
  `;
  writeFileSync(join(folder, 'main.mts'), codeBlocks('docs/clouds/exec.md', 'ts').join('') + typed);
  const node = (...args: string[]) =>
    promisify(execFile)(process.execPath, args, { cwd: folder }).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  await node(tsc, '--strict', '--skipLibCheck', '--module', 'nodenext', '--types', 'node', 'main.mts');
  expect((await node('main.mjs')).stdout).toBe('2\n');
});

test.each([
  ['18.20.4', 1],
  ['20.9.0', 1],
  ['20.19.0', 0],
  ['100.0.0', 0],
])('under Node.js %s the program exits with %i', (version, status) => {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions, 'node', { value: '${version}' })`;
  const ended = spawnSync(process.execPath, ['--import', pretend, BIN, '--version'], { encoding: 'utf8' });
  const sentence = `poolscale needs Node.js 20.19 or later, and this is ${version}; install a newer one.\n`;
  expect([ended.status, ended.stderr]).toEqual([status, status ? sentence : '']);
});
