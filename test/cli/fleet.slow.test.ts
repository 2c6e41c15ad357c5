import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { TEMPLATES, useSites } from '../support/clouds.js';
import { eventually } from '../support/wait.js';

const newSite = useSites();

async function running(units: number) {
  const site = await newSite('hetzner');
  await site.useTemplates(TEMPLATES.hetzner);
  await site.cluster.load('web', units);
  await site.cli.json('run-once');
  return { ...site, names: () => site.hetzner.servers.map(({ name }) => name).sort() };
}

test('roll --wait and machine replace do the work with no daemon, and cost has every machine', async () => {
  const { cli, cluster, names, useTemplates, db } = await running(4);
  const [first] = names();
  await useTemplates({ ...TEMPLATES.hetzner, userData: '#!/bin/sh\ntrue' });
  expect((await cli.run('status')).stdout).toContain('poolscale roll web');

  expect(await cli.run('roll', 'web', '--wait')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('Replaced 1'),
  });
  const [second] = names();
  expect(await cli.run('machine', 'replace', second)).toMatchObject({ status: 0 });

  expect([new Set([first, second, ...names()]).size, cluster.state().nodes.length]).toEqual([3, 1]);
  const [{ price }] = await db.collection('lives').find().toArray();
  expect(await cli.json('cost')).toMatchObject([{ pool: 'web', spent: expect.closeTo(3 * price.pricePerHour, 6) }]);

  await db.collection('lives').updateMany({}, { $set: { pool: '=SUM(1,2)' } });
  const [header, row] = (await cli.run('cost', '--csv', '--by', 'month')).stdout.split('\n');
  expect([header, row]).toEqual([
    expect.stringMatching(/^pool,period,currency,spent,/),
    expect.stringMatching(/^"'=SUM\(1,2\)",\d{4}-\d\d,EUR,/),
  ]);
});

test('a backup is taken beside a daemon, and its older ledger costs no machine', async () => {
  const { cli, cluster, hetzner, db, names } = await running(8);
  const [gone, kept] = names();
  // What was about to be done then must not be done now.
  await db.collection('machines').updateOne({ name: kept }, { $set: { state: 'draining', leaving: 'surplus' } });
  await cli.json('backup', 'old.gz');
  await db.collection('machines').updateOne({ name: kept }, { $set: { state: 'active' }, $unset: { leaving: '' } });
  await cli.json('machine', 'replace', gone);
  await cluster.load('web', 12);
  const daemon = cli.start('daemon');
  await eventually(
    'a third machine',
    async () => (await db.collection('machines').countDocuments({ state: 'active' })) === 3,
  );
  expect(await cli.json('backup', 'new.gz')).toMatchObject({ written: { rules: 1, machines: 4 } });
  await daemon.stop();
  const [before, deletions] = [names(), hetzner.requestsTo(/^DELETE/).length];

  await db.dropDatabase();
  expect(await cli.json('restore', 'old.gz')).toMatchObject({ restored: { rules: 1, machines: 1 }, warnings: [] });
  await cli.json('run-once');
  await cli.json('run-once');

  expect([names(), hetzner.requestsTo(/^DELETE/).length]).toEqual([before, deletions]);
  const machines = await cli.json('machine', 'list');
  expect(machines.map(({ name, state }: Record<string, string>) => [name, state]).sort()).toEqual(
    before.map((name) => [name, 'active']),
  );
  expect(await db.collection('lives').distinct('name')).toEqual([gone]);
  expect(await cli.json('restore', 'old.gz')).toMatchObject({ restored: { rules: 0, machines: 0, events: 0 } });
});

test('a restored rule of an older image does not roll the fleet back', async () => {
  const { cli, names } = await running(4);
  const rule = { pool: 'web', maxContainerCount: 4, replaceOutdated: true };
  await cli.applyRules({ ...rule, templates: [{ ...TEMPLATES.hetzner, image: 'ubuntu-24.04' }] });
  await cli.json('backup', 'old.gz');
  await cli.applyRules({ ...rule, templates: [TEMPLATES.hetzner] });
  const before = names();

  expect(await cli.json('restore', 'old.gz')).toMatchObject({
    warnings: [expect.stringContaining('poolscale roll web')],
  });

  await cli.json('run-once');
  expect(names()).toEqual(before);
});

test('a backup overwrites nothing unasked, and a bad one restores nothing', async () => {
  const { cli, db } = await running(4);
  await cli.json('backup', 'whole.gz');
  const file = (name: string) => join(cli.folder, name);
  expect(statSync(file('whole.gz')).mode & 0o777).toBe(0o600);
  expect(await cli.run('backup', 'whole.gz')).toMatchObject({ status: 2, stderr: expect.stringContaining('--force') });
  expect(readdirSync(cli.folder).filter((name) => name.endsWith('.tmp'))).toEqual([]);

  const whole = readFileSync(file('whole.gz'));
  const lines = gunzipSync(whole).toString();
  await db.collection('rules').deleteMany({});
  for (const [content, cause] of [
    [whole.subarray(0, -40), 'is no whole backup'],
    [gzipSync(lines.replace(/\{"end".*\n$/, '')), 'is cut short'],
    [gzipSync(lines.replace('"installation":"test"', '"installation":"other"')), 'is of installation other'],
    [gzipSync(lines.replace(/"schemaVersion":\d+/, '"schemaVersion":99')), 'upgrade poolscale'],
  ] as const) {
    writeFileSync(file('bad.gz'), content);
    expect(await cli.run('restore', 'bad.gz')).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
  }
  expect(await db.collection('rules').countDocuments()).toBe(0);
});
