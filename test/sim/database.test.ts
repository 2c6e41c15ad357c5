import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Db, MongoClient, type ObjectId } from 'mongodb';
import { pino } from 'pino';
import { DatabaseClock } from '../../src/db/clock.js';
import { checkSchema, expireEventsAfter, prepareSchema } from '../../src/db/schema.js';
import { RunningEvent } from '../../src/events/running-event.js';
import { EventStore } from '../../src/events/store.js';
import { Ledger } from '../../src/machines/ledger.js';
import type { Machine } from '../../src/model/machine.js';
import { RuleStore } from '../../src/rules/store.js';
import { PoolStore } from '../../src/scaler/pool-store.js';
import { systemClock } from '../../src/util/clock.js';
import { Redactor } from '../../src/util/redactor.js';
import { type Mongo, startMongo } from '../support/mongo.js';
import { MemoryDatabase } from './database.js';

const HOUR = 3600_000;
const clock = { ...systemClock, now: () => 5000 };
const entry = (name: string, fields = {}) =>
  ({ _id: name, name, pool: 'web', state: 'creating', epoch: 0, node: undefined, ...fields }) as Machine;
const decision = { entries: [entry('a')], changes: [{ key: 'b', epoch: 1, patch: { holder: undefined } }] };

function storesOn(db: Db) {
  const events = new EventStore(db, clock);
  const begin = (value: string, leaseMs = HOUR) =>
    events.begin({ kind: 'autoscale', action: 'plan', owner: '$me', target: { type: 'pool', value } }, leaseMs);
  return {
    db,
    events,
    begin,
    started: async (pool: string) => (await begin(pool)) as ObjectId,
    expire: (id: ObjectId) => events.amend(id, { $set: { leaseUntil: new Date(0) } }),
    ledger: new Ledger(db, clock),
    pools: new PoolStore(db),
    rules: new RuleStore(db, events),
  };
}

/** Each yields what the stores answer. The collections are compared too after each answer. */
const SCRIPTS: Record<string, (stores: ReturnType<typeof storesOn>) => AsyncGenerator<unknown>> = {
  async *locks({ events, begin, started, expire }) {
    const [web, jobs] = [await started('web'), await started('jobs')];
    yield begin('web');
    for (const id of [web, web, jobs]) yield events.lock(id, 'node:web/a');
    yield events.refresh(web, 3 * HOUR);
    yield events.amend(web, { $set: { cancelledBy: 'me' } });
    yield events.refresh(web, HOUR);
    yield expire(web);
    yield events.refresh(web, HOUR);
    yield events.amend(web, { $set: { action: 'add' } });
    yield events.close(web, {});
    yield events.lock(jobs, 'node:web/a');
    yield begin('web', -HOUR);
    yield events.closeExpired();
    yield events.discard(jobs);
    yield begin('jobs');
  },
  async *'what an event leaves unfinished'({ events, started }) {
    const [web, jobs] = [await started('web'), await started('jobs')];
    yield events.amend(web, { $set: { decision, openMoves: [{ unit: 'u', from: 'a', to: 'b' }], plan: undefined } });
    yield events.discard(web);
    yield events.clear([web], 'decision');
    yield events.close(web, { error: '$failed', partial: undefined });
    for (const pool of [undefined, 'web', 'none']) yield events.unfinished(pool);
    yield events.clear([web, jobs], 'decision');
    yield events.clear([web], 'openMoves');
    yield events.close(jobs, {});
    yield events.unfinished();
  },
  async *"a holder's writes"({ events, started, expire }) {
    const options = { events, clock, leaseMs: HOUR, shutdown: new AbortController().signal };
    const holder = async () =>
      new RunningEvent(await started('web'), 'web', {
        ...options,
        log: pino({ level: 'silent' }),
        redactor: new Redactor(),
      });
    const first = await holder();
    yield first.write({ $set: { decision }, $push: { 'plan.add': { $each: [{ metadata: {} }] } } });
    yield first.tradePoolLock(['node:web/a', 'node:web/b']);
    yield first.step('one', 'a');
    yield first.write({ $push: { steps: { $each: [{ time: new Date(1), message: 'two' }], $slice: -1 } } });
    const second = await holder();
    yield second.tradePoolLock(['node:web/b']).catch((error) => error.code);
    yield first.nodeDone({ id: 'a', name: 'a', iaas: 'sim', state: 'active' }, 'node:web/a');
    yield first.unlock('node:web/b');
    yield second.tradePoolLock([]);
    yield first.close({ error: 'failed' });
    yield expire(second.id);
    yield second.lease.fence().catch((error) => error.name);
    yield second.discard();
  },
  async *folding({ events, started }) {
    for (const time of [2000, 3000, 1000])
      yield events.record({
        kind: 'autoscale',
        action: `at ${time}`,
        owner: 'me',
        pool: 'web',
        startTime: new Date(time),
      });
    const id = await started('web');
    yield events.fold(id, 'web', () => false);
    yield events.fold(id, 'web', () => true);
  },
  async *"a group's recorded size"({ ledger }) {
    const member = (name: string, group: string, fields: Partial<Machine>) =>
      entry(name, { iaas: 'sim', metadata: { iaas: 'sim', group }, ...fields });
    yield ledger.apply(
      [
        member('a', 'g', { groupTarget: 3, requestedAt: new Date(1000) }),
        member('b', 'g', { removal: { sentAt: new Date(2000), accepted: true } }),
        member('c', 'other', { groupTarget: 9, requestedAt: new Date(3000) }),
      ],
      [],
    );
    for (const group of ['g', 'other', 'none']) yield ledger.recordedSize('sim', group);
  },
  async *ledger({ ledger }) {
    yield ledger.apply([entry('a', { holder: 'e' }), entry('b', { pool: 'jobs' }), entry('c', { state: 'gone' })], []);
    yield ledger.apply([entry('a')], [{ key: 'b', epoch: 0, patch: { state: 'booting', holder: 'e' } }]);
    yield ledger.apply(
      [],
      [
        { key: 'b', epoch: 0, patch: { state: 'gone' } },
        { key: 'z', epoch: 0, patch: {} },
      ],
    );
    for (const pool of [undefined, 'web']) yield ledger.list(pool);
    yield ledger.heldBy('e', ['a', 'c']);
    yield ledger.update(entry('a'), { node: 'n', addresses: { private: undefined } });
    yield ledger.change({ key: 'a', epoch: 0, patch: { state: 'dropped', node: undefined } });
    yield ledger.change({ key: 'a', epoch: 0, patch: { state: 'active' } }).catch((error) => error.name);
    for (const hours of [-1, 1]) yield ledger.endedSince(Date.now() + hours * HOUR);
    for (const key of ['a', 'z']) yield ledger.get(key);
  },
  async *pools({ pools }) {
    const backoff = { action: 'add', failures: 1, scope: undefined };
    for (const update of [
      { $unset: { 'backoffs.add': '' } },
      { $set: { 'backoffs.add': backoff, 'backoffs.resume': backoff } },
      { $unset: { 'backoffs.add': '' } },
      ...[2, 3, 1].map((time) => ({ $max: { surplusSince: new Date(time) } })),
    ])
      yield pools.apply(['web', 'jobs'].map((pool) => ({ pool, update: update as never })));
    for (const pool of [undefined, 'web', 'none']) yield pools.list(pool);
  },
  async *rules({ db, rules }) {
    await db.collection<{ _id: string }>('rules').insertMany([{ _id: 'bare' }]);
    for (const fields of [{ minNodes: 1 }, { minNodes: 1 }, { maxNodes: 2 }])
      yield rules.save({ pool: 'web', ...fields }, 'me');
    for (const minNodes of [1, 2]) yield rules.save({ pool: 'jobs', minNodes }, 'me', { onlyIf: () => true });
    for (const pools of [undefined, ['bare'], ['web', 'none']]) yield rules.list(pools);
    yield rules.remove('web', 'me');
    yield rules.remove('web', 'me').catch((error) => error.name);
  },
  async *'schema and clock'({ db }) {
    yield prepareSchema(db, undefined);
    yield checkSchema(db);
    yield expireEventsAfter(db, 60);
    const skewed = new DatabaseClock(clock);
    await skewed.synchronise(db);
    yield new Date(skewed.now());
  },
};

/** Ids by their order of appearance, times of the database's clock in hours from now, and locks as a set. */
async function transcript(db: Db, name: string) {
  const ids: string[] = [];
  const comparable = (value: unknown) =>
    JSON.stringify(value, (key, item) => {
      if (key === 'locks') return item.toSorted();
      if (/^[0-9a-f]{24}$/.test(item)) return ids.includes(item) ? ids.indexOf(item) : ids.push(item) - 1;
      return /^2\d+-.*Z$/.test(item) ? `now + ${Math.round((Date.parse(item) - Date.now()) / HOUR)}h` : item;
    });
  await prepareSchema(db, 'test');
  const lines = [];
  for await (const answer of SCRIPTS[name](storesOn(db))) {
    const collections = ['events', 'machines', 'pools', 'rules'].map((each) => db.collection(each).find().toArray());
    const [events, ...others] = await Promise.all(collections);
    lines.push(JSON.parse(comparable({ events, others, answer: Array.isArray(answer) ? inOrder(answer) : answer })));
  }
  return lines;
}

/** A query without a sort may answer in any order. */
function inOrder(documents: { name?: string; pool?: string; target?: { value: string } }[]) {
  const key = (each: (typeof documents)[number]) => each.name ?? each.pool ?? each.target?.value ?? '';
  return documents.toSorted((a, b) => key(a).localeCompare(key(b)));
}

let mongo: Mongo;
let client: MongoClient;
beforeAll(async () => {
  mongo = await startMongo();
  client = await MongoClient.connect(mongo.server.getUri(), { ignoreUndefined: true });
});
afterAll(() => client.close().then(() => mongo.stop()));

const inMemory = () => new MemoryDatabase(Date.now).connect(async (_what, _writes, run) => run());

test.each(Object.keys(SCRIPTS))('the database in memory answers and stores as mongod does: %s', async (name) => {
  const real = await transcript(client.db(mongo.database().db.databaseName), name);
  expect(real.length).toBeGreaterThan(3);
  expect(await transcript(inMemory(), name)).toEqual(real);
});

test.each([EventStore, Ledger, PoolStore, RuleStore])('the scripts call every method of %p', async ({ prototype }) => {
  const originals = Object.getOwnPropertyDescriptors(prototype);
  const uncalled = new Set(Object.keys(originals).filter((name) => name !== 'constructor'));
  for (const name of uncalled) {
    Reflect.set(prototype, name, function (this: unknown, ...args: unknown[]) {
      uncalled.delete(name);
      return Reflect.apply(originals[name].value, this, args);
    });
  }
  for (const name of Object.keys(SCRIPTS)) await transcript(inMemory(), name);
  Object.defineProperties(prototype, originals);
  expect([...uncalled]).toEqual([]);
});
