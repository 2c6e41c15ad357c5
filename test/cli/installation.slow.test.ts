import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Db, MongoClient } from 'mongodb';
import { type Site, TEMPLATES, useSites } from '../support/clouds.js';
import { eventually } from '../support/wait.js';

const newSite = useSites();
const GENERATED = 'ps-0123456789ab';
const DEFAULT_FOLDER = { mongodb: undefined };

const ruleOf = (pool: string, minNodes: number) => ({
  ...{ pool, minNodes, maxContainerCount: 4, scaleDownAfter: 0, keepPaidHour: false, maxRemoveAtOnce: '100%' },
  templates: [TEMPLATES.hetzner],
});
const labelsOf = ({ hetzner }: Site) => hetzner.servers.map(({ labels }) => labels['poolscale-installation']);
const minimumsOf = async ({ cli }: Site) =>
  (await cli.json('rule', 'list')).map(({ minNodes }: { minNodes: number }) => minNodes);
const rename = (old: string, pool = 'web') =>
  `machine adopt --pool ${pool} --iaas hetzner --installation ${old}`.split(' ');

/** A site whose pool web has two machines. `as` changes the installation that its config names. */
async function grown(installation: string | undefined, settings = {}) {
  const site = await newSite('hetzner');
  const as = (name: string | undefined, more = {}) => site.configure({ ...settings, installation: name, ...more });
  as(installation);
  await site.cli.applyRules(ruleOf('web', 2));
  await site.cli.json('run-once');
  return { ...site, as };
}

async function contentsOf(db: Db) {
  const names = (await db.collections()).map(({ collectionName }) => collectionName).sort();
  return Promise.all(
    names.map((name) => Promise.all([db.collection(name).find().toArray(), db.indexInformation(name)])),
  );
}

/** Leaves `meta` as version 0.1.0 wrote it. */
const asReleased = (db: Db, installation: string) =>
  db.collection('meta').replaceOne({}, { schemaVersion: 1, installation });

test('on a shared database each command of another installation is refused, and writes nothing', async () => {
  const site = await grown('prod');
  const before = await contentsOf(site.db);
  site.as('staging', { eventRetention: '1m' });
  const rules = site.cli.write('staging.yaml', ruleOf('web', 1));
  for (const args of [['rule', 'apply', rules], ['run-once'], ['daemon'], ['status'], ['health'], rename('other')]) {
    const { status, stderr } = await site.cli.run(...args);
    expect([args, status, stderr]).toEqual([args, 2, expect.stringMatching(/poolscale.yaml: installation.*prod/)]);
    expect(stderr).toMatch(/mongodb\.url.*--installation prod/);
  }
  expect(await site.cli.run('check')).toMatchObject({ status: 1, stdout: expect.stringContaining('belongs to prod') });
  expect(await contentsOf(site.db)).toEqual(before);
});

test('a dataDir that the config names is not shared either', async () => {
  const { cli, configure } = await newSite();
  configure({ ...DEFAULT_FOLDER, dataDir: join(cli.folder, '.local/share/poolscale') });
  await cli.json('rule', 'list');
  configure({ ...DEFAULT_FOLDER, dataDir: join(cli.folder, '.local/share/poolscale'), installation: 'staging' });
  expect(await cli.run('rule', 'list')).toMatchObject({ status: 2, stderr: expect.stringContaining('dataDir') });
});

test('installations that start together in the default folder each get a database', async () => {
  const { cli } = await newSite();
  const names = ['prod', 'staging', 'ci'];
  const run = (installation: string, ...args: string[]) =>
    cli.json('--config', cli.write(`${installation}.yaml`, { installation }), 'rule', ...args);
  await Promise.all(names.map((name) => run(name, 'set', name, '--max-container-count', '4')));
  for (const name of names) expect(await run(name, 'list')).toMatchObject([{ pool: name }]);
});

test('released data in the default folder stays with the installation of its machines, whoever starts first', async () => {
  const site = await grown('prod', DEFAULT_FOLDER);
  const daemon = site.cli.start('daemon');
  const url = await eventually('its address', () => /mongodb:\/\/[^"\s]+/.exec(daemon.output.stderr)?.[0]);
  const client = await MongoClient.connect(url);
  await asReleased(client.db(), GENERATED).finally(() => client.close());
  await daemon.stop();

  site.as('staging');
  await site.cli.applyRules(ruleOf('web', 0));
  await site.cli.json('run-once');
  site.as('prod');
  expect([await minimumsOf(site), labelsOf(site)]).toEqual([[2], ['prod', 'prod']]);
  expect(await site.cli.json('machine', 'list')).toHaveLength(2);
});

test("another installation's machine in a released ledger is let go, never destroyed", async () => {
  const site = await grown('prod');
  const [theirs] = site.hetzner.servers;
  theirs.labels['poolscale-installation'] = 'staging';
  await site.db.collection('machines').updateOne({ name: theirs.name }, { $set: { installation: 'staging' } });
  await asReleased(site.db, 'prod');
  await site.cli.applyRules(ruleOf('web', 0));
  for (let pass = 0; pass < 2; pass++) await site.cli.json('run-once');
  expect([labelsOf(site), await site.cli.json('machine', 'list')]).toEqual([['staging'], []]);
});

test('a generated name gives way to the first configured one, which goes on managing its machines', async () => {
  const site = await grown(undefined);
  const [generated] = labelsOf(site);
  site.as('prod');
  await site.cli.applyRules(ruleOf('web', 3));
  await site.cli.json('run-once');
  expect(labelsOf(site)).toEqual([generated, generated, 'prod']);
  site.as('staging');
  expect((await site.cli.run('status')).status).toBe(2);

  site.as(undefined);
  await site.cli.applyRules(ruleOf('web', 4));
  await site.cli.json('run-once');
  expect(labelsOf(site)).toEqual([generated, generated, 'prod', 'prod']);
  site.as('prod');
  await site.cli.applyRules(ruleOf('web', 0));
  await site.cli.json('run-once');
  expect(labelsOf(site)).toEqual([]);
});

test('a generated name that was put in the config gives way no more', async () => {
  const { cli, configure } = await newSite();
  configure({ installation: GENERATED });
  await cli.json('rule', 'list');
  configure({ installation: 'prod' });
  expect((await cli.run('rule', 'list')).status).toBe(2);
});

test.each([
  ['on a shared database', {}],
  ['in the default folder', DEFAULT_FOLDER],
])(
  'a rename %s keeps rules and history, pool by pool, and stops the old daemon',
  async (_, settings) => {
    const site = await grown('old', { ...settings, interval: '0.5s' });
    const { cli, hetzner } = site;
    await cli.applyRules({ ...ruleOf('db', 0), enabled: false });
    const events = await cli.json('event', 'list');
    const daemon = cli.start('daemon');
    await eventually('the daemon runs', () => daemon.output.stderr.includes('started as installation old'));

    site.as('new');
    await cli.run('status');
    expect(await cli.json(...rename('old'), '--dry-run')).toHaveLength(2);
    expect((await cli.run(...rename('old', 'misspelt'))).status).toBe(2);
    site.as('old');
    expect(await minimumsOf(site)).toEqual([0, 2]);

    site.as('new');
    await cli.json(...rename('old'));
    await eventually('the daemon ends', () => daemon.child.exitCode !== null, 20_000);
    expect(await daemon.ended).toMatchObject({ status: 1, stderr: expect.stringContaining('renamed from old to new') });
    hetzner.addServer({ labels: { 'poolscale-installation': 'old', 'poolscale-pool': 'db' } });
    await cli.json(...rename('old', 'db'));
    expect([labelsOf(site), await minimumsOf(site)]).toEqual([Array(3).fill('new'), [0, 2]]);
    expect(await cli.json('event', 'list')).toEqual(expect.arrayContaining(events));
    site.as('old');
    expect((await cli.run('run-once')).status).toBe(2);
  },
  300_000,
);

test('an installation with its own database and no machine can be renamed, and back', async () => {
  const site = await newSite('hetzner');
  const as = (installation: string) => site.configure({ ...DEFAULT_FOLDER, installation });
  as('prod');
  await site.cli.applyRules(ruleOf('web', 5));
  as('a');
  await site.cli.applyRules(ruleOf('web', 0));
  for (const [old, name] of ['ab', 'ba']) {
    as(name);
    expect([await site.cli.json(...rename(old)), await minimumsOf(site)]).toEqual([[], [0]]);
  }
  as('prod');
  expect(await minimumsOf(site)).toEqual([5]);
});

test('an installation that has rules of its own adopts machines without taking over their database', async () => {
  const site = await grown('prod', DEFAULT_FOLDER);
  site.as('staging');
  await site.cli.applyRules(ruleOf('web', 1));
  await site.cli.json(...rename('prod'));
  expect([labelsOf(site), await minimumsOf(site)]).toEqual([['staging', 'staging'], [1]]);
  site.as('prod');
  expect(await minimumsOf(site)).toEqual([2]);
});
