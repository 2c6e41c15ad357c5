import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach, expect, test } from 'vitest';
import { parseConfig } from '../../src/app/config/load.js';
import { IaasError } from '../../src/plugin/errors.js';
import { runReportedPass } from '../../src/scaler/pass.js';
import { bodyOf, type Notice } from '../../src/server/notify/notice.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, retouch, useWorlds } from '../support/world.js';

const newWorld = useWorlds();
const servers: Server[] = [];
afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

async function withReceiver(webhook: object = {}, rule: object = {}) {
  const receiver = {
    attempts: [] as Notice[],
    taken: [] as Notice[],
    answer: (): number | Promise<number> => 200,
  };
  const server = createServer(async (request, response) => {
    const notice = JSON.parse(Buffer.concat(await request.toArray()).toString());
    receiver.attempts.push(notice);
    const status = await receiver.answer();
    if (status === 200) receiver.taken.push(notice);
    response.writeHead(status, { 'retry-after': status === 429 ? '120' : '' }).end(request.url);
  });
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/hooks/top-secret`;
  const world = await newWorld({ rule, config: { webhooks: { ops: { url, ...webhook } } } });
  const pass = async (app: typeof world.app) =>
    Promise.all((await runReportedPass(app, { patient: true })).flatMap(({ actions }) => actions));
  /** As run-once does it: each in a process of its own. */
  const runOnce = async (times = 1) => {
    for (let run = 0; run < times; run++) {
      await world.endBackoffs();
      const { app } = await world.instance();
      await pass(app);
      await app.close();
    }
  };
  /** As if each trouble that is over had been so for long. */
  const letSettle = () =>
    world.db.collection('alerts').updateMany({ clearSince: { $exists: true } }, { $set: { clearSince: new Date(0) } });
  const titles = () => receiver.taken.map(({ title }) => title);
  return { world, receiver, server, pass, runOnce, letSettle, titles };
}

test('an action is announced with its event, machines and reason', async () => {
  const { world, receiver, runOnce } = await withReceiver();
  world.cluster.setLoad('web', 6);
  await runOnce(2);
  const [event] = await world.history();
  expect(receiver.taken).toMatchObject([
    {
      type: 'action',
      installation: 'test',
      pool: 'web',
      action: 'add',
      event: event._id.toHexString(),
      title: expect.stringContaining('added 2 machines'),
      message: event.reasons[0].message,
    },
  ]);
});

test('a failure that repeats across processes alerts once, another alerts again, and so does its end', async () => {
  const { world, runOnce, letSettle, titles } = await withReceiver({ on: ['failure'] });
  let problem = 'the image is gone';
  const undo = intercept(world.cloud, 'create', () => Promise.reject(new IaasError('fatal', problem)));
  for (const load of [1, 8, 30]) {
    world.cluster.setLoad('web', load);
    await runOnce();
  }
  expect(titles()).toEqual(['Pool web: add failed']);
  problem = 'the key is revoked';
  await runOnce(2);
  expect(titles()).toHaveLength(2);
  undo();
  await runOnce();
  await letSettle();
  await runOnce(2);
  expect(titles().slice(2)).toEqual(['Pool web: add works again']);
});

test('a pool that is stuck alerts once, though it flaps and several instances see it', async () => {
  const { world, receiver, runOnce, letSettle } = await withReceiver({ on: ['stuck'] }, { maxNodes: 1 });
  await runOnce();
  world.cluster.setLoad('web', 9);
  await Promise.all([runOnce(), runOnce(), runOnce()]);
  for (const load of [2, 10, 2]) {
    world.cluster.setLoad('web', load);
    await runOnce();
  }
  expect(receiver.taken).toMatchObject([{ type: 'stuck', resolved: false, reasons: [{ code: 'max-nodes' }] }]);
  await letSettle();
  await runOnce();
  world.cluster.setLoad('web', 9);
  await runOnce();
  expect(receiver.taken.map(({ resolved }) => resolved)).toEqual([false, true, false]);
});

test('an error whose text keeps changing alerts three times', async () => {
  const { world, runOnce, titles } = await withReceiver();
  let problem = 'x';
  intercept(world.cluster, 'observe', () => Promise.reject(new Error((problem += 'x'))));
  await runOnce(5);
  expect(titles()).toEqual(Array(3).fill('Pool web has an error'));
});

test('a notice is sent again, under the same id, until it is taken', async () => {
  const { world, receiver, pass } = await withReceiver();
  receiver.answer = () => (receiver.attempts.length < 3 ? 503 : 200);
  await pass(world.app);
  await eventually('it is taken', () => receiver.taken.length === 1);
  expect(receiver.attempts.map(({ id }) => id)).toEqual(Array(3).fill(receiver.taken[0].id));
});

test('the next process sends what one could not, and the URL is in no log and no document', async () => {
  const { world, receiver, runOnce } = await withReceiver();
  const outbox = world.db.collection('outbox');
  receiver.answer = () => 429;
  await runOnce(2);
  expect(receiver.attempts).toHaveLength(1);
  expect(world.logs.join()).toContain('webhook ops: it answered 429; the next attempt is due in 2m');
  expect(JSON.stringify([world.logs, await outbox.find().toArray()])).not.toContain('top-secret');
  receiver.answer = () => 200;
  await outbox.updateMany({}, { $set: { dueAt: new Date(0) } });
  await runOnce();
  expect([receiver.taken.length, await outbox.countDocuments()]).toEqual([1, 0]);
});

test('a notice that is refused for good is dropped', async () => {
  const { world, receiver, runOnce } = await withReceiver();
  receiver.answer = () => 404;
  await runOnce(2);
  expect([receiver.attempts.length, await world.db.collection('outbox').countDocuments()]).toEqual([1, 0]);
  expect(world.logs.join()).toContain('it answered 404, so a notice is dropped');
});

test('passes go on while the receiver hangs', async () => {
  const { world, receiver, pass } = await withReceiver();
  const gate = newGate();
  receiver.answer = () => gate.pass().then(() => 200);
  await pass(world.app);
  await gate.reached;
  world.cluster.setLoad('web', 8);
  await pass(world.app);
  expect([world.loads(), receiver.taken]).toEqual([[4, 4], []]);
  gate.open();
  await eventually('both are taken', () => new Set(receiver.taken.map(({ id }) => id)).size === 2);
});

test('a webhook hears only of its pools', async () => {
  const { world, receiver, runOnce } = await withReceiver({ pools: ['db'] });
  await world.setRule({ pool: 'db' });
  await runOnce();
  expect(receiver.taken.map(({ pool }) => pool)).toEqual(['db']);
});

test("in Slack's format a name is no mention and no link", () => {
  const notice = { installation: 'prod', title: 'Pool <!channel> is stuck', message: '<https://a.test|b> & c' };
  expect(bodyOf(notice as Notice, 'slack')).toMatchObject({
    text: '[prod] Pool &lt;!channel&gt; is stuck\n&lt;https://a.test|b&gt; &amp; c',
    mrkdwn: false,
  });
});

test.each([
  [{ url: 'hooks.test/top-secret' }, 'webhooks.ops.url must be an http'],
  [{ url: 'https://me:top-secret@hooks.test' }, 'webhooks.ops.url must hold no user'],
  [{ url: 'https://hooks.test', headers: { Auth: 'top-secret\nx' } }, 'webhooks.ops.headers must be HTTP headers'],
  [{ url: 'https://hooks.test', on: ['all'] }, 'webhooks.ops.on[0] must be one of'],
])('a bad webhook is named, and its secrets are not: %j', (ops, message) => {
  const parse = () => parseConfig({ webhooks: { ops } }, 'poolscale.yaml', {});
  expect(parse).toThrow(message);
  expect(parse).not.toThrow('top-secret');
});

test('a held machine is announced once, with its cause, its price and the command that settles it', async () => {
  const { world, receiver, runOnce } = await withReceiver({ on: ['stuck'] });
  const [lost] = await world.withNodes(4, 4, 4, 4);
  retouch(world, ({ id }) => (id === lost.name ? null : {}));
  await runOnce(3);
  expect(receiver.taken).toMatchObject([{ title: 'Pool web holds 1 machine for an operator', machines: [lost.name] }]);
  expect(receiver.taken[0].message).toMatch(/can't be seen.*0\.006 EUR an hour.*machine remove web-\w+ --force/);
});

test('an open breaker is announced, with the likely cause', async () => {
  const { world, receiver, runOnce } = await withReceiver({ on: ['stuck'] }, { minNodes: 3, waitNewNode: 0.3 });
  world.cluster.options.bootMs = Infinity;
  await runOnce(2);
  const reasons = receiver.taken.flatMap((notice) => notice.reasons ?? []);
  expect(reasons).toContainEqual({
    code: 'breaker-open',
    message: expect.stringContaining('did not join within'),
    fix: expect.stringContaining('poolscale resume web'),
  });
});

test('a cluster that hangs is announced once, though no visit ends', async () => {
  const { world, receiver, pass, titles } = await withReceiver({ on: ['failure'] });
  const gate = newGate();
  intercept(world.cluster, 'observe', async (proceed) => (await gate.pass(), proceed()));
  const hung = pass(world.app);
  await gate.reached;
  for (const wait of world.app.observing) wait.since -= 95_000;
  for (let passes = 0; passes < 2; passes++) await runReportedPass(world.app, { patient: false });
  await eventually('it is told', () => titles().length > 0);
  gate.open();
  await hung;
  await world.app.close();
  expect(receiver.taken).toMatchObject([{ title: 'Pool web is stale', health: { state: 'stale', attention: true } }]);
});

test("the default rule's cluster is announced when it fails or hangs, though no pool is known", async () => {
  const { world, receiver, pass, letSettle, titles } = await withReceiver({ on: ['failure'] }, { pool: '*' });
  const mend = intercept(world.cluster, 'observe', () => Promise.reject(new Error('refused')));
  await pass(world.app);
  mend();
  const gate = newGate();
  intercept(world.cluster, 'observe', async (proceed) => (await gate.pass(), proceed()));
  const hung = runReportedPass(world.app, { patient: false });
  await gate.reached;
  for (const wait of world.app.observing) wait.since -= 95_000;
  await runReportedPass(world.app, { patient: false });
  gate.open();
  await hung;
  await eventually('it is seen to be over', async () => (await letSettle()).matchedCount > 0);
  await pass(world.app);
  await eventually('all is told', () => receiver.taken.length === 3);
  expect(titles()).toEqual(['Pool * has an error', 'Pool * is stale', 'Pool * has no error any more']);
});
