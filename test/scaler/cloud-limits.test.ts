import { expect, test } from 'vitest';
import { SimulatedCloud } from '../../src/backtest/sim/cloud.js';
import { Cloud } from '../../src/iaas/cloud.js';
import { IaasError } from '../../src/plugin/errors.js';
import type { ObserveRequest } from '../../src/provision/provisioner.js';
import { runPass } from '../../src/scaler/pass.js';
import { systemClock } from '../../src/util/clock.js';
import { hetzner, OURS, TEMPLATE } from '../iaas/hetzner/setup.js';
import { intercept, useWorlds } from '../support/world.js';

const newWorld = useWorlds();

/** The scaler on the Hetzner driver, whose servers join the simulated cluster. */
async function onHetzner(rule = {}) {
  const { cloud: standIn, driver, clock } = await hetzner();
  const world = await newWorld({
    rule: { keepPaidHour: false, templates: [TEMPLATE], ...rule },
    iaas: () => ({ hz: driver }),
  });
  intercept(world.cluster, 'observe', (proceed) => {
    world.cloud.machines.clear();
    for (const { id, name, labels } of standIn.servers)
      world.cloud.machines.set(String(id), { id: String(id), name, labels, state: 'running', addresses: {} });
    return proceed();
  });
  return { world, standIn, driver, clock };
}

test("an idle hour with 200 machines takes under a tenth of Hetzner's hourly allowance", async () => {
  const { world, standIn, driver, clock } = await onHetzner({ minNodes: 200, maxNodes: 200 });
  for (let i = 0; i < 200; i++) standIn.addServer({ labels: OURS });
  await world.pass();
  await world.pass();
  expect(await world.ledger.countDocuments({ state: 'active' })).toBe(200);

  const scope = { installation: 'test', clock, signal: world.app.shutdown };
  const clouds = new Map([['hz', new Cloud({ driver, defaults: {} }, scope)]]);
  const context = { ...world.app, clock, clouds };
  let listing: Promise<unknown> | undefined;
  intercept(driver, 'list', (proceed) => (listing = proceed()));
  standIn.requests.length = 0;
  for (let pass = 0; pass < 360; pass++) {
    expect(await runPass(context, { patient: false })).toMatchObject([{ actions: [], errors: [] }]);
    // A pass does not wait for a listing, and the clock must not outrun one.
    await listing;
    clock.advance(10_000);
  }
  expect(standIn.requests.length).toBeLessThan(360);
  expect(standIn.requestsTo('GET /servers').length).toBeGreaterThan(100);
}, 400_000);

test('being throttled is neither a missing machine nor a stock-out', async () => {
  const { world, standIn } = await onHetzner({ templates: [TEMPLATE, { ...TEMPLATE, type: 'cx42' }] });
  await world.withNodes(1, 0);
  standIn.fail(/./, 'rate_limit_exceeded', Infinity);
  expect(await world.pass()).toMatchObject({ actions: [], errors: [expect.stringContaining('iaas hz')] });
  expect(await world.machines()).toMatchObject(Array(2).fill({ state: 'active' }));

  standIn.clearFaults();
  standIn.fail('POST /servers', 'rate_limit_exceeded', 2);
  world.cluster.setLoad('web', 12);
  expect((await world.pass()).errors).toEqual([]);
  expect(standIn.servers.map(({ type }) => type)).toEqual(Array(3).fill('cx32'));
});

test('a pool whose type is withdrawn reports it, rents its other type and still manages its nodes', async () => {
  const old = { ...TEMPLATE, type: 'cx22' };
  const { world, standIn, clock } = await onHetzner({ templates: [old, TEMPLATE] });
  await world.setRule({ pool: 'api', templates: [TEMPLATE] });
  await world.setRule({ pool: 'stuck', minNodes: 0, templates: [old] });
  await world.pass();
  const typesOf = (pool: string) =>
    standIn.servers.filter(({ labels }) => labels['poolscale-pool'] === pool).map(({ type }) => type);
  expect(typesOf('web')).toEqual(['cx22']);

  standIn.catalogue.server_types = standIn.catalogue.server_types.filter(({ name }) => name !== 'cx22');
  clock.advance(3600_000);
  for (const pool of ['api', 'stuck', 'web']) world.cluster.setLoad(pool, 8);
  const { visits, errors } = await world.pass();
  expect([errors, ...['api', 'stuck', 'web'].map(typesOf)]).toEqual([[], ['cx32', 'cx32'], [], ['cx22', 'cx32']]);
  expect(visits.map(({ reasons }) => JSON.stringify(reasons).includes('no server type cx22'))).toEqual([
    false,
    true,
    true,
  ]);

  await world.setRule({ minNodes: 0, keepPaidHour: false, templates: [old, TEMPLATE] });
  world.cluster.setLoad('web', 0);
  await world.pass();
  expect(typesOf('web')).toEqual([]);
});

test('after a quota error only templates of another account are tried, and what was granted is kept', async () => {
  const templates = [
    { iaas: 'full', type: 'small', zone: 'a', pricePerHour: 1 },
    { iaas: 'full', type: 'large', zone: 'a', pricePerHour: 2 },
    { iaas: 'sim', type: 'small', zone: 'a', pricePerHour: 3 },
  ];
  const full = new SimulatedCloud(systemClock);
  const world = await newWorld({ rule: { templates }, iaas: (sim) => ({ sim, full }) });
  const asked: unknown[] = [];
  intercept(full, 'create', async (_, request) => {
    if (asked.push(request.template.type) > 2) throw new IaasError('quota', 'server limit reached');
    const machine = await world.cloud.create(request);
    full.machines.set(machine.id, machine);
    return machine;
  });
  world.cluster.setLoad('web', 20);
  await world.pass();
  const { codes } = await world.pass();
  expect((await world.machines()).map(({ iaas }) => iaas).sort()).toEqual(['full', 'full', 'sim', 'sim', 'sim']);
  expect([asked, codes]).toEqual([Array(5).fill('small'), expect.arrayContaining(['backing-off'])]);
});

test('a delete that is retried three times costs no second machine, and nodes that must stay are never drained', async () => {
  const { world, standIn } = await onHetzner({ minNodes: 0 });
  const [guarded, manager, ownHost, victim] = await world.withNodes(0, 0, 0, 0);
  standIn.servers.find(({ name }) => name === guarded.name)!.protected = true;
  const keeps = { [manager.name]: 'is a manager', [ownHost.name]: 'runs poolscale' };
  const observe = world.cluster.observe.bind(world.cluster);
  world.cluster.observe = async (request: ObserveRequest) => {
    const view = await observe(request);
    for (const node of (await view.read('web')).nodes) node.keep = keeps[node.id];
    return view;
  };
  const closed: string[] = [];
  intercept(world.cluster, 'cordon', (proceed, { id }) => (closed.push(id), proceed()));
  standIn.fail(/^DELETE/, 'server_error', 2);
  standIn.loseReply(/^DELETE/);
  await world.pass();
  await world.pass();
  expect(closed).toEqual([victim.name]);
  expect(standIn.requestsTo(/^DELETE/).map(({ path }) => path)).toEqual(Array(4).fill(`/servers/${victim.id}`));
  expect(standIn.servers.map(({ name }) => name).sort()).toEqual([guarded.name, manager.name, ownHost.name].sort());
});
