import { expect, test } from 'vitest';
import { ObjectId } from 'mongodb';
import { z } from 'zod';
import * as replies from '../../src/server/replies.js';
import { useServedWorlds } from '../support/server.js';
import { eventually } from '../support/wait.js';
import { intercept, retouch, WEB_RULE } from '../support/world.js';

const newWorld = useServedWorlds();

test('pools come from the latest pass, and asking for them reads no cluster and no cloud', async () => {
  const world = await newWorld({ rule: { maxNodes: 2 } });
  world.cluster.setLoad('web', 11);
  await world.settle();
  let reads = 0;
  intercept(world.cluster, 'observe', (proceed) => (reads++, proceed()));
  intercept(world.cloud, 'list', (proceed) => (reads++, proceed()));

  const [pool] = z.array(replies.poolReply).parse(await world.get('/api/pools'));
  expect(pool).toMatchObject({
    pool: 'web',
    size: 2,
    load: { units: 8, pending: 3, slots: 8 },
    costPerHour: { EUR: 0.012 },
    stuck: [{ code: 'max-nodes' }],
    lastDecision: { action: 'add', running: false },
  });
  const { nodeList, waiting } = replies.poolDetailReply.parse(await world.get('/api/pools/web'));
  expect(nodeList.map(({ units }) => units)).toEqual([4, 4]);
  expect(waiting.map(({ blockedBy }) => blockedBy.code)).toEqual(['max-nodes', 'max-nodes', 'max-nodes']);
  const load = replies.loadReply.parse(await world.get('/api/pools/web/load'));
  expect(load.at(-1)).toMatchObject({ units: 11, pending: 3, capacity: 8 });
  await world.send('GET', '/metrics');
  expect(reads).toBe(0);
});

test('a pool that cannot be read shows its error and no load, and one that is gone leaves the list', async () => {
  const world = await newWorld({ rule: { minNodes: 0 } });
  const undo = intercept(world.cluster, 'observe', () => Promise.reject(new Error('no route')));
  await world.settle();
  const [pool] = await world.get('/api/pools');
  expect(pool).toMatchObject({ stale: true, error: expect.stringContaining('no route') });
  expect(pool.load).toBeUndefined();
  const { text } = await world.send('GET', '/metrics');
  expect(text).toContain('poolscale_pool_error{pool="web"} 1');
  expect(text).not.toContain('poolscale_pool_units{');

  undo();
  await world.send('DELETE', '/api/rules/web');
  await eventually(
    'the pool is gone',
    async () => (await world.settle(), (await world.get('/api/pools')).length === 0),
  );
});

test('metrics count nodes, cost, passes and actions', async () => {
  const world = await newWorld({ rule: { maxNodes: 2 } });
  world.cluster.setLoad('web', 9);
  await world.settle();
  expect((await world.send('GET', '/metrics')).text.split('\n')).toEqual(
    expect.arrayContaining([
      'poolscale_pool_nodes{pool="web",state="ready"} 2',
      'poolscale_pool_pending_units{pool="web"} 1',
      'poolscale_pool_hourly_cost{pool="web",currency="EUR"} 0.012',
      'poolscale_pool_stuck{pool="web",reason="max-nodes"} 1',
      'poolscale_passes_total{outcome="ok"} 2',
      'poolscale_actions_total{pool="web",action="add",outcome="ok"} 1',
    ]),
  );
});

test('metrics count held machines and what they cost', async () => {
  const world = await newWorld();
  const [lost] = await world.withNodes(4, 4, 4, 4);
  retouch(world, ({ id }) => (id === lost.name ? null : {}));
  await world.settle();
  expect((await world.send('GET', '/metrics')).text.split('\n')).toEqual(
    expect.arrayContaining([
      'poolscale_pool_held_machines{pool="web"} 1',
      'poolscale_pool_held_hourly_cost{pool="web",currency="EUR"} 0.006',
      'poolscale_pool_open_breakers{pool="web"} 0',
    ]),
  );
});

test('a preview plans an unsaved rule and changes nothing', async () => {
  const world = await newWorld();
  await world.withNodes(4);
  const { body } = await world.send('POST', '/api/rules/web/preview', { ...WEB_RULE, minNodes: 3 });
  expect(z.array(replies.planReply).parse(body)).toMatchObject([{ pool: 'web', add: [{}, {}] }]);
  expect(await world.get('/api/rules/web')).toEqual(WEB_RULE);
  expect([world.cloud.machines.size, await world.events.countDocuments()]).toEqual([1, 0]);
});

test('the preview of the default rule covers the pools that have none of their own', async () => {
  const world = await newWorld();
  world.cluster.setLoad('other', 5);
  const { body } = await world.send('POST', '/api/rules/*/preview', { ...WEB_RULE, pool: undefined });
  expect(body).toMatchObject([{ pool: 'other', add: [{}, {}] }]);
});

test('rules are saved as JSON or YAML, listed with their defaults, and removed', async () => {
  const world = await newWorld();
  const yaml = { 'content-type': 'application/yaml' };
  const created = await world.send('PUT', '/api/rules/db', 'maxMemoryRatio: 0.8', yaml);
  expect(replies.savedReply.parse(created.body).result).toBe('created');
  expect((await world.send('PUT', '/api/rules/db', { maxMemoryRatio: 0.8 })).body.result).toBe('unchanged');
  expect(await world.get('/api/rules')).toMatchObject([{ pool: 'db', maxNodes: 20 }, { pool: 'web' }]);
  expect(await world.get('/api/events?pool=db')).toMatchObject([{ action: 'set', owner: 'api@127.0.0.1' }]);
  expect((await world.send('DELETE', '/api/rules/db')).status).toBe(200);
  expect((await world.send('DELETE', '/api/rules/db')).status).toBe(404);
});

test("a save with an old ETag does not undo another's change", async () => {
  const world = await newWorld();
  const etag = (await world.send('GET', '/api/rules/web')).headers.get('etag') ?? '';
  const save = (minNodes: number, headers: Record<string, string>) =>
    world.send('PUT', '/api/rules/web', { ...WEB_RULE, minNodes }, headers);
  expect((await save(2, { 'if-match': etag })).status).toBe(200);
  expect((await save(3, { 'if-match': etag })).status).toBe(412);
  expect((await save(3, { 'if-none-match': '*' })).status).toBe(412);
  expect((await world.get('/api/rules/web')).minNodes).toBe(2);
});

test('user-data reaches no reply, and survives reading and saving the rule', async () => {
  const templates = [{ iaas: 'sim', userData: 'join --key hunter2' }];
  const world = await newWorld({ rule: { templates } });
  await world.settle();
  const [{ id }] = await world.get('/api/events?action=add');
  for (const path of ['rules', 'rules/web', 'pools/web', `events/${id}`])
    expect((await world.send('GET', `/api/${path}`)).text).not.toContain('hunter2');
  await world.send('PUT', '/api/rules/web', { ...(await world.get('/api/rules/web')), minNodes: 2 });
  expect(await world.app.rules.list()).toMatchObject([{ minNodes: 2, templates }]);
});

test('pages of events neither skip nor repeat, though events share a time and new ones arrive', async () => {
  const world = await newWorld();
  const [template] = await world.events.find().toArray();
  await world.events.deleteMany({});
  const event = (ms: number) => ({ ...template, _id: new ObjectId(), startTime: new Date(ms) });
  const events = Array.from({ length: 11 }, (_, i) => event(1000 + Math.floor(i / 4)));
  await world.events.insertMany(events);
  const seen = [];
  for (let path: string | undefined = '/api/events?pool=web&limit=3'; path;) {
    const { body, headers } = await world.send('GET', path);
    seen.push(...z.array(replies.eventReply).parse(body));
    await world.events.insertOne(event(5000));
    path = /<(.*)>; rel="next"/.exec(headers.get('link') ?? '')?.[1];
  }
  expect(seen.map(({ id }) => id).sort()).toEqual(events.map(({ _id }) => _id.toHexString()).sort());
  expect(seen.map(({ startTime }) => +startTime)).toEqual(events.map(({ startTime }) => +startTime).reverse());
});

test('a run answers once it has decided, and its event can be cancelled', async () => {
  const world = await newWorld({ config: { lockLease: '15s' } });
  world.cluster.options.bootMs = Infinity;
  const [{ events }] = replies.runReply.parse((await world.send('POST', '/api/run')).body);
  const path = `/api/events/${events[0]}`;
  expect((await world.send('POST', `${path}/cancel`)).body).toMatchObject({ cancelledBy: 'api@127.0.0.1' });
  await eventually('it has ended', async () => !replies.eventDetailReply.parse(await world.get(path)).running);
  expect((await world.send('POST', `${path}/cancel`)).status).toBe(409);
});

test('a run can wait for its actions, or stream their steps', async () => {
  const world = await newWorld();
  const { text } = await world.send('POST', '/api/run?stream=true');
  const lines = text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines.map(({ message }) => message)).toContainEqual(expect.stringContaining('joined'));
  expect(lines.at(-1)).toMatchObject({ result: [{ pool: 'web', events: [expect.any(String)] }] });

  world.cluster.setLoad('web', 8);
  await world.send('POST', '/api/run?wait=true', { pool: 'web' });
  expect(world.loads()).toEqual([4, 4]);
});

test('a run for a misspelt pool rents nothing under the default rule', async () => {
  const world = await newWorld({ rule: { pool: '*' } });
  expect((await world.send('POST', '/api/run?wait=true&pool=wbe')).status).toBe(404);
  expect(world.cloud.machines.size).toBe(0);
});

test('a pause shows at once and holds actions back until the resume', async () => {
  const world = await newWorld();
  await world.settle();
  await world.send('POST', '/api/pools/*/pause');
  expect(await world.get('/api/pools')).toMatchObject([{ paused: true }]);
  expect(replies.configReply.parse(await world.get('/api/config'))).toMatchObject({ paused: true, interval: 60 });
  expect((await world.send('POST', '/api/pools/web/resume')).status).toBe(409);
  world.cluster.setLoad('web', 8);
  await world.settle();
  expect(world.cloud.machines.size).toBe(1);
  await world.send('POST', '/api/pools/*/resume');
  await world.settle();
  expect(world.cloud.machines.size).toBe(2);
});

test('the OpenAPI description has each route, with the limits that validation uses', async () => {
  const { paths } = await (await newWorld()).get('/api/openapi.json');
  expect(Object.keys(paths)).toEqual(expect.arrayContaining(['/healthz', '/metrics', '/api/run', '/api/events/{id}']));
  const { properties } = paths['/api/rules/{pool}'].put.requestBody.content['application/json'].schema;
  expect(properties.maxMemoryRatio).toMatchObject({ type: 'number', maximum: 10 });
  const { parameters } = paths['/api/events'].get;
  expect(parameters).toContainEqual(
    expect.objectContaining({ name: 'limit', schema: expect.objectContaining({ maximum: 500 }) }),
  );
  expect(parameters.filter(({ required }: { required: boolean }) => required)).toEqual([]);
  expect(paths['/api/run'].post.requestBody?.required).toBeFalsy();
});
