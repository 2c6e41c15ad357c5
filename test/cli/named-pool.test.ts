import { expect, test } from 'vitest';
import { TEMPLATES, useSites } from '../support/clouds.js';

const newSite = useSites();

test('--pool must name a pool that a whole pass would visit, though the default rule matches any name', async () => {
  const { cli, cluster, hetzner } = await newSite('hetzner');
  await cluster.load('web', 1);
  await cli.applyRules({ pool: '*', maxContainerCount: 4, templates: [TEMPLATES.hetzner] });
  const refusal = (message: string) => ({ status: 2, stdout: '', stderr: expect.stringContaining(message) });
  for (const command of ['run-once', 'plan', 'snapshot', 'status'])
    expect(await cli.run(command, '--pool', 'wbe')).toEqual(refusal('The pools are: web'));
  expect(await cli.run('run-once', '--pool', '*')).toEqual(refusal('is the default rule'));
  expect(hetzner.requestsTo(/^(?!GET)/)).toEqual([]);

  const unsaved = cli.write('new.yaml', { maxContainerCount: 4 });
  expect(await cli.json('plan', '--pool', 'new', '--rule', unsaved)).toMatchObject([{ pool: 'new' }]);
  expect(await cli.json('run-once', '--pool', 'web')).toMatchObject([{ pool: 'web', action: 'add' }]);
});

test('plan warns where a rule without a pool gives way to the stored ones', async () => {
  const { cli, useTemplates } = await newSite('hetzner');
  await useTemplates(TEMPLATES.hetzner);
  const plan = ['plan', '--rule', cli.write('new.yaml', { maxContainerCount: 1 })];
  expect((await cli.run(...plan)).stderr).toContain('--rule is for pool * and serves none');
  expect((await cli.run(...plan, '--pool', 'web')).stderr).toBe('');
});

test('machine list does not call the whole ledger empty for one pool', async () => {
  const { cli } = await newSite();
  expect((await cli.run('machine', 'list', '--pool', 'wbe')).stdout).toBe('The ledger has no machine in pool wbe.\n');
});
