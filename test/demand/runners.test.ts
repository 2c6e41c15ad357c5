import { describe, expect, test } from 'vitest';
import { type Service, SERVICES, startCi } from '../support/ci/index.js';
import type { Asked } from '../support/http.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, retouch, useWorlds } from '../support/world.js';
import { removeMachine } from '../support/orders.js';

const newWorld = useWorlds();
const isWrite = ({ method }: Asked) => method !== 'GET';

/** A pool whose nodes hold an agent each and nothing else, so that to its cluster all of it is surplus. */
async function setUp(service: Service, count = 1, rule = {}) {
  const { site, demand, requests } = await startCi(service);
  const world = await newWorld({ rule: { minNodes: 0, ...rule }, config: { demand: { web: demand } } });
  const nodes = await world.withNodes(...Array(count).fill(0));
  const runners = nodes.map(({ name }) => site.addRunner(name));
  /** Runners that had a job or could get one as their machine was destroyed. */
  const harmed: string[] = [];
  intercept(world.cloud, 'destroy', (proceed, id) => {
    const { name } = world.cloud.machines.get(id)!;
    for (const runner of site.runners)
      if (runner.name === name && (site.isBusy(runner) || site.isOpen(runner))) harmed.push(name);
    return proceed();
  });
  const states = async () => (await world.machines()).map(({ state }) => state);
  /** Runs once, as the first such request arrives. */
  const on = (isMeant: (asked: Asked) => boolean, act: () => unknown) => {
    site.before = async (asked) => {
      if (!isMeant(asked)) return;
      site.before = undefined;
      await act();
    };
  };
  return { world, site, requests, nodes, runners, runner: runners[0], harmed, states, on };
}

describe.each(SERVICES)('%s', (service) => {
  test('a job inside an agent keeps its machine, which goes with its runner once the job has ended', async () => {
    const { world, site, runners, harmed } = await setUp(service, 2);
    const job = site.start(runners[1]);
    expect((await world.pass()).errors).toEqual([]);
    expect((await world.machines()).map(({ name }) => name)).toEqual([runners[1].name]);
    expect([site.runners, site.isOpen(runners[1])]).toEqual([[runners[1]], true]);
    expect((await world.pass()).codes).toContain('no-surplus');

    job.state = 'done';
    expect((await world.pass()).errors).toEqual([]);
    expect([world.cloud.machines.size, site.runners, harmed]).toEqual([0, [], []]);
  });

  test('a job that starts as its runner closes cancels the removal, and the runner opens again', async () => {
    const { world, site, nodes, runner, states, on } = await setUp(service);
    intercept(world.cluster, 'drain', () => expect.unreachable('a drain may stop the agent'));
    on(isWrite, () => site.start(runner));
    expect((await world.pass()).errors).toEqual([expect.stringContaining(`runner ${nodes[0].name} is running a job`)]);
    expect([await states(), runner]).toMatchObject([
      ['active'],
      { name: nodes[0].name, labels: ['pool'], paused: false },
    ]);
  });

  test('a token that may not close a runner keeps the machine, and the error says what it needs', async () => {
    const { world, site, states } = await setUp(service);
    site.isReadOnly = true;
    expect((await world.pass()).errors).toEqual([expect.stringMatching(/not removed: .* 403 .*the token needs/)]);
    expect(await states()).toEqual(['active']);
  });
});

test('jobs inside agents fill their node, so those that wait grow the pool', async () => {
  const { world, site, runner } = await setUp('gitea');
  for (let job = 0; job < 3; job++) site.start(runner);
  site.addJobs(1, ['pool']);
  await world.pass();
  expect(world.cloud.machines.size).toBe(1);
  site.start(runner);
  await world.pass();
  expect(world.cloud.machines.size).toBe(2);
});

test('a job that has a container of its own is counted once', async () => {
  const { world, site, nodes, runner } = await setUp('gitea');
  for (const id of ['a', 'b', 'c']) {
    nodes[0].units.push({ id, pinned: true });
    site.start(runner);
  }
  site.addJobs(1, ['pool']);
  await world.pass();
  expect(world.cloud.machines.size).toBe(1);
});

test('a runner that an operator has paused keeps its machine, and is no room for a job', async () => {
  const { world, site, runner } = await setUp('gitlab');
  runner.paused = true;
  await world.pass();
  expect(world.cloud.machines.size).toBe(1);
  site.addJobs(1, ['pool']);
  await world.pass();
  expect([world.cloud.machines.size, runner.paused]).toEqual([2, true]);
});

test('a machine with no runner of its name stays while an unknown runner works for the pool', async () => {
  const { world, site, runner } = await setUp('woodpecker');
  runner.name = '4f1c0a77d2e3';
  const job = site.start(runner);
  const { visits } = await world.pass();
  expect(JSON.stringify(visits[0].reasons)).toContain('has no runner of its name');
  job.state = 'done';
  await world.pass();
  expect([world.cloud.machines.size, site.isOpen(runner)]).toEqual([0, true]);
});

test.each(['github', 'gitlab'] as const)(
  "at %s, a job of a project that isn't listed keeps its machine too",
  async (service) => {
    const { world, site, runner, states } = await setUp(service);
    site.start(runner, { project: 'acme/other' });
    await world.pass();
    expect([await states(), site.isOpen(runner)]).toEqual([['active'], true]);
  },
);

test("GitHub's refusal to remove a runner holds a condemned machine until its job has ended", async () => {
  const { world, site, runner, harmed, states, on } = await setUp('github');
  on(
    ({ method }) => method === 'DELETE',
    () => site.start(runner),
  );
  expect((await world.pass()).errors).toEqual([expect.stringMatching(/422 .*still running a job/)]);
  expect([await states(), world.cloud.machines.size]).toEqual([['destroying'], 1]);
  site.jobs[0].state = 'done';
  await world.endBackoffs();
  await world.pass();
  expect([world.cloud.machines.size, harmed]).toEqual([0, []]);
});

test('a service that goes away after closing a runner keeps the machine, and reopens the runner when it is back', async () => {
  const { world, site, runner, states } = await setUp('gitlab');
  site.before = () => (runner.paused ? { status: 503 } : undefined);
  await world.pass();
  expect([await states(), runner.paused]).toEqual([['restoring'], true]);
  site.before = undefined;
  await world.setRule({ minNodes: 1 });
  await world.endBackoffs();
  await world.pass();
  expect([await states(), runner.paused]).toEqual([['active'], false]);
});

test.each([
  ['idle', []],
  ['busy', ['active']],
])('after a crash in mid-drain, the next process looks at a runner that is %s by then', async (state, wanted) => {
  const { world, site, runner, harmed, states } = await setUp('woodpecker');
  const gate = newGate();
  const undo = intercept(world.cluster, 'drain', () => (undo(), gate.pass()));
  const { done } = await world.startPass();
  await gate.reached;
  await world.expireLeases();
  runner.paused = false;
  if (state === 'busy') site.start(runner);
  await world.pass();
  gate.open();
  await done;
  expect([await states(), site.isOpen(runner), harmed]).toEqual([wanted, state === 'busy', []]);
});

test('a request to close that lands after the restore is undone', async () => {
  const { world, site, runner, states, on } = await setUp('gitea');
  const gate = newGate();
  on(isWrite, gate.pass);
  const { done } = await world.startPass();
  await gate.reached;
  await world.expireLeases();
  await world.setRule({ minNodes: 1 });
  await world.pass();
  gate.open();
  await done;
  await eventually('the late request', () => runner.paused);
  await world.pass();
  expect([await states(), site.isOpen(runner)]).toEqual([['active'], true]);
});

test('an old machine is replaced only once its runner is idle', async () => {
  const { world, site, runner, harmed } = await setUp('gitea', 1, { minNodes: 1, maxNodeAge: '1h' });
  const names = async () => (await world.machines()).map(({ name }) => name);
  const job = site.start(runner);
  await world.elapse(7200);
  await world.watch(2);
  expect(await names()).toEqual([runner.name]);
  job.state = 'done';
  await world.watch(2);
  expect([(await names()).length, (await names()).includes(runner.name), harmed]).toEqual([1, false, []]);
});

test('an operator removes a busy machine only by force', async () => {
  const { world, site, runner } = await setUp('gitea');
  site.start(runner);
  await expect(removeMachine(world.app, runner.name, false)).rejects.toThrow(
    /runs a job, which is inside runner .*--force/,
  );
  site.before = () => ({ status: 503 });
  await removeMachine(world.app, runner.name, true);
  expect(await world.machines()).toEqual([]);
});

test('a machine that never joined waits for the job that its runner has found', async () => {
  const { site, demand } = await startCi('woodpecker');
  const world = await newWorld({ config: { demand: { web: demand }, waitNewNode: '0.2s' } });
  world.cluster.options.bootMs = Infinity;
  const undo = intercept(
    world.cloud,
    'create',
    (proceed, { name }) => (undo(), site.start(site.addRunner(name)), proceed()),
  );
  await world.pass();
  expect([world.cloud.machines.size, site.runners[0].paused]).toEqual([1, true]);
  site.jobs[0].state = 'done';
  await world.setRule({ minNodes: 0 });
  await world.endBackoffs();
  await world.pass();
  expect([world.cloud.machines.size, site.runners]).toEqual([0, []]);
});

test('a node that seems dead is not repaired while its runner is at work', async () => {
  const { world, site, runner, harmed } = await setUp('gitlab', 3, { minNodes: 3, repairAfter: '1m' });
  const has = () => [...world.cloud.machines.values()].some(({ name }) => name === runner.name);
  const job = site.start(runner);
  retouch(world, ({ id }) => (id === runner.name ? { state: 'unready' } : {}));
  await world.watch(4);
  expect([has(), runner.paused]).toEqual([true, true]);
  job.state = 'done';
  await world.endBackoffs();
  await world.pass();
  expect([has(), harmed]).toEqual([false, []]);
});

test('a job that starts in the middle of a rebalance stops its further moves', async () => {
  const { world, site, nodes, runner } = await setUp('gitea', 2, { minNodes: 2, maxContainerCount: 8 });
  nodes[0].units.push(...['a', 'b', 'c', 'd'].map((id) => ({ id, app: 'app' })));
  intercept(world.cluster, 'move', (proceed) => (site.start(runner), proceed()));
  expect([(await world.pass()).errors, world.loads()]).toEqual([[expect.stringContaining('is running a job')], [3, 1]]);
});

test('no unit is moved off a node that is running a job, as it may be the agent', async () => {
  const { world, site, nodes, runners } = await setUp('gitea', 2, { minNodes: 2, maxContainerCount: 8 });
  nodes[0].units.push(...['a', 'b', 'c', 'd'].map((id) => ({ id, app: 'app' })));
  const job = site.start(runners[0]);
  expect([(await world.pass()).actions, world.loads()]).toEqual([[], [4, 0]]);
  job.state = 'done';
  await world.pass();
  expect(world.loads()).toEqual([2, 2]);
});
