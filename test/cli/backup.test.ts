import { expect, test } from 'vitest';
import { useSites } from '../support/clouds.js';

const newSite = useSites();
const BACKUP = ['rule', 'list', '--json', '--show-user-data'];
const RULE = { pool: 'ubuntu-ci', maxContainerCount: 4, templates: [{ iaas: 'hz', image: 'ubuntu-24.04' }] };

async function siteWithSecretInRule() {
  const site = await newSite();
  site.configure({ secrets: { user: 'ubuntu' } });
  await site.cli.applyRules(RULE);
  return site;
}

test('a backup that blanking would damage fails when it is made, and --show-secrets makes an exact one', async () => {
  const { cli, db } = await siteWithSecretInRule();
  const refused = await cli.run(...BACKUP);
  expect(refused).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('--show-secrets') });
  expect(refused.stderr).not.toContain('ubuntu');

  const backup = await cli.run(...BACKUP, '--show-secrets');
  await db.collection('rules').deleteMany({});
  await cli.json('rule', 'apply', cli.write('backup.json', backup.stdout));
  expect(await db.collection('rules').find().toArray()).toMatchObject([RULE]);
});

test('a backup fails where a stored rule is already damaged, and that rule can be removed', async () => {
  const { cli, db } = await newSite();
  await db.collection('rules').insertOne({ ...RULE, pool: '[redacted]-ci' });
  expect(await cli.run(...BACKUP, '--show-secrets')).toMatchObject({ status: 1, stdout: '' });
  expect(await cli.json('rule', 'remove', '[redacted]-ci')).toMatchObject({ result: 'removed' });
});

test('no command stores the mark of a blanked secret', async () => {
  const { cli, db } = await siteWithSecretInRule();
  await cli.applyRules({ pool: '*', maxContainerCount: 4 });
  const listed = await cli.json('rule', 'list');
  expect(listed[1].templates[0].image).toBe('[redacted]-24.04');
  const trace = cli.write('trace.csv', 'time,units\n2020-01-01T00:00:00Z,1\n2020-01-01T01:00:00Z,2\n');
  const events = await db.collection('events').countDocuments();
  for (const args of [
    ['rule', 'apply', cli.write('listed.json', JSON.stringify(listed))],
    ['rule', 'set', 'ubuntu-ci', '--template', 'iaas=hz,image=[redacted]-24.04'],
    ['rule', 'set', '[redacted]-ci', '--max-container-count', '4'],
    ['pause', '[redacted]-ci'],
    ['machine', 'add', 'web', '--image', '[redacted]-24.04'],
    ['machine', 'adopt', '--pool', '[redacted]-ci', '--iaas', 'hz', '4711'],
    ['history', 'import', trace, '--pool', '[redacted]-ci'],
  ]) {
    const { status, stderr } = await cli.run(...args);
    expect([args, status, stderr]).toEqual([args, 2, expect.stringContaining('holds "[redacted]"')]);
  }
  expect(await db.collection('events').countDocuments()).toBe(events);
});
