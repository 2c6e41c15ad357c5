import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { prepareSchema, SCHEMA_VERSION } from '../../src/db/schema.js';
import { templateId } from '../../src/model/template.js';
import { useSites } from '../support/clouds.js';
import { send, serve } from '../support/faults.js';
import { eventually } from '../support/wait.js';
import { loadFixture, readFixture } from './fixture.js';

const newSite = useSites();
const VERSIONS = Array.from({ length: SCHEMA_VERSION }, (_, index) => index + 1);
const OK = { status: 200, body: '' };
/** What becomes of each machine that stays. The one that was draining is empty, so its removal is finished. */
const OUTCOMES: Record<string, string> = {
  active: 'active',
  creating: 'active',

  unjoined: 'unjoined',
};

test.each(VERSIONS)('nothing in the fixture of version %i is about to expire', (version) => {
  const lives = Object.values(readFixture(version).collections).flatMap(({ indexes, documents }) =>
    indexes
      .filter((index) => 'expireAfterSeconds' in index)
      .flatMap(({ key, expireAfterSeconds }) =>
        documents.flatMap((one) => one[Object.keys(key)[0]] ?? []).map((date) => +date + expireAfterSeconds * 1000),
      ),
  );
  expect(lives).not.toEqual([]);
  expect(Math.min(...lives)).toBeGreaterThan(Date.now() + 1_800_000);
});

test.each(VERSIONS)('the data of version %i is read, and its unfinished work is finished', async (version) => {
  const site = await newSite('hetzner');
  const { cli, db, hetzner, cluster } = site;
  const fixture = readFixture(version);
  const stored = (collection: string) => fixture.collections[collection].documents;
  await loadFixture(fixture, site);
  const notices: string[] = [];
  const receiver = await serve(
    async (request, response) => (notices.push(await text(request)), send(response, OK)),
    () => OK,
  );
  site.configure({ webhooks: { team: { url: receiver.url } } });

  try {
    await cli.json('run-once');
    const [waiting] = stored('outbox');
    await eventually('the stored notice', () => notices.some((one) => one.includes(waiting.notice.id)));
  } finally {
    await receiver.close();
  }

  const [rules, machines, events, history, status] = await Promise.all([
    cli.json('rule', 'list'),
    cli.json('machine', 'list'),
    cli.json('event', 'list', '--limit', '100'),
    cli.json('history', 'show', '--pool', 'batch', '--since', '30d'),
    cli.json('status'),
  ]);
  expect(rules).toMatchObject([
    { pool: 'batch', maxMemoryRatio: 0.9, minNodes: 2 },
    { pool: 'web', maxContainerCount: 4, schedules: [{ from: '08:00' }] },
  ]);
  expect(status.map(({ paused }: { paused?: unknown }) => Boolean(paused))).toEqual([true, false]);
  expect(history.slice(0, 4)).toMatchObject([3, 5, 8, 2].map((units) => ({ units })));

  const kept = stored('machines').filter(({ state }) => state in OUTCOMES);
  const released = stored('machines').filter(({ state }) => state === 'released');
  expect(machines.map(({ name, state }: Record<string, string>) => [name, state]).sort()).toEqual(
    kept.map(({ name, state }) => [name, OUTCOMES[state]]).sort(),
  );
  expect(hetzner.servers.map(({ name }) => name).sort()).toEqual([...kept, ...released].map(({ name }) => name).sort());
  expect(cluster.state().nodes).toHaveLength(3);

  expect(events.length).toBeGreaterThan(stored('events').length);
  expect(events.filter(({ interrupted }: { interrupted?: boolean }) => interrupted)).toHaveLength(3);
  expect(events).not.toContainEqual(expect.objectContaining({ running: true }));
  expect(await db.collection('meta').findOne()).toMatchObject({ schemaVersion: SCHEMA_VERSION });
});

test('version 2 gives each machine of version 1 the identity of its template, and changes nothing else', async () => {
  const site = await newSite('hetzner');
  const fixture = readFixture(1);
  await loadFixture(fixture, site);
  await prepareSchema(site.db);

  const { rules, machines } = fixture.collections;
  const id = templateId(rules.documents.find(({ pool }) => pool === 'web')!.templates[0]);
  const migrated = await site.db.collection('machines').find().toArray();
  expect(migrated).toEqual(machines.documents.map((machine) => ({ ...machine, templateId: id })));
});

test.each([1, 2])('version 3 begins the bill with what the ledger of version %i knows', async (version) => {
  const site = await newSite('hetzner');
  const fixture = readFixture(version);
  await loadFixture(fixture, site);
  await prepareSchema(site.db);

  const made = fixture.collections.machines.documents.filter(({ cloudId }) => cloudId);
  const ended = made.filter(({ state }) => state === 'gone' || state === 'released');
  expect([ended.length, await site.db.collection('lives').distinct('name')]).toEqual([
    2,
    ended.map(({ name }) => name).sort(),
  ]);
  const [{ spent, completeSince }] = await site.cli.json('cost', '--pool', 'web');
  const priced = made.filter(({ price }) => price);
  expect(spent).toBeCloseTo(
    priced.reduce((sum, { price }) => sum + price.pricePerHour, 0),
    6,
  );
  expect(Date.parse(completeSince)).toBeLessThanOrEqual(Date.now());
});

test('version 3 records the market of the machines of a spot template', async () => {
  const site = await newSite('hetzner');
  await loadFixture(readFixture(2), site);
  await site.db.collection('rules').updateMany({}, { $set: { 'templates.0.spot': true } });
  await prepareSchema(site.db);
  const markets = (origin: string) => site.db.collection('machines').distinct('metadata.market', { origin });
  expect([await markets('created'), await markets('orphan')]).toEqual([['spot'], []]);
});
