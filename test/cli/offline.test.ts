import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { newWorkspace } from '../support/cli.js';

// Nothing here may need a database.
const cli = newWorkspace(undefined, { MONGOMS_SYSTEM_BINARY: '/nonexistent' });
afterAll(() => cli.remove());

const node = (id: string, units: number) => ({
  id,
  metadata: { iaas: 'hz' },
  units: Array.from({ length: units }, (_, i) => ({ id: `${id}-${i}` })),
});
const GOOD = { pool: 'web', rule: { maxContainerCount: 2 }, nodes: [node('n1', 5)] };
const snapshot = cli.write('snapshot.json', JSON.stringify([GOOD]));

test('plans from a snapshot, for people and for programs', async () => {
  expect(await cli.json('plan', '--snapshot', snapshot)).toMatchObject([{ pool: 'web', add: [{}, {}], remove: [] }]);
  expect((await cli.run('plan', '--snapshot', snapshot)).stdout).toMatch(/^POOL +ADD.*\nweb +2 +0[^]*\+ 2 × hz/);
});

test('plans a snapshot under an unsaved rule', async () => {
  const rule = cli.write('rule.yaml', { pool: 'web', maxContainerCount: 5 });
  expect(await cli.json('plan', '--snapshot', snapshot, '--rule', rule)).toMatchObject([{ add: [] }]);
});

test('warns of an unsaved rule that serves no pool of the snapshot', async () => {
  const rule = cli.write('other.yaml', { pool: 'wbe', maxContainerCount: 5 });
  expect((await cli.run('plan', '--snapshot', snapshot, '--rule', rule)).stderr).toContain('--rule is for pool wbe');
});

test("a bad rule in a snapshot is that pool's error, and the others are planned", async () => {
  const file = cli.write(
    'mixed.json',
    JSON.stringify([{ ...GOOD, pool: 'bad', rule: { maxContainerCount: 'ten' } }, GOOD]),
  );
  const { status, stdout } = await cli.run('plan', '--snapshot', file, '--json');
  const [bad, good] = JSON.parse(stdout);
  expect([status, bad.add, good.add.length]).toEqual([1, undefined, 2]);
  expect(bad.error).toContain('rule.maxContainerCount must be a number');
});

test('names from a cluster cannot write escape codes to the terminal', async () => {
  const file = cli.write('escapes.json', JSON.stringify([{ ...GOOD, pool: 'a\u001b[2Jb\nc' }]));
  expect((await cli.run('plan', '--snapshot', file)).stdout).toContain('a\\u001b[2Jb c');
});

test.each([
  [['plan', '--snapshot', 'absent.json'], 'absent.json: no such file'],
  [['plan', '--snapshot', cli.write('cut.json', '[{"pool":\n"web",}')], 'cut.json: is not valid JSON at line 2'],
  [
    ['plan', '--snapshot', cli.write('state.json', JSON.stringify([{ ...GOOD, nodes: [{ id: 'a', state: 'up' }] }]))],
    'nodes[0].state',
  ],
  [['plan', '--snapshot', snapshot, '--pool', 'wbe'], '--pool wbe is not in'],
  [
    ['--config', cli.write('typo.yaml', 'lockleas: 5s'), 'status'],
    'typo.yaml: unknown key "lockleas"; did you mean "lockLease"?',
  ],
  [['--config', cli.write('no-token.yaml', { iaas: { hz: { type: 'hetzner' } } }), 'status'], 'iaas.hz.token'],
  [
    ['--config', cli.write('url.yaml', { mongodb: { url: 'mongodb://me:hunter2@:1:2' } }), 'status'],
    'url.yaml: mongodb.url is not valid',
  ],
  [
    ['--config', cli.write('default.yaml', { iaas: { hz: { type: 'hetzner', default: {} } } }), 'status'],
    'iaas.hz: unknown key "default"; did you mean "defaults"?',
  ],
  [
    ['--config', cli.write('cordn.yaml', { provisioners: { own: { type: 'exec', cordn: true } } }), 'status'],
    'unknown key "cordn"; did you mean "cordon"?',
  ],
  [['--config', cli.write('year.yaml', 'installation: 2027'), 'status'], 'installation must be text; put it in quotes'],
  [['daemon'], 'poolscale.yaml: no such file'],
  [['event', 'list', '--since', '2027-02-30'], '--since must be a time'],
  [['event', 'list', '--limit', '0'], '--limit must be a whole number'],
  [
    ['rule', 'apply', cli.write('bad-rule.yaml', { pool: 'web', maxContainerCount: 0 })],
    'bad-rule.yaml: maxContainerCount must be above 0',
  ],
  [['rule', 'set', 'web'], 'no flag was given'],
  [['machine', 'adopt', '--pool', 'web', '--iaas', 'hz'], 'exactly one way'],
  [['run-once', '--poll', 'web'], 'Did you mean --pool?'],
  [['staus'], 'Did you mean status?'],
  [[], 'Usage: poolscale'],
])('%j exits 2 with a message and no stack trace', async (args, message) => {
  const { status, stdout, stderr } = await cli.run(...args);
  expect([status, stdout]).toEqual([2, '']);
  expect(stderr).toContain(message);
  expect(stderr).not.toMatch(/^\s+at |hunter2/m);
  expect(existsSync(join(cli.folder, '.local'))).toBe(false);
});
