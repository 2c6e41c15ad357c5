import { afterAll, beforeAll, expect, test } from 'vitest';
import { createQueue, demandSchema } from '../../src/demand/queue.js';
import { systemClock } from '../../src/util/clock.js';
import { eventually } from '../support/wait.js';
import { useWorlds } from '../support/world.js';
import { type Gitea, startGitea } from './support/gitea.js';

const newWorld = useWorlds();
let gitea: Gitea;

beforeAll(async () => void (gitea = await startGitea()));
afterAll(() => gitea?.stop());

test("Gitea's queue grows a pool, and a job inside a runner keeps its machine until it ends", async () => {
  const settings = { url: gitea.url, token: gitea.token, labels: ['pool:host'] };
  const world = await newWorld({
    rule: { minNodes: 0, maxContainerCount: 1 },
    config: { demand: { web: { gitea: settings } } },
  });
  const names = async () => (await world.machines()).map(({ name }) => name);
  const pass = async () => expect((await world.pass()).errors).toEqual([]);
  const waitingAt = async (more: object) => {
    const surroundings = { folder: '.', clock: systemClock, shutdown: world.app.shutdown };
    const queue = createQueue('web', demandSchema.parse({ gitea: { ...settings, ...more } }), surroundings);
    return (await queue.read(world.app.shutdown)).waiting.length;
  };
  await pass();
  expect(await names()).toEqual([]);

  const job = { 'runs-on': 'pool' };
  await gitea.push('shop', {
    a: job,
    b: job,
    c: job,
    gpu: { 'runs-on': ['pool', 'gpu'] },
    later: { ...job, needs: 'gpu' },
  });
  await eventually('the jobs to be queued', async () => (await waitingAt({})) === 3);
  expect(await waitingAt({ repo: 'ci/shop' })).toBe(3);
  await expect(waitingAt({ token: 'wrong' })).rejects.toThrow(/status 401 .*check token/);
  await expect(waitingAt({ org: 'acme' })).rejects.toThrow(/status 404 .*check url and the names/);
  await pass();
  const machines = await names();
  expect(machines).toHaveLength(3);

  const runners = [];
  for (const name of machines) {
    const runner = await gitea.addRunner(name, ['pool']);
    runners.push({ ...runner, task: await eventually('a task', runner.take) });
  }
  await pass();
  expect(await names()).toEqual(machines);

  const [first, second, last] = runners;
  for (const { finish, task } of [first, second]) await finish(task);
  // A runner counts as busy for ten seconds after its last report.
  await eventually('two machines to go', async () => (await world.pass(), (await names()).length === 1));
  expect(await names()).toEqual([machines[2]]);
  await expect(first.take()).rejects.toThrow(/unregistered runner/);
  expect(await last.finish(last.task)).toMatchObject({ state: { result: 'RESULT_SUCCESS' } });
});
