import { afterAll, beforeAll, expect, test } from 'vitest';
import { newWorkspace, type Workspace } from '../support/cli.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { eventually } from '../support/wait.js';

let mongo: Mongo;
const workspaces: Workspace[] = [];
beforeAll(async () => void (mongo = await startMongo()));
afterAll(async () => {
  await Promise.all(workspaces.map((workspace) => workspace.remove()));
  await mongo.stop();
});

function workspaceWith(config: object) {
  workspaces.push(newWorkspace({ mongodb: { url: mongo.database().url }, ...config }));
  return workspaces[workspaces.length - 1];
}

test('the daemon shows its pools before the first scheduled pass, and a second says that the port is in use', async () => {
  const cli = workspaceWith({ http: { listen: '127.0.0.1:0' }, cron: '0 0 1 1 *' });
  await cli.applyRules({ pool: 'web', maxContainerCount: 4 });
  const daemon = cli.start('daemon');
  const [url, listen] = await eventually('it listens', () => /http:\/\/(127[\d.:]+)/.exec(daemon.output.stderr));
  await eventually('the pool shows', async () =>
    (await (await fetch(`${url}/api/pools`)).text()).includes('"pool":"web"'),
  );

  const { status, stderr } = await workspaceWith({ http: { listen } }).run('daemon');
  expect(status).toBe(2);
  expect(stderr).toContain(`poolscale.yaml: http.listen ${listen} is already in use`);
  expect((await daemon.stop()).status).toBe(0);
});
