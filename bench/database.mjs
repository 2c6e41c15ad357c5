import { pino } from 'pino';
import { openApp } from '../dist/app/open.js';
import { parseConfig } from '../dist/app/config/load.js';
import { Redactor } from '../dist/util/redactor.js';
import { runPass } from '../dist/scaler/pass.js';
import { SteadyPools } from '../dist/scaler/read/steady.js';
import { SimulatedCloud } from '../dist/backtest/sim/cloud.js';
import { systemClock } from '../dist/util/clock.js';
import { median, result } from './measure.mjs';
import { profiled, withMongod } from './mongod.mjs';

const POOLS = 1000;
const EVENTS = 1_000_000;
const MINUTE = 60_000;

function open(url, provisioner) {
  return openApp(parseConfig({ installation: 'bench', mongodb: { url } }, 'poolscale.yaml', {}), {
    signal: new AbortController().signal,
    redactor: new Redactor(),
    log: pino({ level: 'silent' }),
    plugins: {
      iaas: new Map([['sim', { driver: new SimulatedCloud(systemClock), defaults: {} }]]),
      provisioners: new Map(provisioner ? [['sim', provisioner]] : []),
    },
  });
}

/** Each pool has a memory rule and one rented node with five units. The cluster answers from memory. */
export const idlePass = (P) =>
  withMongod(async function* (url, db) {
    const pools = Array.from({ length: POOLS }, (_, index) => `pool-${index}`);
    const units = Array.from({ length: 5 }, (_, index) => ({ id: `u${index}`, memory: 2 ** 29 }));
    const observe = async ({ machines }) => {
      const nodes = new Map(
        machines.map(({ pool, key }) => [pool, [{ id: key, machine: key, state: 'ready', memory: 2 ** 32, units }]]),
      );
      return { pools, read: async (pool) => ({ nodes: nodes.get(pool) ?? [], pending: [] }) };
    };
    const app = await open(url, { observe });
    const cloud = app.clouds.get('sim');
    const template = { iaas: 'sim', type: 'small' };
    await db
      .collection('rules')
      .insertMany(pools.map((pool) => ({ pool, maxMemoryRatio: 0.9, templates: [template] })));
    for (const pool of pools) {
      await cloud.driver.create({
        name: `${pool}-1`,
        pool,
        template,
        labels: { 'poolscale-installation': 'bench', 'poolscale-pool': pool },
      });
    }
    await db
      .collection('machines')
      .insertMany(
        [...cloud.driver.machines.values()].map((made) => activeMachine(made, made.labels['poolscale-pool'], template)),
      );

    const pass = async () => {
      const visits = await runPass(app, { patient: false });
      if (visits.length !== POOLS || visits.some(({ actions, errors }) => actions.length + errors.length > 0))
        throw new Error('the pass was not idle');
    };
    const ms = await median(pass, { runs: 21, warmUps: 10 });
    const requests = await profiled(db, pass);
    const planning = await median(() => ((app.steady = new SteadyPools()), pass()), { runs: 11, warmUps: 3 });
    const detail = `${ms.toFixed(0)} ms; ${(planning / P).toFixed(2)} P where each pool is planned again`;
    yield result('Idle pass over 1,000 pools', ms / P, 'P', 0.3, detail);
    yield result('Its database requests', requests.length, 'requests', 10, '');
    await app.close();
  });

export function activeMachine({ id, name }, pool, metadata) {
  const time = new Date(Date.now() - 30 * MINUTE);
  const times = { stateSince: time, createdAt: time, joinedAt: time };
  const empty = { epoch: 0, labels: {}, addresses: {}, identities: [] };
  const owner = { pool, iaas: metadata.iaas, installation: 'bench', origin: 'created' };
  return {
    _id: name,
    name,
    node: name,
    cloudId: id,
    state: 'active',
    seen: true,
    metadata,
    ...owner,
    ...times,
    ...empty,
  };
}

export const eventList = () =>
  withMongod(async function* (url, db) {
    const app = await open(url);
    const now = Date.now();
    for (let first = 0; first < EVENTS; first += 20_000) {
      const batch = Array.from({ length: 20_000 }, (_, offset) => {
        const index = first + offset;
        const event = {
          kind: 'autoscale',
          target: { type: 'pool', value: `pool-${index % 997}` },
          reasons: [],
          steps: [],
        };
        const outcome =
          index % 100_003 === 0
            ? { running: true }
            : { running: false, ...(index % 1009 === 0 && { error: 'failed' }) };
        return {
          ...event,
          ...outcome,
          action: ['add', 'remove', 'rebalance'][index % 3],
          startTime: new Date(now - index * 5000),
        };
      });
      await db.collection('events').insertMany(batch, { ordered: false });
    }
    const longAgo = new Date(now - 40 * 24 * 60 * MINUTE);
    const filters = [
      {},
      { pool: 'pool-7' },
      { action: 'remove' },
      { since: longAgo },
      { until: longAgo },
      { running: true },
      { failed: true },
    ];
    let unindexed = 0;
    let mostRead = 0;
    for (const filter of filters) {
      const [
        {
          command: { find, filter: query, sort, limit },
        },
      ] = await profiled(db, () => app.history.list({ ...filter, limit: 50 }));
      const { queryPlanner, executionStats } = await db.command({
        explain: { find, filter: query, sort, limit },
        verbosity: 'executionStats',
      });
      if (/"(COLLSCAN|SORT)"/.test(JSON.stringify(queryPlanner.winningPlan))) unindexed++;
      mostRead = Math.max(mostRead, executionStats.totalDocsExamined, executionStats.totalKeysExamined);
    }
    yield result(
      'event list filters that scan or sort',
      unindexed,
      'filters',
      0,
      `of ${filters.length}; at most ${mostRead} of 1,000,000 events read`,
    );
    await app.close();
  });
