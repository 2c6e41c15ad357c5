import { finishRollout, orderRollout } from '../../src/scaler/operator/replace.js';
import type { ClusterView } from '../../src/provision/provisioner.js';
import type { useServedWorlds } from './server.js';
import { eventually, newGate } from './wait.js';
import { intercept, retouch } from './world.js';

export type Served = Awaited<ReturnType<ReturnType<typeof useServedWorlds>>>;

const GIB = 1024 ** 3;
const withImage = (image: string) => ({ templates: [{ iaas: 'sim', type: 'small', image }] });

/** Has the cluster never answer for this pool, in a pass that began 95 s ago. Gives the function that lets it answer. */
export async function hang(world: Served, pool: string) {
  const gate = newGate();
  const undo = intercept(world.cluster, 'observe', async (proceed) => {
    const view = (await proceed()) as ClusterView;
    return { ...view, read: async (name: string) => (name === pool && (await gate.pass()), view.read(name)) };
  });
  const pass = world.send('POST', `/api/run?pool=${pool}`);
  const wait = await eventually('it waits', () => [...world.app.observing].find(({ record }) => record.pool === pool));
  wait.since -= 95_000;
  return async () => (undo(), gate.open(), void (await pass));
}

/**
 * Beside the steady pool web: api's cluster hangs, batch has an open breaker, ci is at its cap, db holds a machine, etl has
 * a unit that fits nowhere, and front's rollout has stopped.
 */
export async function sixTroubles(world: Served) {
  const { cluster } = world;
  await world.setRule({ pool: 'api' });
  await world.setRule({ pool: 'ci', maxHourlyCost: 0.015 });
  await world.setRule({ pool: 'db', minNodes: 2, maxNodes: 2, repairAfter: '2m' });
  await world.setRule({ pool: 'etl' });
  await world.setRule({ pool: 'front', ...withImage('debian-12') });
  const loads = { web: 6, api: 7, ci: 13, db: 2, etl: 3, front: 8 };
  for (const [pool, load] of Object.entries(loads)) cluster.setLoad(pool, load, { app: pool, memory: GIB / 2 });
  await world.settle();
  cluster.pendingOf('etl').push({ id: 'import-1', app: 'import', memory: 48 * GIB });
  const [lost] = cluster.nodesOf('db');
  lost.units.splice(0, Infinity, {
    id: 'postgres',
    pinned: true,
    localData: true,
    pinnedBecause: 'has the local volume pgdata',
  });
  await world.settle();
  retouch(world, ({ id }) => (id === lost.name ? { state: 'unready', units: null, problem: 'its agent is down' } : {}));

  cluster.options.bootMs = Infinity;
  const batch = { pool: 'batch', ...withImage('worker-7') };
  await world.setRule({ ...batch, waitNewNode: 0.3 });
  cluster.setLoad('batch', 12, { app: 'render' });
  await world.pass('batch');
  await world.setRule(batch);
  await world.setRule({ pool: 'front', ...withImage('debian-13'), waitNewNode: 0.3 });
  await orderRollout(world.app, 'front');
  await finishRollout(world.app, 'front');
  await world.settle();
  return { lost, answer: await hang(world, 'api') };
}
