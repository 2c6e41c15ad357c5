import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, expect, vi, test } from 'vitest';
import { scratchFolder } from '../support/exec.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const NOT_IN_A_CLONE = ['.git', 'node_modules', 'dist', 'coverage', 'data', 'config'].map((name) => join(ROOT, name));
const SNAPSHOT = [
  {
    pool: 'web',
    rule: { maxContainerCount: 2, templates: [{ iaas: 'hz' }] },
    nodes: [],
    pending: ['a', 'b', 'c'].map((id) => ({ id })),
  },
];
// What `npm run` exports would point the inner npm at this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_)|npm_config_.*(prefix|loglevel)$)/.test(name)),
);
env.PATH = env
  .PATH!.split(':')
  .filter((folder) => !folder.includes('node_modules/.bin'))
  .join(':');
env.npm_config_prefer_offline = 'true';

vi.setConfig({ testTimeout: 1_200_000, hookTimeout: 1_200_000 });

async function run(cwd: string, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env, maxBuffer: 1 << 26 });
  return stdout;
}

const clone = scratchFolder();
beforeAll(async () => {
  cpSync(ROOT, clone, { recursive: true, filter: (path) => !NOT_IN_A_CLONE.includes(path) });
  await run(clone, 'git', 'init', '--quiet');
  await run(clone, 'git', 'add', '--all');
  await run(
    clone,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '--quiet',
    '-m',
    'All',
  );
});

async function expectToWork(folder: string, installed: string, bin: string) {
  const poolscale = async (...args: string[]) => JSON.parse(await run(folder, bin, ...args, '--json'));
  writeFileSync(join(folder, 'snapshot.json'), JSON.stringify(SNAPSHOT));
  const [plan] = await poolscale('plan', '--snapshot', 'snapshot.json');
  expect(plan.add).toHaveLength(2);

  const events: { action: string }[] = await poolscale('demo');
  expect(events.map(({ action }) => action)).toEqual(expect.arrayContaining(['add', 'remove']));

  await poolscale('init', '--provisioner', 'docker', '--cloud', 'hetzner');
  const schema = fileURLToPath(/\$schema=(.*)/.exec(readFileSync(join(folder, 'poolscale.yaml'), 'utf8'))![1]);
  expect(schema).toBe(join(installed, 'dist/schemas/config.json'));

  const shipped = [
    'LICENSE',
    'dist/schemas/config.json',
    'dist/schemas/rule.json',
    'docs/start/install.md',
    'deploy/systemd/poolscale.service',
    'examples/exec/cloud.mjs',
  ];
  const left = ['src', 'test', 'node_modules/typescript'];
  expect([...shipped, ...left].filter((path) => existsSync(join(installed, path)))).toEqual(shipped);

  // An override holds only in this checkout, so hcloud-js must bring its newer axios along.
  const axios = `require(require.resolve('axios/package.json', { paths: [require.resolve('hcloud-js')] })).version`;
  expect(await run(installed, process.execPath, '--print', `require('hcloud-js'), ${axios}`)).toMatch(/^1\./);
}

// Each install takes minutes. One from a git URL also packs a fresh clone, so `npm run test:install` alone runs the others.
const inFull = (...each: [string, () => Promise<void>]) => process.env.EVERY_INSTALL && test(...each);

inFull('the tarball that a fresh clone packs installs globally, and runs', async () => {
  const folder = scratchFolder();
  const tarball = (await run(clone, 'npm', 'pack', '--pack-destination', folder)).trim().split('\n').at(-1);
  await run(folder, 'npm', 'install', '--global', '--prefix', join(folder, 'prefix'), `./${tarball}`);
  await expectToWork(folder, join(folder, 'prefix/lib/node_modules/poolscale'), join(folder, 'prefix/bin/poolscale'));
});

test('a git URL installs globally, and runs', async () => {
  const folder = scratchFolder();
  const prefix = join(folder, 'prefix');
  await run(folder, 'npm', 'install', '--global', '--install-links', '--prefix', prefix, `git+file://${clone}`);
  await expectToWork(folder, join(prefix, 'lib/node_modules/poolscale'), join(prefix, 'bin/poolscale'));
});

inFull('a git URL installs into a project, and runs', async () => {
  const folder = join(scratchFolder(), 'project');
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{}');
  await run(folder, 'npm', 'install', `git+file://${clone}`);
  await expectToWork(folder, join(folder, 'node_modules/poolscale'), join(folder, 'node_modules/.bin/poolscale'));
});
