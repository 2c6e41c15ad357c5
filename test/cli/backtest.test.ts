import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';

const RULE = { maxContainerCount: 10 };
const ARGS = ['backtest', '--rule', 'r.yaml', '--trace', 't.csv', '--every', '30m'];
let cli: Workspace;
beforeEach(() => {
  cli = newWorkspace();
  cli.write('r.yaml', RULE);
  cli.write('t.csv', Buffer.from('\ufeffload\r\n10\r\n30\r\n10\r\n10\r\n', 'utf16le'));
});
afterEach(() => cli.remove());

test('it needs no config, compares rules, and writes a page in which names stay text', async () => {
  const figures = { machineHours: expect.closeTo(250 / 60), floorMachineHours: 3, adds: 2, removes: 1 };
  expect(await cli.json(...ARGS)).toMatchObject({ ...figures, waitingShare: expect.closeTo(1 / 30, 6) });
  cli.write('<b>.yaml', { ...RULE, minNodes: 3 });
  const { stdout } = await cli.run(...ARGS, '--rule', '<b>.yaml', '--report', 'r.html');
  expect(stdout).toMatch(/r\.yaml +4\.2 +1\.389 +3\.33%.*\n<b>\.yaml +6\.0 .*\nperfect foresight +3\.0 .*\nfixed/);
  const page = readFileSync(join(cli.folder, 'r.html'), 'utf8');
  expect(page.match(/<svg [^>]*role="img"/g)).toHaveLength(2);
  expect(page).not.toMatch(/<b>|<script|https?:/);
});

test('--tune writes a rule that does as it said', async () => {
  const { tradeOffs, rule } = await cli.json(...ARGS, '--tune', '--max-waiting', '0%', '--out', 'best.yaml');
  expect(tradeOffs).toContainEqual(expect.objectContaining({ chosen: true, heldOut: expect.any(Object) }));
  expect(rule).toMatchObject({ ...RULE, headroom: '200%' });
  expect(await cli.json(...ARGS.with(2, 'best.yaml'))).toMatchObject({ waitingShare: 0 });
});

test.each([
  [['--step', '0'], '--step must be a duration'],
  [['--peak', '1.5'], '--peak must be a whole number'],
  [['--timezone', 'Mars'], '--timezone must be'],
  [['--report', 't.csv'], 'is named by another flag too'],
  [['--report', 'no/r.html'], 'its folder does not exist'],
  [['--out', 'best.yaml'], 'belong to --tune'],
  [['--column', 'x', '--tune', '--out', 'best.yaml'], 'the columns are "load"'],
])('%j exits 2 and writes nothing', async (flags, message) => {
  expect(await cli.run(...ARGS, ...flags)).toEqual({ status: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(existsSync(join(cli.folder, 'best.yaml'))).toBe(false);
});

test('an imported trace is backtested under the stored rule', async () => {
  const mongo = await startMongo();
  try {
    cli.write('poolscale.yaml', { mongodb: { url: mongo.database().url } });
    await cli.applyRules({ pool: 'web', ...RULE });
    const stderr = expect.stringContaining('pool web has no load history');
    expect(await cli.run('backtest', '--pool', 'web')).toMatchObject({ status: 2, stderr });
    await cli.json('history', 'import', 't.csv', '--pool', 'web', '--every', '30m', '--shift');
    expect(await cli.json('history', 'show', '--pool', 'web', '--since', '8d')).toHaveLength(4);
    expect(await cli.json('backtest', '--pool', 'web')).toMatchObject({ floorMachineHours: 3, adds: 2, removes: 1 });
  } finally {
    await mongo.stop();
  }
});

test("a service's trace is its signal, in fractions too, and what was not served is shown", async () => {
  cli.write('r.yaml', { ...RULE, services: [{ name: 'shop', maxReplicas: 50, target: { cpu: 0.5, rps: 0.01 } }] });
  cli.write('t.csv', 'rps\n0.1\n0.3\n0.1\n0.1\n');
  const { stdout, stderr } = await cli.run(...ARGS, '--report', 'r.html');
  expect(stderr).toContain('the trace is taken as rps, and the target for cpu is left out');
  expect(stdout).toMatch(/a peak of 0.3 rps, or 30 replicas of shop[^]*NOT SERVED.*\nr\.yaml +4\.3 +1\.422 +3\.33%/);
});
