import { expect, test } from 'vitest';
import { useServedWorlds } from '../support/server.js';
import { eventually } from '../support/wait.js';
import { intercept } from '../support/world.js';

const newWorld = useServedWorlds();
const TOKEN = 'a-token-of-the-whole-api';
const as = (token: string) => ({ authorization: `Bearer ${token}` });

test('a machine is closed, opened, drained and replaced', async () => {
  const world = await newWorld({ rule: { minNodes: 2 } });
  const [first] = await world.withNodes(1, 1);
  const order = async (verb: string, id = first.name) =>
    (await world.send('POST', `/api/machines/${id}/${verb}`)).status;
  const idle = () => eventually('the end', async () => !(await world.events.findOne({ running: true })));

  expect([await order('cordon'), first.cordoned]).toEqual([200, true]);
  await idle();
  expect([await order('uncordon'), first.cordoned]).toEqual([200, false]);
  await idle();
  expect([await order('cordon', 'nobody'), await order('drain')]).toEqual([404, 200]);
  await eventually('it is empty', () => first.units.length === 0);
  await idle();
  expect(await order('replace')).toBe(200);
  await eventually('it is gone', async () => (await world.settle(), !world.cluster.nodes.has(first.id)));
});

test("a machine's own token gives notice for that machine, and is good for nothing else", async () => {
  const templates = [{ iaas: 'sim', type: 'small', userData: '{{poolscale.noticeToken}}' }];
  const world = await newWorld({ token: TOKEN, rule: { templates } });
  const tokens = new Map<string, string>();
  intercept(world.cloud, 'create', (proceed, { name, userData = '' }) => (tokens.set(name, userData), proceed()));
  const [first, second] = await world.withNodes(4, 4);
  const own = as(tokens.get(first.name) ?? '');
  const post = async (path: string, headers = {}) =>
    (await world.send('POST', `/api/machines/${path}`, {}, headers)).status;

  expect([
    await post(`${first.name}/interruption`),
    await post(`${second.name}/interruption`, own),
    await post('nobody/interruption', own),
    await post(`${first.name}/cordon`, own),
    (await world.send('GET', '/api/pools', undefined, own)).status,
  ]).toEqual([401, 401, 401, 401, 401]);
  expect(JSON.stringify([await world.machines(), await world.history(), world.logs])).not.toContain(
    tokens.get(first.name),
  );

  expect(await post(`${first.name}/interruption`, own)).toBe(200);
  await eventually('it is replaced', async () => (await world.settle(), !world.cluster.nodes.has(first.id)));
  expect(world.loads()).toEqual([4, 4]);
  expect(await post(`${second.name}/interruption`, as(TOKEN))).toBe(200);
  await eventually('it is replaced', async () => (await world.settle(), !world.cluster.nodes.has(second.id)));
});

test('new machines that keep giving notice are disbelieved', async () => {
  const world = await newWorld();
  const nodes = await world.withNodes(4, 4, 4, 4, 4, 4);
  await world.pools.updateOne({ _id: 'web' }, { $set: { paused: { by: 'test', at: new Date() } } }, { upsert: true });
  const statuses = [];
  for (const { name } of nodes)
    statuses.push((await world.send('POST', `/api/machines/${name}/interruption`, {})).status);
  expect(statuses).toEqual([200, 200, 200, 200, 200, 409]);
});

test('a rollout is ordered and cancelled, and shows in the metrics with the cost', async () => {
  const world = await newWorld({ rule: { maxHourlyCost: 0.006 } });
  const [only] = await world.withNodes(4);
  await world.setRule({ maxHourlyCost: 0.006, templates: [{ iaas: 'sim', type: 'small', image: 'new' }] });
  await world.elapse(3600);
  await world.settle();

  const roll = async (method: string, pool = 'web') => world.send(method, `/api/pools/${pool}/roll`);
  expect((await roll('POST')).body).toEqual({ pool: 'web', state: 'rolling', outdated: [only.name] });
  expect([(await roll('DELETE')).body.state, (await roll('POST', 'none')).status]).toEqual(['stopped', 404]);
  const { text } = await world.send('GET', '/metrics');
  expect(text).toContain('poolscale_pool_outdated_machines{pool="web"} 1');
  expect(text).toMatch(/poolscale_pool_month_cost\{pool="web",currency="EUR"\} 0\.0/);
  expect(await world.get('/api/cost?pool=web')).toMatchObject([{ currency: 'EUR', spent: expect.closeTo(0.006, 3) }]);
  expect(await world.get('/api/pools/web/offers')).toMatchObject([{ type: 'small', pricePerHour: 0.006 }]);
});
