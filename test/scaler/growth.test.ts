import { expect, test } from 'vitest';
import { IaasError } from '../../src/plugin/errors.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, useWorlds } from '../support/world.js';

const newWorld = useWorlds();
const secondsLeft = ({ until, since }: { until: Date; since: Date }) =>
  Math.round((until.getTime() - since.getTime()) / 1000);

test('rents the machines that the load needs, labelled, and records one event with its steps', async () => {
  const world = await newWorld();
  world.cluster.setLoad('web', 10);
  expect((await world.pass()).errors).toEqual([]);

  expect(world.loads().reduce((a, b) => a + b)).toBe(10);
  expect([...world.cloud.machines.values()].map(({ labels }) => labels)).toEqual(
    Array(3).fill({ 'poolscale-installation': 'test', 'poolscale-pool': 'web' }),
  );
  const [event, ...others] = await world.history();
  expect(others).toEqual([]);
  expect(event).toMatchObject({
    kind: 'autoscale',
    action: 'add',
    running: false,
    target: { type: 'pool', value: 'web' },
  });
  expect(event.rule).toMatchObject({ maxContainerCount: 4 });
  expect(event.plan?.add).toHaveLength(3);
  expect(event.nodes.map(({ state }) => state)).toEqual(['active', 'active', 'active']);
  expect(event.steps.filter(({ message }) => message.includes('joined'))).toHaveLength(3);
  for (const field of ['error', 'locks', 'decision', 'unfinished', 'leaseUntil'])
    expect(event).not.toHaveProperty(field);
});

test('creates concurrently, but no more at once than the config allows', async () => {
  const world = await newWorld({ config: { concurrency: 3 } });
  const gate = newGate();
  let inFlight = 0;
  let most = 0;
  intercept(world.cloud, 'create', async (proceed) => {
    most = Math.max(most, ++inFlight);
    await gate.pass();
    inFlight--;
    return proceed();
  });
  world.cluster.setLoad('web', 28);
  const { done } = await world.startPass();
  await eventually('three creates are under way', () => inFlight === 3);
  gate.open();
  await done;
  expect([most, world.cloud.machines.size]).toEqual([3, 7]);
});

test('has the machine in the ledger, and its steps in the event, before the cloud is called', async () => {
  const world = await newWorld();
  const seen: unknown[] = [];
  intercept(world.cloud, 'create', async (proceed, { name }) => {
    seen.push((await world.ledger.findOne({ _id: name }))?.state);
    const event = await eventually('the step is stored', () => world.events.findOne({ 'steps.machine': name }));
    seen.push(event.running, event.locks);
    return proceed();
  });
  await world.pass();
  expect(seen).toEqual(['creating', true, [expect.stringMatching(/^node:web\/web-/)]]);
});

test('buys once while a machine boots, across restarts too', async () => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  world.cluster.options.bootMs = Infinity;
  world.cluster.setLoad('web', 1);
  const first = await world.startPass();
  await eventually('it is booting', () => world.ledger.findOne({ state: 'booting' }));
  expect((await world.pass()).actions).toEqual([]);
  first.stop();
  await first.done;
  const second = await world.startPass();
  world.cluster.options.bootMs = 0;
  expect((await second.done).errors).toEqual([]);

  expect(world.cloud.machines.size).toBe(1);
  expect((await world.history()).map(({ action, interrupted }) => [action, interrupted])).toEqual([
    ['add', true],
    ['resume', undefined],
  ]);
  expect((await world.pools.findOne())?.backoffs ?? {}).toEqual({});
});

test('a slow boot does not hold back more growth', async () => {
  const world = await newWorld();
  world.cluster.options.bootMs = Infinity;
  const first = await world.startPass();
  world.cluster.setLoad('web', 8);
  const second = await world.startPass();
  await eventually('both are rented', () => world.cloud.machines.size === 2);
  world.cluster.options.bootMs = 0;
  expect([(await first.done).errors, (await second.done).errors, world.cloud.machines.size]).toEqual([[], [], 2]);
});

test('moves units onto the new node in the same event, and then neither adds nor removes', async () => {
  const world = await newWorld();
  const [a, b] = await world.withNodes(4, 4);
  a.units.push({ id: 'x1' }, { id: 'x2' });
  b.units.push({ id: 'x3' });
  await world.pass();
  expect(world.loads().sort()).toEqual([3, 4, 4]);
  expect((await world.history()).map(({ action, plan }) => [action, plan?.moves.length])).toEqual([['add', 3]]);
  expect((await world.pass()).actions).toEqual([]);
});

test('grows an empty pool from its template for waiting work', async () => {
  const templates = [
    { iaas: 'sim', type: 'small' },
    { iaas: 'sim', type: 'large', labels: { role: 'batch' } },
  ];
  const world = await newWorld({ rule: { minNodes: 0, templates } });
  expect((await world.pass()).actions).toEqual([]);
  world.cluster.setLoad('web', 1, { cpu: 1, selector: { role: 'batch' } });
  await world.pass();
  expect([...world.cloud.machines.values()].map(({ type }) => type)).toEqual(['large']);
});

test('destroys a machine that never joins, even at the minimum, and waits twice as long each time', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.3 } });
  world.cluster.options.bootMs = Infinity;
  const waits = [];
  for (let round = 0; round < 6; round++) {
    expect((await world.pass()).errors).toEqual([expect.stringContaining('did not join within 0.3s')]);
    expect(world.cloud.machines.size).toBe(0);
    waits.push(secondsLeft((await world.pools.findOne())!.backoffs!.add));
    expect((await world.pass()).actions).toEqual([]);
    await world.endBackoffs();
    // The breaker has tests of its own.
    await world.pools.updateMany({}, { $unset: { misses: '' } });
  }
  expect(waits).toEqual([60, 120, 240, 480, 600, 600]);

  world.cluster.options.bootMs = 0;
  expect((await world.pass()).errors).toEqual([]);
  expect((await world.pools.findOne())?.backoffs).toEqual({});
});

test('keeps a late machine while the cluster cannot be read', async () => {
  const world = await newWorld({ rule: { waitNewNode: 0.2 } });
  let heal = () => {};
  intercept(world.cloud, 'create', (proceed) => {
    heal = intercept(world.cluster, 'observe', () => Promise.reject(new Error('no route to the API')));
    return proceed();
  });
  expect((await world.pass()).errors).toEqual([expect.stringContaining("can't tell whether it has joined")]);
  expect(world.cloud.machines.size).toBe(1);
  heal();
  await world.endBackoffs();
  await world.pass();
  expect((await world.machines()).map(({ state }) => state)).toEqual(['active']);
});

test('keeps what a quota granted, reports the rest, backs off, and still shrinks', async () => {
  const world = await newWorld();
  intercept(world.cloud, 'create', (proceed) => {
    if (granted++ >= 2) throw new IaasError('quota', 'server limit reached');
    return proceed();
  });
  let granted = 0;
  world.cluster.setLoad('web', 20);
  await world.pass();
  const [event] = await world.history();
  expect(event).toMatchObject({ partial: true, error: expect.stringMatching(/3 of 5 failed.*quota: server limit/) });
  expect(await world.machines()).toHaveLength(2);

  const waiting = await world.pass();
  expect([waiting.actions, granted]).toEqual([[], 5]);
  expect(waiting.codes).toContain('backing-off');

  world.cluster.setLoad('web', 1);
  await world.pass();
  expect(world.cloud.machines.size).toBe(1);
});

test('goes on to another template in the same pass when one is sold out, and avoids it for a while', async () => {
  const templates = ['a', 'b'].map((zone) => ({ iaas: 'sim', type: 'small', zone }));
  const world = await newWorld({ rule: { templates } });
  const tried: unknown[] = [];
  intercept(world.cloud, 'create', (proceed, { template }) => {
    tried.push(template.zone);
    if (template.zone === 'a') throw new IaasError('capacity', 'sold out');
    return proceed();
  });
  expect((await world.pass()).errors).toEqual([]);
  world.cluster.setLoad('web', 8);
  await world.pass();
  expect(tried).toEqual(['a', 'b', 'b']);
  expect((await world.machines()).map(({ metadata }) => metadata.zone)).toEqual(['b', 'b']);
});

test('folds a failure that repeats into one event, however many machines it hits', async () => {
  const world = await newWorld();
  intercept(world.cloud, 'create', () => Promise.reject(new IaasError('fatal', 'image not found')));
  for (const units of [1, 1, 8, 40]) {
    world.cluster.setLoad('web', units);
    await world.pass();
    await world.endBackoffs();
  }
  expect(await world.history()).toEqual([expect.objectContaining({ repeats: { count: 3, since: expect.any(Date) } })]);
  expect(await world.machines()).toEqual([]);
});

test('stops renting for a unit that two new nodes had room for and did not get, and still grows for others', async () => {
  const world = await newWorld({ rule: { minNodes: 0, scaleDownAfter: '1h' } });
  Object.assign(world.cluster, { place: () => false });
  world.cluster.pendingOf('web').push({ id: 'needs-28-volumes' });
  let last;
  for (let round = 0; round < 5; round++) {
    last = await world.pass();
    await world.ledger.updateMany({}, { $set: { joinedAt: new Date(0) } });
  }
  expect(world.cloud.machines.size).toBe(2);
  expect(last?.visits[0].reasons.map(({ message }) => message).join()).toMatch(/needs-28-volumes/);

  world.cluster.setLoad('web', 10);
  await world.pass();
  expect(world.cloud.machines.size).toBe(3);
});

test('fills in user-data, and keeps it and the secrets out of events and logs even if the cloud quotes them', async () => {
  const userData =
    'join {{secrets.token}} as {{poolscale.name}} in {{ poolscale.pool }} on {{ v1.region }} pasted-key-5555';
  const world = await newWorld({
    config: { secrets: { token: 'hush-$&-1234' } },
    rule: { templates: [{ iaas: 'sim', userData }] },
  });
  const sent: unknown[] = [];
  intercept(world.cloud, 'create', (_, request) => {
    sent.push(request.userData?.replace(request.name, 'NAME'));
    throw new IaasError('fatal', `bad user-data: ${request.userData}`);
  });
  expect((await world.pass()).errors).toEqual([expect.stringContaining('bad user-data: [redacted]')]);
  expect(sent).toEqual(['join hush-$&-1234 as NAME in web on {{ v1.region }} pasted-key-5555']);
  const stored = [
    await world.events.find().toArray(),
    await world.ledger.find().toArray(),
    await world.pools.find().toArray(),
  ];
  expect(JSON.stringify([stored, world.logs])).not.toMatch(/hush|pasted-key/);
});

test('rents nothing when user-data names a secret that the config lacks', async () => {
  const world = await newWorld({
    config: { secrets: { token: 'hush-1234' } },
    rule: { templates: [{ iaas: 'sim', userData: '{{secrets.tokn}}' }] },
  });
  expect((await world.pass()).errors).toEqual([expect.stringContaining('did you mean "token"')]);
  expect([world.cloud.machines.size, await world.machines()]).toEqual([0, []]);
});

test('a cancel destroys the machines that have not joined', async () => {
  const world = await newWorld();
  world.cluster.options.bootMs = Infinity;
  world.cluster.setLoad('web', 8);
  const { done } = await world.startPass();
  await eventually('both are rented', () => world.cloud.machines.size === 2);
  const [{ _id }] = await world.history();
  await world.app.history.cancel(_id.toHexString(), 'an operator');
  expect((await done).errors).toEqual([expect.stringContaining('cancelled by an operator')]);
  expect([world.cloud.machines.size, await world.machines()]).toEqual([0, []]);
});
