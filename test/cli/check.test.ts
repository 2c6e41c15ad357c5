import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { Db } from 'mongodb';
import { type Site, TEMPLATES, useSites } from '../support/clouds.js';

const newSite = useSites();

async function check({ cli }: Site) {
  const { status, stdout, stderr } = await cli.run('check', '--json');
  const lines: Record<'status' | 'part' | 'subject' | 'message', string>[] = JSON.parse(stdout);
  const withStatus = (wanted: string) =>
    lines.filter((line) => line.status === wanted).map((line) => `${line.part}: ${line.subject} ${line.message}`);
  return { status, output: stdout + stderr, lines, failures: withStatus('failed'), warnings: withStatus('warning') };
}
const matching = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

async function contentOf(db: Db) {
  const collections = (await db.collections()).sort((a, b) => a.collectionName.localeCompare(b.collectionName));
  return Promise.all(collections.map(async (one) => [one.collectionName, await one.find().toArray()]));
}

test('it tries every part, and changes no cloud, cluster or database', async () => {
  const site = await newSite('hetzner', 'aws', 'tencent');
  const { cli, db, hetzner, aws, tencent, cluster } = site;
  expect((await check(site)).warnings).toContainEqual(expect.stringContaining('rules there is none'));
  expect(await contentOf(db)).toEqual([]);

  await aws.addGroup('web');
  await site.useTemplates(...Object.values(TEMPLATES), { iaas: 'aws', group: 'web' });
  await cluster.load('web', 8);
  hetzner.addServer({ labels: { 'poolscale-installation': 'test', 'poolscale-pool': 'web' } });
  hetzner.addServer({ labels: { 'poolscale-installation': 'other', 'poolscale-pool': 'web' } });
  const state = async () => [await contentOf(db), readFileSync(cluster.stateFile, 'utf8')];
  const before = await state();

  const { status, lines, failures, warnings } = await check(site);
  expect([status, failures]).toEqual([0, []]);
  expect([...new Set(lines.map(({ part }) => part))]).toEqual([
    ...['config', 'database', 'provisioner tiny', 'iaas hetzner', 'iaas aws', 'iaas tencent', 'rule web', 'pool web'],
  ]);
  expect(warnings).toContainEqual(expect.stringContaining('installation other has 1 machine'));
  expect((await cli.run('check')).stdout).toMatch(/^RESULT +PART[^]*\d+ ok, \d+ warnings?, 0 failed/);
  expect(await state()).toEqual(before);
  const changing = ({ action, input }: { action: string; input: Record<string, unknown> }) =>
    !/^(Describe|List|Get|Inqui)/.test(action) && String(input.DryRun) !== 'true';
  expect([hetzner.requestsTo(/^(?!GET)/), aws.requestsTo(changing), tencent.requestsTo(changing)]).toEqual([
    [],
    [],
    [],
  ]);
});

test('it names each setting of a template that is wrong', async () => {
  const site = await newSite('hetzner', 'aws');
  await site.useTemplates(
    ...[{ type: 'cx99' }, { zone: 'mars1' }, { image: 'nixos' }, { networks: 'backnet' }, { sshKeys: 'laptop' }]
      .concat({ userData: '{{secrets.join}}' } as never)
      .map((wrong) => ({ ...TEMPLATES.hetzner, ...wrong })),
    { iaas: 'aws', group: 'missing' },
    { iaas: 'hetzner', group: 'web' },
    { iaas: 'nowhere' },
  );
  const { status, failures } = await check(site);
  const named = ['cx99', 'mars1', 'nixos', 'backnet', 'laptop', 'join', 'missing', 'no node groups', 'nowhere'];
  expect(status).toBe(1);
  for (const [index, word] of named.entries())
    expect(failures).toContainEqual(expect.stringMatching(`^rule web: templates\\[${index}\\].*${word}`));
});

test('one broken part does not keep the others from being tried, and no secret is shown', async () => {
  const site = await newSite('hetzner', 'aws');
  await site.useTemplates(TEMPLATES.hetzner, TEMPLATES.aws);
  site.configure({
    iaas: { ...site.config.iaas, hetzner: { ...site.config.iaas.hetzner, token: 'a-wrong-token' } },
    provisioners: { tiny: { type: 'exec', command: ['./missing'] } },
    secrets: { join: { file: 'missing.txt' } },
    hooks: { beforeDrain: ['./missing'], afterJoin: ['./cluster.mjs'] },
  });
  const { status, output, lines, failures, warnings } = await check(site);
  expect([status, failures]).toEqual([
    1,
    matching(
      /secrets.join.*missing.txt/,
      /hooks.beforeDrain/,
      /^provisioner tiny.*chmod/,
      /^iaas hetzner.*token/,
      /^pool web.*stale/,
    ),
  ]);
  expect(warnings).toContainEqual(expect.stringMatching(/templates\[0\] was not tried/));
  expect(lines).toContainEqual(
    expect.objectContaining({ status: 'ok', subject: expect.stringContaining('templates[1]') }),
  );
  expect(output).not.toContain('a-wrong-token');
});

test('without its database it still tries the clouds, and says that it left the rules out', async () => {
  const site = await newSite('hetzner');
  const noMongo = new URL(site.hetzner.url).host;
  site.configure({ mongodb: { url: `mongodb://${noMongo}/?serverSelectionTimeoutMS=300` } });
  const { status, lines, failures, warnings } = await check(site);
  expect([status, failures, warnings]).toEqual([
    1,
    matching(/^database.*mongodb.url/),
    matching(/rules were not tried/),
  ]);
  expect(lines).toContainEqual(expect.objectContaining({ part: 'iaas hetzner', status: 'ok' }));
});

test('it fails for a queue that cannot be read, and warns of one that no rule serves', async () => {
  const site = await newSite('hetzner');
  await site.useTemplates(TEMPLATES.hetzner);
  site.configure({ demand: { web: { command: ['./missing'] }, wbe: { command: ['echo', '2'] } } });
  const { status, failures, warnings } = await check(site);
  expect([status, failures]).toEqual([1, matching(/^demand web.*missing/)]);
  expect(warnings).toContainEqual(expect.stringMatching(/^demand wbe: rule/));
});

test('it fails for a group that two pools name', async () => {
  const site = await newSite('aws');
  await site.aws.addGroup('shared');
  const templates = [{ iaas: 'aws', group: 'shared' }];
  await site.cli.applyRules(['api', 'web'].map((pool) => ({ pool, maxContainerCount: 4, templates })));
  expect((await check(site)).failures).toEqual(matching(/^group aws\/shared.*api.*web/));
});

test('it fails with the old name where machines are left without their IaaS', async () => {
  const site = await newSite('hetzner', 'tencent');
  await site.useTemplates(TEMPLATES.hetzner);
  await site.cli.json('run-once');
  site.configure({ iaas: { tencent: site.config.iaas.tencent } });
  await site.useTemplates(TEMPLATES.tencent);
  const { status, failures } = await check(site);
  expect([status, failures]).toEqual([1, matching(/iaas hetzner is not in the config/)]);
});
