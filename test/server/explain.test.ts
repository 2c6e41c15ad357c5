import { describe, expect, test } from 'vitest';
import { runReportedPass } from '../../src/scaler/pass.js';
import { planPool } from '../../src/scaler/plan/index.js';
import { preview } from '../../src/scaler/preview.js';
import { useServedWorlds } from '../support/server.js';
import { hang, type Served } from '../support/troubles.js';
import { intercept, retouch } from '../support/world.js';

const newWorld = useServedWorlds();
const explain = async (world: Served, name: string) => (await world.get(`/api/explain/${encodeURIComponent(name)}`))[0];
const nextOf = async (world: Served, name: string) =>
  (await explain(world, name)).next.map(({ message }: { message: string }) => message).join(' ');
const DATA = { id: 'db-1', localData: true, pinnedBecause: 'has the local volume pgdata' };

describe('a node', () => {
  test('tells why it was rented, what it runs and at what load it can go, by any of its names', async () => {
    const world = await newWorld();
    world.cluster.setLoad('web', 7);
    await world.settle();
    const [{ id, name, units }] = world.cluster.nodesOf('web');
    const [event] = await world.history();
    expect(await explain(world, id)).toMatchObject({
      kind: 'node',
      name,
      summary: `Node ${name} is ready, and runs ${units.length} units.`,
      origin: expect.stringMatching(
        /^Rented .* ago \(sim small\), at 0.006 EUR an hour\. The pool has 7 units and no node/,
      ),
      event: event._id.toHexString(),
    });
    expect(await nextOf(world, name)).toMatch(/load needs it\. .* 7 of 8 slots .* once the pool is down to 2 units\.$/);
    world.cluster.setLoad('web', 3);
    expect(planPool((await preview(world.app))[0].snapshot!).surplus).toBe(false);
    world.cluster.setLoad('web', 2);
    expect(planPool((await preview(world.app))[0].snapshot!).surplus).toBe(true);
  });

  test('that is surplus tells when it goes, and one with data what holds it and what would be lost', async () => {
    const world = await newWorld({ rule: { scaleDownAfter: '10m' } });
    const [spare, kept] = await world.withNodes(0, 1);
    kept.units.push(DATA);
    await world.settle();
    expect(await nextOf(world, spare.name)).toMatch(/can spare it\. .* with (10m|9m\d+s) to go/);
    expect(await nextOf(world, kept.name)).toMatch(/^It stays, as it runs db-1, which has the local volume pgdata/);
    expect((await explain(world, kept.name)).losses).toEqual([
      'db-1, which has the local volume pgdata',
      `1 running unit: ${kept.units[0].id}`,
      'the local data on its disk',
    ]);
    expect(await nextOf(world, 'db-1')).toBe(
      'It has the local volume pgdata, so it is never moved and keeps its node.',
    );
  });

  test('that is unready tells when it is replaced, and one that is closed how to open it', async () => {
    const world = await newWorld({ rule: { minNodes: 2, maxNodes: 2, repairAfter: '1h' } });
    const [down, closed] = await world.withNodes(0, 0);
    await world.send('POST', `/api/machines/${closed.name}/cordon`);
    retouch(world, ({ id }) => (id === down.name ? { state: 'unready', problem: 'no heartbeat' } : {}));
    await world.settle();
    expect(await nextOf(world, down.name)).toMatch(/unready \(no heartbeat\)\. .* replaced in (1h|59m)/);
    expect(await nextOf(world, closed.name)).toContain(`"poolscale machine uncordon ${closed.name}" opens it`);
  });

  test('of a cluster that is away is not called empty', async () => {
    const world = await newWorld();
    const [{ name }] = await world.withNodes(3);
    await world.settle();
    intercept(world.cluster, 'observe', () => Promise.reject(new Error('refused')));
    await world.settle();
    expect(await explain(world, name)).toMatchObject({
      summary: `Node ${name} can't be seen, and what it runs is unknown.`,
      losses: ['the work that it ran when it was last seen'],
    });
  });

  test('of a cluster that hangs is given with its age, and so is what would be lost with it', async () => {
    const world = await newWorld();
    const [{ name }] = await world.withNodes(0);
    await world.settle();
    expect((await explain(world, name)).losses).toEqual([]);
    const answer = await hang(world, 'web');
    const { summary, losses, next } = await explain(world, name);
    await answer();
    expect(summary).toMatch(/^As read \S+ ago: Node /);
    expect([losses, next[0].code]).toEqual([[expect.stringContaining('since it was read')], 'stale']);
  });

  test("whose units can't be read is not said to hold nothing", async () => {
    const world = await newWorld();
    const [{ name }] = await world.withNodes(0);
    await world.settle();
    retouch(world, () => ({ units: null }));
    await world.settle();
    expect((await explain(world, name)).losses).toEqual(["whatever it runs, which can't be read"]);
  });

  test('goes by its host name in reasons, events and lists, where its id is opaque', async () => {
    const world = await newWorld({ rule: { scaleDownAfter: '10m' } });
    const [spare, busy] = await world.withNodes(1, 1);
    retouch(world, ({ id }) => ({ name: id === spare.name ? 'alpha' : 'beta' }));
    await world.settle();
    const { reasons, nodeList } = await world.get('/api/pools/web');
    expect(JSON.stringify(reasons)).toMatch(/(alpha|beta) first/);
    expect(JSON.stringify(reasons)).not.toMatch(new RegExp(`${spare.name}|${busy.name}`));
    expect(nodeList.map(({ name }: { name: string }) => name).sort()).toEqual(['alpha', 'beta']);
    const { event } = (await world.send('POST', `/api/machines/${spare.name}/drain`)).body;
    expect((await world.get(`/api/events/${event}`)).names).toEqual({ [spare.name]: 'alpha', [busy.name]: 'beta' });
  });
});

test('each waiting unit has its own cause, and a service gathers them', async () => {
  const world = await newWorld({ rule: { maxNodes: 1 } });
  world.cluster.setLoad('web', 5, { app: 'shop' });
  world.cluster
    .pendingOf('web')
    .push({ id: 'x9', name: 'shop.big', app: 'shop', memory: 2 ** 40, waitsBecause: 'no memory' });
  await world.settle();
  const [waiting] = world.cluster.pendingOf('web');
  expect(await nextOf(world, waiting.id)).toContain('maxNodes is 1');
  expect(await nextOf(world, 'shop.big')).toMatch(/^No node could hold it: .* Its scheduler says: no memory\.$/);
  const { summary, next } = await explain(world, 'shop');
  expect(summary).toMatch(/^Service shop has 4 running units \(4 on web-\w+\), and 2 waiting\.$/);
  expect(next.map(({ code }: { code: string }) => code)).toEqual(['max-nodes', 'unplaceable', 'not-scaled']);
});

test('a pool that has not answered yet is not said to lack a rule', async () => {
  const world = await newWorld();
  const answer = await hang(world, 'web');
  await runReportedPass(world.app, { patient: false });
  const next = await nextOf(world, 'web');
  await answer();
  expect(next).not.toContain('no rule');
});

test('an unknown name is refused with the nearest', async () => {
  const world = await newWorld();
  world.cluster.setLoad('web', 1, { app: 'shop' });
  await world.settle();
  const { status, body } = await world.send('GET', '/api/explain/shpo');
  expect([status, body.error]).toEqual([404, expect.stringContaining('did you mean "shop"?')]);
});

test('a pool of 1,000 nodes is paged and searched, and its waiting units come in groups', async () => {
  const world = await newWorld({ rule: { maxNodes: 1000 } });
  const unitsOf = (name: string, length: number) =>
    Array.from({ length }, (_, n) => ({ id: `${name}-u${n}`, name: n === 0 ? 'agent' : undefined, app: 'shop' }));
  const nodes = Array.from({ length: 1000 }, (_, n) => ({ id: `n${n}`, state: 'ready', units: unitsOf(`n${n}`, 4) }));
  const pending = unitsOf('waiting', 5000);
  intercept(world.cluster, 'observe', () => ({ pools: ['web'], read: async () => ({ nodes, pending }) }));
  await world.settle();
  const { text, body } = await world.send('GET', '/api/pools/web?offset=25&limit=25');
  expect(body).toMatchObject({ nodeCount: 1000, waitingGroups: [{ count: 5000, blockedBy: { code: 'max-nodes' } }] });
  expect([body.nodeList.length, body.nodeList[0].id, text.match(/waiting-u/g)!.length < 250]).toEqual([
    25,
    'n25',
    true,
  ]);
  expect(await world.get('/api/explain/agent')).toHaveLength(50);
  expect(await world.get('/api/pools/web?search=N731-u2')).toMatchObject({ nodeCount: 1, nodeList: [{ id: 'n731' }] });
});
