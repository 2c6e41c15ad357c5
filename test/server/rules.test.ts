import { expect, test } from 'vitest';
import { z } from 'zod';
import * as replies from '../../src/server/rule-replies.js';
import { useServedWorlds } from '../support/server.js';
import { intercept, WEB_RULE } from '../support/world.js';

const newWorld = useServedWorlds();
type World = Awaited<ReturnType<typeof newWorld>>;

const MONTH_OF_A_NODE = 4.38;
const HOUR_MS = 3600_000;

async function previewOf(world: World, changes: object) {
  const { body } = await world.send('POST', '/api/rules/web/preview', { ...WEB_RULE, ...changes });
  return z.array(replies.previewReply).parse(body)[0];
}

/** Makes two requests wait for each other between their check of the rule and their write. */
function makeWritesMeet({ app }: World) {
  const waiting: (() => void)[] = [];
  intercept(Reflect.get(app.rules, 'rules') as { findOne(): unknown }, 'findOne', async (proceed) => {
    const found = await proceed();
    await new Promise<void>((resolve) => waiting.push(resolve) >= 2 && waiting.forEach((go) => go()));
    return found;
  });
}

test.each([
  ['two saves', 'web', 'PUT'],
  ['two first saves', 'db', 'PUT'],
  ['a save and a removal', 'web', 'DELETE'],
])('of %s that were checked against the same rule, one wins', async (_, pool, method) => {
  const templates = [{ iaas: 'sim', labels: { 'a.b/c': '$x', 2: 'two', $d: 'e' } }];
  const world = await newWorld({ rule: { templates } });
  const path = `/api/rules/${pool}`;
  const etag = (await world.send('GET', path)).headers.get('etag');
  const headers: Record<string, string> = etag ? { 'if-match': etag } : { 'if-none-match': '*' };
  makeWritesMeet(world);
  const answers = await Promise.all([
    world.send('PUT', path, { maxContainerCount: 5 }, headers),
    world.send(method, path, method === 'PUT' ? { maxContainerCount: 6 } : undefined, headers),
  ]);
  expect(answers.map(({ status }) => status).sort()).toEqual([200, 412]);
  const winner = answers.find(({ status }) => status === 200);
  expect((await world.send('GET', path)).headers.get('etag')).toBe(winner?.headers.get('etag'));
  expect(await world.events.countDocuments({ kind: 'rule' })).toBe(2);
});

test('a boot script is never replaced by its own mark', async () => {
  const templates = [{ iaas: 'sim', userData: 'join --key hunter2' }];
  const world = await newWorld({ rule: { templates } });
  const mark: string = (await world.get('/api/rules/web')).templates[0].userData;
  const save = (template: object) =>
    world.send('PUT', '/api/rules/web', { ...WEB_RULE, templates: [{ iaas: 'sim', ...template }] });
  const damaged = [`${mark}\necho more\n`, `#!/bin/sh\n${mark}`, mark.slice(1, -1), mark.slice(0, -4), '[hidden]'];
  for (const template of [...damaged.map((userData) => ({ userData })), { userdata: mark }]) {
    const error = expect.stringMatching(/templates\[0\]\.userData holds the mark/i);
    expect([template, await save(template)]).toMatchObject([template, { status: 400, body: { error } }]);
  }
  expect((await save({ userData: `${mark}\n` })).body.result).toBe('unchanged');
  expect(await world.app.rules.list()).toMatchObject([{ templates }]);
  expect((await save({ userData: 'echo "[hidden] { display: none }" > site.css' })).body.result).toBe('updated');
});

test.each([
  { maxNodes: 2, schedules: [{ from: '03:00', to: '04:00', minNodes: 5 }] },
  { maxContainerCount: undefined, maxMemoryRatio: 0.9, templates: [{ iaas: 'sim', type: 'none' }] },
])('a preview refuses what a save refuses, in the same words: %j', async (changes) => {
  const { send } = await newWorld();
  const saved = await send('PUT', '/api/rules/web', { ...WEB_RULE, ...changes });
  const previewed = await send('POST', '/api/rules/web/preview', { ...WEB_RULE, ...changes });
  expect([previewed.status, previewed.body]).toEqual([400, saved.body]);
});

test('a share of memory beside a count gets a warning from the check, the preview, the save and the list', async () => {
  const world = await newWorld();
  const rule = { ...WEB_RULE, maxMemoryRatio: 0.1 };
  const message = expect.stringContaining('maxContainerCount wins');
  const checked = await world.send('POST', '/api/rules/web/check', rule);
  expect(checked.body).toEqual([{ severity: 'warning', path: ['maxMemoryRatio'], message }]);
  expect((await previewOf(world, rule)).warnings).toEqual([message]);
  expect((await world.send('PUT', '/api/rules/web', rule)).body.warnings).toEqual([message]);
  expect(await world.get('/api/rules')).toMatchObject([{ warnings: [message] }]);
});

test('a check names the path of each bad field', async () => {
  const { send } = await newWorld();
  const { body } = await send('POST', '/api/rules/web/check', {
    ...WEB_RULE,
    maxNode: 2,
    templates: [{ iaas: 'sim', cpu: -1 }],
  });
  expect(replies.checkReply.parse(body)).toMatchObject([
    { severity: 'error', path: ['maxNode'] },
    { severity: 'error', path: ['templates', 0, 'cpu'] },
  ]);
});

test.each([
  ['open', -1],
  ['closed', 6],
])('a schedule is priced by its hours while it is %s', async (_, hoursAhead) => {
  const world = await newWorld({ rule: { maxNodes: 2 }, config: { waitNewNode: '1m' } });
  await world.withNodes(4, 4);
  const clock = (hours: number) => `${new Date(Date.now() + hours * HOUR_MS).getUTCHours()}:00`;
  const schedules = [{ from: clock(hoursAhead), to: clock(hoursAhead + 3), minNodes: 8, maxNodes: 8 }];
  const changes = { maxNodes: 2, scaleDownRatio: 1.01, maxContainerCount: 5, schedules };
  const { settles, settlesAsSaved } = await previewOf(world, changes);
  expect(settlesAsSaved?.cost?.perMonth).toBeCloseTo(2 * MONTH_OF_A_NODE);
  expect(settles).toMatchObject({ nodes: 2, windows: [{ nodes: 8, hoursAWeek: expect.closeTo(21) }] });
  expect(settles?.cost?.perMonth).toBeCloseTo((2 + (6 * 3) / 24) * MONTH_OF_A_NODE);
  const slow = await previewOf(world, { ...changes, scaleDownAfter: '3h' });
  expect(slow.settles?.cost?.perWeek).toBeCloseTo((2 * 168 + 6 * 6 * 7) * 0.006);
  const never = await previewOf(world, { ...changes, scaleDownAfter: '2d' });
  expect(never.settles).toMatchObject({ nodes: 8, cost: { perMonth: expect.closeTo(8 * MONTH_OF_A_NODE) } });
});

test.each([
  { minNodes: 1 },
  { maxContainerCount: 2, maxNodes: 30 },
  { maxNodes: 3, minNodes: 1, maxContainerCount: 1 },
  { maxContainerCount: undefined, maxMemoryRatio: 0.6, headroom: 3 },
  { maxContainerCount: undefined, maxMemoryRatio: 0.2 },
  { minNodes: 10, templates: [{ iaas: 'sim', type: ['small', 'large'] }] },
])('a pool comes to rest where its preview said: %j', async (changes) => {
  const world = await newWorld({ rule: { minNodes: 8 } });
  world.cluster.setLoad('web', 18, { memory: 512 * 1024 ** 2 });
  await world.settle();
  const { nodes, settles } = await previewOf(world, { ...changes, scaleDownAfter: '1h', maxRemoveAtOnce: 1 });
  await world.send('PUT', '/api/rules/web', { ...WEB_RULE, ...changes });
  for (let round = 0; round < 3; round++) await world.settle();
  const size = world.cloud.machines.size;
  expect([nodes, settles?.nodes]).toEqual([8, size]);
  expect(settles?.cost?.perMonth).toBeCloseTo(size * MONTH_OF_A_NODE);
});

test('a replay is of the last week alone, and says why where there is none', async () => {
  const world = await newWorld();
  const replay = async (changes: object) =>
    replies.replayReply.parse((await world.send('POST', '/api/rules/web/replay', { ...WEB_RULE, ...changes })).body);
  expect(await replay({})).toEqual({ notes: [expect.stringContaining('too little load history')] });
  const start = Date.now() - 10 * 24 * HOUR_MS + HOUR_MS / 2;
  const samples = Array.from({ length: 240 }, (_, hour) => {
    const units = hour < 48 ? 400 : 8;
    return { time: new Date(start + hour * HOUR_MS), units, pending: 0, memory: 0, cpu: 0, nodes: 0, capacity: 0 };
  });
  await world.app.loads.import('web', samples);
  const { replayed, notes } = await replay({ maxNodes: 1 });
  expect(replayed).toMatchObject({
    peak: 8,
    saved: { cost: expect.closeTo(2 * 167.5 * 0.006), waitingShare: 0 },
    draft: { cost: expect.closeTo(167.5 * 0.006), waitingShare: expect.closeTo(0.5) },
  });
  expect(notes).toEqual(['this rule: maxNodes 1 holds 4 units, and the peak is 8']);
  expect(await replay({ targetUsage: { cpu: '70%' } })).toEqual({ notes: [expect.stringContaining('targetUsage')] });
});

test('the machines of the default rule are those of the pools that have none of their own', async () => {
  const world = await newWorld();
  await world.setRule({ pool: '*' });
  world.cluster.setLoad('other', 8);
  await world.settle();
  const names = world.cluster.nodesOf('other').map(({ name }) => name);
  const ofDefault = replies.removalReply.parse(await world.get('/api/rules/*/machines'));
  expect(ofDefault).toMatchObject({ machines: 2, costPerMonth: { EUR: 8.76 }, fallsToDefault: false });
  expect(ofDefault.names.sort()).toEqual(names.sort());
  expect(await world.get('/api/rules/web/machines')).toMatchObject({ machines: 1, fallsToDefault: true });
});

test('a simulated machine joins a pool whose name no cloud would take as a label', async () => {
  const world = await newWorld({ rule: { pool: 'my pool' } });
  await world.settle();
  expect(world.cluster.nodesOf('my pool')).toHaveLength(1);
  expect(await world.machines()).toMatchObject([{ pool: 'my pool', state: 'active' }]);
});
