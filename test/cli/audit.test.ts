import { expect, test } from 'vitest';
import { afterTest } from '../support/cleanup.js';
import { newWorkspace } from '../support/cli.js';
import { startMongo } from '../support/mongo.js';

const mongo = await startMongo();

/** An exec cloud with one machine, whose node runs these units. */
function workspace(units: object[] = []) {
  const space = newWorkspace({
    installation: 'test',
    mongodb: { url: mongo.database().url },
    provisioners: { own: { type: 'exec', command: ['sh', '-c', 'cat observed.json'] } },
    iaas: { own: { type: 'exec', command: ['sh', '-c', 'cat machines.json'] } },
  });
  afterTest.push(space.remove);
  space.write('observed.json', JSON.stringify([{ pool: 'web', nodes: [{ id: 'n1', memory: '8Gi', units }] }]));
  space.write('machines.json', JSON.stringify([{ id: '1', name: 'n1', state: 'running', labels: {} }]));
  return space;
}

test('machine adopt and check list what will keep a node or cannot be sized, each with its fix', async () => {
  const volume = (name: string) => ({
    memory: 1,
    pinned: true,
    localData: true,
    pinnedBecause: `has the local volume ${name}`,
  });
  const space = workspace([
    { id: 'db.1', app: 'db', ...volume('one') },
    { id: 'db.2', app: 'db', ...volume('two') },
    { id: 'api.1', app: 'api' },
    { id: 'cache.1', app: 'cache', ...volume('tmp'), unpinnedBy: 'evictEmptyDir' },
    { id: 'web.1', app: 'web', memory: 1, spread: [{ of: 'web', maxSkew: 1 }] },
    { id: 'shop.1', app: 'shop', memory: 1, spread: [{ of: 'shop', maxSkew: 1, honorsTaints: true }] },
    { id: 'agent', daemon: true },
  ]);
  await space.applyRules({ pool: 'web', maxMemoryRatio: 0.9 });
  const adopt = ['machine', 'adopt', '1', '--pool', 'web', '--iaas', 'own'];
  const outputs = [
    (await space.run(...adopt, '--dry-run')).stderr,
    (await space.run(...adopt)).stderr,
    (await space.run('check')).stdout,
  ];
  for (const output of outputs) {
    expect(output.match(/service \w+/g)).toEqual(['service db', 'service api', 'service cache', 'service web']);
    expect(output).toMatch(/web.*may keep every node.*nodeTaintsPolicy: Honor/);
    expect(output).toMatch(
      /db.*has the local volume one, so its node is never removed \(on 1 node: n1\); mark it poolscale.disposable=true/,
    );
    expect(output).toMatch(/api.*reserves no memory.*set defaultUnitMemory/);
    expect(output).toMatch(/cache.*set evictEmptyDir: true/);
  }
  await space.json('rule', 'set', 'web', '--evict-empty-dir');
  expect((await space.run('check')).stdout).not.toContain('service cache');
});

test('rule apply --prune makes the stored rules those of the file, and --dry-run only says so', async () => {
  const space = workspace();
  const rule = (pool: string, maxContainerCount = 4) => ({ pool, maxContainerCount });
  await space.applyRules(['web', 'old', 'same'].map((pool) => rule(pool)));
  await space.json('machine', 'adopt', '1', '--pool', 'old', '--iaas', 'own');
  const stored = async () =>
    (await space.json('rule', 'list')).map((each: ReturnType<typeof rule>) => `${each.pool} ${each.maxContainerCount}`);
  const file = space.write('git.yaml', [rule('web', 5), rule('new'), rule('same')]);
  const changes = [
    { pool: 'web', result: 'updated' },
    { pool: 'new', result: 'created' },
    { pool: 'same', result: 'unchanged' },
    { pool: 'old', result: 'removed', warnings: ['its machines go on running, and are no longer scaled'] },
  ];
  expect(await space.json('rule', 'apply', file, '--prune', '--dry-run')).toMatchObject(changes);
  for (const bad of ['', '[]', '[{ pool: web }]'])
    expect((await space.run('rule', 'apply', space.write('bad.yaml', bad), '--prune')).status).toBe(2);
  expect(await stored()).toEqual(['old 4', 'same 4', 'web 4']);
  expect(await space.json('rule', 'apply', file, '--prune')).toMatchObject(changes);
  expect(await stored()).toEqual(['new 4', 'same 4', 'web 5']);
  await space.json('rule', 'apply', space.write('none.yaml', '[]'), '--prune', '--allow-empty');
  expect(await stored()).toEqual([]);
});
