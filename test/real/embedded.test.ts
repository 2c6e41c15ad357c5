import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { eventually } from '../support/wait.js';
import { run, scratchFolder } from './support/hosts.js';

const DISK_FULL = /the disk is full; free some space/;
const workspaces: Workspace[] = [];
let foldersMade = 0;

afterEach(() => Promise.all(workspaces.splice(0).map((cli) => cli.remove())));

/** The command line with its embedded database in this folder, on the usual mongod or on that of another series. */
function cliIn(dataDir: string, series?: string) {
  const binary = join(process.env.POOLSCALE_COMPONENTS ?? '', `mongodb/${series}/bin/mongod`);
  const cli = newWorkspace({ dataDir, interval: '1s' }, series ? { MONGOMS_SYSTEM_BINARY: binary } : {});
  workspaces.push(cli);
  return {
    ...cli,
    save: (pool: string) => cli.run('rule', 'set', pool, '--max-container-count', '3', '--min-nodes', '0'),
    pools: async () => (await cli.json('rule', 'list')).map(({ pool }: { pool: string }) => pool),
  };
}

async function smallDisk() {
  const folder = scratchFolder(`disk-${++foldersMade}`);
  await run('mount', '-t', 'tmpfs', '-o', 'size=500m', 'none', folder);
  const filler = join(folder, 'filler');
  return {
    folder,
    fill: () =>
      expect(run('dd', 'if=/dev/zero', `of=${filler}`, 'bs=64k', 'oflag=append', 'conv=notrunc')).rejects.toThrow(
        'No space left',
      ),
    free: () => rmSync(filler),
  };
}

test('a full disk is named, at the first start and at a later one, and the data is there once space is freed', async () => {
  const disk = await smallDisk();
  const cli = cliIn(disk.folder);
  for (const pool of ['a', 'b']) {
    await disk.fill();
    expect(await cli.save('refused')).toMatchObject({ status: 1, stderr: expect.stringMatching(DISK_FULL) });
    disk.free();
    expect(await cli.save(pool)).toMatchObject({ status: 0 });
  }
  expect(await cli.pools()).toEqual(['a', 'b']);
});

test('a daemon whose disk fills says so, carries on once space is freed, and has lost no saved rule', async () => {
  const disk = await smallDisk();
  const cli = cliIn(disk.folder);
  const daemon = cli.start('daemon');
  await eventually('the daemon has started', () => daemon.output.stderr.includes('embedded database is at'));
  await cli.save('before');
  const mongod = Number(readFileSync(join(disk.folder, 'mongodb/data/mongod.lock'), 'utf8'));
  await disk.fill();
  // The journal's space was set aside, so this may succeed.
  const during = await cli.save('during');
  expect(during.stderr).toMatch(/nearly full|the disk is full/);
  // mongod would end at its next checkpoint, within a minute, if it has not already.
  await run('sh', '-c', `kill -9 ${mongod} || true`);
  // A start of mongod may free a journal file, whose space another program then takes.
  const isNamed = async () => (await disk.fill(), DISK_FULL.test(daemon.output.stderr));
  await eventually('the daemon names the cause', isNamed, 240_000);
  disk.free();
  const kept = await eventually('the rules', cli.pools);
  expect(kept).toEqual(expect.arrayContaining(during.status === 0 ? ['before', 'during'] : ['before']));
  expect((await daemon.stop()).status).toBe(0);
});

test('the data of the series before is opened', async () => {
  const folder = scratchFolder(`data-${++foldersMade}`);
  await cliIn(folder, '7.0').save('web');
  expect(await cliIn(folder).pools()).toEqual(['web']);
});

test.each([
  { written: '8.3', opened: undefined, named: '8.3' },
  { written: undefined, opened: '7.0', named: '8.0' },
])('data of MongoDB $named that a mongod cannot open is named, and unharmed', async ({ written, opened, named }) => {
  const folder = scratchFolder(`data-${++foldersMade}`);
  const writer = cliIn(folder, written);
  await writer.save('web');
  expect(await cliIn(folder, opened).save('refused')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`written by MongoDB ${named}; set MONGOMS_SYSTEM_BINARY`),
  });
  expect(await writer.pools()).toEqual(['web']);
});
