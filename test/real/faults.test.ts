import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, vi, test } from 'vitest';
import { seeded } from '../support/random.js';
import { eventually } from '../support/wait.js';
import type { StartCluster } from './faults/cluster.js';
import { enginesWith } from './faults/engines.js';
import { startScheduler } from './faults/scheduler.js';
import { type Site, type SiteOptions, startSite } from './faults/site.js';
import { type Registry, startRegistry } from './support/registry.js';

// A pool goes from one server to three and back while faults strike. `npm run test:faults` runs the long form.

/** On each of the two clusters. */
const KILLS = Number(process.env.FAULTS_KILLS ?? 6);
const OUTAGE_MS = Number(process.env.FAULTS_OUTAGE_SECONDS ?? 4) * 1000;
const SEED = Number(process.env.FAULTS_SEED ?? 1);
const MOST_STEPS_BETWEEN_KILLS = 7;
const LONGEST_DELAY_MS = 800;

vi.setConfig({ testTimeout: 900_000 + KILLS * 20_000, hookTimeout: 900_000 + KILLS * 20_000 });

type Action = Awaited<ReturnType<Site['actions']>>[number];

let registry: Registry;
let clusters: Record<string, StartCluster>;

beforeAll(async () => {
  registry = await startRegistry();
  clusters = { scheduler: startScheduler, docker: enginesWith(registry, await registry.push('shop', '1')) };
});
afterAll(() => registry.stop());

/** Both at once, since each mostly waits. */
async function onEachCluster(story: (site: Site, name: string) => Promise<void>, options: SiteOptions = {}) {
  const tell = async ([name, startCluster]: [string, StartCluster]) => {
    const site = await startSite(startCluster, options);
    try {
      await site.open();
      await story(site, name);
      expect(site.daemons.map(({ child }) => child.exitCode ?? child.signalCode)).toEqual([null, null]);
    } catch (cause) {
      throw new Error(`on ${name}, where the daemons last said:\n${site.lastWords()}`, { cause });
    } finally {
      await site.close();
    }
  };
  const results = await Promise.allSettled(Object.entries(clusters).map(tell));
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
  if (failures.length > 0) throw new AggregateError(failures);
}

/** Strikes once while a server is being made and once while a node is being drained. A missed moment comes again. */
function midAction(fault: (site: Site, action: Action) => Promise<unknown>) {
  return async (site: Site) => {
    const struck = new Set<number>();
    const isUnderWay = () =>
      site.size === 3 ? site.servers().some(({ status }) => status === 'initializing') : site.cluster.isDraining();
    while (struck.size < 2) {
      await site.turn();
      const wanted = site.size === 3 ? 'add' : 'remove';
      const moment = await eventually(`an ${wanted} event`, async () => {
        await sleep(100);
        if (struck.has(site.size) || !(await site.cluster.unrest(site.size))) return 'past';
        return (await isUnderWay()) && (await site.actions()).find(({ event }) => event.action === wanted);
      });
      if (moment !== 'past') {
        await fault(site, moment);
        struck.add(site.size);
      }
      await site.settle();
    }
  };
}

test(`kill -9, ${KILLS} times on each cluster, at random moments (seed ${SEED})`, () =>
  onEachCluster(async (site, name) => {
    const random = seeded(SEED);
    const hits: Record<string, number> = {};
    const hit = (what: string) => (hits[what] = (hits[what] ?? 0) + 1);
    let kills = 0;
    let ended = false;
    const isEnough = () => kills >= KILLS && hits.event >= KILLS / 2 && hits.draining > 0;

    async function killAtRandom() {
      while (!isEnough() && !ended) {
        // Counting steps, not seconds, lets the work get on however slow the machine is.
        const step = site.stepsTaken() + random.between(1, MOST_STEPS_BETWEEN_KILLS);
        await eventually('a few steps', () => ended || site.stepsTaken() >= step, 400_000);
        await sleep(random.fraction() ** 2 * LONGEST_DELAY_MS);
        const [action] = ended ? [] : await site.actions();
        if (!action) continue;
        await site.killAndRestart(action.daemon);
        kills++;
        const left = await site.reread(action.event);
        if (left?.running || left?.interrupted) hit('event');
        const held = (await site.ledger()).filter(({ holder }) => holder === action.event._id.toHexString());
        for (const state of new Set(held.map((machine) => machine.state))) hit(state);
        if (kills % 20 === 0) process.stderr.write(`${name}: ${kills} kills, which hit ${JSON.stringify(hits)}\n`);
      }
    }

    async function goToAndFro() {
      while (!isEnough() || site.size !== 1) {
        await site.turn();
        await site.settle();
      }
    }

    await Promise.all([killAtRandom(), goToAndFro().finally(() => (ended = true))]);
    process.stderr.write(`${name}: ${kills} kills in all hit ${JSON.stringify(hits)}; ${site.made()} servers made\n`);
  }));

test('SIGSTOP past the lease', () =>
  onEachCluster(
    midAction(async (site, { daemon, event }) => {
      daemon.child.kill('SIGSTOP');
      await eventually('the other daemon to close the event', async () => !(await site.reread(event))?.running);
      // It wakes beside a successor that is at work on the same machines.
      await eventually('a successor', async () => {
        return (await site.actions()).length > 0 || !(await site.cluster.unrest(site.size));
      });
      daemon.child.kill('SIGCONT');
    }),
  ));

test("the death of a replica set's primary", () =>
  onEachCluster(
    midAction(async ({ database }) => {
      const dead = await database.primary();
      await dead.kill();
      await eventually('another primary', async () => (await database.primary()) !== dead);
      await dead.start();
    }),
    { replicated: true, lockLease: '10s' },
  ));

test(`the database stopped for ${OUTAGE_MS / 1000} seconds`, () =>
  onEachCluster(
    midAction(async ({ database }) => {
      const server = await database.primary();
      await server.stop();
      await sleep(OUTAGE_MS);
      await server.start();
    }),
  ));

test('the machines collection dropped', () =>
  onEachCluster(midAction(({ database }) => database.db.dropCollection('machines'))));

test('the whole database dropped', () =>
  onEachCluster(
    midAction(async (site) => {
      await site.database.db.dropDatabase();
      await site.applyRule();
    }),
  ));
