import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, test } from 'vitest';
import { SIMULATED_TYPES } from '../../src/backtest/sim/cloud.js';
import { IaasError } from '../../src/plugin/errors.js';
import { addMachine } from '../../src/scaler/operator/add.js';
import { pause, resume } from '../../src/scaler/operator/pause.js';
import { preview } from '../../src/scaler/preview.js';
import { sizeKey } from '../../src/scaler/read/learnt.js';
import { intercept, retouch, useWorlds, type World } from '../support/world.js';

const GIB = 2 ** 30;
const newWorld = useWorlds();
const BOTH = [
  { iaas: 'sim', type: 'large' },
  { iaas: 'sim', type: 'small' },
];
const BY_MEMORY = { maxContainerCount: undefined, maxMemoryRatio: 1, spareMemory: 0, minNodes: 0, templates: BOTH };
const typesIn = ({ cloud }: World) => [...cloud.machines.values()].map(({ type }) => type).sort();
const hoursAgo = (hours: number) => new Date(Date.now() - hours * 3600_000);

describe('from zero', () => {
  test('a new process knows what a node really offered and what its daemons took', async () => {
    const world = await newWorld({ rule: BY_MEMORY });
    retouch(world, ({ id, units, memory }) => ({
      memory: memory! - GIB / 2,
      units: [...units!, { id: `agent-${id}`, daemon: true, memory: GIB / 2 }],
    }));
    world.cluster.setLoad('web', 1, { memory: GIB });
    await world.pass();
    await world.pass();
    world.cluster.setLoad('web', 0);
    await world.pass();
    expect(typesIn(world)).toEqual([]);

    world.cluster.setLoad('web', 1, { memory: 3.25 * GIB });
    await world.pass();
    expect(typesIn(world)).toEqual(['large']);
  });

  test('templates that give their size by a driver’s own key are learnt apart, but not by zone', () => {
    const keyOf = (flavor: string, zone: string) => sizeKey({ iaas: 'own', flavor, zone });
    expect(keyOf('small', 'a')).not.toBe(keyOf('large', 'a'));
    expect(keyOf('small', 'a')).toBe(keyOf('small', 'b'));
  });

  test('a schedule opens early by the boot time that was seen and one interval', async () => {
    const world = await newWorld({ config: { waitNewNode: '4m' } });
    const bootTime = async () => (await preview(world.app))[0].snapshot?.bootTime;
    expect(await bootTime()).toBe(300);
    await world.pass();
    await world.ledger.updateMany({}, { $set: { createdAt: new Date(0), joinedAt: new Date(90_000) } });
    expect(await bootTime()).toBe(150);
    await world.ledger.updateMany({}, { $set: { joinedAt: new Date(5 * 3600_000) } });
    expect(await bootTime()).toBe(300);
  });
});

describe('demand', () => {
  const printing = (text: string) => ({ command: [process.execPath, '-e', `console.log(${JSON.stringify(text)})`] });
  const withDemand = (web: object) => newWorld({ rule: { minNodes: 0 }, config: { demand: { web } } });

  test.each([
    ['9', undefined],
    ['\uFEFF 8.5\r\n', undefined],
    ['{"data":{"result":[{"value":[1,"9"]}]}}', 'data.result.0.value.1'],
    ['[1,2,3,4,5,6,7,8,9]', undefined],
  ])('%j is nine pending units', async (text, field) => {
    const world = await withDemand({ ...printing(text), field });
    expect((await world.pass()).errors).toEqual([]);
    expect(world.cloud.machines.size).toBe(3);
  });

  test.each([
    [printing(''), /its reply is ""; it must be a number/],
    [printing('-1'), /must be a number from 0/],
    [printing('{"waiting":3}'), /set field/],
    [{ ...printing('{"waiting":null}'), field: 'waiting' }, /no number from 0 and no list at field waiting/],
    [{ command: [process.execPath, '-e', 'console.log(0); process.exit(3)'] }, /exited with 3/],
  ])('a failed read removes nothing and restarts the wait: %#', async (web, message) => {
    const world = await withDemand(web);
    await world.withNodes(0);
    await world.pools.updateOne({ _id: 'web' }, { $set: { surplusSince: hoursAgo(1) } }, { upsert: true });
    expect((await world.pass()).errors).toEqual([expect.stringMatching(message)]);
    expect(world.cloud.machines.size).toBe(1);
    expect((await world.pools.findOne({ _id: 'web' }))?.surplusSince).toBeUndefined();
  });

  test('a url gets its headers, and its failure shows no part of it', async () => {
    const server = createServer((request, response) => {
      response.statusCode = request.headers.authorization === 'Bearer right-token' ? 200 : 401;
      response.end('5');
    });
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/?key=in-the-url`;
    try {
      const right = await withDemand({ url, headers: { authorization: 'Bearer right-token' } });
      await right.pass();
      expect(right.cloud.machines.size).toBe(2);
      const wrong = await withDemand({ url });
      expect((await wrong.pass()).errors).toEqual([
        'stale: demand could not be read: its url answered with status 401',
      ]);
    } finally {
      server.closeAllConnections();
      server.close();
    }
  });
});

describe('maxHourlyCost', () => {
  test('holds for a fallback and for an operator', async () => {
    const world = await newWorld({ rule: { templates: BOTH, maxHourlyCost: 0.045 } });
    intercept(world.cloud, 'create', (proceed, { template }) => {
      if (template.type === 'small') throw new IaasError('capacity', 'sold out');
      return proceed();
    });
    world.cluster.setLoad('web', 20);
    await world.pass();
    expect(typesIn(world)).toEqual(['large', 'large']);
    await expect(addMachine(world.app, { pool: 'web', wanted: { type: 'large' } })).rejects.toThrow(
      'would cost 0.06 an hour and maxHourlyCost is 0.045',
    );
  });

  test('a machine keeps its price when its type leaves the catalogue', async () => {
    const world = await newWorld({ rule: { templates: BOTH, maxHourlyCost: 1 } });
    await world.pass();
    await world.pass();
    intercept(world.cloud, 'describe', (_, { type }) =>
      type === 'small' ? { unavailable: 'withdrawn' } : SIMULATED_TYPES.large,
    );
    world.cluster.setLoad('web', 5);
    await world.pass();
    expect(typesIn(world)).toEqual(['large', 'small']);
  });
});

describe('repair', () => {
  /** Two nodes, of which the first has been unready for an hour. */
  async function withDeadNode(held: object = {}, whileAlive: object = {}) {
    const world = await newWorld({ rule: { minNodes: 2 } });
    const [sick] = await world.withNodes(1, 3);
    Object.assign(sick.units[0], held);
    const undo = retouch(world, () => whileAlive);
    await world.pass();
    undo();
    const revive = retouch(world, ({ id }) => (id === sick.name ? { state: 'unready', units: null } : {}));
    await world.pass();
    await world.ledger.updateOne({ _id: sick.name }, { $set: { unreadySince: hoursAgo(1), deadSince: hoursAgo(1) } });
    return { world, sick, revive };
  }

  test('a dead node is destroyed after its replacement has joined', async () => {
    const { world, sick } = await withDeadNode();
    expect((await world.pass()).errors).toEqual([]);
    expect((await world.history()).map(({ action }) => action)).toEqual(['add', 'remove']);
    expect(world.cloud.machines.size).toBe(2);
    expect([world.cloud.machines.has(sick.id), world.cluster.nodes.has(sick.id)]).toEqual([false, false]);
  });

  test('one that comes back at the last moment is put back into service', async () => {
    const { world, sick, revive } = await withDeadNode();
    intercept(world.cluster, 'cordon', (proceed) => (revive(), proceed()));
    expect((await world.pass()).errors).toEqual([expect.stringContaining('it has come back')]);
    expect([world.cloud.machines.has(sick.id), sick.cordoned]).toEqual([true, false]);
  });

  test('one that turns out to be protected at the last moment is kept', async () => {
    const { world, sick } = await withDeadNode();
    intercept(world.cluster, 'cordon', (proceed) => (retouch(world, () => ({ keep: 'is a manager' })), proceed()));
    expect((await world.pass()).errors).toEqual([expect.stringContaining('it is a manager')]);
    expect(world.cloud.machines.has(sick.id)).toBe(true);
  });

  test.each([
    ['held local data', { localData: true }, {}],
    ['was protected', {}, { keep: 'is a manager' }],
  ])('one that %s when it was last seen is reported and kept', async (_, held, whileAlive) => {
    const { world, sick } = await withDeadNode(held, whileAlive);
    expect((await world.pass()).codes).toContain('not-replaced');
    expect(world.cloud.machines.has(sick.id)).toBe(true);
  });
});

test('an old node is replaced with no unit left waiting', async () => {
  const world = await newWorld({ rule: { maxNodeAge: '1d' } });
  const [old] = await world.withNodes(4);
  await world.ledger.updateMany({}, { $set: { createdAt: hoursAgo(25) } });
  for (let pass = 0; pass < 3; pass++) await world.pass();
  expect((await world.history()).map(({ action, reasons }) => `${action} ${reasons[0].code}`)).toEqual([
    'add age',
    'remove age',
  ]);
  expect([world.cloud.machines.has(old.id), world.loads()]).toEqual([false, [4]]);
});

test('a dear node is consolidated once, across processes', async () => {
  const world = await newWorld({ rule: { ...BY_MEMORY, consolidate: true } });
  world.cluster.setLoad('web', 4, { memory: 3.5 * GIB });
  await world.pass();
  expect(typesIn(world)).toEqual(['large']);
  world.cluster.setLoad('web', 1);
  for (let pass = 0; pass < 4; pass++) await world.pass();
  expect((await world.history()).map(({ action }) => action)).toEqual(['add', 'add', 'remove']);
  expect([typesIn(world), world.loads()]).toEqual([['small'], [1]]);
  expect((await world.pools.findOne({ _id: 'web' }))?.consolidatedAt).toBeInstanceOf(Date);
});

describe('pause', () => {
  test('stops one pool, or all, until it is resumed', async () => {
    const world = await newWorld();
    await world.setRule({ pool: 'other' });
    const pools = async () => (await world.machines()).map(({ pool }) => pool).sort();
    await pause(world.app);
    await pause(world.app, 'web');
    expect((await world.pass()).codes).toContain('paused');
    expect(await pools()).toEqual([]);
    await expect(resume(world.app, 'web')).rejects.toThrow('every pool is paused');

    await resume(world.app);
    await pause(world.app, 'web');
    await world.pass();
    expect(await pools()).toEqual(['other']);
    expect(await resume(world.app, 'web')).toEqual({ pool: 'web', paused: false, changed: true });
    await world.pass();
    expect(await pools()).toEqual(['other', 'web']);
  });

  test('refuses a pool that does not exist', async () => {
    const { app } = await newWorld();
    await expect(pause(app, 'wbe')).rejects.toThrow('there is no pool wbe; the pools are: web');
  });

  test('warns of a name that only the default rule would serve', async () => {
    const world = await newWorld();
    await world.setRule({ pool: '*' });
    const warning = 'pool wbe has no rule of its own and no machine, so check its name; those that have are: web';
    expect(await resume(world.app, 'wbe')).toEqual({ pool: 'wbe', paused: false, changed: false, warning });
    expect(await pause(world.app, 'wbe')).toEqual({ pool: 'wbe', paused: true, changed: true, warning });
    expect(await pause(world.app, 'web')).toEqual({ pool: 'web', paused: true, changed: true });
  });
});
