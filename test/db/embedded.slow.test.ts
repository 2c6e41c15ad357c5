import { execFileSync, spawn } from 'node:child_process';
import { chmodSync, cpSync, mkdirSync, readFileSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { findMongod } from '../../src/db/embedded/binary.js';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { eventually } from '../support/wait.js';

let cli: Workspace;
afterEach(() => cli.remove());

const rule = (pool: string) => ['rule', 'set', pool, '--max-container-count', '3', '--min-nodes', '0'];
const pools = async () => (await cli.json('rule', 'list')).map(({ pool }: { pool: string }) => pool);
/** mongod empties this file when it stops. */
const mongodPid = (dataDir = 'data') =>
  Number(readFileSync(join(cli.folder, dataDir, 'mongodb/data/mongod.lock'), 'utf8'));

async function startDaemon() {
  const daemon = cli.start('daemon');
  await eventually('the daemon has started', () => daemon.output.stderr.includes('embedded database is at'));
  return daemon;
}

test('commands that start together share one database, which keeps its data and stops after the last', async () => {
  const dataDir = `A folder with a long name/${'x'.repeat(100)}`;
  cli = newWorkspace({ dataDir });
  await Promise.all(['a', 'b', 'c', 'd'].map((pool) => cli.json(...rule(pool))));
  expect(mongodPid(dataDir)).toBe(0);
  expect(await pools()).toEqual(['a', 'b', 'c', 'd']);
});

test('it is open to its owner alone, and stops when a killed daemon was its last user', async () => {
  cli = newWorkspace({ dataDir: 'data' });
  const daemon = await startDaemon();
  await cli.json(...rule('web'));
  expect(statSync(join(cli.folder, 'data/mongodb')).mode & 0o777).toBe(0o700);
  const listening = readFileSync(join(cli.folder, 'data/mongodb/mongod.log'), 'utf8').match(
    /"Listening on","attr":\{[^}]*/g,
  );
  expect(listening).toEqual([expect.stringMatching(/mongod\.sock/)]);
  await daemon.stop('SIGKILL');
  await eventually('mongod has stopped', () => mongodPid() === 0);
  expect(await pools()).toEqual(['web']);
});

test('a mongod that dies under the daemon is started again', async () => {
  cli = newWorkspace({ dataDir: 'data' });
  const daemon = await startDaemon();
  await cli.json(...rule('web'));
  const killed = mongodPid();
  process.kill(killed, 'SIGKILL');
  await eventually('another mongod runs', () => ![0, killed].includes(mongodPid()));
  expect(await pools()).toEqual(['web']);
  expect((await daemon.stop()).status).toBe(0);
});

test('a mongod whose keeper was killed is taken over, and still stops after its last user', async () => {
  cli = newWorkspace({ dataDir: 'data' });
  const daemon = await startDaemon();
  await cli.json(...rule('web'));
  const orphaned = mongodPid();
  process.kill(Number(execFileSync('ps', ['-o', 'ppid=', '-p', String(orphaned)])), 'SIGKILL');
  await daemon.stop('SIGKILL');
  expect(await pools()).toEqual(['web']);
  await eventually('mongod has stopped', () => mongodPid() === 0);
});

test('a mongod that holds the data and is not listening, as when it starts or stops, is waited for', async () => {
  cli = newWorkspace({ dataDir: 'data' });
  await cli.json(...rule('web'));
  const place = ['--dbpath', 'data/mongodb/data', '--nounixsocket', '--bind_ip', join(cli.folder, 'other.sock')];
  const other = spawn(process.env.MONGOMS_SYSTEM_BINARY!, place, { cwd: cli.folder, stdio: 'ignore' });
  try {
    await eventually('it holds the data', () => mongodPid() === other.pid);
    const listed = pools();
    const log = join(cli.folder, 'data/mongodb/mongod.log.1');
    await eventually('a start has failed', () => readFileSync(log, 'utf8').includes('DBPathInUse'));
    other.kill();
    expect(await listed).toEqual(['web']);
  } finally {
    other.kill();
  }
});

test.each([
  ['an hour ago', -3600],
  ['before the clock was set back', 3600],
])('locks and sockets that a power cut left %s are taken over', async (_, offset) => {
  cli = newWorkspace({ dataDir: 'data' });
  await cli.json(...rule('web'));
  const lock = join(cli.folder, 'data/mongodb/starting.lock');
  mkdirSync(lock);
  utimesSync(lock, new Date(), Date.now() / 1000 + offset);
  for (const socket of ['keeper.sock', 'mongod.sock']) cli.write(`data/mongodb/${socket}`, '');
  // Its process id has gone to another program.
  const bystander = spawn('sleep', ['600']);
  cli.write('data/mongodb/data/mongod.lock', `${bystander.pid}\n`);
  try {
    expect(await Promise.all([pools(), pools()])).toEqual([['web'], ['web']]);
    expect(bystander.signalCode).toBeNull();
  } finally {
    bystander.kill();
  }
});

test('a copy of dataDir is a backup', async () => {
  cli = newWorkspace({ dataDir: 'data' });
  await cli.json(...rule('web'));
  cpSync(join(cli.folder, 'data'), join(cli.folder, 'copy'), { recursive: true });
  cli.write('poolscale.yaml', { dataDir: 'copy' });
  expect(await pools()).toEqual(['web']);
});

test('a mongod that cannot start is named with its log', async () => {
  cli = newWorkspace({ dataDir: 'data' }, { MONGOMS_SYSTEM_BINARY: '/bin/false' });
  expect(await cli.run('rule', 'list')).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/did not start.*mongod\.log/),
  });
});

test('where no mongod can be had, the message lists the ways to get one', async () => {
  cli = newWorkspace({}, { MONGOMS_SYSTEM_BINARY: undefined, PATH: '/nonexistent' });
  const { status, stderr } = await cli.run('rule', 'list');
  expect(status).toBe(1);
  for (const way of ['mongodb.url', 'PATH', 'MONGOMS_SYSTEM_BINARY', 'micromamba', 'fastdl.mongodb.org'])
    expect(stderr).toContain(way);
});

test('the binary comes from the variable, the PATH, the cache and micromamba, in that order', async () => {
  cli = newWorkspace();
  for (const folder of ['path', 'mamba']) mkdirSync(join(cli.folder, folder));
  symlinkSync('/bin/true', join(cli.folder, 'path/mongod'));
  chmodSync(
    cli.write('mamba/micromamba', '#!/bin/sh\n/bin/mkdir -p "$5/bin"; /bin/ln -s /bin/true "$5/bin/mongod"\n'),
    0o755,
  );
  const installs: string[] = [];
  const find = (env: object) => findMongod({ XDG_CACHE_HOME: cli.folder, ...env }, (message) => installs.push(message));
  const installed = join(cli.folder, 'poolscale/conda/bin/mongod');

  expect(await find({ PATH: join(cli.folder, 'mamba') })).toBe(installed);
  expect(await find({ PATH: join(cli.folder, 'mamba') })).toBe(installed);
  expect(installs).toHaveLength(1);
  expect(await find({ PATH: join(cli.folder, 'path') })).toBe(join(cli.folder, 'path/mongod'));
  expect(await find({ PATH: join(cli.folder, 'path'), MONGOMS_SYSTEM_BINARY: '/bin/sh' })).toBe('/bin/sh');
});
