import { pino } from 'pino';
import { afterEach } from 'vitest';
import { parseConfig } from '../../src/app/config/load.js';
import { type App, openApp } from '../../src/app/open.js';
import { SimulatedCloud } from '../../src/backtest/sim/cloud.js';
import { SimulatedCluster } from '../../src/backtest/sim/cluster.js';
import { openDatabase } from '../../src/db/database.js';
import type { EventDocument } from '../../src/events/types.js';
import type { IaasDriver } from '../../src/iaas/driver.js';
import { ownershipLabels } from '../../src/model/labels.js';
import { isLiving, type Machine } from '../../src/model/machine.js';
import type { ObservedNode } from '../../src/model/observation.js';
import type { ClusterView, Provisioner } from '../../src/provision/provisioner.js';
import { runPass } from '../../src/scaler/pass.js';
import type { PoolState } from '../../src/scaler/pool-store.js';
import { systemClock } from '../../src/util/clock.js';
import { lazy, remember } from '../../src/util/collections.js';
import { Redactor } from '../../src/util/redactor.js';
import { type Mongo, startMongo } from './mongo.js';

type Database = ReturnType<Mongo['database']>;

export type World = Awaited<ReturnType<typeof newWorld>>;

export const WEB_RULE = {
  pool: 'web',
  maxContainerCount: 4,
  scaleDownAfter: 0,
  maxRemoveAtOnce: '100%',
  templates: [{ iaas: 'sim', type: 'small' }],
};

interface WorldOptions {
  /** Laid over `WEB_RULE`. */
  rule?: object;
  config?: Record<string, unknown>;
  iaas?: (cloud: SimulatedCloud) => Record<string, IaasDriver>;
  provisioners?: (cluster: SimulatedCluster) => Record<string, Provisioner>;
}

/** By URL. A pass that runs to its end needs no connection of its own to be cut off. */
const connections = new Map<string, ReturnType<typeof openDatabase>>();

/** The real scaler and a real database, on a simulated cloud and cluster whose methods a test may replace. */
async function newWorld({ url, db }: Database, options: WorldOptions, apps: App[]) {
  const cloud = new SimulatedCloud(systemClock);
  const cluster = new SimulatedCluster(cloud, systemClock, { bootMs: 0, slots: 4 });
  const logs: string[] = [];
  const events = db.collection<EventDocument>('events');
  const pools = db.collection<PoolState>('pools');
  const ledger = db.collection<Machine>('machines');

  /** A process of poolscale. It shares nothing with the others but the database, the cloud and the cluster. */
  async function instance({ sharesConnection = false } = {}) {
    const stopping = new AbortController();
    const config = parseConfig(
      { installation: 'test', mongodb: { url }, interval: '1m', ...options.config },
      'poolscale.yaml',
      {},
    );
    const drivers = Object.entries(options.iaas?.(cloud) ?? { sim: cloud });
    const connect = () => openDatabase(config, pino({ level: 'silent' }), new AbortController().signal);
    const app = await openApp(config, {
      database: sharesConnection
        ? { ...(await remember(connections, url, connect)), close: async () => undefined }
        : undefined,
      signal: stopping.signal,
      redactor: new Redactor(),
      log: pino({}, { write: (line) => logs.push(line) }),
      plugins: {
        iaas: new Map(drivers.map(([name, driver]) => [name, { driver, defaults: {} }])),
        provisioners: new Map(Object.entries(options.provisioners?.(cluster) ?? { sim: cluster })),
      },
    });
    apps.push(app);
    return { app, stop: () => stopping.abort(new Error('stopped')) };
  }

  /** Starts a pass in a new process, and resolves once it has decided. `done` resolves once its actions have ended. */
  async function startPass(pool?: string, sharesConnection = false) {
    const process = await instance({ sharesConnection });
    const visits = await runPass(process.app, { pool, patient: true });
    const done = Promise.all(visits.flatMap(({ actions }) => actions)).then((actions) => ({
      visits,
      actions,
      codes: visits.flatMap(({ reasons }) => reasons.map(({ code }) => code)),
      errors: [...visits.flatMap(({ errors }) => errors), ...actions.flatMap(({ error }) => error ?? [])],
    }));
    return { ...process, visits, done };
  }

  async function pass(pool?: string) {
    const { app, done } = await startPass(pool, true);
    const result = await done;
    await app.close();
    return result;
  }

  const { app } = await instance();
  const setRule = (rule: object) => app.rules.save({ ...WEB_RULE, ...rule }, 'test');
  await setRule(options.rule ?? {});
  return {
    app,
    db,
    cloud,
    cluster,
    logs,
    events,
    pools,
    ledger,
    instance,
    startPass,
    pass,
    setRule,
    machines: async () => (await ledger.find().toArray()).filter(isLiving),
    /** Oldest first, without the rules' own. */
    history: () => events.find({ kind: { $ne: 'rule' } }, { sort: { startTime: 1 } }).toArray(),
    loads: (pool = 'web') => cluster.nodesOf(pool).map(({ units }) => units.length),
    /** Grows pool web to as many nodes as there are loads, then gives each node its load. */
    async withNodes(...loads: number[]) {
      cluster.setLoad('web', loads.length * 4);
      await pass();
      const nodes = cluster.nodesOf('web');
      if (nodes.length !== loads.length) throw new Error(`the pool grew to ${nodes.length} nodes`);
      nodes.forEach((node, i) => node.units.splice(loads[i]));
      await events.deleteMany({});
      return nodes;
    },
    /** A machine that the ledger does not know of. */
    foreignMachine: (name: string, labels = ownershipLabels('test', 'web')) =>
      cloud.create({ name, pool: 'web', template: { iaas: 'sim', type: 'small' }, labels }),
    /** As if their holders had died or stalled for longer than a lease. */
    expireLeases: () => events.updateMany({ running: true }, { $set: { leaseUntil: new Date(0) } }),
    /** As if this long had gone by since the last pass: every stored time is moved back. */
    async elapse(seconds: number) {
      for (const collection of ['machines', 'pools'].map((name) => db.collection(name)))
        for (const doc of await collection.find().toArray())
          await collection.replaceOne({ _id: doc._id }, earlier(doc, seconds * 1000) as object);
    },
    /** Passes a minute apart, as the config's interval has them. Gives the last. */
    async watch(minutes: number) {
      for (; minutes > 0; minutes--) {
        await pass();
        await this.elapse(60);
      }
      return pass();
    },
    /** As if every back-off had run its course. */
    async endBackoffs() {
      for (const { _id, backoffs = {} } of await pools.find().toArray()) {
        for (const key of Object.keys(backoffs))
          await pools.updateOne({ _id }, { $set: { [`backoffs.${key}.until`]: new Date(0) } });
      }
      await ledger.updateMany({ backoff: { $exists: true } }, { $set: { 'backoff.until': new Date(0) } });
    },
  };
}

/** Making a database's indexes takes longer than most tests, so an emptied one is used again. */
const emptied: Database[] = [];
const worldsMongo = lazy(startMongo);

/** Gives the function that makes a world, which ends with its test or, given `afterAll`, with its file. */
export function useWorlds(atEnd: (end: () => Promise<unknown>) => void = afterEach) {
  const apps: App[] = [];
  const inUse: Database[] = [];
  atEnd(async () => {
    await Promise.all(apps.splice(0).map((app) => app.close()));
    for (const database of inUse.splice(0)) {
      const collections = await database.db.collections();
      await Promise.all(
        collections.map((one) => (one.collectionName.startsWith('system.') ? one.drop() : one.deleteMany())),
      );
      emptied.push(database);
    }
  });
  return async (options: WorldOptions = {}) => {
    const database = emptied.pop() ?? (await worldsMongo()).database();
    inUse.push(database);
    return newWorld(database, options, apps);
  };
}

/** Wraps a method. `around` gets the original, already bound to its arguments. Returns the function that undoes it. */
export function intercept<T extends object, Key extends keyof T>(
  target: T,
  key: Key,
  around: (
    proceed: () => Promise<unknown>,
    ...args: T[Key] extends (...args: infer A) => unknown ? A : never
  ) => unknown,
) {
  const original = target[key];
  target[key] = (async (...args: never) =>
    around(() => Reflect.apply(original as () => unknown, target, args) as Promise<unknown>, ...args)) as T[Key];
  return () => void (target[key] = original);
}

/** Changes each node as the provisioner reports it. One for which `change` gives null is left out. */
export function retouch({ cluster }: World, change: (node: ObservedNode) => object | null) {
  return intercept(cluster, 'observe', async (proceed) => {
    const view = (await proceed()) as ClusterView;
    const read = async (pool: string) => {
      const seen = await view.read(pool);
      const nodes = seen.nodes.flatMap((node) => {
        const changes = change(node);
        return changes ? { ...node, ...changes } : [];
      });
      return { ...seen, nodes };
    };
    return { ...view, read };
  });
}

/** `value` with every date in it moved back. */
function earlier(value: unknown, ms: number): unknown {
  if (value instanceof Date) return new Date(value.getTime() - ms);
  if (Array.isArray(value)) return value.map((item) => earlier(item, ms));
  if (value?.constructor?.name !== 'Object') return value;
  return Object.fromEntries(Object.entries(value as object).map(([key, item]) => [key, earlier(item, ms)]));
}
