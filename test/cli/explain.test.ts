import { expect, test } from 'vitest';
import { TEMPLATES, useSites } from '../support/clouds.js';
import { shellScript } from '../support/exec.js';

const newSite = useSites();

test('explain says why a unit waits, and exits with 2 for an unknown name', async () => {
  const { cli, cluster, useTemplates } = await newSite('hetzner');
  await useTemplates(TEMPLATES.hetzner);
  await cluster.load('web', 1);
  const [{ id }] = cluster.state().units;
  expect(await cli.run('explain', id)).toMatchObject({
    status: 0,
    stdout: `Unit ${id} (256 MiB) waits for a place.\n  pool: web\n  next: A node is being rented for it.\n`,
  });
  expect(await cli.json('explain', 'worker', '--pool', 'web')).toMatchObject([{ pool: 'web', kind: 'service' }]);
  expect(await cli.run('explain', 'wroker')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('did you mean "worker"?'),
  });
});

test('--timeout holds for a pool that only its hung cluster could name', async () => {
  const { cli, configure } = await newSite('hetzner');
  await cli.applyRules({ pool: '*', maxContainerCount: 4, templates: [TEMPLATES.hetzner] });
  configure({ provisioners: { tiny: { type: 'exec', command: shellScript(cli.folder, 'exec sleep 600') } } });
  const flags = ['--pool', 'web', '--timeout', '0.2s'];
  expect(await cli.run('status', ...flags)).toMatchObject({ status: 1, stdout: expect.stringMatching(/web +STALE/) });
  expect((await cli.run('explain', 'web', ...flags)).stdout).toContain('Provisioner tiny could not be read');
});
