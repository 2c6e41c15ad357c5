import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { useSites } from '../support/clouds.js';

const newSite = useSites();

/** Two machines at the example's cloud, which can't relabel. */
async function grown(installation: string | undefined) {
  const site = await newSite();
  const { cli } = site;
  const as = (name: string | undefined) =>
    site.configure({ installation: name, iaas: { folders: { type: 'exec', command: ['./cloud.mjs'] } } });
  as(installation);
  await cli.applyRules(readFileSync(join(cli.folder, 'rule.yaml'), 'utf8').replace('minNodes: 0', 'minNodes: 2'));
  await cli.json('run-once');
  /** Asks for no nodes, and gives the names of those that stay. */
  async function shrink() {
    await cli.json('rule', 'set', 'web', '--min-nodes', '0');
    for (let pass = 0; pass < 2; pass++) await cli.json('run-once');
    return site.cluster.state().nodes.map(({ id }) => id);
  }
  return { ...site, as, shrink };
}

test('machines that keep the old label are managed after a rename', async () => {
  const { cli, as, shrink } = await grown('old');
  as('new');
  expect((await cli.run('run-once')).status).toBe(2);
  await cli.json('machine', 'adopt', '--pool', 'web', '--iaas', 'folders', '--installation', 'old');
  expect(await shrink()).toEqual([]);
});

test('machines that keep a generated label are managed under the configured name', async () => {
  const { as, shrink } = await grown(undefined);
  as('prod');
  expect(await shrink()).toEqual([]);
});

test('a machine that another installation entered in the ledger stays, even if its removal is forced', async () => {
  const { cli, db, shrink } = await grown('prod');
  const theirs = await db.collection('machines').findOneAndUpdate({}, { $set: { installation: 'staging' } });
  const { status, stderr } = await cli.run('machine', 'remove', theirs?.name, '--force');
  expect([status, stderr]).toEqual([1, expect.stringContaining('another installation')]);
  expect(await shrink()).toEqual([theirs?.node]);
});
