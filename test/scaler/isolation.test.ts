import { describe, expect, test } from 'vitest';
import { SimulatedCloud } from '../../src/backtest/sim/cloud.js';
import { ownershipLabels } from '../../src/model/labels.js';
import { runDaemon } from '../../src/scaler/daemon.js';
import { addMachine } from '../../src/scaler/operator/add.js';
import { pause } from '../../src/scaler/operator/pause.js';
import { systemClock } from '../../src/util/clock.js';
import { eventually } from '../support/wait.js';
import { intercept, useWorlds } from '../support/world.js';

const newWorld = useWorlds();

describe("a cloud whose list hangs holds up no other cloud's pool", () => {
  async function withHungCloud() {
    const hung = new SimulatedCloud(systemClock);
    intercept(hung, 'list', () => new Promise(() => undefined));
    const world = await newWorld({ config: { interval: 0.05 }, iaas: (sim) => ({ sim, hung }) });
    await world.setRule({ pool: 'jobs', templates: [{ iaas: 'hung' }] });
    return world;
  }

  test('in the daemon, however many passes go by', async () => {
    const world = await withHungCloud();
    const { app, stop } = await world.instance();
    let visits = 0;
    app.news.on('visited', () => visits++);
    void runDaemon(app);
    await eventually('more passes than may run at once', () => visits > 30, 30_000);
    world.cluster.setLoad('web', 8);
    await eventually('the pool grows', () => world.cloud.machines.size === 2, 30_000);
    stop();
  });

  test('in a single pass over that pool', async () => {
    const world = await withHungCloud();
    expect((await world.pass('web')).errors).toEqual([]);
    expect(world.cloud.machines.size).toBe(1);
  }, 30_000);
});

describe('a rename in the config', () => {
  async function withNames() {
    const names = { iaas: 'sim', provisioner: 'sim', isSameAccount: true };
    const world = await newWorld({
      rule: { maxNodes: 8 },
      iaas: (cloud) => ({ [names.iaas]: names.isSameAccount ? cloud : new SimulatedCloud(systemClock) }),
      provisioners: (cluster) => ({ [names.provisioner]: cluster }),
    });
    await world.withNodes(4, 4, 4, 4);
    return { world, names };
  }

  test('of an IaaS is followed, so that the pool still shrinks', async () => {
    const { world, names } = await withNames();
    names.iaas = 'cloud';
    await world.setRule({ templates: [{ iaas: 'cloud', type: 'small' }] });
    world.cluster.setLoad('web', 2);
    expect((await world.watch(1)).errors).toEqual([]);
    expect(await world.machines()).toMatchObject([{ iaas: 'cloud', metadata: { iaas: 'cloud' } }]);
    expect(world.cloud.machines.size).toBe(1);
  });

  test('of a provisioner is followed, so that no node counts twice', async () => {
    const { world, names } = await withNames();
    names.provisioner = 'cluster';
    world.cluster.setLoad('web', 24);
    await world.watch(1);
    expect((await world.machines()).map(({ provisioner }) => provisioner)).toEqual(Array(6).fill('cluster'));
  });

  test('that no entry explains stops the pool, with the old name', async () => {
    const { world, names } = await withNames();
    Object.assign(names, { iaas: 'cloud', isSameAccount: false });
    await world.setRule({ templates: [{ iaas: 'cloud', type: 'small' }] });
    world.cluster.setLoad('web', 24);
    const { errors, actions } = await world.pass();
    expect([errors, actions]).toEqual([[expect.stringContaining('iaas sim is not in the config')], []]);
  });
});

describe("a pool's name", () => {
  test('with a control character, from the cluster, is an error and gets no machine', async () => {
    const world = await newWorld({ rule: { pool: '*' } });
    world.cluster.setLoad('ci\u001b[2J', 1);
    const { errors } = await world.pass();
    expect(errors).toEqual([expect.stringContaining('control character')]);
    expect(world.cloud.machines.size).toBe(0);
  });

  test("with a control character can't be paused", async () => {
    const world = await newWorld({ rule: { pool: '*' } });
    await expect(pause(world.app, 'a\nb')).rejects.toThrow('control character');
    expect(await world.pools.countDocuments()).toBe(0);
  });

  test('that is mistyped gets no machine by hand', async () => {
    const world = await newWorld();
    await expect(addMachine(world.app, { pool: 'wbe', wanted: {} })).rejects.toThrow('there is no pool wbe');
    expect(world.cloud.machines.size).toBe(0);
  });
});

test("another installation's drain, left unfinished in a ledger that was shared, destroys nothing", async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  const [theirs] = await world.withNodes(0, 2);
  theirs.cordoned = true;
  Object.assign(world.cloud.machines.get(theirs.id)!.labels, ownershipLabels('prod', 'web'));
  const unfinished = { installation: 'prod', state: 'draining', leaving: 'operator' } as const;
  await world.ledger.updateOne({ _id: theirs.name }, { $set: unfinished });
  await world.watch(2);
  expect(world.cloud.machines.has(theirs.id)).toBe(true);
  expect(await world.ledger.findOne({ _id: theirs.name })).toMatchObject({ state: 'released' });
});
