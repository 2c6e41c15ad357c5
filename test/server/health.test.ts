import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { status } from '../../src/cli/commands/status.js';
import type { Invocation } from '../../src/cli/invocation.js';
import { Output } from '../../src/cli/output.js';
import { IaasError } from '../../src/plugin/errors.js';
import { runReportedPass } from '../../src/scaler/pass.js';
import { readStatus } from '../../src/scaler/status.js';
import { LatestPools } from '../../src/server/latest-pools.js';
import { useServedWorlds } from '../support/server.js';
import { hang, type Served, sixTroubles } from '../support/troubles.js';
import { eventually, newGate } from '../support/wait.js';
import { intercept, retouch } from '../support/world.js';

const healthOf = async (world: Served, pool = 'web') => (await world.get(`/api/pools/${pool}`)).health;
const breakCluster = ({ cluster }: Served) => intercept(cluster, 'observe', () => Promise.reject(new Error('refused')));

describe('six pools in trouble', () => {
  const TROUBLES = {
    api: ['stale', 'stale', /provisioner sim\) has not answered for 1m3\ds/, /poolscale check/],
    batch: ['stuck', 'breaker-open', /3 new machines in a row .*worker-7.* did not join/, /poolscale resume batch/],
    ci: ['stuck', 'max-hourly-cost', /needs 2 more nodes .* maxHourlyCost is 0.015/, /set ci --max-hourly-cost 0.024/],
    db: [
      'held',
      'machines-held',
      /is held.* It costs 0.006 EUR an hour/,
      /machine remove db-\w+ --force.* --max-nodes 3/,
    ],
    etl: ['stuck', 'unplaceable', /could hold import-1 \(48 GiB\)/, /Add a template that fits/],
    front: ['stuck', 'rollout-stopped', /has stopped, since .* did not join/, /poolscale roll front/],
  } as const;
  let world: Served;
  let answer: () => Promise<void>;
  const newWorld = useServedWorlds(afterAll);
  beforeAll(async () => void ({ answer } = await sixTroubles((world = await newWorld()))));
  afterAll(() => answer());

  test.each(Object.entries(TROUBLES))(
    'the API and the metrics give %s one cause and its fix',
    async (pool, trouble) => {
      const [state, code, cause, fix] = trouble;
      const health = await healthOf(world, pool);
      expect(health).toEqual({
        state,
        attention: true,
        cause: { code, message: expect.stringMatching(cause) },
        fix: expect.stringMatching(fix),
        readAt: expect.any(String),
      });
      expect(health.cause.message).not.toMatch(fix);
      const { text } = await world.send('GET', '/metrics');
      expect(text).toContain(`poolscale_pool_state{pool="${pool}",state="${state}"} 1`);
      expect(text).toContain(`poolscale_pool_needs_attention{pool="${pool}"} 1`);
      expect(text.includes(`poolscale_pool_units{pool="${pool}"}`)).toBe(state !== 'stale');
    },
  );

  test('status is a table, then one line for each of them and none for the steady pool', async () => {
    const lines: string[] = [];
    const out = new Output(false, (data) => data);
    vi.spyOn(out, 'line').mockImplementation((line = '') => void lines.push(line));
    const invocation = { flags: { timeout: '5s' }, out, openApp: async () => world.app };
    expect(await status(invocation as unknown as Invocation<{ timeout: string }>)).toBe(1);
    const timeless = (line: string) => line.replace(/the next in \w+/, 'the next later');
    const [table, causes] = [lines.slice(0, 8), lines.slice(9)];
    expect(table[1]).toMatch(/^api +STALE +2 \(stale\) +unknown +0.012 EUR/);
    expect(table[7]).toMatch(/^web +steady +2 +6 of 8 units/);
    expect(causes.map((line) => line.split(':')[0])).toEqual(Object.keys(TROUBLES));
    expect(causes[0]).toMatch(/Provisioner sim could not be read: .*5s/);
    for (const [index, [pool]] of Object.entries(TROUBLES).entries()) {
      const { cause, fix } = await healthOf(world, pool);
      if (pool !== 'api') expect(timeless(causes[index])).toBe(timeless(`${pool}: ${cause.message} ${fix}`));
    }
  });
});

describe('a pool', () => {
  const newWorld = useServedWorlds(afterEach);

  test('whose cluster hangs from the start is listed, and is steady once that answers', async () => {
    const world = await newWorld();
    const answer = await hang(world, 'web');
    const [pool] = await world.get('/api/pools');
    expect([pool.health.state, pool.health.readAt, pool.load]).toEqual(['stale', undefined, undefined]);
    await answer();
    expect((await healthOf(world)).attention).toBe(false);
  });

  test('of the default rule is not left out while the cluster that alone could name it hangs', async () => {
    const world = await newWorld({ rule: { pool: '*' } });
    world.cluster.setLoad('web', 1);
    const gate = newGate();
    const undo = intercept(world.cluster, 'observe', async (proceed) => (await gate.pass(), proceed()));
    const hung = runReportedPass(world.app, { patient: false });
    await gate.reached;
    for (const wait of world.app.observing) wait.since -= 95_000;
    await runReportedPass(world.app, { patient: false });
    expect(await world.get('/api/pools')).toMatchObject([{ pool: '*', health: { state: 'stale', attention: true } }]);
    undo();
    gate.open();
    await Promise.all((await hung).flatMap(({ actions }) => actions));
    expect(await world.get('/api/pools')).toMatchObject([{ pool: 'web', health: { attention: false } }]);
  });

  test('under a rare schedule is listed before it is read, and is stale soon after its cluster hangs', async () => {
    const world = await newWorld();
    const gate = newGate();
    const undo = intercept(world.cluster, 'observe', async (proceed) => (await gate.pass(), proceed()));
    const latest = new LatestPools({ ...world.app, passGap: () => 3600 });
    const states = () => latest.list().map((entry) => latest.summaryOf(entry).health.state);
    const filling = latest.fill();
    await gate.reached;
    expect(states()).toEqual(['unknown']);
    undo();
    gate.open();
    await filling;
    expect(states()).toEqual(['growing']);
    const answer = await hang(world, 'web');
    expect(states()).toEqual(['stale']);
    await answer();
  });

  test("with a node whose units can't be read has no metric that sums them", async () => {
    const world = await newWorld({ rule: { minNodes: 2 } });
    const [unread] = await world.withNodes(3, 1);
    retouch(world, ({ id }) => (id === unread.name ? { units: null } : {}));
    await world.settle();
    const { text } = await world.send('GET', '/metrics');
    expect(text).toContain('poolscale_pool_pending_units{');
    expect(text).not.toMatch(/poolscale_pool_(units|reserved_memory_bytes)\{/);
  });

  test('that is paused still needs attention for its error, and keeps its cost', async () => {
    const world = await newWorld();
    await world.settle();
    breakCluster(world);
    await world.send('POST', '/api/pools/*/pause');
    await world.settle();
    expect(await world.get('/api/pools')).toMatchObject([
      { paused: true, health: { state: 'error', attention: true }, costPerHour: { EUR: 0.006 }, unpriced: 0 },
    ]);
  });

  test('without a rule shows its waiting units and what it still costs', async () => {
    const world = await newWorld();
    await world.settle();
    await world.send('DELETE', '/api/rules/web');
    world.cluster.setLoad('web', 44);
    await world.settle();
    const message = expect.stringMatching(/keep running at 4.38 EUR a month, and nothing is rented for 40 waiting/);
    expect(await world.get('/api/pools/web')).toMatchObject({
      load: { pending: 40 },
      health: { state: 'no-rule', attention: true, cause: { message } },
    });
  });

  test('is steady again after an outage, though it is uneven and its units never move', async () => {
    const world = await newWorld({ rule: { minNodes: 2 } });
    await world.withNodes(4, 1);
    Object.assign(world.cluster, { move: undefined });
    const mend = breakCluster(world);
    await world.settle();
    expect((await healthOf(world)).state).toBe('error');
    mend();
    await world.settle();
    const { health, reasons, lastDecision } = await world.get('/api/pools/web');
    expect(reasons).toContainEqual(expect.objectContaining({ code: 'held' }));
    expect([health.state, lastDecision]).toEqual(['steady', undefined]);
  });

  test('backs off only while a failure holds back what it needs', async () => {
    const world = await newWorld();
    const mend = intercept(world.cloud, 'create', () => Promise.reject(new IaasError('fatal', 'bad image')));
    await world.settle();
    const cause = { message: expect.stringMatching(/The last add failed.*bad image/) };
    expect(await healthOf(world)).toMatchObject({ state: 'backing-off', attention: true, cause });
    mend();
    await world.endBackoffs();
    await world.settle();
    expect((await healthOf(world)).state).toBe('steady');
  });

  test('with an unready node is degraded, and names it', async () => {
    const world = await newWorld({ rule: { minNodes: 2, maxNodes: 2, repairAfter: '1h' } });
    const [down] = await world.withNodes(0, 0);
    await world.setRule({ minNodes: 1, repairAfter: '1h' });
    retouch(world, ({ id }) => (id === down.name ? { state: 'unready' } : {}));
    await world.settle();
    const fix = expect.stringContaining(`poolscale explain ${down.name}`);
    expect(await healthOf(world)).toMatchObject({ state: 'degraded', attention: true, fix });
  });

  test("whose name has a space is quoted in its fix's command", async () => {
    const world = await newWorld({ rule: { pool: 'my pool', maxNodes: 1 } });
    await world.settle();
    world.cluster.pendingOf('my pool').push(...['a', 'b', 'c', 'd', 'e'].map((id) => ({ id })));
    retouch(world, () => ({}));
    const [{ health }] = await readStatus(world.app, 'my pool');
    expect(health.fix).toBe(`Raise it with "poolscale rule set 'my pool' --max-nodes 2".`);
  });

  test('keeps its own pause when only the pause of all is ended', async () => {
    const world = await newWorld();
    await world.settle();
    for (const pool of ['web', '*']) await world.send('POST', `/api/pools/${pool}/pause`);
    expect((await world.send('POST', '/api/pools/*/resume?keepOwn=true')).body.stillPaused).toEqual(['web']);
    expect([(await healthOf(world)).state, (await world.get('/api/config')).paused]).toEqual(['paused', false]);
    expect((await world.send('POST', '/api/pools/*/resume')).body.alsoResumed).toEqual(['web']);
    expect((await healthOf(world)).state).toBe('steady');
  });
});

describe('an event', () => {
  const newWorld = useServedWorlds(afterEach);
  const ended = (world: Served) =>
    eventually('it ends', async () => (await world.history()).every(({ running }) => !running));

  test('that was cancelled is no failure anywhere', async () => {
    const world = await newWorld({ config: { lockLease: '15s' } });
    world.cluster.options.bootMs = Infinity;
    const [{ events }] = (await world.send('POST', '/api/run')).body;
    await world.send('POST', `/api/events/${events[0]}/cancel`);
    await ended(world);
    const counts = [];
    for (const filter of ['failed=true', 'outcome=failed', 'outcome=done', 'outcome=cancelled', 'failed=false'])
      counts.push((await world.get(`/api/events?action=add&${filter}`)).length);
    expect(counts).toEqual([0, 0, 0, 1, 1]);
    expect((await readStatus(world.app))[0].lastDecision).toMatchObject({ cancelledBy: 'api@127.0.0.1' });
    await eventually('it is counted', async () =>
      (await world.send('GET', '/metrics')).text.includes('action="add",outcome="cancelled"} 1'),
    );
  });

  test("can't be cancelled once its machine is being destroyed", async () => {
    const world = await newWorld();
    const [victim] = await world.withNodes(0, 1);
    const gate = newGate();
    intercept(world.cloud, 'destroy', async (proceed) => (await gate.pass(), proceed()));
    const { event } = (await world.send('DELETE', `/api/machines/${victim.name}`)).body;
    await gate.reached;
    expect(await world.send('POST', `/api/events/${event}/cancel`)).toMatchObject({
      status: 409,
      body: { error: `it is too late to cancel: ${victim.name} is being destroyed` },
    });
    gate.open();
    await ended(world);
    expect([(await world.get(`/api/events/${event}`)).cancelledBy, world.cloud.machines.size]).toEqual([undefined, 1]);
  });
});
